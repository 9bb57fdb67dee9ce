"""Middlebury's .flo: a width, a height, and then x, y of each vector as float32."""

import struct

import numpy as np

from packer.findings import Note
from packer.formats.interface import DecodeRequest, Frames, Header

_START = 12


def probe(data: bytes) -> Header:
    width, height = struct.unpack_from("<ii", data, 4)
    if len(data) != _START + 8 * width * height:
        raise ValueError(f"it has {len(data):,} bytes, which {height} x {width} vectors do not")
    return Header("flo", (height, width), 2, "float32")


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    vectors = np.frombuffer(data, "<f4", offset=_START).reshape(*probe(data).size, 2)
    return lambda frame: vectors
