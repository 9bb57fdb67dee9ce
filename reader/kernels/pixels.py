"""The one write: from mapped pages to the caller's memory, with crop, layout and normalization.

An argument that may be None selects code at compile time, so each use compiles only its own loop.
"""

from typing import Any

import numpy as np

from reader.format.normalization import BASE, HIGH, LOW, SCALE, SHIFT
from reader.kernels.jit import Array, copy_bytes, either, element, inner, kernel, number, pointer
from reader.kernels.vectors import LINE, fence, prefetch, stream_bytes, stream_normalized
from reader.kernels.windows import line_of, plan_lines

_CHUNK = 512  # pixels; so many stay in the first-level cache on their way out
_PREFETCHED = 4096  # bytes
_BLOCKS = 64  # of sixteen pixels


@kernel(nogil=True)
def write_pixels(
    source: Array, target: Array, pictures: Array, channels: int, rgb: Any, planar: Any,
    warp: Any, nearest: bool, constants: Any, log: Any, stream: bool, usual: Any, out: int,
) -> None:  # fmt: skip
    """Write pictures one after another at `out`, as (C, H, W) if `planar`, else as (H, W, C).

    `source` and `target` are tags. `pictures` is (B, 4): address, bytes, height, width. `rgb`
    (three channels), `planar` and `log` are True or None. `warp` is a `Warp` as a plain tuple, or
    None. Without `constants`, values are copied unchanged. With `stream`, they bypass the caches.
    `usual` is True for streaming uint8 RGB to planar float32 with no `log`, and otherwise None.
    """
    staging = np.empty(_CHUNK * channels * target.itemsize, np.uint8)
    step = target.itemsize * (channels if planar is None else 1)
    for i in range(len(pictures)):
        address, height, width = pictures[i, 0], pictures[i, 2], pictures[i, 3]
        if i + 2 < len(pictures):  # with small pictures, most time goes into waiting for the next
            for offset in range(0, min(pictures[i + 2, 1], _PREFETCHED), LINE):
                prefetch(pictures[i + 2, 0] + offset)
        rows, columns = 1, height * width
        if warp is not None:
            rows, columns = warp[2][i, 0], warp[2][i, 1]
            lines = plan_lines(source, height, width, channels, warp, i, nearest)
        plane = rows * columns * target.itemsize
        for y in range(rows):
            line = address if warp is None else line_of(source, address, lines, y, rgb)
            to = out + y * columns * step
            done = _head_start(usual, line, to, columns, plane, constants, i)
            if done < columns:
                _write_line(
                    source, target, line + 3 * done, to + 4 * done, columns - done, channels, rgb,
                    planar, plane, constants, i, log, stream, staging,
                )  # fmt: skip
        out += plane * channels
    fence()


@inner
def _write_line(
    source: Array, target: Array, line: int, out: int, count: int, channels: int, rgb: Any,
    planar: Any, plane: int, constants: Any, i: int, log: Any, stream: bool, staging: Array,
) -> None:  # fmt: skip
    size, staged = target.itemsize, np.int64(staging.ctypes.data)
    if constants is None and planar is None and source.itemsize == size:
        if stream:
            stream_bytes(out, line, count * channels * size)
        else:
            copy_bytes(out, line, count * channels * size)
        return
    step = size * (channels if planar is None else 1)
    for start in range(0, count, _CHUNK):
        n, to = min(_CHUNK, count - start), out + start * step
        at, apart = (staged, _CHUNK * size) if stream else (to, plane)
        values = line + start * channels * source.itemsize
        _convert(rgb, source, target, values, at, n, channels, planar, apart, constants, i, log)
        if stream:
            for c in range(1 if planar is None else channels):
                stream_bytes(to + c * plane, staged + c * apart, n * step)


def _usual_pixels(
    usual: Any, line: int, out: int, count: int, plane: int, constants: Any, i: int
) -> int:
    """Write as many pixels as fill whole cache lines. Unstaged, arithmetic overlaps stores."""
    if out % LINE or plane % LINE:
        return 0
    r, g, b = _channel(constants, i, 0), _channel(constants, i, 1), _channel(constants, i, 2)
    for start in range(0, count // 16, _BLOCKS):  # a plane at a time: interleaved streams are slow
        blocks = range(start, min(start + _BLOCKS, count // 16))
        for block in blocks:
            stream_normalized(out + block * LINE, line + block * 48, 0, r)
        for block in blocks:
            stream_normalized(out + plane + block * LINE, line + block * 48, 1, g)
        for block in blocks:
            stream_normalized(out + 2 * plane + block * LINE, line + block * 48, 2, b)
    return count // 16 * 16


def _no_pixels(
    usual: Any, line: int, out: int, count: int, plane: int, constants: Any, i: int
) -> int:
    return 0


def _convert_rgb(
    rgb: Any, source: Array, target: Array, address: int, out: int, count: int, channels: int,
    planar: Any, plane: int, constants: Any, i: int, log: Any,
) -> None:  # fmt: skip
    """Constant strides let the compiler vectorize this."""
    values, to = pointer(address, source), pointer(out, target)
    green, blue = pointer(out + plane, target), pointer(out + 2 * plane, target)
    r, g, b = _channel(constants, i, 0), _channel(constants, i, 1), _channel(constants, i, 2)
    for x in range(count):
        one = _value(r, source, target, values[3 * x], log)
        two = _value(g, source, target, values[3 * x + 1], log)
        three = _value(b, source, target, values[3 * x + 2], log)
        if planar is None:
            to[3 * x], to[3 * x + 1], to[3 * x + 2] = one, two, three
        else:
            to[x], green[x], blue[x] = one, two, three


def _convert_any(
    rgb: Any, source: Array, target: Array, address: int, out: int, count: int, channels: int,
    planar: Any, plane: int, constants: Any, i: int, log: Any,
) -> None:  # fmt: skip
    values, to = pointer(address, source), pointer(out, target)
    step, apart = (channels, 1) if planar is None else (1, plane // target.itemsize)
    for c in range(channels):
        own = _channel(constants, i, c)
        if channels == 1:
            for x in range(count):
                to[x] = _value(own, source, target, values[x], log)
        else:
            for x in range(count):
                to[x * step + c * apart] = _value(
                    own, source, target, values[x * channels + c], log
                )


def _constants(constants: Any, i: int, c: int) -> Any:
    i, k = i if len(constants) > 1 else 0, constants
    return k[i, 0, c], k[i, 1, c], k[i, 2, c], k[i, 3, c], k[i, 4, c]


def _no_constants(constants: Any, i: int, c: int) -> None:
    return None


def _normalized(own: Any, source: Array, target: Array, stored: Any, log: Any) -> Any:
    value = number(stored, source)
    if log is not None:
        value = np.log1p(value)
    value = (value - own[SHIFT]) * own[SCALE] + own[BASE]
    value = own[LOW] if value < own[LOW] else value  # written so that NaN stays NaN
    return element(own[HIGH] if value > own[HIGH] else value, target)


def _unchanged(own: Any, source: Array, target: Array, stored: Any, log: Any) -> Any:
    return stored


_head_start = either(_usual_pixels, _no_pixels)
_convert = either(_convert_rgb, _convert_any)
_channel = either(_constants, _no_constants)
_value = either(_normalized, _unchanged)
