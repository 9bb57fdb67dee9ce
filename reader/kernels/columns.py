"""Copies rows of Arrow columns, across shards, through the addresses of their buffers.

`addresses` is (shards, columns, 3): a column's outer offsets, inner offsets and values.
"""

import numpy as np

from reader.kernels.jit import kernel
from reader.kernels.pointers import copy_bytes, pointer
from reader.kernels.vectors import prefetch

_VALUES = 2


@kernel("(i8[::1], i8[::1])")
def split(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shard, local = np.empty_like(rows), np.empty_like(rows)
    for i in range(len(rows)):
        if not 0 <= rows[i] < starts[-1]:
            raise IndexError("a row is out of range")
        low, count = 0, len(starts) - 1
        while count > 1:
            half = count // 2
            low = low + half if starts[low + half] <= rows[i] else low
            count -= half
        shard[i], local[i] = low, rows[i] - starts[low]
    return shard, local


@kernel("(i8[:, :, ::1], i8, i8[::1], i8[::1], i8, u1[::1])")
def take(
    addresses: np.ndarray, column: int, shard: np.ndarray, row: np.ndarray, size: int,
    out: np.ndarray,
) -> None:  # fmt: skip
    for i in range(len(row)):
        prefetch(addresses[shard[i], column, _VALUES] + row[i] * size)
    for i in range(len(row)):
        source = addresses[shard[i], column, _VALUES] + row[i] * size
        copy_bytes(out.ctypes.data + i * size, source, size)


@kernel("(i8[:, :, ::1], i8, i8[::1], i8[::1], b1, i8)")
def spans(
    addresses: np.ndarray, column: int, shard: np.ndarray, row: np.ndarray, nested: bool, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    first, counts = np.empty_like(row), np.empty_like(row)
    total = 0
    for i in range(len(row)):
        offsets = pointer(addresses[shard[i], column, 0], np.int64)
        first[i], counts[i] = offsets[row[i]], offsets[row[i] + 1] - offsets[row[i]]
        total += counts[i] if nested else 1
    sources, sizes = np.empty(total, np.int64), np.empty(total, np.int64)
    n = 0
    for i in range(len(row)):
        offsets = pointer(addresses[shard[i], column, 1 if nested else 0], np.int64)
        start, count = (first[i], counts[i]) if nested else (row[i], 1)
        for item in range(start, start + count):
            sources[n] = addresses[shard[i], column, _VALUES] + offsets[item] * size
            sizes[n] = (offsets[item + 1] - offsets[item]) * size
            n += 1
    return sources, sizes, counts


@kernel("(i8[::1], i8[::1], u1[::1])")
def gather(sources: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> None:
    at = 0
    for i in range(len(sources)):
        if not 0 <= sizes[i] <= len(out) - at:
            raise ValueError("the spans do not fit their target")
        copy_bytes(out.ctypes.data + at, sources[i], sizes[i])
        at += sizes[i]


@kernel(nogil=True)
def gather_released(sources: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> None:
    gather(sources, sizes, out)


@kernel("(i8[::1], i8[::1])")
def join(sources: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The spans, each followed by a zero byte."""
    at = len(sizes)
    for size in sizes:
        at += size
    out, at = np.empty(at, np.uint8), 0
    for i in range(len(sources)):
        copy_bytes(out.ctypes.data + at, sources[i], sizes[i])
        out[at + sizes[i]] = 0
        at += sizes[i] + 1
    return out


@kernel("(i8[:, ::1], i8[:, :, ::1], i8[::1])")
def rebase(extents: np.ndarray, addresses: np.ndarray, shard: np.ndarray) -> None:
    for i in range(len(shard)):
        extents[i, 0] += addresses[shard[i], 0, _VALUES]
