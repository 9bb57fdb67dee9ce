"""The stages that draw a change of values for one sample, and the policies' operations."""

import numpy as np

from reader.kernels import colours
from reader.kernels.draws import branch_of, unit
from reader.kernels.jit import helper
from reader.kernels.planner.affine import placed, rotation
from reader.kernels.planner.moves import ATTEMPTS, random_extent, shares
from reader.kernels.planner.operations import add, between, warp
from reader.kernels.planner.records import (
    BLUR,
    ERASE,
    NOISE,
    RECOLOUR,
    SHARPEN,
    Drawn,
    Operation,
    Planning,
    Step,
)
from reader.kernels.points import Point, floor
from reader.kernels.stages import number_of


@helper
def _recolour(plan: Planning, sample: Drawn, effect: int, amount: float) -> Operation:
    operation = add(plan, sample, RECOLOUR)
    operation.effect, operation.amount = effect, amount
    return operation


def recolour(plan: Planning, sample: Drawn, step: Step) -> None:
    """Any one effect, with a chance and a range of amounts."""
    effect, chance, low, high = step.values[:4]
    share = unit(sample.key, 0)
    if share < chance:
        _recolour(plan, sample, int(effect), between(low, high, share / chance))


def jitter(plan: Planning, sample: Drawn, step: Step) -> None:
    """Some effects in a random order. After their count, each has its number and its range."""
    count, order = int(step.values[0]), branch_of(sample.key, 0)
    for turn in range(count):
        for which in range(count):
            earlier = 0
            for other in range(count):
                earlier += unit(order, other) < unit(order, which)
            if earlier == turn:
                low, high = step.values[3 * which + 2], step.values[3 * which + 3]
                amount = between(low, high, unit(sample.key, which))
                _recolour(plan, sample, int(step.values[3 * which + 1]), amount)


def blur(plan: Planning, sample: Drawn, step: Step) -> None:
    operation = add(plan, sample, BLUR)
    operation.amount = between(step.values[0], step.values[1], unit(sample.key, 0))
    operation.high = Point(step.values[2], step.values[3], step.values[4])


def noise(plan: Planning, sample: Drawn, step: Step) -> None:
    operation = add(plan, sample, NOISE)
    operation.amount, operation.mean, clips = step.values[:3]
    operation.key, operation.clips = branch_of(sample.key, 0), clips != 0


def erase(plan: Planning, sample: Drawn, step: Step) -> None:
    for attempt in range(ATTEMPTS if unit(branch_of(sample.key, 0), 0) < step.values[4] else 0):
        tried = random_extent(sample, step, attempt)
        extent = Point(tried.y, tried.x, 1)  # its ratio is height over width
        if extent.x < sample.size.x and extent.y < sample.size.y:
            operation = add(plan, sample, ERASE)
            operation.low = floor(shares(sample.key, 2) * (sample.size - extent + 1))
            operation.high, operation.key = operation.low + extent, branch_of(sample.key, 1)
            return


# A policy has these six operations, then one for each of its effects, and then one that is none.
_SHEAR_X, _SHEAR_Y, _SHIFT_X, _SHIFT_Y, _ROTATE, _SHARPEN = range(6)
_EFFECTS = tuple(
    map(number_of, [
        colours.brightness, colours.saturation, colours.contrast, colours.posterize,
        colours.solarize, colours.autocontrast, colours.equalize,
    ])
)  # fmt: skip
_POSTERIZE, _SOLARIZE = number_of(colours.posterize), number_of(colours.solarize)


def policy(plan: Planning, sample: Drawn, step: Step) -> None:
    """One of 14 operations. With `bins`, its strength is drawn. The other values are limits."""
    strength, bins, shear, pixels, degrees, factor, lost_bits = step.values[:7]
    if bins:
        strength = np.floor(unit(branch_of(sample.key, 0), 0) * bins) / (bins - 1)
    which = int(unit(sample.key, 0) * (len(_EFFECTS) + 7))
    signed = -strength if unit(sample.key, 1) < 0.5 else strength
    if which < _SHARPEN:
        slope, angle = signed * shear, -signed * degrees * (which == _ROTATE)
        turn = rotation(angle, slope * (which == _SHEAR_X), slope * (which == _SHEAR_Y))
        farthest = Point(pixels, pixels, 0) if pixels else sample.size * 150 / 331
        axis = Point(int(which == _SHIFT_X), int(which == _SHIFT_Y), 0)
        shift = floor(strength * farthest) * axis * (-1 if signed < 0 else 1)
        origin = sample.size / 2 * int(which == _ROTATE)  # shears keep the corner
        warp(plan, sample, placed(turn, origin, origin + shift), sample.size).uncovers = True
    elif which == _SHARPEN:
        add(plan, sample, SHARPEN).amount = 1 + signed * factor
    elif which - 6 < len(_EFFECTS):
        effect = _EFFECTS[which - 6]
        operation = _recolour(plan, sample, effect, 1 + signed * factor)
        if effect == _POSTERIZE:
            operation.amount = np.rint(8 - strength * lost_bits)
        elif effect == _SOLARIZE:
            operation.amount, operation.share = 0, 1 - strength
