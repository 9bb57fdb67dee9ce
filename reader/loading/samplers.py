"""Batch samplers: batches of a few classes each, and batches of pictures of like shape."""

from collections.abc import Iterator

import numpy as np
from torch.utils.data import Sampler

from reader.arguments import MapDataset, check_dataset, checked_seed, whole_number
from reader.datasets.routes import all_origins
from reader.datasets.triplets import CLASS_SIZE, CLASS_START, SAMPLE, class_index
from reader.errors import PackError
from reader.kernels.draws import key_of, permute
from reader.loading.ranks import placement
from reader.store.pack import store_of

_POOL_BATCHES = 16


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
        self._rank, ranks = placement(None, None)
        self._batches = batches or max(len(dataset) // (classes * samples * ranks), 1)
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
        self._rank, self._ranks = placement(None, None)
        self._ratios = np.empty(len(dataset), np.float32)
        for pack, rows, places in all_origins(dataset, "AspectRatioSampler"):
            store = store_of(pack)
            if store.manifest.grid is None:
                raise PackError(f"AspectRatioSampler needs pictures, and {store.path} has none")
            sizes = store.picture_column(store.manifest.grid, "extent")[rows, 2:]
            self._ratios[places] = sizes[:, -1] / sizes[:, -2]

    def __len__(self) -> int:
        return -(-len(self._ratios) // (self.batch_size * self._ranks))

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch that the next pass gives."""
        self._epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        """Sorts within random pools, not the whole set, so that a sample's company changes."""
        epoch, self._epoch = self._epoch, self._epoch + 1
        size, count = self.batch_size, -(-len(self._ratios) // self.batch_size)
        samples = np.arange(len(self._ratios), dtype=np.int64)
        order = permute(samples, len(samples), key_of("shapes", self.seed, epoch))
        pools = samples // size * max(count // _POOL_BATCHES, 1) // max(count, 1)
        order = order[np.lexsort([self._ratios[order], pools])]
        places = (np.arange(len(self), dtype=np.int64) * self._ranks + self._rank) % max(count, 1)
        for batch in permute(places, count, key_of("batches", self.seed, epoch)).tolist():
            yield order[batch * size : (batch + 1) * size].tolist()
