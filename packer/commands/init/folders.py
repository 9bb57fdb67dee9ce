"""Recognises class folders, and plain folders of pictures."""

import posixpath
import re
from pathlib import Path

from packer.commands.init.contents import common_folder, is_archive
from packer.commands.init.guess import Guess
from packer.commands.init.splits import TRAIN_WORD
from packer.recipe.key_types import PlainKeys
from packer.sources.labels.naming import ranks_differ
from packer.sources.paths.splits import are_splits, split_of, words
from packer.text import counted
from reader.errors import PackError

_LAYOUT = {
    "images", "image", "imgs", "img", "jpegimages", "labels", "masks", "annotations", "data",
    "segmentationclass", "segmentationobject", "segmentationclassaug", "imagestr", "imagests",
    "labelstr", "visualization",
}  # fmt: skip


def guess(root: Path, pictures: list[str], every: list[str]) -> Guess:
    """`pictures` are the training split's among `every` picture."""
    top = common_folder(pictures)
    paths = {_below(top, name) for name in pictures}
    if any(is_archive(folder) for path in paths for folder in path):
        raise PackError(f"the pictures under {root} lie in several archives; name one, or unpack")
    mode, classes = labelling(pictures)
    source: PlainKeys = {"type": "folder", "root": root / top, "labels": mode}
    if sum(name.startswith(posixpath.join(top, "")) for name in every) > len(pictures):
        path = min(paths)  # other splits lie under the same root
        level = next(level for level, folder in enumerate(path) if split_of(folder) == "train")
        word = TRAIN_WORD.search(path[level])
        alike = len({parts[level] for parts in paths}) == 1 or not word
        above = ["{label}" if mode != "none" and not at else "*" for at in range(level)]
        source["pattern"] = "/".join(
            [*above, path[level] if alike else f"*{word and word[0]}*", "**"]
        )
    what = f"class folders, {counted(classes, 'class')}" if classes else "a folder of pictures"
    return Guess(what, source, {"image": pictures})


def labelling(pictures: list[str]) -> tuple[str, int]:
    """The `labels` that suit these pictures' folders, and how many classes that gives."""
    top = common_folder(pictures)
    paths = {_below(top, name) for name in pictures}
    tops = {path[0] for path in paths if path}
    parts = len({re.sub(r"\d+", "", top) for top in tops}) == 1 and any(
        words(top) & {"part", "batch", "images", "chunk"} for top in tops
    )
    layout = parts or {top.lower() for top in tops} & _LAYOUT
    if () in paths or len(paths) < 2 or are_splits(tops) or layout or all(map(split_of, tops)):
        return "none", 0
    inner = any(path[-1].lower() in _LAYOUT or split_of(path[-1]) for path in paths if path[1:])
    if inner or len(set(map(len, paths))) > 1:
        return "top", len(tops)
    return "number" if ranks_differ({"/".join(path) for path in paths}) else "folders", len(paths)


def _below(top: str, name: str) -> tuple[str, ...]:
    return tuple(filter(None, posixpath.dirname(name)[len(top) :].split("/")))
