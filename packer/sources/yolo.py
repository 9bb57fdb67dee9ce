"""The `yolo` source: pictures, each with a text file of its name unless it is background."""

import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import UNSET

from packer import text
from packer.errors import RecipeError, Unreadable
from packer.files import tree
from packer.files.locators import locate
from packer.findings import Words
from packer.recipe.instance_keys import Yolo
from packer.sources.context import SourceContext
from packer.sources.instances import label_files, yolo_data
from packer.sources.instances.annotation import Key
from packer.sources.instances.keypoints import keypoint_field
from packer.sources.instances.label_files import LabelFile, bare, content, text_of
from packer.sources.instances.yolo_data import DataFile
from packer.sources.instances.yolo_rows import Row, RowReader, are_tracked, is_label_file, rows_in
from packer.sources.labels.naming import given_classes
from packer.sources.paths.caches import uncached_pictures
from packer.sources.paths.finder import Found, find_files
from packer.sources.paths.listing import composed, walk
from packer.sources.source import Source
from reader.errors import PackError
from reader.format.manifest import Field

_FOLDERS = ("labels", "Labels")
_IGNORE = 255  # the class of a mask's pixels that have none
_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")


def read(source: Yolo, context: SourceContext) -> Source:
    origin, data, file = context.origin, DataFile(), None
    if source.data:
        file = context.file(source.data, "data")
        data = yolo_data.load(file)
        places = yolo_data.paths_of(file, data, source.split or "train")
    else:
        places = [
            origin.existing(name, ("source", "images"), not tree.is_file(origin.path(name)))
            for name in text.as_list(source.images)
        ]
    layout = _Layout(source, places, file.parent if file else origin.folder, data, context)
    names = _names(
        source, data, file, {label.parent for label in layout.labels.values() if label}, context
    )
    shape = source.kpt_shape or data.kpt_shape
    tracked = source.track_ids == "drop"
    if source.track_ids is UNSET:
        pose = 4 + math.prod(shape) if shape else None
        tracked = are_tracked(_rows(layout), pose, context.findings)
    rows, files = RowReader(names, shape, source.keypoints == "none", tracked, context), []
    _check_labelled(source, data, layout, context)
    for picture, label in layout.labels.items():
        if not label and source.unlabelled == "drop":
            context.findings.add("picture_unlabelled", layout.name_of(picture))
            continue
        found = Found(locate(picture), layout.name_of(picture))
        shown = f"{bare(found.relative)}.txt"
        labelled = LabelFile(upright=True, name=shown, counts=":", picture=found, in_shares=True)
        with label_files.rejecting(shown, context):
            if label:
                rows.read(content(label.parent, label.name), labelled)
            files.append(labelled)
    rows.finish()
    classes: dict[Key, str] = {key: _unnamed(key) for labelled in files for key in labelled.classes}
    classes.update((names or {}).items())
    further = {}
    if shape and source.keypoints != "none":
        further["keypoints"] = _keypoint_field(source, data, shape[0])
    return label_files.source_of(files, classes, further, source, context)


def _rows(layout: "_Layout") -> Iterator[tuple[str, Row]]:
    for picture, label in layout.labels.items():
        with suppress(PackError):  # the file is rejected when its instances are read
            if label:
                shown = f"{bare(layout.name_of(picture))}.txt"
                yield from rows_in(content(label.parent, label.name), shown)


def _check_labelled(
    source: Yolo, data: DataFile, layout: "_Layout", context: SourceContext
) -> None:
    """A picture with no label file is background, but a set is seldom mostly that."""
    missing = [picture for picture, label in layout.labels.items() if not label]
    if len(missing) <= len(layout.labels) / 2:
        return
    detail = f"{layout.name_of(missing[0])} ({len(missing):,} of {len(layout.labels):,} pictures)"
    if data.masks_dir:
        context.findings.add("masks_unread", detail, words=_as_pairs(data, layout.root))
    elif source.unlabelled is UNSET and source.empty == "keep":
        context.findings.add("labels_missing", detail)


def _as_pairs(data: DataFile, images: Path) -> Words:
    """The parts of a recipe that reads the set's class masks."""
    members = {"image": images, "mask": _renamed(images, data.masks_dir or "") or data.masks_dir}
    mapping = data.label_mapping if isinstance(data.label_mapping, dict) else {}
    pairs = [
        f"{value}: {label if isinstance(label, int) else _IGNORE}"
        for value, label in mapping.items()
        if isinstance(value, int) and value >= 0
    ]
    mask = ", ".join(["kind: mask", *([f"map: {{{', '.join(pairs)}}}"] if pairs else [])])
    return {"members": json.dumps(members, default=str, ensure_ascii=False), "mask": f"{{{mask}}}"}


def _renamed(folder: Path, name: str) -> Path | None:
    """With `name` for the last folder in its path that is called images."""
    parts = folder.parts
    named = [i for i, part in enumerate(parts) if re.fullmatch("(?i)(jpeg)?images", part)]
    return Path(*parts[: named[-1]], name, *parts[named[-1] + 1 :]) if named else None


class _Layout:
    """The pictures in some folders and lists, each with its label file."""

    def __init__(
        self, source: Yolo, places: list[Path], near: Path, data: DataFile, context: SourceContext
    ):
        self._context, self._from_darknet = context, data.from_darknet
        self._given = source.annotations and context.folder(source.annotations, "annotations")
        folders = [place for place in places if tree.is_folder(place)]
        self.labels: dict[Path, Path | None] = {}
        for place in places:
            for picture in self._under(place) if place in folders else self._listed(place, near):
                if picture in self.labels:
                    context.findings.add("file_repeated", picture.name)
                self.labels[picture] = None
        homes = {*folders, *(picture.parent for picture in self.labels)}
        self.root = Path(os.path.commonpath(list(homes or places)))
        beside = {home: self._label_folders(home) for home in homes}
        for picture in self.labels:
            paths = (folder / f"{picture.stem}.txt" for folder in beside[picture.parent])
            self.labels[picture] = next(filter(tree.is_file, paths), None)
        self._check(label for folder in folders for label in beside[folder])

    def name_of(self, picture: Path) -> str:
        return picture.relative_to(self.root).as_posix()

    def _label_folders(self, folder: Path) -> list[Path]:
        """Where the labels of the pictures in `folder` may lie, the likeliest first."""
        if self._given:
            return [self._given / folder.relative_to(self.root), self._given]
        twins = filter(None, (_renamed(folder, name) for name in _FOLDERS))
        return [*[*filter(tree.is_folder, twins)][:1], folder]

    def _under(self, folder: Path) -> Iterator[Path]:
        names = walk(folder)
        pictures = set(uncached_pictures(names))
        for name in names:
            if name in pictures:
                yield folder / name
            elif not name.lower().endswith((".txt", ".cache", *_NAME_FILES)):
                self._context.findings.add("file_ignored", name)

    def _listed(self, file: Path, near: Path) -> Iterator[Path]:
        """A path that leads nowhere from the list or from `near` is looked up by its end."""
        lines = text_of(file).splitlines()
        written = {n: line.strip().replace("\\", "/") for n, line in enumerate(lines, 1)}
        exact = {}
        for name in filter(None, written.values()):
            paths = (Path(os.path.normpath(base / name)) for base in (file.parent, near))
            exact[name] = next(filter(tree.is_file, paths), None)
        folders = [near] if file.is_relative_to(near) else [file.parent]
        found = find_files(folders, (name for name in exact if not exact[name]), self._context)
        for line, name in written.items():
            if isinstance(entry := found.get(name), Unreadable):
                above = Path(os.path.normpath(near.parent / name))
                if self._from_darknet and tree.is_file(above):
                    yield above
                else:
                    self._context.reject(f"{file.name}:{line}", f"{name}: {entry}")
            elif path := folders[0] / entry.relative if entry else exact.get(name):
                yield path

    def _check(self, folders: Iterable[Path]) -> None:
        """A list may leave pictures out, but a folder of labels is wanted whole."""
        used = Counter(self.labels.values())
        for picture, label in self.labels.items():
            if label and used[label] > 1:
                self._context.findings.add("label_shared", self.name_of(picture))
        for folder in filter(tree.is_folder, dict.fromkeys(folders)):
            for name in walk(folder):
                if name.lower().endswith(".txt") and folder / name not in used:
                    with label_files.rejecting(name, self._context):
                        if is_label_file(content(folder, name)):
                            raise PackError(
                                f"{name}: no picture has this label file; add the picture, name "
                                "both alike, or remove the label file"
                            )


def _names(
    source: Yolo, data: DataFile, file: Path | None, folders: set[Path], context: SourceContext
) -> dict[int, str] | None:
    """The recipe's, else the data file's, else those in a file among the labels or above them."""
    if isinstance(source.names, str):
        path = context.file(source.names, "names")
        if path.suffix not in (".yaml", ".yml", yolo_data.DARKNET):
            return given_classes(str(path), context)
        data, file = yolo_data.load(path), path
    elif source.names:
        return given_classes(source.names, context)
    if file and isinstance(data.names, str):
        if not (listed := yolo_data.found(file, data, data.names)):
            advice = "correct that path" if data.from_darknet else "write [a, b, ...]"
            raise PackError(f"{file}: names: there is no file {data.names}; {advice}")
        return given_classes(str(listed), context)
    if data.names:
        pairs = data.names.items() if isinstance(data.names, dict) else enumerate(data.names)
        if data.nc not in (None, len(data.names)):
            raise PackError(
                f"{file}: nc is {data.nc}, but it has {len(data.names)} names; correct it"
            )
        return {label: composed(name).strip() for label, name in pairs}
    unnamed = {label: _unnamed(label) for label in range(data.nc or 0)}
    return _names_among(folders, context) or unnamed or None


def _names_among(folders: set[Path], context: SourceContext) -> dict[int, str]:
    """Labelling tools write a file of names into each folder, each in its own order."""
    lists = {}
    for folder in sorted(folders):
        paths = (near / name for near in (folder, folder.parent) for name in _NAME_FILES)
        if path := next(filter(tree.is_file, paths), None):
            lists[path] = given_classes(str(path), context)
    longest = max(lists, key=lambda path: len(lists[path]), default=None)
    names = lists[longest] if longest else {}
    for path, listed in lists.items():
        if not listed.items() <= names.items():
            raise PackError(
                f"{path} and {longest} number the classes differently; renumber the labels of "
                "one, or build the folders apart"
            )
    return names


def _unnamed(label: Key) -> str:
    return f"class_{label}"


def _keypoint_field(source: Yolo, data: DataFile, count: int) -> Field:
    order = () if source.flip_pairs is not UNSET else data.flip_idx or ()
    swaps = sorted(order) == list(range(count)) and all(order[t] == i for i, t in enumerate(order))
    if order and not swaps:
        raise RecipeError(
            f"its flip_idx does not swap {count} keypoints in pairs; correct it, or set flip_pairs",
            ("source", "data"),
        )
    return keypoint_field(source, count, data.keypoint_names(count), flip_order=order)
