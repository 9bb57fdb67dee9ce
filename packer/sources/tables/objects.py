"""Spreads cells that hold all of a picture's instances, such as `objects`, over a row for each."""

import ast
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from packer.errors import Unreadable
from packer.sources.tables.box_columns import (
    BOX_HEADING,
    by_headings,
    is_empty,
    items_in,
    unwrapped,
)
from packer.sources.tables.rows import Cell, TableColumn, TableRows, columns_of

Object = dict[str, Cell]

_NESTED = re.compile(r"\s*(\{|[\[(]\s*[\[({])")
_SAMPLE = 100  # cells


class Spread(NamedTuple):
    rows: TableRows  # a row for each instance, and one for a picture that has none
    owners: Sequence[int]  # for each, the row that it came from
    inner: dict[str, str]  # each key of the objects, and its column
    listed: bool  # whether the cells were lists, so that a row was a whole picture


def box_keys(keys: Iterable[str]) -> list[str]:
    """Those of an object's keys that hold its box."""
    keys = list(keys)
    four = by_headings(keys)
    return [key for key in keys if BOX_HEADING.fullmatch(key)][:1] or (four.names if four else [])


def holds_boxes(column: TableColumn, bare: bool = False) -> bool:
    """Whether its objects have boxes, or it has no object at all. `bare` numbers may be boxes."""
    found: list[Object] = []
    for cell in islice((cell for cell in column.cells if not is_empty(cell)), _SAMPLE):
        with suppress(Unreadable):
            value = _parsed(cell)
            if bare or isinstance(value[0] if isinstance(value, list) and value else value, dict):
                found += _objects(value)
    if not found:
        return any(isinstance(cell, dict) and box_keys(cell) for cell in column.cells)
    return any(sum(len(items_in(one[key])) for key in box_keys(one)) == 4 for one in found)


def is_nested(column: TableColumn) -> bool:
    """Whether its cells are more than four numbers each."""
    return any(
        isinstance(cell, dict)
        or (isinstance(cell, list) and any(isinstance(item, list | dict) for item in cell))
        or (isinstance(cell, str) and (_NESTED.match(cell) or _is_joined(cell)))
        for cell in column.cells
    )


def spread(rows: TableRows, name: str) -> Spread:
    """The other columns' cells are repeated. Lists that match bare boxes are spread too."""
    column, listed = rows.columns[name], False
    objects: list[list[Object]] = []
    for row, cell in enumerate(column.cells):
        try:
            objects.append(_objects(cell := _parsed(cell)))
        except Unreadable as error:
            rows.refuse(row, name, str(error))
            objects.append([])
        listed |= bool(objects[-1]) and objects[-1] != [cell]
    owners = [row for row, some in enumerate(objects) for _ in some or [{}]]
    parts = columns_of([one for some in objects for one in some or [{}]])
    others = [other for other in rows.columns if listed and len(parts) == 1 and other != name]
    parallel = {other: cells for other in others if (cells := _parallel(rows, other, objects))}
    result, inner = rows.taking(owners), {}
    del result.columns[name]
    for key, part in parts.items():
        inner[key] = f"{name}.{key}" if key in result.columns else key
        result.columns[inner[key]] = replace(part, class_names=column.inner_names.get(key, ()))
    for other, cells in parallel.items():
        result.columns[other].cells = cells
        inner.setdefault(other, other)
    return Spread(result, owners, inner, listed)


def _is_joined(cell: str) -> bool:
    return ";" in cell and len(items_in(cell.partition(";")[0])) == 4


def _parsed(cell: Cell) -> Cell:
    """A CSV file has JSON, or what Python prints, or boxes between semicolons."""
    if not isinstance(cell, str) or is_empty(cell):
        return cell
    if not _NESTED.match(cell):
        parts = cell.split(";") if _is_joined(cell) else [cell]
        return [items_in(part) for part in parts if part.strip()]
    if (value := _literal(cell)) is None:
        raise Unreadable(f"{cell[:60]!r} is neither JSON nor a list as Python prints it")
    return value


def _literal(cell: str) -> Cell:
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return json.loads(json.dumps(ast.literal_eval(unwrapped(cell).strip())))
    return None


def _objects(cell: Cell) -> list[Object]:
    if is_empty(cell):
        return []
    if isinstance(cell, list):
        boxes = cell if any(isinstance(item, list | dict) for item in cell) else [cell]
        return [item if isinstance(item, dict) else {"bbox": item} for item in boxes]
    if not (isinstance(cell, dict) and (keys := box_keys(cell))):
        raise Unreadable(f"{str(cell)[:60]} has no box, such as a key bbox")
    first = cell[keys[0]]
    if first is None or first == []:
        if any(isinstance(value, list) and value for value in cell.values()):
            raise Unreadable(f"its {keys[0]} is empty, but its other lists are not")
        return []
    if not isinstance(first, list) or (len(keys) == 1 and not isinstance(first[0], list | dict)):
        return [cell]
    lists = {
        k: value if isinstance(value, list) else [value] * len(first) for k, value in cell.items()
    }
    for key, items in lists.items():
        if items and len(items) != len(first):
            raise Unreadable(f"its {keys[0]} has {len(first)} items, but its {key} {len(items)}")
    return [{key: items[at] for key, items in lists.items() if items} for at in range(len(first))]


def _parallel(rows: TableRows, name: str, objects: list[list[Object]]) -> list[Cell] | None:
    """A column's items, if nearly all rows list one for each box. The other rows are refused."""
    parsed = (
        _literal(cell) if isinstance(cell, str) and cell.startswith("[") else cell
        for cell in rows.columns[name].cells
    )
    lists = [cell if isinstance(cell, list) else [] for cell in parsed]
    pairs = zip(lists, objects, strict=True)
    fitting = [len(items) == len(some) for items, some in pairs if some or items]
    if sum(fitting) < 0.9 * len(fitting):
        return None
    cells: list[Cell] = []
    for row, (items, some) in enumerate(zip(lists, objects, strict=True)):
        if len(items) != len(some):
            rows.refuse(row, name, f"it has {len(items)} items for {len(some)} boxes")
        cells += items if some and len(items) == len(some) else [None] * (len(some) or 1)
    return cells
