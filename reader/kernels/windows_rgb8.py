"""`windows.resample` for uint8 RGB, four rows at a time.

A vector holds one pixel of each of the four rows, as four floats, of which the last is spare.
Released seeds depend on the order of the sums, which settles ties between two levels.
"""

import numpy as np

from reader.kernels.elements import Element
from reader.kernels.jit import helper
from reader.kernels.layers import box_of
from reader.kernels.pointers import address_of, copy_bytes, fill_bytes, hold, pointer
from reader.kernels.records import Layer, Picture
from reader.kernels.streaming import LINE, prefetch_bytes
from reader.kernels.vectors import (
    convert,
    fused,
    load,
    load_quarters,
    quarter_picker,
    store,
    store_quarters,
    view,
)
from reader.kernels.windows import range_of, taps_of

F = np.float32
_P0, _P1, _P2, _P3, _P4 = (
    quarter_picker(b for c in range(4) for b in (3 * p + c if c < 3 else None, None, None, None))
    for p in range(5)
)
PACKED = quarter_picker([4 * c + p for p in range(4) for c in range(3)] + [None] * 4)


def resample(source: Picture, target: Picture, layer: Layer) -> None:
    left, right, top, bottom = box_of(layer, target.height, target.width)
    count, height = right - left, bottom - top
    if not (count and height):
        return
    xs, across = taps_of(layer, 0, left, right, target.width, source)
    ys, down = taps_of(layer, 1, top, bottom, target.height, source)
    (first, columns), (highest, rows), taps, deep = range_of(xs), range_of(ys), 2, 2
    for x in range(count):
        taps = max(taps, xs[x, 1])
    for y in range(height):
        deep = max(deep, ys[y, 1])
    span, step = 3 * columns, 3 * count + 32
    room = np.empty((columns + taps + 6 + 2 * deep) * LINE + 8 * count + 4 * step + span + 80, "u1")
    sums = address_of(room) + -address_of(room) % LINE
    weights = sums + (columns + taps + 5) * LINE
    inputs = weights + deep * LINE
    places, lines = inputs + deep * LINE, inputs + deep * LINE + 8 * count + 32
    fill_bytes(sums, 0, weights - sums)
    for x in range(count):
        pointer(places, np.int64)[x] = sums + (xs[x, 0] - first) * LINE
    # Vectors run past the end of a row, so the last rows are read from a copy.
    origin, stride, copy = source.address + 3 * first, source.stride, lines + 4 * step
    end = origin + (highest + rows - 1) * stride + span
    copied = max(end - span - 16, origin + highest * stride)
    copy_bytes(copy, copied, end - copied)
    for start in range(0, height, 4):
        for r in range(4):
            y = min(start + r, height - 1)
            prefetch_bytes(origin + (ys[min(y + 4, height - 1), 0] + deep - 1) * stride, span)
            for k in range(deep):
                row = origin + (ys[y, 0] + min(k, ys[y, 1] - 1)) * stride
                pointer(inputs, np.int64)[4 * k + r] = row if row < copied else row - copied + copy
                for lane in range(4):
                    pointer(weights, F)[16 * k + 4 * r + lane] = down[y, k]
        given, apart = address_of(across), across.strides[0]
        if deep == 2:  # the usual counts get loops that the compiler unrolls
            _blend_down(inputs, weights, 2, columns, sums)
        else:
            _blend_down(inputs, weights, deep, columns, sums)
        if taps == 2:
            _blend_across(places, given, apart, 2, count, lines, step)
        else:
            _blend_across(places, given, apart, taps, count, lines, step)
        for r in range(min(height - start, 4)):
            out = target.address + (top + start + r) * target.stride + 3 * left
            copy_bytes(out, lines + r * step, 3 * count)
    hold((across, room))


@helper
def _floats(pixels: Element) -> Element:
    return convert(view(pixels, np.int32), F)


@helper
def _rows(inputs: int, k: int, at: int) -> Element:
    row = pointer(inputs + 32 * k, np.int64)
    return load_quarters(row[0] + at, row[1] + at, row[2] + at, row[3] + at)


@helper
def five_pixels(v: Element) -> tuple[Element, ...]:
    """From 16 bytes of each of four rows."""
    return _floats(_P0(v)), _floats(_P1(v)), _floats(_P2(v)), _floats(_P3(v)), _floats(_P4(v))


@helper
def _blend_down(inputs: int, weights: int, taps: int, columns: int, sums: int) -> None:
    for x in range(0, columns, 5):
        (a, b, c, d, e), w = five_pixels(_rows(inputs, 1, 3 * x)), load(weights + LINE, F, 16)
        a, b, c, d, e = a * w, b * w, c * w, d * w, e * w
        for turn in range(1, taps):
            k = turn if turn > 1 else 0
            (p, q, r, s, t), w = (
                five_pixels(_rows(inputs, k, 3 * x)),
                load(weights + k * LINE, F, 16),
            )
            a, b, c = fused(p, w, a), fused(q, w, b), fused(r, w, c)
            d, e = fused(s, w, d), fused(t, w, e)
        store(sums + x * LINE, a)
        store(sums + (x + 1) * LINE, b)
        store(sums + (x + 2) * LINE, c)
        store(sums + (x + 3) * LINE, d)
        store(sums + (x + 4) * LINE, e)


@helper
def _blend_across(
    places: int, weights: int, apart: int, taps: int, count: int, lines: int, step: int
) -> None:
    for x in range(0, count, 4):
        levels = _pixel(places, weights, apart, taps, x)
        levels = levels | _pixel(places, weights, apart, taps, min(x + 1, count - 1)) << 8
        levels = levels | _pixel(places, weights, apart, taps, min(x + 2, count - 1)) << 16
        levels = levels | _pixel(places, weights, apart, taps, min(x + 3, count - 1)) << 24
        store_quarters(lines + 3 * x, step, PACKED(view(levels, np.uint8)))


@helper
def _pixel(places: int, weights: int, apart: int, taps: int, x: int) -> Element:
    at, weight = pointer(places, np.int64)[x], pointer(weights + x * apart, F)
    first = 1 if taps <= 3 else 0
    total = load(at + first * LINE, F, 16) * weight[first]
    for turn in range(1, taps):
        k = 0 if turn == first else turn
        total = fused(load(at + k * LINE, F, 16), weight[k], total)
    return convert(total + 0.5, np.int32)
