"""`Transfer`: takes a batch to a device, and normalizes it there. On CUDA, on a side stream."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from reader.batches.arranging import arranged
from reader.batches.collation import Batch
from reader.batches.host import HostBackend
from reader.batches.memory import Memory, PinnedMemory
from reader.batches.pictures import UNWRITTEN, Layout, Parts, Pictures
from reader.batches.torch_remaps import widest_float
from reader.ragged import Ragged, axes_of, on_values


class Transfer:
    def __init__(self, device: torch.device) -> None:
        cuda = device.type == "cuda"
        self.device, self.memory = device, PinnedMemory() if cuda else Memory()
        # With priority, a batch's few kernels need not queue behind the many of a training step.
        self._stream = torch.cuda.Stream(device, priority=-1) if cuda else None

    @contextmanager
    def on_side_stream(self, after_caller: bool = False) -> Iterator[None]:
        """With `after_caller`, it first waits for the work that this thread has queued."""
        if self._stream is None:
            yield
            return
        if after_caller:
            self._stream.wait_stream(torch.cuda.current_stream(self.device))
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

    def finish(
        self, batch: Batch, layout: Layout, bring: Callable[[dict[str, Pictures]], Batch]
    ) -> Batch:
        """`bring` puts pixel fields on the device, stacked or `Ragged`, and not yet normalized."""
        unwritten = {name: Parts.of(v) for name, v in batch.items() if isinstance(v, UNWRITTEN)}
        pictured = {name: v for name, v in unwritten.items() if v.parts[0].field.has_pixels}
        small = HostBackend(self.memory, layout).write(
            {name: v for name, v in batch.items() if name not in pictured}
        )
        done = {name: on_values(value, self.tensor) for name, value in small.items()}
        every = {f"{name} {n}": p for name, v in pictured.items() for n, p in enumerate(v.parts)}
        moved = bring(every)
        for name, parts in pictured.items():
            each = [
                self._normalized(part, moved[f"{name} {n}"], layout)
                for n, part in enumerate(parts.parts)
            ]
            done[name] = arranged(_in_order(each, parts), parts.parts[0].field, layout)
        return {name: done[name] for name in batch}

    def tensor(self, array: Any) -> Any:
        # The copy blocks this thread, not the caller's, so the staging buffer is free afterwards.
        tensor = self.memory.tensor(array)
        wide = tensor.dtype == torch.float64
        return (tensor.to(widest_float(self.device)) if wide else tensor).to(self.device)

    def _normalized(self, pictures: Pictures, values: Any, layout: Layout) -> Any:
        scaling, dtype = pictures.passes.scaling, getattr(torch, layout.dtype_of(pictures))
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
