"""`split`, and looking through torch's `Subset`s."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from torch.utils.data import Subset

from reader.datasets.shared import SharedArray
from reader.errors import PackError
from reader.kernels.draws import key_of, permute
from reader.store.summary import Summarized


class Split(Summarized, Subset[Any]):
    """A `Subset` whose indices workers share, and which has its dataset's helpers."""

    def __init__(self, dataset: Any, indices: SharedArray) -> None:
        self.dataset, self._indices = dataset, indices

    @property
    def indices(self) -> np.ndarray:  # type: ignore[override]
        return self._indices.array

    def __repr__(self) -> str:
        return f"Split: {len(self):,} samples of\n{self.dataset!r}"

    def __getattr__(self, name: str) -> Any:
        if name not in ("pack", "classes", "fields", "denormalize"):
            raise AttributeError(name)
        return getattr(self.dataset, name)

    def column(self, name: str) -> Any:
        """One small field for the samples of this split."""
        return column_of(self, name)


class Through:
    """The dataset that lies under any `Subset`s, and the way from their indices to its own."""

    def __init__(self, dataset: Any) -> None:
        self.subsets = []
        while type(dataset) in (Subset, Split):
            self.subsets.append(dataset)
            dataset = dataset.dataset
        self.dataset = dataset

    def __call__(self, indices: np.ndarray) -> np.ndarray:
        for subset in self.subsets:
            chosen = subset.indices
            if isinstance(chosen, np.ndarray):
                indices = chosen[indices]
            else:
                indices = np.array([int(chosen[index]) for index in indices.tolist()])
        return indices.astype(np.int64) % len(self.dataset) if self.subsets else indices


def column_of(dataset: Any, name: str) -> Any:
    through = Through(dataset)
    if not hasattr(through.dataset, "column"):
        raise PackError(f"{type(through.dataset).__name__} has no columns; use a reader.Dataset")
    values = through.dataset.column(name)
    if through.dataset is dataset:
        return values
    return taken(values, through(np.arange(len(dataset))))


def taken(values: Any, rows: np.ndarray) -> Any:
    """Some rows of a column, which is an array or a list."""
    return values[rows] if isinstance(values, np.ndarray) else [values[row] for row in rows]


def split(
    dataset: Any, fractions: Sequence[float], by: str | None = None, seed: int = 0
) -> list[Split]:
    """Divide a dataset at random. `fractions` sum to 1, or are counts that sum to its length.

    With `by`, the samples that share a value of that field stay on one side, and the sizes come as
    near to the fractions as whole groups allow.
    """
    if isinstance(fractions, int | float):
        raise TypeError(f"fractions is a list such as [0.8, 0.2], not {fractions}")
    total = sum(fractions)
    if min(fractions, default=-1) < 0 or not (math.isclose(total, 1) or total == len(dataset)):
        raise ValueError(f"fractions must sum to 1 or to {len(dataset)}, got {list(fractions)}")
    assign = partial(_sides, dataset, [fraction / total for fraction in fractions], by, seed)
    sides = assign()
    return [
        Split(dataset, SharedArray(partial(_members, assign, side), np.flatnonzero(sides == side)))
        for side in range(len(fractions))
    ]


def _members(assign: Any, side: int) -> np.ndarray:
    return np.flatnonzero(assign() == side)


def _sides(dataset: Any, shares: list[float], by: str | None, seed: int) -> np.ndarray:
    groups = np.arange(len(dataset))
    if by is not None:
        values = column_of(dataset, by)
        if np.ndim(values[0]):
            raise PackError(f"{by!r} has several values a sample, so it cannot group them")
        groups = np.unique(values, return_inverse=True)[1]
    count, wanted = int(groups.max()) + 1, np.flatnonzero(shares)
    if count < len(wanted):
        raise PackError(f"{count} {by or 'sample'}(s) cannot be split {len(wanted)} ways")
    places = permute(np.arange(count, dtype=np.int64), count, key_of("split", seed))[groups]
    filled = np.bincount(places).cumsum()
    cuts = [0]
    for number, goal in enumerate(np.cumsum(np.take(shares, wanted))[:-1] * len(groups), 1):
        nearest = int(np.abs(filled - goal).argmin()) + 1
        cuts.append(min(max(nearest, cuts[-1] + 1), count - len(wanted) + number))
    return wanted[np.searchsorted(cuts, places, "right") - 1]
