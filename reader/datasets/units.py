"""Between what a model sees and the source's own units and pixels."""

import os
from collections.abc import Mapping
from typing import Any

import torch

from reader.batches.collation import Sample
from reader.errors import PackError
from reader.format.manifest import Field
from reader.format.normalization import denormalized, normalized, scaling_of
from reader.store.pack import Pack


def fields_of(pack: Any) -> dict[str, Field]:
    """The fields of a pack, given as a path, a `Pack` or a dataset."""
    return (
        Pack(pack) if isinstance(pack, str | os.PathLike) else getattr(pack, "pack", pack)
    ).fields


class Normalize:
    """A transform that applies a pack's normalization to a sample or batch read without it.

    Images must be in the source's units still: 0..255 for 8-bit pictures, in any dtype.
    """

    def __init__(self, pack: Any) -> None:
        self._fields = {name: field for name, field in fields_of(pack).items() if field.normalize}

    def __call__(self, sample: dict[str, Any]) -> dict[str, Any]:
        result = sample.copy() if isinstance(sample, Sample) else dict(sample)
        for name, field in self._fields.items():
            if name in sample:
                values = sample[name].as_subclass(torch.Tensor).to(torch.float32, copy=True)
                result[name] = normalized(values, *_constants(values, name, field, sample))
        return result


def denormalize(
    x: torch.Tensor, name: str, field: Field, sample: Mapping[str, Any] | None
) -> torch.Tensor:
    result: torch.Tensor = denormalized(x.float(), *_constants(x, name, field, sample))
    return result


def _constants(
    x: torch.Tensor, name: str, field: Field, sample: Mapping[str, Any] | None
) -> tuple[torch.Tensor, bool]:
    if field.kind != "image":
        raise PackError(f"{name!r} is not an image field, so it has no normalization")
    ends = []
    if field.normalize and field.normalize.method == "minmax":
        keys = [f"{name}_min", f"{name}_max"]
        if sample is None or not sample.keys() >= set(keys):
            raise PackError(f"{name!r} is scaled per sample: pass a sample that has {keys}")
        ends = [torch.as_tensor(sample[key]).cpu().numpy() for key in keys]
    scaling = scaling_of(field, *ends)
    constants = torch.from_numpy(scaling.constants).to(x.device)
    return (constants[0] if x.ndim < 4 and len(constants) == 1 else constants), scaling.log


def to_original(boxes: torch.Tensor, sample: Mapping[str, Any]) -> torch.Tensor:
    """(N, 4) xyxy boxes in a sample's pixels, as boxes in the source image's.

    This undoes the build's resize and every crop and flip. It clips nothing.
    """
    if not sample.keys() >= {"resize_scale", "resize_offset"}:
        raise PackError("to_original needs a sample with resize_scale and resize_offset")
    boxes = boxes if isinstance(boxes, torch.Tensor) else torch.tensor(boxes)
    scale, offset = (
        torch.tensor(sample[key].tolist(), device=boxes.device)
        for key in ("resize_scale", "resize_offset")
    )
    if scale.ndim != 1:
        raise PackError("to_original takes one sample, not a batch; see reader.unbatch")
    first, second = (boxes[..., :2] - offset) / scale, (boxes[..., 2:] - offset) / scale
    return torch.cat([first.minimum(second), first.maximum(second)], dim=-1)
