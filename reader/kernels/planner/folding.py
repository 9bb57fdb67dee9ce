"""Folds the samples' operations into passes for one pixel field. Neighbouring moves become one.

Each kind of operation has a stage, here or in `values.py`, so that only those in use are compiled.
"""

import numpy as np

from reader.kernels import colours, patches, records, stages
from reader.kernels.jit import call, helper, look_up
from reader.kernels.planner.affine import moves_whole_pixels, product, scaling
from reader.kernels.planner.layers import (
    after,
    interpolation_of,
    over_fill,
    unfoldable,
    window_layer,
)
from reader.kernels.planner.passes import (
    FieldJob,
    Folding,
    add_pass,
    change,
    field_of,
    keep,
    layers_of,
    paint,
    round_to_levels,
)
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
)
from reader.kernels.pointers import address_of, bytes_of, copy_bytes, fill_bytes, pointer, record
from reader.kernels.points import Point, most, rint, upper
from reader.kernels.records import Layer, Picture, size_at
from reader.kernels.stages import ITEMSIZES, UNDO, number_of
from reader.kernels.streaming import LINE

_BLEND, _BRIGHTNESS = number_of(patches.blend), number_of(colours.brightness)


def fold(plan: Planning, job: FieldJob, _: Planning) -> None:
    """All samples go as far as their next join, and take that together."""
    fill_bytes(job.foldings, 0, plan.count * bytes_of(Folding))
    for i in range(plan.count):
        _begin(plan, job, record(plan.samples, i, Drawn), record(job.foldings, i, Folding))
    field, joins = field_of(record(job.foldings, 0, Folding)), -1
    while joins:
        for i in range(plan.count):
            folding, joins = record(job.foldings, i, Folding), 0
            while folding.operation and not joins:
                operation = record(folding.operation, 0, Operation)
                kind, concerns = operation.kind, pointer(field.concerns, np.uint8)[operation.step]
                if (kind == TILE) | (kind == MIX):
                    joins = kind
                    continue
                if (kind == WARP) | (kind == REMAP) or (concerns and kind != CLEAN):
                    call(look_up(plan.stages, kind), plan, folding, operation)
                folding.operation = operation.next
            if field.follows:
                call(look_up(plan.stages, field.follows), plan, folding, field)
                folding.moved = scaling(Point(1, 1, 1), Point(0, 0, 0))
        if joins:
            call(look_up(plan.stages, joins), plan, job, plan)
    for i in range(plan.count):
        folding = record(job.foldings, i, Folding)
        paint(plan, folding)
        round_to_levels(plan, folding)
        job.fractional |= folding.fractional
        job.widest = max(job.widest, int(folding.size.x))
        for axis in range(plan.axes):
            pointer(job.sizes, np.int64)[(i + 1) * plan.axes - 1 - axis] = int(folding.size[axis])


@helper
def _scaled(size: Point, ratio: Point) -> Point:
    """A plan is drawn on the grid. A pair member of another size gets it at its own scale."""
    return upper(rint(size * ratio), 1)


@helper
def _begin(plan: Planning, job: FieldJob, sample: Drawn, folding: Folding) -> None:
    folding.job, folding.index, folding.operation = address_of(job), sample.index, sample.first
    field, stored = field_of(folding), size_at(job.extents, sample.index, plan.axes)
    folding.size = folding.present = folding.high = stored
    folding.ratio = ratio = size_at(job.covered, sample.index, plan.axes) / sample.stored
    folding.element, folding.reduction = field.stored, 1
    sparse = job.unknown != 0 and pointer(job.unknown, np.int64)[sample.index] > 0
    folding.nearest = field.nearest or sparse
    job.largest = max(job.largest, int(stored.x * stored.y * stored.z))
    corner, extent, size = (
        sample.corner * ratio,
        sample.extent * ratio,
        _scaled(sample.scaled, ratio),
    )
    folding.moved = scaling(size / extent * (1 - 2 * sample.flip), Point(0, 0, 0))
    # Otherwise all is linear, so that it is enough to undo them within the window.
    curved = field.log or sample.scaled_by == records.BICUBIC
    early = field.undoes and curved and not moves_whole_pixels(scaling(extent / size, corner))
    if early:
        call(look_up(plan.stages, UNDO), plan, folding, job)
    if most(corner + sample.flip + abs(extent - stored) + abs(size - stored)):
        source = records.CURRENT if early else sample.index
        folding.layers = window_layer(plan, source, corner, extent, size, sample.flip)
        record(folding.layers, 0, Layer).interpolation, folding.size = sample.scaled_by, size
    if field.undoes and not early:
        call(look_up(plan.stages, UNDO), plan, folding, job)


@helper
def _copied(plan: Planning, operation: Operation) -> Operation:
    copy = record(allocate(plan, bytes_of(Operation)), 0, Operation)
    copy_bytes(address_of(copy), address_of(operation), bytes_of(Operation))
    return copy


def warp(plan: Planning, folding: Folding, operation: Operation) -> None:
    if most(abs(folding.ratio - 1)):
        grid, operation, zero = operation, _copied(plan, operation), Point(0, 0, 0)
        operation.before, operation.size = folding.size, _scaled(grid.size, folding.ratio)
        from_grid = product(scaling(operation.size / grid.size, zero), grid.matrix)
        operation.matrix = product(from_grid, scaling(grid.before / folding.size, zero))
    moved = after(plan, layers_of(plan, folding), operation)
    # A mask is never blended, and each further resampling would only shift its edges.
    blends = folding.layers and (operation.exact or not folding.nearest)
    if blends and unfoldable(folding.layers, moved, operation):
        paint(plan, folding)
        moved = after(plan, layers_of(plan, folding), operation)
    folding.layers = over_fill(plan, moved, operation.step) if operation.uncovers else moved
    folding.size, folding.warped = operation.size, True
    folding.moved = product(operation.matrix, folding.moved)


def remap(plan: Planning, folding: Folding, operation: Operation) -> None:
    """It is painted alone, between the moves before and after it."""
    paint(plan, folding)
    folding.layers, folding.warped = layers_of(plan, folding), False
    layer = record(folding.layers, 0, Layer)
    layer.remap, layer.step, layer.reach = (
        operation.remap,
        operation.step,
        folding.size / operation.before,
    )
    layer.matrix = scaling(Point(1, 1, 1), 0 - rint(operation.matrix[3] * folding.ratio))
    layer.interpolation = interpolation_of(operation)
    folding.size = _scaled(operation.size, folding.ratio)
    paint(plan, folding)


@helper
def _snapshot(plan: Planning, job: FieldJob, one_dtype: bool) -> None:
    """Make all samples' present pictures the sources of what follows."""
    pictures, unlike = allocate(plan, plan.count * bytes_of(Picture)), False
    for i in range(plan.count):
        folding = record(job.foldings, i, Folding)
        paint(plan, folding)
        keep(plan, folding)
        unlike |= folding.element != record(job.foldings, 0, Folding).element
    for i in range(plan.count):
        folding, picture = record(job.foldings, i, Folding), record(pictures, i, Picture)
        if one_dtype and unlike:
            change(plan, folding, _BRIGHTNESS, np.inf).amount, folding.fractional = 1, True
            keep(plan, folding)
        picture.width, picture.height = int(folding.size.x), int(folding.size.y)
        picture.channels, picture.depth = field_of(folding).channels, 1
        picture.pixel = picture.channels * ITEMSIZES[folding.element]
        picture.stride = picture.width * picture.pixel
        picture.slab = picture.height * picture.stride
        snapshot = record(
            add_pass(plan, folding, records.SNAPSHOT, stages.COPY, bytes_of(records.Snapshot)),
            0,
            records.Snapshot,
        )
        snapshot.picture, snapshot.offset = address_of(picture), job.shared_bytes
        job.shared_bytes += (picture.slab // LINE + 1) * LINE
        folding.touched, folding.spare = False, int(folding.fractional)
    job.rounds, job.reads_others = job.rounds + 1, True


def tile(plan: Planning, job: FieldJob, _: Planning) -> None:
    """Each partner's waiting moves become layers of the canvas, which is never made."""
    touched = False
    for i in range(plan.count):
        touched |= record(job.foldings, i, Folding).touched
    if touched:
        _snapshot(plan, job, True)
    for i in range(plan.count):
        folding = record(job.foldings, i, Folding)
        operation = record(folding.operation, 0, Operation)
        top = folding.spare = over_fill(plan, 0, operation.step)
        for number in range(operation.count):
            partner, move = record(operation.partners, number, Partner), _copied(plan, operation)
            theirs = record(job.foldings, partner.sample, Folding)
            move.matrix = scaling(Point(1, 1, 1), rint(partner.corner * folding.ratio))
            move.before, move.uncovers = theirs.size, True
            record(top, 0, Layer).above = after(plan, layers_of(plan, theirs), move)
            while record(top, 0, Layer).above:
                top = record(top, 0, Layer).above
    for i in range(plan.count):
        folding = record(job.foldings, i, Folding)
        operation = record(folding.operation, 0, Operation)
        if operation.count:
            folding.layers, folding.size = folding.spare, _scaled(operation.size, folding.ratio)
        folding.operation, folding.warped = operation.next, folding.warped or operation.count > 0


def mix(plan: Planning, job: FieldJob, _: Planning) -> None:
    _snapshot(plan, job, False)
    for i in range(plan.count):
        folding = record(job.foldings, i, Folding)
        operation = record(folding.operation, 0, Operation)
        folding.operation = operation.next
        if operation.count:
            theirs = record(job.foldings, record(operation.partners, 1, Partner).sample, Folding)
            one = change(plan, folding, _BLEND, np.inf)
            one.amount, one.sample, one.theirs = operation.amount, theirs.index, theirs.element
            one.values = operation.stencil
            records.set_box(one, operation.low * folding.ratio, operation.high * folding.ratio)
            folding.fractional |= theirs.spare != 0
            job.fractional |= not (field_of(folding).nearest or operation.pastes)
