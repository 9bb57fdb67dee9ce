"""Words on a picture and under it: tags that keep clear of each other, and legends."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import ImageDraw, ImageFont

from packer import text

Colour = tuple[int, int, int]
Box = Sequence[float]  # x1, y1, x2, y2; the last row and column belong to it
FONT = ImageFont.load_default(11)
LIGHT = (230, 230, 230)
HEIGHT = 14  # of a tag, and of a line of a legend
_PADDING, _WIDEST = 4, 180
_SWATCH, _BETWEEN, _MOST_LINES = 14, 10, 6


class LegendEntry(NamedTuple):
    """What one colour stands for."""

    colour: Colour
    name: str


def one_line(words: object, most: int = 120) -> str:
    return text.printable(str(words))[:most].replace("\n", " ")


def shortened(words: object, width: float) -> str:
    """Without its middle if it is too wide, since long names and paths often start alike."""
    line = short = one_line(words, 1000)
    kept = min(len(line), int(width))
    while FONT.getlength(short) > width:
        kept -= 1 + kept // 20
        short = f"{line[: (kept + 1) // 2]}...{line[len(line) - kept // 2 :]}" if kept > 0 else ""
        if not short:
            break
    return short


def wrapped(words: str, width: int, most: int) -> list[str]:
    """In so many lines of that width at most. The last ends in dots if more would follow."""
    lines, rest = list[str](), one_line(words, 1000)
    while rest and len(lines) < most:
        last = len(lines) == most - 1
        if FONT.getlength(rest[:width]) <= width and len(rest) <= width:
            return [*lines, rest]
        ends = range(1, min(len(rest), width))
        fits = bisect(ends, float(width), key=lambda end: FONT.getlength(rest[:end] + "..." * last))
        end = space if (space := rest.rfind(" ", 0, fits + 1)) > fits // 2 else fits
        lines.append(rest[:end] + "..." * last)
        rest = rest[end:].lstrip()
    return lines


def ink(colour: Colour) -> Colour:
    """Black where that has a contrast of 7 or more, as WCAG measures it; else white."""
    return (0, 0, 0) if _luminance(colour) >= 0.3 else (255, 255, 255)


def ground(colour: Colour) -> Colour:
    """The colour, darkened until white has a contrast of 4.5 on it, if white is its ink."""
    while ink(colour) != (0, 0, 0) and _luminance(colour) > 0.18:
        colour = colour[0] * 15 // 16, colour[1] * 15 // 16, colour[2] * 15 // 16
    return colour


def _luminance(colour: Colour) -> float:
    light = ((np.divide(colour, 255) + 0.055) / 1.055) ** 2.4
    return float(light @ (0.2126, 0.7152, 0.0722))


class Tags:
    """The places that the tags of one picture have taken."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.width, self.height = size
        self.taken: list[Box] = []

    def put(self, draw: ImageDraw.ImageDraw, box: Box, words: object, colour: Colour) -> bool:
        """Draws a whole tag that touches the box, and says whether there was room for one."""
        line = shortened(words, min(self.width, _WIDEST) - _PADDING)
        width = int(FONT.getlength(line)) + _PADDING
        for x, y in self._places(box, width) if line else ():
            bounds = x, y, x + width - 1, y + HEIGHT - 1
            if not any(_overlap(bounds, other) for other in self.taken):
                self.taken.append(bounds)
                draw.rectangle(bounds, ground(colour))
                draw.text((x + _PADDING // 2, y), line, ink(colour), FONT)
                return True
        return False

    def _places(self, box: Box, width: int) -> Iterator[tuple[int, int]]:
        left, top, right, bottom = map(int, box)
        for y in (top - HEIGHT + 1, top, bottom, bottom - HEIGHT):
            for x in (left, right - width + 1) if 0 <= y <= self.height - HEIGHT else ():
                yield max(min(x, self.width - width), 0), y


def _overlap(a: Box, b: Box) -> bool:
    return a[0] <= b[2] and b[0] <= a[2] and a[1] <= b[3] and b[1] <= a[3]


def legend_lines(entries: Sequence[LegendEntry], width: int) -> list[list[LegendEntry]]:
    """Broken into lines of that width. The last says how many are left out, if any are."""
    lines: list[list[LegendEntry]] = []
    room = 0.0
    for number, entry in enumerate(entries):
        name = shortened(entry.name, width - _SWATCH)
        if (needed := _SWATCH + FONT.getlength(name)) > room:
            if len(lines) == _MOST_LINES:
                more = shortened(f"and {len(entries) - number:,} more", width - _SWATCH)
                return [*lines, [LegendEntry((128, 128, 128), more)]]
            lines.append([])
            room = width
        lines[-1].append(entry._replace(name=name))
        room -= needed + _BETWEEN
    return lines


def draw_legend(
    draw: ImageDraw.ImageDraw, left: int, top: int, lines: Sequence[Sequence[LegendEntry]]
) -> None:
    for number, line in enumerate(lines):
        x, y = float(left), top + number * HEIGHT
        for colour, name in line:
            draw.rectangle((x, y + 2, x + 10, y + 12), colour, (128, 128, 128))
            draw.text((x + _SWATCH, y), name, LIGHT, FONT)
            x += _SWATCH + FONT.getlength(name) + _BETWEEN
