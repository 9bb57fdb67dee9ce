"""Stages that fill a band from a picture, and that store a band, normalized, in another."""

import numpy as np

from reader.kernels import vectors
from reader.kernels.elements import Element, element, number, size_of
from reader.kernels.pointers import pointer
from reader.kernels.records import Band, Constants, Picture
from reader.kernels.rgb8 import channel_at, put_pixels
from reader.kernels.streaming import LINE, prefetch_bytes, put_bytes
from reader.kernels.writes import constants_of, runs_of, scaled, scaled_vector, whole_lines


def load(band: Band, source: Picture, _: Constants, stored: Element) -> None:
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


def load_rgb8(band: Band, source: Picture, _: Constants) -> None:
    """As `load`, sixteen pixels at a time."""
    runs, length = runs_of(source, source, band.rows)
    plane, later = band.plane, band.rows * source.stride
    for run in range(runs):
        line, to = (
            source.address + (band.top + run) * source.stride,
            band.address + 4 * run * length,
        )
        for x in range(0, length - 15, 16):
            vectors.prefetch(line + 3 * x + later)
            red, green = channel_at(line + 3 * x, 0), channel_at(line + 3 * x, 1)
            blue = channel_at(line + 3 * x, 2)
            vectors.store(to + 4 * x, red)
            vectors.store(to + plane + 4 * x, green)
            vectors.store(to + 2 * plane + 4 * x, blue)
        for at in range(length // 16 * 48, 3 * length):
            pointer(to + at % 3 * plane, np.float32)[at // 3] = pointer(line, np.uint8)[at]


def keep_rgb8(band: Band, target: Picture, _: Constants) -> None:
    """As `store`, to the scratch memory with no normalization. It may write 49 bytes too many."""
    out, planes, plane = target.address + band.top * target.stride, band.address, band.plane
    for x in range(0, band.count, 16):
        put_pixels(out + 3 * x, planes + 4 * x, plane)


def store(band: Band, target: Picture, scaling: Constants, wanted: Element) -> None:
    channels, size = band.channels, size_of(wanted)
    k = pointer(scaling.constants, np.float32)
    runs = 1 if target.stride == target.width * target.pixel else band.rows
    length = band.count // runs
    for run in range(runs):
        out = target.address + (band.top + run) * target.stride
        start, apart = band.address + run * length * 4, band.plane // 4
        if target.plane or channels == 1:
            for c in range(channels):
                values, constants = (
                    pointer(start + c * band.plane, np.float32),
                    constants_of(k, c, channels),
                )
                to = pointer(band.staging if target.streamed else out + c * target.plane, wanted)
                for x in range(length):
                    to[x] = element(scaled(values[x], constants), wanted)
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
                red, green = scaled(values[x], r), scaled(values[apart + x], g)
                blue = scaled(values[2 * apart + x], b)
                to[3 * x], to[3 * x + 1] = element(red, wanted), element(green, wanted)
                to[3 * x + 2] = element(blue, wanted)
        else:
            for c in range(channels):
                constants = constants_of(k, c, channels)
                for x in range(length):
                    to[x * channels + c] = element(scaled(values[c * apart + x], constants), wanted)
        if target.streamed:
            put_bytes(out, band.staging, length * target.pixel, True)


def stream_planes(band: Band, target: Picture, scaling: Constants) -> None:
    """As `store`, for streaming to float32 planes. Nothing is staged."""
    k = pointer(scaling.constants, np.float32)
    runs = 1 if target.stride == 4 * target.width else band.rows
    length = band.count // runs
    for c in range(band.channels):
        constants = constants_of(k, c, band.channels)
        for run in range(runs):
            values = band.address + c * band.plane + 4 * run * length
            out = target.address + c * target.plane + (band.top + run) * target.stride
            head, tail = whole_lines(out, length)
            for at in range(4 * head, 4 * tail, LINE):
                line = vectors.load(values + at, np.float32, 16)
                vectors.stream(out + at, scaled_vector(line, constants))
            for x in range(head + length - tail):
                at = x if x < head else x - head + tail
                pointer(out, np.float32)[at] = scaled(pointer(values, np.float32)[at], constants)


def log1p(band: Band, _picture: Picture, _: Constants) -> None:
    for c in range(band.channels):
        values = pointer(band.address + c * band.plane, np.float32)
        for x in range(band.count):
            values[x] = np.log1p(values[x])
