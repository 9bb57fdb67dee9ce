"""Takes each sample's instances through its operations. Masks stay runs, and get a layer."""

import numpy as np

from reader.kernels.draws import unit
from reader.kernels.jit import Array, call, helper, kernel, look_up
from reader.kernels.masks import draw_mask
from reader.kernels.planner.affine import box_around, determinant, scaling, turned
from reader.kernels.planner.layers import after, window_layer
from reader.kernels.planner.operations import window_matrix
from reader.kernels.planner.records import (
    CLEAN,
    MIX,
    REMAP,
    TILE,
    WARP,
    Drawn,
    Operation,
    Partner,
    Planning,
    allocate,
    new_operation,
)
from reader.kernels.pointers import address_of, bytes_of, copy_bytes, pointer, record
from reader.kernels.points import Point, least, lower, upper
from reader.kernels.records import Layer, Mask, Picture, Record
from reader.kernels.stages import FIT, MOVE_MASK, MOVE_NUMBERS, PASTE, REMAP_INSTANCE

_SLACK = 1e-4  # boxes are float32, so an uncut one keeps its area only so nearly
F = np.float32


class InstanceJob(Record):
    """The instances of one batch. A sample's label moves as an instance with no numbers does."""

    counts: int  # the address of an int64 for each sample: as stored, and at the end as shown
    numbers: int  # of float32 rows: `boxes` boxes of 4 numbers, then `points` keypoints of 3
    boxes: int
    points: int
    has_boxes: bool  # without it, the first box only tells how much of the mask a move cuts off
    moves: bool  # whether any step does
    runs: int  # the address of each mask's runs' address, or 0 if masks play no part
    lengths: int  # and of their bytes
    lists: int  # at the end: the address of each sample's first MovingInstance


class MovingInstance(Record):
    next: int
    index: int  # among the stored ones
    runs: int  # the address of its mask's, which are new ones after a remap or a paste
    run_count: int
    stored: Point  # the size of that mask
    kept: float  # the share of the instance that those runs hold
    numbers: int  # their address
    layer: int
    operation: int  # that a stage is to apply
    weight: float  # its sample's share of the mixed picture
    visible: float  # the share of its box that no edge has cut off
    loose: bool  # a turn has made its box too large
    mirrored: bool
    gone: bool
    pasted: bool  # it came from the partner of the last join


def follow(plan: Planning, job: InstanceJob, _: Planning) -> None:
    """All samples go as far as their next join, and take that together."""
    counts, cursors = (
        pointer(job.counts, np.int64),
        pointer(allocate(plan, 8 * plan.count), np.int64),
    )
    job.lists, index, joins = allocate(plan, 8 * plan.count), 0, True
    for i in range(plan.count):
        _begin(plan, job, record(plan.samples, i, Drawn), index)
        cursors[i], index = record(plan.samples, i, Drawn).first, index + counts[i]
    while joins:
        for i in range(plan.count):
            joins = False
            while cursors[i] and not joins:
                operation = record(cursors[i], 0, Operation)
                joins = (operation.kind == TILE) | (operation.kind == MIX)
                cursors[i] = cursors[i] if joins else operation.next
                address = pointer(job.lists, np.int64)[i]
                while address and not joins:
                    instance = record(address, 0, MovingInstance)
                    if operation.kind == WARP:
                        _warp(plan, job, instance, operation)
                    elif operation.kind == REMAP and not instance.gone:
                        instance.operation = address_of(operation)
                        call(look_up(plan.stages, REMAP_INSTANCE), plan, job, instance)
                    elif operation.kind == CLEAN and job.boxes and not instance.gone:
                        _clean(plan, job, instance, operation)
                    address = instance.next
        joined = allocate(plan, 8 * plan.count) if joins else job.lists
        for i in range(plan.count if joins else 0):
            operation = record(cursors[i], 0, Operation)
            _join(plan, job, record(plan.samples, i, Drawn), operation, joined + 8 * i)
            if operation.pastes and job.runs:
                operation.instances = pointer(joined, np.int64)[i]
                call(look_up(plan.stages, PASTE), plan, job, operation)
            cursors[i] = operation.next
        job.lists = joined
    for i in range(plan.count):
        address, counts[i] = pointer(job.lists, np.int64)[i], 0
        while address:
            instance = record(address, 0, MovingInstance)
            if instance.loose and instance.layer and job.has_boxes and not instance.gone:
                whole = new_operation(plan, record(plan.samples, i, Drawn), CLEAN)
                whole.amount = -np.inf
                _clean(plan, job, instance, whole)
            address, counts[i] = instance.next, counts[i] + (not instance.gone)


@helper
def _row_bytes(job: InstanceJob) -> int:
    return 16 * job.boxes + 12 * job.points


@helper
def _appended(plan: Planning, job: InstanceJob, link: int, numbers: int) -> MovingInstance:
    """A new instance with a copy of the numbers. Its address is written to `link`."""
    instance = record(allocate(plan, bytes_of(MovingInstance) + _row_bytes(job)), 0, MovingInstance)
    pointer(link, np.int64)[0] = address_of(instance)
    instance.numbers = address_of(instance) + bytes_of(MovingInstance)
    copy_bytes(instance.numbers, numbers, _row_bytes(job))
    return instance


@helper
def _begin(plan: Planning, job: InstanceJob, sample: Drawn, first: int) -> None:
    link, window, zero = (
        job.lists + 8 * sample.index,
        new_operation(plan, sample, WARP),
        Point(0, 0, 0),
    )
    window.matrix, window.size = window_matrix(sample), sample.scaled
    layer = window_layer(plan, 0, sample.corner, sample.extent, sample.scaled, sample.flip)
    for index in range(first, first + pointer(job.counts, np.int64)[sample.index]):
        instance = _appended(plan, job, link, job.numbers + index * _row_bytes(job))
        instance.index, instance.stored, instance.weight, instance.kept = index, sample.stored, 1, 1
        if job.runs:
            instance.runs = pointer(job.runs, np.int64)[index]
            instance.run_count = pointer(job.lengths, np.int64)[index] // 4
        instance.visible, link = 1, address_of(instance)  # its first member is `next`
        if job.boxes and not job.has_boxes:
            instance.layer = window_layer(plan, 0, zero, sample.stored, sample.stored, zero)
            call(look_up(plan.stages, FIT), plan, job, _fitting(plan, instance, sample.stored))
        instance.layer = 0
        if job.moves:
            _warp(plan, job, instance, window)
        instance.layer = layer if job.runs else 0


@helper
def _chosen(paste: Operation, place: int) -> bool:
    """Each instance is taken with one chance, which is itself drawn."""
    return unit(paste.key, place) < unit(paste.key, 0)


@helper
def _join(plan: Planning, job: InstanceJob, sample: Drawn, operation: Operation, link: int) -> None:
    """Copy the partners' instances into a new list."""
    pointer(link, np.int64)[0] = pointer(job.lists, np.int64)[sample.index]
    for number in range(operation.count):
        partner, move = (
            record(operation.partners, number, Partner),
            new_operation(plan, sample, WARP),
        )
        move.matrix, move.uncovers = scaling(Point(1, 1, 1), partner.corner), True
        move.before, move.size = partner.size, operation.size
        address, pointer(link, np.int64)[0] = pointer(job.lists, np.int64)[partner.sample], 0
        place = 0
        while address:
            old = record(address, 0, MovingInstance)
            address = old.next
            place += 1
            if old.gone or (number and operation.pastes and not _chosen(operation, place)):
                continue
            instance = _appended(plan, job, link, old.numbers)
            numbers, link = instance.numbers, address_of(instance)
            copy_bytes(link, address_of(old), bytes_of(MovingInstance))
            instance.numbers, instance.next, instance.pasted = numbers, 0, number > 0
            if operation.kind == TILE:
                _warp(plan, job, instance, move)
            else:
                instance.weight *= operation.share if number else 1 - operation.share


@helper
def _warp(plan: Planning, job: InstanceJob, instance: MovingInstance, warp: Operation) -> None:
    if not instance.gone:
        instance.mirrored ^= determinant(warp.matrix) < 0
        if instance.layer:
            call(look_up(plan.stages, MOVE_MASK), plan, instance, warp)
        if job.boxes or job.points:
            call(look_up(plan.stages, MOVE_NUMBERS), job, instance, warp)


def move_mask(plan: Planning, instance: MovingInstance, warp: Operation) -> None:
    instance.layer = after(plan, instance.layer, warp)


def move_numbers(job: InstanceJob, instance: MovingInstance, warp: Operation) -> None:
    """Boxes are clipped to `size`. Keypoints outside it, and unlabelled ones, become 0, 0, 0."""
    matrix, size = warp.matrix, warp.size
    instance.loose |= (matrix[0].x * matrix[1].x != 0) | (matrix[0].y * matrix[1].y != 0)
    for number in range(job.boxes):
        box = pointer(instance.numbers + 16 * number, F)
        low, high = box_around(matrix, Point(box[0], box[1], 0), Point(box[2], box[3], 0))
        if (
            warp.centred
            and not number
            and least(lower(low + high, 2 * size - low - high) + Point(0, 0, 1)) <= 0
        ):
            low = high
        whole, low, high = high - low, lower(upper(low, 0), size), lower(upper(high, 0), size)
        box[0], box[1], box[2], box[3] = low.x, low.y, high.x, high.y
        if not number:
            area = max((box[2] - box[0]) * (box[3] - box[1]), 1e-30)
            instance.visible *= area / max(whole.x * whole.y, 1e-30)
            instance.gone = job.has_boxes and not (box[2] > box[0] and box[3] > box[1])
    for number in range(job.points):
        point = pointer(instance.numbers + 16 * job.boxes + 12 * number, F)
        at = turned(matrix, Point(point[0], point[1], 0)) + matrix[3]
        shown = point[2] > 0 and least(lower(at, size - at)) >= 0
        point[0], point[1], point[2] = (at.x, at.y, point[2]) if shown else (0.0, 0.0, F(0))


class Fitting(Record):
    instance: int  # its address
    size: Point  # of its picture
    visible: float  # the result: the share of the instance that is left


@helper
def _fitting(plan: Planning, instance: MovingInstance, size: Point) -> Fitting:
    fitting = record(allocate(plan, bytes_of(Fitting)), 0, Fitting)
    fitting.instance, fitting.size, fitting.visible = address_of(instance), size, instance.visible
    return fitting


@helper
def _clean(plan: Planning, job: InstanceJob, instance: MovingInstance, clean: Operation) -> None:
    fitting, box = _fitting(plan, instance, clean.size), pointer(instance.numbers, F)
    if instance.layer:
        call(look_up(plan.stages, FIT), plan, job, fitting)
    large = min(box[2] - box[0], box[3] - box[1]) >= clean.amount
    instance.gone = not (large and fitting.visible > 0 and fitting.visible >= clean.share - _SLACK)


@helper
def describe(mask: Mask, instance: MovingInstance) -> None:
    mask.runs, mask.run_count, mask.layer = instance.runs, instance.run_count, instance.layer
    mask.width, mask.height = int(instance.stored.x), int(instance.stored.y)


def fit(plan: Planning, job: InstanceJob, fitting: Fitting) -> None:
    """Fit a box to its mask. An instance that never had a mask is judged by its box."""
    instance, mask = (
        record(fitting.instance, 0, MovingInstance),
        record(allocate(plan, bytes_of(Mask)), 0, Mask),
    )
    describe(mask, instance)
    target = record(allocate(plan, bytes_of(Picture)), 0, Picture)
    target.width, target.height = int(fitting.size.x), int(fitting.size.y)
    draw_mask(mask, target, plan.stages)
    instance.loose = False
    if mask.source_area:
        box = pointer(instance.numbers, F)
        box[0], box[1], box[2], box[3] = mask.left, mask.top, mask.right, mask.bottom
        left = mask.area * abs(determinant(record(instance.layer, 0, Layer).matrix))
        share = min(left / mask.source_area, 1) * instance.kept
        # A mask that lies wholly inside is all there, however its pixels were counted.
        fitting.visible = 1 if fitting.visible > 1 - _SLACK and share > 0 else share


SHOWN = np.dtype([("index", "i8"), ("owner", "i8"), ("weight", "f8"), ("mirrored", "?")], True)


@kernel()
def collect(
    address: int, instances: int, mirror: Array, shown: Array, numbers: Array, masks: Array
) -> None:
    """Write the instances that are left into arrays. `mirror` orders a mirrored one's numbers."""
    plan, job, row = record(address, 0, Planning), record(instances, 0, InstanceJob), 0
    for i in range(plan.count):
        address = pointer(job.lists, np.int64)[i]
        while address:
            instance = record(address, 0, MovingInstance)
            address = instance.next
            if instance.gone:
                continue
            one, values = shown[row], pointer(instance.numbers, F)
            one.index, one.owner, one.weight = instance.index, i, instance.weight
            one.mirrored = instance.mirrored
            for at in range(len(mirror)):
                numbers[row, at] = values[mirror[at] if instance.mirrored else at]
            if len(masks):
                describe(masks[row], instance)
            row += 1
