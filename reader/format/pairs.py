"""How the members of a pair lie on one another. The build and `augment` share this."""

import numpy as np
from numpy.typing import ArrayLike


def covered_size(size: ArrayLike, grid: ArrayLike) -> np.ndarray:
    """The part of a member, from its top left, that the grid shows. All are (..., 2) sizes.

    If `size // k == grid` on both axes for one whole k, the grid was made by dividing by k and
    rounding down, and shows `k * grid`. Any other member is the whole picture at another scale.
    """
    size, grid = np.asarray(size), np.asarray(grid)
    factor = np.maximum((size // grid).min(axis=-1, keepdims=True), 1)
    return np.where((size // factor == grid).all(axis=-1, keepdims=True), factor * grid, size)
