"""Gives finished tensors the `Layout` that the kernels give while they write."""

from typing import Any

import numpy as np
import torch

from reader.batches.pictures import Layout
from reader.format.manifest import Field
from reader.ragged import Ragged


def shapes_of(value: Any) -> np.ndarray:
    if isinstance(value, Ragged):
        return value.shapes
    return np.tile(np.array(value.shape[1:], np.int64), (len(value), 1))


def arranged(value: Any, field: Field, layout: Layout) -> Any:
    """A stacked or `Ragged` field of pixels or of instance masks."""
    image = field.kind == "image"
    if image and layout.dtype:
        value = value.to(getattr(torch, layout.dtype))
    if layout.pad:
        shapes = layout.padded(shapes_of(value), field)
        if (shapes == shapes_of(value)).all():  # as after a transform that resizes
            padded = Ragged(value.values if isinstance(value, Ragged) else value.flatten(), shapes)
        else:
            padded = _padded(value, shapes, field.fill)
        value = padded.values.view(-1, *shapes[0]) if field.has_pixels else padded
    if isinstance(value, Ragged):
        return value
    last = (
        {4: torch.channels_last, 5: torch.channels_last_3d}
        if image and layout.channels_last
        else {}
    )
    return value.contiguous(memory_format=last.get(value.ndim, torch.contiguous_format))


def _padded(value: Any, shapes: np.ndarray, fill: float) -> Ragged:
    size = (int(shapes.prod(axis=1).sum()),)
    padded = Ragged(torch.full(size, fill, dtype=value.dtype, device=value.device), shapes)
    for room, sample in zip(padded, value, strict=True):
        room[tuple(map(slice, sample.shape))] = sample
    return padded
