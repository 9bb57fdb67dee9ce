"""Where an index leads: through torch's `Subset`s and `ConcatDataset`s to a dataset and its row."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xxhash
from torch.utils.data import ConcatDataset, Subset

from reader.batches.backend import Backend
from reader.datasets.base import BatchReader, Origin, Request
from reader.datasets.indexing import SizedBatch, through_getitem
from reader.store.pack import Pack, checked_index

Array = np.ndarray


class CheckedSubset(Subset[Any]):
    """Over a pack's samples, it refuses a wrong index in the same words as they do."""

    def __getitem__(self, index: Any) -> Any:
        ours = isinstance(base_of(self), BatchReader)
        return super().__getitem__(checked_index(index, len(self)) if ours else index)

    def __getitems__(self, indices: list[int]) -> Any:
        if isinstance(indices, SizedBatch) and isinstance(base := base_of(self), BatchReader):
            rows = rows_in_base(self, np.array(indices[:]))
            return base.__getitems__(SizedBatch(rows.tolist(), indices.size))
        return super().__getitems__(indices)


class Foreign(BatchReader):
    """Any other map-style dataset, in the form of ours."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __repr__(self) -> str:
        return repr(self.dataset)

    @property
    def _overridden(self) -> bool:
        return True

    @property
    def _fingerprint(self) -> object:
        return self.dataset.pack_id if isinstance(self.dataset, Pack) else None

    def _origins(self, indices: Array, roughly: bool = False) -> list[Origin]:
        packed = isinstance(self.dataset, Pack)
        return [Origin(self.dataset, indices, np.arange(len(indices)))] if packed else []

    def _samples(self, request: Request, backend: Backend) -> Iterator[Any]:
        return through_getitem(self.dataset, request.indices.tolist(), None)


class Route(NamedTuple):
    """The samples at `places` of a batch are `rows` of `dataset`."""

    dataset: BatchReader
    rows: Array
    places: Array


def _acts_as(dataset: Any, *kinds: type[Any]) -> bool:
    """A subclass with a `__getitem__` of its own is a dataset like any other."""
    return getattr(type(dataset), "__getitem__", None) in [kind.__getitem__ for kind in kinds]


def base_of(dataset: Any) -> Any:
    """The dataset under any subsets."""
    return base_of(dataset.dataset) if _acts_as(dataset, Subset, CheckedSubset) else dataset


def as_ours(dataset: Any) -> BatchReader:
    return dataset if isinstance(dataset, BatchReader) else Foreign(dataset)


def rows_in_base(dataset: Any, indices: Array) -> Array:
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


def routes(dataset: Any, indices: Array, places: Array | None = None) -> Iterator[Route]:
    """One for each dataset that has some of the indices."""
    rows, base = rows_in_base(dataset, indices), base_of(dataset)
    places = np.arange(len(rows)) if places is None else places
    if not _acts_as(base, ConcatDataset):
        yield Route(as_ours(base), rows, places)
        return
    starts = np.array([0, *base.cumulative_sizes])
    parts = starts.searchsorted(rows, "right") - 1
    for part in np.unique(parts).tolist():
        chosen = parts == part
        yield from routes(base.datasets[part], rows[chosen] - starts[part], places[chosen])


def parts_of(dataset: Any) -> list[BatchReader]:
    """All datasets under any subsets and concatenations."""
    base = base_of(dataset)
    if not _acts_as(base, ConcatDataset):
        return [as_ours(base)]
    return [part for inner in base.datasets for part in parts_of(inner)]


def origins(dataset: Any, indices: Array | None = None, roughly: bool = False) -> list[Origin]:
    """Where the samples are stored. Those with no one place in a pack are in no origin."""
    return [
        origin._replace(places=places[origin.places])
        for base, rows, places in routes(dataset, _or_all(indices, dataset))
        for origin in base._origins(rows, roughly)
    ]


def all_origins(dataset: Any, asker: str, roughly: bool = False) -> list[Origin]:
    found = origins(dataset, roughly=roughly)
    if sum(len(origin.rows) for origin in found) < len(dataset):
        raise TypeError(
            f"{asker} takes a reader.Dataset, or a split or a Mixture of such, not {dataset!r}"
        )
    return found


def _or_all(indices: Array | None, dataset: Any) -> Array:
    return np.arange(len(dataset)) if indices is None else indices


def fingerprint(dataset: Any) -> str:
    """Tells data of one length apart, by the packs and rows behind a few of the indices."""
    probes = np.linspace(0, len(dataset) - 1, min(len(dataset), 64)).astype(np.int64)
    found = [(base._fingerprint, rows.tolist()) for base, rows, _ in routes(dataset, probes)]
    return xxhash.xxh3_64_hexdigest(repr(found).encode())


def rows_hash(dataset: Any) -> str:
    """Tells any two choices of rows apart, also within the datasets that it is made from."""
    digest = xxhash.xxh3_64()
    for base, rows, places in routes(dataset, np.arange(len(dataset))) if _wraps(dataset) else ():
        if not np.array_equal(rows, places) or len(rows) != len(base):
            digest.update(np.stack([rows, places]).tobytes())
    for base in parts_of(dataset):
        digest.update(" ".join(map(rows_hash, base._inner)).encode())
    return digest.hexdigest()


def _wraps(dataset: Any) -> bool:
    return _acts_as(dataset, Subset, CheckedSubset, ConcatDataset)
