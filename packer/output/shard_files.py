"""Writes shard files, and finds those that an earlier build finished.

A file is named STAMP-CHECKSUM: the hash of its inputs, then the hash of its bytes. So its name
tells whether it is the one needed and whether it is whole. An Arrow file carries a receipt with
all else that the manifest needs, and an index is written after its pixels.
"""

import filecmp
import os
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from packer.output.receipts import Receipt, TaskResult
from packer.runners.heartbeat import Heartbeat
from reader.errors import IN_USE, PackError
from reader.format.checksums import of_table
from reader.format.columns import ColumnLayout
from reader.format.manifest import NPY_HEADER_BYTES, File, Shard
from reader.store.folder import Folder
from reader.store.store import Store

SHARDS = "shards"
DRAFTS = ".packer/drafts"


def checksum_of(path: Path, heartbeat: Heartbeat | None = None) -> str:
    digest, block = xxhash.xxh3_64(), bytearray(1 << 18)
    with open(path, "rb", buffering=0) as file:
        while count := file.readinto(block):
            digest.update(memoryview(block)[:count])
            if heartbeat:
                heartbeat.at(0)
    return digest.hexdigest()


def reuse(pack: Path, name: str | None, heartbeat: Heartbeat) -> TaskResult | None:
    """The Arrow file `name` with its receipt, if it and its pixels are whole."""
    if name is None:
        return None
    try:
        data = (pack / name).read_bytes()
        file = File(name, len(data), xxhash.xxh3_64_hexdigest(data), of_table(memoryview(data)))
        if not name.endswith(f"-{file.checksum}.arrow"):
            return None
        stored = pa.ipc.open_file(data).schema.metadata[b"receipt"]
        receipt = msgspec.json.decode(stored, type=Receipt)
        whole = all(
            checksum_of(pack / f.name, heartbeat) == f.checksum for f in receipt.pixels.values()
        )
    except (OSError, ValueError, KeyError):
        return None
    return TaskResult(file, receipt, reused=True) if whole else None


def read_arrow(folder: Folder, file: File | None) -> pa.RecordBatch:
    """A shard's table or index, once its checksum is found right."""
    assert file, "a manifest is refused if a shard lacks one"
    return pa.ipc.open_file(folder.map(file, verify=True)).get_batch(0)


def readable(store: Store) -> Store:
    """The samples of a pack whose table and index are whole."""

    def is_whole(shard: Shard) -> bool:
        with suppress(PackError):
            for file in filter(None, (shard.table, shard.index)):
                store.folder.map(file, verify=True)
            return True
        return False

    manifest = store.manifest
    shards = list(filter(is_whole, manifest.shards)) if all(map(is_whole, manifest.pool)) else []
    samples = sum(shard.rows for shard in shards)
    return Store(store.folder, msgspec.structs.replace(manifest, shards=shards, samples=samples))


def read_ranges(pack: Path, indexes: Sequence[File], stored_as: str) -> np.ndarray:
    """(pictures, 2): each one's lowest and highest value."""
    parts = []
    for file in indexes:
        index = pa.ipc.open_file((pack / file.name).read_bytes()).get_batch(0)
        values = index[f"{stored_as}.range"].values
        parts.append(np.frombuffer(values.buffers()[1], np.float64, len(values)).reshape(-1, 2))
    return np.concatenate(parts)


@contextmanager
def draft(pack: Path) -> Iterator[BinaryIO]:
    """A new file that is removed again unless `keep_draft` has given it a name."""
    path = pack / DRAFTS / uuid.uuid4().hex
    try:
        with open(path, "w+b") as file:
            yield file
    finally:
        path.unlink(missing_ok=True)


def keep_draft(file: BinaryIO, path: Path) -> None:
    """Give a draft its name. Windows does not replace a file that is open or mapped."""
    file.close()
    for pause in (0.05, 0.2, 1, 0):  # a reader of the manifest or a virus scanner soon lets go
        with suppress(PermissionError):
            return os.replace(file.name, path)
        with suppress(OSError):
            if filecmp.cmp(file.name, path, shallow=False):
                return
        time.sleep(pause)
    raise PackError(f"cannot write {path}; {IN_USE}, and run the command again")


class PixelWriter:
    """Streams pictures into an npy file: (rows, ...) if all have one shape, else flat."""

    def __init__(self, file: BinaryIO, dtype: str) -> None:
        self._file, self._dtype = file, np.dtype(dtype)
        self._shapes: set[tuple[int, ...]] = set()
        self._rows = self._bytes = 0
        file.write(bytes(NPY_HEADER_BYTES))

    def add(self, data: np.ndarray) -> tuple[int, int]:
        """Returns where it lies: its first byte after the header, and its length."""
        self._file.write(np.ascontiguousarray(data).data)
        self._shapes.add(data.shape)
        self._rows, self._bytes = self._rows + 1, self._bytes + data.nbytes
        return self._bytes - data.nbytes, data.nbytes

    def finish(self, pack: Path, stamp: str) -> File:
        shape = next(iter(self._shapes), ())
        stacked = len(self._shapes) == 1 and len(shape) > 1
        shape = (self._rows, *shape) if stacked else (self._bytes // self._dtype.itemsize,)
        self._file.write(stamp.encode())
        size = self._file.tell()
        self._file.seek(0)
        header = {"descr": self._dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(self._file, header)
        if self._file.tell() != NPY_HEADER_BYTES:
            raise RuntimeError(f"NumPy wrote a header of {self._file.tell()} bytes")
        self._file.flush()
        checksum = checksum_of(Path(self._file.name))
        name = f"{SHARDS}/{stamp}-{checksum}.npy"
        keep_draft(self._file, pack / name)
        return File(name, size, checksum)


def write_arrow(
    pack: Path, stamp: str, columns: Mapping[str, ColumnLayout], rows: Sequence[Mapping[str, Any]],
    receipt: Receipt,
) -> File:  # fmt: skip
    arrays = {
        name: arrow_array([row[name] for row in rows], column) for name, column in columns.items()
    }
    return write_arrays(pack, stamp, arrays, receipt)


def write_arrays(
    pack: Path, stamp: str, arrays: Mapping[str, pa.Array], receipt: Receipt,
    further_metadata: Mapping[str, bytes] | None = None,
) -> File:  # fmt: skip
    metadata = {"stamp": stamp, "receipt": msgspec.json.encode(receipt), **(further_metadata or {})}
    # Through a struct, a batch keeps its number of rows even with no columns.
    struct = pa.struct([(name, array.type) for name, array in arrays.items()])
    joined = pa.Array.from_buffers(struct, receipt.rows, [None], children=list(arrays.values()))
    batch = pa.RecordBatch.from_struct_array(joined).replace_schema_metadata(metadata)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, batch.schema) as writer:
        writer.write_batch(batch)
    data = sink.getvalue()
    checksum = xxhash.xxh3_64_hexdigest(data)
    name = f"{SHARDS}/{stamp}-{checksum}.arrow"
    with draft(pack) as file:
        file.write(data)
        keep_draft(file, pack / name)
    return File(name, data.size, checksum, of_table(memoryview(data)))


def arrow_array(values: Sequence[Any], column: ColumnLayout) -> pa.Array:
    kind = column.arrow_type()
    if not column.depth:
        numbers = np.ascontiguousarray(values, column.values).reshape(-1)
        flat = pa.Array.from_buffers(
            pa.from_numpy_dtype(column.values), numbers.size, [None, pa.py_buffer(numbers)]
        )
        return (
            pa.Array.from_buffers(kind, len(values), [None], children=[flat])
            if column.item
            else flat
        )
    if not column.lists:
        values = [value.encode() for value in values]
    offsets = pa.py_buffer(np.cumsum([0, *map(len, values)], dtype=np.int64))
    if not column.lists:
        data = pa.py_buffer(b"".join(values))
        return pa.Array.from_buffers(kind, len(values), [None, offsets, data])
    inner = column._replace(lists=column.lists - 1)
    filled = [value for value in values if len(value)]
    items: Any = (
        [i for v in filled for i in v] if inner.depth or not filled else np.concatenate(filled)
    )
    return pa.Array.from_buffers(
        kind, len(values), [None, offsets], children=[arrow_array(items, inner)]
    )
