"""Stages that paint a layer from each pixel's place in the source: for remaps and cubic turns."""

import numpy as np

from reader.kernels import records
from reader.kernels.colours import clipped
from reader.kernels.elements import Element, element, number, size_of
from reader.kernels.jit import Array, allocating_helper, helper, routine
from reader.kernels.layers import bounds_of, spans_of
from reader.kernels.picks import gather, row_in_source
from reader.kernels.pointers import address_of, copy_bytes, hold, pointer, record
from reader.kernels.records import Layer, Picture
from reader.kernels.remaps import Remap, folded, places_in_row, row_room
from reader.kernels.streaming import repeat_bytes
from reader.kernels.vectors import clip, convert, fused, load, load_quarters, picker, store
from reader.kernels.warps import blend_line, fixed_point
from reader.kernels.windows_rgb8 import five_pixels

F = np.float32
Box = tuple[int, ...]  # left, right, top and bottom
Floats = tuple[Element, ...]
_ROW_WEIGHTS = picker(lane // 4 for lane in range(16))
_FIRST_HALF, _SECOND_HALF = picker(range(8)), picker(range(8, 16))
_FIRST_ROW, _SECOND_ROW = picker(range(4)), picker(range(4, 8))


@allocating_helper
def _room_for(layer: Layer, width: int) -> tuple[Array, int]:
    """For a row's places, and the bytes from one axis to the next."""
    apart, line = 4 * (width // 16 + 1) * 16, 0
    if layer.remap:
        line = row_room(record(layer.remap, 0, Remap))
    return np.zeros(3 * apart + 4 * line, np.uint8), apart


@routine
def _place_row(
    layer: Layer, axes: int, y: int, z: int, start: int, count: int, places: int, apart: int
) -> None:
    """Under a remap, `reach` is the picture's size over the grid's."""
    if layer.remap:
        remap = record(layer.remap, 0, Remap)
        places_in_row(remap, layer.reach, axes, y, z, start, count, places, apart)
        return
    u, du, v, dv = row_in_source(layer, y)
    for x in range(count):
        pointer(places, F)[x] = u + np.int32(start + x) * du
        pointer(places + apart, F)[x] = v + np.int32(start + x) * dv


@helper
def _is_seen(source: Picture, places: int, apart: int, x: int) -> bool:
    u, v, w = (
        pointer(places, F)[x],
        pointer(places + apart, F)[x],
        pointer(places + 2 * apart, F)[x],
    )
    width, height, depth = F(source.width), F(source.height // source.depth), F(source.depth)
    return (u >= 0) & (u < width) & (v >= 0) & (v < height) & (w >= 0) & (w < depth)


@routine
def _seen_span(source: Picture, count: int, places: int, apart: int) -> tuple[int, int, bool]:
    """The first place within the source, the one after the last, and whether any between is not."""
    start, stop, seen = np.int32(count), np.int32(0), np.int32(0)
    for x in range(count):
        inside, at = _is_seen(source, places, apart, x), np.int32(x)
        start, stop = (
            min(start, at if inside else np.int32(count)),
            max(stop, np.int32((at + 1) * inside)),
        )
        seen = np.int32(seen + inside)
    return int(min(start, stop)), int(stop), bool(seen < stop - start)


@routine
def _fill_outside(
    source: Picture, layer: Layer, out: int, count: int, places: int, apart: int
) -> None:
    """An affine layer has edges for that."""
    if layer.remap:
        (start, stop, holes), pixel = _seen_span(source, count, places, apart), source.pixel
        repeat_bytes(out, layer.fill, pixel, start * pixel)
        repeat_bytes(out + stop * pixel, layer.fill, pixel, (count - stop) * pixel)
        for x in range(start, stop * holes):
            if not _is_seen(source, places, apart, x):
                copy_bytes(out + x * pixel, layer.fill, pixel)


@helper
def _cubic(way: Element) -> tuple[Element, ...]:
    """The weights of four neighbours, as in Pillow's transforms."""
    back = F(1) - way
    return -way * back * back, _near(way), _near(back), -way * way * back


@helper
def _near(way: Element) -> Element:
    return (way - F(2)) * way * way + F(1)


@helper
def _taps(place: Element, low: int, high: int, taps: int) -> tuple[Element, tuple[Element, ...]]:
    """The first of so many neighbours along an axis, and their weights. NaN counts as `low`."""
    place = place if place > F(low) else F(low)
    place = place if place < F(high) else F(high)
    if taps == 1:
        return np.int32(place), (F(1), F(0), F(0), F(0))
    before = np.floor(place - F(0.5))
    way = place - F(0.5) - before
    if taps == 2:
        return np.int32(before), (F(1) - way, way, F(0), F(0))
    return np.int32(before - F(1)), _cubic(way)


def sample(source: Picture, target: Picture, layer: Layer, stored: Element) -> None:
    """A picture or a volume, under any interpolation."""
    height, pixel, size = target.height // target.depth, source.pixel, size_of(stored)
    (room, apart), spans = _room_for(layer, target.width), spans_of(layer, height, target.width)
    places, axes = address_of(room), 2 + (source.depth > 1)
    xs, ys, zs = pointer(places, F), pointer(places + apart, F), pointer(places + 2 * apart, F)
    box = (
        *bounds_of(layer, 0, source.width, 0),
        *bounds_of(layer, 1, source.height // source.depth, 0),
    )
    for row in range(target.height):
        z, y = divmod(row, height)
        start, count = spans[y, 0], spans[y, 1] - spans[y, 0]
        _place_row(layer, axes, y, z, start, count, places, apart)
        out = target.address + row * target.stride + start * pixel
        for c in range(0, pixel, size):
            for x in range(count):
                to, place = pointer(out + x * pixel + c, stored), (xs[x], ys[x], zs[x])
                if layer.painter == records.SAMPLED:  # a class index may be too large for a float
                    to[0] = _nearest(source, c, box, place, stored)
                elif layer.painter == records.SAMPLED_CUBIC:
                    total = _blended(source, c, box, place, 4, 1, stored)
                    to[0] = element(clipped(total, F(layer.lowest), F(layer.highest)), stored)
                elif axes == 3:
                    to[0] = element(_blended(source, c, box, place, 2, 2, stored), stored)
                else:
                    to[0] = element(_blended(source, c, box, place, 2, 1, stored), stored)
        _fill_outside(source, layer, out, count, places, apart)
    hold(room)


@helper
def _value(source: Picture, c: int, box: Box, x: int, y: int, z: int, stored: Element) -> Element:
    """`c` is in bytes. The edges repeat."""
    x, y = min(max(x, box[0]), box[1] - 1), min(max(y, box[2]), box[3] - 1)
    at = min(max(z, 0), source.depth - 1) * source.slab + y * source.stride + x * source.pixel
    return pointer(source.address + at + c, stored)[0]


@helper
def _nearest(source: Picture, c: int, box: Box, place: Floats, stored: Element) -> Element:
    x, y = _taps(place[0], box[0], box[1], 1)[0], _taps(place[1], box[2], box[3], 1)[0]
    return _value(
        source, c, box, int(x), int(y), int(_taps(place[2], 0, source.depth, 1)[0]), stored
    )


@helper
def _blended(
    source: Picture, c: int, box: Box, place: Floats, taps: int, slices: int, stored: Element
) -> Element:
    (x, across), (y, down) = (
        _taps(place[0], box[0], box[1], taps),
        _taps(place[1], box[2], box[3], taps),
    )
    (z, deep), total = _taps(place[2], 0, source.depth, slices), F(0)
    for k in range(slices):
        for j in range(taps):
            for i in range(taps):
                weight = across[i] * down[j] * deep[k]
                value = number(_value(source, c, box, x + i, y + j, z + k, stored), stored)
                total += value * weight if weight else F(0)  # or a NaN would spread
    return total


def linear_rgb8(source: Picture, target: Picture, layer: Layer) -> None:
    """As `sample`, for a remap of a picture of at least 2 x 2 pixels."""
    (room, apart), width = _room_for(layer, target.width), target.width
    buffer, stride, places = (
        np.empty(4 * apart, np.uint8),
        np.uint32(source.stride),
        address_of(room),
    )
    cells, columns, rows = address_of(buffer), source.width, source.height
    for y in range(target.height):
        _place_row(layer, 2, y, 0, 0, width, places, apart)
        start, stop, _ = _seen_span(source, width, places, apart)
        xs, ys = pointer(places + 4 * start, F), pointer(places + apart + 4 * start, F)
        for x in range((stop - start + 7) // 8 * 8):
            column, across = fixed_point(xs[x] * F(256) - F(127.5), columns)
            row, down = fixed_point(ys[x] * F(256) - F(127.5), rows)
            pointer(cells, np.uint32)[x] = np.uint32(row) * stride + np.uint32(3 * column)
            pointer(cells + apart, np.int32)[x] = across
            pointer(cells + 2 * apart, np.int32)[x] = down * 256 - (down >> 8)
        blend_line(source.address, source.stride, cells, apart, stop - start)
        out = target.address + y * target.stride
        copy_bytes(out + 3 * start, cells + 3 * apart, 3 * (stop - start))
        _fill_outside(source, layer, out, width, places, apart)
    hold((room, buffer))


@allocating_helper
def _bordered(source: Picture, left: int, right: int, top: int, bottom: int) -> tuple[Array, int]:
    """A copy of a box, whose edges repeat for two pixels, and its stride."""
    stride = 3 * (right - left + 4)
    copy = np.empty((bottom - top + 4) * stride + 16, np.uint8)
    for y in range(bottom - top + 4):
        row = source.address + min(max(top + y - 2, top), bottom - 1) * source.stride
        out = address_of(copy) + y * stride
        copy_bytes(out + 6, row + 3 * left, stride - 12)
        for k in range(2):
            copy_bytes(out + 3 * k, row + 3 * left, 3)
            copy_bytes(out + stride - 3 - 3 * k, row + 3 * right - 3, 3)
    return copy, stride


def cubic_rgb8(source: Picture, target: Picture, layer: Layer) -> None:
    """As `sample`. Each quarter of a vector has one of a pixel's four rows of neighbours."""
    left, right = bounds_of(layer, 0, source.width, 0)
    top, bottom = bounds_of(layer, 1, source.height, 0)
    copy, stride = _bordered(source, left, right, top, bottom)
    (room, apart), spans = (
        _room_for(layer, target.width),
        spans_of(layer, target.height, target.width),
    )
    buffer, places = np.empty(11 * apart, np.uint8), address_of(room)
    weights, line = pointer(address_of(buffer), F), address_of(buffer) + 10 * apart
    cells = pointer(address_of(buffer) + 8 * apart, np.int64)
    for y in range(target.height):
        start, count = spans[y, 0], spans[y, 1] - spans[y, 0]
        _place_row(layer, 2, y, 0, start, count, places, apart)
        for x in range(count):
            u, across = _taps(pointer(places, F)[x], left, right, 4)
            v, down = _taps(pointer(places + apart, F)[x], top, bottom, 4)
            cells[x] = (v - top + 2) * stride + 3 * (u - left + 2)
            for k in range(4):
                weights[8 * x + k], weights[8 * x + 4 + k] = across[k], down[k]
        for x in range(count):
            at = address_of(copy) + cells[x]
            a, b, c, d, _ = five_pixels(
                load_quarters(at, at + stride, at + 2 * stride, at + 3 * stride)
            )
            total = fused(b, weights[8 * x + 1], a * weights[8 * x])
            total = fused(d, weights[8 * x + 3], fused(c, weights[8 * x + 2], total))
            total = total * _ROW_WEIGHTS(load(address_of(buffer) + 32 * x + 16, F, 4))
            total = _FIRST_HALF(total) + _SECOND_HALF(total)
            levels = convert(clip(_FIRST_ROW(total) + _SECOND_ROW(total), 0, 255) + 0.5, np.int32)
            store(line + 3 * x, convert(levels, np.uint8))
        out = target.address + y * target.stride + 3 * start
        copy_bytes(out, line, 3 * count)
        _fill_outside(source, layer, out, count, places, apart)
    hold((room, copy, buffer))


def pad(source: Picture, target: Picture, layer: Layer) -> None:
    """A crop whose corner is the matrix's shift, and which reaches into a border."""
    kind, pixel, width = record(layer.remap, 0, Remap).kind, source.pixel, target.width
    left, top, xs = round(layer.matrix[3].x), round(layer.matrix[3].y), np.empty(width, np.int64)
    start, stop = min(max(-left, 0), width), max(min(source.width - left, width), 0)
    for x in range(width):
        xs[x] = folded(kind, left + x, source.width) * pixel
    for y in range(target.height):
        row = source.address + folded(kind, top + y, source.height) * source.stride
        out = target.address + y * target.stride
        copy_bytes(out + start * pixel, row + (left + start) * pixel, max(stop - start, 0) * pixel)
        for side in range(2):
            gather(out, row, xs, stop * side, width if side else start, pixel)
