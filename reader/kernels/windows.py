"""Makes the lines of a cropped, scaled and flipped picture, in the picture's own dtype."""

from typing import Any

import numpy as np

from reader.kernels.jit import Array, element, inner, kernel, number, pointer
from reader.kernels.vectors import blend_four

_AS_STORED, _PICKED, _BLENDED = range(3)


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
def plan_lines(
    source: Array, height: int, width: int, channels: int, warp: Any, i: int, nearest: bool
) -> Any:
    """The taps and buffers for picture `i` of a warp."""
    corner, extent, size, flip = warp[0][i], warp[1][i], warp[2][i], warp[3][i]
    unscaled = True
    for axis in range(2):
        whole = abs(corner[axis] - np.rint(corner[axis])) < 1e-6
        unscaled &= whole and abs(extent[axis] - size[axis]) < 1e-6
    picked = nearest or unscaled
    down = taps(corner[0], extent[0], size[0], height, flip[0], picked)
    left, counts, weights = taps(corner[1], extent[1], size[1], width, flip[1], picked)
    how = _PICKED if picked else _BLENDED
    if unscaled and left[-1] - left[0] == size[1] - 1:
        how = _AS_STORED
    first = min(left[0], left[-1])
    span = (max(left[0] + counts[0], left[-1] + counts[-1]) - first) * channels
    across = (left - first) * channels, counts, weights, counts.max()
    # Vector loads and stores run a little past the ends.
    sums = np.zeros(span + weights.shape[1] * channels + 4, np.float32)
    blended = np.empty(size[1] * channels + 4, np.float32)
    line = np.empty(size[1] * channels * source.itemsize, np.uint8)
    return (how, first, span, width, channels), down, across, (sums, blended, line)


@inner
def line_of(source: Array, address: int, lines: Any, y: int, rgb: Any) -> int:
    """The address of output line `y`. It is valid until the next call."""
    (how, first, span, width, channels), down, across, (sums, blended, line) = lines
    pixel, made = channels * source.itemsize, np.int64(line.ctypes.data)
    row = address + (down[0][y] * width + first) * pixel
    if how == _AS_STORED:
        return row
    if how == _PICKED:
        _pick(source, row, across[0], channels, rgb, made)
        return int(made)
    _blend_down(source, row, width * pixel, down[2][y], down[1][y], sums, span)
    _blend_across(sums, across, channels, rgb, source.itemsize == 1, blended)
    values, floats = pointer(made, source), pointer(blended.ctypes.data, np.float32)
    for x in range(len(blended) - 4):
        values[x] = element(floats[x], source)
    return int(made)


@inner
def _pick(source: Array, row: int, places: Array, channels: int, rgb: Any, out: int) -> None:
    values, picked = pointer(row, source), pointer(out, source)
    if rgb is not None:
        for x in range(len(places)):
            at = places[x]
            red, green, blue = values[at], values[at + 1], values[at + 2]
            picked[3 * x], picked[3 * x + 1], picked[3 * x + 2] = red, green, blue
    else:
        for c in range(channels):
            for x in range(len(places)):
                picked[x * channels + c] = values[places[x] + c]


@inner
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


@inner
def _blend_across(
    sums: Array, across: Any, channels: int, rgb: Any, finite: bool, out: Array
) -> None:
    places, counts, weights, most = across
    start, to = np.int64(sums.ctypes.data), np.int64(out.ctypes.data)
    if rgb is not None:
        # A pixel is one vector. Where no NaN can meet a weight of 0, all pixels take equally many
        # taps, and the usual counts get loops that the compiler unrolls.
        table, stride = np.int64(weights.ctypes.data), weights.strides[0]
        if finite and most == 2:
            for x in range(len(places)):
                blend_four(to + 12 * x, start + 4 * places[x], table + x * stride, 2)
        elif finite and most == 3:
            for x in range(len(places)):
                blend_four(to + 12 * x, start + 4 * places[x], table + x * stride, 3)
        else:
            for x in range(len(places)):
                count = most if finite else counts[x]
                blend_four(to + 12 * x, start + 4 * places[x], table + x * stride, count)
    else:
        values, blended = pointer(start, np.float32), pointer(to, np.float32)
        for x in range(len(places)):
            for c in range(channels):
                total = np.float32(0)
                for k in range(counts[x]):
                    total += values[places[x] + k * channels + c] * weights[x, k]
                blended[x * channels + c] = total
