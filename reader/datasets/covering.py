"""A dataset whose pictures are first scaled to cover one size, and cropped to it."""

import copy
from functools import cache
from typing import Any

from torch.utils.data import Subset

from reader.augment.crops import RandomResizedCrop
from reader.datasets.base import BatchReader
from reader.datasets.dataset import Dataset
from reader.datasets.mixture import Mixture

_TOO_LARGE = 4, 4  # as shares of the picture's area


def covering(dataset: BatchReader, size: tuple[int, int]) -> BatchReader:
    """A copy that is kept, so that its steps are lowered once. The dataset stays as it is."""
    if not isinstance(dataset, Dataset | Mixture):
        raise TypeError(
            "BucketSampler takes a reader.Dataset, or a split or a Mixture of such, not a "
            f"{type(dataset).__name__}"
        )
    if (other := dataset._coverings.get(size)) is None:
        other = copy.copy(dataset)
        if isinstance(other, Mixture):
            other.datasets = [_covered_part(part, size) for part in other.datasets]
    if isinstance(dataset, Dataset):  # its steps and its transform may have been replaced since
        vars(other).update(dataset.__getstate__() | {"augment": [_cover(size), *dataset.augment]})
    return dataset._coverings.setdefault(size, other)


def _covered_part(part: Any, size: tuple[int, int]) -> Any:
    if not isinstance(part, Subset):
        return covering(part, size)
    other = copy.copy(part)
    other.dataset = _covered_part(part.dataset, size)
    return other


@cache
def _cover(size: tuple[int, int]) -> RandomResizedCrop:
    """No drawn window fits, so the step takes the largest central one of that shape."""
    return RandomResizedCrop(size, scale=_TOO_LARGE, ratio=[size[1] / size[0]] * 2)
