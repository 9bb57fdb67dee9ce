"""Stages that change an instance's mask in a way that no layer can describe. It gets new runs."""

import numpy as np

from reader.kernels.jit import Array, allocating_helper, call, helper, look_up
from reader.kernels.masks import draw_mask, run_end
from reader.kernels.planner.affine import determinant
from reader.kernels.planner.instances import InstanceJob, MovingInstance, describe
from reader.kernels.planner.layers import window_layer
from reader.kernels.planner.records import ArenaFull, Operation, Planning, allocate
from reader.kernels.pointers import (
    address_of,
    bytes_of,
    copy_bytes,
    fill_bytes,
    hold,
    pointer,
    record,
)
from reader.kernels.points import Point, floor, least, lower, upper
from reader.kernels.records import Layer, Mask, Picture
from reader.kernels.remaps import EDGE, ELASTIC, Remap, folded, moved_point, places_in_row, row_room
from reader.kernels.stages import MOVE_NUMBERS

F = np.float32


@helper
def _drawn(plan: Planning, instance: MovingInstance, canvas: Array) -> Mask:
    """Adds the mask to a canvas, and gives its measures."""
    mask = record(allocate(plan, bytes_of(Mask)), 0, Mask)
    target = record(allocate(plan, bytes_of(Picture)), 0, Picture)
    target.address, target.height = address_of(canvas), canvas.shape[0]
    target.width = target.stride = canvas.shape[1]
    describe(mask, instance)
    draw_mask(mask, target, plan.stages)
    return mask


@helper
def _take_runs(
    plan: Planning, instance: MovingInstance, old: Mask, canvas: Array, box: Mask
) -> None:
    """From the canvas, which is empty outside the `box`. That then gets the new mask's measures."""
    if instance.visible < 1 - 1e-4:
        scale = abs(determinant(record(instance.layer, 0, Layer).matrix))
        instance.kept *= min(old.area * scale / max(old.source_area, 1), 1)
    (height, width), runs, count, done = canvas.shape, pointer(plan.free, np.uint32), 0, 0
    left, right, top, bottom = box.left, box.right, box.top, box.bottom
    box.left, box.right, box.top, box.bottom, box.area = width, 0, height, 0, 0
    for y in range(top, bottom):
        if plan.free + 4 * (count + right - left + 4) > plan.end:
            raise ArenaFull
        row, x = pointer(address_of(canvas) + y * width, np.uint8), left
        while x < right:
            start, x = x, run_end(address_of(canvas) + y * width, x, right)
            if row[start]:
                runs[count], runs[count + 1] = y * width + start - done, x - start
                count, done, box.area = count + 2, y * width + x, box.area + x - start
                box.left, box.right = min(box.left, start), max(box.right, x)
                box.top, box.bottom = min(box.top, y), y + 1
    instance.runs, plan.free = plan.free, plan.free + 4 * count
    pointer(allocate(plan, 4), np.uint32)[0], instance.run_count = height * width - done, count + 1
    size, zero = Point(width, height, 1), Point(0, 0, 0)
    instance.stored, instance.layer = size, window_layer(plan, 0, zero, size, size, zero)


@helper
def _box_after(move: Remap, low: Point, high: Point) -> tuple[Point, Point]:
    first = last = moved_point(move, low)
    for corner in (Point(high.x, low.y, 0), Point(low.x, high.y, 0), high):
        at = moved_point(move, corner)
        first, last = lower(first, at), upper(last, at)
    return first, last


def remap_instance(plan: Planning, job: InstanceJob, instance: MovingInstance) -> None:
    operation = record(instance.operation, 0, Operation)
    move = record(operation.remap, 0, Remap)
    if instance.layer:
        _remap_mask(plan, instance, operation, move)
    for number in range(job.boxes if move.kind < EDGE else 0):
        box, instance.loose = pointer(instance.numbers + 16 * number, F), True
        low, high = _box_after(move, Point(box[0], box[1], 0), Point(box[2], box[3], 0))
        box[0], box[1], box[2], box[3] = low.x, low.y, high.x, high.y
    for number in range(job.points if move.kind < EDGE else 0):
        point = pointer(instance.numbers + 16 * job.boxes + 12 * number, F)
        at = moved_point(move, Point(point[0], point[1], 0))
        point[0], point[1] = at.x, at.y
    if job.boxes or job.points:  # shifts and clips them
        call(look_up(plan.stages, MOVE_NUMBERS), job, instance, operation)


@allocating_helper
def _remap_mask(
    plan: Planning, instance: MovingInstance, operation: Operation, move: Remap
) -> None:
    before, size, box = (
        operation.before,
        operation.size,
        record(allocate(plan, bytes_of(Mask)), 0, Mask),
    )
    old, new = (
        np.zeros((int(before.y), int(before.x)), np.uint8),
        np.empty((int(size.y), int(size.x)), np.uint8),
    )
    mask, low, high = _drawn(plan, instance, old), Point(0, 0, 0), size
    if move.kind < EDGE:
        low, high = Point(mask.left, mask.top, 0), Point(mask.right, mask.bottom, 0)
        low, high = (low, high) if move.kind == ELASTIC else _box_after(move, low, high)
        low, high = floor(upper(low - move.farthest - 1, 0)), lower(high + move.farthest + 2, size)
    box.left, box.right, box.top = int(low.x), int(high.x), int(low.y)
    box.bottom = int(high.y) if mask.area and box.left < box.right else 0
    places, count = np.empty(3 * len(new[0]) + row_room(move), F), box.right - box.left
    for y in range(box.top, box.bottom):
        if move.kind >= EDGE:
            row, shift = (
                folded(move.kind, y - int(operation.matrix[3].y), len(old)),
                int(operation.matrix[3].x),
            )
            for x in range(count):
                new[y, x] = old[row, folded(move.kind, x - shift, old.shape[1])]
            continue
        apart = new.shape[1]
        places_in_row(move, Point(1, 1, 1), 2, y, 0, box.left, count, address_of(places), 4 * apart)
        for x in range(count):
            u, v = places[x], places[apart + x]
            seen = (u >= 0) & (u < before.x) & (v >= 0) & (v < before.y)
            new[y, box.left + x] = old[np.uint32(v), np.uint32(u)] if seen else 0
    _take_runs(plan, instance, mask, new, box)
    hold((old, new, places))


def paste(plan: Planning, job: InstanceJob, operation: Operation) -> None:
    """Draws the stencil of the pasted instances, and takes it out of the sample's own."""
    height, width = int(operation.before.y), int(operation.before.x)
    pasted, canvas = np.zeros((height, width), np.uint8), np.zeros((height, width), np.uint8)
    low, high, address = operation.before, Point(0, 0, 1), operation.instances
    while address:
        instance = record(address, 0, MovingInstance)
        address = instance.next
        if instance.pasted:
            mask = _drawn(plan, instance, pasted)
            instance.gone = not mask.area  # there is nothing to paste
            low = lower(low, Point(mask.left, mask.top, 0))
            high = upper(high, Point(mask.right, mask.bottom, 1))
    if least(high - low) <= 0:
        return
    left, top, across, down = int(low.x), int(low.y), int(high.x - low.x), int(high.y - low.y)
    operation.low, operation.high, operation.stencil = low, high, allocate(plan, across * down)
    for y in range(down):
        copy_bytes(
            operation.stencil + y * across, address_of(pasted) + (top + y) * width + left, across
        )
    address = operation.instances
    while address:
        instance = record(address, 0, MovingInstance)
        address = instance.next
        if not instance.pasted:
            _cover(plan, job, instance, pasted, canvas)
    hold((pasted, canvas))


@helper
def _cover(
    plan: Planning, job: InstanceJob, instance: MovingInstance, pasted: Array, canvas: Array
) -> None:
    """The canvas is empty before and after."""
    mask, covered, width = _drawn(plan, instance, canvas), 0, canvas.shape[1]
    for y in range(mask.top, mask.bottom):
        ours = pointer(address_of(canvas) + y * width + mask.left, np.uint8)
        theirs = pointer(address_of(pasted) + y * width + mask.left, np.uint8)
        for x in range(mask.right - mask.left):
            covered += ours[x] & theirs[x]
            ours[x] &= theirs[x] ^ 1
    if covered:
        box = record(allocate(plan, bytes_of(Mask)), 0, Mask)
        copy_bytes(address_of(box), address_of(mask), bytes_of(Mask))
        _take_runs(plan, instance, mask, canvas, box)
        share, instance.gone = box.area / mask.area, not box.area
        instance.kept, instance.visible = instance.kept * share, instance.visible * share
        if job.boxes:
            numbers = pointer(instance.numbers, F)
            numbers[0], numbers[1], numbers[2], numbers[3] = (
                box.left,
                box.top,
                box.right,
                box.bottom,
            )
    for y in range(mask.top, mask.bottom):
        fill_bytes(address_of(canvas) + y * width + mask.left, 0, mask.right - mask.left)
    for number in range(job.points):  # one that is covered is labelled, but not visible
        point = pointer(instance.numbers + 16 * job.boxes + 12 * number, F)
        if (
            point[2] > 1
            and pasted[min(int(point[1]), len(pasted) - 1), min(int(point[0]), width - 1)]
        ):
            point[2] = 1
