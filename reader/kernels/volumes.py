"""Paints a moved volume from its layers."""

import numpy as np

from reader.kernels import program, records
from reader.kernels.jit import Array, call, helper, stage
from reader.kernels.layers import lowest_seen, source_of
from reader.kernels.pictures import describe
from reader.kernels.pointers import record
from reader.kernels.records import Layer, Painting, Picture
from reader.kernels.volume_painters import blend, box_of, pick, row_of


def paint(current: Picture, target: Picture, painting: Painting) -> None:
    target.depth, target.height = painting.depth, painting.depth * painting.height
    target.width, target.stride = painting.width, painting.width * target.pixel
    target.slab, address = painting.height * target.stride, lowest_seen(painting)
    alone = painting.may_view and not record(address, 0, Layer).above
    while address:
        layer = record(address, 0, Layer)
        source = source_of(layer, painting, current)
        if not (alone and layer.painter == records.SHIFTED and _viewed(source, target, layer)):
            call(layer.stage, source, target, layer)
        address = layer.above


@helper
def _viewed(source: Picture, target: Picture, layer: Layer) -> bool:
    """Make the target a view for `voxels.py`, if all of it lies in the source. Steps may be < 0."""
    (u, v, w), (du, dv, dw) = row_of(layer, target, 0, 0)
    (p, q, r), _ = row_of(layer, target, target.height // target.depth - 1, target.depth - 1)
    (xs, ys, zs), last = box_of(layer, source), target.width - 1
    for first, far, (low, high) in (
        (u, p + last * du, xs),
        (v, q + last * dv, ys),
        (w, r + last * dw, zs),
    ):
        if not (low <= first < high and low <= far < high):
            return False
    steps = source.pixel, source.stride, source.slab
    target.address = source.address + int(u) * steps[0] + int(v) * steps[1] + int(w) * steps[2]
    target.pixel, target.stride = _step(layer, 0, steps), _step(layer, 1, steps)
    target.slab = _step(layer, 2, steps)
    return True


@helper
def _step(layer: Layer, axis: int, steps: tuple[int, int, int]) -> int:
    way = layer.matrix[axis]
    step = round(way.x) * steps[0] + round(way.y) * steps[1] + round(way.z) * steps[2]
    return -step if layer.flip[axis] else step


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
    layer = np.zeros(1, Layer.dtype)
    layer["matrix"], layer["high"] = back[:3].T, sides
    layer["edges"], layer["edge_count"] = edges.ctypes.data, len(edges)

    def described(array: Array) -> Array:
        sizes, address = np.array([array.shape[:3]], np.int64), np.array([array.ctypes.data])
        return describe(address, sizes, sizes, array.shape[3], array.itemsize, False, False)

    painter = stage(pick if nearest else blend, volume.dtype.name)
    volume = np.ascontiguousarray(volume)
    program.run_each(painter, described(volume), described(result), layer.ctypes.data, 0)
    return result
