"""Picture files, known by their content. Each format is a module with `probe` and `decode`."""

import importlib
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast

import msgspec
import numpy as np

from packer.errors import NotAPicture, Unreadable
from packer.findings import Note, ignore
from packer.formats.interface import BY_VALUES, DecodeRequest, Format, Frames, Header
from reader.errors import PackError

_NIFTI = rb".{344}n\+1\0|.{4}n\+2\0"
# The first match wins. A DICOM file's first 128 bytes may be anything, or may be left out.
_SIGNATURES = [
    ("dicom", rb".{128}DICM"),
    ("jpeg", rb"\xff\xd8\xff"),
    ("pillow", rb"\x89PNG|GIF8[79]a|RIFF....WEBP|BM.{12}[\x0c-\x7c]\0\0\0"),
    ("tiff", rb"II[*+]\0|MM\0[*+]"),
    ("exr", rb"v/1\x01"),
    ("npy", rb"\x93NUMPY"),
    ("nifti", _NIFTI),
    ("dicom", rb"[\x02\x08]\0.\0"),
]
_SLICES_OF_THE_LARGEST = 4  # a volume may have this many times `limits.pixels`


def identify(data: bytes) -> str:
    """The format's name, from a file's first few kilobytes."""
    for name, signature in _SIGNATURES:
        if re.match(signature, data, re.DOTALL):
            return name
    with suppress(zlib.error):
        if re.match(_NIFTI, zlib.decompressobj(31).decompress(data[:4096], 348), re.DOTALL):
            return "nifti"
    if data.startswith(b"version https://git-lfs"):
        raise NotAPicture("it is a Git LFS pointer; run git lfs pull")
    raise NotAPicture("it is not a picture in a known format" if data else "it is empty")


def _module(data: bytes) -> Format:
    return cast(Format, importlib.import_module(f"packer.formats.{identify(data)}"))


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    """Decoders raise all kinds of exception for a damaged file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (PackError, MemoryError):
        raise
    except Exception as error:
        reason = re.sub(r" at 0x[0-9a-f]+", "", str(error)) or type(error).__name__
        raise Unreadable(f"it is truncated or damaged ({' '.join(reason.split())})") from None


def check_size(header: Header, max_pixels: int) -> None:
    height, width = header.size
    volume = height * width * header.frames / _SLICES_OF_THE_LARGEST
    if min(height, width) < 1:
        raise Unreadable("it has no pixels")
    if max(height * width, header.decoded_pixels, volume) > max_pixels:
        slices = f"{header.frames:,} x " * (header.frames > 1)
        raise Unreadable(
            f"it has {slices}{height:,} x {width:,} pixels; "
            f"raise limits.pixels (now {max_pixels:,}) if that is right"
        )


def probe(data: bytes, max_pixels: int) -> Header:
    module = _module(data)
    with _blaming_the_file():
        header = module.probe(data)
    check_size(header, max_pixels)
    if header.dtype != BY_VALUES:
        return header
    frames = decode(data, DecodeRequest(), ignore)
    exact = all(_fits_int16(frames(number)) for number in range(header.frames or 1))
    return msgspec.structs.replace(header, dtype="int16" if exact else "float32")


def _fits_int16(values: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        return bool((values.astype(np.int16) == values).all())


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    module = _module(data)
    with _blaming_the_file():
        return _blaming_the_file()(module.decode(data, request, note))
