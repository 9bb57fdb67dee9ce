"""Picture files, known by their content. Each format is a module with `probe` and `decode`."""

import importlib.util
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import BinaryIO, cast

import msgspec

from packer.errors import NotAPicture, Unreadable
from packer.findings import Note, ignore
from packer.formats import png, segments, survey
from packer.formats.interface import (
    BY_VALUES,
    VIDEO,
    DecodeRequest,
    Format,
    Frames,
    Header,
    Segmentation,
)
from reader.errors import PackError, missing_extra

_NIFTI = rb".{344}n\+1\0|.{4}n\+2\0"
# The first match wins. A DICOM file's first 128 bytes may be anything, or may be left out.
_SIGNATURES = [
    ("dicom", rb".{128}DICM"),
    ("jpeg", rb"\xff\xd8\xff"),
    ("pillow", rb"\x89PNG|GIF8[79]a|RIFF....WEBP|BM.{12}[\x0c-\x7c]\0\0\0"),
    ("pillow", rb"\0\0..ftyp(avi[fs]|m[is]f1.{4}(.{4}){0,4}avi[fs])"),
    ("netpbm", rb"P[1-6Ff](\s|#[^\r\n]*+)++\d+(\s|#[^\r\n]*+)++\d+[\s#]"),
    ("tiff", rb"II[*+]\0|MM\0[*+]"),
    ("exr", rb"v/1\x01"),
    ("flo", rb"PIEH"),
    ("npy", rb"\x93NUMPY"),
    ("nifti", _NIFTI),
    ("nrrd", rb"NRRD000\d"),
    ("metaimage", rb"\s*+(\w[^=:\n\0]*+[=:][^\n]*+\n\s*+){1,500}?DimSize[ \t]*[=:]"),
    ("dicom", rb"[\x02\x08]\0.\0"),
]
_UNREAD = {
    "HEIC": rb"....ftyp(he[iv][cxms]|m[is]f1)",
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG 2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "JPEG XR": rb"II\xbc\x01",
    "Radiance HDR": rb"#\?(RADIANCE|RGBE)",
    "PAM": rb"P7\nWIDTH",
    "QOI": rb"qoif",
}
_SLICES_OF_THE_LARGEST = 4  # a volume may have this many times `limits.pixels`


def identify(data: bytes) -> str:
    """The format's name, from a file's first few kilobytes."""
    for name, signature in _SIGNATURES:
        if re.match(signature, data, re.DOTALL):
            return name
    with suppress(zlib.error):
        if re.match(_NIFTI, zlib.decompressobj(31).decompress(data[:4096], 348), re.DOTALL):
            return "nifti"
    for name, signature in _UNREAD.items():
        if re.match(signature, data, re.DOTALL):
            raise Unreadable(f"it is in the {name} format, which is not read; convert it to PNG")
    if data.startswith(b"version https://git-lfs"):
        raise NotAPicture("it is a Git LFS pointer; run git lfs pull")
    raise NotAPicture("it is not a picture in a known format" if data else "it is empty")


def module_of(data: bytes) -> Format:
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


def _has_layers(header: Header) -> bool:
    """A TIFF's slices are pictures with channels, and count as other pictures do."""
    return header.fourth_axis and header.format != "tiff"


def needs_volumes(header: Header) -> bool:
    """Whether only the `volumes` source reads it."""
    flat = header.frames == 1 and header.format in ("nrrd", "metaimage")  # a picture in colour
    return _has_layers(header) and not flat


def check_size(header: Header, max_pixels: int) -> None:
    height, width = header.size
    frames = header.frames * (header.channels if _has_layers(header) else 1)
    frames = 1 if header.format == VIDEO else frames  # only one is in memory
    volume = height * width * frames / _SLICES_OF_THE_LARGEST
    if min(height, width) < 1:
        raise Unreadable("it has no pixels")
    if max(height * width, header.decoded_pixels, volume) > max_pixels:
        slices = f"{frames:,} x " * (frames > 1)
        raise Unreadable(
            f"it has {slices}{height:,} x {width:,} pixels; "
            f"raise limits.pixels (now {max_pixels:,}) if that is right"
        )


def probe(data: bytes, max_pixels: int, packed_before: bool = False) -> Header:
    """With `packed_before`, a PNG's rows are counted now, since it may not be decoded again."""
    module = module_of(data)
    with _blaming_the_file():
        header = module.probe(data)
        check_size(header, max_pixels)
        if found := header.segmentation:
            header = segments.surveyed(header, found, layers(data, found))
        if packed_before and data.startswith(png.SIGNATURE) and png.is_short(data):
            header = msgspec.structs.replace(header, defects=("png_short",))
    if not survey.is_needed(header):
        return header
    request = DecodeRequest(indices=bool(header.palette), alpha=header.alpha)
    try:
        with _blaming_the_file():
            return survey.surveyed(header, decode(data, request, ignore))
    except Unreadable:
        if header.dtype == BY_VALUES:
            raise
        return header  # it is refused when its shard is made, like other damaged files


def probe_video(file: BinaryIO) -> Header:
    with _blaming_the_file():
        return video_module().probe(file)


def video_module() -> ModuleType:
    if not importlib.util.find_spec("av"):
        raise missing_extra("reading a video", "video")
    return importlib.import_module("packer.formats.video")


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    module = module_of(data)
    with _blaming_the_file():
        return _blaming_the_file()(module.decode(data, request, note))


def layers(data: bytes, found: Segmentation) -> segments.Layers:
    """Of a segmentation. `probe` has read them all once, and has met any damage."""
    with _blaming_the_file():
        return cast(segments.SegmentedFormat, module_of(data)).layers(data, found)
