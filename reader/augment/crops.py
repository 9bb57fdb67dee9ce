"""Crops. They only choose a window; the read then touches just those pixels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

from reader.augment.program import Draw, Program, StepRow
from reader.augment.step import ABOVE_ZERO, LARGEST, Augment, Fill, Outline, Size, numbers
from reader.errors import PackError
from reader.kernels.planner import moves


def too_large(advice: str, crop: str, picture: str) -> PackError:
    what, key = (
        ("volume", "finer spacing") if crop.count("x") == 2 else ("picture", "larger resize")
    )
    return PackError(
        f"a {crop} crop does not fit a {picture} {what}; {advice}, or build with a {key}"
    )


class _Crop(Augment):
    _takes_volumes = True
    size: Any
    fill: Any
    pad_if_needed: bool

    def __post_init__(self) -> None:
        self._set(size=self._sides(self.size), fill=self._colour("fill"))

    def _outline(self, outline: Outline) -> Outline:
        self._check_fill(outline, numbers(self.fill))
        self._check_sides(outline, self.size)
        return replace(
            outline.with_size(self.size), window=outline.window if outline.resized else self.size
        )

    def _cropping(self, stage: Callable[..., None], pads: bool, *values: float) -> Draw:
        advice = f"pass pad_if_needed=True to {type(self).__name__}, use a smaller crop"
        return Draw(
            stage, (self.pad_if_needed, *values), self.size, self.fill if pads else (),
            in_window=True, too_large=partial(too_large, advice),
        )  # fmt: skip


@dataclass(frozen=True)
class RandomCrop(_Crop):
    """A window of `size` at a random place.

    `size` is one number, (height, width), or (depth, height, width) for a patch of a volume.
    `padding` first adds a border: one number, (left and right, top and bottom), or (left, top,
    right, bottom). With `pad_if_needed`, a smaller picture lies anywhere in the window. `fill` is
    the value of what is uncovered, in the source's units; a mask gets 255. `foreground` is the
    chance that the window is centred on a random pixel that the mask labels.
    """

    size: Size
    _: KW_ONLY
    padding: int | Sequence[int] = 0
    pad_if_needed: bool = False
    fill: Fill = 0
    foreground: float = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        sides = numbers(0 if self.padding is None else self.padding)
        fits = len(sides) in (1, 2, 4) and all(LARGEST >= side == int(side) >= 0 for side in sides)
        self._require(fits, "padding is 1, 2 or 4 whole numbers of 0 or more", self.padding)
        self._set(padding=int(sides[0]) if len(sides) == 1 else tuple(map(int, sides)))
        self._number("foreground", 0, 1)

    def _outline(self, outline: Outline) -> Outline:
        kinds = {field.kind for field in outline.manifest.fields.values()}
        if self.foreground and not kinds & {"mask", "instance_masks"}:
            raise self._unsuitable("needs a mask for foreground, and the pack has none")
        masks = [(n, f) for n, f in outline.manifest.fields.items() if f.kind == "mask"]
        for name, field in masks[:1] if self.foreground else ():
            if field.is_volume and not field.fill:  # its list of labelled voxels is empty
                raise self._unsuitable(
                    f"finds no foreground in {name!r}, which holds only 0 and 255; build it with "
                    "map: {255: 1}"
                )
        return super()._outline(outline)

    def _lower(self, program: Program, parent: int, branch: int) -> None:
        sides = (numbers(self.padding) * 4)[:4]
        deep = self.padding if isinstance(self.padding, int) and len(numbers(self.size)) == 3 else 0
        search = program.search(parent, branch, self.foreground) if self.foreground else -1
        pads = self.pad_if_needed or any(sides)
        program.add(
            StepRow(
                parent,
                branch,
                self._cropping(moves.random_crop, pads, *sides, deep, self.foreground, search),
            )
        )


@dataclass(frozen=True)
class CenterCrop(_Crop):
    """The central window of `size`. With `pad_if_needed`, a smaller picture gets a border.

    `size` is one number, (height, width), or (depth, height, width) for a volume. `fill` is the
    value of what is uncovered, in the source's units; a mask gets 255.
    """

    _random = False

    size: Size
    _: KW_ONLY
    pad_if_needed: bool = False
    fill: Fill = 0

    def _draw(self) -> Draw:
        return self._cropping(moves.centre_crop, self.pad_if_needed)


@dataclass(frozen=True)
class RandomResizedCrop(Augment):
    """A window of a random share of the area and a random aspect ratio, scaled to `size`.

    `size` is one number or (height, width). `scale` is the range of the share, and `ratio` that of
    the window's width over its height.
    """

    size: Size
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)

    def __post_init__(self) -> None:
        self._set(size=self._size(self.size))
        self._set(scale=self._range("scale", self.scale, ABOVE_ZERO))
        self._set(ratio=self._range("ratio", self.ratio, ABOVE_ZERO))

    def _outline(self, outline: Outline) -> Outline:
        return outline.with_size(self.size)

    def _draw(self) -> Draw:
        values = *self.scale, *map(math.log, self.ratio), *self.ratio
        size = self._size(self.size)
        return Draw(moves.random_resized_crop, values, size, blends=True, in_window=True)
