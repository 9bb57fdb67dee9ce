"""Steps that pick from a set of operations: `TrivialAugmentWide`, `RandAugment`, `AutoAugment`."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from reader.augment.colours import ColourStep
from reader.augment.learned import POLICIES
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


_USUAL, _WIDE = _Strongest(0.3, 0, 30, 0.9, 4), _Strongest(0.99, 32, 135, 0.99, 6)


@dataclass(frozen=True)
class _Policy(ColourStep, Resampling):
    fields: Any = field(default=None, init=False, repr=False)  # its moves concern all fields
    _: KW_ONLY
    fill: Fill | None = 0

    def __post_init__(self) -> None:
        Resampling.__post_init__(self)
        self._set(fill=self._colour("fill"))

    def _outline(self, outline: Outline) -> Outline:
        self._check_fill(outline, self.fill)
        return replace(super()._outline(outline), moved=True, turned=True)

    def _check(self, images: dict[str, Field]) -> None:
        self._check_range(images)
        self._check_rgb(images, gray_too=True)

    def _operating(self, stage: Callable[..., None], *values: float) -> Draw:
        return self._blending(Draw(stage, values, (), self._colour("fill"), changes=True))


@dataclass(frozen=True)
class TrivialAugmentWide(_Policy):
    """One random operation at a random strength. Its moves take boxes and masks along.

    There are `num_magnitude_bins` strengths. `fill` is the value of what is uncovered, in the
    source's units; a mask gets 255. `interpolation` is "bilinear", "bicubic" or "nearest".
    """

    num_magnitude_bins: int = 31

    def __post_init__(self) -> None:
        super().__post_init__()
        self._whole("num_magnitude_bins", 2)

    def _draw(self) -> Draw:
        return self._operating(effects.policy, 0, self.num_magnitude_bins, *_WIDE)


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
        self._whole("num_magnitude_bins", 2)
        self._whole("num_ops", 0)
        self._whole("magnitude", 0, self.num_magnitude_bins - 1)

    def _lower(self, program: Program, parent: int, branch: int) -> None:
        strength = self.magnitude / (self.num_magnitude_bins - 1)
        draw = self._operating(effects.policy, strength, 0, *_USUAL)
        row = program.add(StepRow(parent, branch))
        for number in range(self.num_ops):
            program.add(StepRow(row, number, draw))


@dataclass(frozen=True)
class AutoAugment(_Policy):
    """One of the 25 pairs of operations of a `policy`. Its moves take boxes and masks along.

    `policy` is "imagenet", "cifar10" or "svhn", or torchvision's enum. `fill` is the value of what
    is uncovered, in the source's units; a mask gets 255. `interpolation` is "bilinear", "bicubic"
    or "nearest".
    """

    policy: str | Enum = "imagenet"

    def __post_init__(self) -> None:
        super().__post_init__()
        name = str(getattr(self.policy, "value", self.policy)).lower()
        self._require(name in POLICIES, 'policy is "imagenet", "cifar10" or "svhn"', self.policy)
        self._set(policy=name)

    def _lower(self, program: Program, parent: int, branch: int) -> None:
        pairs = np.array([
            [(effects.OPERATIONS.index(name), chance, level / 9) for name, chance, level in pair]
            for pair in POLICIES[str(self.policy)]
        ])  # fmt: skip
        program.arrays.append(pairs)
        draw = self._operating(effects.learned_policy, pairs.ctypes.data, len(pairs), *_USUAL)
        program.add(StepRow(parent, branch, draw))
