"""Resizes an (H, W, C) array of any dtype as Pillow does."""

import numpy as np
from PIL import Image

_FILTERS = {
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
    "area": Image.Resampling.BOX,
}


def nearest(count: int, limit: int) -> np.ndarray:
    """Which of `limit` inputs each of `count` outputs takes. Pillow settles the ties."""
    line = Image.fromarray(np.arange(limit, dtype=np.int32)[None])
    taken: np.ndarray = np.asarray(line.resize((count, 1), Image.Resampling.NEAREST))[0]
    return taken


def resize(pixels: np.ndarray, size: tuple[int, int], filter: str) -> np.ndarray:
    height, width, channels = pixels.shape
    if (height, width) == size:
        return pixels
    if filter == "nearest":
        return pixels[nearest(size[0], height)][:, nearest(size[1], width)]

    def resized(plane: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(plane).resize(size[::-1], _FILTERS[filter]))

    if pixels.dtype == np.uint8 and channels == 3:
        return resized(pixels)
    # One channel at a time, since Pillow would weight colours by a fourth one.
    working = pixels if pixels.dtype == np.uint8 else pixels.astype(np.float32)
    result = np.stack([resized(working[..., c]) for c in range(channels)], axis=-1)
    if pixels.dtype.kind == "f":  # bicubic and lanczos overshoot, which must not make an Inf
        top = np.finfo(pixels.dtype).max
        result = np.where(np.isfinite(result), result.clip(-top, top), result)
    elif pixels.dtype != np.uint8:
        limits = np.iinfo(pixels.dtype)
        result = np.rint(result, dtype=np.float64).clip(limits.min, limits.max)
    return result.astype(pixels.dtype, copy=False)
