"""Each row's label: a class, a score, or a vector with a place for each class."""

from collections.abc import Collection, Sequence
from decimal import Decimal
from functools import cache
from typing import NamedTuple, TypeGuard

import numpy as np
from msgspec import UNSET

from packer import text
from packer.errors import RecipeError
from packer.recipe.table_keys import RowKeys
from packer.sources.context import SourceContext
from packer.sources.labels import doubts, naming
from packer.sources.labels.naming import Labels
from packer.sources.labels.numbers import is_whole, number, numbers_of
from packer.sources.paths.listing import recorded
from packer.sources.tables.column_fields import BOOLEANS, INFINITIES, Values, is_gap, report_gaps
from packer.sources.tables.rows import Cell, TableColumn, TableRows
from reader.format.manifest import Field

_UNLABELLED = "-1"  # among classes that the file names, as in Hugging Face's test splits
_MOST_PLACES = 1 << 17
_KEY = ("source", "label")


class RowLabels(NamedTuple):
    values: Values
    classes: dict[int, str]
    ranked: bool = False


def labels_of(
    rows: TableRows, names: list[str], keys: RowKeys, context: SourceContext
) -> RowLabels:
    """Rows with no usable label are refused."""
    labelled = _labels(rows, names, keys, context)
    theirs = context.like.fields.get("label") if context.like else None
    if theirs and bool(theirs.shape) != bool(labelled.values.field.shape):
        problem = "the label is a vector in only one of the two packs"
        raise RecipeError(f"{problem}; give both recipes the same label and separator", ["like"])
    return labelled


def class_names(column: TableColumn, keys: RowKeys) -> set[str]:
    """All that its cells name."""
    items = (item for cell in column.cells for item in _split(cell, keys.separator or None))
    cells = {recorded(_written(item)) for item in items}
    return cells - naming.missing_among(cells, ())


def _labels(rows: TableRows, names: list[str], keys: RowKeys, context: SourceContext) -> RowLabels:
    if isinstance(keys.label, tuple):
        return _from_columns(rows, names, keys, context)
    name, column = names[0], rows.columns[names[0]]
    given = list(naming.given_classes(keys.classes, context).values())
    if not (keys.separator or any(isinstance(cell, list) for cell in column.cells)):
        row_names = _names(rows, name, [[cell] for cell in column.cells], set(given))
        labels = _classes(rows, name, row_names, keys, context)
        values = Values(labels.field, [labels.values[h[0]] if h else 0 for h in row_names])
        return RowLabels(values, labels.classes, labels.ranked)
    lists = [_split(cell, keys.separator or None) for cell in column.cells]
    if not column.class_names and _are_vectors(lists):
        like = list(context.like.classes.values()) if context.like else []
        headings = given or like or [str(place) for place in range(len(lists[0]))]
        if len(headings) != len(lists[0]):
            problem = f"each row has {len(lists[0])} numbers, for {len(headings)} classes"
            raise RecipeError(problem, _KEY)
        parts = {h: TableColumn([items[at] for items in lists]) for at, h in enumerate(headings)}
        spread = TableRows(rows.name, rows.places, parts, rows.problems)
        return _from_columns(spread, headings, keys, context)
    row_names = _names(rows, name, lists, set(given))
    return _multi_hot(row_names, _classes(rows, name, row_names, keys, context))


def _split(cell: Cell, separator: str | None) -> list[Cell]:
    if isinstance(cell, str) and separator:
        if doubts.PYTHON_LIST.fullmatch(cell):  # as pandas writes a list
            return [str(part).strip("'\"") for part in _split(cell[1:-1], separator)]
        return [part.strip() for part in cell.split(separator) if part.strip()]
    return cell if isinstance(cell, list) else [cell]


def _written(cell: object) -> str:
    """A number or a name, as a CSV file would have it."""
    if isinstance(cell, bool) or (isinstance(cell, float) and cell.is_integer()):
        return str(int(cell))
    return "" if cell is None else str(cell).strip()


def _are_vectors(lists: list[list[Cell]]) -> bool:
    """Whether each row has a number for every class, and not the classes that apply."""
    if any(len(items) != len(lists[0]) for items in lists) or len(lists[0]) < 2:
        return False
    if any(isinstance(item, float) for item in lists[0]):
        return True
    values = {number(_written(item)) for items in lists for item in items}
    fractions = [value for value in values if value and not is_whole(value)]
    return all(value in (0, 1) for value in values) or (bool(fractions) and None not in values)


def _names(
    rows: TableRows, name: str, lists: list[list[Cell]], named: Collection[str]
) -> list[tuple[str, ...]]:
    """What each row calls its classes. A row that is refused has none."""
    count = len(rows.columns[name].class_names)
    allowed = {_UNLABELLED, *map(str, range(count))}
    row_names: list[tuple[str, ...]] = []
    missing = naming.missing_among((recorded(_written(i)) for items in lists for i in items), named)
    for row, items in enumerate(lists):
        written_items = tuple(recorded(_written(item)) for item in items)
        for item, cell in zip(items, written_items, strict=True):
            if cell in missing:
                rows.refuse(row, name, "it has no label; label: null packs rows without one")
            elif not (isinstance(item, str) or _is_number(item)):
                rows.refuse(row, name, f"{cell[:60]} is neither a number nor a name")
            elif count and cell not in allowed:
                rows.refuse(row, name, f"{cell} is none of the file's classes, 0 to {count - 1}")
        row_names.append(() if row in rows.problems else written_items)
    return row_names


def _is_number(cell: Cell) -> TypeGuard[int | float | Decimal]:
    return isinstance(cell, int | float | Decimal) and -(2**62) < cell < 2**62


def _classes(
    rows: TableRows,
    name: str,
    row_names: list[tuple[str, ...]],
    keys: RowKeys,
    context: SourceContext,
) -> Labels:
    column, cells = rows.columns[name], {cell for row in row_names for cell in row}
    if column.class_names:
        labels = naming.declared(column.class_names, cells - {_UNLABELLED}, keys.classes, context)
        return labels._replace(values={**labels.values, _UNLABELLED: -1})
    items = (item for cell in column.cells for item in _split(cell, None))
    if keys.classes is UNSET and cells and not any(isinstance(item, str) for item in items):
        return naming.numbered({cell: Decimal(cell) for cell in cells}, context)
    where = _where(rows, name, row_names)
    return naming.of_cells(cells, keys.classes, where, column.decimal_comma, context)


def _where(rows: TableRows, name: str, row_names: Sequence[Sequence[str]]) -> str:
    """The column, and the first row in it that is no number, since that is what goes wrong."""
    odd = (
        row for row, cells in enumerate(row_names) if any(number(cell) is None for cell in cells)
    )
    return f"{next(map(rows.places.__getitem__, odd), rows.name)}: column {name!r}"


def _multi_hot(row_names: list[tuple[str, ...]], labels: Labels) -> RowLabels:
    if labels.field != naming.LABEL:
        raise RecipeError("its cells list scores, and not equally many in each row", _KEY)
    classes = _places(labels.classes)

    @cache
    def vector(names: tuple[str, ...]) -> np.ndarray:
        values = np.zeros(len(classes), np.float32)
        values[[int(labels.values[name]) for name in names if labels.values[name] >= 0]] = 1
        return values

    return RowLabels(
        Values(_vector_field(classes), list(map(vector, row_names))), classes, labels.ranked
    )


def _from_columns(
    rows: TableRows, names: list[str], keys: RowKeys, context: SourceContext
) -> RowLabels:
    if len(set(names)) < len(names):
        raise RecipeError("a column is there twice", _KEY)
    labels = naming.declared(names, [*map(str, range(len(names)))], keys.classes, context)
    classes = _places(labels.classes)
    places = [int(labels.values[str(at)]) for at in range(len(names))]
    if lacking := [name for place, name in classes.items() if place not in places]:
        raise RecipeError(f"no column is given for the class {text.some(lacking)}", _KEY)
    vectors = np.zeros((len(rows.places), len(classes)), np.float32)
    for name, place in zip(names, places, strict=True):
        vectors[:, place] = _scores(rows, name, context)
    return RowLabels(Values(_vector_field(classes), list(vectors)), classes)


def _scores(rows: TableRows, name: str, context: SourceContext) -> list[float]:
    column = rows.columns[name]
    cells = [_written(cell).lower() for cell in column.cells]
    plain = {cell for cell in cells if number(cell) is not None}
    where = f"{rows.name}: column {name!r}"
    if column.untyped:
        meant = {
            c: float(n) for c, n in (numbers_of(plain, where, column.decimal_comma) or {}).items()
        }
    else:
        meant = {cell: float(number(cell) or 0) for cell in plain}
    gaps = {str(cell).strip().lower() for cell in column.cells if is_gap(_written(cell))}
    meant |= BOOLEANS | INFINITIES | dict.fromkeys({"", *gaps}, np.nan)
    scores = []
    for row, (item, cell) in enumerate(zip(column.cells, cells, strict=True)):
        if not (_is_number(item) or cell in meant):
            rows.refuse(row, name, f"{str(item)[:60]!r} is no number, as a list of labels needs")
        scores.append(float(item) if _is_number(item) else meant.get(cell, 0))
    gap_rows = np.flatnonzero(np.isnan(scores)).tolist()
    report_gaps(rows, name, [row for row in gap_rows if row not in rows.problems], context)
    return scores


def _places(classes: dict[int, str]) -> dict[int, str]:
    """A class for every place of the vector, also where the labels pass one over."""
    if not classes or min(classes) < 0 or max(classes) >= _MOST_PLACES:
        raise RecipeError(
            f"a vector needs labels from 0 to at most {_MOST_PLACES - 1:,}; list the classes", _KEY
        )
    return {place: classes.get(place, str(place)) for place in range(max(classes) + 1)}


def _vector_field(classes: Collection[int]) -> Field:
    return Field("array", "float32", (len(classes),))
