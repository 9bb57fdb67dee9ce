"""Stages that change a band by where its pixels lie: noise, erasing and mixing."""

import numpy as np

from reader.kernels.approximations import normal
from reader.kernels.colours import clipped, plane
from reader.kernels.jit import call, helper
from reader.kernels.pointers import pointer
from reader.kernels.records import Band, Change, Picture

F = np.float32


def noise(band: Band, picture: Picture, change: Change) -> None:
    """Adds normal numbers of deviation `amount`."""
    sigma, mean, low, high = F(change.amount), F(change.mean), F(change.low), F(change.high)
    key = change.key
    for c in range(band.channels):
        values, first = plane(band, c), (c * picture.height + band.top) * picture.width
        for x in range(band.count):
            values[x] = clipped(values[x] + mean + sigma * normal(key, first + x), low, high)


@helper
def _rows_in_box(band: Band, change: Change) -> tuple[int, int]:
    return max(change.box[1] - band.top, 0), min(change.box[3] - band.top, band.rows)


def erase(band: Band, picture: Picture, change: Change) -> None:
    """Fills the box with normal noise. `values` has each channel's deviation, and then its mean."""
    given, (start, stop) = pointer(change.values, F), _rows_in_box(band, change)
    left, right, key = change.box[0], change.box[2], change.key
    for c in range(band.channels):
        sigma, mean = given[c], given[band.channels + c]
        for y in range(start, stop):
            values = pointer(band.address + c * band.plane + 4 * y * picture.width, F)
            first = (c * picture.height + band.top + y) * picture.width
            for x in range(left, right):
                values[x] = mean + sigma * normal(key, first + x) if sigma else mean
            for x in range(left, right if change.log else left):
                values[x] = np.expm1(values[x])


def blend(band: Band, picture: Picture, change: Change) -> None:
    """Within the box, gives the partner's pixels the weight `amount`.

    With `values`, only those pixels of the box are taken that have a byte other than 0 there.
    """
    start, stop = _rows_in_box(band, change)
    if start >= stop:
        return
    ours_at, band.address = band.address, band.staging
    call(change.stage, band, change.partner, change)
    band.address = ours_at
    weight, left, right = F(change.amount), change.box[0], change.box[2]
    for c in range(band.channels):
        for y in range(start, stop):
            at = c * band.plane + 4 * y * picture.width
            ours, theirs = pointer(ours_at + at, F), pointer(band.staging + at, F)
            if change.values:
                row = (band.top + y - change.box[1]) * (right - left) - left
                taken = pointer(change.values + row, np.uint8)
                for x in range(left, right):
                    ours[x] = theirs[x] if taken[x] else ours[x]
                continue
            for x in range(left, right):
                ours[x] = theirs[x] if weight == 1 else ours[x] + (theirs[x] - ours[x]) * weight
