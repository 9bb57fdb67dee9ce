"""From a decoded mask to class indices."""

import numpy as np

from packer import text
from packer.errors import Unreadable
from packer.planning.field_plan import MASK_PADDING, FieldPlan
from packer.tasks.tones import levels_of, packed_colours

_NEARLY_WHOLE = 1e-3
_TINT = 16  # levels between the channels of a gray
_COLOURS = (
    "it is a colour picture, or lossy; give the field colors, which packer init lists, "
    "or use a palette or gray file of indices"
)
_TWO_COLOURS = (
    "it is a colour picture; keep threshold, and give the field its two colors, "
    "such as colors: {background: [0, 0, 0], object: [255, 0, 0]}"
)


def class_indices(pixels: np.ndarray, plan: FieldPlan) -> np.ndarray:
    """(H, W, 1) whole numbers, from (H, W, C)."""
    if plan.by_name:
        return pixels
    if plan.threshold is not None:
        levels = _between(pixels, *plan.colours) if plan.colours else pixels
        indices = _as_they_are(_from(plan.threshold, levels), _TWO_COLOURS)
    elif plan.colours:
        indices = _by_colour(pixels, plan.colours)
    else:
        indices = _as_they_are(pixels, _COLOURS)
    if plan.map:
        before, indices = indices, indices.astype(np.int64)
        for old, new in plan.map:
            indices[before == old] = new
    unnamed = pixel_counts(indices).keys() - {*plan.classes, MASK_PADDING} if plan.classes else ()
    if unnamed:
        raise Unreadable(
            f"it holds {text.some(sorted(unnamed))}, which classes does not name; "
            "add names, or set map"
        )
    return indices


def pixel_counts(indices: np.ndarray) -> dict[int, int]:
    if indices.dtype == np.uint8:
        return {index: int(n) for index, n in enumerate(np.bincount(indices.ravel())) if n}
    return dict(
        zip(*(part.tolist() for part in np.unique(indices, return_counts=True)), strict=True)
    )


def _from(threshold: float, levels: np.ndarray) -> np.ndarray:
    """Green speaks for a gray that compression has tinted."""
    above = levels >= threshold
    if levels.dtype == np.uint8 and levels.shape[2] == 3 and threshold > _TINT:
        split = (above[..., 0] != above[..., 1]) | (above[..., 1] != above[..., 2])
        if (np.ptp(levels[split], axis=1) <= _TINT).all():
            above = above[..., 1:2]
    return above.view(np.uint8)


def _rgb(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype != np.uint8 or pixels.shape[2] not in (1, 3):
        raise Unreadable(
            f"it has {pixels.shape[2]} channel(s) of {pixels.dtype}, not 8-bit colours"
        )
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3))


def _between(pixels: np.ndarray, first: int, second: int) -> np.ndarray:
    """(H, W, 1): where each pixel lies on the way from the first colour, 0, to the second, 255."""
    start, way = levels_of(first), levels_of(second) - levels_of(first)
    return np.asarray((_rgb(pixels) @ way - start @ way) * 255 / (way @ way))[..., None]


def _by_colour(pixels: np.ndarray, colours: tuple[int, ...]) -> np.ndarray:
    packed = packed_colours(_rgb(pixels))
    order = np.argsort(colours)
    known = np.array(colours, np.int32)[order]
    places = known.searchsorted(packed).clip(max=len(known) - 1)
    if (unknown := known[places] != packed).any():
        values, counts = np.unique(packed[unknown], return_counts=True)
        shown = [
            f"{list(int(values[at]).to_bytes(3))} or #{values[at]:06x} ({counts[at]:,} pixels)"
            for at in np.argsort(-counts)
        ]
        cause = "add what is a class" if len(values) <= 10 else "its edges may be blended"
        raise Unreadable(f"colors does not list {text.some(shown, 3)} ({cause})")
    return order.astype(np.min_scalar_type(len(colours)))[places][..., None]


def _as_they_are(pixels: np.ndarray, if_coloured: str) -> np.ndarray:
    first, count = pixels[..., :1], pixels.shape[2]
    if count > 2 and (pixels[..., 1:3] != first).any():
        raise Unreadable(if_coloured)
    others = (pixels[..., c : c + 1] for c in range(1 if count == 2 else 3, count))
    if any((other != first).any() and np.ptp(other) for other in others):
        raise Unreadable(f"its {count} channels differ; a mask must be one channel of indices")
    if first.dtype.kind != "f":
        return first
    if not (np.abs(first - np.rint(first)) <= _NEARLY_WHOLE).all():
        raise Unreadable("it holds fractions; a mask holds whole class indices, or set threshold")
    return np.rint(first)
