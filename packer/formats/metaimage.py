"""MetaImage volumes. SimpleITK reads the header, and `scans` the voxels within a limit."""

import math
import os
import re
import tempfile

import numpy as np

from packer.errors import Unreadable
from packer.findings import Note
from packer.formats import detached, scans
from packer.formats.interface import DecodeRequest, Frames, Header, scale_applied
from reader.errors import missing_extra

try:
    import SimpleITK
except ImportError:
    raise missing_extra("reading MetaImage", "volumes") from None

_ORIGINS = ("Offset", "Position", "Origin", "ImagePosition")
_DIRECTIONS = ("TransformMatrix", "Rotation", "Orientation")
_SPACINGS = ("ElementSpacing", "ElementSize")
_LINE = re.compile(r"(?m)^[ \t]*(\w+)[ \t]*[=:][=: \t]*(.*)")
_TYPES = {
    "CHAR": "i1", "UCHAR": "u1", "SHORT": "i2", "USHORT": "u2", "INT": "i4", "UINT": "u4",
    "LONG": "i4", "ULONG": "u4", "LONG_LONG": "i8", "ULONG_LONG": "u8", "FLOAT": "f4",
    "DOUBLE": "f8",
}  # fmt: skip


def _fields(data: bytes) -> dict[str, str]:
    lines = _LINE.findall(detached.split(data)[0].decode("latin-1"))
    fields = {key: value.strip() for key, value in lines}
    if missing := [k for k in ("NDims", "ElementType", "ElementDataFile") if k not in fields]:
        raise ValueError(f"its header has no {missing[0]}")
    return fields


def _shape(fields: dict[str, str]) -> tuple[int, ...]:
    """As stored: (times, slices, H, W, components)."""
    sizes = [int(size) for size in fields["DimSize"].split()]
    if len(sizes) != int(fields["NDims"]):
        raise ValueError("its DimSize does not fit its NDims")
    shape = (*[*sizes, 1, 1][3::-1], int(fields.get("ElementNumberOfChannels", 1)))
    if len(sizes) not in (2, 3, 4) or (shape[0] != 1 and shape[4] != 1):
        raise Unreadable(f"it is not one volume (its sizes are {tuple(sizes)}); split it first")
    return shape


def _affine(fields: dict[str, str]) -> np.ndarray | None:
    """SimpleITK is shown only checked numbers: it would fill in a short list, and open files."""
    axes, lines = int(fields["NDims"]), []
    for key in fields:
        if key in (*_ORIGINS, *_DIRECTIONS, *_SPACINGS):
            numbers = [float(number) for number in fields[key].split()]
            numbers = numbers if key in _DIRECTIONS else numbers[:axes]
            if len(numbers) != axes ** (1 + (key in _DIRECTIONS)) or not np.isfinite(numbers).all():
                raise ValueError(f"its {key} does not fit its NDims")
            lines.append(f"{key} = {' '.join(map(repr, numbers))}\n")
    if not lines:
        return None
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    with tempfile.TemporaryDirectory() as folder:
        with open(path := os.path.join(folder, "header.mha"), "w") as file:
            file.write(f"ObjectType = Image\nNDims = {axes}\nDimSize ={' 1' * axes}\n")
            file.writelines([*lines, "ElementType = MET_UCHAR\nElementDataFile = LOCAL\n"])
        reader.SetFileName(path)
        reader.ReadImageInformation()
    steps = np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing()
    return scans.affine_of(steps.T, reader.GetOrigin()) * scans.LPS


def _line(fields: dict[str, str]) -> tuple[float, float]:
    """The slope and intercept from stored numbers to intensities."""
    slope = float(fields.get("ElementToIntensityFunctionSlope", 1))
    return slope or 1, float(fields.get("ElementToIntensityFunctionOffset", 0))


def probe(data: bytes) -> Header:
    fields = _fields(data)
    times, slices, height, width, components = _shape(fields)
    placed = any(key in fields for key in (*_ORIGINS, *_DIRECTIONS))
    shape, (slope, intercept) = (slices, height, width, times * components), _line(fields)
    doubts = scale_applied([slope], [intercept])
    return scans.header("metaimage", shape, _affine(fields), placed, doubts)


def _says(fields: dict[str, str], key: str, default: str = "False") -> bool:
    return fields.get(key, default).startswith(("T", "t", "1"))


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    fields, body = _fields(data), detached.body_of(data)
    code = _TYPES.get(fields["ElementType"].removeprefix("MET_").removesuffix("_ARRAY"))
    if not code:
        raise Unreadable(f"its ElementType {fields['ElementType']!r} is not a kind of number")
    big = _says(fields, "BinaryDataByteOrderMSB", fields.get("ElementByteOrderMSB", "False"))
    packed = "zlib" if _says(fields, "CompressedData") else "raw"
    encoding = packed if _says(fields, "BinaryData", "True") else "text"
    skip = int(fields.get("HeaderSize", 0))
    if skip > 0 and not detached.split(data)[1]:  # it counts from the start of the voxels' file
        body = memoryview(data)
    shape, dtype = _shape(fields), np.dtype("<>"[big] + code)
    stored = scans.voxels(body[max(skip, 0) :], encoding, dtype, math.prod(shape), min(skip, 0))
    volume = np.moveaxis(stored.reshape(shape), 0, 3).reshape(*shape[1:4], -1)
    return scans.frames(volume, *_line(fields))
