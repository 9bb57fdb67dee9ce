"""Lays pictures out in a batch. NumPy would take a call for each field of their records."""

import numpy as np

from reader.kernels.jit import Array, kernel
from reader.kernels.pointers import fill_bytes, pointer
from reader.kernels.records import PICTURE


@kernel("(i8[:], i8[:, :], i8[:, :], i8, i8, b1, b1)")
def describe(
    addresses: Array, sizes: Array, room: Array, channels: int, itemsize: int, planar: bool,
    streamed: bool,
) -> Array:  # fmt: skip
    """Pictures of `sizes`, each in the top left corner of its `room`. Both are (h, w).

    Those after the last of `addresses` follow one another.
    """
    pictures, address = np.empty(len(sizes), PICTURE), 0
    for i in range(len(sizes)):
        picture, address = pictures[i], addresses[i] if i < len(addresses) else address
        picture.address, picture.height, picture.width = address, sizes[i, 0], sizes[i, 1]
        picture.channels, picture.pixel = channels, itemsize * (1 if planar else channels)
        picture.stride, picture.halvings, picture.streamed = room[i, 1] * picture.pixel, 0, streamed
        picture.plane = room[i, 0] * picture.stride if planar else 0
        address += room[i, 0] * room[i, 1] * channels * itemsize
    return pictures


@kernel(nogil=True)
def fill_margins(pictures: Array, height: int, value: int) -> None:
    """Fill the room right of each picture and below it, down to `height`: with zeros, or int64s."""
    for i in range(len(pictures)):
        picture = pictures[i]
        for plane in range(picture.channels if picture.plane else 1):
            for y in range(height):
                used = picture.width * picture.pixel if y < picture.height else 0
                start = picture.address + plane * picture.plane + y * picture.stride + used
                fill_bytes(start, 0, picture.stride - used)
                for x in range((picture.stride - used) // 8 if value else 0):
                    pointer(start, np.int64)[x] = value
