"""Recognises class folders and plain folders of pictures, and what lies unused beside them."""

import posixpath
from collections import Counter
from pathlib import Path
from typing import Any

from packer import text
from packer.commands.init.contents import base_stem, common_folder, is_archive, with_extension
from packer.commands.init.guess import Guess
from packer.files.locators import locate
from packer.sources.labels.naming import ranks_differ
from packer.sources.paths.splits import are_splits, split_of
from reader.errors import PackError

_LAYOUT = {
    "images", "image", "imgs", "img", "jpegimages", "labels", "masks", "annotations", "data",
    "segmentationclass", "segmentationobject", "segmentationclassaug", "imagestr", "imagests",
    "labelstr", "visualization",
}  # fmt: skip
_ANNOTATIONS = (".json", ".jsonl", ".xml", ".txt", ".csv", ".tsv", ".parquet", ".mat", ".xlsx")
_LOOKED_AT = 20  # files, and pictures whose names are looked for in them


def guess(root: Path, pictures: list[str]) -> Guess:
    top = common_folder(pictures)
    if any(map(is_archive, (p for name in pictures for p in name[len(top) :].split("/")[:-1]))):
        raise PackError(f"the pictures under {root} lie in several archives; name one, or unpack")
    paths = {
        tuple(filter(None, posixpath.dirname(name)[len(top) :].split("/"))) for name in pictures
    }
    source: dict[str, Any] = {"type": "folder", "root": root / top, "labels": "none"}
    tops = {path[0] for path in paths if path}
    layout = {top.lower() for top in tops} & _LAYOUT
    if () in paths or len(paths) < 2 or are_splits(tops) or layout or all(map(split_of, tops)):
        return Guess("a folder of pictures", source, {"image": pictures})
    below = {path[1:] for path in paths}
    classes = {"/".join(path) for path in paths}
    if len(below) == 1 and any(map(split_of, rest := below.pop())):  # cat/train, dog/train
        source |= {"pattern": "/".join(["{label}", *rest, "*"]), "labels": "folders"}
    elif len(set(map(len, paths))) > 1 or any(p[-1].lower() in _LAYOUT for p in paths):
        source["labels"], classes = "top", tops
    else:
        source["labels"] = "number" if ranks_differ(classes) else "folders"
    return Guess(f"class folders, {len(classes)} classes", source, {"image": pictures})


def note_unused(guess: Guess, root: Path, names: list[str], taken: set[str]) -> None:
    """Says which files the recipe leaves out. Annotations of plain photos are an error."""
    pictures = [name for own in guess.pictures.values() for name in own]
    rest = [name for name in names if name not in taken and not is_archive(name)]
    stems = set(map(base_stem, pictures))
    files = with_extension(rest, *_ANNOTATIONS)
    beside = [name for name in files if base_stem(name) in stems]
    wanted = [base_stem(name).encode() for name in pictures[:: len(pictures) // _LOOKED_AT + 1]]
    listing = [name for name in files[:_LOOKED_AT] if _mentions(root / name, wanted)]
    plain = guess.source["type"] == "folder" and not guess.scans
    if plain and (2 * len(beside) >= len(stems) or (listing and guess.source["labels"] == "none")):
        raise PackError(
            f"{text.some(beside or listing, 3)} may annotate the pictures under {root}, but not as "
            "COCO, YOLO, VOC, LabelMe or a table does. Convert them; or, to pack the pictures "
            f"alone, write this recipe:\n  source: {{type: folder, root: {guess.source['root']}}}"
        )
    if doubtful := beside or listing:
        guess.notes.append(f"annotation files that are NOT used: {text.some(doubtful, 3)}")
    counts = Counter(posixpath.dirname(name) or name for name in rest)
    if counts:
        guess.notes.append(f"not used: {text.some([f'{p} ({n})' for p, n in counts.items()], 6)}")


def _mentions(path: Path, stems: list[bytes]) -> bool:
    with locate(path).open() as file:
        data = file.read(64 << 20)
    found = [stem for stem in stems if (stem + b"." if len(stem) < 4 else stem) in data]
    return 2 * len(found) > len(stems)
