"""Any file as Pillow's `convert("RGB")` gives it, which is how torchvision reads a picture.

No signature leads here: `ImageFolder` asks for it. Unlike the other formats it ignores EXIF
orientation, drops alpha unseen, and cuts 16 bits as Pillow does.
"""

import io
import os
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image

from packer.findings import Note
from packer.formats import _blaming_the_file
from packer.formats.interface import DecodeRequest, Frames, Header

FORMAT = "pillow rgb"


def load(path: str | os.PathLike[str]) -> Image.Image:
    with open(path, "rb") as file:
        return Image.open(file).convert("RGB")


def probe(file: BinaryIO) -> Header:
    """`lossy` says that it is a JPEG."""
    with _blaming_the_file():
        image = Image.open(file)
        jpeg = image.format in ("JPEG", "MPO")
        return Header(FORMAT, image.size[::-1], 3, "uint8", _orientation(image), lossy=jpeg)


def _orientation(image: Image.Image) -> int:
    try:  # a PNG's own method would decode it
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        return int(value) if value in range(2, 9) else 1
    except Exception:  # broken metadata does not spoil the pixels
        return 1


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    with _blaming_the_file():
        pixels = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
    return lambda frame: pixels
