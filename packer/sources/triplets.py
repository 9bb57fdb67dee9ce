"""The `triplets` source: a fixed table of anchor, positive and negative over shared pictures."""

from packer.errors import Unreadable
from packer.recipe.keys import Triplets
from packer.sources.base import TEXT, Context, Picture, Source
from packer.sources.listing import Finder
from packer.sources.probing import Failure
from packer.sources.tables import read_table

ROLES = ("anchor", "positive", "negative")


def read(source: Triplets, context: Context) -> Source:
    finder = Finder([context.origin.existing(source.root, ("source", "root"), folder=True)])
    table = context.origin.existing(source.table, ("source", "table"), folder=False)
    rows = read_table(table, ROLES)[: context.recipe.limit]
    first_line = {cell: line for line, cells in reversed(rows) for cell in cells}
    found = {}
    for written in dict.fromkeys(cell for _, cells in rows for cell in cells):
        try:
            found[written] = finder.find(written)
        except Unreadable as error:
            reason = f"{written}: {error}" if written else "a cell is empty"
            context.reject(f"{table.name}:{first_line[written]}", reason)
    headers = context.headers([path for path, _, _ in found.values()], "image")
    pictures = {}
    for (written, (path, name, exact)), header in zip(found.items(), headers, strict=True):
        if isinstance(header, Failure) or header.frames > 1:
            context.reject(name, getattr(header, "reason", "it is a volume, not one picture"))
            continue
        if not exact:
            context.findings.add("found_by_name", name)
        pictures[written] = Picture(path, name, header, header.orientation)

    pool: dict[str, tuple[int, Picture]] = {}  # by content
    references: dict[str, list[int]] = {role: [] for role in ROLES}
    records = []
    for _, cells in rows:
        if all(cell in pictures for cell in cells):
            shown = dict(zip(ROLES, map(pictures.__getitem__, cells), strict=True))
            records.append({f"{role}_path": picture.name for role, picture in shown.items()})
            for role, picture in shown.items():
                references[role].append(
                    pool.setdefault(picture.header.hash, (len(pool), picture))[0]
                )
    fields = {f"{role}_path": TEXT for role in ROLES}
    return Source({"image": [p for _, p in pool.values()]}, fields, records, references=references)
