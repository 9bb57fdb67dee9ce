"""From a decoded file to flow vectors, depths or disparities."""

import numpy as np

from packer.errors import Unreadable
from packer.findings import Note
from packer.formats.interface import Header
from packer.planning.field_plan import KITTI_STEPS, FieldPlan

_UNKNOWN = 1e9  # Middlebury's files mark a vector as unknown by a larger number
_KITTI_ZERO = 2**15


def values(pixels: np.ndarray, header: Header, plan: FieldPlan, note: Note) -> np.ndarray:
    """(H, W, C), with the channels of the field's kind."""
    if plan.traits.follows == "vectors":
        return _vectors(pixels, header, plan, note)
    if plan.channels == 1:
        return _depths(pixels, plan)
    if (channels := pixels.shape[2]) != plan.channels:
        raise Unreadable(f"it has {channels} channel(s), but a {plan.kind} has {plan.channels}")
    return pixels


def _vectors(pixels: np.ndarray, header: Header, plan: FieldPlan, note: Note) -> np.ndarray:
    """(H, W, 2) as x, y in pixels. Both numbers of an unknown vector are NaN."""
    channels, third = pixels.shape[2], pixels[..., 2:3]
    if (channels, pixels.dtype.name) == (3, "uint16") and (plan.all_valid or third.max() <= 1):
        steps = pixels[..., :2].astype(np.float32) - _KITTI_ZERO
        vectors = steps / (plan.steps or KITTI_STEPS)
        if not plan.all_valid:
            vectors = np.where(third, vectors, np.float32(np.nan))
            # A frame with no ground truth at all holds no vectors either.
            if not third.any() and not np.isin(steps, (0, -_KITTI_ZERO)).all():
                note("flow_all_invalid", "its third channel is all 0")
    elif pixels.dtype.kind == "f" and (channels == 2 or (channels == 3 and not third.any())):
        vectors = pixels[..., :2]
    else:
        raise Unreadable(
            f"it has {channels} channel(s) of {header.dtype}, which is no flow; use .flo, KITTI's "
            "16-bit PNG, or floats in two channels (or in three, if the third is 0)"
        )
    known = (np.abs(vectors, dtype=np.float64) <= _UNKNOWN).all(axis=2, keepdims=True)
    return np.where(known, vectors, vectors.dtype.type(np.nan))


def _depths(pixels: np.ndarray, plan: FieldPlan) -> np.ndarray:
    """(H, W, 1). Renderers often write one depth into all three colours."""
    first = pixels[..., :1]
    if not np.array_equal(pixels, np.broadcast_to(first, pixels.shape), equal_nan=True):
        raise Unreadable(
            f"its {pixels.shape[2]} channels differ, so it may be a coloured view of a depth map; "
            "use the file with the depths, or name an EXR's channel in channels"
        )
    return first / plan.steps if plan.steps else first
