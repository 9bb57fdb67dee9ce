"""Steps that change the values of image fields, and leave all else as it is."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from reader.augment.program import Draw
from reader.augment.step import (
    ABOVE_ZERO,
    LARGEST,
    Augment,
    Fill,
    Outline,
    Range,
    Size,
    full_range,
    numbers,
)
from reader.format.manifest import Field
from reader.kernels import colours
from reader.kernels.planner import effects
from reader.kernels.stages import number_of

_ANY_UNIT = 1e30  # the noise of HDR pictures may be large, but must fit float32


@dataclass(frozen=True)
class ColourStep(Augment):
    """`fields` names the image fields or views to change. All of them share one draw."""

    _: KW_ONLY
    fields: Any = None

    def __post_init__(self) -> None:
        if self.fields is not None:
            names = [self.fields] if isinstance(self.fields, str) else self.fields
            fits = isinstance(names, list | tuple) and {type(name) for name in names} == {str}
            self._require(fits, "fields is a list of one or more names", self.fields)
            self._set(fields=tuple(names))

    def _outline(self, outline: Outline) -> Outline:
        known = [name for name, field in outline.manifest.fields.items() if field.kind == "image"]
        known += outline.views
        if not known:
            raise self._unsuitable("needs an image field, and the pack has none")
        for name in self.fields or ():
            if name not in known:
                raise self._unsuitable(f"has {name!r} in fields; the images are {', '.join(known)}")
        if images := self._images(outline):
            self._check(images)
        return outline

    def _images(self, outline: Outline) -> dict[str, Field]:
        """Those that it changes."""
        every = not self.fields or outline.view in self.fields
        return {
            n: field for n, field in outline.of_kind("image").items() if every or n in self.fields
        }

    def _check(self, images: dict[str, Field]) -> None:
        """Raise unless the step has a meaning for these fields."""

    def _check_rgb(self, images: dict[str, Field], gray_too: bool) -> None:
        """Gray fields are left alone, as in torchvision, unless the step would then do nothing."""
        counts = {field.channels for field in images.values()}
        for name, field in images.items():
            if field.channels not in (1, 3) or not (gray_too or 3 in counts):
                raise self._unsuitable(
                    f"changes the colours of RGB pictures, but {name!r} has {field.channels} "
                    "channel(s); leave that out, or choose other fields with fields="
                )

    def _check_range(self, images: dict[str, Field]) -> None:
        for name, field in images.items():
            if not full_range(field):
                raise self._unsuitable(
                    f"needs 8 or 16-bit pictures with a value for white, but {name!r} is "
                    f"{field.dtype}; leave it out, or choose other fields with fields="
                )

    def _changing(self, stage: Callable[..., None], *values: float) -> Draw:
        return Draw(stage, values, fields=self.fields, changes=True)

    def _recolouring(self, effect: Callable[..., None], p: float, low: float, high: float) -> Draw:
        """With probability `p`, a stage in `kernels.colours` with an amount from low to high."""
        return self._changing(effects.recolour, number_of(effect), p, low, high)


@dataclass(frozen=True)
class ColorJitter(ColourStep):
    """Random `brightness`, `contrast`, `saturation` and `hue`, in a random order.

    Each is a range of factors, or a number x for 1 - x to 1 + x. `hue` is a shift of up to +-0.5.
    `fields` names the images to change; by default, all.
    """

    _takes_volumes = True
    brightness: Range | None = None
    contrast: Range | None = None
    saturation: Range | None = None
    hue: Range | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("brightness", "contrast", "saturation", "hue"):
            value, (low, same, high) = getattr(self, name), (0.0, 1.0, LARGEST)
            low, same, high = (-0.5, 0.0, 0.5) if name == "hue" else (low, same, high)
            if len(numbers(value)) == 1:
                self._number(name, 0, high - same)
                value = max(same - value, low), same + value
            ends = None if value is None else self._range(name, value, low, high)
            self._set(**{name: None if ends == (same, same) else ends})

    def _check(self, images: dict[str, Field]) -> None:
        if self.saturation or self.hue:
            if any(field.is_volume for field in images.values()):
                raise self._unsuitable("changes only the brightness and contrast of volumes")
            self._check_rgb(images, gray_too=bool(self.brightness or self.contrast))

    def _draw(self) -> Draw:
        every = colours.brightness, colours.contrast, colours.saturation, colours.hue
        used = [(number_of(one), *ends) for one in every if (ends := getattr(self, one.__name__))]
        return self._changing(effects.jitter, len(used), *sum(used, ()))


@dataclass(frozen=True)
class RandomGrayscale(ColourStep):
    """With probability `p`, all three channels become the picture's luma.

    `fields` names the images to change; by default, all.
    """

    p: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._number("p", 0, 1)

    def _check(self, images: dict[str, Field]) -> None:
        self._check_rgb(images, gray_too=False)

    def _draw(self) -> Draw:
        return self._recolouring(colours.saturation, self.p, 0, 0)


class LevelStep(ColourStep):
    """It needs a value for white, and happens with probability `p`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._number("p", 0, 1)

    def _check(self, images: dict[str, Field]) -> None:
        self._check_range(images)


@dataclass(frozen=True)
class RandomSolarize(LevelStep):
    """With probability `p`, inverts the values from `threshold` up. It is in the source's units.

    `fields` names the images to change; by default, all.
    """

    threshold: float
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._number("threshold", 0)

    def _check(self, images: dict[str, Field]) -> None:
        self._check_range(images)
        for name, field in images.items():
            white = full_range(field) or 0
            if self.threshold > white or 0 < self.threshold < 1:
                raise self._unsuitable(
                    f"has the threshold {self.threshold:g}, but {name!r} goes from 0 to {white:g}; "
                    "give it in those units"
                )

    def _draw(self) -> Draw:
        return self._recolouring(colours.solarize, self.p, self.threshold, self.threshold)


@dataclass(frozen=True)
class RandomGamma(ColourStep):
    """Raises values, as shares of white, to a random power from the range `gamma`.

    CT and HDR pictures use their own range of values. `fields` names the images to change; by
    default, all.
    """

    _takes_volumes = True
    gamma: Sequence[float] = (0.7, 1.5)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(gamma=self._range("gamma", self.gamma, ABOVE_ZERO))

    def _draw(self) -> Draw:
        return self._recolouring(colours.gamma, 1, *self.gamma)


@dataclass(frozen=True)
class GaussianBlur(ColourStep):
    """Blurs by a random `sigma`. `kernel_size` is one odd number, or width and height.

    A volume is also blurred across its slices: by a third number, or else by the smaller of those.
    `sigma` is one number or a range, in pixels. `fields` names the images to change; by default,
    all.
    """

    _takes_volumes = True
    kernel_size: Size
    sigma: Range = (0.1, 2.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        sides = self._sides(self.kernel_size, "kernel_size")
        self._set(kernel_size=sides)
        self._require(all(side % 2 for side in sides), "kernel_size is odd", self.kernel_size)
        ends = numbers(self.sigma)
        self._set(
            sigma=self._range("sigma", ends * 2 if len(ends) == 1 else self.sigma, ABOVE_ZERO)
        )

    def _outline(self, outline: Outline) -> Outline:
        self._check_sides(outline, self.kernel_size, "kernel_size")
        return super()._outline(outline)

    def _draw(self) -> Draw:
        radius = [int(side) // 2 for side in numbers(self.kernel_size)]
        return self._changing(effects.blur, *numbers(self.sigma), *radius, min(radius))


@dataclass(frozen=True)
class GaussianNoise(ColourStep):
    """Adds normal noise with this `mean` and `sigma`.

    Both are shares of white for 8 and 16-bit pictures, and else in the source's units. Without
    `clip`, values may leave the range of such a picture, and are not rounded. `fields` names the
    images to change; by default, all.
    """

    _takes_volumes = True
    mean: float = 0.0
    sigma: float = 0.1
    clip: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._number("mean", -_ANY_UNIT, _ANY_UNIT)
        self._number("sigma", 0, _ANY_UNIT)

    def _check(self, images: dict[str, Field]) -> None:
        if self.sigma > 1 and (white := max(full_range(field) or 0 for field in images.values())):
            raise self._unsuitable(
                f"takes sigma as a share of white; for {self.sigma:g} levels, write "
                f"{self.sigma:g} / {white:g}"
            )

    def _draw(self) -> Draw:
        return self._changing(effects.noise, self.sigma, self.mean, self.clip)


@dataclass(frozen=True)
class RandomErasing(ColourStep):
    """With probability `p`, sets a random rectangle to `value`, which is a normalized value.

    That is one number, one for each channel, or "random" for standard normal noise. `scale` is the
    range of the rectangle's share of the area, and `ratio` that of its height over its width.
    `fields` names the images to change; by default, all.
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: Fill | Literal["random"] = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._number("p", 0, 1)
        self._set(scale=self._range("scale", self.scale, 0, 1))
        self._set(ratio=self._range("ratio", self.ratio, ABOVE_ZERO))
        if not (isinstance(self.value, str) and self.value == "random"):
            self._set(value=self._colour("value"))

    def _check(self, images: dict[str, Field]) -> None:
        for name, field in images.items():
            self._check_channels(name, field, "value", numbers(self.value) or (0,))

    def _draw(self) -> Draw:
        draw = self._changing(effects.erase, *self.scale, *map(math.log, self.ratio), self.p)
        return draw._replace(colour=numbers(self.value) or (math.nan,))
