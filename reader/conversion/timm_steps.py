"""Steps that only timm's table makes, since they follow timm's own arithmetic."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from reader.augment.borders import border_of, check_remap
from reader.augment.colours import ColourStep, RandomErasing
from reader.augment.program import Draw
from reader.augment.step import Augment, Outline, Resampling
from reader.format.manifest import Field
from reader.kernels.planner import foreign_draws, moves


class Ramp(NamedTuple):
    """An operation's amount goes from `start` by `span`, as its magnitude goes from 0 to 10."""

    start: float = 0
    span: float = 0
    signed: bool = False  # it goes either way, by chance
    whole: bool = False  # it goes by whole numbers
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class AugmentOp(ColourStep, Resampling):
    """With probability `p`, one `operation` of `foreign_draws`, which may be a colour `effect`.

    The `magnitude` gets normal noise of `spread`, or is uniform up to its value if that is
    infinite, and stops at `most`. With `either`, a move is bilinear or bicubic by chance.
    """

    operation: int
    effect: int
    p: float
    either: bool
    magnitude: float
    spread: float
    most: float
    ramp: Ramp
    fill: tuple[float, ...]

    def __post_init__(self) -> None:
        Resampling.__post_init__(self)

    @property
    def _moves(self) -> bool:
        return self.operation < foreign_draws.SHARPNESS

    def _outline(self, outline: Outline) -> Outline:
        if not self._moves:
            return super()._outline(outline)
        self._check_fill(outline, self.fill)
        return replace(outline, moved=True, turned=True)

    def _check(self, images: dict[str, Field]) -> None:
        self._check_rgb(images, gray_too=True)

    def _draw(self) -> Draw:
        amounts = self.magnitude, self.spread, self.most, *self.ramp
        values = self.operation, self.effect, self.p, self.either, *amounts
        if self._moves:
            return self._blending(Draw(foreign_draws.operate, values, colour=self.fill))
        return self._changing(foreign_draws.operate, *values)


class RandomColourErasing(RandomErasing):
    """Each channel of the rectangle gets one standard normal number."""

    def _draw(self) -> Draw:
        return super()._draw()._replace(colour=(math.inf,))


@dataclass(frozen=True)
class ResizeKeepRatio(Resampling):
    """Scales to cover `size` if `longest` is 0, and to fit it if that is 1."""

    size: tuple[int, ...]
    longest: float
    scale: tuple[float, float, float, bool]  # a chance, a range, and whether that is of the area
    aspect: tuple[float, float, float]  # a chance and a range

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(size=self._size(self.size), _random=bool(self.scale[0] or self.aspect[0]))

    def _outline(self, outline: Outline) -> Outline:
        return outline.with_size(None)

    def _draw(self) -> Draw:
        values = self.longest, *self.scale, *self.aspect
        return self._blending(Draw(foreign_draws.resize_keeping_ratio, values, self.size))


@dataclass(frozen=True)
class CenterCropOrPad(Augment):
    """`CenterCrop`, with a border that repeats the picture."""

    _random = False
    size: tuple[int, ...]
    padding_mode: str

    def __post_init__(self) -> None:
        self._set(size=self._size(self.size))
        border_of(self, self.padding_mode)

    def _outline(self, outline: Outline) -> Outline:
        check_remap(self, outline)
        return outline.with_size(self.size)

    def _draw(self) -> Draw:
        border = border_of(self, self.padding_mode)
        return Draw(foreign_draws.centre_crop_with_border, [border], self.size)


@dataclass(frozen=True)
class TrimBorder(Augment):
    _random = False
    border_size: int

    def __post_init__(self) -> None:
        self._whole("border_size", 0)

    def _outline(self, outline: Outline) -> Outline:
        size = outline.size
        return outline.with_size(size and [side - 2 * self.border_size for side in size])

    def _draw(self) -> Draw:
        return Draw(moves.pad, [-self.border_size] * 4)
