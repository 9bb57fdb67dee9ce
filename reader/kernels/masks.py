"""Expands instance masks from their runs, straight into the caller's memory."""

import numpy as np

from reader.kernels.jit import Array, fill_bytes, kernel, pointer
from reader.kernels.vectors import fence, stream_bytes
from reader.kernels.windows import taps


@kernel(nogil=True)
def write_masks(
    addresses: Array, sizes: Array, counts: Array, stored: Array,
    warp: tuple[Array, Array, Array, Array], out: int,
) -> int:  # fmt: skip
    """Write `counts[i]` masks for each sample i, whose stored size is `stored[i]`.

    Returns the first sample whose runs do not cover its picture exactly, or -1.
    """
    corner, extent, size, flip = warp
    mask, zeros = 0, np.zeros(8192, np.uint8)
    for i in range(len(counts)):
        height, width = stored[i, 0], stored[i, 1]
        rows, columns = size[i, 0], size[i, 1]
        ys = taps(corner[i, 0], extent[i, 0], rows, height, False, True)[0]
        xs = taps(corner[i, 1], extent[i, 1], columns, width, False, True)[0]
        row_of, column_of = _outputs_before(ys, height), _outputs_before(xs, width)
        for _ in range(counts[i]):
            for start in range(0, rows * columns, len(zeros)):
                count = min(len(zeros), rows * columns - start)
                stream_bytes(out + start, np.int64(zeros.ctypes.data), count)
            runs = pointer(addresses[mask], np.uint32)
            at = 0
            for run in range(sizes[mask] // 4):
                end = at + runs[run]
                if end > height * width:
                    return i
                while run & 1 and at < end:
                    y = at // width
                    x, stop = at - y * width, min(end - y * width, width)
                    at += stop - x
                    x, stop = column_of[x], column_of[stop]
                    x, stop = (columns - stop, columns - x) if flip[i, 1] else (x, stop)
                    for row in range(row_of[y], row_of[y + 1]):
                        row = rows - 1 - row if flip[i, 0] else row
                        fill_bytes(out + row * columns + x, 1, stop - x)
                at = end
            if at != height * width:
                return i
            mask += 1
            out += rows * columns
    fence()
    return -1


@kernel()
def _outputs_before(inputs: Array, limit: int) -> Array:
    """For each input position 0..limit, how many outputs come from before it."""
    before = np.empty(limit + 1, np.int64)
    count = 0
    for position in range(limit + 1):
        while count < len(inputs) and inputs[count] < position:
            count += 1
        before[position] = count
    return before
