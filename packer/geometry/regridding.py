"""Moves the voxels of a volume onto another grid: exactly if it can, else in one resampling."""

from collections.abc import Sequence

import numpy as np

from packer.geometry.grids import is_exact

_TIE = 2e-4  # voxels; more than the rounding of a file's affine moves a point
_ALIGNED = 1e-5


def regridded(
    volume: np.ndarray, matrix: np.ndarray, size: Sequence[int], nearest: bool, fill: float,
    depths: Sequence[float] = (),
) -> np.ndarray:  # fmt: skip
    """(*size, C) from (D, H, W, C). It may be a view.

    `matrix` takes a voxel of the result to one of `volume`. If the slices are unevenly spaced, it
    takes it to an even grid, on which slice n has the index `depths[n]`.
    """
    if depths:
        return _from_uneven(volume, matrix, size, nearest, fill, depths)
    if is_exact(matrix):
        return _rearranged(volume, matrix.astype(np.int64), size, fill)
    return _resampled(np.ascontiguousarray(volume), matrix, size, nearest, fill)


def _rearranged(
    volume: np.ndarray, matrix: np.ndarray, size: Sequence[int], fill: float
) -> np.ndarray:
    sources = np.abs(matrix[:3, :3]).argmax(axis=0)
    volume, taken, put = volume.transpose(*sources, 3), [], []
    for axis, source in enumerate(sources):
        start, side = matrix[source, 3], volume.shape[axis]
        if matrix[source, axis] < 0:
            volume, start = np.flip(volume, axis), side - 1 - start
        low, high = np.clip([start, start + size[axis]], 0, side)
        taken.append(slice(low, high))
        put.append(slice(max(low - start, 0), max(high - start, 0)))
    part = volume[tuple(taken)]
    if part.shape[:3] == tuple(size):
        return part
    result = np.full((*size, volume.shape[3]), fill, volume.dtype)
    result[tuple(put)] = part
    return result


def _resampled(
    volume: np.ndarray, matrix: np.ndarray, size: Sequence[int], nearest: bool, fill: float
) -> np.ndarray:
    from reader.kernels.volumes import resampled  # a build that resamples nothing loads no Numba

    if nearest:
        # Halving a spacing puts every point midway between two voxels. The later one along the
        # result's axis is taken, however the file was stored.
        steps = np.where(np.abs(matrix[:3, :3]) > _ALIGNED, np.sign(matrix[:3, :3]), 0)
        matrix = matrix.copy()
        matrix[:3, 3] += _TIE * steps.sum(axis=1) * (np.abs(steps).sum(axis=1) == 1)
    return resampled(volume, matrix, tuple(size), nearest, fill)


def _from_uneven(
    volume: np.ndarray, matrix: np.ndarray, size: Sequence[int], nearest: bool, fill: float,
    depths: Sequence[float],
) -> np.ndarray:  # fmt: skip
    """A plane at a time, each from the two slices that it truly lies between."""
    (across,) = np.nonzero(np.abs(matrix[0, :3]) > _ALIGNED)
    if len(across) != 1:  # no plane of the result is parallel to the slices
        even_size = (round(depths[-1]) + 1, *volume.shape[1:3])
        even = _from_uneven(volume, np.eye(4), even_size, nearest, fill, depths)
        return regridded(even, matrix, size, nearest, fill)
    axis, count = int(across[0]), len(depths)
    known = [depths[0] - 1, *depths, depths[-1] + 1], range(-1, count + 1)
    result = np.empty((*size, volume.shape[3]), volume.dtype)
    one = [1 if at == axis else side for at, side in enumerate(size)]
    for number, plane in enumerate(np.split(result, size[axis], axis)):
        moved = matrix.copy()
        moved[:, 3] += number * matrix[:, axis]
        moved[0, 3] = np.interp(moved[0, 3], *known)
        plane[...] = _resampled(volume, moved, one, nearest, fill)
    return result
