"""Tells stray bytes before a JPEG's end marker from the rest of a corrupted stream.

The decoder reports both alike: it has all its blocks, and bytes are left over.
"""

import bisect
import re
from collections.abc import Callable

import numpy as np

_END = b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
_READ_AHEAD = 32  # more bytes than the decoder takes in before it needs them
_FEW = 32
# What coded blocks hardly ever look like.
_FILL = re.compile(rb"\0+|(.)\1{3,}", re.DOTALL)
_TEXT = re.compile(rb"[ -~]{4,}|[\0-\x7f]{12,}")


def decoded_without_strays(
    data: bytes, reported: int, strict: Callable[[bytes], np.ndarray]
) -> np.ndarray | None:
    """The pixels, if the stream is whole. `reported` is the decoder's count of bytes left over."""
    start, end = _last_scan(data)

    def attempt(stream: bytes) -> np.ndarray | str:
        try:
            return strict(stream + _END)
        except ValueError as error:
            return str(error)

    def suffices(length: int) -> bool:
        result = attempt(data[:length])
        return not isinstance(result, str) or "extraneous" in result

    lengths = range(max(end - reported - _READ_AHEAD, start), end)
    length = lengths.start + bisect.bisect_left(lengths, True, key=suffices)
    length += data[length - 1 : length + 1] == b"\xff\0"
    whole, strays = data[:length], data[length:end].rstrip(b"\xff")
    pixels = attempt(whole)
    if isinstance(pixels, str) or length == lengths.start:
        return None
    if _FILL.fullmatch(strays):  # which must not reach into the blocks
        return None if whole.endswith(strays[:2]) else pixels
    if _TEXT.fullmatch(strays) and len(set(strays)) > 3:
        return pixels
    like_blocks = len(strays) > _FEW and not strays.isascii()
    if like_blocks or bytes(4) in whole[start:]:
        return None
    # An encoder fills its last byte with ones. If a zero there means nothing, blocks went on.
    last = 0xFF if whole.endswith(b"\xff\0") else whole[-1]
    changed = last | (last + 1) & 0xFF
    if changed == last:
        return pixels
    other = attempt(whole[:-1] + bytes([changed]) + b"\0" * (changed == 0xFF))
    return None if np.array_equal(other, pixels) else pixels


def _last_scan(data: bytes) -> tuple[int, int]:
    """Where its coded blocks start, and where the end marker is."""
    at = 2
    while (marker := _MARKER.search(data, at)) and marker[0] != _END:
        at = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
    return at, marker.start() if marker else len(data)
