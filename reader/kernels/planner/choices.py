"""The stages that choose a crop by a sample's stored boxes or classes."""

import numpy as np

from reader.kernels.draws import branch_of, unit
from reader.kernels.jit import Array, allocating_helper, helper
from reader.kernels.masks import run_end
from reader.kernels.planner.affine import box_around, inverse, scaling
from reader.kernels.planner.operations import between, warp, whole_move
from reader.kernels.planner.records import Drawn, Operation, Planning, Step
from reader.kernels.pointers import pointer
from reader.kernels.points import Affine, Point, floor, least, lower, upper

_ROUNDS = 50  # of options, for a sample that suits none of them
_IGNORED = 255


def iou_crop(plan: Planning, sample: Drawn, step: Step) -> None:
    """`options` is the address of `count` floats."""
    low, high, narrowest, widest, options, count, trials = step.values[:7]
    matrix, whole = whole_move(sample), sample.size
    for turn in range(_ROUNDS):
        key = branch_of(sample.key, turn)
        overlap = pointer(int(options), np.float64)[int(unit(key, 0) * count)]
        if overlap >= 1:
            return
        for n in range(1, 4 * int(trials), 4):
            shares = Point(
                between(low, high, unit(key, n)), between(low, high, unit(key, n + 1)), 1
            )
            size = floor(whole * shares)
            corner = floor((whole - size) * Point(unit(key, n + 2), unit(key, n + 3), 0))
            fits = least(size) > 0 and narrowest <= size.x / size.y <= widest
            if fits and _best_overlap(plan, sample, matrix, corner, corner + size) >= overlap:
                warp(plan, sample, scaling(Point(1, 1, 1), 0 - corner), size).centred = True
                return


@helper
def _area(sides: Point) -> float:
    return max(sides.x, 0) * max(sides.y, 0)


@helper
def _best_overlap(plan: Planning, sample: Drawn, matrix: Affine, low: Point, high: Point) -> float:
    """Of a window with the boxes whose centre lies in it, or -1 if there is none."""
    listed, best = pointer(plan.boxes + 24 * sample.index, np.int64), -1.0
    for number in range(listed[1]):
        box = pointer(listed[0] + 16 * number, np.float32)
        first, last = box_around(matrix, Point(box[0], box[1], 0), Point(box[2], box[3], 0))
        first, last = upper(first, 0), lower(last, sample.size)
        centre = Point(first.x + last.x, first.y + last.y, 1) / 2
        if _area(last - first) and least(lower(centre - low, high - centre)) > 0:
            both = _area(lower(last, high) - upper(first, low))
            best = max(best, both / (_area(last - first) + _area(high - low) - both))
    return best


@allocating_helper
def _taken(scale: float, offset: float, low: float, high: float, limit: int) -> Array:
    """For each stored pixel along an axis, how many of low..high show one before it."""
    counts = np.zeros(limit + 1, np.int64)
    for at in range(int(low), int(high)):
        place = (at + 0.5) * scale + offset + 1e-8
        if 0 <= place < limit:
            counts[int(place) + 1] += 1
    for at in range(limit):
        counts[at + 1] += counts[at]
    return counts


def largest_class(plan: Planning, sample: Drawn, window: Operation) -> None:
    """Its share of the labelled pixels from `low` to `high` goes in `share`. With none, it is 1.

    The moves so far are upright, so each run of the stored mask counts by its width and height.
    """
    listed, back = pointer(plan.classes + 24 * sample.index, np.int64), inverse(whole_move(sample))
    height, width, counts = listed[1], listed[2], np.zeros(256, np.int64)
    scale = Point(width, height, 1) / sample.stored
    low, high, offset = upper(window.low, 0), lower(window.high, sample.size), back[3] * scale
    xs = _taken(back[0].x * scale.x, offset.x, low.x, high.x, width)
    ys = _taken(back[1].y * scale.y, offset.y, low.y, high.y, height)
    left, right = 0, width
    while left < right and xs[left + 1] == 0:
        left += 1
    while left < right and xs[right - 1] == xs[width]:
        right -= 1
    for y in range(height):
        row, x = listed[0] + y * width, left if ys[y + 1] > ys[y] else right
        while x < right:
            stop = run_end(row, x, right)
            counts[pointer(row, np.uint8)[x]] += (xs[stop] - xs[x]) * (ys[y + 1] - ys[y])
            x = stop
    most = total = 0
    for value in range(_IGNORED):
        most, total = max(most, counts[value]), total + counts[value]
    window.share = most / total if total else 1
