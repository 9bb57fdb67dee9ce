"""Steps that put a border around the picture, and what they share with a padded crop."""

from collections.abc import Sequence
from dataclasses import dataclass

from reader.augment.program import Draw
from reader.augment.step import LARGEST, Augment, Fill, Outline, numbers
from reader.kernels import remaps
from reader.kernels.planner import moves

_BORDERS = {
    "constant": 0,
    "edge": remaps.EDGE,
    "reflect": remaps.REFLECT,
    "symmetric": remaps.SYMMETRIC,
}


def checked_padding(step: Augment, padding: object) -> int | tuple[int, ...]:
    sides = numbers(padding)
    fits = len(sides) in (1, 2, 4) and all(LARGEST >= side == int(side) >= 0 for side in sides)
    step._require(fits, "padding is 1, 2 or 4 whole numbers of 0 or more", padding)
    return int(sides[0]) if len(sides) == 1 else tuple(map(int, sides))


def border_of(step: Augment, mode: str) -> int:
    rule = 'padding_mode is "constant", "edge", "reflect" or "symmetric"'
    step._require(isinstance(mode, str) and mode in _BORDERS, rule, mode)
    return _BORDERS[mode]


def check_remap(step: Augment, outline: Outline, volumes: bool = False) -> None:
    """For a move that is not affine."""
    if outline.of_volumes and not volumes:
        raise step._unsuitable('pads volumes only with padding_mode="constant"')
    if vectors := outline.having(lambda kind: kind.follows):
        raise step._unsuitable(
            f"would make the values of {min(vectors)!r} wrong; use affine moves and a constant fill"
        )
    check_one_mask_field(step, outline)


def check_one_mask_field(step: Augment, outline: Outline) -> None:
    every = [name for name, f in outline.manifest.fields.items() if f.kind == "instance_masks"]
    if others := [name for name in every[1:] if name in outline.fields]:
        raise step._unsuitable(f"redraws only {every[0]!r}; leave out {others[0]!r} with fields=")


@dataclass(frozen=True)
class Pad(Augment):
    """Adds a border.

    `padding` is one number, (left and right, top and bottom), or (left, top, right, bottom).
    `padding_mode` says what it shows: "constant" is `fill`, in the source's units, and 255 in a
    mask. "edge" repeats the last pixel, and "reflect" and "symmetric" mirror the picture and its
    masks, without and with that pixel.
    """

    _random = False

    padding: int | Sequence[int]
    fill: Fill = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._set(padding=checked_padding(self, self.padding), fill=self._colour("fill"))
        border_of(self, self.padding_mode)

    def _outline(self, outline: Outline) -> Outline:
        self._check_fill(outline, self.fill)
        if self.padding_mode != "constant":
            check_remap(self, outline)
        (left, top, right, bottom), size = (numbers(self.padding) * 4)[:4], outline.size
        return outline.with_size(size and (size[0] + top + bottom, size[1] + left + right))

    def _draw(self) -> Draw:
        values = *(numbers(self.padding) * 4)[:4], border_of(self, self.padding_mode)
        return Draw(moves.pad, values, colour=numbers(self.fill))


@dataclass(frozen=True)
class RandomZoomOut(Augment):
    """With probability `p`, puts the picture at a random place on a larger canvas, as in SSD.

    `side_range` is the range of the canvas's sides over the picture's. `fill` is its value, in the
    source's units; a mask gets 255.
    """

    fill: Fill = 0
    side_range: Sequence[float] = (1.0, 4.0)
    p: float = 0.5

    def __post_init__(self) -> None:
        self._set(
            fill=self._colour("fill"), side_range=self._range("side_range", self.side_range, 1)
        )
        self._number("p", 0, 1)

    def _outline(self, outline: Outline) -> Outline:
        self._check_fill(outline, self.fill)
        return outline.with_size(None)

    def _draw(self) -> Draw:
        return Draw(moves.zoom_out, (self.p, *self.side_range), colour=numbers(self.fill))
