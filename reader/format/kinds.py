"""The kinds of field: a class for each, listed in `KINDS`."""

import math
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from reader.format.manifest import Field


class Kind:
    """Numbers in a column of the table. The other kinds say how they differ."""

    version = 1  # of the format
    has_pixels = False
    on_picture = False  # it describes places in the images, and moves with them

    # The rest concerns pixels.
    holds = "values"  # as messages call them
    has_channels = False  # its last stored axis counts channels
    channels: int | None = None  # if all fields of the kind have as many
    takes_volumes = False
    dense = False  # each pixel is a measurement, which is unknown where it is NaN
    zero_is_unknown = False
    fill: float = 0  # where it has no source pixel
    blends = False  # it is interpolated; otherwise the nearest pixel is taken
    # How a move changes its values: as vectors (x, y), or as lengths along the rows
    follows: Literal["vectors", "width"] | None = None
    stereo = False  # it relates two images that lie left and right of each other
    never_normalized: str | None = None  # the reason
    keys: tuple[str, ...] = ()  # those of a recipe that go with some kinds only

    def fits(self, field: "Field") -> bool:
        """Whether a field of this kind can have that shape, dtype and storage."""
        return field.storage == "column" and all(field.shape[1:]) and field.shape[:1] != (0,)


class ArrayKind(Kind):
    def fits(self, field: "Field") -> bool:
        if field.storage == "flat":
            return len(field.shape) > 0 and not field.per_instance
        return super().fits(field)


class TextKind(Kind):
    def fits(self, field: "Field") -> bool:
        return field.storage == "column" and field.shape in ((), (None,))


class _PerInstance(Kind):
    on_picture = True
    dtype = "float32"

    def fits(self, field: "Field") -> bool:
        return field.storage == "column" and field.per_instance and field.dtype == self.dtype


class InstanceMasksKind(_PerInstance):
    dtype = "uint8"

    def fits(self, field: "Field") -> bool:
        return super().fits(field) and len(field.shape) == 3


class BoxesKind(_PerInstance):
    def fits(self, field: "Field") -> bool:
        return super().fits(field) and field.shape == (None, 4)


class KeypointsKind(_PerInstance):
    def fits(self, field: "Field") -> bool:
        points = field.shape[1] if len(field.shape) == 3 and field.shape[2] == 3 else 0
        order = sorted(field.flip_order)
        swaps = not order or (len(order) == points and order == list(range(len(order))))
        return bool(super().fits(field) and points and swaps)


class _Pictured(Kind):
    has_pixels = True
    has_channels = True

    def fits(self, field: "Field") -> bool:
        volumes = self.takes_volumes and field.codec.takes_volumes
        return (
            (len(field.sides) == 2 or (field.is_volume and volumes))
            and field.storage not in ("column", "flat")
            and field.dtype != "bool"
            and not field.per_instance
            and 0 < field.channels <= 4096
            and not field.codec.needs(field.dtype, field.channels)
            and (not self.follows or ("float" in field.dtype and field.channels == self.channels))
        )


class ImageKind(_Pictured):
    takes_volumes = True
    blends = True


class MaskKind(_Pictured):
    on_picture = True
    holds = "class indices"
    has_channels = False
    takes_volumes = True
    fill = 255
    never_normalized = "a mask holds class indices"
    keys = ("map", "threshold", "colors", "classes")


class DenseKind(_Pictured):
    """What the kinds share that measure something at each pixel."""

    on_picture = True
    dense = True
    channels = 1


class FlowKind(DenseKind):
    version = 2
    channels = 2
    fill = math.nan
    blends = True
    follows = "vectors"
    never_normalized = "a flow is in pixels"
    keys = ("steps_per_pixel", "all_valid")


class DepthKind(DenseKind):
    version = 2
    holds = "depths"
    zero_is_unknown = True


class DisparityKind(DenseKind):
    version = 3
    zero_is_unknown = True
    follows = "width"
    stereo = True
    never_normalized = "a disparity scales with its picture"
    keys = ("steps_per_pixel",)


KINDS: dict[str, Kind] = {
    "image": ImageKind(),
    "mask": MaskKind(),
    "flow": FlowKind(),
    "depth": DepthKind(),
    "disparity": DisparityKind(),
    "instance_masks": InstanceMasksKind(),
    "boxes": BoxesKind(),
    "keypoints": KeypointsKind(),
    "label": Kind(),
    "text": TextKind(),
    "array": ArrayKind(),
}
