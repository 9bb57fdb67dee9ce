"""Where boxes and keypoints go when a picture moves. The build and `augment` share this."""

from typing import NamedTuple

import numpy as np

GEOMETRY_FIELDS = ("original_size", "valid_size", "resize_scale", "resize_offset")


class Warp(NamedTuple):
    """For each sample: a window of its picture, scaled to `size`, then flipped. All are y, x."""

    corner: np.ndarray  # (B, 2) float64, stored pixels
    extent: np.ndarray  # (B, 2) float64, stored pixels
    size: np.ndarray  # (B, 2) int64
    flip: np.ndarray  # (B, 2) bool

    @classmethod
    def identity(cls, sizes: np.ndarray) -> "Warp":
        return cls(np.zeros(sizes.shape), sizes.astype(float), sizes, np.zeros(sizes.shape, bool))

    def crop(self, corner: np.ndarray, extent: np.ndarray, size: np.ndarray) -> "Warp":
        """Go on to take a window of the result, and scale it to `size`."""
        step = self.extent / self.size
        corner = np.where(self.flip, self.size - corner - extent, corner)
        size = np.ascontiguousarray(np.broadcast_to(size, self.size.shape), np.int64).copy()
        return Warp(self.corner + corner * step, extent * step, size, self.flip)

    def scaled(self, ratio: np.ndarray) -> "Warp":
        """The same move for a pair member that is `ratio` times as large."""
        size = np.maximum(np.rint(self.size * ratio), 1).astype(np.int64)
        return Warp(self.corner * ratio, self.extent * ratio, size, self.flip)

    def take(self, samples: np.ndarray | slice) -> "Warp":
        return Warp(*(part[samples] for part in self))

    def affine(self) -> tuple[np.ndarray, np.ndarray]:
        """(B, 2) scale and offset as x, y: new = stored * scale + offset."""
        scale = self.size / self.extent
        offset = -self.corner * scale
        scale = np.where(self.flip, -scale, scale)
        offset = np.where(self.flip, self.size - offset, offset)
        return scale[:, ::-1], offset[:, ::-1]


def move_boxes(
    boxes: np.ndarray, scale: np.ndarray, offset: np.ndarray, size: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(N, 4) xyxy boxes moved and clipped to `size` (h, w), and which still have an area.

    The other arguments have shape (2,) or (N, 2).
    """
    first, second = boxes[:, :2] * scale + offset, boxes[:, 2:] * scale + offset
    limit = size[..., ::-1]
    low = np.minimum(np.maximum(np.minimum(first, second), 0), limit).astype(np.float32)
    high = np.minimum(np.maximum(np.maximum(first, second), 0), limit).astype(np.float32)
    return np.concatenate([low, high], axis=1), (high > low).all(axis=1)


def move_keypoints(
    keypoints: np.ndarray, scale: np.ndarray, offset: np.ndarray, size: np.ndarray | None
) -> np.ndarray:
    """(N, K, 3) keypoints moved. Unlabelled ones, and those outside `size`, become 0, 0, 0."""
    moved = keypoints.astype(np.float32)
    points = keypoints[..., :2] * scale[..., None, :] + offset[..., None, :]
    moved[..., :2] = points
    hidden = keypoints[..., 2] <= 0
    if size is not None:
        hidden |= ((points < 0) | (points > size[..., None, ::-1])).any(axis=-1)
    moved[hidden] = 0
    return moved


def valid_size(
    original: np.ndarray, scale: np.ndarray, offset: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """(B, 2) height and width of the part of the result that is picture and not padding."""
    whole = np.concatenate([np.zeros(original.shape), original[:, ::-1]], axis=1)
    box = np.rint(move_boxes(whole, scale, offset, size)[0]).astype(np.int64)
    return np.ascontiguousarray((box[:, 2:] - box[:, :2])[:, ::-1])
