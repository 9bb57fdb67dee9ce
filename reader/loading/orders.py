"""The orders of an epoch. Each maps positions to samples, and stores nothing per sample.

An epoch also falls into windows: stretches whose data is worth asking for together.
"""

from itertools import pairwise
from typing import NamedTuple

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


class Dealing(NamedTuple):
    """How `ShardOrder` divides an epoch. With several ranks, as `RankShare` deals it out."""

    per_span: int  # shards
    ranks: int = 1
    batch_size: int = 1


class Grouping(NamedTuple):
    """For a dataset whose indices are not in the order of its shards."""

    indices: np.ndarray  # shard by shard
    packs: np.ndarray  # each shard's


class ShardOrder(Order):
    """Shuffles shards, and gives each rank one stretch of them, as long as its share.

    It then shuffles all samples within each span of a rank's shards that fits a cache. The shards'
    samples are those from `starts` on, among a `grouping`'s indices or else among all.
    """

    def __init__(
        self, starts: np.ndarray, grouping: Grouping | None, dealing: Dealing, key: np.uint64
    ) -> None:
        super().__init__(int(starts[-1]), 0, key)
        shards = permute(np.arange(len(starts) - 1, dtype=np.int64), len(starts) - 1, key)
        shards = _interleaved(shards, grouping.packs) if grouping else shards
        self._firsts, self._grouping, self._dealing = starts[shards], grouping, dealing
        self._starts = np.concatenate([[0], np.diff(starts)[shards].cumsum()])
        steps, rest = divmod(self.size, dealing.ranks * dealing.batch_size)
        last = rest // dealing.ranks + (np.arange(dealing.ranks) < rest % dealing.ranks)
        self._last = np.cumsum([0, *last])  # where each rank's part of the last batch starts
        self._stretches = self._last + np.arange(dealing.ranks + 1) * steps * dealing.batch_size
        spans = []  # an empty one lies between two ranks', so that none reads ahead into the next
        for first, stop in pairwise(self._stretches.tolist()):
            inner = self._starts[self._starts.searchsorted(first, "right") - 1 if first else 0 :]
            edges = np.append(inner[:: dealing.per_span], stop).clip(first, stop)
            spans.append(np.unique(edges))
        self._spans = np.concatenate(spans)

    def _places(self, positions: np.ndarray) -> np.ndarray:
        """Where positions lie in the row of shuffled shards, before the shuffle within spans."""
        _, ranks, batch_size = self._dealing
        step, slot = np.divmod(positions, ranks * batch_size)
        whole = positions < self.size - self._last[-1]
        rank = np.where(whole, slot // batch_size, self._last.searchsorted(slot, "right") - 1)
        within = slot - np.where(whole, rank * batch_size, self._last[rank])
        return self._stretches[rank] + step * batch_size + within

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        places = self._places(positions)
        spans = self._spans.searchsorted(places, "right") - 1
        for span in set(spans.tolist()):
            first, stop = self._spans[span : span + 2]
            inside = spans == span
            places[inside] = first + permute(
                places[inside] - first, stop - first, key_of(self.key, span)
            )
        return self._indices(places)

    def _indices(self, places: np.ndarray) -> np.ndarray:
        shard = self._starts.searchsorted(places, "right") - 1
        indices = self._firsts[shard] + places - self._starts[shard]
        return self._grouping.indices[indices] if self._grouping else indices

    def window_of(self, position: int) -> int:
        return int(self._spans.searchsorted(self._places(np.array([position]))[0], "right")) - 1

    def firsts(self, number: int) -> np.ndarray:
        """A sample of each shard of a span."""
        first, stop = self._spans.take([number, number + 1], mode="clip")
        places = np.unique(self._starts.clip(min=first))
        return self._indices(places[places < stop])


def _interleaved(shards: np.ndarray, packs: np.ndarray) -> np.ndarray:
    """With each pack's shards spread evenly, so that every rank has its share of each."""
    places = np.empty(len(shards))
    for pack in np.unique(packs):
        in_pack = packs[shards] == pack
        places[in_pack] = (np.arange(in_pack.sum()) + 0.5) / in_pack.sum()
    return shards[places.argsort(kind="stable")]
