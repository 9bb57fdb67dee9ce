"""A table as every format's reader gives it: columns of plain Python values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import NamedTuple

from packer import text
from packer.errors import RecipeError
from packer.files.locators import Locator
from reader.errors import PackError


class Embedded(NamedTuple):
    """A cell that holds a file's bytes."""

    file: Locator
    name: str


class Unread(NamedTuple):
    """A cell of a kind that no field can hold."""

    kind: str


Cell = str | int | float | Decimal | list["Cell"] | dict[str, "Cell"] | Embedded | Unread | None


@dataclass
class TableColumn:
    cells: list[Cell]  # None is a gap
    untyped: bool = False  # the cells are text that may mean numbers, as in a CSV file
    decimal_comma: bool = False
    float32: bool = False
    class_names: tuple[str, ...] = ()  # of the numbers 0, 1, ...
    pictures: bool = False  # the format says so
    inner_names: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by its objects' key


@dataclass
class TableRows:
    name: str  # what a message calls the table
    places: list[str]  # what a message calls each row
    columns: dict[str, TableColumn]
    problems: dict[int, str] = field(default_factory=dict)  # why a row gives no sample
    cut_short: frozenset[str] = frozenset()  # the places of last rows that lack cells

    def named(self, written: str, key: str) -> str:
        """The column that the recipe's `key` means. Letter case matters only if it must."""
        alike = [name for name in self.columns if name.casefold() == written.casefold()]
        if written in alike or len(alike) == 1:
            return written if written in alike else alike[0]
        advice = text.suggestion(written, self.columns) or f"; it has {self.listed()}"
        raise RecipeError(f"{self.name} has no column {written!r}{advice}", ["source", key])

    def listed(self) -> str:
        return text.some([*map(repr, self.columns)], 30)

    def taking(self, rows: Sequence[int], names: Iterable[str] | None = None) -> "TableRows":
        """A table of those rows, with all columns or with those of some names."""
        whole = self.columns if names is None else {name: self.columns[name] for name in names}
        columns = {
            name: replace(column, cells=[column.cells[row] for row in rows])
            for name, column in whole.items()
        }
        problems = {at: self.problems[row] for at, row in enumerate(rows) if row in self.problems}
        places = [self.places[row] for row in rows]
        return TableRows(self.name, places, columns, problems, self.cut_short)

    def refuse(self, row: int, column: str, reason: str) -> None:
        self.problems.setdefault(row, f"column {column!r}: {reason}")


def columns_of(records: Sequence[Mapping[str, Cell]]) -> dict[str, TableColumn]:
    names = dict.fromkeys(name for record in records for name in record)
    return {name: TableColumn([record.get(name) for record in records]) for name in names}


def distinct(names: Iterable[str]) -> list[str]:
    """A name for each column, though its heading be empty or repeated."""
    taken: dict[str, None] = {}
    for place, heading in enumerate(names, 1):
        name = heading or f"column_{place}"
        while name in taken:
            name += f"_{place}"
        taken[name] = None
    return list(taken)


def joined(parts: Sequence[TableRows]) -> TableRows:
    """One after another. A column that a part lacks has gaps there."""
    whole = TableRows(parts[0].name, [], {})
    for part in parts:
        before = len(whole.places)
        for name, added in part.columns.items():
            if name not in whole.columns:
                whole.columns[name] = replace(added, cells=[None] * before)
            column = whole.columns[name]
            same = (added.class_names, added.inner_names) == (
                column.class_names,
                column.inner_names,
            )
            if not same or added.untyped != column.untyped:
                raise PackError(
                    f"{part.name} and {whole.name} differ in their format, or in the class names "
                    f"of the column {name!r}; make a pack of each"
                )
            column.float32 &= added.float32
            column.decimal_comma &= added.decimal_comma
            column.pictures |= added.pictures
            column.cells += added.cells
        for name in whole.columns.keys() - part.columns.keys():
            whole.columns[name].cells += [None] * len(part.places)
        whole.places += part.places
        whole.cut_short |= part.cut_short
        whole.problems |= {before + row: reason for row, reason in part.problems.items()}
    return whole
