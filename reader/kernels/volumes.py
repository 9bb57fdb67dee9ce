"""Stages that paint a moved volume from its layers, a row at a time."""

import numpy as np

from reader.kernels import program
from reader.kernels.elements import Element, element, number, size_of
from reader.kernels.jit import Array, call, helper, stage
from reader.kernels.layers import bounds_of, narrowed
from reader.kernels.pictures import describe
from reader.kernels.pointers import copy_bytes, pointer, record
from reader.kernels.records import PICTURE, VOLUME_LAYER, Painting, Picture, VolumeLayer
from reader.kernels.streaming import prefetch_bytes, repeat_bytes
from reader.kernels.warps import between, split

Triple = tuple[float, float, float]
_ROWS_AHEAD = 8


def paint(current: Picture, target: Picture, painting: Painting) -> None:
    target.depth, target.height = painting.depth, painting.depth * painting.height
    target.width, target.stride = painting.width, painting.width * target.pixel
    target.slab = painting.height * target.stride
    for which in range(painting.count):
        layer = record(painting.layers, which, VOLUME_LAYER)
        source = record(painting.inputs, layer.source, PICTURE) if layer.source >= 0 else current
        if layer.painter:
            call(pointer(painting.painters, np.int64)[layer.painter], source, target, layer)


@helper
def _span(layer: VolumeLayer, width: int, y: int, z: int) -> tuple[int, int]:
    """The first voxel of a row on which the layer lies, and the one after its last."""
    edges, start, stop = pointer(layer.edges, np.float64), 0, width
    for at in range(0, 4 * layer.edge_count, 4):
        offset = edges[at + 1] * (y + 0.5) + edges[at + 2] * (z + 0.5) + edges[at + 3]
        start, stop = narrowed(edges[at], offset, start, stop)
    return start, stop


@helper
def _row(layer: VolumeLayer, target: Picture, y: int, z: int) -> tuple[Triple, Triple]:
    """Where the centre of a row's first voxel lies in the source, and the step to the next."""
    m, way = layer.matrix, -1.0 if layer.flip[0] else 1.0
    a = target.width - 0.5 if layer.flip[0] else 0.5
    b = target.height // target.depth - 0.5 - y if layer.flip[1] else y + 0.5
    c = target.depth - 0.5 - z if layer.flip[2] else z + 0.5
    first = (
        m[0, 0] * a + m[0, 1] * b + m[0, 2] * c + m[0, 3],
        m[1, 0] * a + m[1, 1] * b + m[1, 2] * c + m[1, 3],
        m[2, 0] * a + m[2, 1] * b + m[2, 2] * c + m[2, 3],
    )
    return first, (way * m[0, 0], way * m[1, 0], way * m[2, 0])


@helper
def _bounds(layer: VolumeLayer, source: Picture) -> tuple[tuple[int, int], ...]:
    return (
        bounds_of(layer, 0, source.width, 0),
        bounds_of(layer, 1, source.height // source.depth, 0),
        bounds_of(layer, 2, source.depth, 0),
    )


@helper
def _voxel(place: float, bounds: tuple[int, int]) -> int:
    return min(max(int(place), bounds[0]), bounds[1] - 1)


def fill(_source: Picture, target: Picture, layer: VolumeLayer) -> None:
    for z in range(target.depth):
        for y in range(target.height // target.depth):
            start, stop = _span(layer, target.width, y, z)
            out = target.address + z * target.slab + y * target.stride + start * target.pixel
            repeat_bytes(out, layer.fill, target.pixel, (stop - start) * target.pixel)


def pick(source: Picture, target: Picture, layer: VolumeLayer, stored: Element) -> None:
    """Each voxel takes the nearest one."""
    (xs, ys, zs), channels = _bounds(layer, source), source.channels
    rows, slab, stride, pixel = (
        target.height // target.depth,
        source.slab,
        source.stride,
        source.pixel,
    )
    for z in range(target.depth):
        for y in range(rows):
            start, stop = _span(layer, target.width, y, z)
            (u, v, w), (du, dv, dw) = _row(layer, target, y, z)
            to = target.address + z * target.slab + y * target.stride
            first, last = _voxel(u + start * du, xs), _voxel(u + (stop - 1) * du, xs)
            if (dv, dw, abs(du), abs(last - first)) == (0, 0, 1, stop - start - 1):
                line = source.address + _voxel(w, zs) * slab + _voxel(v, ys) * stride
                line += min(first, last) * pixel
                ahead = (-1 if layer.flip[1] else 1) * int(layer.matrix[1, 1]) * _ROWS_AHEAD
                prefetch_bytes(line + ahead * stride, (stop - start) * pixel)
                _copy(to + start * pixel, line, stop - start, channels, du < 0, stored)
                continue
            out = pointer(to, stored)
            for x in range(start, stop):
                at = _voxel(w + x * dw, zs) * slab + _voxel(v + x * dv, ys) * stride
                at += source.address + _voxel(u + x * du, xs) * pixel
                if channels == 1:
                    out[x] = pointer(at, stored)[0]
                else:
                    copy_bytes(to + x * pixel, at, pixel)


@helper
def _copy(to: int, line: int, count: int, channels: int, backwards: bool, stored: Element) -> None:
    out, values, pixel = pointer(to, stored), pointer(line, stored), channels * size_of(stored)
    if not backwards:
        copy_bytes(to, line, count * pixel)
    elif channels == 1:
        for x in range(count):
            out[x] = values[count - 1 - x]
    else:
        for x in range(count):
            copy_bytes(to + x * pixel, line + (count - 1 - x) * pixel, pixel)


def blend(source: Picture, target: Picture, layer: VolumeLayer, stored: Element) -> None:
    """Each voxel is a blend of the eight nearest. One with no weight is not read."""
    (xs, ys, zs), channels = _bounds(layer, source), source.channels
    slab, stride, pixel, origin = source.slab, source.stride, source.pixel, source.address
    for z in range(target.depth):
        for y in range(target.height // target.depth):
            start, stop = _span(layer, target.width, y, z)
            (u, v, w), (du, dv, dw) = _row(layer, target, y, z)
            out = pointer(target.address + z * target.slab + y * target.stride, stored)
            for c in range(channels):
                for x in range(start, stop):
                    column, across = split(u + x * du - 0.5, *xs)
                    row, down = split(v + x * dv - 0.5, *ys)
                    slice_, deep = split(w + x * dw - 0.5, *zs)
                    at = origin + slice_ * slab + row * stride + column * pixel
                    at += c * size_of(stored)
                    steps = pixel if across else 0, stride if down else 0
                    near = _in_slice(at, steps, across, down, stored)
                    far = _in_slice(at + (slab if deep else 0), steps, across, down, stored)
                    out[x * channels + c] = element(between(near, far, deep), stored)


@helper
def _in_slice(
    at: int, steps: tuple[int, int], across: float, down: float, stored: Element
) -> float:
    beside, below = steps
    upper = between(_value(at, stored), _value(at + beside, stored), across)
    lower = between(_value(at + below, stored), _value(at + below + beside, stored), across)
    return between(upper, lower, down)


@helper
def _value(at: int, stored: Element) -> float:
    return number(pointer(at, stored)[0], stored)


def resampled(
    volume: Array, matrix: Array, size: tuple[int, ...], nearest: bool, fill: float
) -> Array:
    """A contiguous (D, H, W, C) volume on another grid, of `size`. The build uses this.

    `matrix` takes a result's voxel (d, h, w, 1) to the volume's. What lies more than half a voxel
    outside the volume gets `fill`.
    """
    result, order = np.full((*size, volume.shape[3]), fill, volume.dtype), [2, 1, 0, 3]
    back = np.array(matrix, float)[order][:, order]
    back[:3, 3] += 0.5 - back[:3, :3].sum(axis=1) / 2 + 1e-8  # ties go to the later voxel
    sides = np.array(volume.shape[2::-1], float)
    edges = np.concatenate([back[:3], np.outer(sides, [0, 0, 0, 1]) - back[:3]])
    layer = np.zeros(1, VOLUME_LAYER)
    layer["matrix"], layer["high"] = back, sides
    layer["edges"], layer["edge_count"] = edges.ctypes.data, len(edges)

    def described(array: Array) -> Array:
        sizes, address = np.array([array.shape[:3]], np.int64), np.array([array.ctypes.data])
        return describe(address, sizes, sizes, array.shape[3], array.itemsize, False, False)

    painter = stage(pick if nearest else blend, volume.dtype.name)
    volume = np.ascontiguousarray(volume)
    program.run_each(painter, described(volume), described(result), layer.ctypes.data, 0)
    return result
