"""Each file's class in a folder of pictures: from its path, or from a table."""

import posixpath
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET

from packer import text
from packer.errors import RecipeError, Unreadable
from packer.files.locators import locate
from packer.recipe.keys import Folder, Pairs, Volumes
from packer.sources.context import SourceContext
from packer.sources.labels import naming
from packer.sources.labels.naming import Labels
from packer.sources.labels.numbers import number, numbers_of
from packer.sources.paths.finder import find_files
from packer.sources.paths.listing import empty_folders, recorded, stem_of
from packer.sources.paths.splits import are_splits
from packer.sources.pictures.slices import looks_like_picture
from packer.sources.tables.delimited import read_table
from reader.errors import PackError

MODES = ("folders", "top", "number", "none")
_PICTURES = {"images", "imgs", "jpegimages", "imagestr"}
_ANNOTATIONS = {"masks", "labels", "annotations", "segmentationclass", "labelstr"}
_MASK_SUFFIX = re.compile(r"(?i)(.+)[-_.](mask|seg|segmentation|label|gt)(_[0-9])?")


class Labelled(NamedTuple):
    class_of: dict[str, str]  # by file; one that is missing has been rejected or reported
    labels: Labels


def from_table(source: Folder, root: Path, names: list[str], context: SourceContext) -> Labelled:
    written, key = str(source.labels), ("source", "labels")
    if advice := "." not in written and text.suggestion(written, MODES):
        raise RecipeError(f"expected {', '.join(MODES)} or a CSV file{advice}", key)
    path = context.origin.existing(written, key, folder=False)
    table = read_table(locate(path), ["path", "label"])
    found = find_files([root], (file for _, (file, _) in table.rows if file), context)
    class_of: dict[str, str] = {}
    named = set(naming.given_classes(source.classes, context).values())
    for line, (file, label) in table.rows:
        if not file or naming.is_missing(label, named):
            context.reject(f"{path.name}:{line}", f"the row has no {'label' if file else 'path'}")
        elif isinstance(entry := found[file], Unreadable):
            context.reject(f"{path.name}:{line}: {file}", str(entry))
        elif (known := class_of.get(entry.relative)) is None:
            class_of[entry.relative] = recorded(label)
        elif known == recorded(label):
            context.findings.add("file_repeated", f"{path.name}:{line}: {file}")
        else:
            raise PackError(f"{path}:{line}: {file} is both {known} and {label}; pick one")
    for name in names:
        if name not in class_of and looks_like_picture(name):
            context.findings.add("file_unlisted", recorded(name))
    cells, comma = set(class_of.values()), table.delimiter != ","
    return Labelled(class_of, naming.of_cells(cells, source.classes, str(path), comma, context))


def from_paths(
    source: Folder, root: Path, parts: dict[str, dict[str, str]], context: SourceContext
) -> Labelled | None:
    """`parts` has the pattern's parts for each picture."""
    class_of = {
        name: own.get("label") or _folder_of(recorded(name), source.labels)
        for name, own in parts.items()
    }
    if source.labels == "none" or (source.labels is None and not any(class_of.values())):
        return None
    if source.labels == "number":
        for name in [name for name, folder in class_of.items() if number(folder) is None]:
            context.reject(recorded(name), f"its folder {class_of.pop(name)!r} is not a number")
    for name in (name for name, folder in class_of.items() if not folder):
        context.findings.add("outside_classes", recorded(name))
        class_of[name] = "."
    if source.classes is UNSET and source.labels != "number":
        _check_folders(set(class_of.values()), context)
        _check_masks(class_of, context)
        if not (context.like or source.pattern or source.files is not None):
            for name in empty_folders(root):
                context.findings.add("class_folder_empty", recorded(name))
    return Labelled(class_of, of_names(source, class_of.values(), context))


def of_names(
    source: Folder | Pairs | Volumes, names: Iterable[str], context: SourceContext
) -> Labels:
    """The labels of names that were taken from paths."""
    names = set(names)
    if source.classes is not UNSET:
        return naming.listed(names, source.classes, context)
    if source.labels == "number":
        numbers = numbers_of(names, "labels: number", decimal_comma=True)
        if numbers is None:
            raise RecipeError(f"{min(names)!r} is not a number", ["source", "labels"])
        return naming.numbered(numbers, context)
    if source.labels != "top" and naming.ranks_differ(names):
        shown = [f"{name} has label {label}" for label, name in enumerate(sorted(names)[:4])]
        context.findings.add("numbers_ranked", ", ".join(shown))
    return naming.ranked(names, context)


def _folder_of(name: str, mode: str | None) -> str:
    folder = posixpath.dirname(name)
    if mode == "top":
        return folder.partition("/")[0]
    return posixpath.basename(folder) if mode == "number" else folder


def _check_folders(classes: set[str], context: SourceContext) -> None:
    """Finds folders that are hardly meant as classes."""
    paths = [name.split("/") for name in sorted(classes - {"."})]
    for level in range(max(map(len, paths), default=0)):
        if are_splits(names := {path[level] for path in paths if len(path) > level}):
            context.findings.add("splits_as_classes", text.some(sorted(names)))
    shallowest = min(map(len, paths), default=0)
    for path in paths:
        if len(path) > shallowest:
            context.findings.add("class_nested", "/".join(path))


def _check_masks(names: Collection[str], context: SourceContext) -> None:
    """Finds the masks of other pictures: a_mask.png beside a.png, or masks/ beside images/."""
    stems = set(map(stem_of, names))
    folders = {
        folder.lower() for path in set(map(posixpath.dirname, names)) for folder in path.split("/")
    }
    apart = folders & _ANNOTATIONS if folders & _PICTURES else set()
    for name in names:
        marked = _MASK_SUFFIX.fullmatch(stem_of(name))
        if (marked and marked[1] in stems) or apart.intersection(name.lower().split("/")):
            context.findings.add("masks_as_classes", recorded(name))
