"""Stages that paint a layer from its nearest source pixels, whatever their dtype."""

import numpy as np

from reader.kernels.jit import Array, allocating_helper, helper
from reader.kernels.layers import bounds_of, box_of, spans_of
from reader.kernels.pointers import copy_bytes
from reader.kernels.records import Layer, Picture
from reader.kernels.streaming import ROWS_AHEAD, prefetch_bytes
from reader.kernels.vectors import load, picker, store

_MIRRORED = picker(3 * (15 - at // 3) + at % 3 for at in range(48))


@allocating_helper
def nearest(layer: Layer, axis: int, start: int, stop: int, count: int, limit: int) -> Array:
    """The source pixel of outputs start..stop of `count`, along one axis of an upright layer."""
    low, high = bounds_of(layer, axis, limit, 0)
    step, offset, flip = layer.matrix[axis][axis], layer.matrix[3][axis], layer.flip[axis]
    taken = np.empty(stop - start, np.int64)
    first, way = (count - 1 - start, -1) if flip else (start, 1)
    least, most = np.float64(low), np.float64(high - 1)
    for at in range(stop - start):  # with 32-bit conversions, this vectorizes
        centre = offset + (np.int32(first + way * at) + 0.5) * step
        centre = centre if centre > least else least
        taken[at] = np.int32(centre if centre < most else most)
    return taken


def pick(source: Picture, target: Picture, layer: Layer) -> None:
    """An upright layer."""
    left, right, top, bottom = box_of(layer, target.height, target.width)
    count, pixel = right - left, source.pixel
    if not count:
        return
    xs = nearest(layer, 0, left, right, target.width, source.width)
    ys = nearest(layer, 1, top, bottom, target.height, source.height)
    forwards, backwards = True, pixel == 3
    for x in range(count - 1, -1, -1):
        forwards, backwards = forwards and xs[x] == xs[0] + x, backwards and xs[x] == xs[0] - x
        xs[x] *= pixel
    for y in range(top, bottom):
        row = source.address + ys[y - top] * source.stride
        out = target.address + y * target.stride + left * pixel
        later = source.address + ys[min(y + ROWS_AHEAD, bottom - 1) - top] * source.stride
        prefetch_bytes(later + min(xs[0], xs[-1]), abs(xs[-1] - xs[0]))
        done = count if forwards else count // 16 * 16 if backwards else 0
        if forwards:
            copy_bytes(out, row + xs[0], count * pixel)
        else:
            for x in range(0, done, 16):
                store(out + 3 * x, _MIRRORED(load(row + xs[x + 15], np.uint8, 48)))
        gather(out, row, xs, done, count, pixel)


def pick_turned(source: Picture, target: Picture, layer: Layer) -> None:
    spans, places = spans_of(layer, target.height, target.width), np.empty(target.width, np.int64)
    left, right = bounds_of(layer, 0, source.width, 0)
    top, bottom = bounds_of(layer, 1, source.height, 0)
    stride, pixel = source.stride, source.pixel
    for y in range(target.height):
        u, du, v, dv = row_in_source(layer, y)
        for x in range(spans[y, 0], spans[y, 1]):
            column = min(max(np.int32(u + x * du), left), right - 1)
            row = min(max(np.int32(v + x * dv), top), bottom - 1)
            places[np.uint64(x)] = row * stride + column * pixel
        out = target.address + y * target.stride
        gather(out, source.address, places, spans[y, 0], spans[y, 1], pixel)


@helper
def row_in_source(layer: Layer, y: int) -> tuple[float, float, float, float]:
    """The source x of row y's first pixel centre and its step, then the same for the source y."""
    across, down, _, origin = layer.matrix
    first = down * (y + 0.5) + origin + across / 2
    return first.x, across.x, first.y, across.y


@helper
def gather(out: int, origin: int, places: Array, start: int, stop: int, pixel: int) -> None:
    """A constant size turns each copy into one or two instructions."""
    if pixel == 1:
        _gather_sized(out, origin, places, start, stop, 1)
    elif pixel == 2:
        _gather_sized(out, origin, places, start, stop, 2)
    elif pixel == 3:
        _gather_sized(out, origin, places, start, stop, 3)
    elif pixel == 4:
        _gather_sized(out, origin, places, start, stop, 4)
    elif pixel == 6:
        _gather_sized(out, origin, places, start, stop, 6)
    elif pixel == 12:
        _gather_sized(out, origin, places, start, stop, 12)
    else:
        _gather_sized(out, origin, places, start, stop, pixel)


@helper
def _gather_sized(out: int, origin: int, places: Array, start: int, stop: int, size: int) -> None:
    for x in range(start, stop):
        copy_bytes(out + x * size, origin + places[np.uint64(x)], size)
