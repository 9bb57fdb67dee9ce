"""Reads one row of a shard in plain NumPy. `reader.batches.rows` is its fast twin for a batch."""

import itertools
import math
from typing import Any

import numpy as np

from reader.store.shards import VALUES, Shards


class Row:
    def __init__(self, shards: Shards, row: int) -> None:
        self.shards, self.maps = shards, shards.maps()
        self.shard = int(shards.starts.searchsorted(row, "right")) - 1
        self.row = row - int(shards.starts[self.shard])

    def array(
        self, part: str, column: int, level: int, dtype: np.dtype, start: int, stop: int
    ) -> np.ndarray:
        address = self.shards.addresses(self.maps, part, [self.shard])[self.shard, column, level]
        buffer = self.maps.buffers[part, self.shard]
        offset = int(address) - buffer.address + start * dtype.itemsize
        return np.frombuffer(buffer, dtype, stop - start, offset)

    def items(self, name: str, start: int, stop: int) -> Any:
        part, number, column = self.shards.columns[name]
        width = math.prod(column.item)
        values = self.array(part, number, VALUES, column.values, start * width, stop * width)
        if self.maps.unchecked:
            rows = (self.row,) if column.depth else (start, stop - 1)
            self.maps.check_values(part, self.shard, values.ctypes.data, values.nbytes, *rows)
        if column.dtype == "str":
            return values.tobytes().decode()
        return values.view(column.dtype).reshape(stop - start, *column.item)

    def value(self, name: str) -> Any:
        part, number, column = self.shards.columns[name]
        if not column.depth:
            return self.items(name, self.row, self.row + 1)[0, ...]
        int64 = np.dtype(np.int64)
        start, stop = self.array(part, number, 0, int64, self.row, self.row + 2).tolist()
        if column.depth == 1:
            return self.items(name, start, stop)
        if start == stop:
            return []
        ends = self.array(part, number, 1, int64, start, stop + 1).tolist()
        return [self.items(name, *span) for span in itertools.pairwise(ends)]


def whole_column(shards: Shards, name: str) -> np.ndarray:
    """A fixed-shape column of the table or the index, for all rows."""
    _, _, column = shards.columns[name]
    whole = np.empty((len(shards), *column.item), column.dtype)
    for start, stop in zip(shards.starts[:-1].tolist(), shards.starts[1:].tolist(), strict=True):
        if stop > start:
            whole[start:stop] = Row(shards, start).items(name, 0, stop - start)
    return whole
