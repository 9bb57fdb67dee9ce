"""The stage that blurs or sharpens: down the columns of a ring of float rows, then across."""

import numpy as np

from reader.kernels.colours import clipped
from reader.kernels.elements import Element, element, number, size_of
from reader.kernels.jit import call, helper
from reader.kernels.pointers import address_of, copy_bytes, hold, pointer
from reader.kernels.records import Kernel, Picture
from reader.kernels.vectors import clip, convert, load, store

F = np.float32
_BLOCK = 128  # bytes: four vectors, whose sums overlap in the processor


def convolve(source: Picture, target: Picture, kernel: Kernel, stored: Element) -> None:
    """Beyond its edges the picture is mirrored, without repeating the edge."""
    height, width, channels = source.height, source.width, source.channels
    wide, high = kernel.radius[0], kernel.radius[1]
    count, taps, pixel = width * channels, 2 * high + 1, 4 * channels
    size, margin = (4 * count // _BLOCK + 1) * _BLOCK, (wide * pixel // 64 + 1) * 64
    buffer = np.empty((taps + 2) * size + 2 * margin + 8 * (taps + 2 * wide + 1) + 64, np.uint8)
    ring = address_of(buffer) + -address_of(buffer) % 64
    result, middle = ring + taps * size, ring + (taps + 1) * size + margin
    rows, shifts = middle + size + margin, middle + size + margin + 8 * taps
    for k in range(2 * wide + 1):
        pointer(shifts, np.int64)[k] = middle + (k - wide) * pixel
    unfiltered, low, top = F(kernel.centre), F(kernel.low), F(kernel.high)
    for newest in range(height + 2 * high):
        values = pointer(source.address + _mirrored(newest - high, height) * source.stride, stored)
        floats = pointer(ring + newest % taps * size, F)
        for x in range(count):
            floats[x] = number(values[x], stored)
        for x in range(count, size // 4):
            floats[x] = 0
        y = newest - 2 * high
        if y < 0:
            continue
        slot = y % taps
        for k in range(taps):
            pointer(rows, np.int64)[k] = ring + (slot + k - taps * (slot + k >= taps)) * size
        _weigh(rows, kernel.down, high, middle, size)
        for k in range(1, wide + 1):
            for x in (-k, width - 1 + k):
                copy_bytes(middle + x * pixel, middle + _mirrored(x, width) * pixel, pixel)
        _weigh(shifts, kernel.across, wide, result, size)
        sums, centre = pointer(result, F), pointer(pointer(rows, np.int64)[high], F)
        to, origin = target.address + y * target.stride, source.address + y * source.stride
        out = pointer(to, stored)
        for x in range(count if unfiltered else 0):
            sums[x] += unfiltered * centre[x]
        if size_of(stored) == 1:  # the compiler narrows only eight at a time
            for at in range(0, count, 32):
                levels = convert(clip(load(result + 4 * at, F, 32), low, top) + 256.5, np.int32)
                store(result + at, convert(levels, np.uint8))
            copy_bytes(to, result, count)
        else:
            for x in range(count):
                out[x] = element(clipped(sums[x], low, top), stored)
        if kernel.keeps_border:
            edge = width * source.pixel if y == 0 or y == height - 1 else source.pixel
            far = width * source.pixel - edge
            copy_bytes(to, origin, edge)
            copy_bytes(to + far, origin + far, edge)
    hold(buffer)


@helper
def _mirrored(at: int, size: int) -> int:
    if 0 <= at < size:
        return at
    at = abs(at) % max(2 * size - 2, 1)
    return at if at < size else 2 * size - 2 - at


@helper
def _weigh(lines: int, weights: int, radius: int, out: int, size: int) -> None:
    """The weighted sum of the 2 * radius + 1 lines whose addresses lie at `lines`."""
    line, weight = pointer(lines, np.int64), pointer(weights, F)
    for at in range(0, size, _BLOCK):
        total = load(line[radius] + at, F, 32) * weight[0]
        for k in range(1, radius + 1):
            pair = load(line[radius - k] + at, F, 32) + load(line[radius + k] + at, F, 32)
            total = total + pair * weight[k]
        store(out + at, total)


def convolve_slices(source: Picture, target: Picture, kernel: Kernel) -> None:
    """Filters each slice of a volume."""
    depth, height, origin, to = source.depth, source.height, source.address, target.address
    source.height = height // depth
    for z in range(depth):
        source.address, target.address = origin + z * source.slab, to + z * target.slab
        call(kernel.stage, source, target, kernel)
    source.height, source.address, target.address = height, origin, to


def convolve_depth(source: Picture, target: Picture, kernel: Kernel) -> None:
    """Filters a volume across its slices, as a picture in which each slice is one row."""
    height, width, stride = source.height, source.width, source.stride
    source.height, source.width = source.depth, height // source.depth * width
    source.stride, target.stride = source.slab, target.slab
    call(kernel.stage, source, target, kernel)
    source.height, source.width, source.stride, target.stride = height, width, stride, stride
