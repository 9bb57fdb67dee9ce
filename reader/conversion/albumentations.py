"""The table for albumentations: its containers and scales here, and its other steps beside it."""

import copy
from typing import Any

import numpy as np

from reader.augment.step import Augment
from reader.conversion.albumentations_colours import COLOURS
from reader.conversion.albumentations_moves import FLIPS, MOVES
from reader.conversion.conversion import Conversion, Entry, Table


def _by_chance(entry: Entry) -> Entry:
    """Every step of albumentations happens with its probability `p`."""

    def chanced(step: Any, conversion: Conversion) -> list[Augment]:
        before, ours = conversion.scale, entry(step, conversion)
        if step.p < 1 and conversion.scale != before:
            conversion.refuse("leaves the scale of the values to chance; give it p=1")
        return conversion.maybe(ours if isinstance(ours, list) else [ours], step.p)

    return chanced


def _forced(step: Any, conversion: Conversion) -> list[Augment]:
    """A step that is chosen happens whatever its `p`."""
    if type(step).__name__ != "OneOrOther":  # whose `p` chooses
        step = copy.copy(step)
        step.p = 1
    return conversion.branch([step])


def _compose(step: Any, conversion: Conversion) -> list[Augment]:
    if conversion.has("boxes") and (boxes := step.processors.get("bboxes")):
        if boxes.params.format != "pascal_voc":
            conversion.refuse(
                f"has boxes as {boxes.params.format!r}, but a pack gives x1, y1, x2, y2 in pixels, "
                "whatever its source had; write format='pascal_voc'"
            )
        conversion.require(boxes.params, max_accept_ratio=None)
        if any(
            getattr(boxes.params, f"min_{key}") for key in ("area", "visibility", "width", "height")
        ):
            conversion.refuse(
                "has limits in bbox_params, which have no equal here; leave them out, and write "
                "augment=[pipeline, reader.CleanInstances(min_size, min_visible)]"
            )
    if conversion.has("keypoints") and (points := step.processors.get("keypoints")):
        conversion.require(points.params, format="xy")
    return conversion.steps(step.transforms)


def _one_of(step: Any, conversion: Conversion) -> list[Augment]:
    branches = [_forced(part, conversion) for part in step.transforms]
    return conversion.one_of(branches, step.transforms_ps)


def _one_or_other(step: Any, conversion: Conversion) -> list[Augment]:
    branches = [_forced(step.transforms[end], conversion) for end in (0, -1)]
    return conversion.one_of(branches, [step.p, 1 - step.p])


def _normalize(step: Any, conversion: Conversion) -> list[Augment]:
    conversion.require(step, normalization="standard")
    conversion.normalize(*(np.multiply(v, step.max_pixel_value) for v in (step.mean, step.std)))
    return []


def _to_float(step: Any, conversion: Conversion) -> list[Augment]:
    """It leaves floats as they are."""
    dtypes = {field.dtype for field in conversion.images}
    if conversion.floats or dtypes <= {"float32", "float64"}:
        conversion.normalize(0, 1)
    elif len(dtypes) == 1 and (step.max_value or dtypes <= {"uint8", "uint16"}):
        conversion.normalize(0, step.max_value or conversion.white)
    else:
        conversion.refuse("needs pictures of one dtype, and a max_value unless they have a white")
    return []


def _to_tensor(_: Any, conversion: Conversion) -> list[Augment]:
    conversion.keep_dtype()
    return []


_OTHERS: dict[str, Entry] = {
    "Compose": _compose,
    "Normalize": _normalize,
    "OneOf": _one_of,
    "Sequential": lambda step, conversion: conversion.steps(step.transforms),
    "ToFloat": _to_float,
    "ToTensorV2": _to_tensor,
}
TABLE: Table = {
    **{name: _by_chance(entry) for name, entry in (MOVES | COLOURS | _OTHERS).items()},
    **FLIPS,
    "OneOrOther": _one_or_other,
}
