"""`packer.add_columns`: a pack with further fields, which shares the pixels of another."""

import os
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import xxhash

from packer.commands.copy import share
from packer.findings import Findings
from packer.output.folder import Output, explained
from packer.output.receipts import Receipt
from packer.output.shard_files import arrow_array, read_arrow, write_arrays
from packer.pipeline.column_values import NewColumn
from packer.pipeline.lint import with_label_findings
from packer.pipeline.new_columns import with_columns
from packer.pipeline.writing import summary_of
from packer.stamps import stamp_of
from reader.errors import PackError
from reader.format.columns import Column, table_columns
from reader.format.manifest import BLANK_ID, File, Shard
from reader.store.pack import Pack, store_of
from reader.store.store import Store


def add_columns(
    pack: Pack | str | os.PathLike[str], columns: Mapping[str, Any], output: str | os.PathLike[str]
) -> dict[str, Any]:
    """Write `pack` with further fields, such as scores, embeddings or pseudo-labels.

    `columns` gives each name a list, array or tensor with a value for each sample, in the pack's
    order: numbers, text or arrays, whose shapes may differ. A name that exists is replaced, and
    `label` also sets the classes. Pixel files are shared by hard link, or else copied. `output` may
    be the pack itself. A later `packer build` of that folder drops the columns again.
    Returns what `packer.write` does. Raises `reader.PackError`.
    """
    if not isinstance(columns, Mapping) or not columns:
        raise PackError('columns is a dict of one or more columns, such as {"score": values}')
    if "://" in os.fspath(output):
        raise PackError("add_columns writes to a folder; packer copy then moves the pack to a URL")
    store, folder = store_of(pack), Output(output)
    store.folder.manifest(store.manifest.pack_id, verify=True)  # a new id would hide its damage
    manifest, new = with_columns(store, columns)
    layout = table_columns(manifest.fields, bool(manifest.pool))
    with explained(folder.path), folder.claimed():
        in_place = os.path.realpath(folder.path) == store.path
        if in_place and store.folder.manifest().pack_id != manifest.pack_id:
            raise PackError(f"{store.path} has changed since it was opened; pass its path instead")
        tables = {shard.table for shard in manifest.shards}
        share(store.folder, folder, [f for f in manifest.files if f not in tables and not in_place])
        shards, start = [], 0
        for shard in manifest.shards:
            table = _table(store, shard, _rows(new, start, start + shard.rows), layout, folder)
            folder.sync([table])
            shards.append(msgspec.structs.replace(shard, table=table))
            start += shard.rows
        manifest = msgspec.structs.replace(manifest, shards=shards, pack_id=BLANK_ID)
        return summary_of(folder, folder.publish(with_label_findings(folder.unpublished(manifest))))


def _rows(columns: Mapping[str, NewColumn], start: int, stop: int) -> dict[str, Any]:
    """Some samples' values, by the table's columns."""
    rows = {}
    for name, (field, values) in columns.items():
        rows[name] = values[start:stop]
        if field.storage == "flat":
            rows[f"{name}.shape"] = np.array([value.shape for value in rows[name]])
            rows[name] = [value.reshape(-1) for value in rows[name]]
    return rows


def _table(
    store: Store, shard: Shard, rows: Mapping[str, Any], layout: Mapping[str, Column], to: Output
) -> File:
    """The shard's table with these columns. Its others are taken over as they are."""
    old = read_arrow(store.folder, shard.table)
    new = {name: arrow_array(values, layout[name]) for name, values in rows.items()}
    contents = {
        name: [xxhash.xxh3_128_digest(part) for part in array.buffers() if part is not None]
        for name, array in new.items()
    }
    stamp = stamp_of("columns", shard.table, layout, contents)
    arrays = {name: new[name] if name in new else old[name] for name in layout}
    return write_arrays(to.path, stamp, arrays, Receipt(shard.rows, Findings()))
