"""Stages that change the colours of a band in place. Values are in the source's units.

A stage that needs a figure of the whole picture gathers it in its notes while `band.measuring`,
in 256 lanes so that the loop vectorizes, and adds the lanes up at the first band afterwards.
"""

from itertools import permutations

import numpy as np

from reader.kernels.approximations import exp, log
from reader.kernels.elements import Element
from reader.kernels.jit import helper
from reader.kernels.pointers import pointer
from reader.kernels.records import NOTE_FLOATS, Band, Change, Picture

F = np.float32
LUMA = F(0.299), F(0.587), F(0.114)
ORDERS = tuple(permutations(range(3)))
_LANES = 256
_RESULT = 2 * _LANES  # where in the notes the finished figures lie


@helper
def plane(band: Band, channel: int) -> Element:
    return pointer(band.address + channel * band.plane, F)


@helper
def _notes(band: Band, channel: int) -> Element:
    return pointer(band.notes + 4 * NOTE_FLOATS * channel, F)


@helper
def clipped(value: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    value = low if value < low else value
    return high if value > high else value


@helper
def _line(band: Band, channel: int, gain: float, bias: float, change: Change) -> None:
    values, low, high = plane(band, channel), F(change.low), F(change.high)
    for x in range(band.count):
        values[x] = clipped(values[x] * gain + bias, low, high)


def brightness(band: Band, _: Picture, change: Change) -> None:
    for c in range(band.channels):
        _line(band, c, F(change.amount), F(0), change)


def rescale(band: Band, _: Picture, change: Change) -> None:
    """`values` has a gain for each channel, and then a bias for each."""
    given = pointer(change.values, F)
    for c in range(band.channels):
        _line(band, c, given[c], given[band.channels + c], change)
        values = plane(band, c)
        for x in range(band.count if change.log else 0):
            values[x] = np.expm1(values[x])


def vectors(band: Band, _: Picture, change: Change) -> None:
    """Multiplies each pixel's two channels by the 2 x 2 matrix in `values`."""
    m, xs, ys = pointer(change.values, F), plane(band, 0), plane(band, 1)
    a, b, c, d = m[0], m[1], m[2], m[3]
    for at in range(band.count):
        xs[at], ys[at] = a * xs[at] + b * ys[at], c * xs[at] + d * ys[at]


def relabel(band: Band, _: Picture, change: Change) -> None:
    """`values` has `amount` labels, and then what each of them becomes."""
    table, count, values = pointer(change.values, F), int(change.amount), plane(band, 0)
    old = new = F(np.nan)
    for x in range(band.count):
        if values[x] != old:  # a mask comes in runs, so the table is seldom searched
            old = new = values[x]
            for k in range(count):
                new = table[count + k] if table[k] == old else new
        values[x] = new


def clip(band: Band, _: Picture, change: Change) -> None:
    """`values` has the lowest value for each channel, and then the highest."""
    given = pointer(change.values, F)
    for c in range(band.channels):
        values, low, high = plane(band, c), given[c], given[band.channels + c]
        for x in range(band.count):
            values[x] = clipped(values[x], low, high)


def to_levels(band: Band, _: Picture, _change: Change) -> None:
    for c in range(band.channels):
        values = plane(band, c)
        for x in range(band.count):
            values[x] = np.floor(values[x] + F(0.5))


def contrast(band: Band, picture: Picture, change: Change) -> None:
    """Away from the mean gray of the finite values. The second lanes weigh the others."""
    sums = _notes(band, 0)
    if band.measuring and band.channels == 3 and change.high < np.inf:
        for start in range(0, band.count, _LANES):
            red, apart = pointer(band.address + 4 * start, F), band.plane // 4
            for x in range(min(_LANES, band.count - start)):
                sums[x] += (
                    red[x] * LUMA[0] + red[apart + x] * LUMA[1] + red[2 * apart + x] * LUMA[2]
                )
        return
    if band.measuring:
        for c in range(band.channels):
            weight = LUMA[c] if band.channels == 3 else F(1 / band.channels)
            for start in range(0, band.count, _LANES):
                values = pointer(band.address + c * band.plane + 4 * start, F)
                for x in range(min(_LANES, band.count - start)):
                    finite = abs(values[x]) < F(np.inf)
                    sums[x] += values[x] * weight if finite else F(0)
                    sums[_LANES + x] += F(0) if finite else weight
        return
    if not band.top:
        total, count = 0.0, float(picture.height * picture.width)
        for x in range(_LANES):
            total += sums[x]
            count -= sums[_LANES + x]
        sums[_RESULT] = total / count * (1 - change.amount) if total else 0
    for c in range(band.channels):
        _line(band, c, F(change.amount), sums[_RESULT], change)


def saturation(band: Band, _: Picture, change: Change) -> None:
    red, green, blue = plane(band, 0), plane(band, 1), plane(band, 2)
    kept, low, high = F(change.amount), F(change.low), F(change.high)
    for x in range(band.count):
        r, g, b = red[x], green[x], blue[x]
        gray = (r * LUMA[0] + g * LUMA[1] + b * LUMA[2]) * (F(1) - kept)
        red[x], green[x] = clipped(r * kept + gray, low, high), clipped(g * kept + gray, low, high)
        blue[x] = clipped(b * kept + gray, low, high)


def luma(band: Band, _: Picture, _change: Change) -> None:
    """For a picture of which only one channel will be stored."""
    red, green, blue = plane(band, 0), plane(band, 1), plane(band, 2)
    for x in range(band.count):
        red[x] = green[x] = blue[x] = red[x] * LUMA[0] + green[x] * LUMA[1] + blue[x] * LUMA[2]


def permute(band: Band, _: Picture, change: Change) -> None:
    """Gives the channels the order whose number in `ORDERS` is the whole part of `amount`."""
    red, green, blue = plane(band, 0), plane(band, 1), plane(band, 2)
    first, second, third = ORDERS[int(change.amount)]
    for x in range(band.count):
        r, g, b = red[x], green[x], blue[x]
        red[x] = r if first == 0 else g if first == 1 else b
        green[x] = r if second == 0 else g if second == 1 else b
        blue[x] = r if third == 0 else g if third == 1 else b


@helper
def with_hue(least: float, chroma: float, angle: float) -> tuple[float, float, float]:
    """Red, green and blue. `angle` is in sixths of the circle."""
    angle -= F(6) * np.floor(angle * F(1 / 6))
    return (
        least + chroma * clipped(abs(angle - F(3)) - F(1), F(0), F(1)),
        least + chroma * clipped(F(2) - abs(angle - F(2)), F(0), F(1)),
        least + chroma * clipped(F(2) - abs(angle - F(4)), F(0), F(1)),
    )


def hue(band: Band, _: Picture, change: Change) -> None:
    """Turns HSV's hue, in sixths of the circle. The largest and smallest value stay."""
    red, green, blue = plane(band, 0), plane(band, 1), plane(band, 2)
    turn = F(6 * change.amount)
    for x in range(band.count):
        r, g, b = red[x], green[x], blue[x]
        most, least = r if r > g else g, r if r < g else g
        most, least = most if most > b else b, least if least < b else b
        chroma = most - least
        rise = g - b if most == r else b - r if most == g else r - g
        sector = F(0) if most == r else F(2) if most == g else F(4)
        angle = rise / (chroma if chroma > F(1e-30) else F(1)) + sector + turn
        red[x], green[x], blue[x] = with_hue(least, chroma, angle)


def solarize(band: Band, _: Picture, change: Change) -> None:
    threshold, high = F(change.amount), F(change.high)
    for c in range(band.channels):
        values = plane(band, c)
        for x in range(band.count):
            level = np.floor(values[x] + F(0.5))
            values[x] = high - level if level >= threshold else level


def solarize_add(band: Band, _: Picture, change: Change) -> None:
    """Adds `amount` to the darker half of the levels."""
    added, middle, high = F(change.amount), F((change.high + 1) / 2), F(change.high)
    for c in range(band.channels):
        values = plane(band, c)
        for x in range(band.count):
            level = np.floor(values[x] + F(0.5))
            values[x] = clipped(level + added, F(0), high) if level < middle else level


def invert(band: Band, _: Picture, change: Change) -> None:
    for c in range(band.channels):
        _line(band, c, F(-1), F(change.high), change)


def posterize(band: Band, _: Picture, change: Change) -> None:
    """Keeps the `amount` highest bits."""
    step = F((change.high + 1) / (1 << int(change.amount)))
    for c in range(band.channels):
        values, inverse = plane(band, c), F(1) / step
        for x in range(band.count):
            values[x] = np.floor((values[x] + F(0.5)) * inverse) * step


@helper
def _note_range(band: Band, channel: int, notes: Element, first: bool) -> None:
    """Of the finite values."""
    for x in range(_LANES if first else 0):
        notes[x], notes[_LANES + x] = np.inf, -np.inf
    for start in range(0, band.count, _LANES):
        values = pointer(band.address + channel * band.plane + 4 * start, F)
        for x in range(min(_LANES, band.count - start)):
            value, low, high = values[x] + values[x] * F(0), notes[x], notes[_LANES + x]
            notes[x] = value if value < low else low
            notes[_LANES + x] = value if value > high else high


@helper
def _noted_range(band: Band, notes: Element) -> tuple[float, float]:
    """The lowest value, and the distance to the highest."""
    if not band.top:
        low, high = notes[0], notes[_LANES]
        for x in range(_LANES):
            low, high = min(low, notes[x]), max(high, notes[_LANES + x])
        notes[_RESULT], notes[_RESULT + 1] = low, high - low
    return notes[_RESULT], notes[_RESULT + 1]


def autocontrast(band: Band, _: Picture, change: Change) -> None:
    for c in range(band.channels):
        if band.measuring:
            _note_range(band, c, _notes(band, c), band.top == 0)
            continue
        low, span = _noted_range(band, _notes(band, c))
        if span > 0:
            _line(band, c, F(change.high / span), F(-low * change.high / span), change)


def gamma(band: Band, _: Picture, change: Change) -> None:
    """Over the range 0..high, or over the picture's own if there is none."""
    bounded, power = change.high < np.inf, F(change.amount)
    if band.measuring:
        for c in range(band.channels):
            _note_range(band, c, _notes(band, 0), band.top == 0 and c == 0)
        return
    low, span = (F(0), F(change.high)) if bounded else _noted_range(band, _notes(band, 0))
    for c in range(band.channels if span > 0 else 0):
        values, inverse = plane(band, c), F(1) / span
        for x in range(band.count):
            share = (values[x] - low) * inverse
            changed = low + span * exp(power * log(share))
            values[x] = changed if (share > 0) & (share < 1) else values[x]


def equalize(band: Band, picture: Picture, change: Change) -> None:
    equalize_band(band, picture, change, False)


@helper
def equalize_band(band: Band, picture: Picture, change: Change, from_black: bool) -> None:
    """Each channel, over 256 bins: as Pillow does it, or `from_black` as OpenCV does."""
    to_bin, high, fours = F(255 / change.high), F(change.high), band.count // 4 * 4
    for c in range(band.channels):
        values, table = plane(band, c), _notes(band, c)
        counts = pointer(band.notes + 4 * NOTE_FLOATS * c, np.uint32)
        bins = pointer(band.staging, np.int32)
        for x in range(band.count):
            bins[x] = np.int32(clipped(values[x], F(0), high) * to_bin + F(0.5)) & 255
        if band.measuring:
            for x in range(0, fours, 4):  # four sets of counts, since neighbours are often equal
                for k in range(4):
                    counts[bins[x + k] + _LANES * k] += 1
            for x in range(fours, band.count):
                counts[bins[x]] += 1
        if band.measuring and band.top + band.rows == picture.height:  # the table replaces them
            first = last = below = 0
            for level in range(256):
                for k in range(1, 4):
                    counts[level] += counts[_LANES * k + level]
                first, last = first or int(counts[level]), int(counts[level]) or last
            pixels = picture.height * picture.width
            table[_RESULT + 256] = step = pixels - first if from_black else (pixels - last) // 255
            for level in range(256 if step else 0):
                if from_black:
                    new = np.rint(F(below + counts[level] - first) * (F(255) / F(step)))
                else:
                    new = min((below + step // 2) // step, 255)
                table[_RESULT + level], below = new / to_bin, below + counts[level]
        for x in range(band.count if not band.measuring and table[_RESULT + 256] else 0):
            values[x] = table[_RESULT + bins[x]]


EFFECTS = (
    brightness, contrast, saturation, hue, solarize, posterize, autocontrast, equalize, gamma,
    rescale, clip, to_levels, vectors, relabel, invert, solarize_add, luma, permute,
)  # fmt: skip
NEED_RGB = saturation, hue, luma, permute  # they leave other pictures alone
MEASURE = contrast, autocontrast, equalize  # they first run over all bands, to take notes
