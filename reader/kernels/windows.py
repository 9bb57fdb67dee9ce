"""Stages that paint an upright layer at another scale: first down the columns, then across."""

import numpy as np

from reader.kernels.elements import Element, element, number, size_of
from reader.kernels.jit import Array, allocating_helper, helper
from reader.kernels.layers import bounds_of, box_of
from reader.kernels.pointers import address_of, copy_bytes, fill_bytes, hold, pointer
from reader.kernels.records import Layer, Picture
from reader.kernels.streaming import ROWS_AHEAD, prefetch_bytes
from reader.kernels.vectors import convert, fused, join, load, picker, store, view

# Byte k of word 4 * half + c is channel c of pixel 4 * half + k.
_PACKED = picker(16 * (p // 4) + 4 * c + p % 4 for p in range(8) for c in range(3))


@allocating_helper
def _taps(
    layer: Layer, axis: int, start: int, stop: int, count: int, source: Picture
) -> tuple[Array, Array]:
    """For outputs start..stop of `count`: each one's first input and how many, and their weights.

    The weights are a triangle that widens when shrinking, as in Pillow.
    """
    limit, scale = source.height if axis else source.width, 1 / (1 << source.halvings)
    low, high = bounds_of(layer, axis, limit, source.halvings)
    step, offset = layer.matrix[axis][axis] * scale, layer.matrix[3][axis] * scale
    reach = max(layer.reach[axis] * scale, 1.0)
    most = int(np.ceil(reach)) * 2 + 1
    inputs, weights = (
        np.empty((stop - start, 2), np.int64),
        np.empty((stop - start, most), np.float32),
    )
    for at in range(stop - start):
        i = count - 1 - start - at if layer.flip[axis] else start + at
        centre = offset + (i + 0.5) * step
        begin = min(max(int(centre - reach + 0.5), low), high - 1)
        end = max(min(int(centre + reach + 0.5), high, begin + most), begin + 1)
        total = 0.0
        for k in range(end - begin):
            weights[at, k] = max(1.0 - abs(begin + k + 0.5 - centre) / reach, 1e-12)
            total += weights[at, k]
        for k in range(most):
            weights[at, k] = weights[at, k] / total if k < end - begin else 0
        inputs[at, 0], inputs[at, 1] = begin, end - begin
    return inputs, weights


@allocating_helper
def _row_buffer(xs: Array, most: int, channels: int) -> tuple[Array, int, int]:
    """Room for one blended source row, the first column in it, and its length."""
    first = min(xs[0, 0], xs[-1, 0])
    span = (max(xs[0, 0] + xs[0, 1], xs[-1, 0] + xs[-1, 1]) - first) * channels
    sums = np.empty(4 * (span + most * channels + 4), np.uint8)  # vectors run past the end
    fill_bytes(address_of(sums), 0, len(sums))
    return sums, first, span


@helper
def _blend_down(
    row: int, stride: int, weights: int, count: int, sums: int, span: int, stored: Element
) -> None:
    out, weight = pointer(sums, np.float32), pointer(weights, np.float32)
    upper, lower = pointer(row, stored), pointer(row + stride * min(count - 1, 1), stored)
    a, b = (weight[0], weight[1]) if count > 1 else (np.float32(0.5), np.float32(0.5))
    prefetch_bytes(row + (count + ROWS_AHEAD) * stride, span * size_of(stored))
    for x in range(span):
        out[x] = number(upper[x], stored) * a + number(lower[x], stored) * b
    for k in range(2, count):
        values, share = pointer(row + k * stride, stored), weight[k]
        for x in range(span):
            out[x] += number(values[x], stored) * share


def resample(source: Picture, target: Picture, layer: Layer, stored: Element) -> None:
    left, right, top, bottom = box_of(layer, target.height, target.width)
    count, channels = right - left, source.channels
    if not count:
        return
    xs, across = _taps(layer, 0, left, right, target.width, source)
    ys, down = _taps(layer, 1, top, bottom, target.height, source)
    buffer, first, span = _row_buffer(xs, across.shape[1], channels)
    line = np.empty(4 * (count * channels + 4), np.uint8)
    sums, blended = pointer(address_of(buffer), np.float32), pointer(address_of(line), np.float32)
    for y in range(bottom - top):
        row = source.address + ys[y, 0] * source.stride + first * source.pixel
        weights = address_of(down) + y * down.strides[0]
        _blend_down(row, source.stride, weights, ys[y, 1], address_of(buffer), span, stored)
        for x in range(count):
            at = (xs[x, 0] - first) * channels
            if channels == 3:  # a pixel is one vector
                start = address_of(buffer) + 4 * at
                pixel = load(start, np.float32, 4) * across[x, 0]
                for k in range(1, xs[x, 1]):
                    pixel = pixel + load(start + 12 * k, np.float32, 4) * across[x, k]
                store(address_of(line) + 12 * x, pixel)
                continue
            for c in range(channels):
                total = np.float32(0)
                for k in range(xs[x, 1]):
                    total += sums[at + k * channels + c] * across[x, k]
                blended[x * channels + c] = total
        out = pointer(target.address + (top + y) * target.stride + left * target.pixel, stored)
        for x in range(count * channels):
            out[x] = element(blended[x], stored)
    hold((down, buffer, line))


def resample_rgb8(source: Picture, target: Picture, layer: Layer, stored: Element) -> None:
    """As `resample`, eight pixels at a time: vector k of a group holds its pixels k and k + 4."""
    left, right, top, bottom = box_of(layer, target.height, target.width)
    count, groups = right - left, (right - left + 7) // 8
    if not count:
        return
    xs, across = _taps(layer, 0, left, right, target.width, source)
    ys, down = _taps(layer, 1, top, bottom, target.height, source)
    buffer, first, span = _row_buffer(xs, across.shape[1], 3)
    most = 1
    for x in range(count):
        most = max(most, xs[x, 1])
    room = np.empty(groups * (64 + 128 * most + 24) + 64, np.uint8)
    table = address_of(room) + -address_of(room) % 64
    places = table + groups * 128 * most
    line = places + groups * 64
    for x in range(8 * groups):
        tap = min(x, count - 1)
        pointer(places, np.int64)[x] = address_of(buffer) + 12 * (xs[tap, 0] - first)
        for k in range(most):
            at = table + ((x // 8 * 4 + x % 4) * most + k) * 32 + x % 8 // 4 * 16
            for lane in range(4):
                pointer(at, np.float32)[lane] = across[tap, k]
    for y in range(bottom - top):
        row = source.address + ys[y, 0] * source.stride + first * 3
        weights = address_of(down) + y * down.strides[0]
        _blend_down(row, source.stride, weights, ys[y, 1], address_of(buffer), span, stored)
        if most == 2:  # the usual counts get loops that the compiler unrolls
            _blend_across(places, table, 2, groups, line)
        elif most == 3:
            _blend_across(places, table, 3, groups, line)
        else:
            _blend_across(places, table, most, groups, line)
        copy_bytes(target.address + (top + y) * target.stride + left * 3, line, count * 3)
    hold((down, buffer, room))


@helper
def _blend_across(places: int, table: int, taps: int, groups: int, out: int) -> None:
    for group in range(groups):
        at, weights, step = places + 64 * group, table + 128 * taps * group, 32 * taps
        levels = _pair(at, weights, taps) | _pair(at + 8, weights + step, taps) << 8
        levels = levels | _pair(at + 16, weights + 2 * step, taps) << 16
        levels = levels | _pair(at + 24, weights + 3 * step, taps) << 24
        store(out + 24 * group, _PACKED(view(levels, np.uint8)))


@helper
def _pair(places: int, weights: int, taps: int) -> Element:
    """Released seeds depend on the order of this sum, which settles ties between two levels."""
    first = 1 if taps == 2 or taps == 3 else 0
    total = _tap(places, first) * load(weights + 32 * first, np.float32, 8)
    for k in range(1, taps):
        tap = 0 if k == first else k
        total = fused(_tap(places, tap), load(weights + 32 * tap, np.float32, 8), total)
    return convert(total + 0.5, np.int32)


@helper
def _tap(places: int, k: int) -> Element:
    one, other = pointer(places, np.int64)[0], pointer(places, np.int64)[4]
    return join(load(one + 12 * k, np.float32, 4), load(other + 12 * k, np.float32, 4))
