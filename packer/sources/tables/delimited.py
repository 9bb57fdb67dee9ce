"""CSV tables as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from statistics import mode
from typing import NamedTuple

from packer.files.locators import Locator, read_text
from packer.sources.labels.numbers import number
from packer.sources.pictures.slices import looks_like_picture
from reader.errors import PackError

# A column's other headings. Those of a later set count only if there is none of an earlier one.
_OTHER_NAMES = {
    "path": [
        {"file", "filename", "filepath", "image", "imagepath"},
        {"imagename", "imageid", "img", "imgpath", "imgname"},
        {"id"},
        {"video", "videopath", "videoname", "videoid"},
    ],
    "label": [
        {"class", "category", "target"},
        {"labels", "classname"},
        {"classid", "labelid", "breed", "species", "diagnosis", "dx"},
    ],
}
_HEADER_WITHIN = 50  # lines

Line = tuple[int, list[str]]  # its number, and its cells


class Cells(NamedTuple):
    rows: list[Line]
    delimiter: str


def read_table(file: Locator, columns: Sequence[str]) -> Cells:
    """Each row's cells in the order of `columns`.

    The header may follow title rows, and may be left out if the table has just those columns.
    """
    path, content = file.location, read_text(file)
    delimiter, _ = sniff(content, columns, path)
    rows = list(lines_of(content, delimiter, path))
    for at, (line, header) in enumerate(rows[:_HEADER_WITHIN]):
        if places := _places(header, columns, f"{path}:{line}"):
            body = [
                (line, _picked(row, places, len(header), f"{path}:{line}"))
                for line, row in rows[at + 1 :]
                if row != header
            ]
            return Cells(body, delimiter)
    spaced = [(line, cells[0].rsplit(None, 1)) for line, cells in rows if len(cells) == 1]
    if len(spaced) == len(rows) and all(cells[-1].isdecimal() for _, cells in spaced):
        rows = spaced  # as Caffe and MMAction2 list a path and its label
    if rows and all(len(cells) == len(columns) for _, cells in rows) and "." in rows[0][1][0]:
        return Cells(rows, delimiter)
    first = content.strip().partition("\n")[0][:80]
    raise PackError(
        f"{path} needs a header with the columns {','.join(columns)}; it starts {first!r}"
    )


def sniff(content: str, headings: Collection[str], path: str) -> tuple[str, int]:
    """The delimiter, and the number of title rows. `headings` are some that the table may have."""
    layouts = {
        delimiter: _layout(start, headings)
        for delimiter in ",;\t|"
        if (start := [*islice(lines_of(content[: 1 << 20], delimiter, path), 2 * _HEADER_WITHIN)])
    }
    best = max(layouts, key=lambda delimiter: layouts[delimiter][0], default=",")
    return best, layouts[best][1] if layouts else 0


def _layout(start: list[Line], headings: Collection[str]) -> tuple[tuple[int, ...], int]:
    """How well a delimiter fits, and which row is the first after any titles."""
    lines = [cells for _, cells in start]
    given, width = {heading.casefold() for heading in headings}, mode(map(len, lines))
    pictured = next((at for at, cells in enumerate(lines) if has_picture(cells)), len(lines))
    wide = next(at for at, cells in enumerate(lines) if len(cells) >= width)
    if wide + 1 < pictured < len(lines):  # a full row between a blank line and the first picture
        (before, _), (line, cells) = start[pictured - 2 : pictured]
        wide = pictured - 1 if line > before + 1 and all(cells) and len(cells) >= width else wide
    known = [
        at
        for at, cells in enumerate(lines[: min(pictured, _HEADER_WITHIN)])
        if len(cells) >= min(width, 2)
        and (
            given.intersection(map(str.casefold, cells))
            or (headed(cells, "path") and all(number(cell) is None for cell in cells))
        )
    ]
    first = min(known, key=lambda at: len(lines[at]) < width, default=min(wide, pictured))
    fitting = sum(1 < len(cells) <= len(lines[first]) for cells in lines[first:])
    return (bool(known), fitting, len(lines[first])), first


def has_picture(cells: list[str]) -> bool:
    return any(map(looks_like_picture, cells))


def lines_of(
    content: str, delimiter: str, path: str, *, strict: bool = False, quoted: bool = True
) -> Iterator[Line]:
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
    fitting = ([at for at, name in enumerate(names) if name in spellings] for spellings in sets)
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
    if has_picture(cells):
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
