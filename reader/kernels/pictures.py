"""Makes `Picture` records. NumPy would take a call for each of their fields."""

import numpy as np

from reader.kernels.jit import Array, kernel
from reader.kernels.records import PICTURE


@kernel("(i8[:], i8[:, :], i8[:, :], i8, i8, b1, b1)")
def describe(
    addresses: Array, sizes: Array, room: Array, channels: int, itemsize: int, planar: bool,
    streamed: bool,
) -> Array:  # fmt: skip
    """Pictures of `sizes`, each in the top left corner of its `room`. Both are (h, w)."""
    pictures = np.empty(len(sizes), PICTURE)
    for i in range(len(sizes)):
        picture = pictures[i]
        picture.address, picture.height, picture.width = addresses[i], sizes[i, 0], sizes[i, 1]
        picture.channels, picture.pixel = channels, itemsize * (1 if planar else channels)
        picture.stride, picture.halvings, picture.streamed = room[i, 1] * picture.pixel, 0, streamed
        picture.plane = room[i, 0] * picture.stride if planar else 0
    return pictures
