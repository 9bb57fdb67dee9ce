"""The stages that draw a move for one sample. `step.values` come from the step's class."""

import numpy as np

from reader.kernels.draws import branch_of, unit
from reader.kernels.jit import call, helper
from reader.kernels.planner.affine import inverse, placed, product, rotation, turned
from reader.kernels.planner.operations import (
    between,
    crop,
    cut,
    flip,
    resize,
    wanted_size,
    warp,
    whole_move,
)
from reader.kernels.planner.records import CropTooLarge, Drawn, Planning, Step, new_operation
from reader.kernels.pointers import pointer, record
from reader.kernels.points import Affine, Point, floor, least, lower, rint, total, upper
from reader.kernels.records import TRIES, Labelled

ATTEMPTS = 10  # as in torchvision


@helper
def shares(key: int, axes: int) -> Point:
    """A number in 0..1 for each axis, drawn from the last axis to the first."""
    return Point(unit(key, axes - 1), unit(key, axes - 2), unit(key, 0) * (axes == 3))


@helper
def _require_room(sample: Drawn, slack: Point, size: Point) -> None:
    if least(slack) < 0:
        sample.step, sample.note, sample.size = -sample.step, size + slack, size
        raise CropTooLarge


@helper
def _labelled(plan: Planning, sample: Drawn, search: int, attempt: int) -> Point:
    """A random stored pixel that the mask labels, or NaN. A volume's come from the build's list."""
    if plan.axes == 2:
        number = (search * plan.count + sample.index) * TRIES + attempt
        return record(plan.labelled, number, Labelled).point
    count = pointer(plan.counts, np.int64)[sample.index]
    if not count:
        return Point(0, 0, 0) * np.nan
    voxels = pointer(pointer(plan.labelled, np.int64)[sample.index], np.int64)
    place = voxels[int(unit(branch_of(sample.key, 0), 1 + attempt) * count)]
    width, height = int(sample.stored.x), int(sample.stored.y)
    return Point(place % width, place // width % height, place // (width * height)) + 0.5


def random_crop(plan: Planning, sample: Drawn, step: Step) -> None:
    """`crowded` is the address of the stage `choices.largest_class`, or 0."""
    crowded, max_share = int(step.values[9]), step.values[10]
    for attempt in range(ATTEMPTS + 1):
        key = branch_of(sample.key, attempt) if attempt else sample.key
        corner, size = _crop_corner(plan, sample, step, key), wanted_size(sample, step)
        if not crowded or attempt == ATTEMPTS:
            break
        tried = new_operation(plan, sample, 0)
        tried.low, tried.high = corner, corner + size
        call(crowded, plan, sample, tried)
        if tried.share <= max_share:
            break
    cut(plan, sample, step, corner, size, int(step.values[8]))


@helper
def _crop_corner(plan: Planning, sample: Drawn, step: Step, key: int) -> Point:
    pads, left, top, right, bottom, deep, foreground, search = step.values[:8]
    size, before = wanted_size(sample, step), Point(left, top, deep)
    slack = sample.size + before + Point(right, bottom, deep) - size
    if not pads:
        _require_room(sample, slack, size)
    lowest = lower(slack, 0) - before
    corner = floor(shares(key, plan.axes) * (abs(slack) + 1))
    if unit(branch_of(sample.key, 0), 0) < foreground:  # the first that is still in the picture
        matrix = whole_move(sample)
        for attempt in range(TRIES):
            at = turned(matrix, _labelled(plan, sample, int(search), attempt)) + matrix[3]
            if least(at) >= 0 and least(sample.size - at) > 0:
                corner = lower(upper(floor(at) - floor(size / 2) - lowest, 0), abs(slack))
                break
    return lowest + corner


def centre_crop(plan: Planning, sample: Drawn, step: Step) -> None:
    size = wanted_size(sample, step)
    slack = sample.size - size
    if not step.values[0]:
        _require_room(sample, slack, size)
    cut(plan, sample, step, rint(upper(slack, 0) / 2) - floor(upper(0 - slack, 0) / 2), size, 0)


def pad(plan: Planning, sample: Drawn, step: Step) -> None:
    left, top, right, bottom, border = step.values[:5]
    size = sample.size + Point(left + right, top + bottom, 0)
    cut(plan, sample, step, Point(-left, -top, 0), size, int(border))


def zoom_out(plan: Planning, sample: Drawn, step: Step) -> None:
    chance, low, high = step.values[:3]
    if unit(sample.key, 2) < chance:
        factor = between(low, high, unit(sample.key, 3))
        size = floor(sample.size * Point(factor, factor, 1))
        cut(plan, sample, step, 0 - floor((size - sample.size) * shares(sample.key, 2)), size, 0)


@helper
def random_extent(sample: Drawn, step: Step, attempt: int) -> Point:
    """The first four values are ranges: of the area's share, and of the log of the aspect ratio."""
    least_share, most_share, low, high = step.values[:4]
    area = sample.size.x * sample.size.y
    area *= between(least_share, most_share, unit(sample.key, 2 + 2 * attempt))
    aspect = np.exp(between(low, high, unit(sample.key, 3 + 2 * attempt)))
    return rint(Point(np.sqrt(area * aspect), np.sqrt(area / aspect), 1))


def random_resized_crop(plan: Planning, sample: Drawn, step: Step) -> None:
    whole, (narrowest, widest) = sample.size, step.values[4:6]
    allowed = rint(Point(whole.y * widest, whole.x * (1 / narrowest), 1))
    extent = upper(lower(whole, allowed), 1)  # failing all else: the largest central window
    corner = floor((whole - extent) / 2)
    for attempt in range(ATTEMPTS):
        tried = random_extent(sample, step, attempt)
        if least(tried) > 0 and least(whole - tried) >= 0:
            extent, corner = tried, floor(shares(sample.key, 2) * (whole - tried + 1))
            break
    crop(plan, sample, step, corner, extent, wanted_size(sample, step))


def patch(plan: Planning, sample: Drawn, step: Step) -> None:
    """For super-resolution: `step.size` times a random scale. The small size is noted."""
    scale = between(step.values[0], step.values[1], unit(sample.key, 0))
    if step.size.x:
        small, corner = step.size, shares(branch_of(sample.key, 1), 2)
        large = rint(small * scale)
    else:
        small, corner = floor(upper(sample.size / scale + 1e-9, 1)), Point(0, 0, 0)
        large = lower(rint(small * scale), sample.size)
    large = Point(large.x, large.y, 1)
    _require_room(sample, sample.size - large, large)
    crop(plan, sample, step, floor(corner * (sample.size - large + 1)), large, large)
    sample.note = small


@helper
def resized_sides(short: int, long: int, size: int, max_size: int) -> tuple[int, int]:
    """The short and the long side under torchvision's `Resize`. 0 stands for None."""
    if size:
        short, long = size, size * long // short
    if max_size and (long > max_size or not size):
        short, long = max(max_size * short // long, 1), max_size
    return short, long


def resize_to(plan: Planning, sample: Drawn, step: Step) -> None:
    width, height, size = int(sample.size.x), int(sample.size.y), wanted_size(sample, step)
    if not step.size.x:
        sides = min(width, height), max(width, height)
        short, long = resized_sides(*sides, int(step.values[0]), int(step.values[1]))
        size = Point(short, long, 1) if width <= height else Point(long, short, 1)
    resize(plan, sample, size)


@helper
def _resize_by(plan: Planning, sample: Drawn, factor: float) -> None:
    resize(plan, sample, upper(floor(sample.size * Point(factor, factor, 1)), 1))


def random_shortest_size(plan: Planning, sample: Drawn, step: Step) -> None:
    max_size, sides, count = step.values[:3]  # `sides` is the address of `count` floats
    side = pointer(int(sides), np.float64)[int(unit(sample.key, 0) * count)]
    factor = side / min(sample.size.x, sample.size.y)
    if max_size:
        factor = min(factor, max_size / max(sample.size.x, sample.size.y))
    _resize_by(plan, sample, factor)


def scale_jitter(plan: Planning, sample: Drawn, step: Step) -> None:
    width, height, low, high = step.values[:4]
    fit = min(width / sample.size.x, height / sample.size.y)
    _resize_by(plan, sample, fit * between(low, high, unit(sample.key, 0)))


def random_flip(plan: Planning, sample: Drawn, step: Step) -> None:
    vertical, horizontal, depth = step.values[:3]
    y, x, z = unit(sample.key, 0), unit(sample.key, 1), unit(sample.key, 2)
    flip(plan, sample, Point(int(x < horizontal), int(y < vertical), int(z < depth)))


def random_rot90(plan: Planning, sample: Drawn, step: Step) -> None:
    quarters, before = int(unit(sample.key, 1) * 4), sample.size
    if quarters and unit(sample.key, 0) < step.values[0]:
        size = Point(before.y, before.x, before.z) if quarters % 2 else before
        matrix = placed(rotation(-90.0 * quarters, 0.0, 0.0), before / 2, size / 2)
        warp(plan, sample, matrix, size).exact = True


@helper
def _undistorted(plan: Planning, sample: Drawn, turn: Affine) -> Affine:
    """A turn about the origin that is rigid in millimetres, though voxels are no cubes."""
    if plan.axes == 2:
        return turn
    a, zero = pointer(plan.affines + 128 * sample.index, np.float64), Point(0, 0, 0)
    stored = Point(a[2], a[6], a[10]), Point(a[1], a[5], a[9]), Point(a[0], a[4], a[8]), zero
    x, y, z, _ = product(stored, inverse(whole_move(sample)))
    spacing = Point(np.sqrt(total(x * x)), np.sqrt(total(y * y)), np.sqrt(total(z * z)))
    return (
        turn[0] * spacing.x / spacing,
        turn[1] * spacing.y / spacing,
        turn[2] * spacing.z / spacing,
        zero,
    )


def random_rotation(plan: Planning, sample: Drawn, step: Step) -> None:
    degrees, centre = between(step.values[0], step.values[1], unit(sample.key, 0)), sample.size / 2
    turn = _undistorted(plan, sample, rotation(-degrees, 0.0, 0.0))
    warp(plan, sample, placed(turn, centre, centre), sample.size).uncovers = True


def random_affine(plan: Planning, sample: Drawn, step: Step) -> None:
    key, (low, high, smallest, largest, x_low, x_high, y_low, y_high) = sample.key, step.values[:8]
    shear_x = np.tan(between(x_low, x_high, unit(key, 0)) * (np.pi / 180))
    shear_y = np.tan(between(y_low, y_high, unit(key, 1)) * (np.pi / 180))
    turn = rotation(between(low, high, unit(key, 2)), shear_x, shear_y)
    scale, zero = between(smallest, largest, unit(key, 3)), Point(0, 0, 0)
    if step.size.z:  # about y, and about x
        a, b, _, _ = rotation(between(low, high, unit(key, 7)), 0.0, 0.0)
        turn = product(turn, (Point(b.y, 0, b.x), Point(0, 1, 0), Point(a.y, 0, a.x), zero))
        a, b, _, _ = rotation(between(low, high, unit(key, 8)), 0.0, 0.0)
        turn = product(turn, (Point(1, 0, 0), Point(0, a.x, a.y), Point(0, b.x, b.y), zero))
    turn = turn[0] * scale, turn[1] * scale, turn[2] * (scale if step.size.z else 1.0), zero
    whole, size = sample.size, wanted_size(sample, step)
    farthest = Point(step.values[8], step.values[9], step.values[10])
    shift = rint((2 * Point(unit(key, 4), unit(key, 5), unit(key, 6)) - 1) * farthest * whole)
    centre = whole / 2 + shift - rint((whole - size) / 2)
    warp(
        plan, sample, placed(_undistorted(plan, sample, turn), whole / 2, centre), size
    ).uncovers = True
