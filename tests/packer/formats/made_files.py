"""Files that no library writes, and packs of those that a test has put in its `data` folder."""

import struct
import zlib

import numpy as np
import pydicom
from make_example_data import write_slice
from support import build_folder, noise

HU = noise(8, 10, dtype=np.uint16).astype(np.int64) % 3000 - 1000


def packed(data, **keys):
    return build_folder(data, data.parent, **keys)


def as_masks(data, resize=None, **keys):
    return packed(data, resize=resize, fields={"image": {"kind": "mask", **keys}})


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(size, rows, bits=8, colour=0, interlaced=0, late=b""):
    """`rows` are the bytes of each row, and `late` chunks that follow the pixels."""
    header = struct.pack(">IIBBBBB", *size[::-1], bits, colour, 0, 0, interlaced)
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + bytes(row) for row in rows)))
    palette = chunk(b"PLTE", noise(768).tobytes()) * (colour == 3)
    start = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header)
    return start + palette + pixels + late + chunk(b"IEND", b"")


def write_scan(path, stored, modality, padding=None, **tags):
    """A DICOM file of these stored values, with no rescale."""
    write_slice(path, stored - 1024, "s", 0, Modality=modality, **{"RescaleIntercept": 0} | tags)
    if padding is not None:
        file = pydicom.dcmread(path)
        file.add_new("PixelPaddingValue", "SS", padding)
        file.save_as(path)
