"""Maps shards on first touch, checks them, and keeps only the addresses of their columns.

Kernels read through these addresses with no bounds checks of their own, so everything that
decides where a read lands is checked here.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from reader.errors import REPAIR, PackError
from reader.format.columns import ColumnLayout, index_columns, table_columns
from reader.format.manifest import NPY_HEADER_BYTES, STAMP_BYTES, Field, File, Shard
from reader.store.folder import Folder

# A column has three addresses: its outer offsets, its inner offsets and its values.
VALUES = 2


class Maps:
    """Mapped files. Whoever reads through an address holds this object meanwhile."""

    def __init__(self) -> None:
        self.buffers: dict[tuple[str, int], pa.Buffer] = {}
        self.addresses: dict[str, np.ndarray] = {}
        self.ready: dict[str, np.ndarray] = {}
        self.complete: set[str] = set()
        self.bytes = 0


class Shards:
    """A list of shards. A `part` of one is "table", "index" or "NAME.pixels"."""

    def __init__(
        self,
        folder: Folder,
        shards: Sequence[Shard],
        table: Mapping[str, ColumnLayout],
        pictured: Mapping[str, Field],
        per_instance: Sequence[str],
        verify: bool,
    ) -> None:
        self.folder, self.shards, self.pictured, self.verify = folder, shards, pictured, verify
        self.per_instance = per_instance
        self.starts = np.cumsum([0, *(shard.rows for shard in shards)], dtype=np.int64)
        self.parts = {"table": table, "index": index_columns(pictured)}
        self.columns = {
            name: (part, number, column)
            for part, columns in self.parts.items()
            for number, (name, column) in enumerate(columns.items())
        }
        self._maps = Maps()

    def __len__(self) -> int:
        return int(self.starts[-1])

    def maps(self) -> Maps:
        """The maps in use. Past the limits they are dropped; readers keep theirs until done."""
        maps, folder = self._maps, self.folder
        if len(maps.buffers) > folder.max_maps or maps.bytes > folder.max_mapped_bytes:
            maps = self._maps = Maps()
        return maps

    def file(self, part: str, shard: int) -> File:
        entry = self.shards[shard]
        file: File = getattr(entry, part, None) or entry.pixels[part.removesuffix(".pixels")]
        return file

    def addresses(self, maps: Maps, part: str, shards: np.ndarray | list[int]) -> np.ndarray:
        """(all shards, columns, 3) addresses, of which those of `shards` are valid."""
        if part in maps.complete:
            return maps.addresses[part]
        # There is no lock, which a fork could inherit. Of two threads that race, the first to
        # call setdefault wins, and both go on with its object.
        if part not in maps.ready:
            count = len(self.parts.get(part, [part]))
            maps.addresses.setdefault(part, np.zeros((len(self.shards), count, 3), np.int64))
            maps.ready.setdefault(part, np.zeros(len(self.shards), bool))
        ready, addresses = maps.ready[part], maps.addresses[part]
        missing = np.asarray(shards)[~ready[shards]]
        for shard in set(missing.tolist()):
            addresses[shard] = self._mapped(maps, part, shard, shard)
            ready[shard] = True
        if missing.size and ready.all():
            maps.complete.add(part)
        return addresses

    def _mapped(self, maps: Maps, part: str, shard: int, number: int) -> list[list[int]]:
        """Map a file into `maps`, where its shard has that `number`. Gives its addresses."""
        file = self.file(part, shard)
        buffer = maps.buffers.setdefault((part, number), self.folder.map(file, self.verify))
        try:
            found = self._open(part, shard, buffer)
        except (ValueError, OSError, pa.ArrowException) as error:
            del maps.buffers[part, number]
            where = self.folder.where(file.name)
            raise PackError(f"{where} is damaged or misplaced ({error}); {REPAIR}") from None
        maps.bytes += file.bytes
        return found

    def _open(self, part: str, shard: int, buffer: pa.Buffer) -> list[list[int]]:
        stamp = self.file(part, shard).stamp.encode()
        if part not in self.parts:
            if buffer[-STAMP_BYTES:].to_pybytes() != stamp:
                raise ValueError("it holds another shard's pixels")
            return [[0, 0, buffer.address + NPY_HEADER_BYTES]]
        stream = pa.ipc.open_file(buffer)
        if (stream.schema.metadata or {}).get(b"stamp") != stamp:
            raise ValueError("it holds another shard's rows")
        batch = stream.get_batch(0)
        batch.validate(full=True)
        if batch.num_rows != self.shards[shard].rows:
            raise ValueError(f"it has {batch.num_rows} rows")
        found = [_locate(batch, name, column, buffer) for name, column in self.parts[part].items()]
        if part == "index":
            for name, field in self.pictured.items():
                extents = _numbers(batch[f"{name}.extent"].values)
                extents = extents.reshape(-1, 2 + len(field.sides))
                _check_extents(extents, field, self.shards[shard].pixels[name])
        elif len({batch[name].offsets.buffers()[1].to_pybytes() for name in self.per_instance}) > 1:
            raise ValueError("its instance fields differ in length")
        return found


class JoinedShards(Shards):
    """The shards of several packs, one after another, with the columns of some common `fields`."""

    def __init__(self, packs: Sequence[Shards], fields: Mapping[str, Field]) -> None:
        tightest = min((pack.folder for pack in packs), key=lambda folder: folder.max_mapped_bytes)
        pictured = {name: field for name, field in fields.items() if field.has_pixels}
        shards = [shard for pack in packs for shard in pack.shards]
        super().__init__(tightest, shards, table_columns(fields, False), pictured, [], False)
        self._sources = [(pack, shard) for pack in packs for shard in range(len(pack.shards))]

    def _mapped(self, maps: Maps, part: str, shard: int, number: int) -> list[list[int]]:
        pack, shard = self._sources[shard]
        found = pack._mapped(maps, part, shard, number)
        return (
            [found[pack.columns[n][1]] for n in self.parts[part]] if part in self.parts else found
        )


def _numbers(array: pa.Array) -> np.ndarray:
    return np.frombuffer(array.buffers()[1], np.int64, len(array))


def _locate(batch: pa.RecordBatch, name: str, column: ColumnLayout, file: pa.Buffer) -> list[int]:
    if batch.schema.get_field_index(name) < 0 or batch[name].type != column.arrow_type():
        raise ValueError(f"column {name!r} does not match the manifest")
    buffers = [buffer for buffer in batch[name].buffers() if buffer is not None]
    if len(buffers) != column.depth + 1:
        raise ValueError(f"column {name!r} has nulls")
    addresses = [buffer.address if buffer.size else file.address for buffer in buffers]
    if not all(0 <= address - file.address < file.size for address in addresses):
        raise ValueError(f"column {name!r} is compressed")
    return [*addresses[:-1], *[0] * (2 - column.depth), addresses[-1]]


def _check_extents(extents: np.ndarray, field: Field, file: File) -> None:
    start, size, *sides = extents.T.astype(np.float64)  # floats cannot wrap around
    item = np.dtype(field.stored_dtype).itemsize
    good = (start >= 0) & (size > 0) & (start + size <= file.bytes - NPY_HEADER_BYTES - STAMP_BYTES)
    for found, declared in zip(sides, field.sides, strict=True):
        good &= (found > 0) & (found < 2**31) if declared is None else found == (declared or -1)
    raw = np.prod(sides, axis=0) * field.channels * item
    good &= raw < 2**40 if field.encoded else (size == raw) & (start % item == 0)
    if not good.all():
        raise ValueError(f"row {int(np.argmin(good))} points outside its pixels")
