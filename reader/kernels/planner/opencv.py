"""The stages that draw albumentations' steps, and that fold moves as OpenCV makes them.

OpenCV resizes without antialiasing, and blends a turned picture's edge with its border.
"""

import numpy as np

from reader.kernels import opencv_colours, patches, records
from reader.kernels.draws import branch_of, unit
from reader.kernels.jit import call, helper
from reader.kernels.planner.affine import (
    box_around,
    inverse,
    moves_whole_pixels,
    placed,
    product,
    rotation,
    scaling,
)
from reader.kernels.planner.effects import add_effect
from reader.kernels.planner.moves import _require_room, shares
from reader.kernels.planner.operations import add, between, crop, cut, wanted_size, warp
from reader.kernels.planner.passes import Folding, change, field_of, paint, with_values
from reader.kernels.planner.records import (
    BLUR,
    CORNERS,
    HOLE,
    NOISE,
    SETTLE,
    Drawn,
    Operation,
    Planning,
    Step,
)
from reader.kernels.pointers import pointer, record
from reader.kernels.points import Point, floor, lower, most, rint, upper
from reader.kernels.records import Layer
from reader.kernels.stages import number_of

_SCALE_AND_ADD, _SHIFT_HSV = map(number_of, opencv_colours.TAKE_VALUES)
_ERASE = number_of(patches.erase)
KEEPS_RATIO, BALANCED, IN_PIXELS = 1, 2, 4  # the options of `affine`


@helper
def _uniform(sample: Drawn, step: Step, number: int) -> float:
    """From the step's `number`-th range."""
    return between(step.values[2 * number], step.values[2 * number + 1], unit(sample.key, number))


@helper
def _whole(low: float, high: float, share: float) -> float:
    return np.floor(between(low, high + 1, share))


@helper
def _resize(plan: Planning, sample: Drawn, size: Point) -> None:
    if most(abs(size - sample.size)):
        add(plan, sample, SETTLE)
        warp(plan, sample, scaling(size / sample.size, Point(0, 0, 0)), size)
        add(plan, sample, CORNERS)


def resize_to(plan: Planning, sample: Drawn, step: Step) -> None:
    _resize(plan, sample, wanted_size(sample, step))


def resize_side(plan: Planning, sample: Drawn, step: Step) -> None:
    """To fit within a width and a height, or to cover them. 0 is no limit."""
    width, height, covers = step.values[:3]
    across, down = width / sample.size.x, height / sample.size.y
    factor = max(across, down) if covers or not width * height else min(across, down)
    _resize(plan, sample, upper(rint(sample.size * Point(factor, factor, 1)), 1))


def resized_crop(plan: Planning, sample: Drawn, step: Step) -> None:
    """The seventh value is the address of `moves.random_resized_crop`, whose resize it changes."""
    add(plan, sample, SETTLE)
    call(int(step.values[6]), plan, sample, step)
    last = record(sample.last, 0, Operation)
    if last.antialiased:
        last.antialiased = False
        add(plan, sample, CORNERS)


def crop_at(plan: Planning, sample: Drawn, step: Step) -> None:
    """At a corner, or with NaN for that in the centre, rounded towards the top left."""
    size, corner = wanted_size(sample, step), Point(step.values[0], step.values[1], 0)
    if np.isnan(corner.x):
        corner = upper(floor((sample.size - size) / 2), 0)
    _require_room(sample, sample.size - size - corner, size + corner)
    crop(plan, sample, step, corner, size, size)


def pad_to(plan: Planning, sample: Drawn, step: Step) -> None:
    """To a least size, or to multiples. So much of the padding goes first; NaN is at random."""
    width, height, across, down, left, above, border = step.values[:7]
    multiple = Point(across, down, 1)
    size = upper(floor((sample.size + multiple - 1) / multiple) * multiple, Point(width, height, 1))
    extra = size - sample.size
    before = (
        shares(sample.key, 2) * (extra + 1) if np.isnan(left) else extra * Point(left, above, 0)
    )
    cut(plan, sample, step, 0 - floor(before), size, int(border))


def transpose(plan: Planning, sample: Drawn, _: Step) -> None:
    matrix = Point(0, 1, 0), Point(1, 0, 0), Point(0, 0, 1), Point(0, 0, 0)
    warp(plan, sample, matrix, Point(sample.size.y, sample.size.x, 1))


@helper
def _scale(sample: Drawn, step: Step, number: int, balanced: bool) -> float:
    low, high = step.values[2 * number], step.values[2 * number + 1]
    if balanced:  # as often below 1 as above
        shrinks = low < 1 and (high <= 1 or unit(sample.key, 8 + number) < 0.5)
        low, high = (low, 1.0) if shrinks else (1.0, max(high, 1.0))
    return between(low, high, unit(sample.key, number))


def affine(plan: Planning, sample: Drawn, step: Step) -> None:
    """The ranges of the turn, and of scale, shear and shift along x and y; options; the border."""
    options, border, size, zero = (
        int(step.values[14]),
        int(step.values[15]),
        sample.size,
        Point(0, 0, 0),
    )
    wide = _scale(sample, step, 1, options & BALANCED > 0)
    tall = wide if options & KEEPS_RATIO else _scale(sample, step, 2, options & BALANCED > 0)
    slope_x = np.tan(_uniform(sample, step, 3) * (-np.pi / 180))
    slope_y = np.tan(_uniform(sample, step, 4) * (-np.pi / 180))
    if options & IN_PIXELS:
        x = _whole(step.values[10], step.values[11], unit(sample.key, 5))
        y = _whole(step.values[12], step.values[13], unit(sample.key, 6))
    else:
        x, y = (
            np.trunc(_uniform(sample, step, 5) * size.x),
            np.trunc(_uniform(sample, step, 6) * size.y),
        )
    turn = product(
        rotation(-_uniform(sample, step, 0), 0.0, 0.0), scaling(Point(wide, tall, 1), zero)
    )
    turn = product((Point(1, slope_y, 0), Point(slope_x, 1, 0), Point(0, 0, 1), zero), turn)
    centre, low, high = size / 2 + Point(x, y, 0), zero, size
    if border:  # it must reach as far as the result does
        low, high = box_around(inverse(placed(turn, size / 2, centre)), zero, size)
    flat = Point(1, 1, 0)
    before, after = (1 - floor(lower(low, 0))) * flat, (1 - floor(lower(size - high, 0))) * flat
    cut(plan, sample, step, 0 - before, before + size + after, border)
    add(plan, sample, SETTLE)
    warp(plan, sample, placed(turn, before + size / 2, centre), size).uncovers = True


def brightness_contrast(plan: Planning, sample: Drawn, step: Step) -> None:
    operation = add_effect(plan, sample, _SCALE_AND_ADD, 1 + _uniform(sample, step, 0))
    operation.low = Point(255 * _uniform(sample, step, 1), 0, 0)


def hsv(plan: Planning, sample: Drawn, step: Step) -> None:
    operation = add_effect(plan, sample, _SHIFT_HSV, _uniform(sample, step, 0))
    operation.low = Point(
        np.trunc(_uniform(sample, step, 1)), np.trunc(_uniform(sample, step, 2)), 0
    )


def blur(plan: Planning, sample: Drawn, step: Step) -> None:
    """The ranges of sigma and of the kernel's side, of which 0 follows from sigma."""
    operation, side = (
        add(plan, sample, BLUR),
        _whole(step.values[2], step.values[3], unit(sample.key, 1)),
    )
    operation.amount = _uniform(sample, step, 0)
    radius = np.floor(side / 2 if side else 3.5 * operation.amount)
    operation.high = Point(radius, radius, 0)


def noise(plan: Planning, sample: Drawn, step: Step) -> None:
    operation = add(plan, sample, NOISE)
    operation.amount, operation.mean = _uniform(sample, step, 0), _uniform(sample, step, 1)
    operation.key, operation.clips = branch_of(sample.key, 0), True


def holes(plan: Planning, sample: Drawn, step: Step) -> None:
    """The ranges of their count, widths and heights, and whether those are in pixels."""
    fewest, count, narrowest, widest, lowest, highest, in_pixels = step.values[:7]
    low, high = Point(narrowest, lowest, 1), Point(widest, highest, 1)
    if in_pixels:
        low, high = floor(low), floor(lower(high, sample.size)) + 1
    else:
        low, high = low * sample.size, high * sample.size
    for number in range(int(_whole(fewest, count, unit(sample.key, 0)))):
        extent = floor(low + shares(branch_of(sample.key, 2 * number), 2) * (high - low))
        extent, operation = lower(extent, sample.size), add(plan, sample, HOLE)
        place = shares(branch_of(sample.key, 2 * number + 1), 2)
        operation.low = floor(place * (sample.size - extent + 1))
        operation.high = operation.low + extent


def settle(plan: Planning, folding: Folding, _: Operation) -> None:
    """Does the waiting moves, unless they only rearrange one picture's pixels."""
    if folding.layers:
        layer = record(folding.layers, 0, Layer)
        if layer.above or most(layer.reach) > 1 or not moves_whole_pixels(layer.matrix):
            paint(plan, folding)


def corners(_: Planning, folding: Folding, operation: Operation) -> None:
    """The resize before it picks the source pixel under each top left corner, not each centre."""
    if folding.nearest or operation.interpolation == records.NEAREST:
        layer = record(folding.layers, 0, Layer)
        x, y, z, origin = layer.matrix
        layer.matrix = x, y, z, origin - (x + y) * (0.5 - 1e-5)


def hole(plan: Planning, folding: Folding, operation: Operation) -> None:
    """Gives a box the step's colour, in the source's units."""
    field, one = field_of(folding), change(plan, folding, _ERASE, np.inf)
    records.set_box(one, operation.low * folding.ratio, operation.high * folding.ratio)
    colour = pointer(field.colours + 8 * operation.step * field.channels, np.float64)
    values = with_values(plan, one, 2 * field.channels)
    for c in range(field.channels):
        values[field.channels + c] = colour[c]
