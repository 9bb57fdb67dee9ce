"""Where a batch is made: fresh memory, reused buffers, or memory shared with a parent process."""

import math
import weakref
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from reader.batches.collation import SMALL_BYTES, Batch
from reader.batches.pictures import Pictures, write
from reader.batches.ragged import PIXEL_AXES, Ragged, on_values
from reader.batches.rows import Rows
from reader.kernels import paging


class Target:
    """Fresh host memory. Reading works on NumPy arrays, and `finish` turns them into tensors.

    Nearly every torch call gives up the GIL, and a busy training loop is slow to hand it back.
    """

    def __init__(self, dtype: str | None = None, channels_last: bool = False) -> None:
        self.dtype, self.channels_last = dtype, channels_last

    def empty(self, name: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        dtype = np.dtype([(dtype, np.uint16)] if dtype == "bfloat16" else dtype)
        size = math.prod(shape) * dtype.itemsize
        if size <= SMALL_BYTES:
            return np.empty(shape, dtype)
        return self._allocate(name, size).view(dtype).reshape(shape)

    def _allocate(self, name: str, size: int) -> np.ndarray:
        return np.empty(size, np.uint8)

    def column(self, name: str, rows: Rows) -> Any:
        """A fixed-shape column."""
        return rows.fixed(name)

    def pixels(self, name: str, pictures: Pictures) -> Any:
        """A pixel field: (B, C, H, W), or (B, H, W) for a mask, or a `Ragged` of those."""
        dtype = pictures.output_dtype(self.dtype)
        if not pictures.stacked:
            shapes = pictures.shapes
            flat = self.empty(name, (int(shapes.prod(axis=1).sum()),), dtype)
            write(pictures, flat, dtype, planar=True)
            return Ragged(flat, shapes, PIXEL_AXES)
        shape = pictures.stacked_shape
        planar = not (self.channels_last and pictures.field.kind == "image")
        out = self.empty(name, shape if planar else (shape[0], *shape[2:], shape[1]), dtype)
        write(pictures, out, dtype, planar)
        return out if planar else out.transpose(0, 3, 1, 2)

    @contextmanager
    def making(self) -> Iterator[None]:
        """Surrounds the making of one batch, on the thread that makes it."""
        yield

    def finish(self, batch: Batch) -> Batch:
        return {name: on_values(value, self._tensor) for name, value in batch.items()}

    def deliver(self, batch: Batch) -> Batch:
        """Runs on the caller's thread."""
        return batch

    def _tensor(self, array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            return array
        if array.dtype.names:
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)


class ReusedTarget(Target):
    """Lends buffers out, and takes one back only when its last view has died.

    Fresh memory costs a page fault for every 4 kB, which takes longer than filling it.
    """

    def __init__(self, dtype: str | None, channels_last: bool, spares: int) -> None:
        super().__init__(dtype, channels_last)
        self._free: dict[str, deque[np.ndarray]] = defaultdict(lambda: deque(maxlen=spares))

    def _allocate(self, name: str, size: int) -> np.ndarray:
        free = self._free[name]
        try:
            buffer = free.pop()
        except IndexError:
            buffer = _aligned(size)
        if buffer.size < size:
            buffer = _aligned(size + size // 4)
        # Through a memoryview, the lease becomes the base of all views made from it.
        lease = np.frombuffer(buffer.data, np.uint8, size)
        weakref.finalize(lease, free.append, buffer).atexit = False
        return lease


def _aligned(size: int) -> np.ndarray:
    buffer = np.empty(size + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + size]


class SharedTarget(Target):
    """Writes one batch straight into the shared memory that a DataLoader worker hands over."""

    def __init__(self) -> None:
        super().__init__()
        self._shared: dict[int, torch.Tensor] = {}

    def _allocate(self, name: str, size: int) -> np.ndarray:
        storage = torch.UntypedStorage._new_shared(size)  # as default_collate does
        tensor = torch.empty(0, dtype=torch.uint8).set_(storage)
        self._shared[tensor.data_ptr()] = tensor
        paging.populate(tensor.data_ptr(), size)
        return tensor.numpy()

    def _tensor(self, array: Any) -> Any:
        tensor = super()._tensor(array)
        shared = self._shared.get(tensor.data_ptr())
        return tensor if shared is None else shared.view(tensor.dtype).view(tensor.shape)
