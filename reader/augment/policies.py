"""Steps that pick from fourteen operations: `TrivialAugmentWide` and `RandAugment`."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from reader.augment.colours import ColourStep
from reader.augment.operations import Effect, Recolour, Sharpen
from reader.augment.plan import Plan
from reader.augment.step import Fill, Outline
from reader.augment.turns import placed, turn
from reader.format.manifest import Field
from reader.kernels.draws import branch, uniform

Array = np.ndarray
# The operations are these six, then one for each of _EFFECTS. The last leaves the picture alone.
_SHEAR_X, _SHEAR_Y, _SHIFT_X, _SHIFT_Y, _ROTATE, _SHARPEN = range(6)
_EFFECTS = np.array([
    *[Effect.NONE] * 6, Effect.BRIGHTNESS, Effect.SATURATION, Effect.CONTRAST, Effect.POSTERIZE,
    Effect.SOLARIZE, Effect.AUTOCONTRAST, Effect.EQUALIZE, Effect.NONE,
])  # fmt: skip


class _Strongest(NamedTuple):
    shear: float
    shift: Any  # pixels, as x, y
    degrees: float
    factor: float  # the distance from 1
    bits: int  # those that are lost


@dataclass(frozen=True)
class _Policy(ColourStep):
    fields: Any = field(default=None, init=False, repr=False)  # its moves concern all fields
    _: KW_ONLY
    fill: Fill | None = 0

    def __post_init__(self) -> None:
        self._whole("num_magnitude_bins", 2)
        self._set(fill=self._colour("fill"))

    def _outline(self, outline: Outline) -> Outline:
        self._check_fill(outline, self.fill)
        return replace(super()._outline(outline), moved=True, turned=True)

    def _check(self, images: dict[str, Field]) -> None:
        self._check_range(images)
        self._check_rgb(images, gray_too=True)

    def _one_operation(self, plan: Plan, keys: Array, strength: Any, most: _Strongest) -> None:
        """`strength` goes from 0 to 1."""
        choice, sign = uniform(keys, 2).T
        which, signed = (
            (choice * len(_EFFECTS)).astype(int),
            np.where(sign < 0.5, -strength, strength),
        )
        shear_x, shear_y, shift_x, shift_y, angle = (which == np.arange(_SHARPEN)[:, None]) * signed
        matrix = turn(-angle * most.degrees, shear_x * most.shear, shear_y * most.shear)
        origin = plan.sizes[:, ::-1] / 2 * (which == _ROTATE)[:, None]  # shears keep the corner
        shift = np.trunc(np.column_stack([shift_x, shift_y]) * most.shift)
        with plan.only(which < _SHARPEN):
            plan.warp(placed(matrix, origin, origin + shift), plan.sizes, self._colour("fill"))
        effect, factor = _EFFECTS[which], 1 + signed * most.factor
        plan.add(Sharpen(which == _SHARPEN, factor, None))
        amount = np.where(effect == Effect.POSTERIZE, np.rint(8 - strength * most.bits), factor)
        amount = np.where(effect == Effect.SOLARIZE, 1 - strength, amount)
        plan.add(Recolour(effect != Effect.NONE, effect, amount, None, relative=True))


@dataclass(frozen=True)
class TrivialAugmentWide(_Policy):
    """One random operation at a random strength. Its moves take boxes and masks along.

    There are `num_magnitude_bins` strengths. `fill` is the value of what is uncovered, in the
    source's units; a mask gets 255.
    """

    num_magnitude_bins: int = 31

    def _draw(self, plan: Plan, keys: Array) -> None:
        bins = self.num_magnitude_bins
        strength = np.floor(uniform(branch(keys, 0), 1)[:, 0] * bins) / (bins - 1)
        self._one_operation(plan, keys, strength, _Strongest(0.99, 32, 135, 0.99, 6))


@dataclass(frozen=True)
class RandAugment(_Policy):
    """`num_ops` random operations at one `magnitude`. Its moves take boxes and masks along.

    `magnitude` goes from 0 to `num_magnitude_bins` - 1. `fill` is the value of what is uncovered,
    in the source's units; a mask gets 255.
    """

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31

    def __post_init__(self) -> None:
        super().__post_init__()
        self._whole("num_ops", 0)
        self._whole("magnitude", 0, self.num_magnitude_bins - 1)

    def _draw(self, plan: Plan, keys: Array) -> None:
        strength = self.magnitude / (self.num_magnitude_bins - 1)
        most = _Strongest(0.3, plan.sizes[:, ::-1] * 150 / 331, 30, 0.9, 4)
        for number in range(self.num_ops):
            self._one_operation(plan, branch(keys, number), strength, most)
