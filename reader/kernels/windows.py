"""Stages that paint an upright layer at another scale: first down the columns, then across."""

import numpy as np

from reader.kernels.elements import Element, element, number, size_of
from reader.kernels.jit import Array, allocating_helper, helper
from reader.kernels.layers import bounds_of, box_of
from reader.kernels.pointers import address_of, fill_bytes, hold, pointer
from reader.kernels.records import BICUBIC, Layer, Picture
from reader.kernels.streaming import ROWS_AHEAD, prefetch_bytes
from reader.kernels.vectors import load, store


@helper
def _cubic(x: float) -> float:
    """Catmull and Rom's."""
    return (1.5 * x - 2.5) * x * x + 1 if x < 1 else (((x - 5) * x + 8) * x - 4) * -0.5 * (x < 2)


@allocating_helper
def taps_of(
    layer: Layer, axis: int, start: int, stop: int, count: int, source: Picture
) -> tuple[Array, Array]:
    """For outputs start..stop of `count`: each one's first input and how many, and their weights.

    The weights are a triangle or a cubic that widens when shrinking, as in Pillow.
    """
    limit, scale = source.height if axis else source.width, 1 / (1 << source.halvings)
    low, high = bounds_of(layer, axis, limit, source.halvings)
    step, offset = layer.matrix[axis][axis] * scale, layer.matrix[3][axis] * scale
    reach = max(layer.reach[axis] * scale, 1.0)
    cubic = layer.interpolation == BICUBIC
    support = reach * (1 + cubic)
    most = int(np.ceil(support)) * 2 + 1
    inputs, weights = (
        np.empty((stop - start, 2), np.int64),
        np.empty((stop - start, most), np.float32),
    )
    for at in range(stop - start):
        i = count - 1 - start - at if layer.flip[axis] else start + at
        centre = offset + (i + 0.5) * step
        begin = min(max(int(centre - support + 0.5), low), high - 1)
        end = max(min(int(centre + support + 0.5), high, begin + most), begin + 1)
        total = 0.0
        for k in range(end - begin):
            apart = abs(begin + k + 0.5 - centre) / reach
            weights[at, k] = (_cubic(apart) or 1e-12) if cubic else max(1.0 - apart, 1e-12)
            total += weights[at, k]
        for k in range(most):
            weights[at, k] = weights[at, k] / total if k < end - begin else 0
        inputs[at, 0], inputs[at, 1] = begin, end - begin
    return inputs, weights


@helper
def range_of(taps: Array) -> tuple[int, int]:
    """The first input that some taps read, and how many they read."""
    first = min(taps[0, 0], taps[-1, 0])
    return first, max(taps[0, 0] + taps[0, 1], taps[-1, 0] + taps[-1, 1]) - first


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
    xs, across = taps_of(layer, 0, left, right, target.width, source)
    ys, down = taps_of(layer, 1, top, bottom, target.height, source)
    first, columns = range_of(xs)
    span = columns * channels
    buffer = np.empty(4 * (span + 1), np.uint8)  # a vector runs past the end
    fill_bytes(address_of(buffer), 0, len(buffer))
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
