"""Stages that write a whole picture into the batch, with nothing to change on the way."""

import numpy as np

from reader.kernels.elements import Element, size_of
from reader.kernels.jit import helper
from reader.kernels.pointers import address_of, hold, pointer
from reader.kernels.records import Constants, Picture
from reader.kernels.rgb8 import channel_at
from reader.kernels.streaming import AHEAD, LINE, ROWS_AHEAD, put_bytes
from reader.kernels.vectors import clip, prefetch, stream

_CHUNK = 512  # pixels; so many stay in the first-level cache on their way out
_STREAMED = 1024  # pixels


@helper
def runs_of(first: Picture, second: Picture, rows: int) -> tuple[int, int]:
    """How many runs of pixels `rows` rows are in both pictures, and how long each is."""
    width = first.width
    joined = first.stride == width * first.pixel and second.stride == width * second.pixel
    return (1, rows * width) if joined else (rows, width)


@helper
def constants_of(k: Element, c: int, channels: int) -> tuple[float, ...]:
    """One channel's shift, scale, base, low and high."""
    return k[c], k[channels + c], k[2 * channels + c], k[3 * channels + c], k[4 * channels + c]


def copy(source: Picture, target: Picture, _: Constants) -> None:
    """The same dtype and the same layout."""
    runs, length = runs_of(source, target, source.height)
    for run in range(runs):
        to, origin = target.address + run * target.stride, source.address + run * source.stride
        put_bytes(to, origin, length * source.pixel, target.streamed)


def cast(source: Picture, target: Picture, _: Constants, stored: Element, wanted: Element) -> None:
    """The same values in a dtype that holds them all, and in either layout."""
    size, channels = size_of(wanted), source.channels
    staging = np.empty(_CHUNK * channels * size, np.uint8)
    staged = address_of(staging)
    runs, length = runs_of(source, target, source.height)
    for run in range(runs):
        for start in range(0, length, _CHUNK):
            count = min(_CHUNK, length - start)
            values = pointer(source.address + run * source.stride + start * source.pixel, stored)
            out = target.address + run * target.stride + start * target.pixel
            to = pointer(staged if target.streamed else out, wanted)
            apart = _CHUNK if target.streamed else target.plane // size
            if not target.plane:
                for x in range(count * channels):
                    to[x] = values[x]
            elif channels == 3:  # constant strides let the compiler vectorize
                for x in range(count):
                    red, green, blue = values[3 * x], values[3 * x + 1], values[3 * x + 2]
                    to[x], to[apart + x], to[2 * apart + x] = red, green, blue
            else:
                for c in range(channels):
                    for x in range(count):
                        to[c * apart + x] = values[x * channels + c]
            if target.streamed:
                for c in range(channels if target.plane else 1):
                    origin = staged + c * apart * size
                    put_bytes(out + c * target.plane, origin, count * target.pixel, True)
    hold(staging)


def normalize_rgb8(source: Picture, target: Picture, scaling: Constants) -> None:
    """Streams uint8 RGB to float32 planes. Nothing is staged, so arithmetic overlaps the stores."""
    k, (runs, length) = (
        pointer(scaling.constants, np.float32),
        runs_of(source, target, source.height),
    )
    plane, ahead = target.plane, AHEAD if runs == 1 else ROWS_AHEAD * source.stride
    for run in range(runs):
        line, out = source.address + run * source.stride, target.address + run * target.stride
        for start in range(0, length, _STREAMED):  # a plane at a time: mixed streams are slow
            _stream_channel(line, out, start, length, constants_of(k, 0, 3), 0, ahead)
            _stream_channel(line, out + plane, start, length, constants_of(k, 1, 3), 1, ahead)
            _stream_channel(line, out + 2 * plane, start, length, constants_of(k, 2, 3), 2, ahead)


@helper
def _stream_channel(
    line: int, to: int, start: int, length: int, constants: tuple[float, ...], c: int, ahead: int
) -> None:
    """The next cache lines of one channel of a run, and at its start the pixels around them."""
    head, tail = whole_lines(to, length)
    for x in range(head + start, min(head + start + _STREAMED, tail), 16):
        if c == 0:
            prefetch(line + 3 * x + ahead)
        stream(to + 4 * x, scaled_vector(channel_at(line + 3 * x, c), constants))
    for x in range(0 if start else head + length - tail):
        at = x if x < head else x - head + tail
        value = np.float32(pointer(line, np.uint8)[3 * at + c])
        pointer(to, np.float32)[at] = scaled(value, constants)


@helper
def whole_lines(out: int, count: int) -> tuple[int, int]:
    """Which of `count` float32 at `out` fill whole cache lines: the first, and the one after."""
    head = min(-out % LINE // 4, count)
    return head, head + (count - head) // 16 * 16


@helper
def scaled(value: Element, constants: tuple[float, ...]) -> float:
    shift, scale, base, low, high = constants
    value = (value - shift) * scale + base
    value = low if value < low else value  # written so that NaN stays NaN
    return high if value > high else value


@helper
def scaled_vector(values: Element, constants: tuple[float, ...]) -> Element:
    shift, scale, base, low, high = constants
    return clip((values - shift) * scale + base, low, high)
