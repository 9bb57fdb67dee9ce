"""A device's back end: pixels cross the bus in their stored dtype, to be normalized there."""

import copy
from contextlib import AbstractContextManager
from dataclasses import replace

import torch

from reader.batches.backend import Backend
from reader.batches.collation import Batch
from reader.batches.host import HostBackend
from reader.batches.memory import Memory
from reader.batches.passes import Folded
from reader.batches.pictures import Layout, Pictures
from reader.batches.transfer import Transfer
from reader.ragged import on_values


class DeviceBackend(Backend):
    """The host's kernels do all but the normalization."""

    def __init__(self, layout: Layout, device: torch.device) -> None:
        self._transfer = Transfer(device)
        self.memory, self.layout = self._transfer.memory, layout

    def making(self) -> AbstractContextManager[None]:
        return self._transfer.on_side_stream()

    def for_transforms(self, scratch: Memory | None) -> Backend:
        return HostBackend(scratch)

    def finish(self, batch: Batch) -> Batch:
        return self._transfer.finish(batch, self.layout, self._staged)

    def deliver(self, batch: Batch) -> Batch:
        return self._transfer.deliver(batch)

    def _staged(self, fields: dict[str, Pictures]) -> Batch:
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
        return {name: on_values(value, self._transfer.tensor) for name, value in written.items()}
