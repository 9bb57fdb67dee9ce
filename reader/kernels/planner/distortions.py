"""The stages that draw a perspective or an elastic distortion for one sample."""

import numpy as np

from reader.kernels.draws import branch_of, subkey, unit
from reader.kernels.jit import Array, allocating_helper, helper
from reader.kernels.planner.affine import determinant, inverse, product
from reader.kernels.planner.operations import remap
from reader.kernels.planner.records import Drawn, Planning, Step, allocate
from reader.kernels.pointers import address_of, hold, pointer
from reader.kernels.points import Point, floor, least, lower
from reader.kernels.remaps import ELASTIC, PERSPECTIVE

F = np.float32
_NUDGE = 0.001  # pixels. A centre on the border of two takes the later one, however it is computed
_NODES_PER_SIGMA = 2.5  # between so many, a smooth field is linear to a hundredth of its size


@helper
def _corner(sample: Drawn, bound: Point, number: int, far: Point) -> Point:
    inwards = floor(
        Point(unit(sample.key, 2 * number + 1), unit(sample.key, 2 * number + 2), 0) * bound
    )
    return far * (sample.size - 1 - 2 * inwards) + inwards + Point(0, 0, 1)


def perspective(plan: Planning, sample: Drawn, step: Step) -> None:
    """Each corner moves inwards by whole pixels."""
    (scale, chance), last, zero = step.values[:2], sample.size - 1, Point(0, 0, 0)
    bound = floor(scale * floor(sample.size / 2)) + 1
    a, b = _corner(sample, bound, 0, zero), _corner(sample, bound, 1, Point(1, 0, 0))
    c, d = _corner(sample, bound, 2, Point(1, 1, 0)), _corner(sample, bound, 3, Point(0, 1, 0))
    at_a, at_b = -determinant((b, d, c, zero)), determinant((c, d, a, zero))
    at_c, at_d = determinant((b, d, a, zero)), determinant((b, c, a, zero))
    weights = Point(at_a, at_b, at_d) / at_c  # with these, b + d - a is c
    if unit(sample.key, 0) < chance and at_c and least(weights) > 0 and last.x * last.y:
        origin = a * weights.x
        forth = (b * weights.y - origin) / last.x, (d * weights.z - origin) / last.y, origin, zero
        move = remap(plan, sample, PERSPECTIVE, zero, sample.size)
        nudge = Point(1, 0, 0), Point(0, 1, 0), Point(_NUDGE, _NUDGE, 1), zero
        move.forth, move.back, sample.joined = forth, product(nudge, inverse(forth)), True


def elastic(plan: Planning, sample: Drawn, step: Step) -> None:
    """Uniform noise, blurred by `sigma` and scaled by half of `alpha`. It is made on a lattice."""
    alpha = Point(step.values[0], step.values[1], step.values[0])
    sigma = Point(step.values[2], step.values[3], step.values[2] * (plan.axes == 3))
    move, sample.joined = remap(plan, sample, ELASTIC, Point(0, 0, 0), sample.size), True
    move.spacing = max(np.floor(min(sigma.x, sigma.y) / _NODES_PER_SIGMA), 1)
    deep = Point(1, 1, plan.axes - 2)
    move.nodes = floor((sample.size - 1) / move.spacing) + 1 + deep
    sigma, nodes = sigma / move.spacing, move.nodes
    count = int(nodes.x * nodes.y * nodes.z)
    move.lattice = allocate(plan, 4 * plan.axes * count)
    for axis in range(plan.axes):
        margin = floor(lower(3.5 * sigma, 4 * sigma[axis]) + 0.5)  # torchvision's kernel is square
        room = nodes + 2 * margin
        values = _noise(branch_of(sample.key, axis), int(room.x * room.y * room.z))
        for along, stride in enumerate((1, int(room.x), int(room.x * room.y))):
            values = _blurred(values, stride, sigma[along], int(margin[along]))
        out = pointer(move.lattice + 4 * axis * count, F)
        gain, farthest = F(alpha[axis] / 2 / move.spacing ** (plan.axes / 2)), F(move.farthest)
        for row in range(int(nodes.y * nodes.z)):
            start = (row // int(nodes.y) * int(room.y) + row % int(nodes.y)) * int(room.x)
            for x in range(int(nodes.x)):
                out[row * int(nodes.x) + x] = shift = values[start + x] * gain
                farthest = max(farthest, abs(shift))
        move.farthest = farthest


@allocating_helper
def _noise(key: int, count: int) -> Array:
    """From -1 to 1."""
    bits, values = np.empty(count // 4 + 1, np.uint64), np.empty(count, F)
    for at in range(len(bits)):
        bits[at] = subkey(key, at)
    for at in range(count):
        values[at] = (F(pointer(address_of(bits), np.int16)[at]) + F(0.5)) * F(2.0**-15)
    hold(bits)
    return values


@allocating_helper
def _blurred(values: Array, stride: int, sigma: float, radius: int) -> Array:
    """Each result starts where its first value does, so there are fewer of them."""
    if not radius:
        return values
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    result, total = np.zeros(len(values) - 2 * radius * stride, F), weights.sum()
    for start in range(0, len(result), 2048):  # so many stay in the first cache
        out, count = pointer(address_of(result) + 4 * start, F), min(2048, len(result) - start)
        for k in range(len(weights)):
            source, weight = (
                pointer(address_of(values) + 4 * (start + k * stride), F),
                F(weights[k] / total),
            )
            for at in range(count):
                out[at] += source[at] * weight
    hold(values)
    return result
