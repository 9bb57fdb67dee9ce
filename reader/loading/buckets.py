"""`BucketSampler`: batches of one size each, for pictures of many shapes."""

from collections.abc import Iterable, Iterator

import numpy as np

from reader.arguments import MapDataset, check_dataset, whole_number
from reader.augment.step import Size, size_pair
from reader.datasets.covering import covering
from reader.datasets.indexing import SizedBatch
from reader.datasets.routes import parts_of
from reader.errors import PackError
from reader.kernels.draws import key_of
from reader.loading.samplers import SeededSampler, picture_sizes, shuffled


class BucketSampler(SeededSampler[list[int]]):
    """A batch sampler whose batches each have one of `sizes`, which are (height, width).

    A picture goes to the size nearest its shape. It is scaled to cover that size and cropped about
    its centre, before the steps of `dataset`. Pass it to a loader over the same `dataset` as
    `batch_sampler`. `batch_size` is per rank, and the last batch of each size may be smaller.

    Each pass is the next epoch, and has every sample once; `seed` fixes the order. At each step all
    ranks have the same size and equally many samples, so a few samples of a size may come twice.
    """

    _settings = ("seed", "batch_size", "sizes")

    def __init__(
        self, dataset: MapDataset, batch_size: int, sizes: Iterable[Size], seed: int = 0
    ) -> None:
        super().__init__(seed)
        check_dataset("BucketSampler", dataset)
        self.batch_size, self.sizes = whole_number("batch_size", batch_size, 1), _checked(sizes)
        sides = picture_sizes(dataset, "BucketSampler")
        for part in parts_of(dataset):
            if any(field.is_volume for field in part._returned.values()):
                raise PackError("BucketSampler takes no volumes; give them one size with a crop")
            for size in self.sizes:
                _ = covering(part, size)._mixed  # whatever the steps refuse, they refuse now
        shapes, of_sample = np.unique(sides, axis=0, return_inverse=True)
        buckets = _nearest(shapes, np.array(self.sizes))[of_sample.ravel()]
        self._members = [np.flatnonzero(buckets == number) for number in range(len(self.sizes))]

    def __len__(self) -> int:
        step = self.batch_size * self.num_replicas
        return sum(-(-len(members) // step) for members in self._members)

    def _indices(self, epoch: int) -> Iterator[list[int]]:
        step, batches = self.batch_size * self.num_replicas, []
        for size, members in zip(self.sizes, self._members, strict=True):
            order = members[shuffled(len(members), key_of("bucket", self.seed, epoch, *size))]
            for first in range(0, len(order), step):
                each = -(-min(step, len(order) - first) // self.num_replicas)
                places = first + self._rank * each + np.arange(each)
                batches.append((order[places % len(order)], size))
        for number in shuffled(len(batches), key_of("buckets", self.seed, epoch)).tolist():
            indices, size = batches[number]
            yield SizedBatch(indices.tolist(), size)


def _checked(sizes: Iterable[Size]) -> tuple[tuple[int, int], ...]:
    listed = list(sizes) if isinstance(sizes, Iterable) else []
    # Two bare numbers could be one size, or two squares.
    if not listed or not all(isinstance(size, Iterable) for size in listed):
        raise ValueError(
            f"sizes is a list of (height, width), such as [(512, 512), (448, 576)]; got {sizes!r}"
        )
    return tuple(dict.fromkeys(size_pair(size, "BucketSampler: sizes") for size in listed))


def _nearest(shapes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each shape, the size that crops least of it. Of several, the one nearest its area."""
    gaps = np.log(shapes)[:, None] - np.log(sizes)
    ratios, areas = abs(gaps[..., 0] - gaps[..., 1]), abs(gaps.sum(axis=2))
    tied = ratios <= ratios.min(axis=1, keepdims=True) + 1e-9
    return np.where(tied, areas, np.inf).argmin(axis=1)
