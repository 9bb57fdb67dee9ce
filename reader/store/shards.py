"""Maps shards on first touch, checks them, and keeps only the addresses of their columns.

Kernels read through these addresses with no bounds checks of their own, so everything that
decides where a read lands is checked here.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from reader.errors import REPAIR, PackError
from reader.format.checksums import PIECE_BYTES, piece_count
from reader.format.columns import CHECKSUMS, ColumnLayout, index_columns, table_columns
from reader.format.manifest import NPY_HEADER_BYTES, STAMP_BYTES, Field, File, Shard
from reader.store.checker import Checker
from reader.store.checks import PictureChecks, TableChecks
from reader.store.folder import Folder

# A column has three addresses: its outer offsets, its inner offsets and its values.
VALUES = 2
# A pixel file has more numbers after those three: see `kernels.stored.PixelFile`.
_PIXEL_FILE_WORDS = 12


class Maps:
    """Mapped files. Whoever reads through an address holds this object meanwhile."""

    def __init__(self) -> None:
        self.buffers: dict[tuple[str, int], pa.Buffer] = {}
        self.addresses: dict[str, np.ndarray] = {}
        self.ready: dict[str, np.ndarray] = {}
        self.checks: dict[tuple[str, int], PictureChecks] = {}
        self.unchecked: dict[tuple[str, int], TableChecks] = {}
        self.complete: set[str] = set()
        self.bytes = 0

    def check_values(self, part: str, shard: int, address: int, size: int, *rows: int) -> None:
        """Those of a large table are checked as they are read, until none is left."""
        if table := self.unchecked.get((part, shard)):
            table.check(address, size, *rows)
            if not table.waiting:
                self.unchecked.pop((part, shard), None)


class Shards:
    """A list of shards. A `part` of one is "table", "index" or "NAME.pixels".

    `verify` is True to check whole files, None to check what is read, and False to check nothing.
    """

    def __init__(
        self,
        folder: Folder,
        shards: Sequence[Shard],
        table: Mapping[str, ColumnLayout],
        pictured: Mapping[str, Field],
        per_instance: Sequence[str],
        verify: bool | None,
        noun: str = "sample",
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
        self._checker = (
            Checker(folder, shards, self.starts, pictured, noun) if verify is None else None
        )

    def __len__(self) -> int:
        return int(self.starts[-1])

    def maps(self) -> Maps:
        """The maps in use. Past the limits they are dropped; readers keep theirs until done."""
        maps, folder = self._maps, self.folder
        if len(maps.buffers) > folder.max_maps or maps.bytes > folder.max_mapped_bytes:
            maps = self._maps = Maps()
        return maps

    def file(self, part: str, shard: int) -> File:
        return self.shards[shard].file(part)

    def addresses(self, maps: Maps, part: str, shards: np.ndarray | list[int]) -> np.ndarray:
        """(all shards, columns, 3) addresses, of which those of `shards` are valid."""
        if part in maps.complete:
            return maps.addresses[part]
        # There is no lock, which a fork could inherit. Of two threads that race, the first to
        # call setdefault wins, and both go on with its object.
        if part not in maps.ready:
            shape = (len(self.parts[part]), 3) if part in self.parts else (1, _PIXEL_FILE_WORDS)
            maps.addresses.setdefault(part, np.zeros((len(self.shards), *shape), np.int64))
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
        """Map a file into `maps`, where its shard has that `number`. Gives its addresses.

        A shard's index is mapped before its pixels.
        """
        file = self.file(part, shard)
        buffer = maps.buffers.setdefault((part, number), self.folder.map(file, bool(self.verify)))
        try:
            if part in self.parts:
                found = self._open_columns(maps, part, shard, number)
            else:
                found = [self._open_pixels(part, shard, buffer, maps.checks.get((part, number)))]
        except (PackError, ValueError, OSError, pa.ArrowException) as error:
            maps.buffers.pop((part, number), None)
            if isinstance(error, PackError):
                raise
            where = self.folder.where(file.name)
            raise PackError(f"{where} is damaged or misplaced ({error}); {REPAIR}") from None
        maps.bytes += file.bytes
        return found

    def _open_pixels(
        self, part: str, shard: int, buffer: pa.Buffer, checks: PictureChecks | None
    ) -> list[int]:
        file, field = self.file(part, shard), self.pictured[part.removesuffix(".pixels")]
        if buffer[-STAMP_BYTES:].to_pybytes() != file.stamp.encode():
            raise ValueError("it holds another shard's pixels")
        words = [0, 0, buffer.address + NPY_HEADER_BYTES, *(field.codec.block(field) or (0, 0, 0))]
        if checks:
            offsets = 0 if checks.offsets is None else checks.offsets.ctypes.data
            marks = checks.marks.address, checks.first_mark, checks.first_piece_mark
            return [*words, checks.values.ctypes.data, offsets, PIECE_BYTES, *marks]
        if self._checker:
            self._checker.check_old_pixels(part, shard, buffer)
        return words + [0] * (_PIXEL_FILE_WORDS - len(words))

    def _open_columns(self, maps: Maps, part: str, shard: int, number: int) -> list[list[int]]:
        buffer, checker = maps.buffers[part, number], self._checker
        large = checker and checker.of_arrow_file(part, shard, buffer)
        stream = pa.ipc.open_file(buffer)
        if (stream.schema.metadata or {}).get(b"stamp") != self.file(part, shard).stamp.encode():
            raise ValueError("it holds another shard's rows")
        batch = stream.get_batch(0)
        batch.validate(full=True)
        if batch.num_rows != self.shards[shard].rows:
            raise ValueError(f"it has {batch.num_rows} rows")
        found = [_locate(batch, name, column, buffer) for name, column in self.parts[part].items()]
        if large and part == "table":
            values = (batch[name].buffers()[-1] for name in self.parts[part])
            large.check_all_but(filter(None, values), 0, batch.num_rows - 1)
            maps.unchecked[part, number] = large
        if part == "index":
            for name, field in self.pictured.items():
                extents = _numbers(batch[f"{name}.extent"].values)
                extents = extents.reshape(-1, 2 + len(field.sides))
                _check_extents(extents, field, self.shards[shard].pixels[name])
                sums = _checksums(batch, name, buffer, extents[:, 1])
                if checker and (checks := checker.of_pictures(name, shard, *sums)):
                    maps.checks[f"{name}.pixels", number] = checks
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


def _checksums(
    index: pa.RecordBatch, name: str, file: pa.Buffer, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """With the offsets of each row's. An index without them gives its hashes."""
    if (column := f"{name}.checksums") not in index.schema.names:
        return _numbers(index[f"{name}.hash"]), None
    _locate(index, column, CHECKSUMS, file)
    offsets = _numbers(index[column].offsets)
    if offsets[0] or (np.diff(offsets) != piece_count(sizes)).any():
        raise ValueError("its checksums do not fit its pictures")
    return _numbers(index[column].values), offsets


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
    if field.codec.block(field):
        good &= (size == field.codec.estimate(np.transpose(sides), field)) & (start % item == 0)
    good &= np.prod(sides, axis=0) * field.channels * item < 2**40
    if not good.all():
        raise ValueError(f"row {int(np.argmin(good))} points outside its pixels")
