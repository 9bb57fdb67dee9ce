"""Where each sample's source lies after its moves."""

import numpy as np

from reader.kernels.jit import Array, kernel
from reader.kernels.planner.affine import box_around, product, scaling
from reader.kernels.planner.records import Drawn
from reader.kernels.pointers import record
from reader.kernels.points import Point, lower, rint, upper


@kernel()
def move_geometry(samples: int, scale: Array, offset: Array, shear: Array, sizes: Array) -> None:
    """Update (B, 2) arrays in place. `sizes` go in as the originals', and come out as valid ones.

    A sample that joins several pictures has no one source, and gets NaN.
    """
    for i in range(len(sizes)):
        sample = record(samples, i, Drawn)
        stored = scaling(Point(scale[i, 0], scale[i, 1], 1), Point(offset[i, 0], offset[i, 1], 0))
        x, y, _, origin = matrix = product(sample.matrix, stored)
        low, high = box_around(matrix, Point(0, 0, 0), Point(sizes[i, 1], sizes[i, 0], 0))
        valid = rint(lower(upper(high, 0), sample.size)) - rint(lower(upper(low, 0), sample.size))
        if sample.joined:
            x = y = origin = x * np.nan
            valid = sample.size
        scale[i, 0], scale[i, 1], offset[i, 0], offset[i, 1] = x.x, y.y, origin.x, origin.y
        shear[i, 0], shear[i, 1], sizes[i, 0], sizes[i, 1] = y.x, x.y, valid.y, valid.x
