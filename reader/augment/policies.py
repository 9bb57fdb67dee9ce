"""Steps that pick from fourteen operations: `TrivialAugmentWide` and `RandAugment`."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple

from reader.augment.colours import ColourStep
from reader.augment.program import Draw, Program, StepRow
from reader.augment.step import Fill, Outline, Resampling
from reader.format.manifest import Field
from reader.kernels.planner import effects


class _Strongest(NamedTuple):
    shear: float
    shift: float  # pixels; 0 is 150 / 331 of the side
    degrees: float
    factor: float  # the distance from 1
    bits: int  # those that are lost


@dataclass(frozen=True)
class _Policy(ColourStep, Resampling):
    fields: Any = field(default=None, init=False, repr=False)  # its moves concern all fields
    _: KW_ONLY
    fill: Fill | None = 0

    def __post_init__(self) -> None:
        Resampling.__post_init__(self)
        self._whole("num_magnitude_bins", 2)
        self._set(fill=self._colour("fill"))

    def _outline(self, outline: Outline) -> Outline:
        self._check_fill(outline, self.fill)
        return replace(super()._outline(outline), moved=True, turned=True)

    def _check(self, images: dict[str, Field]) -> None:
        self._check_range(images)
        self._check_rgb(images, gray_too=True)

    def _one_operation(self, strength: float, bins: int, most: _Strongest) -> Draw:
        """`strength` goes from 0 to 1. With `bins`, it is drawn from so many."""
        values = strength, bins, *most
        return self._blending(Draw(effects.policy, values, (), self._colour("fill"), changes=True))


@dataclass(frozen=True)
class TrivialAugmentWide(_Policy):
    """One random operation at a random strength. Its moves take boxes and masks along.

    There are `num_magnitude_bins` strengths. `fill` is the value of what is uncovered, in the
    source's units; a mask gets 255. `interpolation` is "bilinear", "bicubic" or "nearest".
    """

    num_magnitude_bins: int = 31

    def _draw(self) -> Draw:
        return self._one_operation(0, self.num_magnitude_bins, _Strongest(0.99, 32, 135, 0.99, 6))


@dataclass(frozen=True)
class RandAugment(_Policy):
    """`num_ops` random operations at one `magnitude`. Its moves take boxes and masks along.

    `magnitude` goes from 0 to `num_magnitude_bins` - 1. `fill` is the value of what is uncovered,
    in the source's units; a mask gets 255. `interpolation` is "bilinear", "bicubic" or "nearest".
    """

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31

    def __post_init__(self) -> None:
        super().__post_init__()
        self._whole("num_ops", 0)
        self._whole("magnitude", 0, self.num_magnitude_bins - 1)

    def _lower(self, program: Program, parent: int, branch: int) -> None:
        strength = self.magnitude / (self.num_magnitude_bins - 1)
        draw = self._one_operation(strength, 0, _Strongest(0.3, 0, 30, 0.9, 4))
        row = program.add(StepRow(parent, branch))
        for number in range(self.num_ops):
            program.add(StepRow(row, number, draw))
