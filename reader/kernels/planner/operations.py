"""What a step can do to a sample while it draws: crop, flip, warp, or add another operation."""

from reader.kernels.jit import helper
from reader.kernels.planner.affine import product, scaling
from reader.kernels.planner.records import (
    BLUR,
    RECOLOUR,
    REMAP,
    SHARPEN,
    TILE,
    WARP,
    Drawn,
    Operation,
    Partner,
    Planning,
    Step,
    allocate,
    new_operation,
)
from reader.kernels.pointers import address_of, bytes_of, record
from reader.kernels.points import Affine, Point, least, lower, most
from reader.kernels.remaps import Remap

_LONGEST = 1 << 24  # pixels along a side


@helper
def between(low: float, high: float, share: float) -> float:
    return low + share * (high - low)


@helper
def add(plan: Planning, sample: Drawn, kind: int) -> Operation:
    operation = new_operation(plan, sample, kind)
    if sample.last:
        record(sample.last, 0, Operation).next = address_of(operation)
    else:
        sample.first = address_of(operation)
    sample.last = address_of(operation)
    if (kind != RECOLOUR) & (kind != BLUR) & (kind != SHARPEN):
        sample.anchor = sample.last
    return operation


@helper
def wanted_size(sample: Drawn, step: Step) -> Point:
    return step.size + sample.size * (1 - lower(step.size, 1))


@helper
def warp(plan: Planning, sample: Drawn, matrix: Affine, size: Point) -> Operation:
    if not (least(size) > 0 and most(size) <= _LONGEST):
        raise ValueError("the steps make a picture with a side over 16,777,216 pixels")
    operation = add(plan, sample, WARP)
    operation.matrix, operation.size, sample.size = matrix, size, size
    return operation


@helper
def remap(plan: Planning, sample: Drawn, kind: int, corner: Point, size: Point) -> Remap:
    """A move of that kind, for the caller to fill in. Only one into a border has a `corner`."""
    operation = warp(plan, sample, scaling(Point(1, 1, 1), 0 - corner), size)
    operation.kind, operation.remap = REMAP, allocate(plan, bytes_of(Remap))
    record(operation.remap, 0, Remap).kind = kind
    return record(operation.remap, 0, Remap)


@helper
def cut(plan: Planning, sample: Drawn, step: Step, corner: Point, size: Point, border: int) -> None:
    """A crop that may reach beyond the picture: into a kind of border, or with 0 into the fill."""
    if least(lower(corner, sample.size - corner - size)) >= 0:
        crop(plan, sample, step, corner, size, size)
    elif border:
        remap(plan, sample, border, corner, size)
    else:
        warp(plan, sample, scaling(Point(1, 1, 1), 0 - corner), size).uncovers = True


@helper
def resize(plan: Planning, sample: Drawn, size: Point) -> None:
    warp(plan, sample, scaling(size / sample.size, Point(0, 0, 0)), size).antialiased = True


@helper
def crop(
    plan: Planning, sample: Drawn, step: Step, corner: Point, extent: Point, size: Point
) -> None:
    """Take a part that lies within the picture, and scale it to `size`.

    Released seeds depend on the window's arithmetic to its last bit, which settles ties.
    """
    scales, was_scaled = most(abs(size - extent)) > 0, most(abs(sample.scaled - sample.extent)) > 0
    alike = not (scales and was_scaled) or sample.scaled_by == sample.interpolation
    if step.windows and not sample.first and alike:
        sample.scaled_by = sample.interpolation if scales else sample.scaled_by
        pixel = sample.extent / sample.size
        corner = corner + sample.flip * (sample.size - extent - 2 * corner)
        sample.corner, sample.extent = sample.corner + corner * pixel, extent * pixel
        sample.size = sample.scaled = size
        return
    warp(plan, sample, scaling(Point(1, 1, 1), 0 - corner), extent)
    if scales:
        resize(plan, sample, size)


@helper
def flip(plan: Planning, sample: Drawn, axes: Point) -> None:
    """Mirror where `axes` is 1. It goes ahead of colour changes, to join the move before."""
    if not sample.anchor:
        sample.flip = abs(sample.flip - axes)
    elif most(axes):
        anchor, operation = record(sample.anchor, 0, Operation), new_operation(plan, sample, WARP)
        operation.matrix = scaling(1 - 2 * axes, axes * sample.size)
        operation.next, anchor.next = anchor.next, address_of(operation)
        sample.last = sample.last if operation.next else anchor.next
        sample.anchor = anchor.next


@helper
def window_matrix(sample: Drawn) -> Affine:
    """From stored pixels to those of the window."""
    scale = sample.scaled / sample.extent
    sign = 1 - 2 * sample.flip
    return scaling(scale * sign, sample.flip * sample.scaled - sample.corner * scale * sign)


@helper
def whole_move(sample: Drawn) -> Affine:
    """From the sample's own stored pixels to its present ones."""
    matrix, address = window_matrix(sample), sample.first
    while address:
        operation = record(address, 0, Operation)
        if (operation.kind == WARP) | (operation.kind == REMAP):
            matrix = product(operation.matrix, matrix)
        elif operation.kind == TILE and operation.count:
            corner = record(operation.partners, 0, Partner).corner
            matrix = matrix[0], matrix[1], matrix[2], matrix[3] + corner
        address = operation.next
    return matrix
