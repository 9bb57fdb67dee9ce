"""The stages that fold changes of values into passes, in the units of one field."""

import numpy as np

from reader.kernels import colours, opencv_colours, patches, records, stages
from reader.kernels.approximations import normal
from reader.kernels.jit import helper
from reader.kernels.planner.affine import determinant
from reader.kernels.planner.passes import (
    FieldJob,
    FieldRules,
    Folding,
    add_pass,
    change,
    field_of,
    keep,
    paint,
    round_to_levels,
    with_values,
)
from reader.kernels.planner.records import Operation, Planning, allocate
from reader.kernels.pointers import bytes_of, pointer, record
from reader.kernels.points import Point, most
from reader.kernels.records import BASE, HIGH, LOW, SCALE, SHIFT, Kernel, Pass
from reader.kernels.stages import number_of

_CLIP, _RESCALE = number_of(colours.clip), number_of(colours.rescale)
_TO_LEVELS, _VECTORS = number_of(colours.to_levels), number_of(colours.vectors)
_RELABEL, _GAMMA = number_of(colours.relabel), number_of(colours.gamma)
_NOISE, _ERASE = number_of(patches.noise), number_of(patches.erase)
_LUMA = number_of(colours.luma)
_NEEDS_RGB = tuple(map(number_of, colours.NEED_RGB))
_MEASURE = tuple(map(number_of, (*colours.MEASURE, opencv_colours.equalize_from_black)))
_TAKE_VALUES = tuple(map(number_of, opencv_colours.TAKE_VALUES))


@helper
def _keep_logs_finite(plan: Planning, folding: Folding) -> None:
    field = field_of(folding)
    if not np.isnan(field.floor):
        ends = with_values(plan, change(plan, folding, _CLIP, np.inf), 2 * field.channels)
        for c in range(field.channels):
            ends[c], ends[field.channels + c] = field.floor, np.inf


@helper
def _is_gray(folding: Folding) -> bool:
    """Whether only its first channel counts by now."""
    address = folding.first
    while address and record(address, 0, Pass).stage != _LUMA:
        address = record(address, 0, Pass).next
    return address != 0


def recolour(plan: Planning, folding: Folding, operation: Operation) -> None:
    field, effect = field_of(folding), operation.effect
    unbounded = field.white == np.inf
    if effect not in _NEEDS_RGB or (field.channels == 3 and not _is_gray(folding)):
        one, folding.unrounded = change(plan, folding, effect, field.white), True
        one.amount = operation.share * field.white if operation.share else operation.amount
        if effect in _TAKE_VALUES:
            values = with_values(plan, one, 2 * field.channels)
            values[0], values[1] = operation.low.x, operation.low.y
        one.measures = effect in _MEASURE or (unbounded and effect == _GAMMA)
        job, folding.measures = record(folding.job, 0, FieldJob), folding.measures + one.measures
        job.measures = max(job.measures, folding.measures)
        if unbounded:
            _keep_logs_finite(plan, folding)


def noise(plan: Planning, folding: Folding, operation: Operation) -> None:
    white = field_of(folding).white
    unit = white if white < np.inf else 1
    if not operation.clips:
        round_to_levels(plan, folding)
        paint(plan, folding)
        folding.fractional, white = True, np.inf
    one, folding.unrounded = change(plan, folding, _NOISE, white), True
    one.amount, one.mean, one.key = (
        operation.amount * unit,
        operation.mean * unit,
        operation.key,
    )
    if white == np.inf:
        _keep_logs_finite(plan, folding)


@helper
def _undoing(constants: int, channel: int, channels: int) -> tuple[float, float]:
    """The gain and the bias that take a channel's normalized values back."""
    if not constants:
        return 1.0, 0.0
    k = pointer(constants + 4 * channel, np.float32)
    gain = 1 / np.float64(k[SCALE * channels]) if k[SCALE * channels] else 0.0
    return gain, k[SHIFT * channels] - k[BASE * channels] * gain


def undo_normalization(plan: Planning, folding: Folding, job: FieldJob) -> None:
    field, constants = field_of(folding), job.stored + folding.index * job.stored_stride
    one = change(plan, folding, _RESCALE, np.inf)
    values, one.log = with_values(plan, one, 2 * field.channels), field.log
    for c in range(field.channels):
        values[c], values[field.channels + c] = _undoing(constants, c, field.channels)
    if field.whole_numbers:
        change(plan, folding, _TO_LEVELS, np.inf)


def erase(plan: Planning, folding: Folding, operation: Operation) -> None:
    """Writes what the normalization will turn into the wanted value.

    NaN asks for noise, and infinity for one random colour.
    """
    round_to_levels(plan, folding)
    field, job = field_of(folding), record(folding.job, 0, FieldJob)
    channels, constants = field.channels, job.returned + folding.index * job.returned_stride
    wanted = pointer(field.colours + 8 * operation.step * channels, np.float64)
    k, beyond = pointer(constants, np.float32), False
    for c in range(channels if constants and k[LOW * channels] > -np.inf else 0):
        beyond |= not k[LOW * channels + c] <= wanted[c] <= k[HIGH * channels + c]
    if beyond:  # the normalization would clip the erased value too, so the picture is clipped now
        ends = with_values(plan, change(plan, folding, _CLIP, np.inf), 2 * channels)
        for c in range(channels):
            gain, bias = _undoing(constants, c, channels)
            low, high = k[LOW * channels + c] * gain + bias, k[HIGH * channels + c] * gain + bias
            ends[c], ends[channels + c] = min(low, high), max(low, high)
            k[LOW * channels + c], k[HIGH * channels + c] = -np.inf, np.inf
    one, folding.fractional = change(plan, folding, _ERASE, np.inf), True
    records.set_box(one, operation.low * folding.ratio, operation.high * folding.ratio)
    values = with_values(plan, one, 2 * channels)
    one.key, one.log = operation.key, field.log and constants != 0
    for c in range(channels):
        gain, bias = _undoing(constants, c, channels)
        random = np.isnan(wanted[c])
        value = normal(operation.key, c) if wanted[c] == np.inf else wanted[c]
        values[c], values[channels + c] = gain * random, bias if random else bias + gain * value


@helper
def _filter(plan: Planning, folding: Folding, stage: int) -> Kernel:
    paint(plan, folding)
    keep(plan, folding)
    kernel = record(add_pass(plan, folding, records.REPLACE, stage, bytes_of(Kernel)), 0, Kernel)
    kernel.low, kernel.high = -np.inf, np.inf
    return kernel


@helper
def _bell(plan: Planning, sigma: float, radius: float, faint: float) -> tuple[int, int]:
    """The address of a Gaussian's weights from the centre outwards, and their radius."""
    total, reach = 1.0, 0
    while reach < radius and np.exp(-0.5 * ((reach + 1) / sigma) ** 2) >= faint:
        reach += 1
        total += 2 * np.exp(-0.5 * (reach / sigma) ** 2)
    address = allocate(plan, 4 * (reach + 1))
    for at in range(reach + 1):
        pointer(address, np.float32)[at] = np.exp(-0.5 * (at / sigma) ** 2) / total
    return address, reach


def blur(plan: Planning, folding: Folding, operation: Operation) -> None:
    """A volume takes a second pass, which sees each slice as one row."""
    radius, faint = operation.high, field_of(folding).faint
    for deep in range(plan.axes - 1):
        kernel = _filter(plan, folding, stages.FILTER + plan.axes - 2 + deep)
        radius = Point(0, radius.z, 0) if deep else radius
        kernel.across, kernel.radius[0] = _bell(plan, operation.amount, radius.x, faint)
        kernel.down, kernel.radius[1] = _bell(plan, operation.amount, radius.y, faint)


def sharpen(plan: Planning, folding: Folding, operation: Operation) -> None:
    """Away from Pillow's smoothing, which weighs a pixel 5 and its eight neighbours 1."""
    kernel, smooth = _filter(plan, folding, stages.FILTER), (1 - operation.amount) / 13
    kernel.down, kernel.across = allocate(plan, 8), allocate(plan, 8)
    for at in range(2):
        pointer(kernel.down, np.float32)[at], pointer(kernel.across, np.float32)[at] = smooth, 1
        kernel.radius[at] = 1
    kernel.centre, kernel.keeps_border = operation.amount + 4 * smooth, True
    kernel.low, kernel.high = 0, field_of(folding).white


def move_vectors(plan: Planning, folding: Folding, _: FieldRules) -> None:
    """A flow's vectors scale, turn and mirror with the picture."""
    x, y, _z, _origin = folding.moved
    if most(abs(x - Point(1, 0, 0)) + abs(y - Point(0, 1, 0))):
        values = with_values(plan, change(plan, folding, _VECTORS, np.inf), 4)
        values[0], values[1], values[2], values[3] = x.x, y.x, x.y, y.y


def scale_with_width(plan: Planning, folding: Folding, _: FieldRules) -> None:
    gain = np.hypot(folding.moved[0].x, folding.moved[0].y)
    if gain != 1:
        with_values(plan, change(plan, folding, _RESCALE, np.inf), 2)[0] = gain


def swap_classes(plan: Planning, folding: Folding, field: FieldRules) -> None:
    if determinant(folding.moved) < 0:
        one = change(plan, folding, _RELABEL, np.inf)
        one.values, one.amount = field.twins, field.twin_count
