"""What Pillow does not tell of a PNG: its depth, its late chunks, and whether all rows exist."""

import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

SIGNATURE = b"\x89PNG"
DEPTH, COLOUR, INTERLACED = 24, 25, 28  # offsets in the file
GRAY = (0, 4)

_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # in a pixel, by colour type
# The first column and row of each pass of an interlaced file, and its steps across and down.
_PASSES = [
    (0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4),
    (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2),
]  # fmt: skip
_PIECE = 1 << 14  # inflates to 17 MB at most
_MOST_TEXT = 1 << 20  # bytes; Pillow refuses a file with a colour profile or a text of more
# What comes before the deflated part of each kind of chunk. A plain text has none.
_BEFORE_DEFLATED = {
    b"iCCP": rb"[^\0]*\0\0", b"zTXt": rb"[^\0]*\0\0", b"iTXt": rb"[^\0]*\0\x01\0[^\0]*\0[^\0]*\0",
    b"tEXt": rb"(?!)",
}  # fmt: skip


def _spans(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's kind, and where its content starts and ends."""
    at = 8
    while at + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, at)
        if kind == b"IEND":
            return
        yield kind, at + 8, at + 8 + length
        at += length + 12


def chunks(data: bytes, wanted: bytes) -> Iterator[memoryview]:
    return (memoryview(data)[start:end] for kind, start, end in _spans(data) if kind == wanted)


def without_bulk(data: bytes) -> bytes:
    """The file without its huge colour profiles and texts, which say nothing of its values."""
    parts, at = [], 0
    for kind, start, end in _spans(data) if data.startswith(SIGNATURE) else ():
        if kind in _BEFORE_DEFLATED and _is_huge(kind, data[start:end]):
            parts.append(data[at : start - 8])
            at = end + 4
    return b"".join([*parts, data[at:]])


def _is_huge(kind: bytes, content: bytes) -> bool:
    if len(content) < _MOST_TEXT and (before := re.match(_BEFORE_DEFLATED[kind], content)):
        with suppress(zlib.error):
            content = zlib.decompressobj().decompress(content[before.end() :], _MOST_TEXT)
    return len(content) >= _MOST_TEXT


def is_short(data: bytes) -> bool:
    """Whether its stream ends properly but too soon. Pillow then leaves the other rows at 0."""
    width, height = struct.unpack_from(">II", data, 16)
    bits, due = data[DEPTH] * _SAMPLES[data[COLOUR]], 0
    for left, top, across, down in _PASSES if data[INTERLACED] else [(0, 0, 1, 1)]:
        if columns := len(range(left, width, across)):
            due += len(range(top, height, down)) * (1 + (columns * bits + 7) // 8)
    stream = zlib.decompressobj()
    for chunk in chunks(data, b"IDAT"):
        for at in range(0, len(chunk), _PIECE):
            try:
                due -= len(stream.decompress(chunk[at : at + _PIECE]))
            except zlib.error:  # other damage, which is the decoder's to judge
                return False
            if due <= 0 or stream.eof:
                return due > 0
    return False
