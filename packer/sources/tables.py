"""CSV tables as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

from packer import text
from packer.sources.locators import Locator, read_bytes
from reader.errors import PackError

_OTHER_NAMES = {
    "path": {"file", "filename", "filepath", "image", "imagepath"},
    "label": {"class", "category", "target"},
}
_HEADER_WITHIN = 50  # lines


def read_table(file: Locator, columns: Sequence[str]) -> list[tuple[int, list[str]]]:
    """Each row's line number and its cells in the order of `columns`.

    The header may follow title rows, and may be left out if the table has just those columns.
    """
    path = file.location
    content = text.decode(read_bytes(file), path)
    readings = [list(_rows(content, delimiter, path)) for delimiter in ",;\t|"]
    for rows in readings:
        for at, (_, cells) in enumerate(rows[:_HEADER_WITHIN]):
            if places := _places(cells, columns):
                body = [(line, row) for line, row in rows[at + 1 :] if row != cells]
                return [(line, _picked(row, places, len(cells), path, line)) for line, row in body]
    for rows in readings:
        if rows and all(len(cells) == len(columns) for _, cells in rows) and "." in rows[0][1][0]:
            return rows
    first = content.strip().partition("\n")[0][:80]
    raise PackError(
        f"{path} needs a header with the columns {','.join(columns)}; it starts {first!r}"
    )


def _rows(content: str, delimiter: str, path: str) -> Iterator[tuple[int, list[str]]]:
    lines = csv.reader(io.StringIO(content, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in lines:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield lines.line_num, cells
    except csv.Error as error:
        raise PackError(f"{path}:{lines.line_num}: {error}; is a quote left open?") from None


def _places(cells: list[str], columns: Sequence[str]) -> list[int] | None:
    names = [re.sub(r"[\W_]", "", cell).casefold() for cell in cells]
    places = []
    for column in columns:
        others = [name for name in names if name in _OTHER_NAMES.get(column, ())]
        if column not in names and len(others) != 1:
            return None
        places.append(names.index(column if column in names else others[0]))
    return places


def _picked(row: list[str], places: list[int], width: int, path: str, line: int) -> list[str]:
    if len(row) > width:
        raise PackError(
            f"{path}:{line}: {len(row)} cells under {width} headings; "
            "put a value that holds the separator in quotes"
        )
    return [row[place] if place < len(row) else "" for place in places]
