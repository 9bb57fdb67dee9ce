"""A model's outputs, in the forms in which a pack gives its annotations."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from packer.commands.look.scene import Sample

Array = np.ndarray


def has_word(name: object, *words: str) -> bool:
    return not set(re.split("[^a-z]+", str(name).lower())).isdisjoint(words)


def without_mask_channel(sample: Sample) -> Sample:
    """Mask R-CNN gives (N, 1, H, W). Beside a clip or a volume, four axes mean something else."""
    deep = {name: value for name, value in sample.items() if getattr(value, "ndim", 0) == 4}
    if not all("masks" in str(name) and value.shape[1] == 1 for name, value in deep.items()):
        return sample
    return {**sample, **{name: value[:, 0] for name, value in deep.items()}}


def decided(masks: Sequence[Array]) -> list[Array]:
    """Indices as they are, chances from a half, and logits from 0."""
    if all(mask.dtype.kind in "iu" for mask in masks):
        return list(masks)
    if all(_is_whole(mask) and mask.min(initial=0) >= 0 for mask in masks):
        return [mask.astype(np.int32 if mask.max(initial=0) > 255 else np.uint8) for mask in masks]
    chances = not any((mask < 0).any() or (mask > 1).any() for mask in masks)
    return [(mask > (0.5 if chances else 0)).view(np.uint8) for mask in masks]


def as_annotations(name: str, values: list[Any], instances: bool, tensors: bool) -> list[Any]:
    """One key of all samples, with each choice between classes made.

    `instances` says whether the samples have boxes, or other signs of instances.
    """
    if not all(isinstance(value, Array) and value.dtype.kind in "biuf" for value in values):
        return values
    like = max(values, key=lambda value: value.size)
    values = [v if v.size or v.ndim == like.ndim else like[:0] for v in values]
    if len({value.ndim for value in values}) > 1:
        return values
    floats = like.dtype.kind == "f"
    if name == "labels" and instances and floats:
        if like.ndim == 2 and like.shape[1]:
            return [value.argmax(axis=1) for value in values]
        if like.ndim == 1 and all(map(_is_whole, values)):
            return [value.astype(np.int64) for value in values]
    if like.ndim == 3 and all(value.size for value in values):
        axis = 0 if tensors or like.shape[0] < like.shape[2] else 2
        many = floats and like.shape[axis] > 4 and has_word(name, "label", "seg", "segmentation")
        soft = "masks" in name and not instances and floats and not all(map(_is_whole, values))
        if like.shape[axis] == 1 and (has_word(name, "mask", "logits") or soft):
            return decided([value.squeeze(axis) for value in values])
        if (floats and has_word(name, "mask", "logits")) or many or soft:
            return [value.argmax(axis=axis) for value in values]
    return values


def _is_whole(values: Array) -> bool:
    return values.dtype.kind != "f" or bool(
        (np.isfinite(values) & (values == values.round())).all()
    )
