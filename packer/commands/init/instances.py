"""Recognises YOLO, VOC and LabelMe: layouts with a label file for each picture."""

import posixpath
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from packer import text
from packer.commands.init.contents import base_stem, common_folder, pictures_among, with_extension
from packer.commands.init.examining import spread
from packer.commands.init.guess import Guess
from packer.commands.init.splits import list_of, train_first, training
from packer.files.locators import locate
from packer.recipe.key_types import PlainKeys
from packer.sources.instances import yolo_data
from packer.sources.instances.label_files import content
from packer.sources.instances.yolo_rows import is_label_file
from packer.sources.labelme import is_labelme
from packer.sources.paths.splits import split_of, words
from packer.sources.pictures.slices import looks_like_picture
from packer.sources.voc import is_voc

_TRIED = 20  # files
_DATA_BYTES = 1 << 16  # many other files end in .data


def yolo(root: Path, names: list[str]) -> Guess | None:
    darknet = with_extension(names, yolo_data.DARKNET)[:_TRIED]
    darknet = [name for name in darknet if locate(root, name).signature().size < _DATA_BYTES]
    for name in with_extension(names, ".yaml", ".yml")[:_TRIED] + darknet:
        if splits := train_first(yolo_data.splits_of(root / name)):
            source = {"type": "yolo", "data": root / name, "split": splits[0]}
            others = [split for split in splits[1:] if split_of(split) == "val"]
            guess = Guess(
                f"YOLO, by {name}", source, validation={"split": others[0]} if others else None
            )
            unused = [split for split in splits[1:] if split not in others[:1]]
            guess.notes += [f"other splits: {text.some(unused)}"] if unused else []
            return guess
    labels = _of_kind(root, names, ".txt", is_label_file)
    if not (pictures := _pictures_of(labels, names)):
        return None
    source = {"type": "yolo", "images": root / common_folder(pictures)}
    guess = Guess("YOLO labels, with no data file that fits", source)
    if common_folder(labels) != common_folder(pictures):
        source["annotations"] = root / common_folder(labels)
    listed = list_of(names)
    if listed and looks_like_picture(content(root, listed).decode(errors="replace").strip()):
        source["images"] = root / listed
        guess.consulted = [name for name in names if name.startswith(common_folder(pictures))]
    lists = [n for n in names if n.endswith((".names", "classes.txt", "_darknet.labels"))]
    lists += [n for n in with_extension(names, ".yaml", ".yml") if b"names" in content(root, n)]
    if lists:
        source["names"] = root / lists[0]
    else:
        guess.notes.append("no class names; add names: [a, b, ...] to the source")
    return guess


def voc(root: Path, names: list[str]) -> Guess | None:
    if not (labels := _of_kind(root, names, ".xml", is_voc)):
        return None
    years = {name.partition("ImageSets/")[0] for name in names if "ImageSets/" in name}
    if len(years) > 1:  # as in VOCdevkit
        labels, names = (
            [n for n in paths if n.startswith(max(years))] for paths in (labels, names)
        )
    guess = Guess("PASCAL VOC annotations", _source("voc", root, labels, names))
    top = posixpath.dirname(common_folder(labels))
    if listed := list_of(
        [n for n in names if n.startswith(posixpath.join(top, "ImageSets"))], "Main"
    ):
        guess.source["files"] = root / listed
    if masks := [n for n in pictures_among(names) if words(n) & {"segmentation", "trimaps"}]:
        guess.notes.append(f"masks, as in {posixpath.dirname(masks[0])}, which type: pairs reads")
    return guess


def labelme(root: Path, names: list[str]) -> Guess | None:
    labels = _of_kind(root, names, ".json", is_labelme)
    return Guess("LabelMe annotations", _source("labelme", root, labels, names)) if labels else None


def _of_kind(
    root: Path, names: list[str], extension: str, fits: Callable[[bytes], bool]
) -> list[str]:
    """The training split's files in the folders in which some are of that kind."""
    folders = defaultdict(list)
    for name in with_extension(names, extension):
        folders[posixpath.dirname(name)].append(name)
    chosen = (
        files
        for files in folders.values()
        if any(fits(content(root, n)) for n in spread(files, _TRIED))
    )
    return training([name for files in chosen for name in files])


def _pictures_of(labels: list[str], names: list[str]) -> list[str]:
    """The pictures that are named like label files, without their masks and visualizations."""
    stems = set(map(base_stem, labels))
    pictures = training([name for name in pictures_among(names) if base_stem(name) in stems])
    homes = set(map(posixpath.dirname, labels))
    beside = [name for name in pictures if posixpath.dirname(name) in homes]
    named = [
        name for name in pictures if words(posixpath.dirname(name)) & {"images", "img", "imgs"}
    ]
    return beside or named or pictures


def _source(kind: str, root: Path, labels: list[str], names: list[str]) -> PlainKeys:
    source = {"type": kind, "annotations": root / common_folder(labels)}
    pictures = _pictures_of(labels, names)
    if pictures and common_folder(pictures) != common_folder(labels):
        source["images"] = root / common_folder(pictures)
    return source
