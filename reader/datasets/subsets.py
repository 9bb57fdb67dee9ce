"""`split` and `select`, and the parts that they make."""

import math
import operator
import warnings
from collections.abc import Iterator, Sequence, Set
from functools import partial
from typing import Any

import numpy as np
import torch

from reader.arguments import check_dataset, check_seed
from reader.caching import cached
from reader.datasets.base import checked_indices
from reader.datasets.routes import CheckedSubset, base_of, rows_in_base
from reader.datasets.shared import SharedArray
from reader.errors import PackError
from reader.kernels.draws import key_of, permute
from reader.pickles import Pickled, public
from reader.store.summary import Summarized

Rule = tuple[list[float], str | None, int, int] | np.ndarray  # shares, by, seed and side; or rows


class Split(Summarized, Pickled, CheckedSubset):
    """A `Subset` whose indices workers share, and which has its dataset's helpers."""

    _file = ""

    def __init__(self, dataset: Any, rule: Rule, indices: np.ndarray) -> None:
        self.dataset, self._rule = dataset, rule
        self._shared.array = indices

    @cached
    def _shared(self) -> SharedArray:
        return SharedArray(partial(_members, self.dataset, self._rule), self._file)

    def __reduce__(self) -> tuple[Any, ...]:
        """This class is not public, so the pickle has `split` make one, and then fills that."""
        state = self.__getstate__() | {"_file": "" if self._selected else self._shared.file()}
        return operator.getitem, (_AnySplit(), 0), state

    @property
    def _selected(self) -> bool:
        return isinstance(self._rule, np.ndarray)

    def __copy__(self) -> "Split":
        return Split(self.dataset, self._rule, self.indices)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).clear()
        super().__setstate__(state)

    @property
    def indices(self) -> np.ndarray:  # type: ignore[override]
        return self._shared.array

    def __repr__(self) -> str:
        return f"Split: {len(self):,} samples of\n{self.dataset!r}"

    def __getattr__(self, name: str) -> Any:
        if name not in ("pack", "classes", "fields", "denormalize"):
            raise AttributeError(name)
        return getattr(self.dataset, name)

    def column(self, name: str) -> Any:
        """One small field for the samples of this split."""
        return column_of(self, name)

    def select(self, rows: Any) -> "Split":
        """Some samples, given by their indices or by a boolean for each. An index may repeat."""
        return selection(self, rows)

    def augmented(self, steps: Any) -> "Split":
        """The same samples, with these steps in place of its dataset's."""
        if not hasattr(self.dataset, "augmented"):
            raise PackError(f"{type(self.dataset).__name__} takes no steps; split a reader.Dataset")
        return Split(self.dataset.augmented(steps), self._rule, self.indices)


class _AnySplit:
    def __reduce__(self) -> tuple[Any, ...]:
        return split, ([None], [1])


def selection(dataset: Any, rows: Any) -> Split:
    size = len(dataset)
    chosen = np.array(range(size)[rows] if isinstance(rows, slice) else _listed(rows))
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iub"):
        raise TypeError(
            "select takes a list of whole numbers, or a boolean for each sample; "
            f"got {chosen.dtype} of shape {chosen.shape}"
        )
    if chosen.dtype.kind == "b":
        if len(chosen) != size:
            raise ValueError(f"select got {len(chosen):,} booleans for {size:,} samples")
        chosen = np.flatnonzero(chosen)
    indices = checked_indices(chosen, size) if chosen.size else chosen.astype(np.int64)
    return Split(dataset, indices, indices)


def _listed(rows: Any) -> Any:
    if isinstance(rows, torch.Tensor):
        return rows.cpu().numpy()
    if isinstance(rows, Set):
        return sorted(rows)
    return list(rows) if isinstance(rows, Iterator) else rows


def column_of(dataset: Any, name: str) -> Any:
    base = base_of(dataset)
    if not hasattr(base, "column"):
        raise PackError(f"{type(base).__name__} has no columns; use a reader.Dataset")
    if base is dataset:
        return base.column(name)
    return taken(base.column(name), rows_in_base(dataset, np.arange(len(dataset))))


def taken(values: Any, rows: np.ndarray) -> Any:
    """Some rows of a column, which is an array or a list."""
    return values[rows] if isinstance(values, np.ndarray) else [values[row] for row in rows]


@public
def split(
    dataset: Any, fractions: Sequence[float], by: str | None = None, seed: int = 0
) -> list[Split]:
    """Divide a `dataset` at random into a list of parts. The same `seed` gives the same parts.

    `fractions` sum to 1, or are counts that sum to its length. With `by`, the samples that share a
    value of that field stay on one side, and the sizes come as near to the fractions as whole
    groups allow. A part is a torch `Subset` that also has `augmented`, `select`, `column` and
    `classes`.
    """
    check_dataset("split", dataset)
    check_seed("seed", seed)
    try:
        total = sum(fractions)
    except TypeError:
        raise TypeError(f"fractions is a list such as [0.8, 0.2], not {fractions!r}") from None
    if not len(dataset):
        raise PackError("the dataset is empty, so there is nothing to split")
    if min(fractions, default=-1) < 0 or not (math.isclose(total, 1) or total == len(dataset)):
        raise ValueError(f"fractions must sum to 1 or to {len(dataset)}, got {list(fractions)}")
    if getattr(base := base_of(dataset), "_shares_pictures", False):
        kind = type(base).__name__
        warnings.warn(
            f"the parts of this {kind} share pictures; split the Dataset first, and make a {kind} "
            "of each part",
            stacklevel=2,
        )
    elif by is None and isinstance(dataset, Split) and _repeats(dataset):
        warnings.warn("the parts share pictures, since rows repeat; split first", stacklevel=2)
    shares = [float(fraction / total) for fraction in fractions]
    sides = _sides(dataset, shares, by, seed)
    return [
        Split(dataset, (shares, by, seed, side), np.flatnonzero(sides == side))
        for side in range(len(fractions))
    ]


def _repeats(part: Split) -> bool:
    return part._selected and len(np.unique(part.indices)) < len(part)


def _members(dataset: Any, rule: Rule) -> np.ndarray:
    if isinstance(rule, np.ndarray):
        return rule
    return np.flatnonzero(_sides(dataset, *rule[:3]) == rule[3])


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
