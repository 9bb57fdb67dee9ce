"""Lists of layers: any number of moves in a row, folded into one resampling of each source."""

import numpy as np

from reader.kernels import records
from reader.kernels.jit import helper
from reader.kernels.planner.affine import (
    TINY,
    box_around,
    inverse,
    moves_whole_pixels,
    product,
    scaling,
)
from reader.kernels.planner.records import Operation, Planning, allocate
from reader.kernels.pointers import address_of, bytes_of, copy_bytes, record
from reader.kernels.points import Point, least, lower, most, total, upper
from reader.kernels.records import Edge, Layer
from reader.kernels.remaps import EDGE, Remap

_NUDGE = 1e-8  # far above rounding errors, and far below TINY


@helper
def window_layer(
    plan: Planning, source: int, corner: Point, extent: Point, size: Point, flip: Point
) -> int:
    """A part of a picture, scaled to `size` and then flipped."""
    layer = record(allocate(plan, bytes_of(Layer)), 0, Layer)
    layer.source, layer.flip, layer.reach = source, flip, extent / size
    layer.matrix, layer.low, layer.high = scaling(layer.reach, corner), corner, corner + extent
    return address_of(layer)


@helper
def interpolation_of(move: Operation) -> int:
    sharp = move.interpolation == records.BICUBIC and not move.antialiased
    return records.SHARP_BICUBIC if sharp else move.interpolation


@helper
def after(plan: Planning, address: int, warp: Operation) -> int:
    """A copy of a list of layers, with one more move. What that uncovers is left with no layer."""
    back, size = inverse(warp.matrix), warp.before
    blends, first, previous = not moves_whole_pixels(back), 0, 0
    while address:
        layer = record(allocate(plan, bytes_of(Layer)), 0, Layer)
        copy_bytes(address_of(layer), address, bytes_of(Layer))
        if previous:
            record(previous, 0, Layer).above = address_of(layer)
        first, previous, address = first or address_of(layer), address_of(layer), layer.above
        matrix = product(layer.matrix, scaling(1 - 2 * layer.flip, layer.flip * size))
        if blends:  # it sees only the picture so far
            low, high = box_around(matrix, Point(0, 0, 0), size)
            layer.low, layer.high = upper(layer.low, low), lower(layer.high, high)
            layer.interpolation = interpolation_of(warp)
        x, y, z, origin = product(matrix, back)
        # A centre that falls between two pixels takes the later one, however it is computed.
        layer.matrix = x, y, z, origin + Point(1, 1, plan.axes - 2) * (_NUDGE * blends)
        layer.flip = Point(0, 0, 0)
        if warp.antialiased:
            layer.reach = Point(np.hypot(x.x, y.x), np.hypot(x.y, y.y), 1)
        old, count = layer.edges, layer.edge_count
        layer.edge_count += 2 * plan.axes * warp.uncovers
        layer.edges = allocate(plan, layer.edge_count * bytes_of(Edge))
        for number in range(layer.edge_count):
            if number < count:
                normal, offset = record(old, number, Edge).normal, record(old, number, Edge).offset
            else:  # a side of the picture. A point on it belongs to the pixel after it
                axis, far = (number - count) // 2, (number - count) % 2
                normal = Point(int(axis == 0), int(axis == 1), int(axis == 2)) * (1 - 2 * far)
                offset = size[axis] - TINY if far else TINY
            edge = record(layer.edges, number, Edge)
            along = total(normal * back[0]), total(normal * back[1]), total(normal * back[2])
            edge.normal = Point(along[0], along[1], along[2])
            edge.offset = total(normal * back[3]) + offset
    return first


@helper
def over_fill(plan: Planning, address: int, step: int) -> int:
    """With a layer underneath, in the colour of that step's fill."""
    layer = record(allocate(plan, bytes_of(Layer)), 0, Layer)
    layer.source, layer.step, layer.above = records.FILL, step, address
    return address_of(layer)


@helper
def is_upright(layer: Layer) -> bool:
    """Whether it is neither turned nor sheared, and has no slanted edge."""
    upright = (layer.matrix[0].y == 0) & (layer.matrix[1].x == 0)
    for number in range(layer.edge_count):
        normal = record(layer.edges, number, Edge).normal
        upright &= normal.x * normal.y == 0
    return upright


@helper
def _averages(layer: Layer) -> bool:
    return most(layer.reach) >= 1 + TINY


@helper
def unfoldable(address: int, moved: int, warp: Operation) -> bool:
    """Whether one resampling cannot stand for some layers and then `warp`, which gave `moved`.

    It cannot both turn a picture and average over a wide area. A resize would also bring back
    detail that a shrink has lost, and leave the seams between layers hard. And it has one
    interpolation.
    """
    apart = False
    while address:
        layer, later = record(address, 0, Layer), record(moved, 0, Layer)
        address, moved = layer.above, later.above
        if layer.source == records.FILL:
            continue
        blends = _averages(layer) or not moves_whole_pixels(layer.matrix)
        apart |= blends and layer.interpolation != later.interpolation
        if warp.exact:
            apart |= blends
        elif warp.antialiased:
            apart |= most(layer.reach - upper(later.reach, 1)) > TINY
            apart |= not records.covers(layer, warp.before)
            apart |= _averages(later) and not is_upright(later)
        else:
            apart |= _averages(layer) and (warp.matrix[0].y != 0 or warp.matrix[1].x != 0)
    return apart


@helper
def painter_for(layer: Layer, nearest: bool, axes: int) -> int:
    if layer.source == records.FILL:
        return records.FILLED
    unblended = moves_whole_pixels(layer.matrix) and not _averages(layer)
    nearest |= layer.interpolation == records.NEAREST
    if layer.remap:
        if record(layer.remap, 0, Remap).kind >= EDGE:
            return records.PADDED
        if nearest or least(layer.high + Point(0, 0, 2)) < 2:
            return records.SAMPLED
        return records.SAMPLED_CUBIC if layer.interpolation else records.SAMPLED_LINEAR
    if layer.interpolation >= records.BICUBIC and not (unblended or nearest):
        mild = layer.interpolation == records.BICUBIC and is_upright(layer)
        return records.RESAMPLED_CUBIC if mild else records.SAMPLED_CUBIC
    if axes == 3:  # SHIFTED stands for every move of whole voxels
        return records.SHIFTED if unblended else records.PICKED if nearest else records.WARPED
    if not is_upright(layer):
        wide = least(layer.high - layer.low + Point(0, 0, 2)) >= 2
        blended = records.WARPED_WIDE if wide else records.WARPED
        return records.PICKED_TURNED if unblended or nearest else blended
    if unblended and layer.matrix[0].x > 0 and layer.matrix[1].y > 0 and not most(layer.flip):
        return records.SHIFTED
    return records.PICKED if unblended or nearest else records.RESAMPLED
