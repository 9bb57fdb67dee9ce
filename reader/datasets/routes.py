"""Where an index leads: through torch's `Subset`s and `ConcatDataset`s to a dataset and its row."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xxhash
from torch.utils.data import ConcatDataset, Subset

from reader.store.pack import checked_index


class CheckedSubset(Subset[Any]):
    """Over a pack's samples, it refuses a wrong index in the same words as they do."""

    def __getitem__(self, index: Any) -> Any:
        ours = hasattr(base_of(self), "_fingerprint")
        return super().__getitem__(checked_index(index, len(self)) if ours else index)


class Route(NamedTuple):
    """The samples at `places` of a batch are `rows` of `dataset`."""

    dataset: Any
    rows: np.ndarray
    places: np.ndarray


def _acts_as(dataset: Any, *kinds: type[Any]) -> bool:
    return getattr(type(dataset), "__getitem__", None) in [kind.__getitem__ for kind in kinds]


def base_of(dataset: Any) -> Any:
    """The dataset under any subsets."""
    return base_of(dataset.dataset) if _acts_as(dataset, Subset, CheckedSubset) else dataset


def rows_in_base(dataset: Any, indices: np.ndarray) -> np.ndarray:
    while _acts_as(dataset, Subset, CheckedSubset):
        chosen, dataset = dataset.indices, dataset.dataset
        if len(chosen) and "bool" in str(getattr(chosen[0], "dtype", type(chosen[0]))):
            raise TypeError("a Subset takes indices, not a mask; pass np.flatnonzero(mask)")
        if isinstance(chosen, np.ndarray):
            indices = chosen[indices]
        else:
            indices = np.array([int(chosen[index]) for index in indices.tolist()])
        if len(indices) and not -len(dataset) <= indices.min() <= indices.max() < len(dataset):
            raise IndexError(f"a Subset's indices go beyond the {len(dataset):,} samples under it")
        indices = indices.astype(np.int64) % len(dataset)
    return indices


def routes(dataset: Any, indices: np.ndarray, places: np.ndarray | None = None) -> Iterator[Route]:
    """One for each dataset that has some of the indices."""
    rows, base = rows_in_base(dataset, indices), base_of(dataset)
    places = np.arange(len(rows)) if places is None else places
    if not _acts_as(base, ConcatDataset):
        yield Route(base, rows, places)
        return
    starts = np.array([0, *base.cumulative_sizes])
    parts = starts.searchsorted(rows, "right") - 1
    for part in np.unique(parts).tolist():
        chosen = parts == part
        yield from routes(base.datasets[part], rows[chosen] - starts[part], places[chosen])


def parts_of(dataset: Any) -> list[Any]:
    """All datasets under any subsets and concatenations."""
    base = base_of(dataset)
    if not _acts_as(base, ConcatDataset):
        return [base]
    return [part for own in base.datasets for part in parts_of(own)]


def fingerprint(dataset: Any) -> str:
    """Tells data of one length apart, by the packs and rows behind a few of the indices."""
    probes = np.linspace(0, len(dataset) - 1, min(len(dataset), 64)).astype(np.int64)
    found = [
        (getattr(base, "_fingerprint", getattr(base, "pack_id", None)), rows.tolist())
        for base, rows, _ in routes(dataset, probes)
    ]
    return xxhash.xxh3_64_hexdigest(repr(found).encode())
