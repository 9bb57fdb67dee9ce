"""Decoding of the two encoded storages. Both decoders release the GIL."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import simplejpeg
import zstandard

from reader.errors import MEND, PackError
from reader.format.manifest import Field

_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)
_MARGIN = 17  # rows: chroma is interpolated from the next block of up to 16


@contextmanager
def _damage_explained(field: Field) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, struct.error, zstandard.ZstdError) as error:
        raise PackError(f"a stored {field.storage} picture is damaged ({error}); {MEND}") from None


def decode(data: np.ndarray, field: Field, height: int, width: int) -> np.ndarray:
    """One stored picture as a new (H, W, C) array."""
    with _damage_explained(field):
        if field.storage == "zstd":
            return _from_planes(data, (height, width, field.channels), np.dtype(field.dtype))
        _frame_header(data.data, height, width)
        return simplejpeg.decode_jpeg(data, _colours(field))


def decode_part(
    data: np.ndarray, field: Field, height: int, width: int, bottom: float, reduction: float
) -> tuple[np.ndarray, int]:
    """As much of a picture as is needed to read down to `bottom`, and how often it was halved.

    A JPEG's decoder is told that the picture ends there, and shrinks it by 2, 4 or 8 if the reader
    would shrink it by at least as much, which is `reduction`.
    """
    if field.storage != "jpeg":
        return decode(data, field, height, width), 0
    with _damage_explained(field):
        at, baseline = _frame_header(data.data, height, width)
        halvings = next((n for n in (3, 2, 1) if reduction >= 1 << n), 0)
        needed = min(int(bottom) + _MARGIN, height) if baseline else height
        shortened = bytearray(data.data)
        struct.pack_into(">H", shortened, at, needed)
        size = -(-needed >> halvings), -(-width >> halvings)
        pixels = simplejpeg.decode_jpeg(
            shortened,
            _colours(field),
            min_height=size[0],
            min_width=size[1],
            strict=needed == height,  # the unread rows count as excess data
        )
    if pixels.shape[:2] != size or (halvings and min(size) < 16):  # too small to tell its scale
        return decode(data, field, height, width), 0
    return pixels, halvings


def _colours(field: Field) -> str:
    return "GRAY" if field.channels == 1 else "RGB"


def _frame_header(jpeg: memoryview, height: int, width: int) -> tuple[int, bool]:
    """Where the height is written, and whether the rows come in one scan from top to bottom."""
    at = 2
    while jpeg[at + 1] not in _FRAME_MARKERS:
        at += 2 + struct.unpack_from(">H", jpeg, at + 2)[0]
    if struct.unpack_from(">HH", jpeg, at + 5) != (height, width):
        raise ValueError("it has another size than its index says")
    return at + 5, jpeg[at + 1] != 0xC2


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
