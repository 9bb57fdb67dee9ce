"""The orders of an epoch. Each maps positions to samples, and stores nothing per sample.

An epoch also falls into windows: stretches whose data is worth asking for together.
"""

import numpy as np

from reader.kernels.draws import key_of, keys_at, permute

_LANE_BLOCKS = 4
_BLOCK_BYTES, _BLOCK_ROWS = 1 << 20, 32


class Order:
    """In order, or fully shuffled."""

    def __init__(self, size: int, window: int, key: np.uint64 | None) -> None:
        self.size, self.window, self.key = size, window, key

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.key is None else permute(positions, self.size, self.key)

    def window_of(self, position: int) -> int:
        return position // self.window

    def window_start(self, number: int) -> int:
        return min(number * self.window, self.size)


class BlockOrder(Order):
    """Shuffles blocks of neighbouring samples, so that the disk reads long runs.

    Each slot of the global batch is a lane that draws from a few blocks of its own at a time. So a
    batch has as many different blocks as samples, and a rank reads only its own lanes' blocks.
    """

    def __init__(self, size: int, lanes: int, sample_bytes: float, key: np.uint64) -> None:
        self.block = int(min(max(_BLOCK_BYTES // max(sample_bytes, 1), 1), _BLOCK_ROWS))
        self.lanes, self.depth = lanes, self.block * _LANE_BLOCKS
        super().__init__(size, lanes * self.depth, key)

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        steps, places = self.size // self.lanes, positions.copy()
        windows = np.where(positions < steps * self.lanes, positions // self.window, -1)
        for window in set(windows.tolist()) - {-1}:
            inside = windows == window
            step, lane = np.divmod(positions[inside] - window * self.window, self.lanes)
            depth, key = min(self.depth, steps - window * self.depth), key_of(self.key, window)
            turns = (keys_at(key, lane) % np.uint64(depth)).astype(np.int64)
            drawn = (permute(step, depth, key) + turns) % depth
            places[inside] = window * self.window + lane * depth + drawn
        count = self.size // self.block
        block, row = np.divmod(places, self.block)
        block[block < count] = permute(block[block < count], count, self.key)
        # The shift moves the blocks' edges, and the last few samples, in every epoch.
        return (block * self.block + row + int(self.key or 0) % self.size) % self.size


class ShardOrder(Order):
    """Shuffles shards, then all samples within each span of shards that fits a cache."""

    def __init__(self, starts: np.ndarray, per_span: int, key: np.uint64) -> None:
        super().__init__(int(starts[-1]), 0, key)
        shards = permute(np.arange(len(starts) - 1, dtype=np.int64), len(starts) - 1, key)
        self._firsts = starts[shards]
        self._starts = np.concatenate([[0], np.diff(starts)[shards].cumsum()])
        self._spans = np.unique(np.append(self._starts[::per_span], self.size))

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        spans, places = self._spans.searchsorted(positions, "right") - 1, positions.copy()
        for span in set(spans.tolist()):
            first, stop = self._spans[span : span + 2]
            inside = spans == span
            places[inside] = first + permute(
                places[inside] - first, stop - first, key_of(self.key, span)
            )
        shard = self._starts.searchsorted(places, "right") - 1
        return self._firsts[shard] + places - self._starts[shard]

    def window_of(self, position: int) -> int:
        return int(self._spans.searchsorted(position, "right")) - 1

    def window_start(self, number: int) -> int:
        return int(self._spans[min(number, len(self._spans) - 1)])

    def firsts(self, number: int) -> np.ndarray:
        """The first sample of each shard of a span."""
        starts = self._starts[:-1]
        return self._firsts[
            (starts >= self.window_start(number)) & (starts < self.window_start(number + 1))
        ]
