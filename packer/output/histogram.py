"""How often each value occurs, in a form that shards can add up."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

_WHOLE_BINS, _OTHER_BINS = 1 << 16, 1 << 13


class Histogram(Struct, frozen=True):
    """Exact for up to 65,536 whole numbers or 8,192 others. Beyond that, near values are joined."""

    values: bytes = b""  # little-endian float64, rising; each is the mean of those that it joins
    counts: bytes = b""  # the same type

    @classmethod
    def of(cls, values: np.ndarray) -> "Histogram":
        return cls._bounded(*np.unique(values[np.isfinite(values)], return_counts=True))

    @classmethod
    def _bounded(cls, values: np.ndarray, counts: np.ndarray) -> "Histogram":
        values, counts = values.astype("<f8"), counts.astype("<f8")
        most = _WHOLE_BINS if (values == np.rint(values)).all() else _OTHER_BINS
        # Bins are floats with fewer bits, so they are as fine for 0.001 as for 1,000.
        bins, dropped = values.view("<i8"), 24
        while np.count_nonzero(bins[1:] != bins[:-1]) >= most:
            bins, dropped = values.view("<i8") >> dropped, dropped + 1
        if len(starts := np.flatnonzero(np.r_[True, bins[1:] != bins[:-1]])) < len(values):
            joined = np.add.reduceat(counts, starts)
            values, counts = np.add.reduceat(values * counts, starts) / joined, joined
        return cls(values.tobytes(), counts.tobytes())

    def __add__(self, other: "Histogram") -> "Histogram":
        both = Histogram(self.values + other.values, self.counts + other.counts)
        values, counts = both._arrays()
        values, places = np.unique(values, return_inverse=True)
        return self._bounded(values, np.bincount(places, counts))

    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return np.frombuffer(self.values, "<f8"), np.frombuffer(self.counts, "<f8")

    def zscore(self, percentiles: Sequence[float]) -> tuple[float, ...]:
        """Mean and std after clipping; with percentiles, also their values, as NumPy has them."""
        values, counts = self._arrays()
        ends, ranks = counts.cumsum(), (counts.sum() - 1) * np.array(percentiles) / 100
        below, above = (values[ends.searchsorted(f(ranks), "right")] for f in (np.floor, np.ceil))
        clip = below + (above - below) * (ranks % 1)
        values = values.clip(*clip) if len(clip) else values
        if values[0] == values[-1]:
            return float(values[0]), 1.0, *clip.tolist()
        mean = (values * counts).sum() / ends[-1]
        variance = ((values - mean) ** 2 * counts).sum() / ends[-1]
        return float(mean), float(np.sqrt(variance)), *clip.tolist()
