"""Which sample of which part each index of a mixture stands for."""

from collections.abc import Sequence

import numpy as np

from reader.arguments import MapDataset
from reader.datasets.dataset import Dataset
from reader.datasets.routes import base_of, rows_in_base
from reader.errors import PackError
from reader.kernels.draws import branch, uniform
from reader.store.pack import store_of

Array = np.ndarray
_PART_DRAW = 2**40  # a branch of the keys that no step takes


def apportioned(total: int, shares: Sequence[float]) -> list[int]:
    """Whole numbers that sum to `total`. What is left over goes to the largest remainders."""
    exact = np.array(shares, float) / sum(shares) * total
    counts = np.floor(exact + 1e-6).astype(np.int64)
    counts[np.argsort(counts - exact, kind="stable")[: total - counts.sum()]] += 1
    for number in np.flatnonzero((counts == 0) & (exact > 0)).tolist():
        raise ValueError(
            f"part {number} would get none of the {total:,} samples; raise its weight, or length"
        )
    return [int(count) for count in counts]


class Slots:
    """A part fills its `counts` slots with whole rounds of its samples, and draws the rest.

    Each of those is drawn from a stretch of its own, so none comes twice. Stretches end where
    shards do, so that no draw leads into another rank's shard.
    """

    def __init__(self, parts: Sequence[MapDataset], counts: Sequence[int]) -> None:
        self.starts, self._sizes = np.cumsum([0, *counts]), np.array([len(p) for p in parts])
        self._rests = counts % self._sizes
        self._first_drawn = self.starts[1:] - self._rests
        self._offsets = np.cumsum([0, *self._rests + 1])  # of each part's among all knots
        knots, firsts = [], []
        for part, rest, offset in zip(parts, self._rests, self._offsets, strict=False):
            starts = _shard_starts(part)
            distinct, at = np.unique(starts * rest // len(part), return_index=True)
            knots.append(distinct + offset)
            firsts.append(starts[at])
        self._knots, self._firsts = np.concatenate(knots), np.concatenate(firsts)
        subsets = [np.arange(0 if base_of(part) is part else len(part)) for part in parts]
        self._is_subset = np.array([len(indices) > 0 for indices in subsets])
        self._subset_starts = np.cumsum([0, *map(len, subsets)])
        self._subset_rows = np.concatenate(list(map(rows_in_base, parts, subsets)))

    def parts(self, indices: Array) -> Array:
        return self.starts.searchsorted(indices, "right") - 1

    def samples(self, indices: Array, keys: Array | None) -> tuple[Array, Array]:
        """Each one's part, and its index in that. Without `keys`, none may be drawn."""
        parts = self.parts(indices)
        samples = (indices - self.starts[parts]) % self._sizes[parts]
        if keys is None and (rests := self._rests[parts]).any():
            raise PackError(
                f"part {parts[rests.argmax()]} of the Mixture gives other samples in each epoch, "
                "so they have no fixed order; split or sample the parts, or leave out weights and "
                "length"
            )
        if keys is not None and (drawn := indices >= self._first_drawn[parts]).any():
            stretches = samples[drawn] + self._offsets[parts[drawn]]
            ends = np.interp([stretches, stretches + 1], self._knots, self._firsts) + 1e-6
            (low, high), shares = ends.astype(np.int64), uniform(branch(keys[drawn], _PART_DRAW), 1)
            samples[drawn] = low + (shares[:, 0] * (high - low)).astype(np.int64)
        return parts, samples

    def rows(self, parts: Array, samples: Array) -> Array:
        """In the datasets under any subsets."""
        if not len(self._subset_rows):
            return samples
        chosen = self._subset_rows.take(self._subset_starts[parts] + samples, mode="clip")
        return np.where(self._is_subset[parts], chosen, samples)


def _shard_starts(part: MapDataset) -> Array:
    """Among a part's indices, if they are in the pack's order. The last is its length."""
    base = base_of(part)
    starts = store_of(base.pack).samples.starts
    if isinstance(part, Dataset):
        return starts
    rows = rows_in_base(part, np.arange(len(part)))
    ordered = isinstance(base, Dataset) and (np.diff(rows) >= 0).all()
    return rows.searchsorted(starts) if ordered else np.array([0, len(part)])
