"""The large fields of a batch before they are written: what to read, and the shape to give it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from reader.batches.passes import Passes
from reader.batches.rows import Rows
from reader.format.manifest import Field

Array = np.ndarray


class Stored(NamedTuple):
    """Pictures in a pack, under the name `stored_as`."""

    rows: Rows
    stored_as: str

    @property
    def extents(self) -> Array:
        return self.rows.extents(self.stored_as)

    @property
    def sizes(self) -> Array:
        return self.extents[:, 2:]


@dataclass
class Pictures:
    """A pixel field: an image, a class mask, a flow or a depth map."""

    field: Field
    source: Stored | list[Array]  # or contiguous (H, W, C) arrays
    passes: Passes
    dtype: str  # as returned, unless the loader asks for another
    stacked: bool
    gray: bool = False  # only its first channel is returned

    @property
    def channels(self) -> int:
        return 1 if self.gray else self.field.channels

    @property
    def shapes(self) -> Array:
        return self.shapes_of(slice(None))

    def shapes_of(self, samples: slice) -> Array:
        """Their shapes as returned: (C, H, W) or (C, D, H, W), and for a mask without C."""
        sizes = self.passes.size[samples]
        shapes = np.empty((len(sizes), 1 + sizes.shape[1]), np.int64)
        shapes[:, 0], shapes[:, 1:] = self.channels, sizes
        return shapes if self.field.has_channels else shapes[:, 1:]


@dataclass
class InstanceMasks:
    """An instance mask field. `shapes` is (N, H, W) for each sample."""

    field: Field
    masks: Array  # `Mask` records
    shapes: Array
    alive: object  # what they point to
    dtype = "uint8"
    stacked = False


class Parts(NamedTuple):
    """One field of a batch whose samples come from several datasets, and each one's places."""

    parts: list[Any]  # all Pictures, or all InstanceMasks
    places: list[Any]

    @classmethod
    def of(cls, value: "Parts | Pictures | InstanceMasks") -> "Parts":
        return value if isinstance(value, Parts) else cls([value], [slice(None)])

    @property
    def shapes(self) -> Array:
        if len(self.parts) == 1:
            return self.parts[0].shapes
        shapes = np.concatenate([part.shapes for part in self.parts])
        return shapes[np.concatenate(self.places).argsort()]

    def stacks(self, shapes: Array) -> bool:
        declared = all(part.stacked for part in self.parts)
        return declared and (len(self.parts) == 1 or bool((shapes == shapes[0]).all()))


UNWRITTEN = Pictures, InstanceMasks, Parts


class Layout(NamedTuple):
    """What the `Loader`'s arguments ask of pictures."""

    dtype: str | None = None
    channels_last: bool = False
    pad: int | None = None

    def dtype_of(self, part: Pictures | InstanceMasks) -> str:
        return self.dtype if self.dtype and part.field.kind == "image" else part.dtype

    def padded(self, shapes: Array, field: Field) -> Array:
        """Shapes whose sides are one multiple of `pad`, at the field's own scale."""
        if not self.pad:
            return shapes
        sides, ratio = 2 + field.is_volume, np.array(1 if field.is_volume else field.ratio or 1)
        multiple = self.pad * np.where(ratio % 1, 1, ratio).astype(np.int64)
        padded = shapes.copy()
        padded[:, -sides:] = -(-shapes[:, -sides:].max(axis=0) // multiple) * multiple
        return padded
