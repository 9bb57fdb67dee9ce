"""Samplers: batches of a few classes each, batches of pictures of like shape, and repeats."""

from collections.abc import Iterator
from typing import ClassVar, TypeVar

import numpy as np
from torch.utils.data import Sampler

from reader.arguments import MapDataset, check_dataset, checked_seed, whole_number
from reader.datasets.routes import all_origins
from reader.datasets.triplets import CLASS_SIZE, CLASS_START, SAMPLE, class_index
from reader.errors import PackError
from reader.kernels.draws import key_of, permute
from reader.loading.ranks import placement
from reader.store.pack import store_of

T = TypeVar("T")
_POOL_BATCHES = 16


class SeededSampler(Sampler[T]):
    """Its order follows from the seed, the epoch and the rank. Each pass is the next epoch."""

    _settings: ClassVar[tuple[str, ...]]  # the attributes that a resumed run must have too

    def __init__(self, seed: int) -> None:
        self.seed = checked_seed("seed", seed)
        self._rank, self.num_replicas = placement(None, None)
        self.epoch = self._next = 0  # by `epoch`, a `Loader` sees that the caller has set it

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch that the next pass gives."""
        self.epoch = self._next = epoch

    def __iter__(self) -> Iterator[T]:
        epoch, self._next = self._next, self._next + 1
        yield from self._indices(epoch)

    def _indices(self, epoch: int) -> Iterator[T]:
        raise NotImplementedError


class RepeatSampler(SeededSampler[int]):
    """DeiT's repeated augmentation: each chosen sample comes `repeats` times, with other draws.

    An epoch is as long as `dataset`, so it shows one in `repeats` of the samples, chosen anew in
    each pass. The repeats follow each other, and are dealt out to the ranks in turn. Pass it to a
    loader over the same `dataset` as `sampler`. `seed` fixes the order.
    """

    _settings = ("seed", "repeats")

    def __init__(self, dataset: MapDataset, repeats: int = 3, seed: int = 0) -> None:
        super().__init__(seed)
        check_dataset("RepeatSampler", dataset)
        self.repeats, self._size = whole_number("repeats", repeats, 1), len(dataset)

    def __len__(self) -> int:
        return -(-self._size // self.num_replicas)

    def _indices(self, epoch: int) -> Iterator[int]:
        places = np.arange(len(self)) * self.num_replicas + self._rank
        order = shuffled(self._size, key_of("repeats", self.seed, epoch))
        return iter(order.take(places // self.repeats, mode="wrap").tolist())


class ClassBalancedSampler(Sampler[list[int]]):
    """A batch sampler: `classes` random classes a batch, with `samples` random samples of each.

    A class with too few samples repeats some; a class of one is left out, unless `samples` is 1. An
    epoch has `batches` batches: by default, as many samples over all ranks as the dataset has. Each
    pass is the next epoch, and each rank draws its own. Pass it to a loader over the same `dataset`
    as `batch_sampler`. `seed` fixes the draws.
    """

    def __init__(
        self,
        dataset: MapDataset,
        classes: int,
        samples: int,
        *,
        batches: int | None = None,
        seed: int = 0,
    ) -> None:
        classes, samples = whole_number("classes", classes, 1), whole_number("samples", samples, 1)
        batches = None if batches is None else whole_number("batches", batches, 1)
        self.classes, self.samples, self.seed = classes, samples, checked_seed("seed", seed)
        self._index = index = class_index(dataset)
        starts = np.unique(index[CLASS_START])
        self._starts = starts[index[CLASS_SIZE, starts] >= min(samples, 2)]
        if len(self._starts) < classes:
            raise PackError(
                f"a batch needs {classes} classes, but {len(self._starts)} can give pairs"
            )
        self._rank, self.num_replicas = placement(None, None)
        self._batches = batches or max(len(dataset) // (classes * samples * self.num_replicas), 1)
        self._epoch = 0

    def __len__(self) -> int:
        return self._batches

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch that the next pass gives."""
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


class AspectRatioSampler(Sampler[list[int]]):
    """A batch sampler that puts pictures of like shape together, so that padding stays small.

    Each pass is the next epoch, and has every sample once. The batches are dealt out to the ranks;
    so that all take equally many steps, up to one batch for each other rank comes twice. Pass it to
    a loader over the same `dataset` as `batch_sampler`. `batch_size` is per rank, and `seed` fixes
    the order.
    """

    def __init__(self, dataset: MapDataset, batch_size: int, seed: int = 0) -> None:
        check_dataset("AspectRatioSampler", dataset)
        batch_size = whole_number("batch_size", batch_size, 1)
        self.batch_size, self.seed, self._epoch = batch_size, checked_seed("seed", seed), 0
        self._rank, self.num_replicas = placement(None, None)
        heights, widths = picture_sizes(dataset, "AspectRatioSampler").T
        self._ratios = (widths / heights).astype(np.float32)

    def __len__(self) -> int:
        return -(-len(self._ratios) // (self.batch_size * self.num_replicas))

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch that the next pass gives."""
        self._epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        """Sorts within random pools, not the whole set, so that a sample's company changes."""
        epoch, self._epoch = self._epoch, self._epoch + 1
        size, count = self.batch_size, -(-len(self._ratios) // self.batch_size)
        samples = np.arange(len(self._ratios), dtype=np.int64)
        order = shuffled(len(samples), key_of("shapes", self.seed, epoch))
        pools = samples // size * max(count // _POOL_BATCHES, 1) // max(count, 1)
        order = order[np.lexsort([self._ratios[order], pools])]
        places = np.arange(len(self), dtype=np.int64) * self.num_replicas + self._rank
        places %= max(count, 1)
        for batch in permute(places, count, key_of("batches", self.seed, epoch)).tolist():
            yield order[batch * size : (batch + 1) * size].tolist()


def shuffled(count: int, key: np.uint64) -> np.ndarray:
    return permute(np.arange(count, dtype=np.int64), count, key)


def picture_sizes(dataset: MapDataset, asker: str) -> np.ndarray:
    """The stored height and width of each sample."""
    sizes = np.empty((len(dataset), 2), np.int64)
    for pack, rows, places in all_origins(dataset, asker):
        store = store_of(pack)
        if store.manifest.grid is None:
            raise PackError(f"{asker} needs pictures, and {store.path} has none")
        sizes[places] = store.picture_column(store.manifest.grid, "extent")[rows, -2:]
    return sizes
