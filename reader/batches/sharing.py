"""Hands a worker process's batches to its parent, in shared buffers that are used again.

A buffer is a file in memory with no name, so it needs no room in /dev/shm and ends with its last
user. Its descriptor is passed once, and both sides keep it mapped. Its first byte tells the worker
whether the parent has let go of it. Only Linux has such files; elsewhere, tensors are copied.
"""

import ctypes
import io
import os
import pickle
import sys
import threading
import uuid
import weakref
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from multiprocessing import reduction
from typing import Any

import numpy as np
import torch
from torch.multiprocessing.reductions import reduce_tensor

from reader.batches.memory import Memory, lease_of
from reader.errors import PackError
from reader.kernels import paging
from reader.kernels.streaming import LINE

Array = np.ndarray
_FREE, _LENT, _RETIRED = range(3)
_SPARES = 8  # free buffers that a worker keeps for each field

_borrowed: dict[str, dict[str, Array]] = {}  # in the parent: each worker's buffers, by their names
_forks = 0


class _Buffer:
    """In the worker. Pickling it lends it, and it is unpickled as its bytes."""

    def __init__(self, size: int, owner: "SharedMemory") -> None:
        self.name, self.size, self._owner = uuid.uuid4().hex, size, owner
        try:
            descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"reader", 1)  # CLOEXEC
            if descriptor < 0:
                raise OSError(os.strerror(ctypes.get_errno()))
            self._file = io.FileIO(descriptor, "r+")
            weakref.finalize(self, self._file.close)
            os.posix_fallocate(descriptor, 0, LINE + size)  # or a write could be a SIGBUS
            self.bytes = _mapped(descriptor)
        except (OSError, RuntimeError) as error:
            raise PackError(
                f"a worker cannot get {size / 1e6:,.1f} MB of shared memory for a batch ({error}); "
                "keep fewer batches, or use smaller ones, fewer workers or less prefetching"
            ) from None
        self.start = self.bytes.ctypes.data + LINE
        paging.populate(self.start, size)
        self._lease: Callable[[], Array | None] = lambda: None
        self._sent, self._used, self._sender = False, 0, threading.current_thread()

    def is_(self, state: int) -> bool:
        """The lease comes first: another thread may be lending it for as long as that lives."""
        return self._lease() is None and bool(self.bytes[0] == state)

    def lease(self, size: int) -> Array:
        lease = lease_of(self.bytes[LINE:], size)
        self._lease, self._sent, self._used = weakref.ref(lease), False, size
        return lease

    def __reduce__(self) -> tuple[Any, ...]:
        files, new = None, not self._file.closed
        # Each queue has a thread of its own, and may lead to a process that lacks this buffer.
        if self._sent or not (new or self._sender is threading.current_thread()):
            return np.asarray, (self.bytes[LINE : LINE + self._used],)
        if new:
            with self._file:
                files = [
                    reduction.DupFd(descriptor)
                    for descriptor in (self._file.fileno(), self._owner.alive)
                ]
        self.bytes[0], self._sent, self._sender = _LENT, True, threading.current_thread()
        return _borrow, (self._owner.name, self.name, self._used, files)


class SharedMemory(Memory):
    """A worker's buffers. One is used again when no view of it is left in either process."""

    def __init__(self) -> None:
        self.name = uuid.uuid4().hex
        self.alive, _ = os.pipe()  # the other end stays open until this process ends
        self._buffers: dict[str, list[_Buffer]] = defaultdict(list)

    def _allocate(self, name: str, size: int) -> Array:
        buffers = self._buffers[name]
        free = [buffer for buffer in buffers if buffer.is_(_FREE)]
        fitting = [buffer for buffer in free if buffer.size >= size][:_SPARES]
        for buffer in set(free) - set(fitting):
            buffer.bytes[0] = _RETIRED
        self._buffers[name] = buffers = [buffer for buffer in buffers if not buffer.is_(_RETIRED)]
        if not fitting:
            varies = any(buffer.size != size for buffer in buffers + free)
            fitting = [_Buffer(size + size // 4 if varies else size, self)]
            buffers += fitting
        return fitting[0].lease(size)

    def buffer_of(self, tensor: torch.Tensor) -> _Buffer | None:
        every = (buffer for buffers in list(self._buffers.values()) for buffer in buffers)
        at = tensor.data_ptr()
        return next((b for b in every if b.start <= at < b.start + b.size), None)


@cache
def worker_memory() -> Memory:
    """Where this process, a worker, makes its batches."""
    if sys.platform != "linux":
        return Memory()
    # A collate_fn may return the tensors, or views of them, in any container.
    reduction.ForkingPickler.register(
        torch.Tensor, lambda tensor: _lent(tensor) or reduce_tensor(tensor)
    )
    return SharedMemory()


def dumps(value: Any) -> bytes:
    """A pickle for the parent to load once. It uses none of torch's shared memory."""
    file = io.BytesIO()
    _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


def in_shared(name: str, tensor: Any) -> Any:
    """A batch's field, copied into this worker's memory if it was made elsewhere."""
    memory = worker_memory()
    if not isinstance(memory, SharedMemory) or not is_plain(tensor) or memory.buffer_of(tensor):
        return tensor
    strides = torch.empty_like(tensor, device="meta").stride()
    room = memory.room(name, tensor.numel(), tensor.dtype)
    return tensor if room is None else room.as_strided(tensor.shape, strides).copy_(tensor)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not is_plain(value):
            return NotImplemented
        if lent := _lent(value):
            return lent
        copy = value.clone()  # a view would take along all that it is a view of
        data = copy.as_strided((copy.numel(),), (1,)).view(torch.uint8).numpy()
        return _tensor, (data, copy.dtype, 0, tuple(copy.shape), copy.stride())


def is_plain(value: Any) -> bool:
    """Whether it is a tensor that its bytes, dtype, shape and strides describe in full."""
    if type(value) is not torch.Tensor or not value.is_cpu or value.layout != torch.strided:
        return False
    special = value.requires_grad, value.is_quantized, value.is_nested
    return not (any(special) or value.is_conj() or value.is_neg())


def _lent(tensor: torch.Tensor) -> Any:
    memory = worker_memory()
    if (
        isinstance(memory, SharedMemory)
        and is_plain(tensor)
        and (buffer := memory.buffer_of(tensor))
    ):
        offset, rest = divmod(tensor.data_ptr() - buffer.start, tensor.itemsize)
        if not rest:
            return _tensor, (buffer, tensor.dtype, offset, tuple(tensor.shape), tensor.stride())
    return None


def _tensor(data: Array, dtype: torch.dtype, *place: Any) -> torch.Tensor:
    storage = torch.from_numpy(data).untyped_storage()
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, *place)


def _mapped(descriptor: int) -> Array:
    """Unlike Python's `mmap`, this keeps no descriptor open."""
    path, size = f"/proc/self/fd/{descriptor}", os.fstat(descriptor).st_size
    return torch.from_file(path, shared=True, size=size, dtype=torch.uint8, device="cpu").numpy()


def _borrow(worker: str, name: str, size: int, files: list[Any] | None) -> Array:
    """In the parent: a buffer's bytes, which go back when their last view has died."""
    if files:
        with io.FileIO(files[0].detach()) as file:
            fresh, alive = {name: _mapped(file.fileno())}, files[1].detach()
        known = _borrowed.setdefault(worker, fresh)
        if known is fresh:
            threading.Thread(target=_forget, args=(worker, alive), daemon=True).start()
        else:
            known |= fresh
            os.close(alive)
    elif (known := _borrowed.get(worker, {})).get(name) is None:
        raise ConnectionError("the worker that made this batch has ended")
    buffer = known[name]
    for retired in [key for key, other in known.copy().items() if other[0] == _RETIRED]:
        known.pop(retired, None)
    lease = lease_of(buffer[LINE:], size)
    weakref.finalize(lease, _give_back, buffer, _forks).atexit = False
    return lease


def _give_back(buffer: Array, forks: int) -> None:
    """After a fork, the other process may still hold the batch."""
    buffer[0] = _FREE if forks == _forks else _RETIRED


def _forget(worker: str, alive: int) -> None:
    """When a worker has ended, only the batches that are kept hold on to its buffers."""
    os.read(alive, 1)
    os.close(alive)
    _borrowed.pop(worker, None)


def _count_fork() -> None:
    global _forks
    _forks += 1


def _start_afresh() -> None:
    _borrowed.clear()
    worker_memory.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork, after_in_child=_start_afresh)
