"""Lays pictures out in a batch. NumPy would take a call for each field of their records."""

import numpy as np

from reader.kernels.jit import Array, kernel
from reader.kernels.pointers import address_of, bytes_of, fill_bytes
from reader.kernels.records import Picture
from reader.kernels.streaming import repeat_bytes

_PICTURE = Picture.dtype


@kernel("(i8[:], i8[:, :], i8[:, :], i8, i8, b1, b1)")
def describe(
    addresses: Array, sizes: Array, room: Array, channels: int, itemsize: int, planar: bool,
    streamed: bool,
) -> Array:  # fmt: skip
    """Pictures of `sizes`, each in the top left corner of its `room`: (h, w), or (d, h, w).

    Those after the last of `addresses` follow one another. A volume fills its room.
    """
    pictures, address = np.empty(len(sizes), _PICTURE), 0
    fill_bytes(address_of(pictures), 0, len(sizes) * bytes_of(Picture))
    for i in range(len(sizes)):
        picture, address = pictures[i], addresses[i] if i < len(addresses) else address
        picture.depth = depth = sizes[i, 0] if sizes.shape[1] == 3 else 1
        picture.address, picture.height, picture.width = address, depth * sizes[i, -2], sizes[i, -1]
        picture.channels, picture.pixel = channels, itemsize * (1 if planar else channels)
        picture.stride, picture.streamed = room[i, -1] * picture.pixel, streamed
        picture.slab = room[i, -2] * picture.stride
        picture.plane = depth * picture.slab if planar else 0
        address += depth * room[i, -2] * room[i, -1] * channels * itemsize
    return pictures


def picture_records(addresses: Array, sizes: Array, channels: int, itemsize: int) -> Array:
    """Contiguous (H, W, C) pictures, or (D, H, W, C) volumes."""
    return describe(addresses, sizes, sizes, channels, itemsize, False, False)


@kernel(nogil=True)
def fill_margins(pictures: Array, height: int, value: Array) -> None:
    """Fill the room right of each picture and below it, down to `height`, with a value's bytes."""
    for i in range(len(pictures)):
        picture = pictures[i]
        for plane in range(picture.channels if picture.plane else 1):
            for y in range(height):
                used = picture.width * picture.pixel if y < picture.height else 0
                start = picture.address + plane * picture.plane + y * picture.stride + used
                if value.any():
                    repeat_bytes(start, address_of(value), len(value), picture.stride - used)
                else:
                    fill_bytes(start, 0, picture.stride - used)
