"""Drawing by class: random triplets, and batches of P classes with K samples each."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from torch.utils.data import Sampler

from reader.batches.collation import Batch, Sample
from reader.batches.ragged import PIXEL_AXES
from reader.batches.target import Target
from reader.datasets.base import BatchReader
from reader.datasets.dataset import under
from reader.datasets.shared import SharedArray
from reader.datasets.subsets import column_of, taken
from reader.errors import PackError
from reader.kernels.draws import branch, key_of, permute, uniform
from reader.machine import placement

ROLES = ("anchor", "positive", "negative")
# The rows of a class index. The first three are in the order of the labels; ANCHORS lists, in the
# dataset's order, the places of the samples that have a positive, and then holds -1.
SAMPLE, CLASS_START, CLASS_SIZE, ANCHORS = range(4)


def _class_index(dataset: Any) -> np.ndarray:
    labels = column_of(dataset, "label")
    if not isinstance(labels, np.ndarray) or labels.ndim != 1:
        raise PackError("drawing by class needs one label for each sample")
    order = np.argsort(labels, kind="stable")
    _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    index = np.stack([order, starts.repeat(sizes), sizes.repeat(sizes), np.full(len(order), -1)])
    places = np.argsort(order)
    places = places[index[CLASS_SIZE, places] > 1]
    index[ANCHORS, : len(places)] = places
    return index


class TripletDataset(BatchReader):
    """For each sample whose class has another: that anchor, a random positive and a negative.

    A sample has `anchor`, `positive` and `negative`, each with `NAME_label` and `NAME_index` (into
    `dataset`). Draws are fresh at every read, unless `fixed_seed` freezes them for validation.
    """

    _random = True
    _images = ROLES

    def __init__(self, dataset: Any, fixed_seed: int | None = None) -> None:
        self.dataset, self._fixed_seed = dataset, fixed_seed
        self._base, self._through, self._field = under(dataset, "TripletDataset")
        self.pack, self.transform = self._base.pack, self._base.transform
        self._index = SharedArray(partial(_class_index, dataset))
        index = self._index.array
        self._count = int((index[ANCHORS] >= 0).sum())
        if not self._count:
            raise PackError("no triplet exists: no class has two samples, so there is no positive")
        if index[CLASS_SIZE, 0] == len(dataset):
            raise PackError(
                "no triplet exists: all samples have one label, so there is no negative"
            )

    def __len__(self) -> int:
        return self._count

    def column(self, name: str) -> Any:
        """One small field of the anchors."""
        index = self._index.array
        return taken(column_of(self.dataset, name), index[SAMPLE, index[ANCHORS, : self._count]])

    def __repr__(self) -> str:
        return f"TripletDataset: {len(self):,} anchors from\n{self.dataset!r}"

    def _stored(self) -> list[str]:
        return [self._field, "label"]

    def _draw(self, indices: np.ndarray, keys: np.ndarray) -> Iterator[tuple[str, Any, Any]]:
        """Each role with its samples, and the keys for their crops."""
        index, draws = self._index.array, uniform(keys, 2).T
        anchor = index[ANCHORS, indices]
        start, size = index[CLASS_START, anchor], index[CLASS_SIZE, anchor]
        positive = start + (draws[0] * (size - 1)).astype(np.int64)
        negative = (draws[1] * (index.shape[1] - size)).astype(np.int64)
        places = anchor, positive + (positive >= anchor), negative + size * (negative >= start)
        for number, (role, place) in enumerate(zip(ROLES, places, strict=True)):
            yield role, index[SAMPLE, place], branch(keys, number)

    def _read(self, indices: np.ndarray, keys: np.ndarray, target: Target) -> Batch:
        batch, stacked = {}, self._base._stacks(self._field)
        for role, samples, own_keys in self._draw(indices, keys):
            reading = self._base._reading(self._through(samples), own_keys)
            batch[role] = reading.pixels(self._field, stacked, target)
            batch[f"{role}_label"] = reading.annotation("label", target)
            batch[f"{role}_index"] = samples
        return batch

    def _sample(self, index: int, key: Any = None, target: Target | None = None) -> dict[str, Any]:
        """The dataset's own transform sees each of the three as a sample of its own."""
        if self.transform is None:
            return super()._sample(index, key, target)
        indices, sample = np.array([index], np.int64), {}
        for role, samples, own_keys in self._draw(indices, self._keys(indices, key)):
            rows = self._through(samples)
            sample[role] = self._base._sample(int(rows[0]), own_keys, target)[self._field]
            label = self._base._reading(rows, own_keys).annotation("label", Target())
            sample |= Target().finish(
                {f"{role}_label": label[0, ...], f"{role}_index": samples[0, ...]}
            )
        ragged = () if self._base._stacks(self._field) else ROLES
        return Sample(sample, dict.fromkeys(ragged, PIXEL_AXES))


class ClassBalancedSampler(Sampler[list[int]]):
    """A batch sampler: `classes` random classes a batch, with `samples` random samples of each.

    A class with too few samples repeats some; a class of one is left out, unless `samples` is 1.
    An epoch has `batches` batches: by default, as many samples over all ranks as the dataset has.
    Each pass is the next epoch, and each rank draws its own.
    """

    def __init__(
        self, dataset: Any, classes: int, samples: int, *, batches: int | None = None, seed: int = 0
    ) -> None:
        if classes < 1 or samples < 1 or (batches is not None and batches < 1):
            raise ValueError("classes, samples and batches must each be at least 1")
        self.classes, self.samples, self.seed = classes, samples, seed
        self._index = index = _class_index(dataset)
        starts = np.unique(index[CLASS_START])
        self._starts = starts[index[CLASS_SIZE, starts] >= min(samples, 2)]
        if len(self._starts) < classes:
            raise PackError(
                f"a batch needs {classes} classes, but {len(self._starts)} can give pairs"
            )
        self._rank, ranks = placement(None, None)
        self._batches = batches or max(len(dataset) // (classes * samples * ranks), 1)
        self._epoch = 0

    def __len__(self) -> int:
        return self._batches

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        epoch, self._epoch = self._epoch, self._epoch + 1
        slots, picks = (
            np.arange(self.classes, dtype=np.int64),
            np.arange(self.samples, dtype=np.int64),
        )
        for number in range(self._batches):
            key = key_of("classes", self.seed, epoch, self._rank, number)
            batch: list[int] = []
            for start in self._starts[permute(slots, len(self._starts), key)].tolist():
                size = self._index[CLASS_SIZE, start]
                places = start + permute(picks % size, size, key_of(key, start))
                batch += self._index[SAMPLE, places].tolist()
            yield batch
