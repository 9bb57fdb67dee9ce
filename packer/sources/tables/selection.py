"""The rows that a recipe's `where` chooses."""

import unicodedata
from collections.abc import Collection, Iterable
from decimal import Decimal

import numpy as np

from packer import text
from packer.errors import RecipeError
from packer.recipe.table_keys import Table, Wanted
from packer.sources.labels.naming import NO_VALUE
from packer.sources.labels.numbers import are_codes, number
from packer.sources.tables.column_fields import BOOLEANS
from packer.sources.tables.rows import TableColumn, TableRows

_KEY = ("source", "where")


def chosen_rows(
    rows: TableRows, keys: Table, unread: Iterable[int] = (), only: Collection[str] | None = None
) -> list[int]:
    """Those that meet every condition, or just the conditions on the columns `only`.

    The `unread` rows may be among them, and so they stay, to be reported.
    """
    meets = np.ones(len(rows.places), bool)
    for written, wanted in (keys.where or {}).items():
        name = rows.named(written, "where")
        if only is None or name in only:
            meets &= _meeting(rows, name, wanted if isinstance(wanted, tuple) else (wanted,))
    if keys.where and not meets.any():
        raise RecipeError(f"no row of {rows.name} has all of these values at once", _KEY)
    meets[list(unread)] = True
    return np.flatnonzero(meets).tolist()


def _meeting(rows: TableRows, name: str, wanted: tuple[Wanted, ...]) -> list[bool]:
    """A cell that is a list needs only one of the values."""
    column = rows.columns[name]
    texts = [
        tuple(map(_written, cell)) if isinstance(cell, list) else (_written(cell),)
        for cell in column.cells
    ]
    present = dict.fromkeys(item for items in texts for item in items)
    codes = are_codes(present)
    by_meaning: dict[object, list[str]] = {}
    for cell in present:
        by_meaning.setdefault(_meaning(cell, column, codes), []).append(cell)
    matching = set()
    for value in wanted:
        meant = str(column.class_names.index(value)) if value in column.class_names else value
        if not (cells := by_meaning.get(_meaning(_written(meant), column, codes))):
            known = [*column.class_names] or [cell[:60] for cell in present]
            advice = text.suggestion(value, known[:1000]) if isinstance(value, str) else ""
            advice = advice or f"; it has {text.some([*map(repr, known)])}"
            raise RecipeError(f"no row has {value!r} in the column {name!r}{advice}", _KEY)
        matching.update(cells)
    return [not matching.isdisjoint(items) for items in texts]


def _written(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def _meaning(cell: str, column: TableColumn, codes: bool) -> object:
    """1, 1.0 and true are one value, and so are Train and train. a and A are two characters."""
    if cell.lower() in NO_VALUE:
        return None
    if cell.lower() in BOOLEANS:
        return Decimal(BOOLEANS[cell.lower()])
    if not codes and (value := number(cell)) is not None:
        return np.float32(float(value)).item() if column.float32 else value
    word = unicodedata.normalize("NFKC", cell).rstrip(".,;") or cell
    return word.casefold() if len(cell) > 1 else cell
