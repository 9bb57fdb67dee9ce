"""Middlebury's .flo and Sintel's .dpt: a width, a height, and then float32 values.

Only the file's length tells them apart: .flo has x, y of each vector, and .dpt one depth.
"""

import struct

import numpy as np

from packer.findings import Note
from packer.formats.interface import DecodeRequest, Frames, Header

_START = 12


def probe(data: bytes) -> Header:
    width, height = struct.unpack_from("<ii", data, 4)
    for name, channels in (("flo", 2), ("dpt", 1)):
        if len(data) == _START + 4 * channels * width * height:
            return Header(name, (height, width), channels, "float32")
    raise ValueError(f"it has {len(data):,} bytes, which {height} x {width} vectors do not")


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    values = np.frombuffer(data, "<f4", offset=_START).reshape(*probe(data).size, -1)
    return lambda frame: values
