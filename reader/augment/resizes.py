"""Steps that scale the whole picture, antialiased. Sizes are rounded as torchvision rounds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reader.augment.program import Draw, Program, StepRow
from reader.augment.step import ABOVE_ZERO, Outline, Resampling, Size, is_side, numbers
from reader.kernels.planner import moves


@dataclass(frozen=True)
class Resize(Resampling):
    """Scale to `size`: (height, width), or one number for the shorter side.

    `max_size` limits the longer side. With `size=None`, that side becomes `max_size`.
    `interpolation` is "bilinear", "bicubic" or "nearest".
    """

    _random = False

    size: Size | None
    max_size: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        sides: Any = numbers(self.size)
        if self.size is not None:
            pair = self._size(sides[0] if len(sides) == 1 else self.size)
            self._set(size=pair[0] if len(sides) == 1 else pair)
        if self.size is None or self.max_size is not None:
            self._require(len(sides) < 2, "max_size goes with one number as size", self.size)
            self._whole("max_size", max(sides, default=1))

    @property
    def _limits(self) -> tuple[int, int]:
        """Of the shorter and the longer side. 0 is none."""
        return self.size if isinstance(self.size, int) else 0, self.max_size or 0

    def _outline(self, outline: Outline) -> Outline:
        if isinstance(self.size, tuple) or not outline.size:
            return outline.with_size(self.size if isinstance(self.size, tuple) else None)
        height, width = outline.size
        short, long = moves.resized_sides.py_func(*sorted(outline.size), *self._limits)
        return outline.with_size((long, short) if width <= height else (short, long))

    def _draw(self) -> Draw:
        size = self.size if isinstance(self.size, tuple) else ()
        return self._blending(Draw(moves.resize_to, self._limits, size))


@dataclass(frozen=True)
class RandomShortestSize(Resampling):
    """Scale the shorter side to one of `min_size`, or less if the longer would pass `max_size`.

    `interpolation` is "bilinear", "bicubic" or "nearest".
    """

    min_size: int | Sequence[int]
    max_size: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        sides = numbers(self.min_size)
        fits = sides and all(map(is_side, sides))
        self._require(fits, "min_size is one or more whole numbers above 0", self.min_size)
        self._set(min_size=tuple(map(int, sides)))
        if self.max_size is not None:
            self._whole("max_size", 1)

    def _outline(self, outline: Outline) -> Outline:
        return outline.with_size(None)

    def _lower(self, program: Program, parent: int, branch: int) -> None:
        program.arrays.append(sides := np.array(self.min_size, np.float64))
        values = self.max_size or 0, sides.ctypes.data, len(sides)
        program.add(
            StepRow(parent, branch, self._blending(Draw(moves.random_shortest_size, values)))
        )


@dataclass(frozen=True)
class ScaleJitter(Resampling):
    """Scale to fit `target_size`, times a factor from `scale_range`: large-scale jitter.

    As in torchvision, `target_size` is (width, height).
    `interpolation` is "bilinear", "bicubic" or "nearest".
    """

    target_size: Size
    scale_range: Sequence[float] = (0.1, 2.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(target_size=self._size(self.target_size, "target_size"))
        self._set(scale_range=self._range("scale_range", self.scale_range, ABOVE_ZERO))

    def _outline(self, outline: Outline) -> Outline:
        return outline.with_size(None)

    def _draw(self) -> Draw:
        values = *numbers(self.target_size), *self.scale_range
        return self._blending(Draw(moves.scale_jitter, values))
