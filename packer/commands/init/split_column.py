"""Recognises a table's column that says which split a row belongs to."""

from typing import NamedTuple

from packer.sources.paths.splits import split_of
from packer.sources.tables.box_columns import plain
from packer.sources.tables.rows import TableRows

_NAMING = {"split", "set", "subset", "usage", "partition", "phase", "stage", "dataset", "datasplit"}
# Columns of true and false, with the split that each of those means.
_FLAGS = {
    "isvalid": ("val", "train"), "isval": ("val", "train"), "istest": ("test", "train"),
    "istrain": ("train", "test"), "istraining": ("train", "test"),
}  # fmt: skip
_TRUE, _FALSE = ("true", "1", "1.0"), ("false", "0", "0.0")
_MOST = 12  # values


class SplitColumn(NamedTuple):
    name: str
    values: dict[str | None, list[object]]  # by split; None has those that name none

    def where(self, split: str) -> dict[str, object]:
        values = self.values[split]
        return {self.name: values if values[1:] else values[0]}


def split_column(rows: TableRows) -> SplitColumn | None:
    """One that has training rows, and others."""
    for name, column in rows.columns.items():
        if plain(name) not in _NAMING and plain(name) not in _FLAGS:
            continue
        sound = (cell for row, cell in enumerate(column.cells) if row not in rows.problems)
        cells = dict.fromkeys(cell for cell in sound if isinstance(cell, str | int | float))
        values: dict[str | None, list[object]] = {}
        for cell in cells if len(cells) <= _MOST else ():
            word = str(cell).lower()
            if plain(name) in _FLAGS and word in _TRUE + _FALSE:
                values.setdefault(_FLAGS[plain(name)][word in _FALSE], []).append(word in _TRUE)
            else:
                named = isinstance(cell, int) and 0 <= cell < len(column.class_names)
                value = column.class_names[int(cell)] if named else cell
                values.setdefault(split_of(str(value)), []).append(value)
        if "train" in values and len(values) > 1:
            return SplitColumn(name, values)
    return None
