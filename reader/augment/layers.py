"""`Layers`: any number of moves in a row, folded into one resampling of each source picture."""

from functools import cache
from typing import NamedTuple

import numpy as np

from reader.augment.operations import Warp
from reader.augment.plan import where
from reader.augment.window import Window
from reader.format.geometry import boxes_around, determinant, matrix_of
from reader.kernels.records import FILL, UNUSED

Array = np.ndarray
_TINY = 1e-6
_NUDGE = 1e-8  # far above rounding errors, and far below _TINY


class Layers(NamedTuple):
    """(samples, layers, ...) arrays. Later layers are painted over earlier ones.

    `kernels.records.Layer` says what each field means, and `VolumeLayer` for a volume.
    """

    source: Array
    matrix: Array
    flip: Array
    reach: Array
    low: Array
    high: Array
    edges: Array
    fill: Array

    @classmethod
    def of(cls, window: Window, source: Array, channels: int = 1) -> "Layers":
        corner, extent, size, flip = (part[:, None, ::-1] for part in window)
        step, count = extent / size, len(source)
        return cls(
            source[:, None], matrix_of(step, corner), flip, step, corner, corner + extent,
            np.zeros((count, 1, 0, size.shape[-1] + 1)), np.zeros((count, 1, channels)),
        )  # fmt: skip

    def take(self, samples: Array | slice) -> "Layers":
        return Layers(*(part[samples] for part in self))

    @property
    def upright(self) -> Array:
        """Which layers are neither turned nor sheared, and have no slanted edge."""
        slanted = (self.edges[..., 0] * self.edges[..., 1]).any(axis=-1)
        return ~(
            slanted | self.matrix[..., 0, 1].astype(bool) | self.matrix[..., 1, 0].astype(bool)
        )

    @property
    def averaging(self) -> Array:
        """Which layers are shrunk with antialiasing."""
        return np.maximum(self.reach[..., 0], self.reach[..., 1]) >= 1 + _TINY

    @property
    def unblended(self) -> Array:
        """Which layers take each pixel as it is."""
        return moves_whole_pixels(self.matrix) & ~self.averaging

    def covering(self, size: Array) -> Array:
        """Which layers lie on every pixel of a picture of `size`."""
        slopes, last = self.edges[..., :2], size[:, None, None, ::-1] - 0.5
        least = np.minimum(slopes * 0.5, slopes * last).sum(axis=-1) + self.edges[..., 2]
        return (least >= 0).all(axis=-1)

    def after(self, warp: Warp) -> "Layers":
        """With one more move. What that uncovers is left without a layer."""
        back, size = inverse(warp.matrix)[:, None], warp.before[:, None, ::-1]
        matrix, low, high, edges = self.matrix, self.low, self.high, self.edges
        if self.flip.any():
            matrix = matrix @ matrix_of(1 - 2 * self.flip, self.flip * size)
        if (blends := ~moves_whole_pixels(back[:, 0])).any():  # it sees only the picture so far
            first, last = boxes_around(np.concatenate([0 * size, size], axis=-1), matrix)
            low = where(blends, np.maximum(low, first), low)
            high = where(blends, np.minimum(high, last), high)
        if warp.fill is not None:
            axes = size.shape[-1]
            sides = np.empty((*edges.shape[:2], 2 * axes, axes + 1))
            sides[:] = _sides(axes)
            sides[:, :, axes:, -1] += size
            edges = np.concatenate([edges, sides], axis=2)
        matrix, reach = matrix @ back, self.reach
        # A centre that falls between two pixels takes the later one, however it is computed.
        matrix[..., :-1, -1] += _NUDGE * blends[:, None, None]
        if warp.antialiased:
            reach = where(warp.on, np.hypot(matrix[..., :2, 0], matrix[..., :2, 1]), reach)
        flip = np.zeros_like(self.flip)
        return Layers(self.source, matrix, flip, reach, low, high, edges @ back, self.fill)

    def within(self, size: Array) -> "Layers":
        """With `low` and `high` drawn in to what a picture of `size` can read."""
        size = size[:, None, ::-1]
        first, last = boxes_around(np.concatenate([0 * size, size], axis=-1), self.matrix)
        margin = np.maximum(self.reach, 1) + 1
        return self._replace(
            low=np.clip(first - margin, self.low, self.high),
            high=np.clip(last + margin, self.low, self.high),
        )

    def over(self, colour: Array, on: Array) -> "Layers":
        """With a layer of one colour underneath, for the samples that are on."""
        under = Layers(*(np.zeros_like(part[:, :1]) for part in self))
        under.source[:, 0], under.fill[:] = np.where(on, FILL, UNUSED), colour
        return Layers(*(np.concatenate(parts, axis=1) for parts in zip(under, self, strict=True)))

    def unless(self, on: Array, other: "Layers") -> "Layers":
        """With `other`'s layers for the samples that are on."""
        count, edges = np.maximum(self.edges.shape[1:3], other.edges.shape[1:3]).tolist()
        pairs = zip(other._grown(count, edges), self._grown(count, edges), strict=True)
        return Layers(*(where(on, theirs, ours) for theirs, ours in pairs))

    def _grown(self, count: int, edges: int) -> "Layers":
        """With unused layers, and edges that every point lies within."""
        samples, have, sides, numbers = self.edges.shape
        if (have, sides) == (count, edges):
            return self
        grown = Layers(*(np.zeros((samples, count, *part.shape[2:]), part.dtype) for part in self))
        grown = grown._replace(edges=np.zeros((samples, count, edges, numbers)))
        grown.source[:] = UNUSED
        for new, old in zip(grown, self, strict=True):
            new[tuple(map(slice, old.shape))] = old
        return grown


@cache
def _sides(axes: int) -> Array:
    """A picture's sides as a x + b y + c >= 0, before its size is added to the far ones.

    A point on a side belongs to the pixel after it.
    """
    near = np.column_stack([np.eye(axes), np.full(axes, _TINY)])
    return np.concatenate([near, -near])


def inverse(matrix: Array) -> Array:
    """Of a move for each sample. It is exact for those that move whole pixels."""
    if matrix.shape[-1] > 3:
        return np.linalg.inv(matrix)
    (a, b, x), (c, d, y) = matrix[:, :2].transpose(1, 2, 0)
    back = np.zeros((len(matrix), 9))
    back[:, :6] = (np.array([d, -b, b * y - d * x, -c, a, c * x - a * y]) / determinant(matrix)).T
    back[:, 8] = 1
    return back.reshape(-1, 3, 3)


def moves_whole_pixels(matrix: Array) -> Array:
    """Which moves take every pixel centre to another: shifts, flips and quarter turns."""
    rows = matrix[..., :-1, :]
    whole, tolerance = np.rint(rows), (*[1e-9] * rows.shape[-2], _TINY)
    one_each = (np.abs(whole[..., :-1]).sum(axis=-1) == 1).all(axis=-1)
    return one_each & (np.abs(rows - whole) < tolerance).all(axis=(-2, -1))
