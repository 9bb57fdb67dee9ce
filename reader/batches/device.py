"""A device's back end: pixels cross the bus in their stored dtype, to be normalized there."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from reader.batches.arranging import arranged
from reader.batches.collation import Batch
from reader.batches.host import HostBackend
from reader.batches.memory import Memory, PinnedMemory
from reader.batches.passes import Folded
from reader.batches.pictures import UNWRITTEN, Layout, Parts, Pictures
from reader.batches.torch_passes import widest_float
from reader.ragged import Ragged, axes_of, on_values


class DeviceBackend(HostBackend):
    """The kernels do all but the normalization. On CUDA, the rest happens on a side stream."""

    def __init__(self, layout: Layout, device: torch.device) -> None:
        cuda = device.type == "cuda"
        super().__init__(PinnedMemory() if cuda else Memory(), layout)
        # With priority, a batch's few kernels need not queue behind the many of a training step.
        self.device, self._stream = device, torch.cuda.Stream(device, priority=-1) if cuda else None

    @contextmanager
    def making(self) -> Iterator[None]:
        if self._stream is None:
            yield
        else:
            # A new thread is on GPU 0. Leaving the stream goes back to the device on which it was
            # entered, and makes a context there; leaving `torch.cuda.device` makes none.
            with torch.cuda.device(self.device), torch.cuda.stream(self._stream):
                yield
                self._stream.synchronize()

    def deliver(self, batch: Batch) -> Batch:
        if self._stream is not None:
            # The allocator must not hand this memory to the side stream while the caller's uses it.
            stream = torch.cuda.current_stream(self.device)
            for tensor in _tensors_in(batch):
                if tensor.device.type == torch.device(self.device).type:
                    tensor.record_stream(stream)
        return batch

    def finish(self, batch: Batch) -> Batch:
        unwritten = {name: Parts.of(v) for name, v in batch.items() if isinstance(v, UNWRITTEN)}
        pictured = {name: v for name, v in unwritten.items() if v.parts[0].field.has_pixels}
        small = self.write({name: v for name, v in batch.items() if name not in pictured})
        done = {name: on_values(value, self.tensor) for name, value in small.items()}
        every = {f"{name} {n}": p for name, v in pictured.items() for n, p in enumerate(v.parts)}
        moved = self._before_normalizing(every)
        for name, parts in pictured.items():
            own = [self._normalized(p, moved[f"{name} {n}"]) for n, p in enumerate(parts.parts)]
            done[name] = arranged(_in_order(own, parts), parts.parts[0].field, self.layout)
        return {name: done[name] for name in batch}

    def tensor(self, array: Any) -> Any:
        # The copy blocks this thread, not the caller's, so the staging buffer is free afterwards.
        tensor = self.memory.tensor(array)
        wide = tensor.dtype == torch.float64
        return (tensor.to(widest_float(self.device)) if wide else tensor).to(self.device)

    def _before_normalizing(self, fields: dict[str, Pictures]) -> Batch:
        """Each field on the device, stacked or `Ragged`."""
        staged = {}
        for name, pictures in fields.items():
            passes, field, dtype = (
                copy.copy(pictures.passes),
                pictures.field,
                pictures.field.stored_dtype,
            )
            if isinstance(passes, Folded) and (found := passes.summary).changes:
                levels = passes.field.has_levels and not found.fractional
                dtype = field.dtype if levels else "float32"
            dtype = dtype if passes.scaling or field.kind == "mask" else pictures.dtype
            passes.scaling = None
            staged[name] = replace(pictures, passes=passes, dtype=dtype)
        written = HostBackend(self.memory, Layout(channels_last=True)).write(staged)
        return {name: on_values(value, self.tensor) for name, value in written.items()}

    def _normalized(self, pictures: Pictures, values: Any) -> Any:
        scaling, dtype = pictures.passes.scaling, getattr(torch, self.layout.dtype_of(pictures))
        dtype = widest_float(self.device) if dtype == torch.float64 else dtype
        if scaling is None:
            return values.to(dtype)
        if not isinstance(values, Ragged):
            return scaling.apply(values.float(), torch).to(dtype)
        each = [
            scaling.take([i]).apply(one.float(), torch).reshape(-1) for i, one in enumerate(values)
        ]
        return Ragged(torch.cat(each).to(dtype), values.shapes, axes_of(pictures.field))


def _tensors_in(value: Any) -> Iterator[torch.Tensor]:
    """A transform may have put them into dicts and lists."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Ragged):
        yield value.values
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors_in(item)


def _in_order(values: list[Any], parts: Parts) -> Any:
    if len(values) == 1:
        return values[0]
    samples, shapes = [sample for part in values for sample in part], parts.shapes
    ordered = [samples[i] for i in np.concatenate(parts.places).argsort()]
    if parts.stacks(shapes):
        return torch.stack(ordered)
    flat = torch.cat([sample.reshape(-1) for sample in ordered])
    return Ragged(flat, shapes, axes_of(parts.parts[0].field))
