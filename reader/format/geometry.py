"""Where boxes and keypoints go when a picture moves. The build and `augment` share this.

A move is a (..., 3, 3) matrix that takes a point (x, y, 1) to its new place. A size is (h, w).
In a volume, the matrix is (..., 4, 4), a point (x, y, z, 1) and a size (d, h, w).
"""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from reader.format.manifest import Field

GEOMETRY_FIELDS = ("original_size", "valid_size", "resize_scale", "resize_offset")


def matrix_of(scale: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> np.ndarray:
    """The move `point * scale + offset`. One of them has a last axis of x, y or x, y, z."""
    *shape, axes = np.broadcast(scale, offset).shape
    matrix, side = np.zeros((*shape, (axes + 1) ** 2)), axes + 1
    matrix[..., : -1 : side + 1], matrix[..., axes:-1:side], matrix[..., -1] = scale, offset, 1
    return matrix.reshape(*shape, side, side)


def determinant(matrix: np.ndarray) -> np.ndarray:
    return matrix[..., 0, 0] * matrix[..., 1, 1] - matrix[..., 0, 1] * matrix[..., 1, 0]


def move_points(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """(..., K, 2) points, or (..., K, 3)."""
    *steps, offset = (matrix[..., None, :-1, column] for column in range(matrix.shape[-1]))
    return reduce(np.add, (points[..., n : n + 1] * step for n, step in enumerate(steps))) + offset


def boxes_around(boxes: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest x, y of the moved corners of (..., 4) xyxy boxes. Or x, y, z."""
    linear, offset, axes = matrix[..., :-1, :-1], matrix[..., :-1, -1], matrix.shape[-1] - 1
    first, second = linear * boxes[..., None, :axes], linear * boxes[..., None, axes:]
    low, high = np.minimum(first, second), np.maximum(first, second)
    return _across(low) + offset, _across(high) + offset


def _across(terms: np.ndarray) -> np.ndarray:
    """The sum along the last axis, which is too short for NumPy's own to be quick."""
    return reduce(np.add, (terms[..., n] for n in range(terms.shape[-1])))


def move_boxes(
    boxes: np.ndarray, matrix: np.ndarray, size: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(N, 4) xyxy boxes moved and clipped to `size`, and which still have an area."""
    low, high = (
        np.minimum(np.maximum(corner, 0), size[..., ::-1]).astype(np.float32)
        for corner in boxes_around(boxes, matrix)
    )
    return np.concatenate([low, high], axis=1), (high > low).all(axis=1)


def _move_keypoints(
    keypoints: np.ndarray, field: Field, matrix: np.ndarray, size: np.ndarray | None
) -> np.ndarray:
    moved, points = keypoints.astype(np.float32), move_points(keypoints, matrix)
    moved[..., :2] = points
    hidden = keypoints[..., 2] <= 0
    if size is not None:
        hidden |= ((points < 0) | (points > size[..., None, ::-1])).any(axis=-1)
    moved[hidden] = 0
    if not field.flip_order:
        return moved
    return np.where(determinant(matrix)[..., None, None] < 0, moved[:, field.flip_order], moved)


def move_instances(
    values: dict[str, Any], fields: Mapping[str, Field], matrix: np.ndarray, size: np.ndarray,
    crops: bool = True,
) -> dict[str, np.ndarray]:  # fmt: skip
    """Replace the boxes and keypoints among `values` by their moved selves.

    Keypoints that are unlabelled become 0, 0, 0, as do those outside `size` if the move `crops`.
    A mirror swaps left and right ones. Returns, for each box field, which boxes have an area left.
    """
    kept = {}
    for name, field in fields.items():
        if field.kind == "boxes" and name in values:
            values[name], kept[name] = move_boxes(np.reshape(values[name], (-1, 4)), matrix, size)
        elif field.kind == "keypoints" and len(values.get(name, ())):
            points = np.asarray(values[name])
            values[name] = _move_keypoints(points, field, matrix, size if crops else None)
    return kept
