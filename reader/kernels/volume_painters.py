"""Stages that paint one layer of a volume, a row at a time.

A piece of a row takes several loops. Most of them vectorize, and the one that reads the source is
so short that the processor waits for many of its reads at once.
"""

import numpy as np

from reader.kernels.elements import Element, element, number, size_of
from reader.kernels.jit import helper
from reader.kernels.layers import bounds_of, narrowed
from reader.kernels.pointers import address_of, copy_bytes, hold, pointer, record
from reader.kernels.records import Edge, Layer, Picture
from reader.kernels.streaming import repeat_bytes
from reader.kernels.vectors import clip, convert, load, store

F = np.float32
Triple = tuple[float, float, float]
Bounds = tuple[int, int]
_BLOCK = 16  # rows that go through all slices together, so that their source stays in the cache
_PIECE = 128  # voxels
_LANES = np.arange(8.0)


@helper
def span_of(layer: Layer, width: int, y: int, z: int) -> tuple[int, int]:
    """The first voxel of a row on which the layer lies, and the one after its last."""
    start, stop = 0, width
    for which in range(layer.edge_count):
        edge = record(layer.edges, which, Edge)
        offset = edge.normal.y * (y + 0.5) + edge.normal.z * (z + 0.5) + edge.offset
        start, stop = narrowed(edge.normal.x, offset, start, stop)
    return start, stop


@helper
def row_of(layer: Layer, target: Picture, y: int, z: int) -> tuple[Triple, Triple]:
    """Where the centre of a row's first voxel lies in the source, and the step to the next."""
    m, way = layer.matrix, -1.0 if layer.flip[0] else 1.0
    a = target.width - 0.5 if layer.flip[0] else 0.5
    b = target.height // target.depth - 0.5 - y if layer.flip[1] else y + 0.5
    c = target.depth - 0.5 - z if layer.flip[2] else z + 0.5
    first, step = m[0] * a + m[1] * b + m[2] * c + m[3], m[0] * way
    return (first.x, first.y, first.z), (step.x, step.y, step.z)


@helper
def box_of(layer: Layer, source: Picture) -> tuple[Bounds, ...]:
    return (
        bounds_of(layer, 0, source.width, 0),
        bounds_of(layer, 1, source.height // source.depth, 0),
        bounds_of(layer, 2, source.depth, 0),
    )


@helper
def _row_in_turn(turn: int, target: Picture) -> tuple[int, int]:
    """The y and z of the row to paint in that turn."""
    top = turn // (_BLOCK * target.depth) * _BLOCK
    z, y = divmod(turn - top * target.depth, min(_BLOCK, target.height // target.depth - top))
    return top + y, z


def fill(_source: Picture, target: Picture, layer: Layer) -> None:
    for z in range(target.depth):
        for y in range(target.height // target.depth):
            start, stop = span_of(layer, target.width, y, z)
            out = target.address + z * target.slab + y * target.stride + start * target.pixel
            repeat_bytes(out, layer.fill, target.pixel, (stop - start) * target.pixel)


def pick(source: Picture, target: Picture, layer: Layer, stored: Element) -> None:
    """Each voxel takes the nearest one."""
    buffer, box = np.empty(3 * _PIECE, np.int32), box_of(layer, source)
    for turn in range(target.height):
        y, z = _row_in_turn(turn, target)
        (left, right), (first, step) = (
            span_of(layer, target.width, y, z),
            row_of(layer, target, y, z),
        )
        for start in range(left, right, _PIECE):
            count = min(right - start, _PIECE)
            to = target.address + z * target.slab + y * target.stride + start * target.pixel
            for axis in range(3):
                low, high = box[axis]
                for x in range(0, count, 8):
                    places = _places(first[axis], step[axis], start + x, low, high - 1)
                    store(address_of(buffer) + 4 * (axis * _PIECE + x), convert(places, np.int32))
            if source.channels == 1:  # a constant size turns each copy into one instruction
                _gather(to, source, address_of(buffer), count, size_of(stored))
            else:
                _gather(to, source, address_of(buffer), count, source.pixel)
    hold(buffer)


@helper
def _gather(to: int, source: Picture, cells: int, count: int, size: int) -> None:
    origin, stride, slab, cell = (
        source.address,
        source.stride,
        source.slab,
        pointer(cells, np.int32),
    )
    for x in range(count):
        at = origin + cell[x] * size + cell[_PIECE + x] * stride + cell[2 * _PIECE + x] * slab
        copy_bytes(to + x * size, at, size)


@helper
def _places(first: float, step: float, x: int, low: int, high: int) -> Element:
    """Along one axis of the source: where eight voxels of a row lie, from x on."""
    return clip(load(address_of(_LANES), np.float64, 8) * step + (first + x * step), low, high)


def blend(source: Picture, target: Picture, layer: Layer, stored: Element) -> None:
    """Each voxel is a blend of the eight nearest."""
    buffer, box, size = np.empty(23 * _PIECE, F), box_of(layer, source), size_of(stored)
    cells, shares, values, near = (
        address_of(buffer), address_of(buffer) + 12 * _PIECE, address_of(buffer) + 24 * _PIECE,
        address_of(buffer) + 28 * _PIECE,
    )  # fmt: skip
    for turn in range(target.height):
        y, z = _row_in_turn(turn, target)
        (left, right), (first, step) = (
            span_of(layer, target.width, y, z),
            row_of(layer, target, y, z),
        )
        for start in range(left, right, _PIECE):
            count = min(right - start, _PIECE)
            to = target.address + z * target.slab + y * target.stride + start * target.pixel
            for axis in range(3):
                low, high = box[axis]
                for x in range(0, count, 8):  # a voxel that is not the last, and the way on from it
                    places = _places(first[axis] - 0.5, step[axis], start + x, low, high - 1)
                    cell = convert(clip(places, low, max(high - 2, low)), np.int32)
                    store(cells + 4 * (axis * _PIECE + x), cell)
                    way = convert(places - convert(cell, np.float64), F)
                    store(shares + 4 * (axis * _PIECE + x), way)
            for c in range(source.channels):
                _fetch(source, source.address + c * size, box, cells, count, near, size)
                _mix(near, shares, count, values, stored)
                out, mixed = pointer(to + c * size, stored), pointer(values, F)
                if source.channels == 1:  # a constant stride lets the compiler vectorize
                    for x in range(count):
                        out[x] = element(mixed[x], stored)
                else:
                    for x in range(count):
                        out[x * source.channels] = element(mixed[x], stored)
    hold(buffer)


@helper
def _fetch(
    source: Picture,
    origin: int,
    box: tuple[Bounds, ...],
    cells: int,
    count: int,
    near: int,
    size: int,
) -> None:
    """Into four lists, for each voxel, the pairs of neighbours in the four rows around it."""
    pixel, stride, slab, cell = source.pixel, source.stride, source.slab, pointer(cells, np.int32)
    beside, below = pixel * (box[0][1] - box[0][0] > 1), stride * (box[1][1] - box[1][0] > 1)
    behind = slab * (box[2][1] - box[2][0] > 1)
    for x in range(count):
        at = origin + cell[x] * pixel + cell[_PIECE + x] * stride + cell[2 * _PIECE + x] * slab
        for k in range(4):
            row, to = at + k % 2 * below + k // 2 * behind, near + 2 * size * (k * _PIECE + x)
            if beside == size:
                copy_bytes(to, row, 2 * size)
            else:
                copy_bytes(to, row, size)
                copy_bytes(to + size, row + beside, size)


@helper
def _mix(near: int, shares: int, count: int, values: int, stored: Element) -> None:
    pairs, way, mixed = pointer(near, stored), pointer(shares, F), pointer(values, F)
    for x in range(count):
        across, down, deep = way[x], way[_PIECE + x], way[2 * _PIECE + x]
        front = _between(
            _pair(pairs, x, across, stored), _pair(pairs, _PIECE + x, across, stored), down
        )
        upper, lower = (
            _pair(pairs, 2 * _PIECE + x, across, stored),
            _pair(pairs, 3 * _PIECE + x, across, stored),
        )
        mixed[x] = _between(front, _between(upper, lower, down), deep)


@helper
def _pair(pairs: Element, at: int, share: float, stored: Element) -> Element:
    return _between(number(pairs[2 * at], stored), number(pairs[2 * at + 1], stored), share)


@helper
def _between(first: float, second: float, share: float) -> Element:
    """A value with next to no weight is left out, since it may be NaN."""
    mixed: Element = first * (F(1) - share) + second * share
    mixed = first if share < F(1e-6) else mixed
    return second if share > F(1 - 1e-6) else mixed
