"""Lets a batch pass through a `__getitem__` of the user's, which asks for one sample at a time."""

import itertools
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from reader.arguments import MapDataset
from reader.errors import PackError

UNMIXED = (
    "Mosaic, MixUp and CutMix join the samples of a batch, but here each is read alone and "
    "nothing would be mixed. Use reader.Mixture in place of a ConcatDataset, and transform= in "
    "place of a dataset that wraps this one or changes its indices"
)
# From a place in the batch, the index that is asked for, and how many were asked for before.
Read = Callable[[int, int, int], dict[str, Any]]


class SizedBatch(list[int]):
    """A batch's indices, and the size that its pictures are to cover. A slice is a plain list."""

    def __init__(self, indices: Iterable[int], size: tuple[int, int]) -> None:
        super().__init__(indices)
        self.size = size

    def __reduce__(self) -> tuple[Any, ...]:
        return SizedBatch, (self[:], self.size)

    def __iter__(self) -> Iterator[int]:
        if _in_data_loader():  # our datasets take a slice, so something else is passing them on
            raise PackError(
                "under a DataLoader, torch's Subset and ConcatDataset lose the sizes of a "
                "BucketSampler; use reader.Loader, or reader.split, select and reader.Mixture"
            )
        return super().__iter__()


class _Call(NamedTuple):
    dataset: object
    read: Read | None
    place: int
    numbers: Iterator[int]


_running: ContextVar[_Call | None] = ContextVar("running", default=None)


def through_getitem(
    dataset: MapDataset, indices: Sequence[int], read: Read | None
) -> Iterator[Any]:
    """`dataset[index]` for each. Where that calls its base class, `read` gives the sample."""
    for place, index in enumerate(indices):
        token = _running.set(_Call(dataset, read, place, itertools.count()))
        try:
            sample = dataset[index]
        finally:
            _running.reset(token)
        yield sample


def of_running_batch(dataset: object, index: int, mixed: bool) -> dict[str, Any] | None:
    """The sample, if a batch of this dataset is being read. A `mixed` one cannot stand alone."""
    call = _running.get()
    if call and call.read and call.dataset is dataset:
        return call.read(call.place, index, next(call.numbers))
    if mixed and (call or _in_data_loader()):
        raise PackError(UNMIXED)
    return None


def _in_data_loader() -> bool:
    """A `DataLoader` has no other way to be told from a user who looks at one sample."""
    frames = traceback.walk_stack(sys._getframe())
    return any(f.f_globals.get("__name__") == "torch.utils.data._utils.fetch" for f, _ in frames)
