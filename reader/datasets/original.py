"""`to_original`: from a sample's pixels back to those of its source picture."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from reader.batches.fields import SHEAR
from reader.errors import PackError
from reader.pickles import public

Tensor = torch.Tensor


@public
def to_original(
    boxes: Tensor, sample: Mapping[str, Any], *, flip_order: Sequence[int] = (), fill: float = 0
) -> Tensor:
    """Boxes, keypoints or masks in a sample's pixels, as they lie in the source picture.

    This undoes the build's resize and every move of `augment`, and clips nothing. The last axis
    tells them apart: 4 is xyxy boxes, 2 or 3 is keypoints, and anything else is (..., H, W) masks,
    as is any bool or uint8 tensor. Give the field's `flip_order` to undo a mirror's swap of left
    and right keypoints. Masks get `fill` where the sample does not show the source.
    """
    if not sample.keys() >= {"resize_scale", "resize_offset"}:
        raise PackError("to_original needs a sample with resize_scale and resize_offset")
    values = boxes if isinstance(boxes, Tensor) else torch.tensor(boxes)
    scale, offset, shear = (
        torch.tensor(sample[key].tolist() if key in sample else [0.0, 0.0], device=values.device)
        for key in ("resize_scale", "resize_offset", SHEAR)
    )
    if scale.ndim != 1:
        raise PackError("to_original takes one sample, not a batch; see reader.unbatch")
    if scale.isnan().any():
        raise PackError("this sample joins several pictures, so it has no one original")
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
    if "original_size" not in sample or values.ndim < 2:
        raise PackError("to_original takes boxes, keypoints, or masks with original_size at hand")
    y, x = (torch.arange(n, device=values.device) + 0.5 for n in sample["original_size"].tolist())
    column = (x * scale[0] + y[:, None] * shear[0] + offset[0]).floor().long()
    row = (y[:, None] * scale[1] + x * shear[1] + offset[1]).floor().long()
    height, width = values.shape[-2:]
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    return values[..., row.clamp(0, height - 1), column.clamp(0, width - 1)].masked_fill(
        ~inside, fill
    )
