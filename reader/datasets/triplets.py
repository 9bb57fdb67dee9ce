"""`TripletDataset`: random triplets, drawn by class."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from reader.arguments import MapDataset, checked_seed
from reader.batches.backend import Backend
from reader.batches.collation import Batch, Sample
from reader.batches.host import HostBackend
from reader.batches.memory import Memory
from reader.caching import cached
from reader.datasets.base import Request
from reader.datasets.dataset import Derived
from reader.datasets.routes import rows_in_base
from reader.datasets.shared import SharedArray
from reader.datasets.subsets import column_of, taken
from reader.errors import PackError
from reader.format.manifest import NO_LABEL, Field
from reader.kernels.draws import branch, uniform
from reader.ragged import axes_of

ROLES = ("anchor", "positive", "negative")
# The rows of a class index. The first three are in the order of the labels; ANCHORS lists, in the
# dataset's order, the places of the samples that have a positive, and then holds -1.
SAMPLE, CLASS_START, CLASS_SIZE, ANCHORS = range(4)


def class_index(dataset: MapDataset) -> np.ndarray:
    labels = column_of(dataset, "label")
    if not isinstance(labels, np.ndarray) or labels.ndim != 1:
        raise PackError("drawing by class needs one label for each sample")
    if labels.dtype.kind == "f" and not (labels == np.rint(labels)).all():
        raise PackError("drawing by class needs classes, but 'label' holds scores; bin them first")
    order = np.argsort(labels, kind="stable")
    order = order[labels[order] != NO_LABEL]
    _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    index = np.stack([order, starts.repeat(sizes), sizes.repeat(sizes), np.full(len(order), -1)])
    places = np.argsort(order)
    places = places[index[CLASS_SIZE, places] > 1]
    index[ANCHORS, : len(places)] = places
    return index


class TripletDataset(Derived):
    """For each sample whose class has another: that anchor, a random positive and a negative.

    A sample has `anchor`, `positive` and `negative`, each with `NAME_label` and `NAME_index` (into
    `dataset`). Draws are fresh at every read, unless `fixed_seed` freezes them for validation.
    """

    _file = ""

    def __init__(self, dataset: MapDataset, fixed_seed: int | None = None) -> None:
        super().__init__(dataset)
        self._field = self._only_image()
        self._fixed_seed = None if fixed_seed is None else checked_seed("fixed_seed", fixed_seed)
        self.transform = self._base.transform
        index = self._index.array
        self._count = int((index[ANCHORS] >= 0).sum())
        if not self._count:
            raise PackError("no triplet exists: no class has two samples, so there is no positive")
        if index[CLASS_SIZE, 0] == index.shape[1]:
            raise PackError(
                "no triplet exists: all samples have one label, so there is no negative"
            )

    @cached
    def _index(self) -> SharedArray:
        return SharedArray(partial(class_index, self.dataset), self._file)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_file": self._index.file()}

    def __len__(self) -> int:
        return self._count

    def column(self, name: str) -> Any:
        """One small field of the anchors."""
        index = self._index.array
        return taken(column_of(self.dataset, name), index[SAMPLE, index[ANCHORS, : self._count]])

    def __repr__(self) -> str:
        return f"TripletDataset: {len(self):,} anchors from\n{self.dataset!r}"

    def _stored(self) -> list[str]:
        return [self._field]

    @property
    def _returned(self) -> dict[str, Field]:
        field = self._base.fields[self._field]
        return {key: field for role in ROLES for key in self._picture_keys(role).values()}

    def _picture_keys(self, role: str) -> dict[str, str]:
        """For the image, or for each of its views, the key that it has in this role."""
        views = [outline.view for outline in self._base._outlines()]
        return {view or self._field: f"{role}_{view}" if view else role for view in views}

    def _draw(self, request: Request) -> Iterator[tuple[str, np.ndarray, Request]]:
        """Each role with its indices into `dataset`, and with what to ask of the base."""
        index, draws = self._index.array, uniform(request.keys, 2).T
        anchor = index[ANCHORS, request.indices]
        start, size = index[CLASS_START, anchor], index[CLASS_SIZE, anchor]
        positive = start + (draws[0] * (size - 1)).astype(np.int64)
        negative = (draws[1] * (index.shape[1] - size)).astype(np.int64)
        places = anchor, positive + (positive >= anchor), negative + size * (negative >= start)
        for number, (role, place) in enumerate(zip(ROLES, places, strict=True)):
            rows, keys = rows_in_base(self.dataset, index[SAMPLE, place]), request.keys
            yield role, index[SAMPLE, place], Request(rows, branch(keys, number), request.sampled)

    def _read(self, request: Request, memory: Memory) -> Batch:
        batch: Batch = {}
        for role, samples, inner in self._draw(request):
            read = self._base._read(inner, memory, [self._field, "label"])
            batch |= {key: read[name] for name, key in self._picture_keys(role).items()}
            batch |= {f"{role}_label": read["label"], f"{role}_index": samples}
        return batch

    def _plain_samples(self, request: Request, backend: Backend) -> Iterator[dict[str, Any]]:
        """The dataset's own transform sees each of the three as a sample of its own."""
        if self.transform is None:
            return super()._plain_samples(request, backend)
        uneven = [
            o.view or self._field for o in self._base._outlines() if not o.stacks(self._field)
        ]
        axes = axes_of(self._base.fields[self._field])
        ragged = {self._picture_keys(role)[name]: axes for role in ROLES for name in uneven}
        roles = []
        for role, samples, inner in self._draw(self._keyed(request)):
            labels = self._base._read(inner, Memory(), ["label"])["label"]
            small = HostBackend().finish({f"{role}_label": labels, f"{role}_index": samples})
            roles.append((role, self._base._samples(inner, backend), small))

        def triplet(i: int) -> dict[str, Any]:
            joined = Sample((), ragged)
            for role, read, small in roles:
                sample = next(read)
                joined |= {key: sample[name] for name, key in self._picture_keys(role).items()}
                joined |= {key: values[i] for key, values in small.items()}
            return joined

        return map(triplet, range(len(request.indices)))
