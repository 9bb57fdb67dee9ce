"""Stages like those of `colours.py`, with OpenCV's arithmetic for 8-bit pictures."""

import numpy as np

from reader.kernels.colours import clipped, equalize_band, plane, with_hue
from reader.kernels.jit import helper
from reader.kernels.pointers import pointer
from reader.kernels.records import Band, Change, Picture

F = np.float32


def scale_and_add(band: Band, _: Picture, change: Change) -> None:
    """Times `amount`, plus the first of `values`, rounded down."""
    gain, bias, high = F(change.amount), pointer(change.values, F)[0], F(change.high)
    for c in range(band.channels):
        values = plane(band, c)
        for x in range(band.count):
            values[x] = np.floor(clipped(values[x] * gain + bias, F(0), high))


@helper
def _quotient(value: float, factor: int, divisor: float) -> float:
    """`value * factor / divisor` as a whole number, by way of twelve bits of fraction."""
    inverse = np.rint(F(4096 * factor) / (divisor if divisor > 0 else F(1)))
    return np.floor(value * inverse * F(1 / 4096) + F(0.5))


def shift_hsv(band: Band, _: Picture, change: Change) -> None:
    """Hue has 180 steps, and turns by `amount`. `values` are added to saturation and value."""
    red, green, blue = (
        plane(band, 0),
        plane(band, 1 % band.channels),
        plane(band, 2 % band.channels),
    )
    turn, given = F(np.floor(change.amount)), pointer(change.values, F)
    richer, brighter = given[0], given[1]
    for x in range(band.count):
        r, g, b = np.floor(red[x] + F(0.5)), np.floor(green[x] + F(0.5)), np.floor(blue[x] + F(0.5))
        most = max(r, g, b)
        chroma = most - min(r, g, b)
        rise = g - b if most == r else b - r + F(2) * chroma if most == g else r - g + F(4) * chroma
        angle = (_quotient(rise, 30, chroma) + turn) * F(1 / 30)
        share = clipped(_quotient(chroma, 255, most) + richer, F(0), F(255)) if chroma else F(0)
        most = clipped(most + brighter, F(0), F(255))
        chroma = most * share * F(1 / 255)
        red[x], green[x], blue[x] = with_hue(most - chroma, chroma, angle)


def equalize_from_black(band: Band, picture: Picture, change: Change) -> None:
    equalize_band(band, picture, change, True)


EFFECTS = scale_and_add, shift_hsv, equalize_from_black
TAKE_VALUES = scale_and_add, shift_hsv
