"""`to_original`: from a sample's pixels back to those of its source picture."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from reader.batches.fields import SHEAR
from reader.errors import PackError

Tensor = torch.Tensor


def to_original(
    boxes: Tensor, sample: Mapping[str, Any], *, flip_order: Sequence[int] = (), fill: float = 0
) -> Tensor:
    """`boxes`, keypoints or masks in the pixels of `sample`, as they lie in the source picture.

    This undoes the build's resize and every move of `augment`, and clips nothing. The last axis
    tells them apart: 4 is xyxy boxes, 2 or 3 is keypoints, and anything else is masks of the
    sample's own size, as is any bool or uint8 tensor. Give the field's `flip_order` to undo a
    mirror's swap of left and right keypoints. Masks get `fill` where the sample does not show the
    source.
    """
    if "original_affine" in sample:
        raise PackError("to_original takes pictures; for a volume, use packer.save_volume")
    if not sample.keys() >= {"resize_scale", "resize_offset"}:
        raise PackError("to_original needs resize_scale and resize_offset; add them to fields=")
    if np.ndim(sample["resize_scale"]) != 1:
        raise PackError("to_original takes one sample, not a batch; see reader.unbatch")
    values = boxes if isinstance(boxes, Tensor) else torch.tensor(boxes)
    scale, offset, shear = (
        torch.tensor(sample[key].tolist() if key in sample else [0.0, 0.0], device=values.device)
        for key in ("resize_scale", "resize_offset", SHEAR)
    )
    if scale.isnan().any():
        raise PackError("this sample joins several pictures or is distorted, so it cannot go back")
    determinant = scale.prod() - shear.prod()

    def back(points: Tensor) -> Tensor:
        points = points - offset
        if not shear.any():
            return points / scale
        return (points * scale.flip(0) - points.flip(-1) * shear) / determinant

    masks = values.dtype in (torch.bool, torch.uint8) and values.ndim > 1
    if values.shape[-1] == 4 and not masks:
        corners = back(values[..., [[0, 1], [2, 1], [0, 3], [2, 3]]])
        return torch.cat([corners.amin(-2), corners.amax(-2)], dim=-1)
    if values.shape[-1] in (2, 3) and not masks:
        points = torch.cat([back(values[..., :2]), values[..., 2:]], dim=-1)
        points = points.where((values[..., 2:] > 0).all(-1, keepdim=True), 0)
        return points[..., list(flip_order), :] if len(flip_order) and determinant < 0 else points
    _check_masks(values, sample)
    y, x = (torch.arange(n, device=values.device) + 0.5 for n in sample["original_size"].tolist())
    column = (x * scale[0] + y[:, None] * shear[0] + offset[0]).floor().long()
    row = (y[:, None] * scale[1] + x * shear[1] + offset[1]).floor().long()
    height, width = values.shape[-2:]
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    return values[..., row.clamp(0, height - 1), column.clamp(0, width - 1)].masked_fill(
        ~inside, fill
    )


def _check_masks(masks: Tensor, sample: Mapping[str, Any]) -> None:
    """Masks must have the size of the sample's smallest picture, to which its geometry refers."""
    sizes = [
        tuple(value.shape[-2:])
        for value in sample.values()
        if isinstance(value, Tensor)
        and (value.ndim == 3 or (value.ndim == 2 and value.dtype == torch.int64))
        and (value.shape[-1] != 3 or not value.is_floating_point())  # not keypoints
    ]
    if "original_size" not in sample or not sizes:
        raise PackError("to_original of masks needs a sample with its picture and original_size")
    if tuple(masks.shape[-2:]) != (size := min(sizes, key=math.prod)):
        raise PackError(
            f"to_original takes boxes (N, 4), keypoints (N, K, 2 or 3) or masks of the sample's "
            f"size {size}, not {tuple(masks.shape)}; cut scores off boxes, and resize masks first"
        )
