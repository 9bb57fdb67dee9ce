"""Stages that paint an upright layer at another scale, bicubically.

As in Pillow, rows are resampled first and stored in the picture's dtype. A cubic overshoots, so
where it is clipped decides the result.
"""

import numpy as np

from reader.kernels.colours import clipped
from reader.kernels.elements import Element, element, number
from reader.kernels.jit import Array, helper
from reader.kernels.layers import box_of
from reader.kernels.pointers import address_of, copy_bytes, fill_bytes, hold, pointer
from reader.kernels.records import Layer, Picture
from reader.kernels.streaming import LINE, prefetch_bytes
from reader.kernels.vectors import (
    clip,
    convert,
    fused,
    load,
    load_quarters,
    store,
    store_quarters,
    view,
)
from reader.kernels.windows import range_of, taps_of
from reader.kernels.windows_rgb8 import PACKED, five_pixels

F = np.float32


def resample(source: Picture, target: Picture, layer: Layer, stored: Element) -> None:
    left, right, top, bottom = box_of(layer, target.height, target.width)
    count, channels, low, high = right - left, source.channels, F(layer.lowest), F(layer.highest)
    if not (count and bottom - top):
        return
    xs, across = taps_of(layer, 0, left, right, target.width, source)
    ys, down = taps_of(layer, 1, top, bottom, target.height, source)
    (highest, rows), size = range_of(ys), count * channels
    room = np.empty((rows + 1) * size * source.pixel // channels + 4 * size, np.uint8)
    sums, between = pointer(address_of(room), F), pointer(address_of(room) + 4 * size, stored)
    for y in range(rows):
        values = pointer(source.address + (highest + y) * source.stride, stored)
        for x in range(count):
            for c in range(channels):
                total = F(0)
                for k in range(xs[x, 1]):
                    total += number(values[(xs[x, 0] + k) * channels + c], stored) * across[x, k]
                between[(y * count + x) * channels + c] = element(clipped(total, low, high), stored)
    for y in range(bottom - top):
        fill_bytes(address_of(room), 0, 4 * size)
        for k in range(ys[y, 1]):
            first, weight = (ys[y, 0] - highest + k) * size, down[y, k]
            for x in range(size):
                sums[x] += number(between[first + x], stored) * weight
        out = pointer(target.address + (top + y) * target.stride + left * target.pixel, stored)
        for x in range(size):
            out[x] = element(clipped(sums[x], low, high), stored)
    hold(room)


def resample_rgb8(source: Picture, target: Picture, layer: Layer) -> None:
    """As `resample`. Across, a vector holds a pixel of four rows, as in `windows_rgb8.py`."""
    left, right, top, bottom = box_of(layer, target.height, target.width)
    count = right - left
    if not (count and bottom - top):
        return
    xs, across = taps_of(layer, 0, left, right, target.width, source)
    ys, down = taps_of(layer, 1, top, bottom, target.height, source)
    (first, columns), (highest, rows), taps = range_of(xs), range_of(ys), 1
    for x in range(count):
        taps = max(taps, xs[x, 1])
    span, step, spread = 3 * columns, (3 * count // LINE + 2) * LINE, (columns + taps + 5) * LINE
    room = np.empty(spread + (rows + 4) * step + 4 * span + 2 * LINE, np.uint8)
    floats = address_of(room) + -address_of(room) % LINE
    between, inputs = floats + spread, floats + spread + (rows + 4) * step
    fill_bytes(floats, 0, spread)
    for start in range(0, rows, 4):
        for r in range(4):  # from a copy, since vectors run past the end of a row
            row = source.address + (highest + min(start + r, rows - 1)) * source.stride + 3 * first
            copy_bytes(inputs + r * span, row, span)
            prefetch_bytes(row + 4 * source.stride, span)
        for x in range(0, columns, 5):
            at = inputs + 3 * x
            pixels = five_pixels(load_quarters(at, at + span, at + 2 * span, at + 3 * span))
            for k in range(5):
                store(floats + (x + k) * LINE, pixels[k])
        _across(floats - first * LINE, xs, across, taps, between + start * step, step)
    line = between + (rows + 3) * step
    for y in range(bottom - top):
        _down(between + (ys[y, 0] - highest) * step, step, down[y], ys[y, 1], line, 3 * count)
        copy_bytes(target.address + (top + y) * target.stride + 3 * left, line, 3 * count)
    hold(room)


@helper
def _levels(values: Element) -> Element:
    return convert(clip(values, 0, 255) + 0.5, np.int32)


@helper
def _across(floats: int, xs: Array, weights: Array, taps: int, out: int, step: int) -> None:
    """Four pixels at a time, so that their sums overlap in the processor."""
    last = len(xs) - 1
    for x in range(0, len(xs), 4):
        i, j, k = min(x + 1, last), min(x + 2, last), min(x + 3, last)
        a = b = c = d = load(floats + xs[x, 0] * LINE, F, 16) * 0
        for tap in range(taps):
            at = floats + tap * LINE
            a = fused(load(at + xs[x, 0] * LINE, F, 16), weights[x, tap], a)
            b = fused(load(at + xs[i, 0] * LINE, F, 16), weights[i, tap], b)
            c = fused(load(at + xs[j, 0] * LINE, F, 16), weights[j, tap], c)
            d = fused(load(at + xs[k, 0] * LINE, F, 16), weights[k, tap], d)
        levels = _levels(a) | _levels(b) << 8 | _levels(c) << 16 | _levels(d) << 24
        store_quarters(out + 3 * x, step, PACKED(view(levels, np.uint8)))


@helper
def _down(rows: int, step: int, weights: Array, taps: int, out: int, size: int) -> None:
    for at in range(0, size, 64):
        total = convert(convert(load(rows + at, np.uint8, 64), np.int32), F) * weights[0]
        for tap in range(1, taps):
            row = convert(convert(load(rows + tap * step + at, np.uint8, 64), np.int32), F)
            total = fused(row, weights[tap], total)
        store(out + at, convert(_levels(total), np.uint8))
