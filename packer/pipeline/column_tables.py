"""Writes added columns into a pack's tables, with a mark for where each value came from.

A column has a value for each sample, or for each instance. Here those lie in one flat array.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from packer.findings import Findings
from packer.output.folder import Output
from packer.output.receipts import Receipt
from packer.output.shard_files import arrow_array, read_arrow, write_arrays
from packer.pipeline.column_values import NewColumn
from packer.pipeline.identities import with_findings
from packer.pipeline.lint import with_label_findings
from packer.pipeline.provenance import added_columns
from packer.stamps import stamp_of
from reader.format.columns import table_columns
from reader.format.manifest import BLANK_ID, File, Manifest
from reader.store.store import Store

GIVEN = ord("g")  # by `add_columns`
UNCHANGED = ord("u")  # given, but equal to the source's, which it therefore follows
FROM_SOURCE = ord("s")  # of a later sample, in a column that the source has too
GAP = ord("-")  # of a later sample, in any other column
MARK_CODES = {GAP: "added_gaps", FROM_SOURCE: "added_from_source"}
_KEY = "marks"  # in a table's metadata: {column: a letter for each value}, unless all are GIVEN


def instance_counts(store: Store) -> np.ndarray:
    name = next((name for name, field in store.fields.items() if field.per_instance), None)
    if name is None or not len(store):
        return np.zeros(len(store), np.int64)
    columns = (read_arrow(store.folder, shard.table)[name] for shard in store.manifest.shards)
    offsets = (np.frombuffer(one.buffers()[1], np.int64, len(one) + 1) for one in columns)
    return np.concatenate([*map(np.diff, offsets)])


def flattened(column: NewColumn) -> np.ndarray:
    """Text, and arrays that differ in shape, become an array of objects."""
    field, values = column
    if field.per_instance and field.kind != "text":
        return np.concatenate([np.zeros((0, *filter(None, field.shape)), field.dtype), *values])
    if isinstance(values, np.ndarray) and field.storage != "flat":
        return values
    return np.fromiter((i for v in values for i in v) if field.per_instance else values, object)


def flat_values(store: Store, name: str) -> np.ndarray:
    return flattened(NewColumn(store.fields[name], store.column(name)))


def marks_of(store: Store) -> dict[str, np.ndarray]:
    """For each added column."""
    marks = {name: bytearray() for name in added_columns(store.manifest)}
    for shard in store.manifest.shards if marks else ():
        table = read_arrow(store.folder, shard.table)
        stored = _stored_marks(table)
        for name, letters in marks.items():
            count = len(table[name].values) if store.fields[name].per_instance else shard.rows
            letters += stored.get(name, chr(GIVEN) * count).encode()
    return {name: np.frombuffer(letters, np.uint8) for name, letters in marks.items()}


def _stored_marks(table: pa.RecordBatch) -> dict[str, str]:
    return msgspec.json.decode(table.schema.metadata.get(_KEY.encode(), b"{}"), type=dict[str, str])


def marks_after(store: Store, columns: Mapping[str, NewColumn]) -> dict[str, np.ndarray]:
    """The marks of a pack that is given these columns. A value that stays keeps its mark."""
    marks = marks_of(store)
    for name, column in columns.items():
        values, field = flattened(column), store.fields.get(name)
        same = np.zeros(len(values), bool)
        if field and field.per_instance == column.field.per_instance:
            counts = [*map(len, column.values)] if field.per_instance else None
            if counts is None or np.array_equal(counts, instance_counts(store)):
                same = _equal(flat_values(store, name), values)
        before = marks.get(name, UNCHANGED) if same.any() else GIVEN
        marks[name] = np.where(same, before, GIVEN).astype(np.uint8)
    return marks


def _equal(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if first.shape != second.shape or first.dtype.hasobject != second.dtype.hasobject:
        return np.zeros(len(second), bool)
    if first.dtype.hasobject:
        return np.fromiter(map(np.array_equal, first, second), bool)
    same = (first == second) | (np.isnan(first) & np.isnan(second))
    return np.asarray(same.all(axis=tuple(range(1, same.ndim))))


def write_columns(
    store: Store, manifest: Manifest, columns: Mapping[str, NewColumn],
    marks: Mapping[str, np.ndarray], output: Output, earlier: Store | None = None,
) -> Manifest:  # fmt: skip
    """`manifest` with new tables and their findings, and no id yet. It describes the columns.

    A table of `earlier` that has the same contents is kept, and with it the pack id.
    """
    counts = next(([*map(len, c.values)] for c in columns.values() if c.field.per_instance), None)
    instances = np.arange(len(store)).repeat(instance_counts(store) if counts is None else counts)
    samples = np.arange(len(store))
    owners = {name: instances if manifest.fields[name].per_instance else samples for name in marks}
    layout = table_columns(manifest.fields, bool(manifest.pool))
    twins = iter(earlier.manifest.shards if earlier else [])
    shards, start = [], 0
    for shard in manifest.shards:
        span = start, start + shard.rows
        new = {n: arrow_array(values, layout[n]) for n, values in _rows(columns, *span).items()}
        letters = {n: marks[n][slice(*owners[n].searchsorted(span))] for n in sorted(marks)}
        marked = {
            n: some.tobytes().decode() for n, some in letters.items() if (some != GIVEN).any()
        }
        old = read_arrow(store.folder, shard.table)
        arrays = {name: new[name] if name in new else old[name] for name in layout}
        table = twin.table if (twin := next(twins, None)) else None
        if not (earlier and table and _holds(earlier, table, arrays, marked)):
            stamp = stamp_of("columns", shard.table, layout, _digests(new), *marked.items())
            metadata = {_KEY: msgspec.json.encode(marked)} if marked else {}
            receipt = Receipt(shard.rows, Findings())
            table = write_arrays(output.path, stamp, arrays, receipt, metadata)
            output.sync([table])
        shards.append(msgspec.structs.replace(shard, table=table))
        start += shard.rows
    manifest = msgspec.structs.replace(manifest, shards=shards, pack_id=BLANK_ID)
    written, findings = output.unpublished(manifest), Findings()
    for name in sorted(marks):
        for mark, code in MARK_CODES.items():
            chosen = np.isin(samples, owners[name][marks[name] == mark])
            findings.add_rows(code, chosen, partial(_named, name))
    return with_findings(with_label_findings(written), findings, written)


def _named(name: str, row: int) -> str:
    return name


def _rows(columns: Mapping[str, NewColumn], start: int, stop: int) -> dict[str, Any]:
    """Some samples' values, by the table's columns."""
    rows = {}
    for name, (field, values) in columns.items():
        rows[name] = values[start:stop]
        if field.storage == "flat":
            rows[f"{name}.shape"] = np.array([value.shape for value in rows[name]])
            rows[name] = [value.reshape(-1) for value in rows[name]]
    return rows


def _digests(arrays: Mapping[str, pa.Array]) -> dict[str, list[bytes]]:
    return {
        name: [xxhash.xxh3_128_digest(part) for part in array.buffers() if part is not None]
        for name, array in arrays.items()
    }


def _holds(store: Store, file: File, arrays: Mapping[str, pa.Array], marks: dict[str, str]) -> bool:
    """It compares bytes, since to Arrow no NaN equals another."""
    table, wanted = read_arrow(store.folder, file), pa.RecordBatch.from_pydict(dict(arrays))
    same_form = table.schema.equals(wanted.schema) and _stored_marks(table) == marks
    return bool(same_form and table.serialize().equals(wanted.serialize()))
