"""The pictures that a table's cells hold or name."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, islice
from pathlib import Path

from packer.errors import Unreadable
from packer.files.locators import locate
from packer.sources.context import SourceContext
from packer.sources.paths.finder import Found, find_files, single_pictures
from packer.sources.paths.listing import recorded, stem_of, walk
from packer.sources.pictures.slices import looks_like_picture
from packer.sources.source import SourcePicture
from packer.sources.tables.rows import Cell, Embedded, TableRows

File = Embedded | Found | Unreadable


def pictures_of(
    rows: TableRows, roots: Sequence[Path], columns: Mapping[str, str], whole: bool,
    context: SourceContext,
) -> tuple[list[int], dict[str, list[SourcePicture]]]:  # fmt: skip
    """The rows that give samples, and their pictures. `columns` has each pixel field's column.

    Every other row within the recipe's limit is rejected. `whole` says that the recipe has left
    no row out.
    """
    files = {key: files_of(rows.columns[h].cells, roots, context) for key, h in columns.items()}
    for _, name in unlisted(files.values(), roots) if whole else ():
        context.findings.add("picture_unused", recorded(name))
    kept: list[int] = []
    pictures: dict[str, list[SourcePicture]] = {name: [] for name in columns}
    waiting, limit = iter(range(len(rows.places))), context.recipe.limit or len(rows.places)
    while some := list(islice(waiting, limit - len(kept))):
        read = {
            n: _probed(rows, some, heading, files[n], n, context) for n, heading in columns.items()
        }
        for row in some:
            if row in rows.problems:
                context.reject(rows.places[row], rows.problems[row])
                continue
            kept.append(row)
            for name, by_row in read.items():
                pictures[name].append(by_row[row])
    return kept, pictures


def written_name(cell: object) -> str | None:
    """The path or the id that a cell gives."""
    if isinstance(cell, dict) and cell.keys() <= {"bytes", "path"} and not cell.get("bytes"):
        cell = cell.get("path")
    if type(cell) is int or (isinstance(cell, float) and cell.is_integer()):
        return str(int(cell))
    return cell if isinstance(cell, str) and cell.strip() else None


def find_named(
    root: Path, names: Iterable[str], context: SourceContext
) -> dict[str, Found | Unreadable]:
    """As `find_files`, and the id 42 also finds 000042.jpg."""
    meant = {name: name for name in names}
    if ids := [name for name in meant if name.isdecimal()]:
        stems = defaultdict(set)
        for file in filter(looks_like_picture, walk(root)):
            stem = stem_of(posixpath.basename(file))
            stems[stem.lstrip("0")].add(stem)
        meant |= {name: min(alike) for name in ids if len(alike := stems[name.lstrip("0")]) == 1}
    found = find_files([root], meant.values(), context)
    if not any(isinstance(file, Found) for file in found.values()):
        found |= _by_folder_and_start(root, found.keys(), context)
    return {name: found[path] for name, path in meant.items()}


def _by_folder_and_start(
    root: Path, ids: Collection[str], context: SourceContext
) -> dict[str, Found | Unreadable]:
    """The id case1_slice_07 finds case1/scans/slice_07_266_266.png."""
    files = defaultdict(list)
    if any("_" in name and not looks_like_picture(name) for name in ids):
        for file in filter(looks_like_picture, walk(root)):
            *folders, stem = stem_of(file).split("/")
            starts = accumulate(stem.split("_"), lambda start, word: f"{start}_{word}")
            for name in {f"{folder}_{start}" for start in starts for folder in folders}:
                if name in ids:
                    files[name].append(file)
    found: dict[str, Found | Unreadable] = {}
    for name, (file, *others) in files.items():
        if others:
            found[name] = Unreadable(f"several files fit this id ({file}, {others[0]})")
        else:
            found[name] = Found(locate(root, file), file)
            context.findings.add("found_by_name", recorded(file))
    return found


def files_of(cells: Sequence[Cell], roots: Sequence[Path], context: SourceContext) -> list[File]:
    names = [written_name(cell) for cell in cells]
    by_root = defaultdict(list)
    for root, name in zip(roots, names, strict=True):
        if name:
            by_root[root].append(name)
    found = {root: find_named(root, written, context) for root, written in by_root.items()}
    files: list[File] = []
    for cell, root, name in zip(cells, roots, names, strict=True):
        if name:
            file = found[root][name]
            files.append(file if isinstance(file, Found) else _missing(name, file))
        elif isinstance(cell, Embedded):
            files.append(cell)
        elif cell in (None, ""):
            files.append(Unreadable("it has no picture"))
        else:
            files.append(Unreadable(f"{str(cell)[:60]} is not a path, an id or a picture's bytes"))
    return files


def _missing(name: str, error: Unreadable) -> Unreadable:
    advice = "; nothing is downloaded, so fetch the pictures into root" * ("://" in name)
    return Unreadable(f"{name[:200]}: {error}{advice}")


def _probed(
    rows: TableRows,
    some: list[int],
    column: str,
    files: list[File],
    field: str,
    context: SourceContext,
) -> dict[int, SourcePicture]:
    there = {}
    for row in some:
        if isinstance(file := files[row], Unreadable):
            rows.refuse(row, column, str(file))
        elif row not in rows.problems:
            there[row] = Found(file.file, file.name)

    def refuse(row: int, reason: str) -> None:
        rows.refuse(row, column, f"{there[row].name}: {reason}")

    if_volume = "it is a volume; type: folder packs its slices"
    return single_pictures(there, field, if_volume, context, refuse)


def unlisted(columns: Iterable[list[File]], roots: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    """The other pictures in these files' folders, with their roots. Others hold other splits."""
    listed = defaultdict(set)
    for files in columns:
        for root, file in zip(roots, files, strict=True):
            if isinstance(file, Found):
                listed[root].add(file.relative)
    for root, names in listed.items():
        folders = set(map(posixpath.dirname, names))
        for name in filter(looks_like_picture, walk(root)):
            if name not in names and posixpath.dirname(name) in folders:
                yield root, name
