"""The checksums of stored bytes. A large picture or table has one for each piece of it."""

import numpy as np
import xxhash

from reader.format.codecs import Ints
from reader.format.manifest import Field

WHOLE_BYTES = 1 << 20  # a picture of up to this size is one piece
PIECE_BYTES = 1 << 16
WHOLE_TABLE_BYTES, TABLE_PIECE_BYTES = 4 << 20, 1 << 20
DIGITS = 16  # of a checksum in hex


def piece_count(size: np.ndarray) -> np.ndarray:
    return np.where(size > WHOLE_BYTES, -(-size // PIECE_BYTES), 1)


def checksum(data: np.ndarray, sides: Ints) -> int:
    """Of a picture's contiguous bytes or pixels. The seed tells apart its possible shapes."""
    return xxhash.xxh3_64_intdigest(data.data, seed=sides[1])


def of_picture(stored: np.ndarray, sides: Ints) -> np.ndarray:
    data = stored.reshape(-1).view(np.uint8)
    step = PIECE_BYTES if len(data) > WHOLE_BYTES else WHOLE_BYTES
    starts = range(0, len(data), step)
    return np.array([checksum(data[at : at + step], sides) for at in starts], np.uint64)


def of_table(data: memoryview) -> str:
    """The `pieces` of an Arrow file."""
    starts = range(0, len(data) if len(data) > WHOLE_TABLE_BYTES else 0, TABLE_PIECE_BYTES)
    return "".join(xxhash.xxh3_64_hexdigest(data[at : at + TABLE_PIECE_BYTES]) for at in starts)


def are_stored(field: Field, largest: int) -> bool:
    """Whether an index needs `NAME.checksums`. For small raw pictures, it has `NAME.hash`."""
    return field.encoded or field.prenormalized or largest > WHOLE_BYTES
