"""Sixteen uint8 RGB pixels to and from vectors of float32, one for each channel."""

import numpy as np

from reader.kernels.elements import Element
from reader.kernels.jit import helper
from reader.kernels.vectors import (
    clip,
    convert,
    load,
    load_quarters,
    picker,
    quarter_picker,
    store_quarters,
    view,
)


def _channel(c: int) -> Element:
    """From the quarters that start at the bytes 0, 12, 24 and 32. Each has four of the pixels."""
    places = (3 * p + 4 * (p // 4) + 4 * (p // 12) + c for p in range(16))
    return picker(b for place in places for b in (place, None, None, None))


_RED, _GREEN, _BLUE = map(_channel, range(3))
_PACKED = quarter_picker([4 * p + c for p in range(4) for c in range(3)] + [None] * 4)


@helper
def channel_at(address: int, c: int) -> Element:
    pixels = load_quarters(address, address + 12, address + 24, address + 32)
    chosen = _RED(pixels) if c == 0 else _GREEN(pixels) if c == 1 else _BLUE(pixels)
    return convert(view(chosen, np.int32), np.float32)


@helper
def put_pixels(address: int, planes: int, plane: int) -> None:
    """Round and store the floats at `planes`, whose channels are `plane` bytes apart.

    Four more bytes are written.
    """
    words = _levels(planes) | _levels(planes + plane) << 8 | _levels(planes + 2 * plane) << 16
    store_quarters(address, 12, _PACKED(view(words, np.uint8)))


@helper
def _levels(address: int) -> Element:
    return convert(clip(load(address, np.float32, 16), 0, 255) + 0.5, np.int32)
