"""Adds an empty row to a table of instances for each picture that it does not name."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packer.errors import RecipeError
from packer.sources.context import SourceContext
from packer.sources.paths.finder import Found
from packer.sources.paths.listing import recorded
from packer.sources.tables.instance_rows import InstanceRows
from packer.sources.tables.row_pictures import files_of, unlisted, written_name
from packer.sources.tables.rows import TableRows, joined


def with_background(
    table: InstanceRows, image: str, roots: Sequence[Path], chosen: Sequence[int],
    context: SourceContext,
) -> tuple[InstanceRows, list[Path], list[int]]:  # fmt: skip
    """The table, each row's root, and the chosen rows. Only those rows' folders are looked into."""
    rows, column = table.rows, table.rows.columns[image]
    files = files_of(column.cells, roots, context.aside())
    named = {(roots[at], f.relative) for at, f in enumerate(files) if isinstance(f, Found)}
    added = list(unlisted([[files[row] for row in chosen]], [roots[row] for row in chosen]))
    divided = {(root, posixpath.dirname(name)) for root, name in named.intersection(added)}
    added = [picture for picture in added if picture not in named]
    for root, name in added:
        if (root, posixpath.dirname(name)) in divided:
            raise RecipeError(
                f"{name} has no row, and where takes only some of the pictures beside it; "
                "give it a row with no instance, which says where it belongs",
                ["source", "unlabelled"],
            )
    more = TableRows(rows.name, [recorded(name) for _, name in added], {})
    more.columns[image] = replace(column, cells=[name for _, name in added])
    if nameless := [rows.places[at] for at in rows.problems if not written_name(column.cells[at])]:
        more.problems = dict.fromkeys(range(len(added)), f"{nameless[0]} may be its row")
    new = range(len(roots), len(roots) + len(added))
    table = replace(
        table,
        rows=joined([rows, more]),
        owners=[*table.owners, *new],
        boxes=table.boxes + [None] * len(new),
        filled=table.filled + [False] * len(new),
    )
    return table, [*roots, *(root for root, _ in added)], [*chosen, *new]
