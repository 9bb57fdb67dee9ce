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
from reader.kernels.pointers import pointer
from reader.kernels.points import Point, floor
from reader.kernels.stages import number_of

_LUMA = number_of(colours.luma)
_DISTORTIONS = tuple(
    map(number_of, [
        colours.brightness, colours.contrast, colours.saturation, colours.hue, colours.permute,
    ])
)  # fmt: skip


@helper
def add_effect(plan: Planning, sample: Drawn, effect: int, amount: float) -> Operation:
    operation = add(plan, sample, RECOLOUR)
    operation.effect, operation.amount = effect, amount
    return operation


def recolour(plan: Planning, sample: Drawn, step: Step) -> None:
    """Any one effect, with a chance and a range of amounts."""
    effect, chance, low, high = step.values[:4]
    share = unit(sample.key, 0)
    if share < chance:
        add_effect(plan, sample, int(effect), between(low, high, share / chance))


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
                add_effect(plan, sample, int(step.values[3 * which + 1]), amount)


def one_channel(plan: Planning, sample: Drawn, _: Step) -> None:
    add_effect(plan, sample, _LUMA, 0.0)


def distort(plan: Planning, sample: Drawn, step: Step) -> None:
    """The ranges of the first four of `_DISTORTIONS`, and then the chance of each."""
    late, chance = unit(sample.key, 5) < 0.5, step.values[8]
    for which in (0, 2, 3, 1, 4) if late else (0, 1, 2, 3, 4):
        share = unit(sample.key, which) / chance
        low, high = (
            (step.values[2 * which], step.values[2 * which + 1]) if which < 4 else (0.0, 6.0)
        )
        if share < 1:
            add_effect(plan, sample, _DISTORTIONS[which], between(low, high, share))


def sharpen(plan: Planning, sample: Drawn, step: Step) -> None:
    if unit(sample.key, 0) < step.values[0]:
        add(plan, sample, SHARPEN).amount = step.values[1]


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


# The policies' operations, by their numbers. All but the last are those of `policy`.
OPERATIONS = (
    "shear_x", "shear_y", "shift_x", "shift_y", "rotate", "sharpen", "brightness", "saturation",
    "contrast", "posterize", "solarize", "autocontrast", "equalize", "nothing", "invert",
)  # fmt: skip
_NOTHING, _INVERT = OPERATIONS.index("nothing"), number_of(colours.invert)
_SHEAR_X, _SHEAR_Y, _SHIFT_X, _SHIFT_Y, _ROTATE, _SHARPEN = range(6)
_EFFECTS = tuple(number_of(getattr(colours, name)) for name in OPERATIONS[6:_NOTHING])
_POSTERIZE, _SOLARIZE = number_of(colours.posterize), number_of(colours.solarize)


def policy(plan: Planning, sample: Drawn, step: Step) -> None:
    """One of 14 operations. `strength` goes from 0 to 1; with `bins`, it is drawn from so many."""
    strength, bins = step.values[:2]
    if bins:
        strength = np.floor(unit(branch_of(sample.key, 0), 0) * bins) / (bins - 1)
    which = int(unit(sample.key, 0) * (_NOTHING + 1))
    _operate(plan, sample, step, which, strength, unit(sample.key, 1) < 0.5)


def learned_policy(plan: Planning, sample: Drawn, step: Step) -> None:
    """One of `count` pairs at `pairs`. Each half is an operation, its chance and its strength."""
    pairs, count = step.values[:2]
    pair = pointer(int(pairs) + 48 * int(unit(sample.key, 0) * count), np.float64)
    for half in range(2):
        which, chance, strength = pair[3 * half], pair[3 * half + 1], pair[3 * half + 2]
        if unit(sample.key, 1 + half) < chance:
            _operate(plan, sample, step, int(which), strength, unit(sample.key, 3 + half) < 0.5)


@helper
def _operate(
    plan: Planning, sample: Drawn, step: Step, which: int, strength: float, negative: bool
) -> None:
    """From the third on, the step's values say what a `strength` of 1 does."""
    shear, pixels, degrees, factor, lost_bits = step.values[2:7]
    signed = -strength if negative else strength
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
    elif which != _NOTHING:
        effect = _EFFECTS[which - 6] if which < _NOTHING else _INVERT
        operation = add_effect(plan, sample, effect, 1 + signed * factor)
        if effect == _POSTERIZE:
            operation.amount = np.rint(8 - strength * lost_bits)
        elif effect == _SOLARIZE:
            operation.amount, operation.share = 0, 1 - strength
