"""Batches on a device: pixels cross the bus in their stored dtype and are normalized there."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from reader.batches.collation import Batch
from reader.batches.pictures import Pictures, write
from reader.batches.ragged import PIXEL_AXES, Ragged, on_values
from reader.batches.target import Target
from reader.format.normalization import normalized


class DeviceTarget(Target):
    """On CUDA, it stages in pinned buffers, which torch reuses, and works on a side stream."""

    def __init__(self, dtype: str | None, channels_last: bool, device: torch.device) -> None:
        super().__init__(dtype, channels_last)
        self.device = device
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def _allocate(self, name: str, size: int) -> np.ndarray:
        return torch.empty(size, dtype=torch.uint8, pin_memory=self._stream is not None).numpy()

    @contextmanager
    def making(self) -> Iterator[None]:
        if self._stream is None:
            yield
        else:
            with torch.cuda.stream(self._stream):
                yield
            self._stream.synchronize()

    def deliver(self, batch: Batch) -> Batch:
        if self._stream is not None:
            # The allocator must not hand this memory to the side stream while the caller's uses it.
            stream = torch.cuda.current_stream(self.device)
            for value in batch.values():
                on_values(value, lambda tensor: tensor.record_stream(stream))
        return batch

    def _tensor(self, array: Any) -> Any:
        # The copy blocks this thread, not the caller's, so the staging buffer is free afterwards.
        return super()._tensor(array).to(self.device)

    def stored(self, name: str, pictures: Pictures) -> torch.Tensor:
        """The warped pictures on the device: flat, (H, W, C) each, not yet normalized."""
        dtype = pictures.field.stored_dtype
        staged = self.empty(name, (int(pictures.shapes.prod(axis=1).sum()),), dtype)
        write(replace(pictures, scaling=None), staged, dtype, planar=False)
        tensor: torch.Tensor = self._tensor(staged)
        return tensor

    def pixels(self, name: str, pictures: Pictures) -> Any:
        flat, shapes, scaling = self.stored(name, pictures), pictures.shapes, pictures.scaling
        dtype = getattr(torch, pictures.output_dtype(self.dtype))
        if pictures.field.kind == "mask":
            flat = flat.to(dtype)
            return (
                flat.view(-1, *shapes[0]) if pictures.stacked else Ragged(flat, shapes, PIXEL_AXES)
            )
        constants = self._tensor(scaling.constants) if scaling else None

        def finished(values: torch.Tensor, samples: slice, layout: torch.memory_format) -> Any:
            channels, height, width = shapes[samples][0].tolist()
            values = values.view(-1, height, width, channels).permute(0, 3, 1, 2)
            if scaling and constants is not None:
                values = values.to(torch.float32, memory_format=layout, copy=True)
                own = constants[samples] if len(constants) > 1 else constants
                values = normalized(values, own, scaling.log)
            return values.to(dtype).contiguous(memory_format=layout)

        if pictures.stacked:
            layout = torch.channels_last if self.channels_last else torch.contiguous_format
            return finished(flat, slice(None), layout)
        parts = enumerate(flat.split(shapes.prod(axis=1).tolist()))
        done = [finished(part, slice(i, i + 1), torch.contiguous_format) for i, part in parts]
        return Ragged(torch.cat([part.view(-1) for part in done]), shapes, PIXEL_AXES)
