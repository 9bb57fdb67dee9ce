"""Stages that fill a band from a picture, and that store a band, normalized, in another."""

import numpy as np

from reader.kernels import vectors
from reader.kernels.elements import Element, element, number, size_of
from reader.kernels.jit import helper
from reader.kernels.pointers import pointer
from reader.kernels.records import Band, Picture, Scaling
from reader.kernels.streaming import LINE, prefetch_bytes, put_bytes
from reader.kernels.writes import constants_of, runs_of


def load(band: Band, source: Picture, _: Scaling, stored: Element) -> None:
    channels, apart = band.channels, band.plane // 4
    runs, length = runs_of(source, source, band.rows)
    for run in range(runs):
        values = pointer(source.address + (band.top + run) * source.stride, stored)
        to = pointer(band.address + run * length * 4, np.float32)
        later = source.address + (band.top + run + band.rows) * source.stride
        prefetch_bytes(later, length * source.pixel)
        if channels == 3:  # constant strides let the compiler vectorize
            for x in range(length):
                red, green = number(values[3 * x], stored), number(values[3 * x + 1], stored)
                blue = number(values[3 * x + 2], stored)
                to[x], to[apart + x], to[2 * apart + x] = red, green, blue
        elif channels == 1:
            for x in range(length):
                to[x] = number(values[x], stored)
        else:
            for c in range(channels):
                for x in range(length):
                    to[c * apart + x] = number(values[x * channels + c], stored)


def store(band: Band, target: Picture, scaling: Scaling, wanted: Element) -> None:
    channels, size = band.channels, size_of(wanted)
    k = pointer(scaling.constants, np.float32)
    runs = 1 if target.stride == target.width * target.pixel else band.rows
    length = band.count // runs
    for run in range(runs):
        out = target.address + (band.top + run) * target.stride
        start, apart = band.address + run * length * 4, band.plane // 4
        if target.plane or channels == 1:
            for c in range(channels):
                values, own = (
                    pointer(start + c * band.plane, np.float32),
                    constants_of(k, c, channels),
                )
                to = pointer(band.staging if target.streamed else out + c * target.plane, wanted)
                for x in range(length):
                    to[x] = element(_scaled(values[x], own), wanted)
                if target.streamed:
                    put_bytes(out + c * target.plane, band.staging, length * size, True)
            continue
        values = pointer(start, np.float32)
        to = pointer(band.staging if target.streamed else out, wanted)
        if channels == 3:
            r, g, b = (
                constants_of(k, 0, channels),
                constants_of(k, 1, channels),
                constants_of(k, 2, channels),
            )
            for x in range(length):
                red, green = _scaled(values[x], r), _scaled(values[apart + x], g)
                blue = _scaled(values[2 * apart + x], b)
                to[3 * x], to[3 * x + 1] = element(red, wanted), element(green, wanted)
                to[3 * x + 2] = element(blue, wanted)
        else:
            for c in range(channels):
                own = constants_of(k, c, channels)
                for x in range(length):
                    to[x * channels + c] = element(_scaled(values[c * apart + x], own), wanted)
        if target.streamed:
            put_bytes(out, band.staging, length * target.pixel, True)


def stream_planes(band: Band, target: Picture, scaling: Scaling) -> None:
    """As `store`, for float32 planes whose rows are whole cache lines. Nothing is staged."""
    k, size = pointer(scaling.constants, np.float32), 4 * target.width
    for c in range(band.channels):
        shift, scale, base, low, high = constants_of(k, c, band.channels)
        for row in range(band.rows):
            values = band.address + c * band.plane + row * size
            out = target.address + c * target.plane + (band.top + row) * target.stride
            for at in range(0, size, LINE):
                line = vectors.load(values + at, np.float32, 16)
                vectors.stream(out + at, vectors.clip((line - shift) * scale + base, low, high))


def log1p(band: Band, _picture: Picture, _: Scaling) -> None:
    for c in range(band.channels):
        values = pointer(band.address + c * band.plane, np.float32)
        for x in range(band.count):
            values[x] = np.log1p(values[x])


@helper
def _scaled(value: float, constants: tuple[float, ...]) -> float:
    shift, scale, base, low, high = constants
    value = (value - shift) * scale + base
    value = low if value < low else value  # written so that NaN stays NaN
    return high if value > high else value
