"""A picture's path that is made of several columns, as in video_{video_id}/{frame}.jpg."""

import re

from packer.sources.tables.row_pictures import written_name
from packer.sources.tables.rows import Cell, TableColumn, TableRows

_COLUMN = re.compile(r"\{([^{}]+)\}")


def add_paths(rows: TableRows, template: str) -> None:
    """Adds them as a column of that name, unless it is a column's name or has no braces."""
    if template not in rows.columns and _COLUMN.search(template):
        rows.columns[template] = TableColumn(paths_of(rows, template), untyped=True)


def paths_of(rows: TableRows, template: str) -> list[Cell]:
    """A row with a gap in one of the columns has none."""
    parts = [
        map(written_name, rows.columns[rows.named(part, "image")].cells)
        if at % 2
        else [part] * len(rows.places)
        for at, part in enumerate(_COLUMN.split(template))
    ]
    return [None if None in own else "".join(own) for own in zip(*parts, strict=True)]
