"""Reads columns for a batch of rows, across shards, with no Python work per row."""

from functools import cached_property

import numpy as np

from reader.kernels.jit import copy_bytes, kernel, pointer
from reader.kernels.vectors import prefetch
from reader.store.shards import VALUES, Shards

_RELEASE_GIL_BYTES = 1 << 18


class Rows:
    """Some rows of a list of shards. Its addresses are valid for as long as it lives."""

    def __init__(self, shards: Shards, rows: np.ndarray) -> None:
        self.shards, self.rows, self.maps = shards, rows, shards.maps()
        self.shard, self.row = _split(shards.starts, rows)

    def __len__(self) -> int:
        return len(self.rows)

    def _addresses(self, part: str) -> np.ndarray:
        return self.shards.addresses(self.maps, part, self.shard)

    def fixed(self, name: str) -> np.ndarray:
        """A fixed-shape column, as a new (rows, ...) array."""
        part, number, column = self.shards.columns[name]
        out = np.empty((len(self.rows), *column.item), column.dtype)
        addresses = self._addresses(part)
        _take(addresses, number, self.shard, self.row, column.item_bytes, out.reshape(-1).view("B"))
        return out

    def spans(self, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where a list column's values lie: addresses, byte counts, and items per row.

        There is one span for each row, or for each item if the items are lists themselves.
        """
        part, number, column = self.shards.columns[name]
        nested = column.depth == 2
        found: tuple[np.ndarray, np.ndarray, np.ndarray] = _spans(
            self._addresses(part), number, self.shard, self.row, nested, column.item_bytes
        )
        return found

    def text(self, name: str) -> list[str] | list[list[str]]:
        addresses, sizes, counts = self.spans(name)
        joined = _join(addresses, sizes).tobytes()
        texts = joined.decode().split("\0")[:-1]
        if len(texts) != len(sizes):  # some text holds the separator
            ends = np.cumsum(sizes + 1) - 1
            texts = [joined[e - size : e].decode() for e, size in zip(ends, sizes, strict=True)]
        if not self.shards.columns[name][2].lists:
            return texts
        return [texts[e - count : e] for e, count in zip(np.cumsum(counts), counts, strict=True)]

    def pictures(self, store: str) -> np.ndarray:
        """(rows, 4): each picture's address, bytes, height and width."""
        extents = self.extents(store).copy()
        _rebase(extents, self._addresses(f"{store}.pixels"), self.shard)
        return extents

    def extents(self, store: str) -> np.ndarray:
        if store not in self._extents:
            self._extents[store] = self.fixed(f"{store}.extent")
        return self._extents[store]

    @cached_property
    def _extents(self) -> dict[str, np.ndarray]:
        return {}


def gather(addresses: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> None:
    """Copy the spans one after another into `out`."""
    copy = _gather_released if out.nbytes > _RELEASE_GIL_BYTES else _gather
    copy(addresses, sizes, out.reshape(-1).view("B"))


@kernel("(i8[::1], i8[::1])")
def _split(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shard, local = np.empty_like(rows), np.empty_like(rows)
    for i in range(len(rows)):
        if not 0 <= rows[i] < starts[-1]:
            raise IndexError("a row is out of range")
        low, count = 0, len(starts) - 1
        while count > 1:
            half = count // 2
            low = low + half if starts[low + half] <= rows[i] else low
            count -= half
        shard[i], local[i] = low, rows[i] - starts[low]
    return shard, local


@kernel("(i8[:, :, ::1], i8, i8[::1], i8[::1], i8, u1[::1])")
def _take(
    addresses: np.ndarray, column: int, shard: np.ndarray, row: np.ndarray, size: int,
    out: np.ndarray,
) -> None:  # fmt: skip
    for i in range(len(row)):
        prefetch(addresses[shard[i], column, VALUES] + row[i] * size)
    for i in range(len(row)):
        source = addresses[shard[i], column, VALUES] + row[i] * size
        copy_bytes(out.ctypes.data + i * size, source, size)


@kernel("(i8[:, :, ::1], i8, i8[::1], i8[::1], b1, i8)")
def _spans(
    addresses: np.ndarray, column: int, shard: np.ndarray, row: np.ndarray, nested: bool, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    first, counts = np.empty_like(row), np.empty_like(row)
    total = 0
    for i in range(len(row)):
        offsets = pointer(addresses[shard[i], column, 0], np.int64)
        first[i], counts[i] = offsets[row[i]], offsets[row[i] + 1] - offsets[row[i]]
        total += counts[i] if nested else 1
    sources, sizes = np.empty(total, np.int64), np.empty(total, np.int64)
    n = 0
    for i in range(len(row)):
        offsets = pointer(addresses[shard[i], column, 1 if nested else 0], np.int64)
        start, count = (first[i], counts[i]) if nested else (row[i], 1)
        for item in range(start, start + count):
            sources[n] = addresses[shard[i], column, VALUES] + offsets[item] * size
            sizes[n] = (offsets[item + 1] - offsets[item]) * size
            n += 1
    return sources, sizes, counts


@kernel("(i8[::1], i8[::1], u1[::1])")
def _gather(sources: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> None:
    at = 0
    for i in range(len(sources)):
        if not 0 <= sizes[i] <= len(out) - at:
            raise ValueError("the spans do not fit their target")
        copy_bytes(out.ctypes.data + at, sources[i], sizes[i])
        at += sizes[i]


@kernel(nogil=True)
def _gather_released(sources: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> None:
    _gather(sources, sizes, out)


@kernel("(i8[::1], i8[::1])")
def _join(sources: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The spans, each followed by a zero byte."""
    out = np.zeros(sizes.sum() + len(sizes), np.uint8)
    at = 0
    for i in range(len(sources)):
        copy_bytes(out.ctypes.data + at, sources[i], sizes[i])
        at += sizes[i] + 1
    return out


@kernel("(i8[:, ::1], i8[:, :, ::1], i8[::1])")
def _rebase(extents: np.ndarray, addresses: np.ndarray, shard: np.ndarray) -> None:
    for i in range(len(shard)):
        extents[i, 0] += addresses[shard[i], 0, VALUES]
