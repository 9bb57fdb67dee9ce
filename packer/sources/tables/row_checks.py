"""Rows that would leave a picture with too few instances, or too many."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

from packer import text
from packer.files import tree
from packer.recipe.table_keys import Table
from packer.sources.context import SourceContext
from packer.sources.instances.annotation import Key
from packer.sources.paths.finder import Found
from packer.sources.paths.splits import split_of, words
from packer.sources.tables.instance_rows import InstanceRows
from packer.sources.tables.row_pictures import find_named, written_name
from packer.sources.tables.rows import Cell, TableRows
from packer.sources.tables.selection import chosen_rows

_SPLITS = {"split", "splits", "fold", "folds", "kfold", "subset", "partition"}
_ROW_NUMBERS = re.compile(r"column_1|Unnamed: 0|index")  # as pandas writes them
_MOST_SPLITS = 12


def check_splits(
    table: InstanceRows, image: str, pictures: Sequence[Hashable], chosen: Sequence[int],
    roots: Sequence[Path], keys: Table, context: SourceContext,
) -> None:  # fmt: skip
    """Finds pictures of which `where` takes some instances, and leaves others to another split."""
    rows = table.rows
    for name in (rows.named(written, "where") for written in keys.where or ()):
        if name == table.label or not _names_splits(rows, name):
            continue
        ours, cells = set(chosen_rows(rows, keys, only=[name])), rows.columns[name].cells
        whole = {pictures[row] for row in chosen if row not in rows.problems}
        namesakes: dict[tuple[Path, str], bool] = {}  # for each other split
        for row in (row for row, filled in enumerate(table.filled) if filled and row not in ours):
            if pictures[row] not in whole:
                continue
            if (split := (roots[row], str(cells[row]))) not in namesakes:
                namesakes[split] = _has_namesake(*split, rows.columns[image].cells[row], context)
            if not namesakes[split]:
                whole.remove(pictures[row])
                detail = f"{rows.places[row]}, whose {name} is {cells[row]!r}"
                context.findings.add("picture_divided", detail)


def _names_splits(rows: TableRows, name: str) -> bool:
    """By its heading, such as fold or is_valid, or by values such as train and val."""
    if words(name) & _SPLITS or split_of(name):
        return True
    column = rows.columns[name]
    values = column.class_names or set(map(str, column.cells))
    return len(values) <= _MOST_SPLITS and len(set(map(split_of, values)) - {None}) > 1


def _has_namesake(root: Path, split: str, picture: Cell, context: SourceContext) -> bool:
    """Whether that split has its own folder, whose 1.jpg is another picture than that of `root`."""
    theirs = [
        folder.parent / name / root.relative_to(folder)
        for folder in (root, root.parent)
        if split_of(folder.name) or words(folder.name) & _SPLITS
        for name in tree.names_in(folder.parent)
        if name != folder.name
        if name == split or split_of(name) == split_of(split) not in (None, split_of(folder.name))
    ]
    written = written_name(picture) or ""
    files = (find_named(one, [written], context.aside()) for one in filter(tree.is_folder, theirs))
    return any(isinstance(found[written], Found) for found in files)


def check_boxless(
    table: InstanceRows, classes: Sequence[Key | None], pictures: Sequence[Hashable],
    chosen: Sequence[int], context: SourceContext,
) -> None:  # fmt: skip
    """Finds rows that seem to have lost their box. Under `on_error: skip` they are refused."""
    rows = table.rows
    if table.listed or table.rle or all(table.filled):
        return
    filled = [row for row in range(len(classes)) if table.filled[row]]
    boxed = {pictures[row] for row in filled}
    real = {classes[row] for row in filled} if table.label else set()
    lacking = []
    for row in (row for row in chosen if not table.filled[row] and row not in rows.problems):
        signs = classes[row] in real, pictures[row] in boxed, rows.places[row] in rows.cut_short
        lacking += [row] if sum(signs) > 1 else []
    if len(lacking) > 2 and _lists_every_class(classes, pictures, real):
        return
    recipe = context.recipe
    for row in lacking:
        if recipe.on_error == "skip" and "box_missing" not in text.as_list(recipe.accept or None):
            rows.problems[row] = "it has no box, as if that was lost or the table is cut short"
        else:
            context.findings.add("box_missing", rows.places[row])


def _lists_every_class(
    classes: Sequence[Key | None], pictures: Sequence[Hashable], real: set[Key | None]
) -> bool:
    """In such a table, a row with no box says that its class is absent."""
    listed = defaultdict(set)
    for picture, key in zip(pictures, classes, strict=True):
        listed[picture].add(key)
    whole = Counter(real <= named for named in listed.values())
    return len(real) > 1 and whole[True] > 9 * whole[False]


def without_repeats(
    table: InstanceRows, groups: list[list[int]], image: str, context: SourceContext
) -> list[list[int]]:
    """Each picture's rows, but for instances that equal an earlier one in every column."""
    rows = table.rows
    ignored = {image, *filter(_ROW_NUMBERS.fullmatch, rows.columns.keys() - table.used)}
    columns = [column.cells for name, column in rows.columns.items() if name not in ignored]
    kept = []
    for group in groups:
        firsts: dict[object, int] = {}
        for row in group:
            sound = len(group) > 1 and table.filled[row] and row not in rows.problems
            content = repr([cells[row] for cells in columns]) if sound else row
            if firsts.setdefault(content, row) != row:
                context.findings.add("row_repeated", rows.places[row])
        kept.append(list(firsts.values()))
    return kept
