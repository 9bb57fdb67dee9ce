"""Recognises a table's columns of boxes and of run lengths."""

import json
from contextlib import suppress
from itertools import islice

from msgspec import UNSET

from packer.errors import Unreadable
from packer.recipe.key_types import PlainKeys
from packer.recipe.table_keys import Table
from packer.sources.context import SourceContext
from packer.sources.source import Source
from packer.sources.tables import box_columns, objects, run_lengths
from packer.sources.tables.column_roles import mostly
from packer.sources.tables.instance_rows import OBJECTS
from packer.sources.tables.rows import Cell, TableRows
from reader.errors import PackError

_SAMPLE = 50  # cells
_UNHEADED = [f"column_{place}" for place in range(1, 7)]  # RetinaNet's: path, corners, class


def instance_keys(rows: TableRows) -> PlainKeys:
    """`boxes` and `rle`, as far as the table has them."""
    keys: PlainKeys = {}
    if boxes := _boxes(rows):
        keys["boxes"] = boxes if boxes[1:] else boxes[0]
        keys |= {"label": _UNHEADED[-1]} if boxes == _UNHEADED[1:5] else {}
    for name, column in rows.columns.items():
        some = islice(filter(run_lengths.has_runs, column.cells), _SAMPLE)
        if run_lengths.RLE_HEADING.fullmatch(name) and mostly(_is_runs(c, name) for c in some):
            return keys | {"rle": name}
    return keys


def check_unread(rows: TableRows, keys: Table, source: Source, context: SourceContext) -> None:
    """For a table that gave a sample for each row. One box for each picture may be meant so."""
    found: PlainKeys = {}
    with suppress(PackError):  # numbers in a doubtful notation stay text
        found = instance_keys(rows) if keys.boxes is UNSET and keys.columns is UNSET else {}
    if not found:
        return
    pictures = source.pictures["image"]
    if "rle" in found or len({picture.header.hash for picture in pictures}) < 0.95 * len(pictures):
        lines = (f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in found.items())
        advice = f"add {' and '.join(lines)} to the source, or boxes: null if it has no instances"
        context.findings.add("instances_unread", f"{rows.name}; {advice}")


def _boxes(rows: TableRows) -> list[str]:
    headed = box_columns.by_headings(rows.columns)
    four = _UNHEADED[1:5] if list(rows.columns) == _UNHEADED else headed.names if headed else []
    if four and _are_boxes(rows, four):
        return four
    for name in sorted(rows.columns, key=lambda name: name != OBJECTS):
        column, named = rows.columns[name], box_columns.BOX_HEADING.fullmatch(name)
        if not objects.is_nested(column):
            if named and _are_boxes(rows, [name]):
                return [name]
        elif objects.holds_boxes(column, bare=bool(named) or name == OBJECTS):
            return [name]
    return []


def _are_boxes(rows: TableRows, names: list[str]) -> bool:
    cells = rows.columns[names[0]].cells
    filled = (row for row, cell in enumerate(cells) if not box_columns.is_empty(cell))
    some = rows.taking(list(islice(filled, _SAMPLE)), names)
    return any(box_columns.boxes_of(some, names)) and 2 * len(some.problems) < len(some.places)


def _is_runs(cell: Cell, heading: str) -> bool:
    """Under a heading such as segmentation, a list of numbers is more often a polygon."""
    named = "rle" in heading.lower() or "encoded" in heading.lower()
    with suppress(Unreadable):
        run_lengths.pairs_in(cell)
        return named or (isinstance(cell, str) and "," not in cell)
    return False
