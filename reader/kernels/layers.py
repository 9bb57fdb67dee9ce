"""Paints a moved picture from its layers, and finds the pixels on which a layer lies."""

import numpy as np

from reader.kernels import records
from reader.kernels.jit import Array, allocating_helper, call, helper
from reader.kernels.pointers import address_of, copy_bytes, hold, record
from reader.kernels.points import Point
from reader.kernels.records import Edge, Layer, Painting, Picture
from reader.kernels.stored import Window, fetched
from reader.kernels.streaming import repeat_bytes


def paint(current: Picture, target: Picture, painting: Painting) -> None:
    height, width = painting.height, painting.width
    target.height, target.width, target.stride = height, width, width * target.pixel
    address = lowest_seen(painting)
    alone = not record(address, 0, Layer).above
    while address:
        layer = record(address, 0, Layer)
        source = source_of(layer, painting, current)
        if alone and layer.painter == records.SHIFTED:  # a plain crop is a view
            left, top = round(layer.matrix[3].x), round(layer.matrix[3].y)
            if 0 <= left <= source.width - width and 0 <= top <= source.height - height:
                target.address = source.address + top * source.stride + left * source.pixel
                target.stride = source.stride
                return
        call(layer.stage, source, target, layer)
        address = layer.above


@helper
def source_of(layer: Layer, painting: Painting, current: Picture) -> Picture:
    if layer.source < 0:
        return current
    source, window = record(painting.inputs, layer.source, Picture), painting.window
    return (
        fetched(source, record(window, 0, Window), layer.low, layer.high) if source.file else source
    )


@helper
def lowest_seen(painting: Painting) -> int:
    """Nothing under a layer that covers all is painted."""
    lowest = address = painting.layers
    while address:
        layer = record(address, 0, Layer)
        if records.covers(layer, Point(painting.width, painting.height, painting.depth)):
            lowest = address
        address = layer.above
    return lowest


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
    left, right, top, bottom = 0, width, 0, height
    for number in range(layer.edge_count):
        edge = record(layer.edges, number, Edge)
        if edge.normal.x:
            left, right = narrowed(edge.normal.x, edge.offset, left, right)
        else:
            top, bottom = narrowed(edge.normal.y, edge.offset, top, bottom)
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
    spans = np.empty((height, 2), np.int64)
    for y in range(height):
        spans[y, 0], spans[y, 1] = 0, width
    for number in range(layer.edge_count):
        edge = record(layer.edges, number, Edge)
        cut(spans, edge.normal.x, edge.normal.y, edge.offset)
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
