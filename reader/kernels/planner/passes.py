"""One pixel field of one sample while it is folded, and the passes that it is given.

Between passes a picture has a dtype, as an index into `DTYPES`. After a change of values it is
float32, until a KEEP pass or the write into the batch gives it a dtype again.
"""

import numpy as np

from reader.kernels import colours, records, stages
from reader.kernels.jit import helper
from reader.kernels.planner.affine import box_around
from reader.kernels.planner.layers import painter_for, window_layer
from reader.kernels.planner.records import Planning, allocate
from reader.kernels.pointers import address_of, bytes_of, pointer, record
from reader.kernels.points import Affine, Point, lower, most, upper
from reader.kernels.records import Change, Layer, Painting, Pass, Record
from reader.kernels.stages import number_of

FLOAT32 = stages.DTYPES.index("float32")
_TO_LEVELS = number_of(colours.to_levels)
_FARTHEST = 1e15  # source pixels; beyond it, float64 cannot tell neighbours apart


class FieldRules(Record):
    """What stays the same for a pixel field from batch to batch."""

    channels: int
    stored: int  # the dtype in the pack
    levels: int  # the dtype that changed values are rounded to; float32 if they are not
    white: float  # inf if there is none
    floor: float  # under log1p, the least value that a step may leave; else NaN
    faint: float  # a blur's weights below this are far below a level
    nearest: bool  # its pixels are never blended
    undoes: bool  # it is stored normalized, and the steps need the source's units
    whole_numbers: bool  # those units are
    log: bool  # its normalization takes logarithms
    concerns: int  # the address of a bool for each step: whether its changes are for this field
    colours: int  # the address of (steps, channels) float64: each fill or erasing value
    follows: int  # the stage, in `table.PLANNING`, that makes its values follow the moves; or 0
    twins: int  # the address of (2, twin_count) float32: the classes that a mirror swaps
    twin_count: int


class Folding(Record):
    """One sample's state. Its moves wait in `layers` until a pass needs them done."""

    job: int  # the address of its FieldJob
    index: int
    operation: int  # the next one to fold
    ratio: Point  # its size over the grid's
    size: Point
    present: Point  # its size before the moves that wait
    layers: int  # the lowest, or 0
    warped: bool  # they are more than a window
    nearest: bool
    element: int  # its dtype
    touched: bool  # it has had a pass since samples last shared their pictures
    changed: bool  # it is float32 after a change
    unrounded: bool  # and has values between its levels
    fractional: bool  # it must never be rounded to its levels again
    moved: Affine  # the moves that its values have not followed yet
    first: int  # pass
    last: int
    painting: int  # the last Painting, if no other pass takes the whole picture after it
    low: Point  # the box of stored pixels that is read
    high: Point
    reduction: float  # the least that they are shrunk by
    measures: int
    spare: int  # what a join sets aside while others still read this sample


class FieldJob(Record):
    """One pixel field of one batch. Folding fills in the members from `rounds` on."""

    field: int  # the address of its FieldRules
    foldings: int  # of a Folding for each sample
    extents: int  # of the stored pictures' extents
    covered: int  # of the part of each that the grid shows, as extents too
    unknown: int  # of an int64 for each: a flow's unknown vectors, which blending would spread
    stored: int  # of the (5, channels) float32 normalization to undo, or 0
    stored_stride: int
    returned: int  # of the one to apply at the end, or 0. Erasing may change its limits
    returned_stride: int
    sizes: int  # of int64 (samples, axes) for the results
    rounds: int  # how often all samples wait for one another
    shared_bytes: int  # the room for the pictures that they then share
    reads_others: bool
    pixels: int  # of the largest picture on the way
    largest: int  # and of the largest stored one
    widest: int
    changes: int  # of all samples together
    measures: int  # the most changes of one sample that take notes
    fractional: bool  # values may end outside the field's levels


@helper
def field_of(folding: Folding) -> FieldRules:
    return record(record(folding.job, 0, FieldJob).field, 0, FieldRules)


@helper
def add_pass(plan: Planning, folding: Folding, role: int, stage: int, room: int) -> int:
    """Returns the address of its argument, which has `room` bytes."""
    one = record(allocate(plan, bytes_of(Pass) + room), 0, Pass)
    one.role, one.stage, one.element = role, stage, folding.element
    one.argument = address_of(one) + bytes_of(Pass)
    if folding.last:
        record(folding.last, 0, Pass).next = address_of(one)
    else:
        folding.first = address_of(one)
    folding.last, folding.touched, job = address_of(one), True, record(folding.job, 0, FieldJob)
    size, whole = folding.present, (role == records.REPLACE) | (role == records.KEEP)
    job.pixels = max(job.pixels, int(size.x * size.y * size.z) * whole)
    job.widest = max(job.widest, int(size.x))
    if role == records.REPLACE and folding.painting:
        record(folding.painting, 0, Painting).may_view, folding.painting = False, 0
    return one.argument


@helper
def layers_of(plan: Planning, folding: Folding) -> int:
    """Its waiting moves, or else one layer that shows the picture as it is."""
    source, zero = records.CURRENT if folding.touched else folding.index, Point(0, 0, 0)
    return folding.layers or window_layer(plan, source, zero, folding.size, folding.size, zero)


@helper
def keep(plan: Planning, folding: Folding) -> None:
    if folding.changed:
        folding.element = FLOAT32 if folding.fractional else field_of(folding).levels
        add_pass(plan, folding, records.KEEP, stages.KEEP, 0)
        folding.changed = folding.unrounded = False


@helper
def paint(plan: Planning, folding: Folding) -> None:
    """Do the waiting moves."""
    if not folding.layers:
        return
    keep(plan, folding)
    address, size, job = folding.layers, folding.size, record(folding.job, 0, FieldJob)
    folding.present = size
    folding.painting = add_pass(plan, folding, records.REPLACE, stages.PAINT, bytes_of(Painting))
    painting, folding.layers, reads = record(folding.painting, 0, Painting), 0, 0
    painting.width, painting.height, painting.depth = int(size.x), int(size.y), int(size.z)
    painting.layers, painting.may_view, floor = address, True, field_of(folding).floor
    while address:
        layer = record(address, 0, Layer)
        if folding.warped:  # draw its box in to what this picture can read
            x, y, z, origin = layer.matrix
            if not most(abs(x) + abs(y) + abs(z) + abs(origin)) < _FARTHEST:
                raise ValueError("the steps shrink a picture to nothing; use milder scales")
            first, last = box_around(layer.matrix, Point(0, 0, 0), size)
            low, high, margin = layer.low, layer.high, upper(layer.reach, 1)
            margin = margin * (1 + (layer.interpolation >= records.BICUBIC)) + 1
            layer.low = lower(upper(first - margin, low), high)
            layer.high = lower(upper(last + margin, low), high)
        layer.lowest, layer.highest = stages.LIMITS[folding.element]
        layer.lowest = floor if floor > layer.lowest else layer.lowest
        layer.painter, address = painter_for(layer, folding.nearest, plan.axes), layer.above
        if layer.source >= 0:
            reads += 1
            job.reads_others |= (reads > 1) | (layer.source != folding.index)
            folding.low, folding.high = layer.low, layer.high
            folding.reduction = (
                min(layer.reach.x, layer.reach.y) if layer.painter == records.RESAMPLED else 1
            )


@helper
def change(plan: Planning, folding: Folding, effect: int, white: float) -> Change:
    """Results are clipped to 0..white, unless that is inf."""
    paint(plan, folding)
    one = record(add_pass(plan, folding, records.CHANGE, effect, bytes_of(Change)), 0, Change)
    one.low, one.high, folding.changed = 0 if white < np.inf else -np.inf, white, True
    record(folding.job, 0, FieldJob).changes += 1
    return one


@helper
def with_values(plan: Planning, one: Change, count: int) -> np.ndarray:
    """Room for the change's float32 values."""
    one.values = allocate(plan, 4 * count)
    return pointer(one.values, np.float32)


@helper
def round_to_levels(plan: Planning, folding: Folding) -> None:
    rounds = field_of(folding).levels != FLOAT32 and not (folding.fractional or folding.layers)
    if rounds and folding.unrounded:
        change(plan, folding, _TO_LEVELS, np.inf)
    folding.unrounded = False
