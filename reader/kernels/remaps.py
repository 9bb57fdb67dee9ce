"""Moves that no affine map describes: where each pixel of the result lies in the source."""

import numpy as np

from reader.kernels.elements import Element
from reader.kernels.jit import helper, routine
from reader.kernels.pointers import pointer
from reader.kernels.points import Affine, Point, floor, lower, upper
from reader.kernels.records import Record

F = np.float32
PERSPECTIVE, ELASTIC, EDGE, REFLECT, SYMMETRIC = range(5)


class Remap(Record):
    """All is in the grid's pixels. From EDGE on, it is a crop that reaches into a border."""

    kind: int
    back: Affine  # PERSPECTIVE: its first three points take (x, y, 1) of the result to the source
    forth: Affine
    lattice: (
        int  # ELASTIC: the address of float32 shifts to the source, (axes, depth, rows, columns)
    )
    nodes: Point  # along each axis. The first lies on the first pixel's centre
    spacing: float
    farthest: float  # of the shifts


@helper
def folded(kind: int, at: int, size: int) -> int:
    """The pixel that a border shows at `at`."""
    if 0 <= at < size or kind == EDGE:
        return min(max(at, 0), size - 1)
    repeats_edge = int(kind == SYMMETRIC)
    period = max(2 * (size - 1 + repeats_edge), 1)
    return at % period if at % period < size else period - repeats_edge - at % period


@helper
def row_room(remap: Remap) -> int:
    """The floats that `places_in_row` needs beside its results."""
    return int(remap.nodes.x) + 1


@routine
def places_in_row(
    remap: Remap, scale: Point, axes: int, y: int, z: int, start: int, count: int, places: int,
    apart: int,
) -> None:  # fmt: skip
    """For PERSPECTIVE or ELASTIC, in a picture that is `scale` times the grid's size.

    At `places` go `count` float32 for each of the `axes`, `apart` bytes from one axis to the next.
    After three of those comes the `row_room`.
    """
    first, step = Point(start + 0.5, y + 0.5, z + 0.5) / scale, F(1 / scale.x)
    if remap.kind == PERSPECTIVE:
        m, xs, ys = remap.back, pointer(places, F), pointer(places + apart, F)
        sizes = Point(scale.x, scale.y, 1)
        at, way = (m[0] * first.x + m[1] * first.y + m[2]) * sizes, m[0] * sizes / scale.x
        u, v, w, du, dv, dw = F(at.x), F(at.y), F(at.z), F(way.x), F(way.y), F(way.z)
        for x in range(count):
            along = F(np.int32(x))
            depth = w + along * dw
            inverse = F(1) / depth if depth > F(1e-9) else F(np.nan)  # beyond the horizon
            xs[x], ys[x] = (u + along * du) * inverse, (v + along * dv) * inverse
        return
    line, node = pointer(places + 3 * apart, F), (first - 0.5) / remap.spacing
    begin, pace, last = F(node.x), step / F(remap.spacing), F(remap.nodes.x - 1)
    for axis in range(axes):
        _shifts_in_row(remap, axis, node, line)
        out, gain = pointer(places + axis * apart, F), F(scale[axis])
        centre, moves = F(first[axis]) * gain, F(axis == 0)
        for x in range(count):
            place = begin + F(np.int32(x)) * pace
            place = place if place > 0 else F(0)
            place = place if place < last else last
            n = np.int32(place)
            shift = line[n] + (line[n + 1] - line[n]) * (place - F(n))
            out[x] = centre + moves * F(np.int32(x)) + shift * gain


@helper
def _cell(remap: Remap, node: Point) -> tuple[Point, Point, Point]:
    """The nodes before and after a place, and the way between them."""
    node = lower(upper(node, 0), remap.nodes - 1)
    return floor(node), lower(floor(node) + 1, remap.nodes - 1), node - floor(node)


@helper
def _row(remap: Remap, axis: int, y: float, z: float) -> Element:
    nodes = remap.nodes
    return pointer(remap.lattice + 4 * int(((axis * nodes.z + z) * nodes.y + y) * nodes.x), F)


@helper
def _shifts_in_row(remap: Remap, axis: int, node: Point, line: Element) -> None:
    (low, high, way), count = _cell(remap, node), int(remap.nodes.x)
    a, b = _row(remap, axis, low.y, low.z), _row(remap, axis, high.y, low.z)
    c, d = _row(remap, axis, low.y, high.z), _row(remap, axis, high.y, high.z)
    down, deep = F(way.y), F(way.z)
    for x in range(count):
        front, back = a[x] + (b[x] - a[x]) * down, c[x] + (d[x] - c[x]) * down
        line[x] = front + (back - front) * deep
    line[count] = line[count - 1]


@helper
def _shift_at(remap: Remap, axis: int, place: Point) -> float:
    low, high, way = _cell(remap, Point(place.x - 0.5, place.y - 0.5, 0) / remap.spacing)
    a, b, left, right = _row(remap, axis, low.y, 0), _row(remap, axis, high.y, 0), low.x, high.x
    above = a[int(left)] + (a[int(right)] - a[int(left)]) * way.x
    return above + (b[int(left)] + (b[int(right)] - b[int(left)]) * way.x - above) * way.y


@routine
def moved_point(remap: Remap, point: Point) -> Point:
    """Where a point of a picture goes, under PERSPECTIVE or ELASTIC."""
    if remap.kind == PERSPECTIVE:
        at = remap.forth[0] * point.x + remap.forth[1] * point.y + remap.forth[2]
        return Point(at.x, at.y, 0) / max(at.z, 1e-9)
    at = point
    for _ in range(12):  # in half steps, which settle in a fold too
        at = (at + point - Point(_shift_at(remap, 0, at), _shift_at(remap, 1, at), 0)) / 2
    return at
