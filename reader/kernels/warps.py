"""Stages that paint a turned or sheared layer, blending the four nearest source pixels."""

import numpy as np

from reader.kernels.elements import Element, element, number
from reader.kernels.jit import helper
from reader.kernels.layers import bounds_of, spans_of
from reader.kernels.picks import row_in_source
from reader.kernels.pointers import address_of, copy_bytes, hold, pointer
from reader.kernels.records import Layer, Picture
from reader.kernels.vectors import load, picker, store, view

_EVEN, _ODD = picker(range(0, 16, 2)), picker(range(1, 16, 2))
_RGB = picker(4 * p + c for p in range(8) for c in range(3))


def warp(source: Picture, target: Picture, layer: Layer, stored: Element) -> None:
    spans, channels = spans_of(layer, target.height, target.width), source.channels
    left, right = bounds_of(layer, 0, source.width, 0)
    top, bottom = bounds_of(layer, 1, source.height, 0)
    for y in range(target.height):
        u, du, v, dv = row_in_source(layer, y)
        out = pointer(target.address + y * target.stride, stored)
        for x in range(spans[y, 0], spans[y, 1]):
            column, across = _split(u + x * du - 0.5, left, right)
            row, down = _split(v + x * dv - 0.5, top, bottom)
            at = source.address + row * source.stride + column * source.pixel
            # A neighbour with no weight is not read, since it may be missing or NaN.
            upper, beside = pointer(at, stored), channels if across else 0
            lower = pointer(at + (source.stride if down else 0), stored)
            for c in range(channels):
                first = _between(
                    number(upper[c], stored), number(upper[c + beside], stored), across
                )
                second = _between(
                    number(lower[c], stored), number(lower[c + beside], stored), across
                )
                out[x * channels + c] = element(_between(first, second, down), stored)


@helper
def _split(place: float, low: int, high: int) -> tuple[int, Element]:
    place = place if place > low else np.float64(low)
    place = place if place < high - 1 else np.float64(high - 1)
    return int(place), np.float32(place - int(place))


@helper
def _between(first: float, second: float, share: float) -> Element:
    return first * (np.float32(1) - share) + second * share if share else first


def warp_rgb8(source: Picture, target: Picture, layer: Layer) -> None:
    """As `warp`, to 1/256 of a pixel, in three loops a row. Its bounds hold 2x2 pixels or more."""
    spans, room = spans_of(layer, target.height, target.width), target.width // 8 * 8 + 8
    left, right = bounds_of(layer, 0, source.width, 0)
    top, bottom = bounds_of(layer, 1, source.height, 0)
    buffer = np.empty(room * 36, np.uint8)
    at, stride = address_of(buffer), source.stride
    rows, columns = pointer(at, np.int32), pointer(at + 4 * room, np.int32)
    acrosses, downs = pointer(at + 8 * room, np.int32), pointer(at + 12 * room, np.int32)
    uppers, lowers, line = at + 16 * room, at + 24 * room, at + 32 * room
    origin = source.address + top * stride + 3 * left
    for y in range(target.height):
        start, count = spans[y, 0], spans[y, 1] - spans[y, 0]
        u, du, v, dv = row_in_source(layer, y)
        u, v = u + start * du - 0.5 - left, v + start * dv - 0.5 - top
        groups = (count + 7) // 8
        _fixed(u, du, right - left, 8 * groups, columns, acrosses)
        _fixed(v, dv, bottom - top, 8 * groups, rows, downs)
        for x in range(count):
            # Each load takes two pixels, and two more bytes on the side that surely has them.
            place = origin + rows[x] * stride + 3 * columns[x]
            copy_bytes(uppers + 8 * x, place, 8)
            copy_bytes(lowers + 8 * x, place + stride - 2, 8)
        for group in range(groups):
            across = load(at + 8 * room + 32 * group, np.uint16, 16)
            down = load(at + 12 * room + 32 * group, np.uint16, 16)
            upper = load(uppers + 64 * group, np.uint32, 16)
            lower = load(lowers + 64 * group, np.uint32, 16)
            a, b = _EVEN(upper), _EVEN(upper) >> 24 | _ODD(upper) << 8
            c, d = _EVEN(lower) >> 16 | _ODD(lower) << 16, _ODD(lower) >> 8
            pixels = (
                _blended(a, b, c, d, across, down, 0) | _blended(a, b, c, d, across, down, 8) << 8
            )
            store(line + 24 * group, _RGB(view(pixels, np.uint8)))
        copy_bytes(target.address + y * target.stride + 3 * start, line, 3 * count)
    hold(buffer)


@helper
def _fixed(
    first: float, step: float, limit: int, count: int, whole: Element, parts: Element
) -> None:
    """Positions as a pixel up to `limit - 2`, and the way to the next as 0..256, twice a word."""
    start, each = np.float32(first * 256 + 0.5), np.float32(step * 256)
    most, last = np.float32((limit - 1) * 256), np.int32(limit - 2)
    for x in range(count):
        place = start + np.float32(np.int32(x)) * each
        place = place if place > 0 else np.float32(0)
        fixed = np.int32(place if place < most else most)
        pixel = np.int32(fixed >> 8)
        pixel = pixel if pixel < last else last
        part = np.int32(fixed - np.int32(pixel << 8))
        whole[x], parts[x] = pixel, part | part << 16


@helper
def _blended(
    a: Element, b: Element, c: Element, d: Element, across: Element, down: Element, shift: int
) -> Element:
    """Red with blue (shift 0), or green (shift 8), of eight pixels: two channels to a word."""
    a, b = view(a, np.uint16) >> shift & 255, view(b, np.uint16) >> shift & 255
    c, d = view(c, np.uint16) >> shift & 255, view(d, np.uint16) >> shift & 255
    upper = ((a << 8) + (b - a) * across + 128) >> 8
    lower = ((c << 8) + (d - c) * across + 128) >> 8
    return ((upper << 8) + (lower - upper) * down + 128) >> 8
