"""The parts that `split` and `select` make."""

from collections.abc import Callable, Iterator, Set
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset

from reader.caching import Pickled, cached
from reader.datasets.base import checked_indices
from reader.datasets.routes import CheckedSubset, as_ours, base_of, rows_in_base
from reader.datasets.shared import SharedArray
from reader.errors import PackError
from reader.store.summary import Summarized


class Split(Summarized, Pickled, CheckedSubset):
    """A `Subset` whose indices workers share, and which has its dataset's helpers."""

    _file = ""

    def __init__(
        self, dataset: Any, indices: np.ndarray, rule: Callable[[], np.ndarray], splits: int = 0
    ) -> None:
        """`rule` gives the indices again, where a pickle outlives their file. `splits` is how
        many calls of `split` led to them."""
        self.dataset, self._rule, self._splits = dataset, rule, splits
        self._shared.array = indices

    @cached
    def _shared(self) -> SharedArray:
        return SharedArray(self._rule, self._file)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_file": self._shared.file()}

    def __copy__(self) -> "Split":
        return Split(self.dataset, self.indices, self._rule, self._splits)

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
        return Split(self.dataset.augmented(steps), self.indices, self._rule, self._splits)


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
    return Split(dataset, indices, partial(np.asarray, indices))


def splits_behind(dataset: Any) -> int:
    """How many calls of `split` led to these samples."""
    if isinstance(dataset, Subset):
        splits = dataset._splits if isinstance(dataset, Split) else 0
        return splits or splits_behind(dataset.dataset)
    inner = dataset.datasets if isinstance(dataset, ConcatDataset) else as_ours(dataset)._inner
    return max(map(splits_behind, inner), default=0)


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
