"""Stages that read a volume which may be a view: a crop, flipped or turned, with no copy made.

`load` and `cast` stand in for `bands.load` and `writes.cast`, whose rows run forwards.
"""

import numpy as np

from reader.kernels.elements import Element, number, size_of
from reader.kernels.jit import call, helper
from reader.kernels.pointers import address_of, hold, pointer
from reader.kernels.records import NOTE_FLOATS, Band, Change, Constants, Picture
from reader.kernels.streaming import prefetch_bytes, put_bytes


@helper
def _warm(line: int, source: Picture) -> None:
    """Ask for the same row of the next slice."""
    if abs(source.pixel) <= min(abs(source.stride), abs(source.slab)):
        size = source.width * source.pixel
        prefetch_bytes(line + source.slab + min(size, 0), abs(size))


def load(band: Band, source: Picture, _: Constants, stored: Element) -> None:
    rows, width, pixel = source.height // source.depth, source.width, source.pixel
    z, y = divmod(band.top, rows)
    for row in range(band.rows):
        line = source.address + z * source.slab + y * source.stride
        _warm(line, source)
        for c in range(band.channels):
            to = pointer(band.address + c * band.plane + 4 * row * width, np.float32)
            values, step = pointer(line + c * size_of(stored), stored), pixel // size_of(stored)
            if step == 1:  # constant strides let the compiler vectorize
                for x in range(width):
                    to[x] = number(values[x], stored)
            elif step == -1:
                for x in range(width):
                    to[x] = number(values[-x], stored)
            else:
                for x in range(width):
                    to[x] = number(values[x * step], stored)
        z, y = (z, y + 1) if y + 1 < rows else (z + 1, 0)


def cast(source: Picture, target: Picture, _: Constants, stored: Element, wanted: Element) -> None:
    """The same values in a dtype that holds them all, and in either layout. A slice is staged."""
    width, rows, step = source.width, source.height // source.depth, source.pixel // size_of(stored)
    staging, onwards = np.empty(target.slab, np.uint8), target.pixel // size_of(wanted)
    for z in range(source.depth):
        for c in range(source.channels):
            line = source.address + z * source.slab + c * size_of(stored)
            out = address_of(staging) + (0 if target.plane else c * size_of(wanted))
            for y in range(rows):
                _warm(line + y * source.stride, source)
                values = pointer(line + y * source.stride, stored)
                to = pointer(out + y * target.stride, wanted)
                if (step, onwards) == (1, 1):
                    for x in range(width):
                        to[x] = values[x]
                elif (step, onwards) == (-1, 1):
                    for x in range(width):
                        to[x] = values[-x]
                else:
                    for x in range(width):
                        to[x * onwards] = values[x * step]
            if target.plane or c == source.channels - 1:
                at = target.address + c * target.plane + z * target.slab
                put_bytes(at, address_of(staging), target.slab, target.streamed)
    hold(staging)


def each_channel(band: Band, picture: Picture, change: Change) -> None:
    """Runs a stage on one channel after another, since those of a volume need not share a unit."""
    address, notes, channels = band.address, band.notes, band.channels
    band.channels = 1
    for c in range(channels):
        band.address, band.notes = address + c * band.plane, notes + c * 4 * NOTE_FLOATS
        call(change.stage, band, picture, change)
    band.address, band.notes, band.channels = address, notes, channels
