"""Instance masks as row-major runs, made from polygons and RLE with no dense mask between.

pycocotools counts down the columns; the reader fills rows. A mask changes along a row exactly
where it differs from its copy shifted by one column, and that difference is cheap to take on runs.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from packer.geometry.placement import Placement, Size
from reader.format import resample


class Polygons(NamedTuple):
    rings: list[np.ndarray]  # each (points, 2) as x, y; finite, and of three points or more


class Rle(NamedTuple):
    counts: np.ndarray  # column-major, starting with zeros; they sum to the picture's pixels


Shape = Polygons | Rle | np.ndarray | None  # an array is a dense (H, W) mask; None is empty


def counts_of(texts: Sequence[bytes]) -> list[np.ndarray]:
    """Run lengths from COCO's compressed texts. Raises ValueError if one is not such a text.

    Each number is five bits a character, low bits first; bit 6 says that more follow, and the last
    character's bit 5 is the sign. From the fourth on, it is a difference to the one before last.
    """
    codes = np.frombuffer(b"".join(texts), np.uint8) - np.uint8(48)
    if not all(text and 48 <= text[-1] < 80 for text in texts) or codes.max() > 63:
        raise ValueError("its counts are not COCO's compressed text")
    last = (codes < 32).nonzero()[0]
    numbers = (codes[last].astype(np.int64) ^ 16) - 16
    longer = np.arange(len(last))
    for back in range(1, 9):
        longer = longer[codes[last[longer] - back] >= 32]
        if not longer.size:
            break
        numbers[longer] = numbers[longer] << 5 | codes[last[longer] - back] & 31
    else:
        raise ValueError("a run is too long")
    ends = last.searchsorted(list(accumulate(map(len, texts), initial=0))).tolist()
    found = [numbers[start:stop] for start, stop in pairwise(ends)]
    for counts in found:
        counts[1::2], counts[2::2] = counts[1::2].cumsum(), counts[2::2].cumsum()
    return found


def _drawn(rings: Sequence[np.ndarray], size: Size) -> bytes:
    """The rings' union as compressed text, exactly as pycocotools draws it."""
    parts = coco_mask.frPyObjects([ring.ravel() for ring in rings], *size)
    return (parts[0] if len(parts) == 1 else coco_mask.merge(parts))["counts"]


def dense(shape: Shape, size: Size) -> np.ndarray:
    if shape is None or isinstance(shape, np.ndarray):
        return np.zeros(size, bool) if shape is None else shape != 0
    counts = shape.counts if isinstance(shape, Rle) else counts_of([_drawn(shape.rings, size)])[0]
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(size[::-1]).T


def bounds(shape: Shape, size: Size) -> list[float] | None:
    """The box around a mask, or None if it is empty."""
    if isinstance(shape, Polygons):
        points = shape.rings[0] if len(shape.rings) == 1 else np.concatenate(shape.rings)
        x, y = points.T.tolist()
        return [min(x), min(y), max(x), max(y)]
    if shape is None:
        return None
    mask = dense(shape, size)
    x, y = (np.flatnonzero(mask.any(axis=axis)).tolist() for axis in (0, 1))
    return [x[0], y[0], x[-1] + 1, y[-1] + 1] if x else None


def bounds_inside(rings: Sequence[np.ndarray], size: Size) -> list[float] | None:
    """The box around the part of a polygon that lies in the picture, or None if no part does.

    That part's corners are the polygon's, where its edges cross the picture's, and the picture's.
    """
    whole, found = np.array(size[::-1], float), []
    for start in rings:
        end = np.roll(start, -1, axis=0)
        found.append(start)
        for axis, edge in [(0, 0), (0, whole[0]), (1, 0), (1, whole[1])]:
            crosses = (start[:, axis] < edge) != (end[:, axis] < edge)
            first, step = start[crosses], (end - start)[crosses]
            crossings = first + step * ((edge - first[:, axis]) / step[:, axis])[:, None]
            crossings[:, axis] = edge
            found.append(crossings)
            if axis == 1:  # a corner is inside if the ring passes an odd number of times before it
                inside = [[x, edge] for x in (0, whole[0]) if (crossings[:, 0] < x).sum() % 2]
                found.append(np.reshape(inside, (-1, 2)))
    points = np.concatenate(found)
    points = points[((points >= 0) & (points <= whole)).all(axis=1)]
    return [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()] if len(points) else None


def runs_of(shapes: Sequence[Shape], placement: Placement) -> list[np.ndarray]:
    """Each shape, given in the source's pixels, as runs over the stored picture.

    A sample's masks are handled side by side as one wide picture, an empty column after each.
    """
    if not len(shapes):
        return []
    height, width = placement.scaled
    changes = np.concatenate([
        counts[: len(counts) // 2 * 2].cumsum() + number * height * (width + 1)
        for number, counts in enumerate(_scaled_counts(shapes, placement))
    ])  # fmt: skip
    differs = np.sort(np.concatenate([changes, changes + height]), kind="stable")
    starts, lengths = differs[::2], differs[1::2] - differs[::2]
    edges = (starts - lengths.cumsum() + lengths).repeat(lengths)
    edges += np.arange(len(edges))
    column = edges // height
    mask = column // (width + 1)
    return _runs(mask, edges - column * height, column - mask * (width + 1), len(shapes), placement)


def _scaled_counts(shapes: Sequence[Shape], placement: Placement) -> Iterator[np.ndarray]:
    size, scale = placement.scaled, placement.scale
    texts = [_drawn([r * scale for r in s.rings], size) for s in shapes if isinstance(s, Polygons)]
    drawn = iter(counts_of(texts) if texts else [])
    for shape in shapes:
        if isinstance(shape, Polygons):
            yield next(drawn)
        elif shape is None:
            yield np.zeros(1, np.int64)
        elif isinstance(shape, Rle) and size == placement.original:
            yield shape.counts
        else:
            columns = dense(shape, placement.original).T[..., None]
            flat = resample.resize(columns, size[::-1], "nearest").ravel()
            changes = np.flatnonzero(np.diff(flat, prepend=False))
            yield np.diff(changes, prepend=0, append=flat.size)


def _runs(
    mask: np.ndarray, y: np.ndarray, x: np.ndarray, count: int, placement: Placement
) -> list[np.ndarray]:
    """From each place where a row of a mask changes, x running up to the width."""
    height, width = placement.size
    if placement.crops:
        y, x = y - placement.corner[0], (x - placement.corner[1]).clip(0, width)
        inside = (y >= 0) & (y < height)
        mask, y, x = mask[inside], y[inside], x[inside]
    span = height * width + 1
    changes = np.sort(mask * span + y * width + x)
    if (changes[1:] == changes[:-1]).any():  # a run that goes on into the next row
        changes, times = np.unique(changes, return_counts=True)
        changes = changes[times % 2 == 1]
    firsts = np.arange(count) * span
    limits = zip(*changes.searchsorted([firsts, firsts + span - 1]).tolist(), strict=True)
    found = []
    for first, (start, stop) in zip(firsts.tolist(), limits, strict=True):
        ends = np.concatenate([[first], changes[start:stop], [first + span - 1]])
        found.append((ends[1:] - ends[:-1]).astype(np.uint32))
    return found
