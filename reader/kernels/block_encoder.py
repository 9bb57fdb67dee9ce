"""Encodes `compact` pictures. A block's two colours lie on the line that fits its pixels best.

Each loop goes across many blocks, so that it vectorizes. Nothing here is fused or reordered, and
every machine therefore gives the same bytes.
"""

import numpy as np

from reader.kernels.elements import Element
from reader.kernels.jit import Array, helper, kernel
from reader.kernels.pointers import address_of, hold, pointer

F = np.float32
N = 32  # blocks at a time
# Rows of N floats. A block's pixel p has its three channels in the rows from PIXELS + 3 * p on.
MEAN, SPREAD, AXIS, LOW, HIGH, FIRST, WAY, SCALE, STEPS, PIXELS = np.cumsum(
    [0, 3, 6, 3, 1, 1, 3, 3, 1, 7]
).tolist()


def encoded(pixels: Array) -> Array:
    """(H, W, 1 or 3) uint8 as (rows, columns, 16) bytes. Blocks at the edges repeat the edge."""
    height, width, channels = pixels.shape
    blocks = np.empty((-(-height // 4), -(-width // (8 - channels)), 16), np.uint8)
    pixels = np.ascontiguousarray(pixels)
    _encode(pixels.ctypes.data, height, width, channels, blocks)
    return blocks


@kernel(nogil=True)
def _encode(pixels: int, height: int, width: int, channels: int, blocks: Array) -> None:
    room, side = np.empty((PIXELS + 3 * 28) * N, F), 8 - channels
    t = pointer(address_of(room), F)
    for strip in range(blocks.shape[0]):
        for first in range(0, blocks.shape[1], N):
            for y in range(4):
                row = pixels + min(4 * strip + y, height - 1) * width * channels
                _gather(t, row, y, first, width, channels)
            _find_axis(t, 4 * side)
            _find_ends(t, 4 * side)
            _find_steps(t, side)
            for b in range(min(N, blocks.shape[1] - first)):
                block = address_of(blocks) + 16 * (strip * blocks.shape[1] + first + b)
                for c in range(channels):
                    start = t[(FIRST + c) * N + b]
                    pointer(block, np.uint8)[c] = np.int32(start)
                    pointer(block, np.uint8)[channels + c] = np.int32(start + t[(WAY + c) * N + b])
                for x in range(side):
                    pointer(block, np.uint16)[channels + x] = np.int32(t[(STEPS + x) * N + b])
    hold(room)


@helper
def _gather(t: Element, row: int, y: int, first: int, width: int, channels: int) -> None:
    """Pixels are numbered down the columns. A gray one gets three equal channels."""
    side, apart = 8 - channels, channels // 3
    for x in range(side):
        at = (PIXELS + 3 * (4 * x + y)) * N
        for b in range(N):
            pixel = pointer(row + min((first + b) * side + x, width - 1) * channels, np.uint8)
            t[at + b], t[at + N + b], t[at + 2 * N + b] = pixel[0], pixel[apart], pixel[2 * apart]


@helper
def _three(t: Element, row: int, b: int) -> tuple[Element, Element, Element]:
    return t[row * N + b], t[(row + 1) * N + b], t[(row + 2) * N + b]


@helper
def _put(t: Element, row: int, b: int, red: Element, green: Element, blue: Element) -> None:
    t[row * N + b], t[(row + 1) * N + b], t[(row + 2) * N + b] = red, green, blue


@helper
def _add(t: Element, row: int, b: int, red: Element, green: Element, blue: Element) -> None:
    r, g, u = _three(t, row, b)
    _put(t, row, b, r + red, g + green, u + blue)


@helper
def _find_axis(t: Element, count: int) -> None:
    """The mean colour, and the unit vector along which the colours vary most."""
    for at in range(AXIS * N):
        t[at] = 0
    for p in range(count):
        for b in range(N):
            r, g, u = _three(t, PIXELS + 3 * p, b)
            _add(t, MEAN, b, r, g, u)
            _add(t, SPREAD, b, r * r, g * g, u * u)
            _add(t, SPREAD + 3, b, r * g, r * u, g * u)
    for b in range(N):
        (sr, sg, su), n = _three(t, MEAN, b), F(count)
        r, g, u = sr / n, sg / n, su / n
        (rr, gg, uu), (rg, ru, gu) = _three(t, SPREAD, b), _three(t, SPREAD + 3, b)
        rr, gg, uu = rr - sr * r, gg - sg * g, uu - su * u
        rg, ru, gu = rg - sr * g, ru - sr * u, gu - sg * u
        # One step of the power method, from the channel that varies most.
        x, y, z = (rg, gg, gu) if gg >= uu else (ru, gu, uu)
        x, y, z = (rr, rg, ru) if (rr > gg) & (rr > uu) else (x, y, z)
        x, y, z = rr * x + rg * y + ru * z, rg * x + gg * y + gu * z, ru * x + gu * y + uu * z
        scale = F(1) / np.sqrt(x * x + y * y + z * z + F(1e-12))
        _put(t, MEAN, b, r, g, u)
        _put(t, AXIS, b, x * scale, y * scale, z * scale)
        t[LOW * N + b] = t[HIGH * N + b] = 0


@helper
def _level(value: Element) -> Element:
    value = value if value > 0 else F(0)
    return np.rint(value if value < 255 else F(255))


@helper
def _find_ends(t: Element, count: int) -> None:
    """The first colour, and the way from it to the second."""
    for p in range(count):
        for b in range(N):
            (r, g, u), (mr, mg, mu) = _three(t, PIXELS + 3 * p, b), _three(t, MEAN, b)
            (x, y, z), low, high = _three(t, AXIS, b), t[LOW * N + b], t[HIGH * N + b]
            along = (r - mr) * x + (g - mg) * y + (u - mu) * z
            t[LOW * N + b] = along if along < low else low
            t[HIGH * N + b] = along if along > high else high
    for b in range(N):
        (mr, mg, mu), (x, y, z) = _three(t, MEAN, b), _three(t, AXIS, b)
        low, high = t[LOW * N + b], t[HIGH * N + b]
        r, g, u = _level(mr + low * x), _level(mg + low * y), _level(mu + low * z)
        x, y, z = _level(mr + high * x) - r, _level(mg + high * y) - g, _level(mu + high * z) - u
        _put(t, FIRST, b, r, g, u)
        _put(t, WAY, b, x, y, z)
        t[SCALE * N + b] = F(15) / (x * x + y * y + z * z + F(1e-12))


@helper
def _find_steps(t: Element, side: int) -> None:
    """For each column, the four pixels' nearest steps as one number."""
    for column in range(side):
        for b in range(N):
            (fr, fg, fu), (x, y, z), word = _three(t, FIRST, b), _three(t, WAY, b), F(0)
            for row in range(3, -1, -1):
                r, g, u = _three(t, PIXELS + 3 * (4 * column + row), b)
                step = ((r - fr) * x + (g - fg) * y + (u - fu) * z) * t[SCALE * N + b]
                step = step if step > 0 else F(0)
                word = word * F(16) + np.rint(step if step < 15 else F(15))
            t[(STEPS + column) * N + b] = word
