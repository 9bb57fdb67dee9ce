"""All columns of a CSV file, whatever its headings are."""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from statistics import mode

from packer import text
from packer.files.locators import Locator, read_bytes
from packer.sources.labels.numbers import number
from packer.sources.pictures.slices import looks_like_picture
from packer.sources.tables import delimited
from packer.sources.tables.rows import Column, Rows, distinct
from reader.errors import PackError

Line = tuple[int, list[str]]


def read_csv(file: Locator, name: str, headings: Collection[str]) -> Rows:
    """`headings` are some that it is known to have. Without a header, it has column_1, ..."""
    path = file.location
    content = text.decode(read_bytes(file), path)
    with _long_cells():
        starts = {d: _start(content, d, path) for d in delimited.DELIMITERS}
        layouts = {d: _layout(lines, headings) for d, lines in starts.items() if lines}
        if not layouts:
            raise PackError(f"{path} is empty")
        delimiter = max(layouts, key=lambda d: layouts[d][0])
        lines = _lines(content, delimiter, path)[layouts[delimiter][1] :]
    header, body = lines[0][1], [line for line in lines[1:] if line[1] != lines[0][1]]
    if _has_picture(header):
        header, body = [""] * max(len(cells) for _, cells in lines), lines
    rows = Rows(name, [f"{name}:{line}" for line, _ in body], {})
    for place, heading in enumerate(distinct(header)):
        own = [cells[place] if place < len(cells) else "" for _, cells in body]
        if header[place] or any(own):
            rows.columns[heading] = Column(own, untyped=True, decimal_comma=delimiter != ",")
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


def _start(content: str, delimiter: str, path: str) -> list[Line]:
    lines = delimited.lines_of(content[: 1 << 20], delimiter, path)
    return list(islice(lines, 2 * delimited.HEADER_WITHIN))


def _layout(start: list[Line], headings: Collection[str]) -> tuple[tuple[int, ...], int]:
    """How well a delimiter fits, and which row is the first after any titles."""
    lines = [cells for _, cells in start]
    given, width = {heading.casefold() for heading in headings}, mode(map(len, lines))
    pictured = next((at for at, cells in enumerate(lines) if _has_picture(cells)), len(lines))
    wide = next(at for at, cells in enumerate(lines) if len(cells) >= width)
    if wide + 1 < pictured < len(lines):  # a full row between a blank line and the first picture
        (before, _), (line, cells) = start[pictured - 2 : pictured]
        wide = pictured - 1 if line > before + 1 and all(cells) and len(cells) >= width else wide
    known = [
        at
        for at, cells in enumerate(lines[: min(pictured, delimited.HEADER_WITHIN)])
        if len(cells) >= min(width, 2)
        and (
            given.intersection(map(str.casefold, cells))
            or (delimited.headed(cells, "path") and all(number(cell) is None for cell in cells))
        )
    ]
    first = min(known, key=lambda at: len(lines[at]) < width, default=min(wide, pictured))
    fitting = sum(1 < len(cells) <= len(lines[first]) for cells in lines[first:])
    return (bool(known), fitting, len(lines[first])), first


def _lines(content: str, delimiter: str, path: str) -> list[Line]:
    """Cells may hold line breaks, so only strict quotes show where a row ends."""
    if delimiter != "\t":
        return list(delimited.lines_of(content, delimiter, path, strict=True))
    with suppress(PackError):
        return list(delimited.lines_of(content, delimiter, path, strict=True))
    return list(delimited.lines_of(content, delimiter, path, quoted=False))  # as TSV is defined


def _has_picture(cells: list[str]) -> bool:
    return any(map(looks_like_picture, cells))


def _holds_a_row(cell: str, delimiter: str) -> bool:
    return _has_picture(re.findall(rf"\n(\S+?)[{delimiter}]", cell))
