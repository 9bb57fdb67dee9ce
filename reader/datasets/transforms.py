"""Refuses a `transform` that normalizes twice, clips normalized values or swaps no keypoints.

Other libraries' steps are known by their names, so that none of those libraries is imported. What
the user's own code does to the values is not known.
"""

from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np
import torch

from reader.augment.foreign import package_of
from reader.datasets.tv import ToTVTensors
from reader.datasets.units import Normalize
from reader.format.manifest import Field

_LIBRARIES = {"torchvision", "albumentations", "kornia"}
_IN_ORDER = {"Compose", "Sequential", "RandomApply", "AugmentationSequential", "ImageSequential"}
# These take floats to lie in 0..1, and clip or wrap the others.
_CLIPPING = {
    "AugMix", "AutoAugment", "CLAHE", "ColorJiggle", "ColorJitter", "GaussNoise", "GaussianNoise",
    "HueSaturationValue", "RGBShift", "RandAugment", "RandomAdjustSharpness", "RandomAutocontrast",
    "RandomBrightnessContrast", "RandomEqualize", "RandomGamma", "RandomInvert",
    "RandomPhotometricDistort", "RandomPosterize", "RandomSolarize", "ToPILImage",
    "TrivialAugmentWide",
}  # fmt: skip
_MIRRORS = {"RandomHorizontalFlip", "RandomVerticalFlip"}
_RAW_FIRST = "pass normalize=False, and normalize once, at the end of the transform"


class _Values(Enum):
    SOURCE = "in the source's units"
    FLOAT_LEVELS = "floats from 0 to 255"
    UNIT = "scaled to 0..1"
    LOGS = "logarithms"
    NORMALIZED = "normalized"
    UNKNOWN = "unknown"


def check_transform(transform: Any, fields: Mapping[str, Field], normalize: bool) -> None:
    if transform is None:
        return
    if not callable(transform):
        raise TypeError(f"transform must be callable; {transform!r} may belong in augment=")
    for name, field in fields.items():
        if field.kind == "keypoints" and (mirror := _unswapping_mirror(transform, field)):
            raise ValueError(
                f"transform: {mirror} does not swap the left and right points of {name!r}; "
                f"put reader.{mirror} in augment= instead"
            )
        if field.kind == "image":
            _after(transform, _given(field, normalize), field)


def _given(field: Field, normalize: bool) -> _Values:
    how = field.normalize
    if not (how and normalize):
        return _Values.SOURCE
    if how.method == "log1p":
        return _Values.LOGS
    unit = how.to == (0, 1) and how.method != "zscore"
    if how.method == "standard":
        unit = set(how.mean) == {0} and set(how.std) == {1}
    return _Values.UNIT if unit else _Values.NORMALIZED


def _after(step: Any, values: _Values, field: Field) -> _Values:
    """What an image's values are after a step. Raises if the step expects others."""
    name, parts = _name_of(step), _parts(step)
    if isinstance(step, Normalize):
        if not field.normalize:
            return values
        if values in (_Values.UNIT, _Values.LOGS, _Values.NORMALIZED):
            raise ValueError(
                f"reader.Normalize would normalize twice, as the values are {values.value} "
                f"already; {_RAW_FIRST}, with no ToDtype(scale=True) before it"
            )
        return _Values.UNKNOWN if values is _Values.UNKNOWN else _given(field, True)
    if name in _IN_ORDER or type(step) is torch.nn.Sequential:
        for part in parts:
            values = _after(part, values, field)
        return values
    if name and name != "Lambda" and not parts:
        return _after_known(step, name, values, field)
    if isinstance(step, ToTVTensors):
        return values
    if not parts:
        return _Values.UNKNOWN
    ends = {values, *(_after(part, values, field) for part in parts)}  # of a choice
    return values if len(ends) == 1 else _Values.UNKNOWN


def _after_known(step: Any, name: str, values: _Values, field: Field) -> _Values:
    dtype, scales = getattr(step, "dtype", None), getattr(step, "scale", True)
    converts = name in ("ToDtype", "ConvertImageDtype")
    if isinstance(dtype, dict):
        dtype = next((v for k, v in dtype.items() if getattr(k, "__name__", "") == "Image"), None)
    floats = getattr(dtype, "is_floating_point", None) if converts else None
    clips = (name in _CLIPPING and getattr(step, "clip", True)) or (floats is False and scales)
    if clips and values in (_Values.NORMALIZED, _Values.LOGS, _Values.FLOAT_LEVELS):
        advice = "convert with scale=True" if values is _Values.FLOAT_LEVELS else _RAW_FIRST
        raise ValueError(
            f"transform: {name} clips floats to 0..1, but the values are {values.value}; {advice}"
        )
    if name == "Normalize" and (np.asarray(getattr(step, "mean", 0)) < 0).all():  # which undoes it
        return _Values.UNKNOWN
    if name in ("Normalize", "ToFloat"):
        divides = name == "ToFloat" or (getattr(step, "max_pixel_value", None) or 1) > 1
        if values is _Values.NORMALIZED or (divides and values is _Values.UNIT):
            raise ValueError(
                f"{name} would normalize twice, as the values are {values.value} already; "
                f"leave it out, or {_RAW_FIRST}"
            )
        return _Values.UNIT if name == "ToFloat" else _Values.NORMALIZED
    if floats and values is _Values.SOURCE and field.dtype == "uint8":
        return _Values.UNIT if scales else _Values.FLOAT_LEVELS
    return _Values.UNKNOWN if floats is False or name == "ToPILImage" else values


def _unswapping_mirror(step: Any, field: Field) -> str:
    if field.shape[1] == 1 or field.flip_order == tuple(range(field.shape[1] or 0)):
        return ""
    if _name_of(step) in _MIRRORS:
        return _name_of(step)
    return next(filter(None, (_unswapping_mirror(part, field) for part in _parts(step))), "")


def _name_of(step: Any) -> str:
    """The name of a known library's step, else nothing."""
    return type(step).__name__ if package_of(type(step)) in _LIBRARIES else ""


def _parts(step: Any) -> list[Any]:
    """The steps in a known library's container."""
    if not (_name_of(step) or type(step) is torch.nn.Sequential):
        return []
    return list(getattr(step, "transforms", None) or getattr(step, "_modules", {}).values())
