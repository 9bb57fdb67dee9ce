"""Each file's class in a folder of pictures: from its path, or from a table."""

import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET

from packer import text
from packer.errors import RecipeError, Unreadable
from packer.files.locators import locate
from packer.recipe.keys import FolderKeys, Pairs, Volumes
from packer.sources.context import SourceContext
from packer.sources.labels import folder_layout, naming
from packer.sources.labels.naming import Labels
from packer.sources.labels.numbers import number, numbers_of
from packer.sources.labels.other_splits import check_other_splits, training_paths
from packer.sources.paths.file_sets import names_listed
from packer.sources.paths.finder import Found, find_files
from packer.sources.paths.listing import empty_folders, files_under, recorded
from packer.sources.paths.pattern import Match, Pattern
from packer.sources.paths.splits import split_of
from packer.sources.pictures.slices import looks_like_sample
from packer.sources.tables.delimited import read_table
from reader.errors import PackError

MODES = ("folders", "top", "number", "none")
COLUMNS = ("path", "label")
_Lister = Callable[[Path], Iterable[Match]]  # the files of a split, each with its part "label"


class FileLabels(NamedTuple):
    class_of: dict[str, str]  # by file; one that is missing has been rejected or reported
    labels: Labels


def from_table(
    source: FolderKeys, root: Path, names: list[str], context: SourceContext
) -> FileLabels:
    written = str(source.labels)
    if advice := "." not in written and text.suggestion(written, MODES):
        raise RecipeError(
            f"expected {', '.join(MODES)} or a CSV file{advice}", ["source", "labels"]
        )
    path = context.file(written, "labels")
    table = read_table(locate(path), COLUMNS)
    found = find_files([root], (file for _, (file, _) in table.rows if file), context)
    class_of: dict[str, str] = {}
    named = set(naming.given_classes(source.classes, context).values())
    missing = naming.missing_among((label for _, (_, label) in table.rows), named)
    for line, (file, label) in table.rows:
        if not file or label in missing:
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
        if name not in class_of and looks_like_sample(source, name):
            context.findings.add("file_unlisted", recorded(name))
    cells, comma = set(class_of.values()), table.delimiter != ","
    labels = naming.of_cells(cells, source.classes, str(path), comma, context)
    if labels.ranked:
        check_other_splits(path, cells, _classes_in_table, context)
    return FileLabels(class_of, labels)


def from_paths(
    source: FolderKeys, root: Path, parts: dict[str, dict[str, str]], context: SourceContext
) -> FileLabels | None:
    """`parts` has the pattern's parts for each picture."""
    class_of = {name: _class_of(name, named, source.labels) for name, named in parts.items()}
    if source.labels == "none" or (source.labels is None and not any(class_of.values())):
        return None
    if source.labels == "number":
        for name in [name for name, folder in class_of.items() if number(folder) is None]:
            context.reject(recorded(name), f"its folder {class_of.pop(name)!r} is not a number")
    for name in (name for name, folder in class_of.items() if not folder):
        if source.classes is UNSET:
            context.findings.add("outside_classes", recorded(name))
        class_of[name] = "."
    if source.classes is UNSET and source.labels != "number":
        if not (context.like and context.like.classes):
            folder_layout.check_folders(set(class_of.values()), context)
        folder_layout.check_masks(class_of, context)
        if not (context.like or source.pattern or source.files is not None):
            for name in empty_folders(root):
                context.findings.add("class_folder_empty", recorded(name))
    labels = of_names(source, class_of.values(), context)
    if labels.ranked and class_of:
        _check_other_splits(source, root, class_of, context)
    return FileLabels(class_of, labels)


def of_names(
    source: FolderKeys | Pairs | Volumes, names: Iterable[str], context: SourceContext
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
    labels = naming.ranked(names, context)
    if source.labels != "top" and naming.ranks_differ(names):
        shown = [f"{name} has label {label}" for label, name in enumerate(sorted(names)[:4])]
        unasked = isinstance(source, FolderKeys) and source.labels is None and labels.ranked
        code = "numbers_reordered" if unasked and _count_up(names) else "numbers_ranked"
        context.findings.add(code, ", ".join(shown))
    return labels


def _class_of(name: str, parts: dict[str, str], mode: str | None) -> str:
    if "label" in parts:
        return parts["label"]
    folder = posixpath.dirname(recorded(name))
    if mode == "top":
        return folder.partition("/")[0]
    return posixpath.basename(folder) if mode == "number" else folder


def _count_up(names: Collection[str]) -> bool:
    """Whether they are 0, 1, 2... or 1, 2, 3..., and so look like labels already."""
    return any(set(names) == {str(first + n) for n in range(len(names))} for first in (0, 1))


def _classes_in_table(path: Path) -> set[str]:
    cells = {recorded(label) for _, (_, label) in read_table(locate(path), COLUMNS).rows}
    return cells - naming.missing_among(cells, ())


def _check_other_splits(
    source: FolderKeys, root: Path, class_of: dict[str, str], context: SourceContext
) -> None:
    pattern = Pattern(source.pattern or "**", ("source", "pattern"))
    usual = partial(looks_like_sample, source)
    unusual = {posixpath.splitext(name)[1] for name in class_of if not usual(name)}

    def with_labels(names: Iterable[str]) -> Iterator[Match]:
        pictures = (n for n in names if usual(n) or posixpath.splitext(n)[1] in unusual)
        for match in filter(None, map(pattern.match, pictures)):
            if label := _class_of(match.name, match.parts, source.labels):
                yield replace(match, parts={"label": label})

    def in_folder(folder: Path) -> Iterator[Match]:
        return with_labels(files_under(folder))

    def in_list(path: Path) -> Iterator[Match]:
        found = find_files([root], names_listed(str(path), "files", context), context.aside())
        return with_labels(file.relative for file in found.values() if isinstance(file, Found))

    file, names = next(iter(class_of)), set(class_of.values())
    check_splits_of_paths(source, root, pattern, file, names, in_folder, in_list, context)


def check_splits_of_paths(
    source: FolderKeys | Pairs | Volumes, root: Path, pattern: Pattern, file: str,
    names: Collection[str], in_folder: _Lister, in_list: _Lister, context: SourceContext,
) -> None:  # fmt: skip
    """The split is told by the root, the list of files, or the pattern, which `file` matches."""
    first, steps = (root / file).parent, pattern.written.split("/")

    def classes(files_of: _Lister, split: Path) -> set[str]:
        found = {match.parts["label"] for match in files_of(split)}
        return found if len(found) > 1 else set()  # one class, as for anomalies, has no labels

    def within_classes(twin: Path) -> set[str]:
        """For {label}/val/*, those of {label}/train/*."""
        swapped = dict(zip(first.parts, twin.parts, strict=True))
        written = "/".join(swapped.get(name, name) for name in steps)
        return {match.parts["label"] for match in Pattern(written, pattern.key).matches(root)}

    if training_paths(folder := root / pattern.prefix):
        check_other_splits(folder, names, partial(classes, in_folder), context)
    elif isinstance(source.files, str):
        listed = context.origin.path(source.files)
        check_other_splits(listed, names, partial(classes, in_list), context)
    elif "label" in pattern.names and any(map(split_of, steps)):
        check_other_splits(first, names, within_classes, context)
