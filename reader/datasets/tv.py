"""Hands samples to torchvision's `transforms.v2`."""

from typing import Any

from reader.batches.fields import SHEAR
from reader.datasets.units import FieldTransform
from reader.errors import PackError
from reader.format.geometry import GEOMETRY_FIELDS


class ToTVTensors(FieldTransform):
    """A transform that wraps a sample's fields as `tv_tensors`, by their kinds in a pack.

    Keypoints become x and y, with `NAME_visibility` beside them. The fields that `to_original`
    needs are dropped, since torchvision would not keep them true. `pack` is a path, a `Pack` or a
    dataset.
    """

    def __call__(self, sample: dict[str, Any]) -> dict[str, Any]:
        try:
            from torchvision import tv_tensors
        except ImportError:
            raise PackError("ToTVTensors needs torchvision: pip install torchvision") from None
        dropped = (*GEOMETRY_FIELDS[1:], SHEAR)
        result = {name: value for name, value in sample.items() if name not in dropped}
        kinds = {name: field.kind for name, field in self._fields.items() if name in sample}
        sizes = [sample[name].shape[-2:] for name in kinds if self._fields[name].has_pixels]
        size = tuple(min(sizes, key=lambda sides: sides.numel(), default=()))
        for name, kind in kinds.items():
            field = self._fields[name]
            if kind in ("boxes", "keypoints") and not size:
                raise PackError(f"to wrap {name!r}, the sample needs its image too")
            if field.traits.follows or field.is_volume:
                raise PackError(f"torchvision cannot move {name!r} rightly; use steps in augment=")
            if field.traits.blends:
                result[name] = tv_tensors.Image(sample[name])
            elif field.has_pixels or kind == "instance_masks":
                result[name] = tv_tensors.Mask(sample[name])
            elif kind == "boxes":
                result[name] = tv_tensors.BoundingBoxes(
                    sample[name], format="XYXY", canvas_size=size
                )
            elif kind == "keypoints":
                result[name] = tv_tensors.KeyPoints(sample[name][..., :2], canvas_size=size)
                result[f"{name}_visibility"] = sample[name][..., 2]
        return result
