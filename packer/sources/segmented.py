"""Slices of a segmentation, as the `volumes` and `pairs` sources hand them to the build."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from packer.formats.interface import Segmentation
from packer.sources.source import SourcePicture

BACKGROUND = "background"  # the name of class 0
EMPTY = -1  # the frame of a slice that a segmentation leaves out


class Segmented(SourcePicture, frozen=True, kw_only=True):
    """A slice of a segmentation, with the class index of each of the file's segments."""

    indices: tuple[int, ...]  # 0 leaves a segment out
    least: float = 0  # in a field of fractions: the stored value from which a voxel counts
    by_name: bool = True  # else its field goes by numbers, as one of plain label volumes does

    @property
    def identity(self) -> tuple[object, ...]:
        return *super().identity, self.indices, self.least

    @property
    def segmentation(self) -> Segmentation:
        assert self.header.segmentation
        return self.header.segmentation

    def names_of(self, index: int) -> list[str]:
        segments = zip(self.segmentation.segments, self.indices, strict=True)
        return [segment.name for segment, its in segments if its == index]


class Part(NamedTuple):
    """The slices of one file that a slice of a scan passes through."""

    file: Segmented
    frames: tuple[int, ...]
    matrix: np.ndarray  # (4, 4), from the scan's (0, row, column, 1) to an index into those
    depths: tuple[float, ...] = ()  # see `Stack`


class MaskSlice(Segmented, frozen=True, kw_only=True):
    """What a case's segmentations hold at one slice of its scan. As a picture, the first file."""

    parts: Sequence[Part]

    @classmethod
    def of(cls, picture: Segmented, parts: Sequence[Part]) -> "MaskSlice":
        return cls(**structs.asdict(picture), parts=parts)

    @property
    def identity(self) -> tuple[object, ...]:
        return (
            self.header.size,
            self.orientation,
            [
                (
                    part.file.identity,
                    part.frames,
                    (part.matrix.round(9) + 0.0).tolist(),
                    part.depths,
                )
                for part in self.parts
            ],
        )
