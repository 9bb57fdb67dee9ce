"""One field of one case, as the `volumes` source hands it to the build."""

import os
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct, structs

from packer.formats.interface import Header
from packer.geometry.grids import Grid
from packer.sources.source import SourcePicture


class Stack(Struct, frozen=True):
    """The slices of one file, or of one DICOM series, in order."""

    name: str
    slices: Sequence[SourcePicture]
    grid: Grid
    depths: tuple[float, ...] = ()  # if unevenly spaced: each slice's index on `grid`
    placed: bool = True  # its files say where it lies
    has_spacing: bool = True

    @property
    def channels(self) -> int:
        return self.slices[0].header.channels

    @property
    def files(self) -> list[SourcePicture]:
        """An empty segmentation has no frame at all."""
        return [picture for picture in self.slices if picture.frame == 0] or [self.slices[0]]


class Volume(SourcePicture, frozen=True, kw_only=True):
    """Stacks that give its channels, and the grid to store them on. As a picture, the first."""

    stacks: Sequence[Stack]
    grid: Grid

    @classmethod
    def of(cls, stacks: Sequence[Stack], grid: Grid) -> "Volume":
        first = stacks[0].slices[0]
        header = structs.replace(first.header, channels=sum(stack.channels for stack in stacks))
        return cls(first.content, stacks[0].name, header, stacks=stacks, grid=grid)

    def with_header(self, change: Callable[[Header], Header]) -> "Volume":
        stacks = [
            structs.replace(stack, slices=[one.with_header(change) for one in stack.slices])
            for stack in self.stacks
        ]
        return Volume.of(stacks, self.grid)

    @property
    def location(self) -> str:
        file = super().location
        return file if self.name == self.stacks[0].slices[0].name else os.path.dirname(file)

    @property
    def files(self) -> list[SourcePicture]:
        return [file for stack in self.stacks for file in stack.files]

    @property
    def identity(self) -> tuple[object, ...]:
        """With the files' names, since the findings in a receipt hold them."""
        return self.grid.size, [
            (
                [(picture.name, picture.identity) for picture in stack.slices],
                np.round(self.grid.matrix_to(stack.grid), 9).tolist(),
                stack.depths,
            )
            for stack in self.stacks
        ]


def volumes_in(pictures: Sequence[SourcePicture]) -> Sequence[Volume]:
    """A field's pictures if they are volumes, or else nothing."""
    return pictures if pictures and isinstance(pictures[0], Volume) else ()  # type: ignore[return-value]


def files_of(pictures: Sequence[SourcePicture]) -> Sequence[SourcePicture]:
    """Pictures whose headers are those of a field's files."""
    return [file for volume in volumes_in(pictures) for file in volume.files] or pictures
