"""Where the voxels of a volume lie, and the grids that `orientation` and `spacing` make of that."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_LETTERS = ("LR", "PA", "IS")  # where RAS's x, y and z point: against the axis, then along it
_NOISE = 0.02  # voxels by which two grids may differ and count as one, as files round numbers
_PROBES = 24  # points along each axis, to measure an overlap


class Grid(NamedTuple):
    size: tuple[int, ...]  # D, H, W
    affine: np.ndarray  # (4, 4), from a voxel's (d, h, w, 1) to RAS mm; centres are whole numbers

    @classmethod
    def unplaced(cls, size: Sequence[int], spacing: Sequence[float] = (1, 1, 1)) -> "Grid":
        """For voxels that lie nowhere: W along x, H along y and D along z, as NIfTI counts."""
        return cls(tuple(size), np.diag([*spacing, 1.0])[[2, 1, 0, 3]])

    @property
    def spacing(self) -> np.ndarray:
        lengths: np.ndarray = np.linalg.norm(self.affine[:3, :3], axis=0)
        return lengths

    @property
    def orientation(self) -> str:
        """The directions that D, H and W are nearest to, such as SPL."""
        cosines = self.affine[:3, :3] / self.spacing
        nearest = max(
            itertools.permutations(range(3)), key=lambda axes: np.abs(cosines[axes, range(3)]).sum()
        )
        return "".join(_LETTERS[x][int(cosines[x, axis] > 0)] for axis, x in enumerate(nearest))

    def oriented(self, orientation: str) -> "Grid":
        """The same voxels, with the axes permuted and flipped."""
        letters, matrix, size = self.orientation, np.diag([0.0, 0, 0, 1]), []
        for axis, letter in enumerate(orientation):
            pair = next(pair for pair in _LETTERS if letter in pair)
            source = next(at for at in range(3) if letters[at] in pair)
            size.append(self.size[source])
            matrix[source, [axis, 3]] = (1, 0) if letters[source] == letter else (-1, size[-1] - 1)
        return Grid(tuple(size), self.affine @ matrix)

    def spaced(self, spacing: Sequence[float]) -> "Grid":
        """About the same box around the same centre. Each grid holds the other's voxel centres."""
        old, steps = np.array(self.size), np.array(spacing) / self.spacing
        new = np.maximum(np.rint(old / steps), (old - 1) // steps + 1)
        matrix = np.diag([*steps, 1.0])
        matrix[:3, 3] = ((old - 1) - (new - 1) * steps) / 2
        return Grid(tuple(map(int, new)), self.affine @ matrix)

    def matrix_to(self, other: "Grid") -> np.ndarray:
        """(4, 4), from our voxel indices to the other's. Whole numbers if they all but are."""
        matrix = np.linalg.solve(other.affine, self.affine)
        whole = np.rint(matrix) + 0.0  # without -0, which a stamp would tell from 0
        off = np.abs((matrix - whole) @ corners(self.size)).max(axis=1, keepdims=True)
        return np.where(off <= _NOISE, whole, matrix)

    def share_inside(self, other: "Grid") -> float:
        """Roughly, how much of this grid's box lies in the other's."""
        axes = [(np.arange(_PROBES) + 0.5) * side / _PROBES - 0.5 for side in self.size]
        points = np.stack([*np.meshgrid(*axes), np.ones([_PROBES] * 3)]).reshape(4, -1)
        return float(inside(self.matrix_to(other) @ points, other.size).mean())


def corners(size: Sequence[int]) -> np.ndarray:
    """(4, 8): the indices of the corner voxels, each with a 1."""
    return np.array(list(itertools.product(*[(0, side - 1) for side in size], [1])), float).T


def inside(points: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Which of (4, N) indices lie in a voxel."""
    within = (points[:3] >= -0.5) & (points[:3] <= np.array(size)[:, None] - 0.5)
    return np.asarray(within.all(axis=0))


def is_exact(matrix: np.ndarray) -> bool:
    """Whether a matrix only permutes, flips and shifts by whole voxels."""
    steps = np.abs(matrix[:3, :3])
    permutes = (steps.sum(axis=0) == 1).all() and (steps.sum(axis=1) == 1).all()
    return bool(permutes and (matrix == np.rint(matrix)).all())
