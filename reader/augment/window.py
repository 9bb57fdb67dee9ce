"""`Window`: the crops and flips with which a plan starts, joined into one."""

from typing import NamedTuple

import numpy as np

from reader.format.geometry import matrix_of


class Window(NamedTuple):
    """For each sample: a part of its picture, scaled to `size`, then flipped. All are y, x.

    A volume's are z, y, x, and (B, 3).

    Released seeds depend on this arithmetic to its last bit, which settles ties between pixels.
    """

    corner: np.ndarray  # (B, 2) float64, stored pixels
    extent: np.ndarray  # (B, 2) float64, stored pixels
    size: np.ndarray  # (B, 2) int64
    flip: np.ndarray  # (B, 2) bool

    @classmethod
    def whole(cls, sizes: np.ndarray) -> "Window":
        return cls(np.zeros(sizes.shape), sizes.astype(float), sizes, np.zeros(sizes.shape, bool))

    def crop(self, corner: np.ndarray, extent: np.ndarray, size: np.ndarray) -> "Window":
        """Go on to take a part of the result, and scale it to `size`."""
        step = self.extent / self.size
        corner = np.where(self.flip, self.size - corner - extent, corner)
        return Window(self.corner + corner * step, extent * step, size, self.flip)

    def scaled(self, ratio: np.ndarray) -> "Window":
        """The same move for a pair member that is `ratio` times as large."""
        size = scaled_size(self.size, ratio)
        return Window(self.corner * ratio, self.extent * ratio, size, self.flip)

    @property
    def matrix(self) -> np.ndarray:
        """From stored pixels to the result's."""
        scale = self.size / self.extent
        offset = -self.corner * scale
        scale = np.where(self.flip, -scale, scale)
        offset = np.where(self.flip, self.size - offset, offset)
        return matrix_of(scale[:, ::-1], offset[:, ::-1])


def scaled_size(size: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    return np.maximum(np.rint(size * ratio), 1).astype(np.int64)
