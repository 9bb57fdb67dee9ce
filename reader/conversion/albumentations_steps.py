"""Steps with albumentations' meaning, where ours have none alike. It has checked the arguments."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from reader.augment.borders import check_remap
from reader.augment.colours import ColourStep
from reader.augment.crops import RandomResizedCrop, too_large
from reader.augment.program import Colour, Draw
from reader.augment.step import Augment, Outline, Resampling
from reader.kernels.jit import stage
from reader.kernels.planner import opencv


def _as_in_opencv(draw: Draw) -> Draw:
    """Its stage also tells images and class masks how to fold its moves."""
    return draw._replace(changes=True, on_masks=True, in_window=False)


@dataclass(frozen=True)
class OpenCVResize(Resampling):
    size: tuple[int, int]

    def _outline(self, outline: Outline) -> Outline:
        return outline.with_size(self.size)

    def _draw(self) -> Draw:
        return _as_in_opencv(self._blending(Draw(opencv.resize_to, (), self.size)))


@dataclass(frozen=True)
class OpenCVResizeSide(Resampling):
    """To fit within `limits`, a height and a width, or to cover them. 0 is no limit."""

    limits: tuple[int, int]
    covers: bool

    def _outline(self, outline: Outline) -> Outline:
        if not outline.size:
            return outline.with_size(None)
        factors = [
            limit / side for limit, side in zip(self.limits, outline.size, strict=True) if limit
        ]
        factor = max(factors) if self.covers else min(factors)
        return outline.with_size([max(round(side * factor), 1) for side in outline.size])

    def _draw(self) -> Draw:
        draw = Draw(opencv.resize_side, (*self.limits[::-1], self.covers))
        return _as_in_opencv(self._blending(draw))


class OpenCVResizedCrop(RandomResizedCrop):
    def _draw(self) -> Draw:
        draw = super()._draw()
        values = *draw.values, stage(draw.stage)
        return _as_in_opencv(draw._replace(stage=opencv.resized_crop, values=values))


@dataclass(frozen=True)
class CropAt(Augment):
    """`corner` is x and y, or NaN for the centre."""

    _random = False
    size: tuple[int, int]
    corner: tuple[float, float]

    def _outline(self, outline: Outline) -> Outline:
        return outline.with_size(self.size)

    def _draw(self) -> Draw:
        error = partial(too_large, "put PadIfNeeded before it, use a smaller crop")
        return Draw(opencv.crop_at, self.corner, self.size, in_window=True, too_large=error)


@dataclass(frozen=True)
class _Bordered(Augment):
    fill: Colour
    border: int  # a kind of remap, or 0 for `fill`

    def _outline(self, outline: Outline) -> Outline:
        self._check_fill(outline, self.fill)
        if self.border:
            check_remap(self, outline)
        return outline


@dataclass(frozen=True)
class PadTo(_Bordered):
    """Pairs are height and width. `before` is the share of the padding that goes there, or NaN."""

    least: tuple[int, int]
    multiple: tuple[int, int]
    before: tuple[float, float]

    def _outline(self, outline: Outline) -> Outline:
        size = outline.size and [
            max(side + -side % multiple, least)
            for side, least, multiple in zip(outline.size, self.least, self.multiple, strict=True)
        ]
        return super()._outline(outline).with_size(size)

    def _draw(self) -> Draw:
        values = *self.least[::-1], *self.multiple[::-1], *self.before[::-1], self.border
        return Draw(opencv.pad_to, values, colour=self.fill)


@dataclass(frozen=True)
class OpenCVAffine(_Bordered, Resampling):
    """See `opencv.affine`."""

    ranges: tuple[float, ...]
    options: int

    def _outline(self, outline: Outline) -> Outline:
        turns = any(self.ranges[:2] + self.ranges[6:10])
        return replace(super()._outline(outline), moved=True, turned=outline.turned or turns)

    def _draw(self) -> Draw:
        draw = Draw(opencv.affine, (*self.ranges, self.options, self.border), colour=self.fill)
        return _as_in_opencv(self._blending(draw))


@dataclass(frozen=True)
class Transpose(Augment):
    _random = False

    def _outline(self, outline: Outline) -> Outline:
        return replace(outline.with_size(outline.size and outline.size[::-1]), turned=True)

    def _draw(self) -> Draw:
        return Draw(opencv.transpose)


@dataclass(frozen=True)
class Recolouring(ColourStep):
    """A stage of the planner that changes the values of images, and what it is given."""

    stage: Callable[..., None]
    values: tuple[float, ...]

    def _draw(self) -> Draw:
        return self._changing(self.stage, *self.values)


@dataclass(frozen=True)
class Holes(Augment):
    """See `opencv.holes`."""

    values: tuple[float, ...]
    fill: Colour
    in_masks: bool

    def _outline(self, outline: Outline) -> Outline:
        self._check_fill(outline, self.fill)
        return outline

    def _draw(self) -> Draw:
        return Draw(opencv.holes, self.values, (), self.fill, changes=True, on_masks=self.in_masks)
