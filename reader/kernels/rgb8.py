"""Eight uint8 RGB pixels to and from vectors of float32, one for each channel."""

import numpy as np

from reader.kernels.elements import Element
from reader.kernels.jit import helper
from reader.kernels.vectors import clip, convert, join, load, picker, store, view


def _channel(c: int) -> Element:
    """From bytes 0..15 and 8..23 side by side, so that no value crosses the vector's middle."""
    return picker(b for p in range(8) for b in (3 * p + 8 * (p // 4) + c, None, None, None))


_RED, _GREEN, _BLUE = map(_channel, range(3))
_PACKED = picker(4 * p + c for p in range(8) for c in range(3))


@helper
def channel_at(address: int, c: int) -> Element:
    pixels = join(load(address, np.uint8, 16), load(address + 8, np.uint8, 16))
    chosen = _RED(pixels) if c == 0 else _GREEN(pixels) if c == 1 else _BLUE(pixels)
    return convert(view(chosen, np.int32), np.float32)


@helper
def put_pixels(address: int, planes: int, plane: int) -> None:
    """Round and store the floats at `planes`, whose channels are `plane` bytes apart."""
    words = _levels(planes) | _levels(planes + plane) << 8 | _levels(planes + 2 * plane) << 16
    store(address, _PACKED(view(words, np.uint8)))


@helper
def _levels(address: int) -> Element:
    return convert(clip(load(address, np.float32, 8), 0, 255) + 0.5, np.int32)
