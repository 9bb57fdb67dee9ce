"""The planner's records. `next` links a list, which ends at the address 0."""

from reader.kernels.jit import helper
from reader.kernels.pointers import bytes_of, fill_bytes, record
from reader.kernels.points import Affine, Point
from reader.kernels.records import Numbers, Record


class Planning(Record):
    """One batch."""

    free: int  # the next free address in the arena
    end: int
    samples: int  # the address of `count` Drawn records
    count: int
    axes: int  # 2, or 3 for volumes
    sampled: bool  # a sampler of the user's may have put like samples side by side
    stages: int  # the address of the table `table.PLANNING`
    labelled: int  # of pictures: the address of TRIES Points for each foreground crop and sample.
    counts: int  # Of volumes: that of each sample's list of labelled voxels, and of their counts
    affines: int  # of volumes: the address of each sample's (4, 4) affine
    boxes: int  # of three int64 for each sample: the address of its stored boxes, their count, 0
    classes: int  # the same of its uint8 class mask: the address, the height and the width


class Step(Record):
    """One row of a lowered list of steps. Its key and its samples follow from its parent's."""

    draw: int  # the address of the stage that draws for one sample, or 0
    parent: int  # its row
    branch: int  # which branch of the parent's key it takes; -1 is that key itself
    gate: Point  # it counts where x <= z * (the parent's first number) < y
    per_batch: bool  # its gate and its stage take the first sample's key for all
    joins: int  # TILE or MIX, if it joins samples
    windows: bool  # only crops and flips have come before it
    interpolation: int
    size: Point  # 0 keeps a side as it is
    values: Numbers


class Drawn(Record):
    """A window of the stored picture, then a list of operations. All is in the grid's pixels."""

    index: int  # in the batch
    step: int  # the row that is drawing, and its key
    key: int
    interpolation: int  # of the moves that it draws. A stage may choose another
    stored: Point  # the size
    corner: Point  # of the window, in stored pixels
    extent: Point
    scaled: Point  # the size that the window is scaled to
    scaled_by: int  # the interpolation of that
    flip: Point  # 1 along the axes that are then mirrored
    size: Point  # after the operations so far
    first: int  # operation
    last: int
    anchor: int  # the last one that a flip cannot go ahead of
    joined: bool  # it shows other samples too, or is distorted
    matrix: Affine  # at the end: from its stored pixels to its present ones
    note: Point  # what a step tells Python


WARP, RECOLOUR, BLUR, SHARPEN, NOISE, ERASE, TILE, MIX, CLEAN, REMAP = range(1, 11)
SETTLE, CORNERS, HOLE = range(11, 14)  # see `opencv.py`


class Operation(Record):
    """What a step asks for. Each kind uses some of the members."""

    kind: int
    next: int
    step: int  # its row
    matrix: Affine  # WARP: from a picture of `before` to one of `size`
    before: Point
    size: Point
    uncovers: bool  # WARP: the result may reach beyond the picture
    antialiased: bool
    interpolation: int
    exact: bool  # it only rearranges pixels, and must not be folded into a blend
    centred: bool  # WARP: an instance stays only if its box's centre does
    remap: int  # REMAP: the address of a Remap. `matrix` then has only the shift of a crop
    effect: int  # RECOLOUR
    amount: float  # a factor, a sigma, a partner's weight, or the least side
    mean: float  # NOISE
    share: float  # of white, in place of `amount`; of a partner; or the least that must be left
    low: Point  # ERASE, HOLE, MIX: a box. BLUR: `high` is its radius. RECOLOUR: further amounts
    high: Point
    key: int  # NOISE and ERASE
    clips: bool  # NOISE
    pastes: bool  # MIX: it takes some of the partner's instances, chosen by `key`
    stencil: int  # then the address of a byte for each pixel of the box, once they are drawn
    instances: int  # and that of the first of the joined instances
    partners: int  # TILE and MIX: the address of `count` Partners. Every sample gets such an
    count: int  # operation in turn, with a count of 0 if it stays as it is


class Partner(Record):
    sample: int
    corner: Point  # on a canvas
    size: Point


class ArenaFull(Exception):
    """The caller tries again with a larger one."""


class CropTooLarge(Exception):
    """The sample whose `step` is negative has the size that was too small in its `note`."""


@helper
def allocate(plan: Planning, size: int) -> int:
    """The address of so many zeroed bytes."""
    address, plan.free = plan.free, plan.free + (size + 7) // 8 * 8
    if plan.free > plan.end:
        raise ArenaFull
    fill_bytes(address, 0, size)
    return address


@helper
def new_operation(plan: Planning, sample: Drawn, kind: int) -> Operation:
    operation = record(allocate(plan, bytes_of(Operation)), 0, Operation)
    operation.kind, operation.step = kind, sample.step
    operation.interpolation = sample.interpolation
    operation.before = operation.size = sample.size
    return operation
