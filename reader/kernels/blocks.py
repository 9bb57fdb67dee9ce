"""Stages that decode a window of a `compact` picture, four blocks at a time.

Each block has a quarter of a vector, in which one of its rows fits too. The even bytes of that row
and the odd ones are worked out apart, in 16 bits. `format/codecs.py` has the plain twin.
"""

from collections.abc import Callable

import numpy as np

from reader.kernels.elements import Element
from reader.kernels.jit import helper
from reader.kernels.pointers import address_of, bytes_of, fill_bytes
from reader.kernels.records import Picture
from reader.kernels.stored import WINDOW_BYTES, Window
from reader.kernels.streaming import prefetch_bytes
from reader.kernels.vectors import (
    high_product,
    load_quarters,
    quarter_picker,
    store_quarters,
    view,
)

_STRIPS_AHEAD = 3


def _picker(parity: int, places: Callable[[int], tuple[int, int | None]]) -> Element:
    """`places` gives the two bytes of a block that go with each byte of one of its rows."""
    return quarter_picker(place for at in range(parity, 16, 2) for place in places(min(at, 14)))


def _pickers(channels: int, parity: int) -> tuple[Element, ...]:
    """For the first colour, the second, and the steps of the pixel's column."""
    last = 7 - channels

    def steps(at: int) -> tuple[int, int]:
        first = 2 * channels + 2 * min(at // channels, last)
        return first, first + 1

    return (
        _picker(parity, lambda at: (at % channels, None)),
        _picker(parity, lambda at: (channels + at % channels, None)),
        _picker(parity, steps),
    )


_RGB_FIRST, _RGB_SECOND, _RGB_STEPS = _pickers(3, 0)
_ODD_RGB_FIRST, _ODD_RGB_SECOND, _ODD_RGB_STEPS = _pickers(3, 1)
_GRAY_FIRST, _GRAY_SECOND, _GRAY_STEPS = _pickers(1, 0)
_ODD_GRAY_STEPS = _pickers(1, 1)[2]


def decode_rgb(source: Picture, target: Picture, window: Window) -> None:
    _decode(source, target, window, 3)


def decode_gray(source: Picture, target: Picture, window: Window) -> None:
    _decode(source, target, window, 1)


@helper
def _decode(source: Picture, target: Picture, window: Window, channels: int) -> None:
    width, top, bottom = 8 - channels, window.top // 4, (window.bottom + 3) // 4
    left, step, pixels = window.left // width, width * channels, address_of(window) + WINDOW_BYTES
    size = 16 * (-(-window.right // width) - left)
    stride = -(-size // 64) * 4 * step + 16
    fill_bytes(address_of(target), 0, bytes_of(Picture))
    # Stages count from the whole picture's corner, and read nothing outside their layer's box.
    target.address, target.stride = pixels - 4 * top * stride - left * step, stride
    target.height, target.width, target.depth = source.height, source.width, 1
    target.channels, target.pixel, target.slab = channels, channels, source.height * stride
    start, apart = source.address + 16 * left, source.stride
    for strip in range(top, min(top + _STRIPS_AHEAD, bottom)):
        prefetch_bytes(start + strip * apart, size)
    for strip in range(top, bottom):
        first, out = start + strip * apart, pixels + 4 * (strip - top) * stride
        last = first + size - 16
        prefetch_bytes(first + _STRIPS_AHEAD * apart, size * (strip + _STRIPS_AHEAD < bottom))
        for at in range(first, first + size, 64):
            v = load_quarters(at, min(at + 16, last), min(at + 32, last), min(at + 48, last))
            if channels == 3:
                even = _terms(_RGB_FIRST(v), _RGB_SECOND(v), _RGB_STEPS(v))
                odd = _terms(_ODD_RGB_FIRST(v), _ODD_RGB_SECOND(v), _ODD_RGB_STEPS(v))
            else:
                even = _terms(_GRAY_FIRST(v), _GRAY_SECOND(v), _GRAY_STEPS(v))
                odd = _terms(_GRAY_FIRST(v), _GRAY_SECOND(v), _ODD_GRAY_STEPS(v))
            for y in range(4):
                row = _levels(even, y) | _levels(odd, y) << 8
                store_quarters(out + y * stride, step, view(row, np.uint8))
            out += 4 * step


@helper
def _terms(first: Element, second: Element, steps: Element) -> tuple[Element, ...]:
    start = view(first, np.uint16)
    return start * 15 + 7, view(second, np.uint16) - start, view(steps, np.uint16)


@helper
def _levels(terms: tuple[Element, ...], y: int) -> Element:
    """Up to 15 * 255 + 7, times 4370 / 65536 is the same as a division by 15."""
    start, way, steps = terms
    return high_product(start + way * (steps >> 4 * y & 15), start * 0 + 4370)
