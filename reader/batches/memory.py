"""Where a batch lives: fresh memory, reused buffers or pinned memory. `sharing` adds a worker's.

Reading works on NumPy arrays, and makes tensors of them last. Nearly every torch call gives up the
GIL, and a busy training loop is slow to hand it back.
"""

import math
import weakref
from collections import defaultdict, deque
from typing import Any

import numpy as np
import torch

from reader.kernels.streaming import LINE

SMALL_BYTES = 1 << 16


class Memory:
    """Fresh host memory."""

    def empty(self, name: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """Room for the field `name`. NumPy has no bfloat16, so that is a record of 16 bits."""
        dtype = np.dtype([(dtype, np.uint16)] if dtype == "bfloat16" else dtype)
        size = math.prod(shape) * dtype.itemsize
        if size <= SMALL_BYTES:
            return np.empty(shape, dtype)
        return self._allocate(name, size).view(dtype).reshape(shape)

    def room(self, name: str, count: int, dtype: torch.dtype) -> torch.Tensor | None:
        """A flat tensor for torch to write the field `name` to, unless it is small."""
        size = count * dtype.itemsize
        if size <= SMALL_BYTES:
            return None
        return torch.from_numpy(self._allocate(name, size)).view(dtype)

    def _allocate(self, name: str, size: int) -> np.ndarray:
        return aligned(size)

    def tensor(self, array: Any) -> Any:
        """An array as a tensor on the same memory."""
        if not isinstance(array, np.ndarray):
            return array
        if array.dtype.names:
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)


class ReusedMemory(Memory):
    """Lends buffers out, and takes one back only when its last view has died.

    Fresh memory costs a page fault for every 4 kB, which takes longer than filling it.
    """

    def __init__(self, spares: int) -> None:
        self._free: dict[str, deque[np.ndarray]] = defaultdict(lambda: deque(maxlen=spares))

    def _allocate(self, name: str, size: int) -> np.ndarray:
        free = self._free[name]
        try:
            buffer = free.pop()
        except IndexError:
            buffer = aligned(size)
        if buffer.size < size:
            buffer = aligned(size + size // 4)
        lease = lease_of(buffer, size)
        weakref.finalize(lease, free.append, buffer).atexit = False
        return lease


class PinnedMemory(Memory):
    """For staging on the way to a GPU. torch reuses these buffers."""

    def _allocate(self, name: str, size: int) -> np.ndarray:
        return torch.empty(size, dtype=torch.uint8, pin_memory=True).numpy()


def lease_of(buffer: np.ndarray, size: int) -> np.ndarray:
    """Its first bytes. Through a memoryview, they become the base of all views made from them."""
    return np.frombuffer(buffer.data, np.uint8, size)


def aligned(size: int) -> np.ndarray:
    """Bytes that start at a cache line."""
    buffer = np.empty(size + LINE, np.uint8)
    start = -buffer.ctypes.data % LINE
    return buffer[start : start + size]
