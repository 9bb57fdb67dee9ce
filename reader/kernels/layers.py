"""Paints a moved picture from its layers, and finds the pixels on which a layer lies."""

import numpy as np

from reader.kernels import records
from reader.kernels.jit import Array, allocating_helper, call, helper, kernel
from reader.kernels.pointers import address_of, copy_bytes, hold, pointer, record
from reader.kernels.records import LAYER, PICTURE, Layer, Painting, Picture
from reader.kernels.streaming import repeat_bytes

_TINY = 1e-6


@kernel()
def choose_painters(layers: Array, on: Array, nearest: Array) -> int:
    """Give each layer of the samples that are on a painter. Returns a bit for each one used."""
    used = 0
    for i in range(len(layers)):
        for number in range(layers.shape[1] if on[i] else 0):
            layer = layers[i, number]
            layer.painter = _painter_for(layer, nearest[i])
            used |= 1 << layer.painter
    return used


@helper
def _painter_for(layer: Layer, nearest: bool) -> int:
    """The compiled form of `upright` and `unblended` in `augment.layers`."""
    if layer.source < records.CURRENT:
        return records.FILLED if layer.source == records.FILL else records.NO_PAINTER
    m, edges = layer.matrix, pointer(layer.edges, np.float64)
    upright, unblended, wide = m[0, 1] == 0 and m[1, 0] == 0, True, True
    for at in range(0, 3 * layer.edge_count, 3):
        upright &= edges[at] * edges[at + 1] == 0
    for axis in range(2):
        a, b, c = m[axis, 0], m[axis, 1], m[axis, 2]
        whole = abs(a - np.rint(a)) < 1e-9 and abs(b - np.rint(b)) < 1e-9
        whole &= abs(np.rint(a)) + abs(np.rint(b)) == 1 and abs(c - np.rint(c)) < _TINY
        unblended &= whole and layer.reach[axis] < 1 + _TINY
        wide &= layer.high[axis] - layer.low[axis] >= 2
    if not upright:
        blended = records.WARPED_WIDE if wide else records.WARPED
        return records.PICKED_TURNED if unblended or nearest else blended
    if unblended and m[0, 0] > 0 and m[1, 1] > 0 and not (layer.flip[0] or layer.flip[1]):
        return records.SHIFTED
    return records.PICKED if unblended or nearest else records.RESAMPLED


def paint(current: Picture, target: Picture, painting: Painting) -> None:
    height, width = painting.height, painting.width
    target.height, target.width, target.stride = height, width, width * target.pixel
    lowest = highest = 0
    for number in range(painting.count):  # nothing under a layer that covers all is painted
        layer = record(painting.layers, number, LAYER)
        if layer.painter:
            lowest, highest = number if _covers(layer, height, width) else lowest, number
    for number in range(lowest, highest + 1):
        layer = record(painting.layers, number, LAYER)
        source = record(painting.inputs, layer.source, PICTURE) if layer.source >= 0 else current
        if lowest == highest and layer.painter == records.SHIFTED:  # a plain crop is a view
            left, top = round(layer.matrix[0, 2]), round(layer.matrix[1, 2])
            inside = 0 <= left <= source.width - width and 0 <= top <= source.height - height
            if inside:
                target.address = source.address + top * source.stride + left * source.pixel
                target.stride = source.stride
                return
        if layer.painter:
            call(pointer(painting.painters, np.int64)[layer.painter], source, target, layer)


@helper
def _covers(layer: Layer, height: int, width: int) -> bool:
    edges = pointer(layer.edges, np.float64)
    for at in range(0, 3 * layer.edge_count, 3):
        a, b = edges[at], edges[at + 1]
        if (
            a * (0.5 if a > 0 else width - 0.5) + b * (0.5 if b > 0 else height - 0.5)
            < -edges[at + 2]
        ):
            return False
    return True


@helper
def narrowed(slope: float, offset: float, start: int, stop: int) -> tuple[int, int]:
    """The part of start..stop whose pixel centres have `slope * centre + offset >= 0`."""
    if slope == 0:
        return start, stop if offset >= 0 else start
    crossing = min(max(-offset / slope - 0.5, start - 1.0), stop + 1.0)
    if slope > 0:
        return min(max(int(np.ceil(crossing)), start), stop), stop
    return start, max(min(int(np.floor(crossing)) + 1, stop), start)


@helper
def box_of(layer: Layer, height: int, width: int) -> tuple[int, int, int, int]:
    """The left, right, top and bottom of a layer whose edges are all upright."""
    edges = pointer(layer.edges, np.float64)
    left, right, top, bottom = 0, width, 0, height
    for at in range(0, 3 * layer.edge_count, 3):
        if edges[at]:
            left, right = narrowed(edges[at], edges[at + 2], left, right)
        else:
            top, bottom = narrowed(edges[at + 1], edges[at + 2], top, bottom)
    return left, right, top, bottom


@helper
def cut(spans: Array, a: float, b: float, c: float) -> None:
    """Leave of each row's span what has `a x + b y + c >= 0`."""
    for y in range(len(spans)):
        if spans[y, 0] < spans[y, 1]:
            spans[y, 0], spans[y, 1] = narrowed(a, b * (y + 0.5) + c, spans[y, 0], spans[y, 1])


@allocating_helper
def spans_of(layer: Layer, height: int, width: int) -> Array:
    """For each row, the first pixel of any layer and the one after its last."""
    spans, edges = np.empty((height, 2), np.int64), pointer(layer.edges, np.float64)
    for y in range(height):
        spans[y, 0], spans[y, 1] = 0, width
    for at in range(0, 3 * layer.edge_count, 3):
        cut(spans, edges[at], edges[at + 1], edges[at + 2])
    return spans


@helper
def bounds_of(layer: Layer, axis: int, limit: int, halvings: int) -> tuple[int, int]:
    """The source pixels that may be read along x (axis 0) or y: at least one, and all there."""
    scale = 1 / (1 << halvings)
    low = min(max(int(np.floor(layer.low[axis] * scale + 1e-6)), 0), limit - 1)
    return low, max(min(int(np.ceil(layer.high[axis] * scale - 1e-6)), limit), low + 1)


def fill(_source: Picture, target: Picture, layer: Layer) -> None:
    pixel, size = target.pixel, target.width * target.pixel
    line = np.empty(size, np.uint8)
    start = address_of(line)
    repeat_bytes(start, layer.fill, pixel, size)
    spans = spans_of(layer, target.height, target.width)
    for y in range(target.height):
        out = target.address + y * target.stride + spans[y, 0] * pixel
        copy_bytes(out, start, (spans[y, 1] - spans[y, 0]) * pixel)
    hold(line)
