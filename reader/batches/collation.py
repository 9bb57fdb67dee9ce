"""From samples to batches and back."""

import sys
from collections import OrderedDict, UserList
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate, get_worker_info

from reader.batches.memory import SMALL_BYTES, Memory
from reader.batches.sharing import is_plain, worker_memory
from reader.caching import cached
from reader.errors import PackError
from reader.ragged import INSTANCE_AXES, Axes, Ragged, on_values

Batch = dict[str, Any]

# A plain dict declares nothing, so these names stand in for its declaration.
_INSTANCE_FIELDS = dict.fromkeys(
    ["boxes", "labels", "iscrowd", "area", "annotation_id", "masks", "keypoints"], INSTANCE_AXES
)


class Sample(dict[str, Any]):
    """A sample that remembers which of its fields are declared to batch as `Ragged`."""

    def __init__(self, values: Any = (), ragged: Mapping[str, Axes] = _INSTANCE_FIELDS) -> None:
        super().__init__(values)
        self.ragged = ragged

    def copy(self) -> "Sample":
        return Sample(self, self.ragged)

    __copy__ = copy

    def items(self) -> Any:
        """Hugging Face's `Trainer` calls this as it drops the keys that its model does not name."""
        caller = sys._getframe(1)
        if caller.f_code.co_name == "_remove_columns" and "pixel_values" not in self:
            kept = getattr(caller.f_locals.get("self"), "signature_columns", ())
            if "pixel_values" in kept:
                raise PackError(
                    "the Trainer would drop the pictures of these samples; after making it, write "
                    "trainer = reader.prepare_trainer(trainer)"
                )
        return super().items()

    def __reduce__(self) -> tuple[Any, ...]:
        """As an `OrderedDict`, which has attributes too, and which `torch.load` accepts."""
        return OrderedDict, (), {"ragged": dict(self.ragged)}, None, iter(self.items())


class LazySamples(UserList[Any]):
    """A list of samples that are read when first looked at.

    If nothing looks before `collate` does, it reads them as one batch and stacks nothing.
    """

    def __init__(self, samples: Any, batch: Callable[[Memory | None], Batch] | None = None) -> None:
        self._samples, self.batch = samples, batch

    @cached
    def data(self) -> list[Any]:
        self.batch = None
        return list(self._samples)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.data,)


def collate(samples: Sequence[Mapping[str, Any]]) -> Batch:
    """The `collate_fn` for a `DataLoader`: joins a list of `samples` into one dict.

    Each field is stacked, `Ragged`, or a list of text.
    """
    memory = worker_memory() if get_worker_info() else None
    if isinstance(samples, LazySamples) and samples.batch:
        batch = samples.batch(memory)
    else:
        batch = stack(samples, memory)
    return _FromWorker(batch) if memory else batch


def stack(samples: Sequence[Mapping[str, Any]], memory: Memory | None = None) -> Batch:
    if not samples or not isinstance(samples[0], Mapping):
        raise PackError("reader.collate takes one or more dicts; a transform must return a dict")
    if odd := {name for sample in samples for name in sample.keys() ^ samples[0].keys()}:
        raise PackError(
            f"only some samples of a batch have {min(odd, key=str)!r}; give all the same keys"
        )
    ragged = getattr(samples[0], "ragged", _INSTANCE_FIELDS)
    return {n: _join(n, [s[n] for s in samples], ragged.get(n), memory) for n in samples[0]}


def _join(name: str, values: list[Any], axes: Axes | None, memory: Memory | None) -> Any:
    if isinstance(values[0], int | float | np.number | np.bool_):
        return default_collate(values)
    if not isinstance(values[0], torch.Tensor | np.ndarray):
        return values
    tensors = [_from_array(v) if isinstance(v, np.ndarray) else v for v in values]
    if any(tensor.is_cuda for tensor in tensors) and get_worker_info():
        raise PackError(CUDA_IN_WORKER)
    tensors = [tensor.as_subclass(torch.Tensor) for tensor in tensors]
    if odd := [tuple(tensor.shape) for tensor in tensors if tensor.ndim != tensors[0].ndim]:
        raise PackError(
            f"{name!r} has the shape {tuple(tensors[0].shape)} in one sample and {odd[0]} in "
            "another; give all as many axes, as with reshape(-1, 4) for no boxes"
        )
    shapes = np.array([tensor.shape for tensor in tensors], np.int64)
    room, dtype = None, tensors[0].dtype
    if memory and all(is_plain(tensor) and tensor.dtype == dtype for tensor in tensors):
        room = memory.room(name, int(shapes.prod(axis=1).sum()), dtype)
    alike = bool((shapes == shapes[0]).all())
    if alike and room is not None:
        stacked = torch.stack(tensors, out=room.view(-1, *tensors[0].shape))
        return stacked if axes is None or not shapes.size else Ragged(room, shapes, axes)
    if not shapes.size or (axes is None and alike):
        return torch.stack(tensors)
    return Ragged(
        torch.cat([t.reshape(-1) for t in tensors], out=room), shapes, axes or (None, None)
    )


def _from_array(array: np.ndarray) -> torch.Tensor:
    """torch takes no array that is read-only or runs backwards."""
    suits = array.flags.writeable and min(array.strides, default=0) >= 0
    return torch.from_numpy(array if suits else array.copy())


CUDA_IN_WORKER = (
    "a DataLoader worker cannot make CUDA tensors; use reader.Loader(dataset, device=...), "
    "with resident=True to hold the whole pack on the GPU"
)


def unbatch(batch: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A `batch` as a list of sample dicts, whose tensors are views of the batch's."""
    ragged = {name: value._axes for name, value in batch.items() if isinstance(value, Ragged)}
    rows = zip(*batch.values(), strict=True)
    return [Sample(zip(batch, row, strict=True), ragged) for row in rows]


def as_clips(batch: Batch, length: int | None) -> Batch:
    """With each run of `length` samples as one."""
    return {name: _in_runs(value, length) for name, value in batch.items()} if length else batch


def _in_runs(value: Any, length: int) -> Any:
    if isinstance(value, torch.Tensor):
        return value.unflatten(0, (-1, length))
    starts = range(0, len(value), length)
    if not isinstance(value, Ragged):
        return [value[at : at + length] for at in starts]
    if value._axes[0] is not None:  # pictures, which have one size within a run
        return Ragged(value.values, np.insert(value.shapes[::length], 0, length, 1), value._axes)
    ends = value._starts
    return [
        Ragged(
            value.values[ends[at] : ends[at + length]], value.shapes[at : at + length], value._axes
        )
        for at in starts
    ]


class _FromWorker(dict[str, Any]):
    """Sends small tensors through the pipe. Each one in shared memory would cost a descriptor."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, ({name: on_values(value, _small) for name, value in self.items()},)


def _small(tensor: Any) -> Any:
    plain = isinstance(tensor, torch.Tensor) and tensor.dtype != torch.bfloat16
    return tensor.numpy() if plain and tensor.nbytes <= SMALL_BYTES else tensor


def _received(batch: Batch) -> Batch:
    return {name: on_values(value, torch.as_tensor) for name, value in batch.items()}
