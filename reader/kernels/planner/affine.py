"""Affine maps."""

import numpy as np

from reader.kernels.jit import helper
from reader.kernels.points import Affine, Point, lower, most, rint, total, upper

TINY = 1e-6  # pixels


@helper
def scaling(scale: Point, offset: Point) -> Affine:
    return Point(scale.x, 0, 0), Point(0, scale.y, 0), Point(0, 0, scale.z), offset


@helper
def turned(m: Affine, step: Point) -> Point:
    """Where a step goes. Unlike a point, it is not shifted."""
    return m[0] * step.x + m[1] * step.y + m[2] * step.z


@helper
def product(second: Affine, first: Affine) -> Affine:
    x, y, z = turned(second, first[0]), turned(second, first[1]), turned(second, first[2])
    return x, y, z, turned(second, first[3]) + second[3]


@helper
def _cross(a: Point, b: Point) -> Point:
    return Point(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


@helper
def determinant(m: Affine) -> float:
    return total(m[0] * _cross(m[1], m[2]))


@helper
def inverse(m: Affine) -> Affine:
    """It is exact for a map of whole pixels."""
    a, b, c = _cross(m[1], m[2]), _cross(m[2], m[0]), _cross(m[0], m[1])
    size, offset = total(m[0] * a), Point(total(a * m[3]), total(b * m[3]), total(c * m[3]))
    x, y, z = Point(a.x, b.x, c.x), Point(a.y, b.y, c.y), Point(a.z, b.z, c.z)
    return x / size, y / size, z / size, offset / -size


@helper
def rotation(degrees: float, shear_x: float, shear_y: float) -> Affine:
    """Shears along x and then y, by these slopes, and a clockwise turn about the origin."""
    angle = degrees * (np.pi / 180)
    cos = np.rint(np.cos(angle) * 1e15) / 1e15  # so that a quarter turn is exact
    sin = np.rint(np.sin(angle) * 1e15) / 1e15
    a, c = cos + sin * shear_y, sin - cos * shear_y
    down = Point(-a * shear_x - sin, -c * shear_x + cos, 0)
    return Point(a, c, 0), down, Point(0, 0, 1), Point(0, 0, 0)


@helper
def placed(m: Affine, origin: Point, place: Point) -> Affine:
    """The same map, shifted so that it takes `origin` to `place`."""
    return m[0], m[1], m[2], place - turned(m, origin)


@helper
def box_around(m: Affine, low: Point, high: Point) -> tuple[Point, Point]:
    """The lowest and the highest corner around a box after the map."""
    x0, y0, z0 = m[0] * low.x, m[1] * low.y, m[2] * low.z
    x1, y1, z1 = m[0] * high.x, m[1] * high.y, m[2] * high.z
    first = lower(x0, x1) + lower(y0, y1) + lower(z0, z1) + m[3]
    return first, upper(x0, x1) + upper(y0, y1) + upper(z0, z1) + m[3]


@helper
def moves_whole_pixels(m: Affine) -> bool:
    """Whether it takes every pixel centre to another, as shifts, flips and quarter turns do."""
    x, y, z = rint(m[0]), rint(m[1]), rint(m[2])
    error = most(upper(upper(abs(m[0] - x), abs(m[1] - y)), abs(m[2] - z)))
    one_each = most(abs(abs(x) + abs(y) + abs(z) - 1)) == 0
    return one_each & (error < 1e-9) & (most(abs(m[3] - rint(m[3]))) < TINY)
