"""The table for the steps of timm's `create_transform`. Its other steps are torchvision's."""

import math
from collections.abc import Callable
from typing import Any

import torch

from reader.augment.colours import RandomErasing
from reader.augment.crops import CenterCrop, RandomCrop, RandomResizedCrop
from reader.augment.step import Augment
from reader.conversion import timm_steps
from reader.conversion.conversion import Conversion, Table
from reader.conversion.timm_steps import Ramp
from reader.conversion.torchvision import as_it_is, to_tensor
from reader.kernels import colours
from reader.kernels.planner import foreign_draws as draws
from reader.kernels.stages import number_of

_FACTOR, _GROWING_FACTOR = Ramp(0.1, 1.8), Ramp(1, 0.9, signed=True, low=0.1)
_SHEAR = Ramp(0, 0.3, signed=True)
# Each is an operation of `foreign_draws` or a colour effect. A shift's span comes with the step.
_OPERATIONS: dict[str, tuple[int | Callable[..., None], Ramp]] = {
    "AutoContrast": (colours.autocontrast, Ramp()),
    "Equalize": (colours.equalize, Ramp()),
    "Invert": (colours.invert, Ramp()),
    "Posterize": (colours.posterize, Ramp(0, 4, whole=True, high=8)),
    "PosterizeIncreasing": (colours.posterize, Ramp(4, -4, whole=True, low=0)),
    "PosterizeOriginal": (colours.posterize, Ramp(4, 4, whole=True, high=8)),
    "Solarize": (colours.solarize, Ramp(0, 256, whole=True, high=256)),
    "SolarizeIncreasing": (colours.solarize, Ramp(256, -256, whole=True, low=0)),
    "SolarizeAdd": (colours.solarize_add, Ramp(0, 110, whole=True, high=128)),
    "Color": (colours.saturation, _FACTOR),
    "ColorIncreasing": (colours.saturation, _GROWING_FACTOR),
    "Desaturate": (colours.saturation, Ramp(0.5, -0.5, low=0)),
    "Contrast": (colours.contrast, _FACTOR),
    "ContrastIncreasing": (colours.contrast, _GROWING_FACTOR),
    "Brightness": (colours.brightness, _FACTOR),
    "BrightnessIncreasing": (colours.brightness, _GROWING_FACTOR),
    "Sharpness": (draws.SHARPNESS, _FACTOR),
    "SharpnessIncreasing": (draws.SHARPNESS, _GROWING_FACTOR),
    "Rotate": (draws.ROTATE, Ramp(0, 30, signed=True)),
    "ShearX": (draws.SHEAR_X, _SHEAR),
    "ShearY": (draws.SHEAR_Y, _SHEAR),
    "TranslateX": (draws.SHIFT_X, Ramp(signed=True)),
    "TranslateY": (draws.SHIFT_Y, Ramp(signed=True)),
    "TranslateXRel": (draws.SHIFT_X_BY_SHARE, Ramp(signed=True)),
    "TranslateYRel": (draws.SHIFT_Y_BY_SHARE, Ramp(signed=True)),
}


def _operation(op: Any, conversion: Conversion) -> Augment:
    if op.name not in _OPERATIONS:
        conversion.refuse(f"has the operation {op.name}, which has no equal here")
    if conversion.scale or any(field.dtype != "uint8" for field in conversion.images):
        conversion.refuse("takes 8-bit pictures, before the step to a tensor")
    (what, ramp), filters = _OPERATIONS[op.name], op.kwargs["resample"]
    if what in (draws.SHIFT_X, draws.SHIFT_Y):
        ramp = ramp._replace(span=op.hparams["translate_const"])
    elif what in (draws.SHIFT_X_BY_SHARE, draws.SHIFT_Y_BY_SHARE):
        ramp = ramp._replace(span=op.hparams.get("translate_pct", 0.45))
    either = isinstance(filters, list | tuple)
    if either and sorted(filters) != [2, 3]:  # Pillow's numbers
        conversion.refuse("can choose only between bilinear and bicubic")
    operation, effect = (what, 0) if isinstance(what, int) else (draws.EFFECT, number_of(what))
    return timm_steps.AugmentOp(
        operation, effect, op.prob, either, op.magnitude, max(op.magnitude_std, 0),
        op.magnitude_max or draws.FULL_MAGNITUDE, ramp, conversion.levels(op.kwargs["fillcolor"]),
        interpolation="bicubic" if either else filters,
    )  # fmt: skip


def _rand_augment(step: Any, conversion: Conversion) -> list[Augment]:
    ops, layers = [conversion.steps([op]) for op in step.ops], step.num_layers
    if step.choice_weights is None:
        return conversion.one_of(ops) * layers
    if layers > 2:
        conversion.refuse("has an equal here with weights only for up to two layers")
    weights = [float(weight) for weight in step.choice_weights]
    return _without_replacement(ops, weights, layers, conversion)


def _without_replacement(
    ops: list[list[Augment]], weights: list[float], layers: int, conversion: Conversion
) -> list[Augment]:
    if not layers:
        return []
    rests = ([*weights[:n], 0, *weights[n + 1 :]] for n in range(len(ops)))
    later = [_without_replacement(ops, rest, layers - 1, conversion) for rest in rests]
    return conversion.one_of([op + then for op, then in zip(ops, later, strict=True)], weights)


def _auto_augment(step: Any, conversion: Conversion) -> list[Augment]:
    return conversion.one_of([conversion.steps(ops) for ops in step.policy])


def _filters(step: Any) -> list[Any]:
    given = step.interpolation
    return list(given) if isinstance(given, list | tuple) else [given]


def _resized_crop(step: Any, conversion: Conversion) -> list[Augment]:
    same = step.size, step.scale, step.ratio
    return conversion.one_of([[RandomResizedCrop(*same, interpolation=f)] for f in _filters(step)])


def _keep_ratio(step: Any, conversion: Conversion) -> list[Augment]:
    scale = step.random_scale_prob, *step.random_scale_range, step.random_scale_area
    same = step.size, step.longest, scale, (step.random_aspect_prob, *step.random_aspect_range)
    each = [timm_steps.ResizeKeepRatio(*same, interpolation=f) for f in _filters(step)]
    return conversion.one_of([[one] for one in each])


def _centre_crop(step: Any, conversion: Conversion) -> Augment:
    if step.padding_mode != "constant":
        return timm_steps.CenterCropOrPad(step.size, step.padding_mode)
    return CenterCrop(step.size, pad_if_needed=True, fill=conversion.levels(step.fill))


def _random_crop(step: Any, conversion: Conversion) -> Augment:
    fill = conversion.levels(step.fill)
    return RandomCrop(step.size, pad_if_needed=True, fill=fill, padding_mode=step.padding_mode)


def _erasing(step: Any, conversion: Conversion) -> list[Augment]:
    """Several rectangles share the area."""
    erasing = timm_steps.RandomColourErasing if step.rand_color else RandomErasing
    if step.per_pixel or step.rand_color:
        conversion.require_final()
    value: Any = "random" if step.per_pixel else conversion.final_values(0)
    ratio = [math.exp(end) for end in step.log_aspect_ratio]
    counts = [
        [erasing(1, (step.min_area / count, step.max_area / count), ratio, value)] * count
        for count in range(step.min_count, step.max_count + 1)
    ]
    return conversion.maybe(conversion.one_of(counts), step.probability)


def _to_floats(step: Any, conversion: Conversion) -> list[Augment]:
    conversion.require(step, dtype=torch.float32)
    conversion.normalize(0, 1)
    return []


TABLE: Table = {
    "RandomResizedCropAndInterpolation": _resized_crop,
    "ResizeKeepRatio": _keep_ratio,
    "CenterCropOrPad": _centre_crop,
    "RandomCropOrPad": _random_crop,
    "TrimBorder": lambda step, _: timm_steps.TrimBorder(step.border_size),
    "AugmentOp": _operation,
    "RandAugment": _rand_augment,
    "AutoAugment": _auto_augment,
    "RandomErasing": _erasing,
    "MaybeToTensor": to_tensor,
    "MaybePILToTensor": as_it_is,
    "ToTensor": _to_floats,
}
