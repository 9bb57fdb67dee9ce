"""Instance masks as row-major runs, made from polygons and RLE with no dense mask between.

pycocotools counts down the columns; the reader fills rows. A mask changes along a row exactly
where it differs from its copy shifted by one column, and that difference is cheap to take on runs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from packer.placement import Placement, Size
from reader import resample


class Polygons(NamedTuple):
    rings: list[np.ndarray]  # each (points, 2) as x, y; finite, and of three points or more


class Rle(NamedTuple):
    counts: np.ndarray  # column-major, starting with zeros; they sum to the picture's pixels


Shape = Polygons | Rle | np.ndarray | None  # an array is a dense (H, W) mask; None is empty


def counts_of(compressed: bytes) -> np.ndarray:
    """Run lengths from COCO's compressed text. Raises ValueError if it is not such text.

    Each number is five bits a character, low bits first; bit 6 says that more follow, and the last
    character's bit 5 is the sign. From the fourth on, it is a difference to the one before last.
    """
    codes = np.frombuffer(compressed, np.uint8).astype(np.int64) - 48
    if not codes.size or codes.min() < 0 or codes.max() > 63 or codes[-1] & 32:
        raise ValueError("its counts are not COCO's compressed text")
    last = np.flatnonzero(codes < 32)
    lengths = np.diff(last, prepend=-1)
    if lengths.max() > 8:
        raise ValueError("a run is too long")
    counts = (codes[last] ^ 16) - 16
    for back in range(1, lengths.max()):
        longer = lengths > back
        counts[longer] = counts[longer] << 5 | codes[last[longer] - back] & 31
    counts[1::2], counts[2::2] = counts[1::2].cumsum(), counts[2::2].cumsum()
    return counts


def rasterized(rings: Sequence[np.ndarray], size: Size) -> np.ndarray:
    """Column-major run lengths of the rings' union, as pycocotools draws them."""
    parts = coco_mask.frPyObjects([ring.ravel() for ring in rings], *size)
    return counts_of((parts[0] if len(parts) == 1 else coco_mask.merge(parts))["counts"])


def dense(shape: Shape, size: Size) -> np.ndarray:
    if shape is None or isinstance(shape, np.ndarray):
        return np.zeros(size, bool) if shape is None else shape != 0
    counts = shape.counts if isinstance(shape, Rle) else rasterized(shape.rings, size)
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(size[::-1]).T


def runs_of(shapes: Sequence[Shape], placement: Placement) -> list[np.ndarray]:
    """Each shape, given in the source's pixels, as runs over the stored picture."""
    return [_runs(_edges(shape, placement), placement) for shape in shapes]


def _edges(shape: Shape, placement: Placement) -> tuple[np.ndarray, np.ndarray]:
    """Every y, x of the scaled picture at which a row changes, x running up to its width."""
    height, width = placement.scaled
    if shape is None:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    if isinstance(shape, Polygons):
        scale = placement.scale
        counts = rasterized([ring * scale for ring in shape.rings], placement.scaled)
    elif isinstance(shape, Rle) and placement.scaled == placement.original:
        counts = shape.counts
    else:
        mask = dense(shape, placement.original)
        mask = resample.resize(mask[..., None], placement.scaled, "nearest")[..., 0]
        y, x = np.divmod(
            np.flatnonzero(np.diff(mask, axis=1, prepend=False, append=False)), width + 1
        )
        return y, x
    changes = counts.cumsum()[: len(counts) // 2 * 2]
    differs = np.sort(np.concatenate([changes, changes + height]), kind="stable")
    starts, lengths = differs[::2], differs[1::2] - differs[::2]
    ends = lengths.cumsum()
    positions = np.repeat(starts - ends + lengths, lengths) + np.arange(lengths.sum())
    x, y = np.divmod(positions, height)
    return y, x


def _runs(edges: tuple[np.ndarray, np.ndarray], placement: Placement) -> np.ndarray:
    (y, x), (height, width) = edges, placement.size
    if placement.crops:
        y, x = y - placement.corner[0], (x - placement.corner[1]).clip(0, width)
        inside = (y >= 0) & (y < height)
        y, x = y[inside], x[inside]
    changes, times = np.unique(y * width + x, return_counts=True)
    changes = changes[(times % 2 == 1) & (changes < height * width)]
    return np.diff(changes, prepend=0, append=height * width).astype(np.uint32)
