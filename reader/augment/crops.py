"""Crops. They only choose a window; the read then touches just those pixels."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from reader.augment.plan import Plan
from reader.augment.step import ABOVE_ZERO, LARGEST, Augment, Fill, Outline, Size, between, numbers
from reader.errors import PackError
from reader.format.geometry import matrix_of, move_points
from reader.kernels.draws import branch, uniform
from reader.kernels.records import TRIES

Array = np.ndarray
_ATTEMPTS = 10  # as in torchvision


def slack_for(size: Array, plan: Plan, advice: str, padding: Any = 0) -> Array:
    """By how much each picture is larger than a crop of `size`, which must fit it."""
    slack = plan.sizes + padding - size
    if (small := plan.on & (slack < 0).any(axis=1)).any():
        have = (plan.sizes + padding)[small.argmax()]
        crop, whole = ("x".join(map(str, own)) for own in (have - slack[small.argmax()], have))
        what, key = ("volume", "finer spacing") if len(have) == 3 else ("picture", "larger resize")
        raise PackError(
            f"a {crop} crop does not fit a {whole} {what}; {advice}, or build with a {key}"
        )
    return slack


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

    def _slack(self, plan: Plan, padding: Any = 0) -> Array:
        if self.pad_if_needed:
            return plan.sizes + padding - plan.sized(self.size)
        advice = f"pass pad_if_needed=True to {type(self).__name__}, use a smaller crop"
        return slack_for(plan.sized(self.size), plan, advice, padding)

    def _cut(self, plan: Plan, corner: Array) -> None:
        outside = ((corner < 0) | (corner + plan.sized(self.size) > plan.sizes)).any(axis=1)
        if (plan.on & outside).any():
            plan.warp(matrix_of(offset=-corner[:, ::-1]), self.size, self.fill)
        else:
            plan.crop(corner, self.size)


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

    def _draw(self, plan: Plan, keys: Array) -> None:
        left, top, right, bottom = (numbers(self.padding) * 4)[:4]
        deep = self.padding if isinstance(self.padding, int) and len(numbers(self.size)) == 3 else 0
        axes = plan.sizes.shape[1]
        before, after = np.array([[deep, top, left], [deep, bottom, right]], int)[:, -axes:]
        slack = self._slack(plan, before + after)
        lowest = np.minimum(slack, 0) - before
        corner = np.floor(uniform(keys, axes) * (np.abs(slack) + 1))
        if self.foreground:
            centre, found = self._labelled(plan, branch(keys, 0))
            around = (np.floor(centre) - plan.sized(self.size) // 2 - lowest).clip(0, np.abs(slack))
            corner = np.where(found[:, None], around, corner)
        self._cut(plan, lowest + corner)

    def _labelled(self, plan: Plan, keys: Array) -> tuple[Array, Array]:
        """For each sample a labelled y, x that is still in its picture, and whether to use it."""
        draws = uniform(keys, 1 + TRIES)
        wanted = plan.on & (draws[:, 0] < self.foreground)
        points = move_points(plan.find_labelled(wanted, draws[:, 1:]), plan.matrix)[..., ::-1]
        inside: Any = ((points >= 0) & (points < plan.sizes[:, None])).all(axis=-1)
        return points[np.arange(len(plan)), inside.argmax(axis=1)], inside.any(axis=1)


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

    def _draw(self, plan: Plan, keys: Array) -> None:
        slack = self._slack(plan)
        self._cut(plan, np.where(slack < 0, np.ceil(slack / 2), np.rint(slack / 2)))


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

    def _draw(self, plan: Plan, keys: Array) -> None:
        whole = plan.sizes.astype(float)
        place, tries = random_extents(whole, self.scale, self.ratio, keys)
        fits: Any = ((tries > 0) & (tries <= whole[:, None])).all(axis=-1)
        extent = tries[np.arange(len(keys)), fits.argmax(axis=1)]
        corner = np.floor(place * (whole - extent + 1))
        if (failed := ~fits.any(axis=1)).any():  # the largest central window of an allowed ratio
            allowed = whole[:, ::-1] * (1 / self.ratio[0], self.ratio[1])
            extent[failed] = np.maximum(np.minimum(whole, np.rint(allowed)), 1)[failed]
            corner[failed] = ((whole - extent) // 2)[failed]
        plan.crop(corner, extent, self.size)


def random_extents(
    sizes: Array, scale: Sequence[float], ratio: Sequence[float], keys: Array
) -> tuple[Array, Array]:
    """Two shares for placing a window, and (B, attempts, 2) heights and widths to try in turn."""
    draws = uniform(keys, 2 + 2 * _ATTEMPTS)
    area = sizes.prod(axis=1, keepdims=True) * between(scale, draws[:, 2::2])
    aspect = np.exp(between([math.log(end) for end in ratio], draws[:, 3::2]))
    return draws[:, :2], np.rint(np.sqrt(np.stack([area / aspect, area * aspect], axis=-1)))
