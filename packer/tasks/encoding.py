"""The bytes of the encoded storages, which `reader.format.codecs` decodes."""

import numpy as np
import simplejpeg
import zstandard

from packer.planning.field_plan import FieldPlan
from reader.errors import PackError
from reader.format import tiles


def encoded(pixels: np.ndarray, plan: FieldPlan) -> np.ndarray:
    """Of an (H, W, C) picture or a (D, H, W, C) volume."""
    if plan.storage == "zstd":
        data = _as_planes(pixels)
    elif plan.storage == "tiles":
        sides = pixels.shape[:-1]
        frames = [_as_planes(pixels[at]) for _, at in tiles.touched(sides, [0] * len(sides), sides)]
        offsets = np.cumsum([8 * (len(frames) + 1), *map(len, frames)], dtype="<u8")
        data = b"".join([offsets.tobytes(), *frames])
    elif max(pixels.shape) > 65500:
        raise PackError("a JPEG cannot be larger than 65,500 pixels a side; use storage: tiles")
    else:
        space, sampling = ("GRAY", "Gray") if plan.channels == 1 else ("RGB", "420")
        data = simplejpeg.encode_jpeg(pixels, plan.quality or 90, space, sampling, fastdct=False)
    return np.frombuffer(data, np.uint8)


def _as_planes(pixels: np.ndarray) -> bytes:
    """A plane for each byte of a value compresses well, since high bytes barely vary."""
    planes = np.ascontiguousarray(pixels).reshape(-1, 1).view(np.uint8).T
    return zstandard.compress(np.concatenate(list(planes)).data, level=1)
