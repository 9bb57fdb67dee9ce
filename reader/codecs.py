"""Decoding of the two encoded storages. Both decoders release the GIL."""

import numpy as np
import simplejpeg
import zstandard

from reader.errors import PackError
from reader.files import MEND
from reader.manifest import Field


def decode(data: np.ndarray, field: Field, height: int, width: int) -> np.ndarray:
    """One stored picture as a new (H, W, C) array."""
    shape = (height, width, field.channels)
    try:
        if field.storage == "zstd":
            return _from_planes(data, shape, np.dtype(field.dtype))
        if tuple(simplejpeg.decode_jpeg_header(data)[:2]) != (height, width):
            raise ValueError("it has another size than its index says")
        return decode_jpeg(data, field.channels)
    except (ValueError, KeyError, zstandard.ZstdError) as error:
        raise PackError(f"a stored {field.storage} picture is damaged ({error}); {MEND}") from None


def decode_jpeg(data: bytes | bytearray | np.ndarray, channels: int, **options: int) -> np.ndarray:
    pixels: np.ndarray = simplejpeg.decode_jpeg(data, "GRAY" if channels == 1 else "RGB", **options)
    return pixels


def _from_planes(data: np.ndarray, shape: tuple[int, int, int], dtype: np.dtype) -> np.ndarray:
    size = shape[0] * shape[1] * shape[2] * dtype.itemsize
    if zstandard.frame_content_size(data.data) != size:
        raise ValueError("it has another size than its index says")
    planes = np.frombuffer(zstandard.decompress(data.data), np.uint8).reshape(dtype.itemsize, -1)
    if dtype.itemsize == 1:
        return planes.view(dtype).reshape(shape)
    pixels = np.empty((planes.shape[1], dtype.itemsize), np.uint8)
    for byte, plane in enumerate(planes):
        pixels[:, byte] = plane
    return pixels.view(dtype).reshape(shape)
