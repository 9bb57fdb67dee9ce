"""Instance masks, from their runs: written straight into the caller's memory, or only measured."""

import numpy as np

from reader.kernels.jit import Array, allocating_helper, call, helper, kernel, look_up
from reader.kernels.layers import box_of, cut, spans_of
from reader.kernels.picks import nearest, row_in_source
from reader.kernels.planner.layers import is_upright
from reader.kernels.pointers import address_of, fill_bytes, hold, pointer, record
from reader.kernels.records import Layer, Mask, Picture
from reader.kernels.stages import TURNED_MASK, UPRIGHT_MASK
from reader.kernels.streaming import put_bytes
from reader.kernels.vectors import fence

_ZEROS = 8192


class DamagedMask(Exception):
    """Its runs do not cover its picture."""


@kernel(nogil=True)
def draw_masks(masks: Array, counts: Array, targets: Array, stages: int) -> None:
    """Each sample has `counts` masks. They follow one another from its target on."""
    zeros, number = np.empty(_ZEROS, np.uint8), 0
    fill_bytes(address_of(zeros), 0, _ZEROS)
    for i in range(len(targets)):
        target = targets[i]
        for _ in range(counts[i]):
            for start in range(0, target.slab, _ZEROS):
                count = min(_ZEROS, target.slab - start)
                put_bytes(target.address + start, address_of(zeros), count, True)
            draw_mask(masks[number], target, stages)
            target.address, number = target.address + target.slab, number + 1
    fence()
    hold(zeros)


@helper
def draw_mask(mask: Mask, target: Picture, stages: int) -> None:
    """Into zeros. With a target of no address, it only measures."""
    runs, covered, mask.source_area = pointer(mask.runs, np.uint32), 0, 0
    for run in range(mask.run_count):
        covered += runs[run]
        mask.source_area += runs[run] * (run & 1)
    if covered != mask.height * mask.width:
        raise DamagedMask
    mask.left, mask.top = target.width, target.height
    if mask.source_area:
        stage = UPRIGHT_MASK if is_upright(record(mask.layer, 0, Layer)) else TURNED_MASK
        call(look_up(stages, stage), mask, target, mask)


@helper
def run_end(row: int, start: int, stop: int) -> int:
    """Where the bytes that equal the one at `start` end."""
    values, x = pointer(row, np.uint8), start + 1
    eight = np.uint64(values[start]) * np.uint64(0x0101010101010101)
    while x + 8 <= stop and pointer(row + x, np.uint64)[0] == eight:
        x += 8
    while x < stop and values[x] == values[start]:
        x += 1
    return x


@helper
def _mark(mask: Mask, target: Picture, y: int, start: int, stop: int) -> None:
    if start < stop:
        mask.area += stop - start
        mask.left, mask.right = min(mask.left, start), max(mask.right, stop)
        mask.top, mask.bottom = min(mask.top, y), max(mask.bottom, y + 1)
        if target.address:
            fill_bytes(target.address + y * target.stride + start, 1, stop - start)


def upright(mask: Mask, target: Picture, _: Mask) -> None:
    layer, width = record(mask.layer, 0, Layer), mask.width
    left, right, top, bottom = box_of(layer, target.height, target.width)
    xs = _boundaries(nearest(layer, 0, left, right, target.width, width), left, width)
    ys = _boundaries(nearest(layer, 1, top, bottom, target.height, mask.height), top, mask.height)
    runs, at = pointer(mask.runs, np.uint32), 0
    for run in range(mask.run_count):
        end = at + runs[run]
        while run & 1 and at < end:
            y = at // width
            x, stop = at - y * width, min(end - y * width, width)
            at += stop - x
            for row in range(min(ys[y], ys[y + 1]), max(ys[y], ys[y + 1])):
                _mark(mask, target, row, min(xs[x], xs[stop]), max(xs[x], xs[stop]))
        at = end


@allocating_helper
def _boundaries(taken: Array, start: int, limit: int) -> Array:
    """Where each boundary 0..limit between source pixels falls among the outputs."""
    found, count = np.empty(limit + 2, np.int64), len(taken)
    fill_bytes(address_of(found), 0, 8 * len(found))
    counts, before = pointer(address_of(found), np.int64), 0
    for at in range(count):
        counts[taken[at] + 1] += 1
    mirrored = count > 0 and taken[0] > taken[-1]
    for boundary in range(limit + 1):
        before += counts[boundary]
        counts[boundary] = start + (count - before if mirrored else before)
    return found


def turned(mask: Mask, target: Picture, _: Mask) -> None:
    """Expands the rows that hold the mask, and looks up only outputs that fall in its box."""
    layer, width, runs = record(mask.layer, 0, Layer), mask.width, pointer(mask.runs, np.uint32)
    last = runs[mask.run_count - 1] * (mask.run_count & 1)
    top, bottom = runs[0] // width, (mask.height * width - last - 1) // width + 1
    dense = np.empty((bottom - top) * width, np.uint8)
    fill_bytes(address_of(dense), 0, len(dense))
    at, left, right = -top * width, width, 0
    for run in range(mask.run_count):
        if run & 1 and runs[run]:
            fill_bytes(address_of(dense) + at, 1, runs[run])
            x, stop = at % width, at % width + runs[run]
            left, right = 0 if stop > width else min(left, x), min(max(right, stop), width)
        at += runs[run]
    spans, m = spans_of(layer, target.height, target.width), layer.matrix
    for axis, low, high in ((0, left, right), (1, top, bottom)):
        cut(spans, m[0][axis], m[1][axis], m[3][axis] - low + 1e-6)
        cut(spans, -m[0][axis], -m[1][axis], high - 1e-6 - m[3][axis])
    values = pointer(address_of(dense), np.uint8)
    for y in range(target.height):
        u, du, v, dv = row_in_source(layer, y)
        start = spans[y, 0]
        for x in range(start, spans[y, 1]):
            column = min(max(int(u + x * du), left), right - 1)
            row = min(max(int(v + x * dv), top), bottom - 1)
            if not values[(row - top) * width + column]:
                _mark(mask, target, y, start, x)
                start = x + 1
        _mark(mask, target, y, start, spans[y, 1])
    hold(dense)
