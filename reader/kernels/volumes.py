"""Paints a moved volume from its layers."""

import numpy as np

from reader.kernels import program, records
from reader.kernels.jit import Array, call, helper, kernel, stage
from reader.kernels.pictures import describe
from reader.kernels.pointers import pointer, record
from reader.kernels.records import PICTURE, VOLUME_LAYER, Painting, Picture, VolumeLayer
from reader.kernels.volume_painters import blend, box_of, pick, row_of, span_of


@kernel()
def choose_painters(layers: Array, on: Array, nearest: Array) -> int:
    """As `layers.choose_painters`. SHIFTED stands for every move of whole voxels."""
    used = 0
    for i in range(len(layers)):
        for which in range(layers.shape[1] if on[i] else 0):
            layer, whole = layers[i, which], True
            for axis in range(3):
                steps = 0.0
                for column in range(4):
                    value = layer.matrix[axis, column]
                    whole &= abs(value - np.rint(value)) < (1e-9 if column < 3 else 1e-6)
                    steps += abs(np.rint(value)) * (column < 3)
                whole &= steps == 1
            layer.painter = records.PICKED if nearest[i] else records.WARPED
            if layer.source < records.CURRENT:
                layer.painter = records.FILLED * (layer.source == records.FILL)
            elif whole:
                layer.painter = records.SHIFTED
            used |= 1 << layer.painter
    return used


def paint(current: Picture, target: Picture, painting: Painting) -> None:
    target.depth, target.height = painting.depth, painting.depth * painting.height
    target.width, target.stride = painting.width, painting.width * target.pixel
    target.slab, lowest, highest = painting.height * target.stride, 0, 0
    for which in range(painting.count):  # nothing under a layer that covers all is painted
        layer = record(painting.layers, which, VOLUME_LAYER)
        if layer.painter:
            lowest, highest = which if _covers(layer, target) else lowest, which
    for which in range(lowest, highest + 1):
        layer = record(painting.layers, which, VOLUME_LAYER)
        source = record(painting.inputs, layer.source, PICTURE) if layer.source >= 0 else current
        alone = painting.may_view and lowest == highest and layer.painter == records.SHIFTED
        if layer.painter and not (alone and _viewed(source, target, layer)):
            call(pointer(painting.painters, np.int64)[layer.painter], source, target, layer)


@helper
def _covers(layer: VolumeLayer, target: Picture) -> bool:
    rows, covers = target.height // target.depth, True
    for corner in range(4):
        span = span_of(
            layer, target.width, corner % 2 * (rows - 1), corner // 2 * (target.depth - 1)
        )
        covers &= span == (0, target.width)
    return covers


@helper
def _viewed(source: Picture, target: Picture, layer: VolumeLayer) -> bool:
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
def _step(layer: VolumeLayer, axis: int, steps: tuple[int, int, int]) -> int:
    m = layer.matrix
    step = (
        round(m[0, axis]) * steps[0] + round(m[1, axis]) * steps[1] + round(m[2, axis]) * steps[2]
    )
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
