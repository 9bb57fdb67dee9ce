"""From a decoded mask to class indices."""

import numpy as np

from packer import text
from packer.errors import Unreadable
from packer.planning.field_plan import MASK_PADDING, FieldPlan

_NEARLY_WHOLE = 1e-3


def class_indices(pixels: np.ndarray, plan: FieldPlan) -> np.ndarray:
    """(H, W, 1) whole numbers, from (H, W, C)."""
    if plan.threshold is not None:
        pixels = (pixels >= plan.threshold).view(np.uint8)
    indices = _by_colour(pixels, plan.colours) if plan.colours else _as_they_are(pixels)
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


def _by_colour(pixels: np.ndarray, colours: tuple[int, ...]) -> np.ndarray:
    if pixels.dtype != np.uint8 or pixels.shape[2] not in (1, 3):
        raise Unreadable(
            f"it has {pixels.shape[2]} channel(s) of {pixels.dtype}, not 8-bit colours"
        )
    red, green, blue = np.broadcast_to(pixels, (*pixels.shape[:2], 3)).transpose(2, 0, 1)
    packed = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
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


def _as_they_are(pixels: np.ndarray) -> np.ndarray:
    first, count = pixels[..., :1], pixels.shape[2]
    if count > 2 and (pixels[..., 1:3] != first).any():
        raise Unreadable(
            "it is a colour picture, or lossy; give the field colors, which packer init lists, "
            "or use a palette or gray file of indices"
        )
    others = (pixels[..., c : c + 1] for c in range(1 if count == 2 else 3, count))
    if any((other != first).any() and np.ptp(other) for other in others):
        raise Unreadable(f"its {count} channels differ; a mask must be one channel of indices")
    if first.dtype.kind != "f":
        return first
    if not (np.abs(first - np.rint(first)) <= _NEARLY_WHOLE).all():
        raise Unreadable("it holds fractions; a mask holds whole class indices, or set threshold")
    return np.rint(first)
