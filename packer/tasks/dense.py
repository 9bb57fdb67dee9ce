"""From a decoded file to flow vectors or depths."""

import numpy as np

from packer.errors import Unreadable
from packer.formats.interface import Header

_UNKNOWN = 1e9  # Middlebury's files mark a vector as unknown by a larger number
_KITTI_ZERO, _KITTI_STEPS = 2**15, 64


def flow_vectors(pixels: np.ndarray, header: Header) -> np.ndarray:
    """(H, W, 2) as x, y in pixels. Both numbers of an unknown vector are NaN."""
    channels, third = pixels.shape[2], pixels[..., 2:3]
    if (channels, pixels.dtype.name) == (3, "uint16") and third.max() <= 1:
        steps = pixels[..., :2].astype(np.float32) - _KITTI_ZERO
        vectors = np.where(third, steps / _KITTI_STEPS, np.float32(np.nan))
    elif pixels.dtype.kind == "f" and (channels == 2 or (channels == 3 and not third.any())):
        vectors = pixels[..., :2]
    else:
        raise Unreadable(
            f"it has {channels} channel(s) of {header.dtype}, which is no flow; use .flo, KITTI's "
            "16-bit PNG, or floats in two channels (or in three, if the third is 0)"
        )
    known = (np.abs(vectors, dtype=np.float64) <= _UNKNOWN).all(axis=2, keepdims=True)
    return np.where(known, vectors, vectors.dtype.type(np.nan))


def depths(pixels: np.ndarray) -> np.ndarray:
    """(H, W, 1). Renderers often write one depth into all three colours."""
    first = pixels[..., :1]
    if not np.array_equal(pixels, np.broadcast_to(first, pixels.shape), equal_nan=True):
        raise Unreadable(
            f"its {pixels.shape[2]} channels differ, so it may be a coloured view of a depth map; "
            "use the file with the depths, or name an EXR's channel in channels"
        )
    return first
