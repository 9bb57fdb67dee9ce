"""All columns of a CSV file, whatever its headings are."""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from packer.files.locators import Locator, read_text
from packer.sources.tables import delimited
from packer.sources.tables.delimited import Line, has_picture
from packer.sources.tables.rows import Cell, TableColumn, TableRows, distinct
from reader.errors import PackError


def read_csv(file: Locator, name: str, headings: Collection[str]) -> TableRows:
    """`headings` are some that it is known to have. Without a header, it has column_1, ..."""
    path, content = file.location, read_text(file)
    with _long_cells():
        delimiter, titles = delimited.sniff(content, headings, path)
        if not (lines := _lines(content, delimiter, path)[titles:]):
            raise PackError(f"{path} is empty")
    header, body = lines[0][1], [line for line in lines[1:] if line[1] != lines[0][1]]
    if has_picture(header):
        header, body = [""] * max(len(cells) for _, cells in lines), lines
    rows = TableRows(name, [f"{name}:{line}" for line, _ in body], {})
    if content.rstrip("\r\n").rpartition("\n")[2].count(delimiter) < len(header) - 1:
        rows.cut_short = frozenset(rows.places[-1:])
    for place, heading in enumerate(distinct(header)):
        values: list[Cell] = [cells[place] if place < len(cells) else "" for _, cells in body]
        if header[place] or any(values):
            rows.columns[heading] = TableColumn(
                values, untyped=True, decimal_comma=delimiter != ","
            )
    for row, (_, cells) in enumerate(body):
        if len(cells) > len(header):
            rows.problems[row] = delimited.too_wide(cells, len(header))
        elif any(_holds_a_row(cell, delimiter) for cell in cells if "\n" in cell):
            raise PackError(
                f"{rows.places[row]}: a cell that ends here holds other rows; is a quote left open?"
            )
    return rows


@contextmanager
def _long_cells() -> Iterator[None]:
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _lines(content: str, delimiter: str, path: str) -> list[Line]:
    """Cells may hold line breaks, so only strict quotes show where a row ends."""
    if delimiter != "\t":
        return list(delimited.lines_of(content, delimiter, path, strict=True))
    with suppress(PackError):
        return list(delimited.lines_of(content, delimiter, path, strict=True))
    return list(delimited.lines_of(content, delimiter, path, quoted=False))  # as TSV is defined


def _holds_a_row(cell: str, delimiter: str) -> bool:
    return has_picture(re.findall(rf"\n(\S+?)[{delimiter}]", cell))
