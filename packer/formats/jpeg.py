"""JPEG, through simplejpeg. Pillow and OpenCV fill a damaged stretch with gray and say nothing."""

import io
import re

import numpy as np
import simplejpeg
from PIL import Image, JpegImagePlugin

from packer.errors import Unreadable
from packer.findings import Note
from packer.formats import jpeg_ending, orientation
from packer.formats.interface import DecodeRequest, Doubt, Frames, Header

# Complaints about the header alone, which some cameras and editors cause in every file.
_HARMLESS = re.compile(
    "Invalid SOS parameters|unknown JFIF revision|Unknown Adobe color"
    "|extraneous bytes before marker 0x(?!d[0-79])"
)
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
_MPO_ENTRIES = 0xB002


def probe(data: bytes) -> Header:
    try:
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    except SyntaxError as error:
        if depth := re.search(r"(12|16)-bit layers", str(error)):
            raise Unreadable(f"it is a {depth[1]}-bit JPEG; convert it to 16-bit PNG") from None
        raise
    return Header(
        "jpeg" if image.mode in ("L", "RGB") else "cmyk jpeg",
        image.size[::-1],
        1 if image.mode == "L" else 3,
        "uint8",
        orientation.applied(image),
        lossy=True,
        doubts=orientation.disputed(image) + _further_views(image),
    )


def _further_views(image: JpegImagePlugin.JpegImageFile) -> tuple[Doubt, ...]:
    """Those of a stereo or panorama MPO. A phone's previews and gain maps do not count."""
    try:
        entries = (image._getmp() or {}).get(_MPO_ENTRIES, [])
    except Exception:  # broken metadata does not spoil the pixels
        return ()
    views = any("Multi-Frame" in entry["Attribute"]["MPType"] for entry in entries[1:])
    return (Doubt("frames_ignored"),) * views


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    pixels = _pixels(data, note)
    return lambda frame: pixels


def _strict(data: bytes) -> np.ndarray:
    gray = simplejpeg.decode_jpeg_header(data)[2] == "Gray"
    return simplejpeg.decode_jpeg(data, "GRAY" if gray else "RGB")


def _without_strays(data: bytes, note: Note) -> np.ndarray:
    try:
        return _strict(data)
    except ValueError as error:
        left = _LEFT_OVER.search(str(error))
        pixels = jpeg_ending.decoded_without_strays(data, int(left[1]), _strict) if left else None
        if pixels is None:
            raise
        note("jpeg_stray_bytes")
        return pixels


def _pixels(data: bytes, note: Note) -> np.ndarray:
    try:
        pixels = _without_strays(data, note)
        if simplejpeg.decode_jpeg_header(data)[2] not in ("CMYK", "YCCK"):
            return pixels
    except (ValueError, KeyError) as error:
        if _HARMLESS.search(str(error)):
            note("jpeg_irregular", str(error))
        elif isinstance(error, ValueError) and "subsampling" not in str(error):
            raise
    image: Image.Image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    return np.asarray(image if image.mode == "L" else image.convert("RGB"))
