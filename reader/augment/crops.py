"""Crops. They only choose a window; the read then touches just those pixels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from reader.augment.borders import border_of, check_remap, checked_padding
from reader.augment.program import Draw, Program, StepRow
from reader.augment.step import ABOVE_ZERO, Augment, Fill, Outline, Resampling, Size, numbers
from reader.errors import PackError
from reader.kernels.jit import stage
from reader.kernels.planner import choices, moves


def too_large(advice: str, crop: str, picture: str) -> PackError:
    what, key = (
        ("volume", "finer spacing") if crop.count("x") == 2 else ("picture", "larger resize")
    )
    return PackError(
        f"a {crop} crop does not fit a {picture} {what}; {advice}, or build with a {key}"
    )


def _check_undistorted(step: Augment, outline: Outline) -> None:
    if outline.mixed or outline.distorted:
        raise step._unsuitable(
            "looks at the stored annotations; put it before the steps that join or distort samples"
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

    def _cropping(self, draws: Callable[..., None], pads: bool, *values: float) -> Draw:
        advice = f"pass pad_if_needed=True to {type(self).__name__}, use a smaller crop"
        return Draw(
            draws, (self.pad_if_needed, *values), self.size, self.fill if pads else (),
            in_window=True, too_large=partial(too_large, advice),
        )  # fmt: skip


@dataclass(frozen=True)
class RandomCrop(_Crop):
    """A window of `size` at a random place.

    `size` is one number, (height, width), or (depth, height, width) for a patch of a volume.
    `padding` first adds a border: one number, (left and right, top and bottom), or (left, top,
    right, bottom). With `pad_if_needed`, a smaller picture lies anywhere in the window. `fill` is
    the value of what is uncovered, in the source's units; a mask gets 255. `foreground` is the
    chance that the window is centred on a random pixel that the mask labels. The window is drawn
    again, up to ten times, while one class fills more than `max_class_share` of its labelled
    pixels. `padding_mode` is as for `Pad`.
    """

    size: Size
    _: KW_ONLY
    padding: int | Sequence[int] = 0
    pad_if_needed: bool = False
    fill: Fill = 0
    foreground: float = 0
    padding_mode: str = "constant"
    max_class_share: float = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(padding=checked_padding(self, 0 if self.padding is None else self.padding))
        self._number("foreground", 0, 1)
        self._number("max_class_share", 0, 1)
        border_of(self, self.padding_mode)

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
        if self.max_class_share < 1:
            if not masks or masks[0][1].dtype != "uint8" or outline.of_volumes:
                raise self._unsuitable("needs a 2-D class mask of uint8 for max_class_share")
            _check_undistorted(self, outline)
            if outline.turned:
                raise self._unsuitable("counts classes for max_class_share only before any turn")
        if self.padding_mode != "constant":
            check_remap(self, outline)
        return super()._outline(outline)

    def _lower(self, program: Program, parent: int, branch: int) -> None:
        sides = (numbers(self.padding) * 4)[:4]
        deep = self.padding if isinstance(self.padding, int) and len(numbers(self.size)) == 3 else 0
        search = program.search(parent, branch, self.foreground) if self.foreground else -1
        pads = self.pad_if_needed or any(sides)
        masks = self.max_class_share < 1
        draw = self._cropping(
            moves.random_crop, pads, *sides, deep, self.foreground, search,
            border_of(self, self.padding_mode), stage(choices.largest_class) if masks else 0,
            self.max_class_share,
        )  # fmt: skip
        program.add(StepRow(parent, branch, draw._replace(reads="mask" if masks else None)))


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
class RandomResizedCrop(Resampling):
    """A window of a random share of the area and a random aspect ratio, scaled to `size`.

    `size` is one number or (height, width). `scale` is the range of the share, and `ratio` that of
    the window's width over its height. `interpolation` is "bilinear", "bicubic" or "nearest".
    """

    size: Size
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(size=self._size(self.size))
        self._set(scale=self._range("scale", self.scale, ABOVE_ZERO))
        self._set(ratio=self._range("ratio", self.ratio, ABOVE_ZERO))

    def _outline(self, outline: Outline) -> Outline:
        return outline.with_size(self.size)

    def _draw(self) -> Draw:
        values = *self.scale, *map(math.log, self.ratio), *self.ratio
        size = self._size(self.size)
        return self._blending(Draw(moves.random_resized_crop, values, size, in_window=True))


@dataclass(frozen=True)
class RandomIoUCrop(Augment):
    """SSD's crop. Instances stay only if the centre of their box lies in it.

    Each side is from `min_scale` to `max_scale` of the picture's, and the width over the height
    from `min_aspect_ratio` to `max_aspect_ratio`. One of `sampler_options` is drawn: the least
    overlap with some box, where 1 leaves the picture as it is. Each has so many `trials`.
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] | None = None
    trials: int = 40

    def __post_init__(self) -> None:
        self._range("min_scale, max_scale", (self.min_scale, self.max_scale), ABOVE_ZERO, 1)
        ratios = self.min_aspect_ratio, self.max_aspect_ratio
        self._range("min_aspect_ratio, max_aspect_ratio", ratios, ABOVE_ZERO)
        given = self.sampler_options
        self._set(
            sampler_options=numbers((0, 0.1, 0.3, 0.5, 0.7, 0.9, 1) if given is None else given)
        )
        self._require(self.sampler_options, "sampler_options lists one or more numbers", given)
        self._whole("trials", 1, 10_000)

    def _outline(self, outline: Outline) -> Outline:
        if not any(field.kind == "boxes" for field in outline.manifest.fields.values()):
            raise self._unsuitable("needs boxes, and the pack has none")
        _check_undistorted(self, outline)
        return outline.with_size(None)

    def _lower(self, program: Program, parent: int, branch: int) -> None:
        program.arrays.append(options := np.array(self.sampler_options, np.float64))
        limits = self.min_scale, self.max_scale, self.min_aspect_ratio, self.max_aspect_ratio
        values = *limits, options.ctypes.data, len(options), self.trials
        program.add(StepRow(parent, branch, Draw(choices.iou_crop, values, reads="boxes")))
