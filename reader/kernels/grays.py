"""The stage that stores only the first channel of a band, for pictures that have become gray."""

import numpy as np

from reader.kernels.elements import Element, element, size_of
from reader.kernels.pointers import pointer
from reader.kernels.records import Band, Constants, Picture
from reader.kernels.streaming import put_bytes
from reader.kernels.writes import constants_of, runs_of, scaled


def store_first(band: Band, target: Picture, scaling: Constants, wanted: Element) -> None:
    constants = constants_of(pointer(scaling.constants, np.float32), 0, band.channels)
    runs, length = runs_of(target, target, band.rows)
    for run in range(runs):
        values, to = (
            pointer(band.address + 4 * run * length, np.float32),
            pointer(band.staging, wanted),
        )
        for x in range(length):
            to[x] = element(scaled(values[x], constants), wanted)
        out = target.address + (band.top + run) * target.stride
        put_bytes(out, band.staging, length * size_of(wanted), target.streamed)
