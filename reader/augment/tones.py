"""Colour steps that remap levels, drop colour, or sharpen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from reader.augment.colours import ColourStep, LevelStep
from reader.augment.program import Draw
from reader.augment.step import LARGEST, Outline, numbers
from reader.format.manifest import Field
from reader.kernels import colours
from reader.kernels.planner import effects


@dataclass(frozen=True)
class Grayscale(ColourStep):
    """The picture's luma, in `num_output_channels` channels: 1, or 3 equal ones.

    One channel takes a normalization that is the same for red, green and blue. `fields` names the
    images to change; by default, all.
    """

    _random = False

    num_output_channels: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        count = self.num_output_channels
        self._require(count in (1, 3), "num_output_channels is 1 or 3", count)

    def _check(self, images: dict[str, Field]) -> None:
        self._check_rgb(images, gray_too=True)
        for name, field in images.items():
            if field.channels < self.num_output_channels:
                raise self._unsuitable(
                    f"cannot make three channels of {name!r}, which has one; build with "
                    "channels: rgb"
                )

    def _outline(self, outline: Outline) -> Outline:
        outline = super()._outline(outline)
        gray = {
            name: msgspec.structs.replace(field, shape=(*field.sides, self.num_output_channels))
            for name, field in self._images(outline).items()
        }
        return replace(outline, fields={**outline.fields, **gray})

    def _draw(self) -> Draw:
        if self.num_output_channels == 1:
            return self._changing(effects.one_channel)
        return self._recolouring(colours.saturation, 1, 0, 0)


@dataclass(frozen=True)
class RandomPhotometricDistort(ColourStep):
    """SSD's five changes, each with probability `p`. The last puts the channels in a random order.

    `brightness`, `contrast` and `saturation` are ranges of factors, and `hue` a range of shifts
    within +-0.5. Contrast comes before saturation or after hue, equally often. `fields` names the
    images to change; by default, all.
    """

    brightness: Sequence[float] = (0.875, 1.125)
    contrast: Sequence[float] = (0.5, 1.5)
    saturation: Sequence[float] = (0.5, 1.5)
    hue: Sequence[float] = (-0.05, 0.05)
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("brightness", "contrast", "saturation", "hue"):
            limits = (-0.5, 0.5) if name == "hue" else (0, LARGEST)
            self._set(**{name: self._range(name, getattr(self, name), *limits)})
        self._number("p", 0, 1)

    def _check(self, images: dict[str, Field]) -> None:
        self._check_rgb(images, gray_too=True)

    def _draw(self) -> Draw:
        ranges = map(numbers, (self.brightness, self.contrast, self.saturation, self.hue))
        return self._changing(effects.distort, *sum(ranges, ()), self.p)


@dataclass(frozen=True)
class RandomInvert(LevelStep):
    """With probability `p`, the negative. `fields` names the images to change; by default, all."""

    p: float = 0.5

    def _draw(self) -> Draw:
        return self._recolouring(colours.invert, self.p, 0, 0)


@dataclass(frozen=True)
class RandomPosterize(LevelStep):
    """With probability `p`, keeps only the highest `bits` of each value: 0 to 8.

    `fields` names the images to change; by default, all.
    """

    bits: int
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._whole("bits", 0, 8)

    def _draw(self) -> Draw:
        return self._recolouring(colours.posterize, self.p, self.bits, self.bits)


@dataclass(frozen=True)
class RandomAutocontrast(LevelStep):
    """With probability `p`, stretches each channel from black to white.

    `fields` names the images to change; by default, all.
    """

    p: float = 0.5

    def _draw(self) -> Draw:
        return self._recolouring(colours.autocontrast, self.p, 0, 0)


@dataclass(frozen=True)
class RandomEqualize(LevelStep):
    """With probability `p`, flattens each channel's histogram, over 256 bins.

    `fields` names the images to change; by default, all.
    """

    p: float = 0.5

    def _draw(self) -> Draw:
        return self._recolouring(colours.equalize, self.p, 0, 0)


@dataclass(frozen=True)
class RandomAdjustSharpness(LevelStep):
    """With probability `p`, sharpens. A `sharpness_factor` of 0 smooths, and 1 changes nothing.

    `fields` names the images to change; by default, all.
    """

    sharpness_factor: float
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._number("sharpness_factor", 0)

    def _draw(self) -> Draw:
        return self._changing(effects.sharpen, self.p, self.sharpness_factor)
