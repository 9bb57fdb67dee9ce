"""Stages that paint a turned or sheared layer, blending the four nearest source pixels."""

import numpy as np

from reader.kernels.elements import Element, element, number
from reader.kernels.jit import helper
from reader.kernels.layers import bounds_of, spans_of
from reader.kernels.picks import row_in_source
from reader.kernels.pointers import address_of, copy_bytes, hold, pointer
from reader.kernels.records import Layer, Picture
from reader.kernels.streaming import prefetch_bytes
from reader.kernels.vectors import high_product, join, load, picker, store, view

_WARMED_BYTES = 400_000


def _words(first: int) -> Element:
    """From each of four 8-byte loads, the pixel at byte `first`, as four 16-bit values."""
    return picker(
        b for p in range(4) for c in range(4) for b in (8 * p + first + c if c < 3 else None, None)
    )


_UPPER_LEFT, _UPPER_RIGHT, _LOWER_LEFT, _LOWER_RIGHT = map(_words, (0, 3, 2, 5))
# A group's eight pixels go in two vectors, 0 1 4 5 and 2 3 6 7, so that no lane crosses the middle.
_FIRST = picker(2 * p for p in (0, 1, 4, 5) for _ in range(4))
_SECOND = picker(2 * p for p in (2, 3, 6, 7) for _ in range(4))
_RGB = picker(16 * (p // 4) + 8 * (p % 2) + 2 * c + p // 2 % 2 for p in range(8) for c in range(3))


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
    """As `warp`, to 1/256 of a pixel, in two loops a row. See `painter_for` for when."""
    spans, room = spans_of(layer, target.height, target.width), target.width // 8 * 8 + 8
    left, right = bounds_of(layer, 0, source.width, 0)
    top, bottom = bounds_of(layer, 1, source.height, 0)
    buffer = np.empty(room * 15, np.uint8)
    at, stride = address_of(buffer), np.uint32(source.stride)
    places, acrosses, downs, line = at, at + 4 * room, at + 8 * room, at + 12 * room
    corner = source.address + top * source.stride + 3 * left
    _warm(source, left, right, top, bottom)
    for y in range(target.height):
        start, count = spans[y, 0], spans[y, 1] - spans[y, 0]
        u, du, v, dv = row_in_source(layer, y)
        u, v = u + start * du - 0.5 - left, v + start * dv - 0.5 - top
        for x in range((count + 7) // 8 * 8):
            column, across = _fixed(u, du, x, right - left)
            row, down = _fixed(v, dv, x, bottom - top)
            pointer(places, np.uint32)[x] = np.uint32(row) * stride + np.uint32(3 * column)
            pointer(acrosses, np.int32)[x], pointer(downs, np.int32)[x] = (
                across,
                down * 256 - (down >> 8),
            )
        blend_line(corner, source.stride, places, 4 * room, count)
        copy_bytes(target.address + y * target.stride + 3 * start, line, 3 * count)
    hold(buffer)


@helper
def blend_line(upper: int, stride: int, places: int, apart: int, count: int) -> None:
    """From three lists, `apart` bytes from one another, into a line of pixels after them.

    They have each pixel's offset from `upper`, its way across, and its way down.
    """
    lower = upper + stride - 2  # a load takes two more bytes, on the side that surely has them
    for at in range(places, places + (count + 7) // 8 * 32, 32):
        across, down = load(at + apart, np.uint16, 16), load(at + 2 * apart, np.uint16, 16)
        first = _blended(upper, lower, at, _FIRST(across), _FIRST(down))
        second = _blended(upper, lower, at + 8, _SECOND(across), _SECOND(down))
        pixels = _RGB(view(first >> 8 | second & 0xFF00, np.uint8))
        store(places + 3 * apart + (at - places) // 32 * 24, pixels)


@helper
def _warm(source: Picture, left: int, right: int, top: int, bottom: int) -> None:
    """A slanted walk defeats the processor's prefetch, so a small source is asked for at once."""
    size = (right - left) * source.pixel
    for y in range(top, bottom if size * (bottom - top) < _WARMED_BYTES else top):
        prefetch_bytes(source.address + y * source.stride + left * source.pixel, size)


@helper
def _fixed(first: float, step: float, x: int, limit: int) -> tuple[Element, Element]:
    """Of position x of a row."""
    place = np.float32(first * 256 + 0.5) + np.float32(np.int32(x)) * np.float32(step * 256)
    return fixed_point(place, limit)


@helper
def fixed_point(place: Element, limit: int) -> tuple[Element, Element]:
    """From 256ths: a pixel up to `limit - 2`, and 0..256 for the way to the next."""
    most, last = np.float32((limit - 1) * 256), np.int32(limit - 2)
    place = place if place > 0 else np.float32(0)
    fixed = np.int32(place if place < most else most)
    pixel = np.int32(fixed >> 8)
    pixel = pixel if pixel < last else last
    return pixel, np.int32(fixed - np.int32(pixel << 8))


@helper
def _gathered(origin: int, places: int) -> Element:
    at = pointer(places, np.uint32)
    low = join(load(origin + at[0], np.uint64, 1), load(origin + at[1], np.uint64, 1))
    high = join(load(origin + at[4], np.uint64, 1), load(origin + at[5], np.uint64, 1))
    return view(join(low, high), np.uint8)


@helper
def _blended(upper: int, lower: int, places: int, across: Element, down: Element) -> Element:
    """Four pixels, times 256. `across` goes up to 256, and `down` up to 65,535."""
    above, below, back = _gathered(upper, places), _gathered(lower, places), across * 0xFFFF + 256
    above = (
        view(_UPPER_LEFT(above), np.uint16) * back + view(_UPPER_RIGHT(above), np.uint16) * across
    )
    below = (
        view(_LOWER_LEFT(below), np.uint16) * back + view(_LOWER_RIGHT(below), np.uint16) * across
    )
    return high_product(above, down * 0xFFFF + 0xFFFF) + high_product(below, down) + 129
