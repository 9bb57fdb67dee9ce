"""`Plan`: what the steps of `augment` have drawn for one batch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from reader.augment.operations import Blur, Colour, Mix, Operation, Recolour, Sharpen, Tile, Warp
from reader.augment.window import Window
from reader.format.geometry import matrix_of

Array = np.ndarray
LARGEST = 1e6  # a step's sizes and factors, beyond which the arithmetic would overflow
_LONGEST = 1 << 24  # pixels along a side
# For the samples that are on: from (B, tries) shares in 0..1 to labelled stored pixels, else NaN.
FindLabelled = Callable[[Array, Array], Array]

# Between a voxel's index (d, h, w) and its centre (x, y, z).
_FROM_VOXEL = np.array([[0, 0, 1, 0.5], [0, 1, 0, 0.5], [1, 0, 0, 0.5], [0, 0, 0, 1]])
_TO_VOXEL = np.linalg.inv(_FROM_VOXEL)


class Plan:
    """A `window` of each stored picture, and then `operations`. Steps add to it in turn.

    A step draws for all samples, and counts only for those that are `on`.
    """

    def __init__(
        self, sizes: Array, find_labelled: FindLabelled, view: str | None = None,
        affine: Array | None = None, sampled: bool = False,
    ) -> None:  # fmt: skip
        self.stored_sizes = self.sizes = sizes  # (B, 2 or 3): as stored, and after the steps so far
        self._stored_affine = affine  # of volumes
        self.view, self.find_labelled = view, find_labelled
        self.sampled = sampled  # a sampler of the user's may have ordered the batch
        self.window: Window | None = None
        self.operations: list[Operation] = []
        self.on = np.ones(len(sizes), bool)
        self._only_crops = True  # so far, whichever samples the other steps fell on

    def __len__(self) -> int:
        return len(self.sizes)

    @contextmanager
    def only(self, chosen: Array) -> Iterator[None]:
        """Steps that draw meanwhile count only for the chosen samples."""
        outer, self.on, self._only_crops = self.on, self.on & chosen, False
        yield
        self.on = outer

    def add(self, operation: Operation) -> None:
        on, self._only_crops = self.on & operation.on, False
        if not np.count_nonzero(on):
            return
        operation, last = (
            operation._replace(on=on),
            self.operations[-1] if self.operations else None,
        )
        if isinstance(operation, Mix) and isinstance(last, Mix) and not (on & last.on).any():
            # Two branches of a choice: neither may take a partner that the other has mixed.
            merged = (where(on, new, old) for new, old in zip(operation, last, strict=True))
            self.operations[-1] = Mix(*merged)
        else:
            self.operations.append(operation)
        if isinstance(operation, Warp | Tile):
            self.sizes = operation.size
            if not 0 < self.sizes.min() <= self.sizes.max() <= _LONGEST:
                raise ValueError(f"the steps make a picture with a side over {_LONGEST:,} pixels")

    def sized(self, size: Any) -> Array:
        """`size` for the samples that are on, and their present size for the others.

        A volume that is given only a height and a width keeps its depth.
        """
        sizes, given = self.sizes.astype(np.int64), np.shape(size)[-1]
        np.copyto(sizes[:, -given:], size, "unsafe", self.on[:, None])
        return sizes

    def warp(
        self, matrix: Array, size: Any, fill: Colour | None = None,
        antialiased: bool = False, exact: bool = False,
    ) -> None:  # fmt: skip
        axes = self.sizes.shape[1]
        matrix = where(
            self.on, lifted(matrix) if matrix.shape[1] == axes else matrix, np.eye(axes + 1)
        )
        self.add(Warp(self.on, matrix, self.sizes, self.sized(size), fill, antialiased, exact))

    def resize(self, size: Any) -> None:
        self.warp(matrix_of((size / self.sizes)[:, ::-1]), size, antialiased=True)

    def crop(self, corner: Array, extent: Any, size: Any = None) -> None:
        """Take a part that lies within the picture, given as y, x. Then scale it to any `size`."""
        corner, extent = where(self.on, corner, 0), self.sized(extent)
        if not self._only_crops:
            self.warp(matrix_of(offset=-corner[:, ::-1]), extent)
            if size:
                self.resize(size)
        else:
            self.sizes = self.sized(size) if size else extent
            self.window = self._window().crop(corner, extent, self.sizes)

    def flip(self, flips: Array) -> None:
        """Mirror the axes of `sizes`. It goes ahead of colour changes, to join the move before."""
        flips, at = flips & self.on[:, None], len(self.operations)
        while at and isinstance(self.operations[at - 1], Recolour | Blur | Sharpen):
            at -= 1
        if not at:
            self.window = (window := self._window())._replace(flip=window.flip ^ flips)
        elif flips.any():
            matrix = matrix_of(1 - 2 * flips[:, ::-1], (flips * self.sizes)[:, ::-1])
            self.operations.insert(at, Warp(flips.any(axis=1), matrix, self.sizes, self.sizes))

    def _window(self) -> Window:
        return self.window or Window.whole(self.stored_sizes)

    @property
    def matrix(self) -> Array:
        """From each sample's own stored pixels to its present ones."""
        return whole_move(self._window(), self.operations)

    @property
    def affine(self) -> Array | None:
        """Of volumes: from each sample's present voxel (d, h, w, 1) to millimetres."""
        if self._stored_affine is None:
            return None
        return self._stored_affine @ _TO_VOXEL @ np.linalg.inv(self.matrix) @ _FROM_VOXEL

    def undistorted(self, matrix: Array) -> Array:
        """A turn about the origin that is rigid in millimetres, though voxels are no cubes."""
        if (affine := self.affine) is None:
            return matrix
        spacing = np.linalg.norm(affine[:, :3, 2::-1], axis=1)[:, : matrix.shape[1] - 1]
        return matrix_of(1 / spacing) @ matrix @ matrix_of(spacing)

    @property
    def mixes(self) -> list[Tile | Mix]:
        """The operations that bring in other samples."""
        return [operation for operation in self.operations if isinstance(operation, Tile | Mix)]


def mirrorings(window: Window | None, operations: list[Operation]) -> Iterator[Array | bool]:
    """Which samples are mirrored before each `Tile` or `Mix`, since the last one; then at the end.

    Two flips are no mirror.
    """
    mirrored = np.logical_xor.reduce(window.flip, axis=1) if window else False
    for operation in operations:
        if isinstance(operation, Warp):
            mirrored = mirrored ^ (np.linalg.det(operation.matrix) < 0)
        elif isinstance(operation, Tile | Mix):
            yield mirrored
            mirrored = False
    yield mirrored


def whole_move(window: Window, operations: list[Operation]) -> Array:
    """From each sample's own stored pixels to those after the window and the operations."""
    matrix = window.matrix
    for operation in operations:
        if isinstance(operation, Warp):
            matrix = operation.matrix @ matrix
        elif isinstance(operation, Tile):
            matrix = matrix_of(offset=where(operation.on, operation.corners[:, 0], 0)) @ matrix
    return matrix


def lifted(matrix: Array, axes: tuple[int, int] = (0, 1)) -> Array:
    """(B, 3, 3) moves in a plane as moves of a volume, along those two of its axes x, y, z."""
    whole, at = np.tile(np.eye(4), (len(matrix), 1, 1)), np.array([*axes, 3])
    whole[:, at[:, None], at] = matrix
    return whole


def where(on: Array, chosen: Array, other: Array | float) -> Array:
    """For each sample, its row of `chosen` if it is on, else that of `other`."""
    return np.where(on.reshape(-1, *[1] * (chosen.ndim - 1)), chosen, other)
