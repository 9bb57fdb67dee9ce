"""Decoding of the encoded storages. The decoders release the GIL."""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import simplejpeg
import zstandard

from reader.errors import MEND, PackError
from reader.format import tiles
from reader.format.manifest import Field

_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)
_MARGIN = 17  # rows: chroma is interpolated from the next block of up to 16


@contextmanager
def _damage_explained(field: Field) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, struct.error, zstandard.ZstdError) as error:
        raise PackError(f"a stored {field.storage} picture is damaged ({error}); {MEND}") from None


def decode(data: np.ndarray, field: Field, *sides: int) -> np.ndarray:
    """One stored picture as a new (H, W, C) array, or a volume as (D, H, W, C)."""
    if field.storage == "tiles":
        return decode_tiles(data, field, sides, [0] * len(sides), sides)[0]
    with _damage_explained(field):
        if field.storage == "zstd":
            shape = (*sides, field.channels)
            return _from_planes(zstandard.ZstdDecompressor(), data, shape, np.dtype(field.dtype))
        _frame_header(data.data, *sides)
        return simplejpeg.decode_jpeg(data, _colours(field))


def decode_tiles(
    data: np.ndarray, field: Field, sides: Sequence[int], low: Sequence[int], high: Sequence[int]
) -> tuple[np.ndarray, list[int]]:
    """The tiles that hold the pixels from `low` to before `high`, joined, and their first pixel."""
    touched, decompressor = list(tiles.touched(sides, low, high)), zstandard.ZstdDecompressor()
    origin = [part.start for part in touched[0][1]]
    shape = [part.stop - first for part, first in zip(touched[-1][1], origin, strict=True)]
    pixels = np.empty((*shape, field.channels), field.dtype)
    with _damage_explained(field):
        for number, place in touched:
            start, stop = struct.unpack_from("<2Q", data.data, 8 * number)
            own = (slice(p.start - at, p.stop - at) for p, at in zip(place, origin, strict=True))
            tile = pixels[tuple(own)]
            tile[...] = _from_planes(decompressor, data[start:stop], tile.shape, tile.dtype)
    return pixels, origin


def decode_top(
    data: np.ndarray, field: Field, height: int, width: int, bottom: float, reduction: float
) -> tuple[np.ndarray, int]:
    """As much of a JPEG as is needed to read down to `bottom`, and how often it was halved.

    Its decoder is told that the picture ends there, and shrinks it by 2, 4 or 8 if the reader
    would shrink it by at least as much, which is `reduction`.
    """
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


def _from_planes(
    decompressor: zstandard.ZstdDecompressor,
    data: np.ndarray,
    shape: tuple[int, ...],
    dtype: np.dtype,
) -> np.ndarray:
    if zstandard.frame_content_size(data.data) != math.prod(shape) * dtype.itemsize:
        raise ValueError("it has another size than its index says")
    planes = np.frombuffer(decompressor.decompress(data.data), np.uint8).reshape(dtype.itemsize, -1)
    if dtype.itemsize == 1:
        return planes.view(dtype).reshape(shape)
    pixels = np.empty((planes.shape[1], dtype.itemsize), np.uint8)
    for byte, plane in enumerate(planes):
        pixels[:, byte] = plane
    return pixels.view(dtype).reshape(shape)
