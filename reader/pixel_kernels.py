"""The one write: from mapped pages to the caller's memory, with crop, layout and normalization."""

from typing import Any

import numpy as np

from reader.jit import copy_bytes, element, kernel, number, pointer
from reader.scaling import BASE, HIGH, LOW, SCALE, SHIFT

Array = np.ndarray


@kernel(nogil=True)
def write_pixels(
    source: Array, target: Array, pictures: Array, channels: int, warp: Any, nearest: bool,
    constants: Any, log: bool, planar: bool, out: int,
) -> None:  # fmt: skip
    """Write pictures one after another at `out`, as (C, H, W) if `planar`, else as (H, W, C).

    `source` and `target` are tags. `pictures` is (B, 4): address, bytes, height, width. `warp` is
    a `Warp` as a plain tuple, or None. Without `constants`, values are copied unchanged.
    """
    for i in range(len(pictures)):
        address, height, width = pictures[i, 0], pictures[i, 2], pictures[i, 3]
        mine = None if constants is None else constants[i if len(constants) > 1 else 0]
        if warp is None:
            count = height * width
            _emit(source, target, address, out, count, channels, count * planar, mine, log)
        else:
            corner, extent, size, flip = warp[0][i], warp[1][i], warp[2][i], warp[3][i]
            count = size[0] * size[1]
            _write_warped(
                source, target, address, height, width, channels, corner, extent, size, flip,
                nearest, mine, log, count * planar, out,
            )  # fmt: skip
        out += count * channels * target.itemsize


@kernel()
def _write_warped(
    source: Array, target: Array, address: int, height: int, width: int, channels: int,
    corner: Array, extent: Array, size: Array, flip: Array, nearest: bool, constants: Any,
    log: bool, plane: int, out: int,
) -> None:  # fmt: skip
    rows, columns = size[0], size[1]
    pixel = channels * source.itemsize
    unscaled = True
    for axis in range(2):
        whole = abs(corner[axis] - np.rint(corner[axis])) < 1e-6
        unscaled &= whole and abs(extent[axis] - size[axis]) < 1e-6
    picked = nearest or unscaled
    top, down, y_weights = taps(corner[0], extent[0], rows, height, flip[0], picked)
    left, across, x_weights = taps(corner[1], extent[1], columns, width, flip[1], picked)
    first = min(left[0], left[-1])
    span = (max(left[0] + across[0], left[-1] + across[-1]) - first) * channels
    line, sums = np.empty(columns * pixel, np.uint8), np.zeros(span + 4, np.float32)
    blended = np.empty(columns * channels + 4, np.float32)
    for y in range(rows):
        row = address + top[y] * width * pixel
        made = np.int64(line.ctypes.data)
        if unscaled and not flip[1] and left[-1] - left[0] == columns - 1:
            made = row + first * pixel
        elif picked:
            _pick(source, row, left, channels, made)
        else:
            _blend_down(
                source, row + first * pixel, width * pixel, y_weights[y], down[y], sums, span
            )
            _blend_across(sums, left, first, across, x_weights, channels, blended)
            values = pointer(made, source)
            for x in range(columns * channels):
                values[x] = element(blended[np.uint64(x)], source)
        at = out + y * columns * (1 if plane else channels) * target.itemsize
        _emit(source, target, made, at, columns, channels, plane, constants, log)
    line[0] = 0  # keeps the buffer alive while only its address is in use


@kernel()
def taps(
    start: float, extent: float, count: int, limit: int, flip: bool, nearest: bool
) -> tuple[Array, Array, Array]:
    """For each output along one axis: its first input, how many it takes, and their weights.

    The weights are a triangle that widens when shrinking, as in Pillow. No tap leaves the window.
    """
    step = extent / count
    reach = max(step, 1.0)
    low = min(max(int(np.floor(start + 1e-6)), 0), limit - 1)
    high = max(min(int(np.ceil(start + extent - 1e-6)), limit), low + 1)
    first, number_of = np.empty(count, np.int64), np.ones(count, np.int64)
    weights = np.zeros((count, 1 if nearest else int(np.ceil(reach)) * 2 + 1), np.float32)
    for i in range(count):
        at = count - 1 - i if flip else i
        centre = start + (i + 0.5) * step
        if nearest:
            first[at] = min(max(int(centre), low), high - 1)
            continue
        begin = min(max(int(centre - reach + 0.5), low), high - 1)
        end = max(min(int(centre + reach + 0.5), high, begin + weights.shape[1]), begin + 1)
        total = 0.0
        for k in range(end - begin):
            weights[at, k] = max(1.0 - abs(begin + k + 0.5 - centre) / reach, 1e-12)
            total += weights[at, k]
        for k in range(end - begin):
            weights[at, k] /= total
        first[at], number_of[at] = begin, end - begin
    return first, number_of, weights


@kernel()
def _pick(source: Array, row: int, columns: Array, channels: int, out: int) -> None:
    values, picked = pointer(row, source), pointer(out, source)
    if channels == 3:
        for x in range(len(columns)):
            at = columns[x] * 3
            red, green, blue = values[at], values[at + 1], values[at + 2]
            picked[3 * x], picked[3 * x + 1], picked[3 * x + 2] = red, green, blue
    else:
        for c in range(channels):
            for x in range(len(columns)):
                picked[x * channels + c] = values[columns[x] * channels + c]


@kernel()
def _blend_down(
    source: Array, row: int, stride: int, weights: Array, count: int, sums: Array, span: int
) -> None:
    out = pointer(sums.ctypes.data, np.float32)
    upper, lower = pointer(row, source), pointer(row + stride * min(count - 1, 1), source)
    a, b = (weights[0], weights[1]) if count > 1 else (np.float32(0.5), np.float32(0.5))
    for x in range(span):
        out[x] = number(upper[x], source) * a + number(lower[x], source) * b
    for k in range(2, count):
        values, weight = pointer(row + k * stride, source), weights[k]
        for x in range(span):
            out[x] += number(values[x], source) * weight


@kernel()
def _blend_across(
    sums: Array, left: Array, first: int, across: Array, weights: Array, channels: int, out: Array
) -> None:
    values, blended = pointer(sums.ctypes.data, np.float32), pointer(out.ctypes.data, np.float32)
    for x in range(len(left)):
        at = (left[x] - first) * channels
        for c in range(channels):
            total = np.float32(0)
            for k in range(across[x]):
                total += values[at + k * channels + c] * weights[x, k]
            blended[x * channels + c] = total


@kernel()
def _scaled(value: float, how: tuple[float, float, float, float, float]) -> float:
    value = (value - how[SHIFT]) * how[SCALE] + how[BASE]
    value = how[LOW] if value < how[LOW] else value  # written so that NaN stays NaN
    return how[HIGH] if value > how[HIGH] else value


@kernel()
def _channel(constants: Array, c: int) -> tuple[float, float, float, float, float]:
    return constants[0, c], constants[1, c], constants[2, c], constants[3, c], constants[4, c]


@kernel()
def _emit(
    source: Array, target: Array, address: int, out: int, count: int, channels: int, plane: int,
    constants: Any, log: bool,
) -> None:  # fmt: skip
    """Write `count` pixels: interleaved if `plane` is 0, else with channels `plane` apart.

    One and three channels have loops of their own, whose constant strides the compiler vectorizes.
    """
    values, to = pointer(address, source), pointer(out, target)
    green, blue = (
        pointer(out + plane * target.itemsize, target),
        pointer(out + 2 * plane * target.itemsize, target),
    )
    step, apart = (1, plane) if plane else (channels, 1)
    if constants is None:
        if source.itemsize == target.itemsize and (channels == 1 or not plane):
            copy_bytes(out, address, count * channels * source.itemsize)
        elif channels == 1:
            for x in range(count):
                to[x] = values[x]
        elif channels == 3 and plane:
            for x in range(count):
                to[x], green[x], blue[x] = values[3 * x], values[3 * x + 1], values[3 * x + 2]
        else:
            for x in range(count):
                for c in range(channels):
                    to[x * step + c * apart] = values[x * channels + c]
    elif channels == 3 and not log:
        r, g, b = _channel(constants, 0), _channel(constants, 1), _channel(constants, 2)
        if plane:
            for x in range(count):
                one, two, three = values[3 * x], values[3 * x + 1], values[3 * x + 2]
                to[x] = element(_scaled(number(one, source), r), target)
                green[x] = element(_scaled(number(two, source), g), target)
                blue[x] = element(_scaled(number(three, source), b), target)
        else:
            for x in range(count):
                one, two, three = values[3 * x], values[3 * x + 1], values[3 * x + 2]
                to[3 * x] = element(_scaled(number(one, source), r), target)
                to[3 * x + 1] = element(_scaled(number(two, source), g), target)
                to[3 * x + 2] = element(_scaled(number(three, source), b), target)
    elif channels == 1 and not log:
        r = _channel(constants, 0)
        for x in range(count):
            to[x] = element(_scaled(number(values[x], source), r), target)
    else:
        for c in range(channels):
            r = _channel(constants, c)
            for x in range(count):
                value = number(values[x * channels + c], source)
                value = np.log1p(value) if log else value
                to[x * step + c * apart] = element(_scaled(value, r), target)
