"""Finds two columns that name a picture together: one its folder, and one its file."""

import re
from itertools import product

from packer.sources.tables.column_roles import mostly
from packer.sources.tables.row_pictures import written_name
from packer.sources.tables.rows import TableRows
from packer.sources.tables.templates import paths_of

_PATH = re.compile(r"([^/{}0-9]*)([^/]*)/([^/{}0-9]*)([^/]*)(\.\w+)")
_SAMPLE = 50  # rows


def template_of(rows: TableRows, pictures: list[str], rival: str | None) -> str | None:
    """Such as video_{video_id}/{frame}.jpg. It must name most pictures, and more than any other.

    `rival` is a column that seems to name them alone, as the number of a frame may.
    """
    if not (paths := list(filter(None, map(_PATH.fullmatch, pictures)))):
        return None
    folder, _, file, _, extension = paths[0].groups()
    folders = _parts(rows, folder, {path[1] + path[2] for path in paths})
    files = _parts(rows, file, {path[3] + path[4] for path in paths})
    templates = [f"{first}/{last}{extension}" for first, last in product(folders, files)]
    readings = {tuple(paths_of(rows, template)): template for template in reversed(templates)}
    there = set(pictures)
    counts = {template: len(there.intersection(named)) for named, template in readings.items()}
    best = [template for template, count in counts.items() if count == max(counts.values())]
    if len(best) != 1 or 2 * counts[best[0]] <= len(pictures):
        return None
    alone = len(set(map(str, rows.columns[rival].cells))) if rival else 0
    return best[0] if counts[best[0]] > alone else None


def _parts(rows: TableRows, start: str, names: set[str]) -> list[str]:
    """The columns whose cells are mostly among the names, with or without `start` before them."""
    return [
        f"{before}{{{heading}}}"
        for heading, before in product(rows.columns, dict.fromkeys(["", start]))
        if mostly(
            f"{before}{written_name(cell)}" in names
            for cell in rows.columns[heading].cells[:_SAMPLE]
        )
    ]
