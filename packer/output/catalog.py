"""What a build remembers of each stored picture, so that a later one can copy it.

Beside each pixel file there is a list under `.packer/pictures/`, with the file's name. It holds
an entry for each picture, then a table of their keys, then the table's size and checksum. Every
entry has a checksum of its own and one of its pixels. Whatever fails a check counts as unknown.
"""

import os
import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np
import xxhash

from packer.output.moments import Moments
from packer.output.shard_files import SHARDS, keep_draft
from reader.format.manifest import NPY_HEADER_BYTES

LISTS = ".packer/pictures"
_SUFFIX = ".1"  # raise the number whenever an entry changes its layout or meaning
_TABLE = np.dtype([("content", "S16"), ("stored", "S16"), ("start", "<u8"), ("size", "<u4")])
_END = struct.Struct("<Q8s")


class PictureKeys(NamedTuple):
    content: bytes  # a hash of all that decides a picture's values and notes
    stored: bytes  # and of what decides its bytes in a pixel file, too


class Noted(NamedTuple):
    code: str
    detail: str
    named: bool = False  # the detail goes on with the file's name, which may have changed


class Measures(msgspec.Struct, array_like=True):
    """What a receipt needs to know of one picture."""

    moments: Moments
    range: tuple[float, float]
    class_counts: dict[int, int]  # a mask's pixels, if its classes have names
    zscore: list[list[float]] | None  # see `zscores.of_volume`
    notes: list[Noted]
    file_notes: list[Noted]  # they count once for a run of frames of one file


class CatalogEntry(msgspec.Struct, array_like=True):
    keys: PictureKeys
    measures: Measures
    index: dict[str, Any]  # its row of the index, by the ends of the columns' names
    shape: tuple[int, ...]  # of what the pixel file holds
    checksum: int  # of that


class CatalogPlace(NamedTuple):
    """Where an entry lies."""

    pixel_file: str
    start: int
    size: int


def list_of(pixel_file: str) -> str:
    return LISTS + pixel_file.removeprefix(SHARDS).removesuffix(".npy") + _SUFFIX


class ListWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, 0
        self._table: list[tuple[bytes, bytes, int, int]] = []

    def add(self, entry: CatalogEntry) -> None:
        data = msgspec.msgpack.encode(entry)
        size = self._file.write(xxhash.xxh3_64_digest(data) + data)
        self._table.append((*entry.keys, self._size, size))
        self._size += size

    def finish(self, pack: Path, pixel_file: str) -> None:
        table = np.array(self._table, _TABLE).tobytes()
        self._file.write(table + _END.pack(len(table), xxhash.xxh3_64_digest(table)))
        keep_draft(self._file, pack / list_of(pixel_file))


def table_of(pack: Path, pixel_file: str) -> np.ndarray | None:
    with suppress(OSError, ValueError, OverflowError), open(pack / list_of(pixel_file), "rb") as f:
        f.seek(-_END.size, os.SEEK_END)
        size, checksum = _END.unpack(f.read())
        f.seek(-_END.size - size, os.SEEK_END)
        if xxhash.xxh3_64_digest(table := f.read(size)) == checksum:
            return np.frombuffer(table, _TABLE)
    return None


def entry_at(pack: str, place: CatalogPlace) -> CatalogEntry | None:
    data = _read(os.path.join(pack, list_of(place.pixel_file)), place.start, place.size)
    whole = xxhash.xxh3_64_digest(data[8:]) == data[:8]
    return msgspec.msgpack.decode(data[8:], type=CatalogEntry) if whole else None


def stored_at(pack: str, place: CatalogPlace, entry: CatalogEntry, dtype: str) -> np.ndarray | None:
    """An entry's part of its pixel file, if every byte of it is right."""
    start, size = entry.index["extent"][:2]
    data = _read(os.path.join(pack, place.pixel_file), NPY_HEADER_BYTES + start, size)
    whole = xxhash.xxh3_64_intdigest(data) == entry.checksum
    return np.frombuffer(data, dtype).reshape(entry.shape) if whole else None


def _read(path: str, start: int, size: int) -> bytes:
    """No file stays open, since Windows could not put a repaired one in its place."""
    with suppress(OSError), open(path, "rb") as file:
        file.seek(start)
        return file.read(size)
    return b""


class Catalog:
    """The keys of all pictures in some pixel files. It holds about 80 bytes for each."""

    def __init__(self, pack: Path, pixel_files: Iterable[str]) -> None:
        tables = {name: t for name in pixel_files if (t := table_of(pack, name)) is not None}
        # Of equal pictures the newest is taken, which is the repaired one if another was damaged.
        self._files = sorted(tables, key=lambda name: -os.stat(pack / list_of(name)).st_mtime_ns)
        self._table = np.concatenate([np.zeros(0, _TABLE), *map(tables.__getitem__, self._files)])
        self._ends = np.cumsum([len(tables[name]) for name in self._files])
        self._sorted: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def __len__(self) -> int:
        return len(self._table)

    def find(self, keys: Sequence[PictureKeys], which: str) -> list[CatalogPlace | None]:
        """By one of the two keys. The catalog must not be empty."""
        if which not in self._sorted:
            self._sorted[which] = np.unique(self._table[which], return_index=True)
        known, rows = self._sorted[which]
        wanted = np.array([getattr(pair, which) for pair in keys], "S16")
        rows = rows.take(known.searchsorted(wanted), mode="clip")
        found, files = self._table[rows], self._ends.searchsorted(rows, "right").tolist()
        spans = zip(files, found[["start", "size"]].tolist(), found[which] == wanted, strict=True)
        return [
            CatalogPlace(self._files[file], *span) if equal else None for file, span, equal in spans
        ]
