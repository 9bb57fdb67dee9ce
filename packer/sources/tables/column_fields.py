"""The field that holds a column's cells. All of a column's cells decide its type."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from packer import text
from packer.errors import Unreadable
from packer.sources.context import SourceContext
from packer.sources.labels.naming import NO_VALUE
from packer.sources.labels.numbers import SPREADSHEET_ERROR, are_codes, number, numbers_of
from packer.sources.tables.rows import Cell, Embedded, TableColumn, TableRows, Unread
from reader.errors import PackError
from reader.format.manifest import DType, Field

_GAPS = NO_VALUE | {"na", "<na>", "n.a.", "null", "none", "-nan", "\\n"}  # in lower case
_SIGNS = re.compile(r"[-\u2013\u2014?.]+")
INFINITIES = {
    sign + word: float(f"{sign}inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")
}
BOOLEANS = {"true": True, "false": False}
_ID = re.compile(r"0[0-9].*|\+?[0-9]{16,}|\+[0-9]{7,}")
_KINDS = {
    bool: "a number", int: "a number", float: "a number", Decimal: "a number", str: "text",
    list: "a nested list", dict: "an object", Embedded: "bytes that are no picture",
}  # fmt: skip


class Values(NamedTuple):
    field: Field
    values: Sequence[object]  # by row


def is_gap(cell: str) -> bool:
    """Whether it stands for a missing value, if the other cells are numbers."""
    return cell.lower() in _GAPS or bool(
        _SIGNS.fullmatch(cell) or SPREADSHEET_ERROR.fullmatch(cell)
    )


def field_of(rows: TableRows, heading: str, name: str, context: SourceContext) -> Values:
    """Raises `Unreadable`, with the column and a row, if no field can hold it."""
    column = rows.columns[heading]
    like = context.like.fields.get(name) if context.like else None
    if like and like.dtype == "str":
        cells = column.cells
    else:
        cells = _parsed(column, like) if column.untyped else _without_words(column.cells)
    listed = any(isinstance(cell, list) for cell in cells)
    row_items: list[list[Cell]] = [
        cell if isinstance(cell, list) else [] if listed and cell is None else [cell]
        for cell in cells
    ]
    _check_kinds(rows, heading, row_items)
    dtype = _dtype([item for items in row_items for item in items], column, like)
    if dtype == "str":
        texts = [
            ["" if item is None else text.storable(str(item)) for item in items]
            for items in row_items
        ]
        field = Field("text", "str", (None,) * listed)
        return Values(field, texts if listed else [items[0] for items in texts])
    report_gaps(rows, heading, [r for r, items in enumerate(row_items) if None in items], context)
    if not listed:
        return Values(Field("array", dtype), np.array(cells, dtype).tolist())
    lengths = set(map(len, row_items))
    varies = len(lengths) > 1 or (like and like.shape == (None,))
    shape = (None,) if varies else (lengths.pop(),)
    return Values(Field("array", dtype, shape), [np.array(items, dtype) for items in row_items])


def report_gaps(rows: TableRows, heading: str, gaps: list[int], context: SourceContext) -> None:
    if gaps:
        detail = f"{heading}: {len(gaps):,}, from {rows.places[gaps[0]]}"
        context.findings.add("column_gaps", detail)


def _parsed(column: TableColumn, like: Field | None) -> list[Cell]:
    """Numbers or booleans if every cell is plainly one, and else the text as it stands."""
    given = {c for c in set(column.cells) if isinstance(c, str) and c and not is_gap(c)}
    cells = {cell for cell in given if cell.lower() not in INFINITIES}
    infinite: dict[Cell, Cell] = {cell: INFINITIES[cell.lower()] for cell in given - cells}
    if not cells:  # only the like pack can tell that these are numbers
        floats = like and "float" in like.dtype
        return [infinite.get(cell) for cell in column.cells] if floats else column.cells
    meant: dict[Cell, Cell] = {}
    if all(cell.lower() in BOOLEANS for cell in given):
        meant = {cell: BOOLEANS[cell.lower()] for cell in cells}
    elif all(number(cell) is not None and not _ID.fullmatch(cell) for cell in cells):
        with suppress(PackError):
            numbers = {} if are_codes(cells) else numbers_of(cells, "", column.decimal_comma) or {}
            whole = not any(re.search("[.,eE]", cell) for cell in cells)
            meant = {cell: int(n) if whole else float(n) for cell, n in numbers.items()}
    return list(map((meant | infinite).get, column.cells)) if meant else column.cells


def _without_words(cells: list[Cell]) -> list[Cell]:
    """Among JSON's numbers, "#DIV/0!" and "inf" mean what they do in a CSV file."""
    words = {cell for cell in cells if isinstance(cell, str)}
    numbers = any(type(cell) in (int, float) for cell in cells)
    if not (numbers and all(is_gap(word) or word.lower() in INFINITIES for word in words)):
        return cells
    return [INFINITIES.get(cell.lower()) if isinstance(cell, str) else cell for cell in cells]


def _check_kinds(rows: TableRows, heading: str, row_items: list[list[Cell]]) -> None:
    first = None
    for place, items in zip(rows.places, row_items, strict=True):
        for item in {type(item): item for item in items if item is not None}.values():
            kind = item.kind if isinstance(item, Unread) else _KINDS.get(type(item), "an object")
            if kind not in ("a number", "text"):
                raise Unreadable(f"column {heading!r} holds {kind} at {place}")
            if kind != (first := first or kind):
                raise Unreadable(f"column {heading!r} holds {first}, but {kind} at {place}")


def _dtype(items: list[Cell], column: TableColumn, like: Field | None) -> DType:
    """Whole numbers that no fitting type holds exactly are kept as text."""
    kinds, floats = set(map(type, items)), like and "float" in like.dtype
    if str in kinds or (kinds <= {type(None)} and not floats):
        return like.dtype if like and not items else "str"
    if kinds == {bool} and not floats:
        return "bool"
    largest = max((abs(item) for item in items if type(item) is int), default=0)
    if kinds <= {int, bool} and not floats:
        return "int64" if largest < 2**63 else "str"
    if largest > 2**53:
        return "str"
    return "float32" if column.float32 else "float64"
