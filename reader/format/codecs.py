"""The storages of a pixel field: a class for each, listed in `CODECS`.

Pixels are (H, W, C), or (D, H, W, C) for a volume. The decoders release the GIL.
"""

import itertools
import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import simplejpeg
import zstandard

from reader.errors import REPAIR, PackError

if TYPE_CHECKING:
    from reader.format.manifest import Field

Array = np.ndarray
Ints = Sequence[int]  # one for each axis but the channels'
Spans = Iterator[tuple[int, int]]  # each has a first byte, and the one after its last
_BAND = 128  # rows that are expanded at a time
_TILE_SIDE = {2: 128, 3: 32}  # of a picture's tile, and of a volume's
_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)
_MARGIN = 17  # rows: chroma is interpolated from the next block of up to 16


class Part(NamedTuple):
    """Some of a picture, which starts at the pixel `origin`."""

    pixels: Array
    origin: Ints
    size: Ints = ()  # the picture's height and width, if the decoder has cut or shrunk it
    halvings: int = 0


class Block(NamedTuple):
    """So many pixels always take so many bytes, and lie in C order. Kernels read them in place."""

    height: int
    width: int
    bytes: int

    def counts(self, sizes: Array) -> Array:
        """The blocks along each axis of pictures with these (..., axes) sizes."""
        return -(-sizes // [*[1] * (sizes.shape[-1] - 2), self.height, self.width])


class Codec:
    """Pixels as they are, which are read in place. The other storages say how they differ."""

    version = 1  # of the format
    lossless = True  # only images may have a storage that is not
    encoded = False  # the file holds the bytes from `encode`
    normalized_as: str | None = None  # the file holds normalized values of this dtype
    reads: Literal["part", "top", "whole"] = "part"  # of a picture's bytes, for a crop
    takes_volumes = True
    file_format: str | None = None  # source files in this format can be stored as they are
    usual_share = 1.0  # of the raw size, for photographs

    def needs(self, dtype: str, channels: int) -> str | None:
        """If it refuses such pixels, what it holds instead."""
        return None

    def block(self, field: "Field") -> Block | None:
        """None if only decoding tells where a pixel lies."""
        return None if self.encoded else Block(1, 1, _pixel_bytes(field))

    def estimate(self, sizes: Array, field: "Field") -> Array:
        """The bytes of pictures with these (pictures, axes) sizes. With a `block`, it is exact."""
        if block := self.block(field):
            return block.counts(sizes).prod(axis=1) * block.bytes
        return sizes.prod(axis=1) * _pixel_bytes(field) * self.usual_share

    def encode(self, pixels: Array, quality: int | None) -> bytes:
        return pixels.tobytes()

    def decode(self, data: Array, field: "Field", sides: Ints) -> Array:
        """The whole picture. Damaged bytes raise a `ValueError`."""
        return data.view(field.stored_dtype).reshape(*sides, field.channels)

    def decode_part(
        self, data: Array, field: "Field", sides: Ints, low: Ints, high: Ints, reduction: float
    ) -> Part:
        """At least the pixels from `low` to before `high`, which will shrink by `reduction`."""
        return Part(self.decode(data, field, sides), [0] * len(sides))

    def spans(self, data: Array, field: "Field", sides: Ints, low: Ints, high: Ints) -> Spans:
        """The bytes that `decode_part` reads. Each span is checked before the next is asked for."""
        yield 0, len(data)


class Normalized(Codec):
    """The floats that a model sees."""

    lossless = False

    def __init__(self, dtype: str) -> None:
        self.normalized_as = dtype


class Zstd(Codec):
    """One frame, with a plane for each byte of a value, since high bytes barely vary."""

    encoded = True
    reads = "whole"
    usual_share = 0.8

    def encode(self, pixels: Array, quality: int | None) -> bytes:
        return _as_planes(pixels)

    def decode(self, data: Array, field: "Field", sides: Ints) -> Array:
        shape = (*sides, field.channels)
        return _from_planes(zstandard.ZstdDecompressor(), data, shape, np.dtype(field.dtype))


class Tiles(Codec):
    """A table of offsets, and then such a frame for each square or cube."""

    version = 2
    encoded = True
    usual_share = 0.8

    def encode(self, pixels: Array, quality: int | None) -> bytes:
        sides = pixels.shape[:-1]
        frames = [_as_planes(pixels[at]) for _, at in _tiles(sides, [0] * len(sides), sides)]
        offsets = np.cumsum([8 * (len(frames) + 1), *map(len, frames)], dtype="<u8")
        return b"".join([offsets.tobytes(), *frames])

    def decode(self, data: Array, field: "Field", sides: Ints) -> Array:
        return self.decode_part(data, field, sides, [0] * len(sides), sides, 1).pixels

    def decode_part(
        self, data: Array, field: "Field", sides: Ints, low: Ints, high: Ints, reduction: float
    ) -> Part:
        touched, decompressor = list(_tiles(sides, low, high)), zstandard.ZstdDecompressor()
        origin = [part.start for part in touched[0][1]]
        shape = [part.stop - first for part, first in zip(touched[-1][1], origin, strict=True)]
        pixels = np.empty((*shape, field.channels), field.dtype)
        for number, place in touched:
            start, stop = struct.unpack_from("<2Q", data.data, 8 * number)
            within = (slice(p.start - at, p.stop - at) for p, at in zip(place, origin, strict=True))
            tile = pixels[tuple(within)]
            tile[...] = _from_planes(decompressor, data[start:stop], tile.shape, tile.dtype)
        return Part(pixels, origin)

    def spans(self, data: Array, field: "Field", sides: Ints, low: Ints, high: Ints) -> Spans:
        for number, _ in _tiles(sides, low, high):
            yield 8 * number, 8 * number + 16
            yield struct.unpack_from("<2Q", data.data, 8 * number)


class Compact(Codec):
    """Blocks of 16 bytes: two colours, and for each pixel one of 16 steps between them."""

    version = 3
    lossless = False
    encoded = True
    takes_volumes = False

    def needs(self, dtype: str, channels: int) -> str | None:
        return _needs_8_bits(dtype, channels)

    def block(self, field: "Field") -> Block:
        return Block(4, 8 - field.channels, 16)

    def encode(self, pixels: Array, quality: int | None) -> bytes:
        from reader.kernels.block_encoder import encoded  # reading needs no Numba

        return encoded(pixels).tobytes()

    def decode(self, data: Array, field: "Field", sides: Ints) -> Array:
        blocks = data.reshape(*self.block(field).counts(np.array(sides)), 16)
        pixels = np.empty((*sides, field.channels), np.uint8)
        for top in range(0, sides[0], _BAND):
            band = expand_blocks(blocks[top // 4 : (top + _BAND) // 4].astype(np.int16), field)
            pixels[top : top + _BAND] = band[: sides[0] - top, : sides[1]]
        return pixels


class Jfif(Codec):
    """A JPEG file."""

    lossless = False
    encoded = True
    reads = "top"
    takes_volumes = False
    file_format = "jpeg"
    usual_share = 0.15

    def needs(self, dtype: str, channels: int) -> str | None:
        return _needs_8_bits(dtype, channels)

    def encode(self, pixels: Array, quality: int | None) -> bytes:
        if max(pixels.shape) > 65500:
            raise PackError("a JPEG cannot be larger than 65,500 pixels a side; use storage: tiles")
        space, sampling = ("GRAY", "Gray") if pixels.shape[2] == 1 else ("RGB", "420")
        return simplejpeg.encode_jpeg(pixels, quality or 90, space, sampling, fastdct=False)

    def decode(self, data: Array, field: "Field", sides: Ints) -> Array:
        _frame_header(data.data, sides)
        return simplejpeg.decode_jpeg(data, _colours(field))

    def decode_part(
        self, data: Array, field: "Field", sides: Ints, low: Ints, high: Ints, reduction: float
    ) -> Part:
        top = decode_top(data, field, sides, high[0], reduction)
        return top or super().decode_part(data, field, sides, low, high, reduction)


CODECS: dict[str, Codec] = {
    "raw": Codec(),
    "float16": Normalized("float16"),
    "float32": Normalized("float32"),
    "zstd": Zstd(),
    "tiles": Tiles(),
    "compact": Compact(),
    "jpeg": Jfif(),
}


def decode(data: Array, field: "Field", *sides: int) -> Array:
    """One stored picture: a new array if it is encoded, and otherwise a view."""
    with _damage_explained(field):
        return field.codec.decode(data, field, sides)


def decode_part(
    data: Array, field: "Field", sides: Ints, low: Ints, high: Ints, reduction: float = 1
) -> Part:
    with _damage_explained(field):
        return field.codec.decode_part(data, field, sides, low, high, reduction)


@contextmanager
def _damage_explained(field: "Field") -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, struct.error, zstandard.ZstdError) as error:
        raise PackError(
            f"a stored {field.storage} picture is damaged ({error}); {REPAIR}"
        ) from None


def _pixel_bytes(field: "Field") -> int:
    return field.channels * np.dtype(field.stored_dtype).itemsize


def _needs_8_bits(dtype: str, channels: int) -> str | None:
    return None if dtype == "uint8" and channels in (1, 3) else "8-bit gray or RGB"


def expand_blocks(blocks: Any, field: "Field", library: ModuleType = np) -> Any:
    """(..., rows, columns, 16) `compact` bytes in int16 as (..., H, W, C). Also for torch."""
    *others, rows, columns, _ = blocks.shape
    ends, shape = 2 * field.channels, (*others, 4 * rows, columns * (8 - field.channels))
    upper, lower = blocks[..., ends::2], blocks[..., ends + 1 :: 2]
    steps = library.stack([upper & 15, upper >> 4, lower & 15, lower >> 4], -3)
    planes = [
        (blocks[..., None, :, c, None] * (15 - steps) + blocks[..., None, :, far, None] * steps + 7)
        // 15
        for c, far in enumerate(range(field.channels, ends))
    ]
    return library.stack([plane.reshape(shape) for plane in planes], -1)


def _as_planes(pixels: Array) -> bytes:
    planes = np.ascontiguousarray(pixels).reshape(-1, 1).view(np.uint8).T
    return zstandard.compress(np.concatenate(list(planes)).data, level=1)


def _from_planes(
    decompressor: zstandard.ZstdDecompressor, data: Array, shape: tuple[int, ...], dtype: np.dtype
) -> Array:
    if zstandard.frame_content_size(data.data) != math.prod(shape) * dtype.itemsize:
        raise ValueError("it has another size than its index says")
    planes = np.frombuffer(decompressor.decompress(data.data), np.uint8).reshape(dtype.itemsize, -1)
    if dtype.itemsize == 1:
        return planes.view(dtype).reshape(shape)
    pixels = np.empty((planes.shape[1], dtype.itemsize), np.uint8)
    for byte, plane in enumerate(planes):
        pixels[:, byte] = plane
    return pixels.view(dtype).reshape(shape)


def _tiles(sides: Ints, low: Ints, high: Ints) -> Iterator[tuple[int, tuple[slice, ...]]]:
    """The number and the place of each tile with a pixel from `low` to before `high`, in order."""
    side, along = _TILE_SIDE[len(sides)], []
    counts = [-(-whole // side) for whole in sides]
    for axis, whole in enumerate(sides):
        stride = math.prod(counts[axis + 1 :])
        touched = range(low[axis] // side, -(-high[axis] // side))
        along.append([(n * stride, slice(n * side, min((n + 1) * side, whole))) for n in touched])
    for tile in itertools.product(*along):
        numbers, place = zip(*tile, strict=True)
        yield sum(numbers), place


def decode_top(
    data: Array, field: "Field", sides: Ints, bottom: int, reduction: float
) -> Part | None:
    """As much of a JPEG as is needed to read down to `bottom`. None if its scale is in doubt.

    Its decoder is told that the picture ends there, and shrinks it by 2, 4 or 8 if the reader
    would shrink it by at least as much, which is `reduction`.
    """
    (height, width), (at, baseline) = sides, _frame_header(data.data, sides)
    halvings = next((n for n in (3, 2, 1) if reduction >= 1 << n), 0)
    needed = min(bottom + _MARGIN, height) if baseline else height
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
    if pixels.shape[:2] != size or (halvings and min(size) < 16):
        return None
    return Part(pixels, (0, 0), size, halvings)


def _colours(field: "Field") -> str:
    return "GRAY" if field.channels == 1 else "RGB"


def _frame_header(jpeg: memoryview, sides: Ints) -> tuple[int, bool]:
    """Where the height is written, and whether the rows come in one scan from top to bottom."""
    at = 2
    while jpeg[at + 1] not in _FRAME_MARKERS:
        at += 2 + struct.unpack_from(">H", jpeg, at + 2)[0]
    if struct.unpack_from(">HH", jpeg, at + 5) != tuple(sides):
        raise ValueError("it has another size than its index says")
    return at + 5, jpeg[at + 1] != 0xC2
