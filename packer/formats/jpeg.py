"""JPEG, through simplejpeg. Pillow and OpenCV fill a damaged stretch with gray and say nothing."""

import io
import re

import numpy as np
import simplejpeg
from PIL import Image, JpegImagePlugin

from packer.findings import Note
from packer.formats.interface import DecodeRequest, Frames, Header
from packer.formats.pillow import orientation

# Complaints about the header alone, which some cameras and editors cause in every file.
_HARMLESS = re.compile(
    "Invalid SOS parameters|unknown JFIF revision|Unknown Adobe color"
    "|extraneous bytes before marker 0x(?!d[0-79])"
)


def probe(data: bytes) -> Header:
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    kind = "jpeg" if image.mode in ("L", "RGB") else "cmyk jpeg"
    return Header(
        kind, image.size[::-1], 1 if image.mode == "L" else 3, "uint8", orientation(image)
    )


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    pixels = _pixels(data, note)
    return lambda frame: pixels


def _pixels(data: bytes, note: Note) -> np.ndarray:
    try:
        space = simplejpeg.decode_jpeg_header(data)[2]
        pixels = simplejpeg.decode_jpeg(data, "GRAY" if space == "Gray" else "RGB")
        if space not in ("CMYK", "YCCK"):
            return pixels
    except (ValueError, KeyError) as error:
        if _HARMLESS.search(str(error)):
            note("jpeg_irregular", str(error))
        elif isinstance(error, ValueError) and "subsampling" not in str(error):
            raise
    image: Image.Image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    return np.asarray(image if image.mode == "L" else image.convert("RGB"))
