"""CSV tables as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packer import text
from packer.files.locators import Locator, read_bytes
from packer.sources.pictures.slices import looks_like_picture
from reader.errors import PackError

# A column's other headings. Those of a later set count only if there is none of an earlier one.
_OTHER_NAMES = {
    "path": [
        {"file", "filename", "filepath", "image", "imagepath"},
        {"imagename", "imageid", "img", "imgpath", "imgname"},
        {"id"},
    ],
    "label": [
        {"class", "category", "target"},
        {"labels", "classname"},
        {"classid", "labelid", "breed", "species", "diagnosis", "dx"},
    ],
}
HEADER_WITHIN = 50  # lines
DELIMITERS = ",;\t|"


class Table(NamedTuple):
    rows: list[tuple[int, list[str]]]  # each with its line number
    delimiter: str


def read_table(file: Locator, columns: Sequence[str]) -> Table:
    """Each row's cells in the order of `columns`.

    The header may follow title rows, and may be left out if the table has just those columns.
    """
    path = file.location
    content = text.decode(read_bytes(file), path)
    readings = {delimiter: list(lines_of(content, delimiter, path)) for delimiter in DELIMITERS}
    for delimiter, rows in readings.items():
        for at, (line, header) in enumerate(rows[:HEADER_WITHIN]):
            if places := _places(header, columns, f"{path}:{line}"):
                body = [
                    (line, _picked(row, places, len(header), f"{path}:{line}"))
                    for line, row in rows[at + 1 :]
                    if row != header
                ]
                return Table(body, delimiter)
    for delimiter, rows in readings.items():
        if rows and all(len(cells) == len(columns) for _, cells in rows) and "." in rows[0][1][0]:
            return Table(rows, delimiter)
    first = content.strip().partition("\n")[0][:80]
    raise PackError(
        f"{path} needs a header with the columns {','.join(columns)}; it starts {first!r}"
    )


def lines_of(
    content: str, delimiter: str, path: str, *, strict: bool = False, quoted: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Each row that has a value, with the line on which it ends."""
    lines = csv.reader(
        io.StringIO(content, newline=""),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=strict,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    ended = 0
    try:
        for row in lines:
            ended = lines.line_num
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield lines.line_num, cells
    except csv.Error as error:
        line = ended + 1 if strict else lines.line_num
        raise PackError(f"{path}:{line}: {error}; is a quote left open?") from None


def headed(cells: Sequence[str], column: str) -> list[int]:
    """The places of the headings that best mean `column`."""
    names = [re.sub(r"[\W_]", "", cell).casefold() for cell in cells]
    sets = [{column}, *_OTHER_NAMES.get(column, ())]
    fitting = ([at for at, name in enumerate(names) if name in own] for own in sets)
    return next(filter(None, fitting), [])


def label_places(headings: Sequence[str], picture: int | None = None) -> list[int]:
    """The label is known by its heading, or is the only column beside that of the `picture`."""
    if len(headings) == 2 and picture is not None:
        return [1 - picture]
    return headed(headings, "label")


def too_wide(row: list[str], width: int) -> str:
    return (
        f"{len(row)} cells under {width} headings; put a value that holds the separator in quotes"
    )


def _places(cells: list[str], columns: Sequence[str], where: str) -> list[int] | None:
    if any(map(looks_like_picture, cells)):
        return None  # a row, though its class be named id or image
    choices = [headed(cells, column) for column in columns]
    if columns[-1] == "label" and len(choices[0]) == 1:
        choices[-1] = label_places(cells, choices[0][0])
    if not all(choices):
        return None
    for column, places in zip(columns, choices, strict=True):
        if len(places) > 1:
            both = " and ".join(repr(cells[place]) for place in places)
            raise PackError(f"{where}: {both} could each be the {column}; name only one {column}")
    return [places[0] for places in choices]


def _picked(row: list[str], places: list[int], width: int, where: str) -> list[str]:
    if len(row) > width:
        raise PackError(f"{where}: {too_wide(row, width)}")
    picked = [row[place] if place < len(row) else "" for place in places]
    if any("\n" in cell or "\r" in cell for cell in picked):
        raise PackError(f"{where}: a cell that ends here has several lines; is a quote left open?")
    return picked
