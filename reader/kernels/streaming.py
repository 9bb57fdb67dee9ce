"""Asking for memory early, and writing past the caches."""

import numpy as np

from reader.kernels.jit import helper
from reader.kernels.pointers import copy_bytes
from reader.kernels.vectors import load, prefetch, stream

LINE = 64  # bytes in a cache line
ROWS_AHEAD = 4
AHEAD = 2048  # the processor's own prefetch stops at the end of each 4 kB page


@helper
def prefetch_bytes(address: int, count: int) -> None:
    """For the short runs of a crop, in which the processor sees no pattern in time."""
    for offset in range(0, count + LINE - 1, LINE):
        prefetch(address + offset)


@helper
def put_bytes(target: int, source: int, count: int, streamed: bool) -> None:
    """A copy. Unless it is streamed, a store first reads the line that it overwrites."""
    head = min(-target % LINE, count) if streamed else count
    tail = head + (count - head) // LINE * LINE
    if head:
        copy_bytes(target, source, head)
    for at in range(head, tail, LINE):
        prefetch(source + at + AHEAD)
        stream(target + at, load(source + at, np.int32, 16))
    if tail < count:
        copy_bytes(target + tail, source + tail, count - tail)


@helper
def repeat_bytes(target: int, value: int, size: int, count: int) -> None:
    """Fill `count` bytes with copies of the `size` bytes at `value`."""
    done = min(size, count)
    copy_bytes(target, value, done)
    while done < count:
        copy_bytes(target + done, target, min(done, count - done))
        done *= 2
