"""Reads columns for a batch of rows, across shards, with no Python work per row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from reader.format import codecs
from reader.format.codecs import Ints
from reader.format.manifest import NPY_HEADER_BYTES, Field
from reader.kernels import columns
from reader.kernels.stored import stored_pictures
from reader.store.shards import VALUES, Shards

_RELEASE_GIL_BYTES = 1 << 18


class Rows:
    """Some rows of a list of shards. Its addresses are valid for as long as it lives."""

    def __init__(self, shards: Shards, rows: np.ndarray) -> None:
        self.shards, self.rows, self.maps = shards, rows, shards.maps()
        self.shard, self.row = columns.split(shards.starts, rows)
        self._extents: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def _addresses(self, part: str) -> np.ndarray:
        return self.shards.addresses(self.maps, part, self.shard)

    def fixed(self, name: str) -> np.ndarray:
        """A fixed-shape column, as a new (rows, ...) array."""
        part, number, column = self.shards.columns[name]
        out = np.empty((len(self.rows), *column.item), column.dtype)
        addresses = self._addresses(part)
        if self.maps.unchecked:
            starts = addresses[self.shard, number, VALUES] + self.row * column.item_bytes
            self._check(part, starts, np.full(len(starts), column.item_bytes), 1)
        columns.take(
            addresses, number, self.shard, self.row, column.item_bytes, out.reshape(-1).view("B")
        )
        return out

    def spans(self, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where a list column's values lie: addresses, byte counts, and items per row.

        There is one span for each row, or for each item if the items are lists themselves.
        """
        part, number, column = self.shards.columns[name]
        nested = column.depth == 2
        found: tuple[np.ndarray, np.ndarray, np.ndarray] = columns.spans(
            self._addresses(part), number, self.shard, self.row, nested, column.item_bytes
        )
        if self.maps.unchecked:
            self._check(part, found[0], found[1], found[2] if nested else 1)
        return found

    def _check(
        self, part: str, addresses: np.ndarray, sizes: np.ndarray, counts: np.ndarray | int
    ) -> None:
        """Each row has `counts` spans, which follow one another."""
        counts = np.broadcast_to(counts, len(self))
        rows, stops = np.flatnonzero(counts), counts.cumsum()
        starts, ends = addresses[(stops - counts)[rows]], (addresses + sizes)[stops[rows] - 1]
        spans = self.shard[rows], starts, ends - starts, self.row[rows]
        for span in np.column_stack(spans).tolist():
            self.maps.check_values(part, *span)

    def items(
        self, name: str, empty: Callable[..., Any] = np.empty
    ) -> tuple[np.ndarray, np.ndarray]:
        """All rows' items of a list column, in an array from `empty`, and how many each row has."""
        column, (addresses, sizes, counts) = self.shards.columns[name][2], self.spans(name)
        values = empty((int(counts.sum()), *column.item), column.dtype)
        gather(addresses, sizes, values)
        return values, counts

    def text(self, name: str) -> list[str] | list[list[str]]:
        addresses, sizes, counts = self.spans(name)
        joined = columns.join(addresses, sizes).tobytes()
        texts = joined.decode().split("\0")[:-1]
        if len(texts) != len(sizes):  # some text holds the separator
            ends = np.cumsum(sizes + 1) - 1
            texts = [joined[e - size : e].decode() for e, size in zip(ends, sizes, strict=True)]
        if not self.shards.columns[name][2].lists:
            return texts
        return [texts[e - count : e] for e, count in zip(np.cumsum(counts), counts, strict=True)]

    def pictures(self, stored: str) -> np.ndarray:
        """For each row: its picture's address, its bytes, and then its sides."""
        extents = self.extents(stored).copy()
        columns.rebase(extents, self._addresses(f"{stored}.pixels"), self.shard)
        return extents

    def picture_records(self, stored: str, field: Field) -> tuple[np.ndarray, int]:
        """A `Picture` for each row, and the most bytes that a kernel needs to decode one."""
        extents, files = self.extents(stored), self._addresses(f"{stored}.pixels")
        itemsize = np.dtype(field.stored_dtype).itemsize
        found: tuple[np.ndarray, int] = stored_pictures(
            files, self.shard, self.row, extents, field.channels, itemsize
        )
        return found

    def picture_bytes(self, stored: str, i: int, low: Ints = (), high: Ints = ()) -> np.ndarray:
        """Of the i-th row, as `Store.stored` gives them: checked, and in place."""
        (start, size, *sides), shard = self.extents(stored)[i].tolist(), int(self.shard[i])
        if (key := (f"{stored}.pixels", shard)) not in self.maps.buffers:
            self._addresses(key[0])
        data = np.frombuffer(self.maps.buffers[key], np.uint8, size, NPY_HEADER_BYTES + start)
        if checks := self.maps.checks.get(key):
            checks.check(int(self.row[i]), data, sides, low, high)
        return data

    def decoded(self, stored: str, field: Field, i: int) -> np.ndarray:
        """The i-th row's whole picture."""
        sides = self.extents(stored)[i, 2:].tolist()
        return codecs.decode(self.picture_bytes(stored, i), field, *sides)

    def extents(self, stored: str) -> np.ndarray:
        if stored not in self._extents:
            self._extents[stored] = self.fixed(f"{stored}.extent")
        return self._extents[stored]


def gather(addresses: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> None:
    """Copy the spans one after another into `out`."""
    copy = columns.gather_released if out.nbytes > _RELEASE_GIL_BYTES else columns.gather
    copy(addresses, sizes, out.reshape(-1).view("B"))
