"""Moves that are not affine."""

from dataclasses import KW_ONLY, dataclass, replace

from reader.augment.borders import check_remap
from reader.augment.program import Draw
from reader.augment.step import Fill, Outline, Range, Resampling, numbers
from reader.kernels.planner import distortions

_WIDEST_SIGMA = 1000


@dataclass(frozen=True)
class _Distortion(Resampling):
    _: KW_ONLY
    fill: Fill = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(fill=self._colour("fill"))

    def _outline(self, outline: Outline) -> Outline:
        self._check_fill(outline, self.fill)
        check_remap(self, outline, volumes=True)
        return replace(outline, moved=True, turned=True, distorted=True)


@dataclass(frozen=True)
class RandomPerspective(_Distortion):
    """With probability `p`, moves each corner inwards, by up to `distortion_scale` of half a side.

    `fill` is the value of what is uncovered, in the source's units; a mask gets 255.
    `interpolation` is "bilinear", "bicubic" or "nearest".
    """

    distortion_scale: float = 0.5
    p: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._number("distortion_scale", 0, 1)
        self._number("p", 0, 1)

    def _draw(self) -> Draw:
        values = self.distortion_scale, self.p
        return self._blending(Draw(distortions.perspective, values, colour=numbers(self.fill)))


@dataclass(frozen=True)
class ElasticTransform(_Distortion):
    """Shifts each pixel by uniform noise that is blurred by `sigma`, times half of `alpha`.

    Each is one number, or one for x and one for y. A volume's depth takes that of x. `fill` is the
    value of what is uncovered, in the source's units; a mask gets 255. `interpolation` is
    "bilinear", "bicubic" or "nearest".
    """

    _takes_volumes = True
    alpha: Range = 50.0
    sigma: Range = 5.0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, most in (("alpha", 1e6), ("sigma", _WIDEST_SIGMA)):
            given = numbers(getattr(self, name))
            fits = len(given) in (1, 2) and 0 <= min(given) <= max(given) <= most
            self._require(
                fits, f"{name} is one or two numbers from 0 to {most:g}", getattr(self, name)
            )
            self._set(**{name: (given * 2)[:2]})

    def _draw(self) -> Draw:
        values = *numbers(self.alpha), *numbers(self.sigma)
        return self._blending(Draw(distortions.elastic, values, colour=numbers(self.fill)))
