"""Warns of a `transform` that normalizes twice, clips normalized values or swaps no keypoints.

Other libraries' steps are known by their names, so that none of those libraries is imported.
"""

import inspect
import warnings
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import partial
from typing import Any

import numpy as np
import torch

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
_DEPTH = 8
_RAW_FIRST = "pass normalize=False, and normalize once, at the end of the transform"


class _Values(Enum):
    SOURCE = "in the source's units"
    FLOAT_LEVELS = "floats from 0 to 255"
    UNIT = "scaled to 0..1"
    LOGS = "logarithms"
    NORMALIZED = "normalized"
    UNKNOWN = "unknown"


class _Mistake(Exception):
    pass


def check_transform(transform: Any, fields: Mapping[str, Field], normalize: bool) -> None:
    if transform is None:
        return
    if not callable(transform):
        raise TypeError(f"transform must be callable; {transform!r} may belong in augment=")
    if normalize and isinstance(transform, Normalize):
        raise ValueError("this would normalize twice; pass normalize=False with Normalize")
    for name, field in fields.items():
        if field.kind == "keypoints" and (mirror := _unswapping_mirror(transform, field)):
            warnings.warn(
                f"transform: {mirror} does not swap the left and right points of {name!r}; "
                f"put reader.{mirror} in augment= instead",
                stacklevel=3,
            )
    for name, field in fields.items():
        try:
            if field.kind == "image":
                _after(transform, _given(field, normalize), field, _DEPTH)
        except _Mistake as mistake:
            warnings.warn(f"transform, on {name!r}: {mistake}", stacklevel=3)
            break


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


def _after(step: Any, values: _Values, field: Field, depth: int) -> _Values:
    """What an image's values are after a step. Raises if the step expects others."""
    name, parts = _name_of(step), _parts(step) if depth else []
    if isinstance(step, Normalize):
        if not field.normalize:
            return values
        if values in (_Values.UNIT, _Values.LOGS, _Values.NORMALIZED):
            raise _Mistake(
                f"reader.Normalize would normalize twice, as the values are {values.value} "
                f"already; {_RAW_FIRST}, with no ToDtype(scale=True) before it"
            )
        return _Values.UNKNOWN if values is _Values.UNKNOWN else _given(field, True)
    if name in _IN_ORDER or type(step) is torch.nn.Sequential:
        for part in parts:
            values = _after(part, values, field, depth - 1)
        return values
    if name and name != "Lambda" and not parts:
        return _after_known(step, name, values, field)
    if isinstance(step, ToTVTensors):
        return values
    # A choice, or a user's own code: its parts may run in any order, or not at all.
    if any(_undoes(part) for part in (step, *parts)):
        return _Values.UNKNOWN
    ends = {values, *(_after(part, values, field, depth - 1) for part in parts)}
    kept = len(ends) == 1 and (name not in ("", "Lambda") or values is _Values.NORMALIZED)
    return values if kept else _Values.UNKNOWN


def _after_known(step: Any, name: str, values: _Values, field: Field) -> _Values:
    dtype, scales = getattr(step, "dtype", None), getattr(step, "scale", True)
    converts = name in ("ToDtype", "ConvertImageDtype")
    if isinstance(dtype, dict):
        dtype = next((v for k, v in dtype.items() if getattr(k, "__name__", "") == "Image"), None)
    floats = getattr(dtype, "is_floating_point", None) if converts else None
    clips = (name in _CLIPPING and getattr(step, "clip", True)) or (floats is False and scales)
    if clips and values in (_Values.NORMALIZED, _Values.LOGS, _Values.FLOAT_LEVELS):
        mend = "convert with scale=True" if values is _Values.FLOAT_LEVELS else _RAW_FIRST
        raise _Mistake(f"{name} clips floats to 0..1, but the values are {values.value}; {mend}")
    if _undoes(step):
        return _Values.UNKNOWN
    if name in ("Normalize", "ToFloat"):
        divides = name == "ToFloat" or (getattr(step, "max_pixel_value", None) or 1) > 1
        if values is _Values.NORMALIZED or (divides and values is _Values.UNIT):
            raise _Mistake(
                f"{name} would normalize twice, as the values are {values.value} already; "
                f"leave it out, or {_RAW_FIRST}"
            )
        return _Values.UNIT if name == "ToFloat" else _Values.NORMALIZED
    if floats and values is _Values.SOURCE and field.dtype == "uint8":
        return _Values.UNIT if scales else _Values.FLOAT_LEVELS
    return _Values.UNKNOWN if floats is False or name == "ToPILImage" else values


def _undoes(step: Any) -> bool:
    """Whether it seems to take normalized values back. Negative means are the usual way."""
    if _name_of(step) == "Normalize":
        return bool((np.asarray(getattr(step, "mean", 0)) < 0).all())
    code = getattr(step, "__code__", None)
    names = [getattr(step, "__name__", type(step).__name__), *(code.co_names if code else ())]
    return any(word in name.lower() for name in names for word in ("denorm", "unnorm"))


def _unswapping_mirror(step: Any, field: Field, depth: int = _DEPTH) -> str:
    if field.shape[1] == 1 or field.flip_order == tuple(range(field.shape[1] or 0)):
        return ""
    if _name_of(step) in _MIRRORS:
        return _name_of(step)
    parts = _parts(step) if depth and _name_of(step) else []  # a user's code may swap them itself
    return next(filter(None, (_unswapping_mirror(part, field, depth - 1) for part in parts)), "")


def _name_of(step: Any) -> str:
    """The name of a known library's step, else nothing."""
    kind = type(step)
    return kind.__name__ if kind.__module__.partition(".")[0] in _LIBRARIES else ""


def _parts(step: Any) -> list[Any]:
    """The callables that a step holds, or that a function refers to."""
    held: Any
    if _name_of(step):
        held = [getattr(step, key, None) for key in ("transforms", "lambd", "_modules")]
        held = [next(filter(None, held), None)]
    elif isinstance(step, partial):
        held = [step.func, *step.args, *step.keywords.values()]
    elif inspect.isfunction(step):
        held = [*_closed_over(step), *map(step.__globals__.get, step.__code__.co_names)]
        held += step.__defaults__ or ()
    else:
        held = getattr(step, "__dict__", {}).values()
    groups = (v.values() if isinstance(v, dict) else v if _is_list(v) else [v] for v in held)
    return [v for group in groups if len(group) < 100 for v in group if _is_step(v)]


def _closed_over(function: Any) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not assigned yet
            continue


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | torch.nn.ModuleList)


def _is_step(value: Any) -> bool:
    return callable(value) and not isinstance(value, type)
