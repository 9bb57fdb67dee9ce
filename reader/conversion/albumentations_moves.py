"""The entries for albumentations' steps that move the picture."""

import math
from typing import Any

from reader.augment.crops import RandomCrop
from reader.augment.step import Augment, numbers
from reader.augment.turns import RandomHorizontalFlip, RandomRot90, RandomVerticalFlip
from reader.conversion import albumentations_steps as ours
from reader.conversion.conversion import Conversion, Entry
from reader.kernels import remaps
from reader.kernels.planner import opencv

# By OpenCV's constants.
_INTERPOLATIONS = {0: "nearest", 1: "bilinear"}
_BORDERS = {0: 0, 1: remaps.EDGE, 2: remaps.SYMMETRIC, 4: remaps.REFLECT}
_BEFORE = {
    "center": (0.5, 0.5), "top_left": (0, 0), "top_right": (0, 1), "bottom_left": (1, 0),
    "bottom_right": (1, 1), "random": (math.nan, math.nan),
}  # fmt: skip


def has_instances(conversion: Conversion) -> bool:
    return any(map(conversion.has, ("boxes", "keypoints", "instance_masks")))


def _interpolation(step: Any, conversion: Conversion) -> str:
    if step.interpolation not in _INTERPOLATIONS:
        conversion.refuse("has an equal here only with cv2.INTER_LINEAR or cv2.INTER_NEAREST")
    if conversion.has("mask") or conversion.has("instance_masks"):
        conversion.require(step, mask_interpolation=0)
    if hasattr(step, "area_for_downscale"):
        conversion.require(step, area_for_downscale=None)
    return _INTERPOLATIONS[step.interpolation]


def _border(step: Any, conversion: Conversion) -> tuple[tuple[float, ...], int]:
    """The fill, and the kind of border."""
    if step.border_mode not in _BORDERS:
        conversion.refuse("has no equal here with cv2.BORDER_WRAP")
    border = _BORDERS[step.border_mode]
    if border in (remaps.SYMMETRIC, remaps.REFLECT) and has_instances(conversion):
        conversion.refuse("would repeat instances in a mirrored border; use cv2.BORDER_CONSTANT")
    return ((0,), border) if border else (conversion.levels(step.fill), 0)


def _filling_masks(equal: Augment, step: Any, conversion: Conversion) -> Augment:
    return equal if step.border_mode else conversion.filling_masks(equal, step.fill_mask)


def check_mirror(conversion: Conversion) -> None:
    for name, field in conversion.fields.items():
        if list(field.flip_order) != sorted(field.flip_order):
            conversion.refuse(
                f"mirrors {name!r} without swapping its left and right points, which steps here "
                "always do; write reader.RandomFlip in its place"
            )


def _flip(kind: type[RandomHorizontalFlip | RandomVerticalFlip]) -> Entry:
    def entry(step: Any, conversion: Conversion) -> Augment:
        check_mirror(conversion)
        return kind(step.p, swap_classes=False)

    return entry


def _transpose(_: Any, conversion: Conversion) -> Augment:
    check_mirror(conversion)
    return ours.Transpose()


def _symmetry(_: Any, conversion: Conversion) -> list[Augment]:
    check_mirror(conversion)
    return [RandomHorizontalFlip(swap_classes=False), RandomRot90()]


def _padding(
    step: Any, conversion: Conversion, position: str, least: tuple[int, int],
    multiple: tuple[int, int] = (1, 1),
) -> Augment:  # fmt: skip
    padding = ours.PadTo(*_border(step, conversion), least, multiple, _BEFORE[position])
    return _filling_masks(padding, step, conversion)


def _pad_if_needed(step: Any, conversion: Conversion) -> Augment:
    least = step.min_height or 0, step.min_width or 0
    multiple = step.pad_height_divisor or 1, step.pad_width_divisor or 1
    return _padding(step, conversion, step.position, least, multiple)


def _padded_crop(step: Any, conversion: Conversion, crop: Augment) -> list[Augment]:
    if not step.pad_if_needed:
        return [crop]
    return [_padding(step, conversion, step.pad_position, (step.height, step.width)), crop]


def _random_crop(step: Any, conversion: Conversion) -> list[Augment]:
    return _padded_crop(step, conversion, RandomCrop((step.height, step.width)))


def _centre_crop(step: Any, conversion: Conversion) -> list[Augment]:
    crop = ours.CropAt((step.height, step.width), (math.nan, math.nan))
    return _padded_crop(step, conversion, crop)


def _crop(step: Any, conversion: Conversion) -> Augment:
    conversion.require(step, pad_if_needed=False)
    return ours.CropAt((step.y_max - step.y_min, step.x_max - step.x_min), (step.x_min, step.y_min))


def _resized_crop(step: Any, conversion: Conversion) -> Augment:
    how = _interpolation(step, conversion)
    return ours.OpenCVResizedCrop(step.size, step.scale, step.ratio, interpolation=how)


def _resize(step: Any, conversion: Conversion) -> Augment:
    how = _interpolation(step, conversion)
    return ours.OpenCVResize((step.height, step.width), interpolation=how)


def _max_size(covers: bool) -> Entry:
    def entry(step: Any, conversion: Conversion) -> list[Augment]:
        how, sides = _interpolation(step, conversion), map(int, numbers(step.max_size))
        every = [(side, side) for side in sides] or [step.max_size_hw]
        return conversion.one_of([
            [ours.OpenCVResizeSide((height or 0, width or 0), covers, interpolation=how)]
            for height, width in every
        ])  # fmt: skip

    return entry


def _turning(step: Any, conversion: Conversion, ranges: tuple[float, ...], options: int) -> Augment:
    if conversion.has("boxes"):
        conversion.require(step, rotate_method="largest_box")
    how = _interpolation(step, conversion)
    turn = ours.OpenCVAffine(*_border(step, conversion), ranges, options, interpolation=how)
    return _filling_masks(turn, step, conversion)


def _rotate(step: Any, conversion: Conversion) -> Augment:
    conversion.require(step, crop_border=False)
    return _turning(step, conversion, (*step.limit, *[1] * 4, *[0] * 8), 0)


def _affine(step: Any, conversion: Conversion) -> Augment:
    conversion.require(step, fit_output=False)
    if min(*step.scale["x"], *step.scale["y"]) <= 0:
        conversion.refuse("has an equal here only with a scale above 0")
    shift = step.translate_px or step.translate_percent or dict.fromkeys("xy", (0, 0))
    ends = [end for pair in (step.scale, step.shear, shift) for axis in "xy" for end in pair[axis]]
    options = step.keep_ratio * opencv.KEEPS_RATIO + step.balanced_scale * opencv.BALANCED
    options += bool(step.translate_px) * opencv.IN_PIXELS
    return _turning(step, conversion, (*step.rotate, *ends), options)


# These take the step's `p` themselves, so that they can join a crop's window.
FLIPS = {"HorizontalFlip": _flip(RandomHorizontalFlip), "VerticalFlip": _flip(RandomVerticalFlip)}
MOVES: dict[str, Entry] = {
    "Affine": _affine,
    "CenterCrop": _centre_crop,
    "Crop": _crop,
    "D4": _symmetry,
    "LongestMaxSize": _max_size(covers=False),
    "PadIfNeeded": _pad_if_needed,
    "RandomCrop": _random_crop,
    "RandomResizedCrop": _resized_crop,
    "RandomRotate90": lambda *_: RandomRot90(),
    "Resize": _resize,
    "Rotate": _rotate,
    "ShiftScaleRotate": _affine,
    "SmallestMaxSize": _max_size(covers=True),
    "SquareSymmetry": _symmetry,
    "Transpose": _transpose,
}
