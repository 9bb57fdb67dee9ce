"""The stages that draw timm's and torchvision's own steps for one sample."""

import numpy as np

from reader.kernels.approximations import normal
from reader.kernels.draws import branch_of, unit
from reader.kernels.jit import helper
from reader.kernels.planner.affine import placed, rotation
from reader.kernels.planner.operations import add, between, cut, resize, wanted_size, warp
from reader.kernels.planner.records import CLEAN, RECOLOUR, SHARPEN, Drawn, Planning, Step
from reader.kernels.points import Point, floor, rint, upper
from reader.kernels.records import BICUBIC, BILINEAR

SHEAR_X, SHEAR_Y, SHIFT_X, SHIFT_Y, SHIFT_X_BY_SHARE, SHIFT_Y_BY_SHARE, ROTATE = range(7)
SHARPNESS, EFFECT = 7, 8
FULL_MAGNITUDE = 10


@helper
def _amount(sample: Drawn, step: Step) -> float:
    """The magnitude gets its noise, and then becomes an amount by a `Ramp`."""
    magnitude, spread, most, start, span, signed, whole, low, high = step.values[4:13]
    if spread == np.inf:
        magnitude *= unit(sample.key, 1)
    else:
        magnitude += spread * normal(np.int64(branch_of(sample.key, 0)), 0)
    change = max(0.0, min(magnitude, most)) / FULL_MAGNITUDE * span
    change = np.trunc(change) if whole else change
    change = -change if signed and unit(sample.key, 2) < 0.5 else change
    return max(low, min(start + change, high))


def operate(plan: Planning, sample: Drawn, step: Step) -> None:
    """With `either`, a move is bilinear or bicubic by chance."""
    which, effect, chance, either = step.values[:4]
    if unit(sample.key, 0) >= chance:
        return
    amount, size = _amount(sample, step), sample.size
    if which == EFFECT:
        operation = add(plan, sample, RECOLOUR)
        operation.effect, operation.amount = int(effect), amount
    elif which == SHARPNESS:
        add(plan, sample, SHARPEN).amount = amount
    else:
        if either:
            sample.interpolation = BILINEAR if unit(sample.key, 3) < 0.5 else BICUBIC
        slope_x, slope_y = amount * (which == SHEAR_X), amount * (which == SHEAR_Y)
        turn = rotation(-amount * (which == ROTATE), slope_x, slope_y)
        across = int(which == SHIFT_X) + size.x * (which == SHIFT_X_BY_SHARE)
        down = int(which == SHIFT_Y) + size.y * (which == SHIFT_Y_BY_SHARE)
        origin = size / 2 * int(which == ROTATE)  # shears keep the corner
        place = origin - Point(across, down, 0) * amount
        warp(plan, sample, placed(turn, origin, place), size).uncovers = True


def resize_keeping_ratio(plan: Planning, sample: Drawn, step: Step) -> None:
    longest, scale_chance, low, high, by_area, aspect_chance, narrowest, widest = step.values[:8]
    across, down = sample.size.x / step.size.x, sample.size.y / step.size.y
    ratio = max(across, down) * longest + min(across, down) * (1 - longest)
    factor = aspect = 1.0
    if unit(sample.key, 0) < scale_chance:
        factor = between(low, high, unit(sample.key, 1))
        factor = 1 / np.sqrt(factor) if by_area else factor
    if unit(sample.key, 2) < aspect_chance:
        aspect = np.sqrt(np.exp(between(np.log(narrowest), np.log(widest), unit(sample.key, 3))))
    width, height = sample.size.x * (factor * aspect), sample.size.y * (factor / aspect)
    resize(plan, sample, upper(rint(Point(width / ratio, height / ratio, 1)), 1))


def centre_crop_with_border(plan: Planning, sample: Drawn, step: Step) -> None:
    size = wanted_size(sample, step)
    corner = rint(upper(sample.size - size, 0) / 2) - floor(upper(size - sample.size, 0) / 2)
    cut(plan, sample, step, corner, size, int(step.values[0]))


def drop_small_boxes(plan: Planning, sample: Drawn, step: Step) -> None:
    add(plan, sample, CLEAN).amount = step.values[0]
