"""Steps that scale the whole picture, antialiased. Sizes are rounded as torchvision rounds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reader.augment.plan import Plan
from reader.augment.step import ABOVE_ZERO, Augment, Outline, Size, between, is_side, numbers
from reader.kernels.draws import uniform

Array = np.ndarray


def _times(sizes: Array, factor: Array) -> Array:
    return np.maximum((sizes * factor[:, None]).astype(np.int64), 1)


@dataclass(frozen=True)
class Resize(Augment):
    """Scale to `size`: (height, width), or one number for the shorter side.

    `max_size` limits the longer side. With `size=None`, that side becomes `max_size`.
    """

    _random = False

    size: Size | None
    max_size: int | None = None

    def __post_init__(self) -> None:
        sides: Any = numbers(self.size)
        if self.size is not None:
            pair = self._size(sides[0] if len(sides) == 1 else self.size)
            self._set(size=pair[0] if len(sides) == 1 else pair)
        if self.size is None or self.max_size is not None:
            self._require(len(sides) < 2, "max_size goes with one number as size", self.size)
            self._whole("max_size", max(sides, default=1))

    def _resized(self, sizes: Array) -> Array:
        if isinstance(self.size, tuple):
            return np.broadcast_to(self.size, sizes.shape)
        short, long = sizes.min(axis=1), sizes.max(axis=1)
        if self.size:
            short, long = np.full(len(sizes), self.size), self.size * long // short
        if self.max_size:
            capped = (long > self.max_size) | (self.size is None)
            short = np.where(capped, np.maximum(self.max_size * short // long, 1), short)
            long = np.where(capped, self.max_size, long)
        upright = sizes[:, 1:] <= sizes[:, :1]
        return np.where(upright, np.column_stack([long, short]), np.column_stack([short, long]))

    def _outline(self, outline: Outline) -> Outline:
        if outline.size:
            return outline.with_size(self._resized(np.array([outline.size]))[0].tolist())
        return outline.with_size(self.size if isinstance(self.size, tuple) else None)

    def _draw(self, plan: Plan, keys: Array) -> None:
        plan.resize(self._resized(plan.sizes))


@dataclass(frozen=True)
class RandomShortestSize(Augment):
    """Scale the shorter side to one of `min_size`, or less if the longer would pass `max_size`."""

    min_size: int | Sequence[int]
    max_size: int | None = None

    def __post_init__(self) -> None:
        sides = numbers(self.min_size)
        fits = sides and all(map(is_side, sides))
        self._require(fits, "min_size is one or more whole numbers above 0", self.min_size)
        self._set(min_size=tuple(map(int, sides)))
        if self.max_size is not None:
            self._whole("max_size", 1)

    def _outline(self, outline: Outline) -> Outline:
        return outline.with_size(None)

    def _draw(self, plan: Plan, keys: Array) -> None:
        sides = np.array(self.min_size)
        factor = sides[(uniform(keys, 1)[:, 0] * len(sides)).astype(int)] / plan.sizes.min(axis=1)
        if self.max_size:
            factor = np.minimum(factor, self.max_size / plan.sizes.max(axis=1))
        plan.resize(_times(plan.sizes, factor))


@dataclass(frozen=True)
class ScaleJitter(Augment):
    """Scale to fit `target_size`, times a factor from `scale_range`: large-scale jitter.

    As in torchvision, `target_size` is (width, height).
    """

    target_size: Size
    scale_range: Sequence[float] = (0.1, 2.0)

    def __post_init__(self) -> None:
        self._set(target_size=self._size(self.target_size, "target_size"))
        self._set(scale_range=self._range("scale_range", self.scale_range, ABOVE_ZERO))

    def _outline(self, outline: Outline) -> Outline:
        return outline.with_size(None)

    def _draw(self, plan: Plan, keys: Array) -> None:
        fit = (np.array(self.target_size)[::-1] / plan.sizes).min(axis=1)
        plan.resize(_times(plan.sizes, fit * between(self.scale_range, uniform(keys, 1)[:, 0])))
