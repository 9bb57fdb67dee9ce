"""The `triplets` source: a fixed table of anchor, positive and negative over shared pictures."""

from packer.errors import Unreadable
from packer.files.locators import locate
from packer.recipe.keys import Triplets
from packer.sources.context import SourceContext
from packer.sources.paths.finder import find_files, single_pictures
from packer.sources.source import POOL, TEXT, Source, SourcePicture
from packer.sources.tables.delimited import read_table

ROLES = ("anchor", "positive", "negative")


def read(source: Triplets, context: SourceContext) -> Source:
    root = context.folder(source.root, "root")
    table = context.file(source.table, "table")
    rows = read_table(locate(table), ROLES).rows[: context.recipe.limit]
    first_line = {cell: line for line, cells in reversed(rows) for cell in cells}
    found = {}
    for written, file in find_files([root], (c for _, row in rows for c in row), context).items():
        if isinstance(file, Unreadable):
            reason = f"{written}: {file}" if written else "a cell is empty"
            context.reject(f"{table.name}:{first_line[written]}", reason)
        else:
            found[written] = file
    pictures = single_pictures(found, "image", "it is a volume, not one picture", context)
    pool: list[SourcePicture] = []
    place_of: dict[str, int] = {}  # by content
    references: dict[str, list[int]] = {role: [] for role in ROLES}
    records = []
    for _, cells in rows:
        if all(cell in pictures for cell in cells):
            shown = dict(zip(ROLES, map(pictures.__getitem__, cells), strict=True))
            records.append({f"{role}_path": picture.name for role, picture in shown.items()})
            for role, picture in shown.items():
                if picture.header.hash not in place_of:
                    place_of[picture.header.hash] = len(pool)
                    pool.append(picture)
                references[role].append(place_of[picture.header.hash])
    fields = {f"{role}_path": TEXT for role in ROLES}
    return Source({POOL: pool}, fields, records, references=references)
