"""PBM, PGM, PPM and PFM.

Pillow cuts 16-bit colour to 8 bits, rescales a mask's numbers, and reads no colour PFM. OpenCV
divides a PFM by its scale. Both take a header's last CR LF for a line end and a pixel.
"""

import math
import re
from typing import NamedTuple

import numpy as np

from packer.findings import Note
from packer.formats.interface import DecodeRequest, Frames, Header, full_range

_COMMENT = rb"#[^\r\n]*"
_NUMBER = rb"(?:\s|#[^\r\n]*+)++([-+.\deE]+)"
_BITMAPS, _TEXT, _COLOUR, _FLOATS = b"14", b"123", b"36F", b"Ff"


class _Raster(NamedTuple):
    kind: bytes
    shape: tuple[int, int, int]
    top: float  # the value of white; in a PFM, its sign gives the byte order
    start: int

    @property
    def dtype(self) -> np.dtype:
        if self.kind in _FLOATS:
            return np.dtype("<f4" if self.top < 0 else ">f4")
        return np.dtype(">u2" if self.top > 255 else "u1")


def _layout(data: bytes) -> _Raster:
    kind = data[1:2]
    numbers = _NUMBER * (2 if kind in _BITMAPS else 3)
    found = re.match(rb"P.%b(?:%b)?\s" % (numbers, _COMMENT), data)
    if not found:
        raise ValueError("its header is incomplete")
    top = 1.0 if kind in _BITMAPS else float(found[3])
    if not top or (kind not in _FLOATS and not 1 <= top <= 65535):
        raise ValueError(f"its largest value is given as {top:g}")
    shape = int(found[2]), int(found[1]), 3 if kind in _COLOUR else 1
    # A header that was written as text on Windows ends all its lines with two bytes.
    windows = data[2:4] == data[found.end() - 1 : found.end() + 1] == b"\r\n"
    return _Raster(kind, shape, top, found.end() + windows)


def probe(data: bytes) -> Header:
    layout = _layout(data)
    name = "pfm" if layout.kind in _FLOATS else "pnm"
    return Header(name, layout.shape[:2], layout.shape[2], layout.dtype.name)


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    layout = _layout(data)
    pixels = _stored(data, layout, note)
    if layout.kind in _FLOATS:
        pixels = pixels[::-1]
    elif pixels.min() < 0 or pixels.max() > layout.top:
        raise ValueError(f"it has values outside 0 to {layout.top:g}")
    pixels = pixels.astype(layout.dtype.name)
    if layout.kind in _BITMAPS:
        pixels = full_range(1 - pixels, 1)
    elif layout.kind not in _FLOATS and not request.indices:
        pixels = full_range(pixels, int(layout.top))
    return lambda frame: pixels


def _stored(data: bytes, layout: _Raster, note: Note) -> np.ndarray:
    height, width, _ = layout.shape
    if layout.kind in _TEXT:
        text = re.sub(_COMMENT, b"", data[layout.start :])
        words = re.findall(rb"\S", text) if layout.kind in _BITMAPS else text.split()
        return np.array([int(word) for word in words]).reshape(layout.shape)
    packed = layout.kind in _BITMAPS
    shape = (height, (width + 7) // 8, 1) if packed else layout.shape
    values = np.frombuffer(data, layout.dtype, math.prod(shape), layout.start).reshape(shape)
    if rest := data[layout.start + values.nbytes :].strip():
        if not rest.startswith(b"P"):
            raise ValueError("it holds more values than its header says")
        note("frames_ignored")
    return np.unpackbits(values, axis=1, count=width) if packed else values
