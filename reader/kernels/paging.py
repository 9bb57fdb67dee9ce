"""Tells the system which mapped pages are wanted next, and which are done with.

Left alone, it reads half a megabyte around each fault: several times a sample's size.
"""

import ctypes
import mmap
import sys

import numpy as np
from numba import types

from reader.kernels.jit import Array, kernel

if sys.platform != "win32":
    import resource

    _LIBC = ctypes.CDLL(None)

_madvise = types.ExternalFunction("madvise", types.intc(types.int64, types.int64, types.intc))
_PAGE = mmap.PAGESIZE
_PIECE = 128 << 10  # Linux reads no more than its read-ahead size for one request
_MADV_COLD, _MADV_POPULATE_WRITE = 20, 23
_PATIENCE = 16  # batches


class Demand:
    """Asks for a batch's pages at once, but only while reads go to the disk: asking takes time."""

    def __init__(self) -> None:
        self._reads, self._quiet = -1, 0

    def cold(self) -> bool:
        if sys.platform == "win32":
            return False
        usage = resource.getrusage(resource.RUSAGE_SELF)
        reads = usage.ru_inblock + usage.ru_majflt
        self._reads, self._quiet = reads, self._quiet + 1 if reads == self._reads else 0
        return self._quiet < _PATIENCE


def want(addresses: Array, sizes: Array) -> None:
    if sys.platform != "win32":
        _advise(np.array(addresses), np.array(sizes), mmap.MADV_WILLNEED, _PIECE)


def populate(address: int, size: int) -> None:
    """Take all of a fresh buffer's page faults in one call. Older kernels refuse, harmlessly."""
    if sys.platform == "linux":
        start = address // _PAGE * _PAGE
        _LIBC.madvise(
            ctypes.c_void_p(start), ctypes.c_size_t(address + size - start), _MADV_POPULATE_WRITE
        )


def release(addresses: Array, sizes: Array) -> None:
    """Unmap the pages from this process, and mark them as the first to evict. No data is lost."""
    if sys.platform == "linux":
        for advice in (_MADV_COLD, mmap.MADV_DONTNEED):
            _advise(np.array(addresses), np.array(sizes), advice, 1 << 40)


@kernel(nogil=True)
def _advise(addresses: Array, sizes: Array, advice: int, piece: int) -> None:
    """Spans that follow one another are joined."""
    i = 0
    while i < len(addresses):
        start, stop = addresses[i] // _PAGE * _PAGE, addresses[i] + sizes[i]
        i += 1
        while i < len(addresses) and addresses[i] == stop:
            stop += sizes[i]
            i += 1
        for at in range(start, stop, piece):
            _madvise(at, min(piece, stop - at), advice)
