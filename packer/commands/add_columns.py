"""`packer.add_columns`: a pack with further fields, which shares the pixels of another."""

import os
from collections.abc import Mapping
from typing import Any

from packer.commands.copy import share
from packer.output.folder import Output, explained
from packer.output.maker import PackMaker, Places
from packer.pipeline.column_tables import marks_after, write_columns
from packer.pipeline.new_columns import with_columns
from packer.pipeline.provenance import added_columns
from packer.pipeline.replacing import check_derived, names_another
from packer.pipeline.writing import summary_of
from packer.stamps import stamp_of
from reader.errors import PackError
from reader.store.pack import Pack, store_of


def add_columns(
    pack: Pack | str | os.PathLike[str],
    columns: Mapping[str, object],
    output: str | os.PathLike[str],
    *,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write `pack` with further fields, such as scores, embeddings or pseudo-labels.

    `columns` gives each name a list, array or tensor with a value for each sample, in the pack's
    order: numbers, text or arrays, whose shapes may differ. A name that exists is replaced, and
    `label` also sets the classes. Pixel files are shared by hard link, or else copied. `output` may
    be the pack itself, and a later `packer.build` of that folder keeps the columns. `overwrite`
    replaces another pack at `output`, or one with other added columns.
    Returns what `packer.write` does. Raises `reader.PackError`.
    """
    if not isinstance(columns, Mapping) or not columns:
        raise PackError('columns is a dict of one or more columns, such as {"score": values}')
    if "://" in os.fspath(output):
        raise PackError("add_columns writes to a folder; packer copy then moves the pack to a URL")
    store, folder = store_of(pack), Output(output)
    store.folder.manifest(store.manifest.pack_id, verify=True)  # a new id would hide its damage
    manifest, new = with_columns(store, columns)
    call = stamp_of(manifest.pack_id, sorted(new))
    maker = PackMaker("add_columns", source=Places.of([store.path], folder.path), choice=call)
    with explained(folder.path), folder.claimed():
        in_place = os.path.realpath(folder.path) == store.path
        if in_place and store.folder.manifest().pack_id != manifest.pack_id:
            raise PackError(f"{store.path} has changed since it was opened; pass its path instead")
        if earlier := None if in_place or overwrite else folder.earlier():
            recorded, there = folder.maker(), added_columns(earlier.manifest)
            if recorded and recorded.choice == call and set(there) > set(added_columns(manifest)):
                # This call made the pack, and what was added to it since then stays.
                store, in_place = earlier, True
                manifest, new = with_columns(store, columns)
            else:
                by_another = names_another(recorded, maker) or not there
                check_derived(earlier, store, added_columns(manifest), by_another)
        tables = {shard.table for shard in manifest.shards}
        share(store.folder, folder, [f for f in manifest.files if f not in tables and not in_place])
        marks = marks_after(store, new)
        manifest = write_columns(store, manifest, new, marks, folder, store if in_place else None)
        if not in_place:
            folder.record(maker)
        return summary_of(folder, folder.publish(manifest))
