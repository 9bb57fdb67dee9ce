"""The table for torchvision's `transforms`, v1 and v2, and for the presets of its weights."""

import math
from collections.abc import Callable
from itertools import permutations
from typing import Any

import torch

from reader.augment import (
    borders,
    colours,
    crops,
    distortions,
    mixing,
    policies,
    resizes,
    tones,
    turns,
)
from reader.augment.containers import RandomApply, RandomChoice
from reader.augment.program import Draw
from reader.augment.step import Augment
from reader.conversion.conversion import Conversion, Entry, Scale, Table
from reader.kernels.planner import foreign_draws

Ours = Callable[..., Augment]
_MOST_IN_RANDOM_ORDER = 4  # each order is a branch


def _arguments(step: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(step, name) for name in names}


def _is_v2(step: Any) -> bool:
    return any(".transforms.v2." in kind.__module__ for kind in type(step).__mro__)


def _by_type(given: Any, *names: str) -> Any:
    """An argument of v2 may be a dict, with a value for each type of input."""
    if not isinstance(given, dict):
        return given
    named = {getattr(kind, "__name__", kind): value for kind, value in given.items()}
    return next((named[name] for name in (*names, "others") if name in named), None)


def _fill(step: Any, conversion: Conversion) -> tuple[float, ...]:
    return conversion.levels(_by_type(getattr(step, "fill", 0), "Image", "Tensor") or 0)


def _filling(ours: Ours, step: Any, conversion: Conversion, **arguments: Any) -> Augment:
    """v1 knows no masks, so there they keep our fill."""
    made = ours(**arguments, fill=_fill(step, conversion))
    if not _is_v2(step) or arguments.get("padding_mode", "constant") != "constant":
        return made
    return conversion.filling_masks(made, _by_type(getattr(step, "fill", 0), "Mask") or 0)


def _uncovering(ours: Ours, *names: str, **required: object) -> Entry:
    def entry(step: Any, conversion: Conversion) -> Augment:
        conversion.require(step, **required)
        return _filling(ours, step, conversion, **_arguments(step, names))

    return entry


def _filter(step: Any, conversion: Conversion) -> Any:
    """The interpolation of a step that resizes."""
    name = getattr(step.interpolation, "value", step.interpolation)
    if name in ("nearest", 0) and conversion.scale:
        conversion.refuse("picks other pixels of a tensor than Pillow does; write NEAREST_EXACT")
    if name not in ("nearest", "nearest-exact", 0):
        conversion.require(step, antialias=True)
    return step.interpolation


def _resizing(ours: Ours, *names: str) -> Entry:
    return lambda step, c: ours(**_arguments(step, names), interpolation=_filter(step, c))


def _random_resize(step: Any, conversion: Conversion) -> list[Augment]:
    how, sizes = _filter(step, conversion), range(step.min_size, step.max_size)
    return conversion.one_of([[resizes.Resize(size, interpolation=how)] for size in sizes])


def _centre_crop(step: Any, conversion: Conversion) -> Augment:
    return _filling(crops.CenterCrop, step, conversion, size=step.size, pad_if_needed=True)


def _random_crop(step: Any, conversion: Conversion) -> Augment:
    padding, others = step.padding, _arguments(step, ("size", "pad_if_needed", "padding_mode"))
    if padding and _is_v2(step):
        left, right, top, bottom = padding
        padding = left, top, right, bottom
    if not (padding or step.pad_if_needed):
        return crops.RandomCrop(step.size)
    return _filling(crops.RandomCrop, step, conversion, padding=padding, **others)


def _iou_crop(step: Any, _: Conversion) -> Augment:
    names = "min_scale", "max_scale", "min_aspect_ratio", "max_aspect_ratio", "trials"
    return crops.RandomIoUCrop(**_arguments(step, names), sampler_options=step.options)


def _colour(ours: Ours, *names: str) -> Entry:
    def entry(step: Any, conversion: Conversion) -> Augment:
        conversion.require_plain()
        return ours(**_arguments(step, names))

    return entry


def _policy(ours: Ours, *names: str) -> Entry:
    def entry(step: Any, conversion: Conversion) -> Augment:
        conversion.require_plain()
        return ours(**_arguments(step, (*names, "interpolation")), fill=_fill(step, conversion))

    return entry


def _gray(ours: Ours, name: str) -> Entry:
    """A gray pack has nothing to lose."""
    return lambda step, conversion: (
        []
        if {field.channels for field in conversion.images} == {1}
        and getattr(step, "num_output_channels", 1) == 1
        else _colour(ours, name)(step, conversion)
    )


def _solarize(step: Any, conversion: Conversion) -> list[Augment]:
    conversion.require_plain()
    level = math.ceil(step.threshold * (conversion.white if conversion.floats else 1) - 1e-4)
    return [] if level > conversion.white else [colours.RandomSolarize(max(level, 0), step.p)]


def _noise(step: Any, conversion: Conversion) -> Augment:
    if not conversion.floats:
        conversion.require(step, clip=True)  # whole numbers would wrap around
    conversion.require_plain()
    return colours.GaussianNoise(step.mean, step.sigma, step.clip)


def _erasing(step: Any, conversion: Conversion) -> Augment:
    if step.value is None or isinstance(step.value, str):
        conversion.require_final()
        return colours.RandomErasing(step.p, step.scale, step.ratio, "random")
    value = conversion.final_values(step.value)
    return colours.RandomErasing(step.p, step.scale, step.ratio, value)


def _mixing(ours: Ours) -> Entry:
    return lambda step, _: ours(step.alpha, step.num_classes, per_batch=True)


def _chosen(
    branches: list[list[Augment]], weights: list[float] | None, conversion: Conversion
) -> list[Augment]:
    """A container that holds `MixUp` or `CutMix` is called on a batch, and chooses once for it."""
    batched = [steps for steps in branches if any(getattr(s, "per_batch", 0) for s in steps)]
    if not batched:
        return conversion.one_of(branches, weights)
    choices = [RandomApply(steps or batched[0], 1 if steps else 0) for steps in branches]
    return [RandomChoice(choices, weights, per_batch=True)]


def _random_apply(step: Any, conversion: Conversion) -> list[Augment]:
    return _chosen([conversion.branch(step.transforms), []], [step.p, 1 - step.p], conversion)


def _random_choice(step: Any, conversion: Conversion) -> list[Augment]:
    return _chosen([conversion.branch([part]) for part in step.transforms], step.p, conversion)


def _random_order(step: Any, conversion: Conversion) -> list[Augment]:
    if len(step.transforms) > _MOST_IN_RANDOM_ORDER:
        conversion.refuse(f"has an equal here for up to {_MOST_IN_RANDOM_ORDER} steps")
    orders = [conversion.branch(order) for order in permutations(step.transforms)]
    return _chosen(orders, None, conversion)


class SanitizeBoundingBoxes(mixing.CleanInstances):
    """It does not ask for the pack's masks, so it fits no box to one that is not read."""

    def _draw(self) -> Draw:
        return Draw(foreign_draws.drop_small_boxes, [self.min_size])


def _sanitize(step: Any, conversion: Conversion) -> Augment:
    if step.min_area > step.min_size**2:
        conversion.refuse("has an equal here only with a min_area up to the square of min_size")
    return SanitizeBoundingBoxes(step.min_size)


def to_tensor(_: Any, conversion: Conversion) -> list[Augment]:
    if not conversion.scale:
        if any(field.dtype == "uint16" for field in conversion.images):
            conversion.refuse("scales only 8-bit pictures; write ToDtype(torch.float32, True)")
        _as_dtype(torch.float32, True, conversion)
    return []


def as_it_is(_: Any, conversion: Conversion) -> list[Augment]:
    conversion.keep_dtype()
    return []


def _as_dtype(dtype: torch.dtype | None, scales: bool, conversion: Conversion) -> list[Augment]:
    stored = {field.dtype for field in conversion.images}
    if dtype == torch.float32 and not conversion.floats:
        if scales and any("int" in one and one not in ("uint8", "uint16") for one in stored):
            conversion.refuse("scales only 8 and 16-bit pictures; leave out scale=True")
        conversion.normalize(0, conversion.white if scales else 1)
    elif dtype == torch.uint8 and stored <= {"uint8"} and (scales or not conversion.floats):
        conversion.require_plain()
        conversion.scale = Scale(conversion.name, floats=False)
    elif dtype not in (None, torch.float32):
        conversion.refuse(f"has no equal here for {dtype}; write float32, and give Loader a dtype")
    return []


def _to_dtype(step: Any, conversion: Conversion) -> list[Augment]:
    ours = {
        "mask": ("Mask", torch.int64),
        "instance_masks": ("Mask", torch.uint8),
        "boxes": ("BoundingBoxes", torch.float32),
        "keypoints": ("KeyPoints", torch.float32),
    }
    for kind, (name, dtype) in ours.items() if isinstance(step.dtype, dict) else ():
        if conversion.has(kind) and _by_type(step.dtype, name) not in (None, dtype):
            conversion.refuse(f"cannot convert {kind}, which come as {dtype}; give {name} None")
    return _as_dtype(_by_type(step.dtype, "Image", "Tensor"), step.scale, conversion)


def _to_pil_image(step: Any, conversion: Conversion) -> list[Augment]:
    conversion.require(step, mode=None)
    conversion.require_plain()
    conversion.scale = None
    return []


def _normalize(step: Any, conversion: Conversion) -> list[Augment]:
    if not conversion.floats and any("int" in field.dtype for field in conversion.images):
        conversion.refuse("takes floats; put ToTensor() or ToDtype(torch.float32, True) before it")
    conversion.normalize(step.mean, step.std)
    return []


def _rgb(_: Any, conversion: Conversion) -> list[Augment]:
    if any(field.channels != 3 for field in conversion.images):
        conversion.refuse("cannot add channels; build with channels: rgb")
    return []


def _box_format(step: Any, conversion: Conversion) -> list[Augment]:
    if getattr(step.format, "value", step.format) != "XYXY":
        conversion.refuse("would leave XYXY, the one format of boxes here; run it in transform=")
    return []


def _preset(step: Any, conversion: Conversion) -> list[Augment]:
    """What `weights.transforms()` gives."""
    steps: list[Augment] = []
    if getattr(step, "resize_size", None):
        steps.append(resizes.Resize(step.resize_size, interpolation=_filter(step, conversion)))
    if size := getattr(step, "crop_size", None):
        steps.append(crops.CenterCrop(size[0], pad_if_needed=True, fill=_fill(step, conversion)))
    _as_dtype(torch.float32, True, conversion)
    return steps + (_normalize(step, conversion) if hasattr(step, "mean") else [])


_JITTER = "brightness", "contrast", "saturation", "hue"
TABLE: Table = {
    "Compose": lambda step, conversion: conversion.steps(step.transforms),
    "RandomApply": _random_apply,
    "RandomChoice": _random_choice,
    "RandomOrder": _random_order,
    "Identity": lambda *_: [],
    "ImageClassification": _preset,
    "ObjectDetection": _preset,
    "SemanticSegmentation": _preset,
    # Moves
    "Resize": _resizing(resizes.Resize, "size", "max_size"),
    "RandomResize": _random_resize,
    "RandomShortestSize": _resizing(resizes.RandomShortestSize, "min_size", "max_size"),
    "ScaleJitter": _resizing(resizes.ScaleJitter, "target_size", "scale_range"),
    "RandomResizedCrop": _resizing(crops.RandomResizedCrop, "size", "scale", "ratio"),
    "CenterCrop": _centre_crop,
    "RandomCrop": _random_crop,
    "RandomIoUCrop": _iou_crop,
    "Pad": _uncovering(borders.Pad, "padding", "padding_mode"),
    "RandomZoomOut": _uncovering(borders.RandomZoomOut, "side_range", "p"),
    "RandomHorizontalFlip": lambda step, _: turns.RandomHorizontalFlip(step.p, swap_classes=False),
    "RandomVerticalFlip": lambda step, _: turns.RandomVerticalFlip(step.p, swap_classes=False),
    "RandomRotation": _uncovering(
        turns.RandomRotation, "degrees", "interpolation", expand=False, center=None
    ),
    "RandomAffine": _uncovering(
        turns.RandomAffine, "degrees", "translate", "scale", "shear", "interpolation", center=None
    ),
    "RandomPerspective": _uncovering(
        distortions.RandomPerspective, "distortion_scale", "p", "interpolation"
    ),
    "ElasticTransform": _uncovering(
        distortions.ElasticTransform, "alpha", "sigma", "interpolation"
    ),
    # Colours
    "ColorJitter": _colour(colours.ColorJitter, *_JITTER),
    "RandomPhotometricDistort": _colour(tones.RandomPhotometricDistort, *_JITTER, "p"),
    "Grayscale": _gray(tones.Grayscale, "num_output_channels"),
    "RandomGrayscale": _gray(colours.RandomGrayscale, "p"),
    "RandomInvert": _colour(tones.RandomInvert, "p"),
    "RandomPosterize": _colour(tones.RandomPosterize, "bits", "p"),
    "RandomSolarize": _solarize,
    "RandomAutocontrast": _colour(tones.RandomAutocontrast, "p"),
    "RandomEqualize": _colour(tones.RandomEqualize, "p"),
    "RandomAdjustSharpness": _colour(tones.RandomAdjustSharpness, "sharpness_factor", "p"),
    "GaussianBlur": lambda step, _: colours.GaussianBlur(step.kernel_size, step.sigma),
    "GaussianNoise": _noise,
    "RandomErasing": _erasing,
    "AutoAugment": _policy(policies.AutoAugment, "policy"),
    "RandAugment": _policy(policies.RandAugment, "num_ops", "magnitude", "num_magnitude_bins"),
    "TrivialAugmentWide": _policy(policies.TrivialAugmentWide, "num_magnitude_bins"),
    # Batches and boxes. Boxes are clipped after every move.
    "MixUp": _mixing(mixing.MixUp),
    "CutMix": _mixing(mixing.CutMix),
    "SanitizeBoundingBoxes": _sanitize,
    "ClampBoundingBoxes": lambda *_: [],
    "ConvertBoundingBoxFormat": _box_format,
    # The dtype and the scale
    "ToTensor": to_tensor,
    "PILToTensor": as_it_is,
    "ToImage": as_it_is,
    "ToPureTensor": lambda *_: [],
    "ToPILImage": _to_pil_image,
    "RGB": _rgb,
    "ToDtype": _to_dtype,
    "ConvertImageDtype": lambda step, conversion: _as_dtype(step.dtype, True, conversion),
    "Normalize": _normalize,
}
