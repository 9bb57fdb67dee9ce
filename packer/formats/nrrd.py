"""NRRD volumes. pynrrd reads the header; it would unpack voxels with no limit, so `scans` does."""

import io
import math
import re
from typing import Any

import numpy as np
from msgspec.structs import replace

from packer.errors import Unreadable
from packer.findings import Note
from packer.formats import detached, scans, segments, slicer
from packer.formats.interface import DecodeRequest, Frames, Header, Segmentation, millimetres
from reader.errors import missing_extra

try:
    import nrrd
except ImportError:
    raise missing_extra("reading NRRD", "volumes") from None

_ENCODINGS = {
    "raw": "raw", "gzip": "zlib", "gz": "zlib", "bzip2": "bzip2", "bz2": "bzip2",
    "ascii": "text", "text": "text", "txt": "text",
}  # fmt: skip
_Fields = dict[str, Any]  # as pynrrd parses them
_SPATIAL = ("domain", "space", "???", "none")
# The signs that lead to RAS. Like ITK, take a space with no anatomical name for LPS.
_SIGNS = {
    **dict.fromkeys(("ras", "rast", "rightanteriorsuperior"), (1, 1, 1)),
    **dict.fromkeys(("las", "last", "leftanteriorsuperior"), (-1, 1, 1)),
    **dict.fromkeys(("lps", "lpst", "leftposteriorsuperior"), (-1, -1, 1)),
    **dict.fromkeys(("", "scannerxyz", "3drighthanded", "3dlefthanded"), (-1, -1, 1)),
}
# NRRD ignores case, and blanks in a field's name. pynrrd knows one spelling of each field.
_SPELLINGS = {
    name.replace(" ", ""): name
    for name in (
        "space directions", "space origin", "space units", "axis mins", "line skip", "byte skip"
    )
} | {"centers": "centerings"}  # fmt: skip


def _lines(data: bytes) -> list[str]:
    return [line.decode(errors="replace") for line in detached.split(data)[0].splitlines()]


def _fields(data: bytes) -> _Fields:
    magic, *lines = _lines(data)
    spelt = [magic]
    for name, colon, value in (line.lower().partition(":") for line in lines):
        if colon and not value.startswith("="):  # := starts a program's note
            name = name.replace(" ", "")
            value = re.sub(r"\([^()]*\)", lambda vector: "".join(vector[0].split()) + " ", value)
            spelt.append(f"{_SPELLINGS.get(name, name)}: {value}")
    fields: _Fields = nrrd.read_header(spelt)
    if missing := [key for key in ("type", "sizes", "encoding") if key not in fields]:
        raise ValueError(f"its header has no {missing[0]}")
    return fields


def _notes(data: bytes) -> dict[str, str]:
    """What programs have added. Older ones on Windows wrote their code page, not UTF-8."""
    notes = {}
    for line in detached.split(data)[0].splitlines():
        key, mark, value = line.partition(b":=")
        if mark:
            try:
                written = value.decode()
            except UnicodeDecodeError:
                written = value.decode("cp1252", errors="replace")
            notes[key.decode(errors="replace")] = written.replace("\\\\", "\\")
    return notes


def _axes(fields: _Fields) -> tuple[list[int], list[int]]:
    """Those that run through space, fastest first, and the one of channels if there is one."""
    sizes = fields["sizes"].tolist()
    kinds = fields.get("kinds", ["domain"] * len(sizes))
    steps = fields.get("space directions", [0] * len(sizes))
    spatial = [
        axis
        for axis, (_, kind, step) in enumerate(zip(sizes, kinds, steps, strict=True))
        if kind in _SPATIAL and step is not None and not np.isnan(step).all()
    ][:3]
    others = [axis for axis, size in enumerate(sizes) if axis not in spatial and size != 1]
    if len(spatial) < 2 or len(others) > 1:
        raise Unreadable(f"it is not one volume (its sizes are {tuple(sizes)}); split it first")
    return spatial, others


def _shape(fields: _Fields) -> tuple[int, ...]:
    """(slices, H, W, C)."""
    sizes, (spatial, others) = fields["sizes"], _axes(fields)
    width, height, slices = (*sizes[spatial].tolist(), 1)[:3]
    return slices, height, width, math.prod(sizes[others].tolist())


def _signs(fields: _Fields) -> np.ndarray:
    space = re.sub(r"[\W_]", "", fields.get("space", "")).removesuffix("time")
    if space not in _SIGNS:
        raise Unreadable(f"NRRD has no space {fields['space']!r}; save it in RAS, LAS or LPS")
    return np.array(_SIGNS[space])[:, None]


def _of_axes(fields: _Fields, key: str) -> np.ndarray:
    """A number for each spatial axis; NaN where the file gives none."""
    return np.asarray(fields.get(key, np.full(len(fields["sizes"]), np.nan)))[_axes(fields)[0]]


def _in_millimetres(units: list[str]) -> np.ndarray:
    return np.array([*(millimetres(unit) or 1.0 for unit in units), 1, 1, 1][:3])[:, None]


def _geometry(fields: _Fields) -> tuple[np.ndarray | None, bool]:
    """The affine, and whether it says where the volume lies."""
    spatial, _ = _axes(fields)
    origin = np.nan_to_num(fields.get("space origin", ()))
    units = _in_millimetres(fields.get("space units", []))
    if "space directions" in fields:
        steps = np.array([fields["space directions"][axis] for axis in spatial])
        return scans.affine_of(steps, origin) * _signs(fields) * units, True
    spacings, starts = _of_axes(fields, "spacings"), _of_axes(fields, "axis mins")
    steps = np.diag(np.nan_to_num(spacings, nan=1))
    if "units" in fields:
        units = _in_millimetres([fields["units"][axis] for axis in spatial])
    if len(origin):  # with no directions, ITK lays the axes along LPS
        affine = scans.affine_of(steps, ()) * scans.LPS
        affine[: len(origin), 3] = origin[:3] * _signs(fields)[: len(origin), 0]
        return affine * units, True
    if np.isfinite(starts).all():  # of a cell's edge, or of a node
        kinds = fields.get("centerings")
        cells = np.array([not kinds or kinds[axis] != "node" for axis in spatial])
        return scans.affine_of(steps, starts + steps @ cells / 2) * scans.LPS * units, True
    if np.isfinite(spacings).any():
        return scans.affine_of(steps * units[: len(steps)], ()), False
    return None, False


def probe(data: bytes) -> Header:
    fields = _fields(data)
    shape = _shape(fields)
    found = slicer.segmentation(_notes(data), shape[3])
    return replace(scans.header("nrrd", shape, *_geometry(fields)), segmentation=found)


def _dtype(fields: _Fields, encoding: str) -> np.dtype:
    """pynrrd tells a type by reading no voxels of it. Text needs no byte order."""
    empty: _Fields = {key: fields[key] for key in ("type", "endian") if key in fields}
    empty |= {"dimension": 1, "sizes": np.array([0])}
    empty["encoding"] = "text" if encoding == "text" else "raw"
    return nrrd.read_data(empty, io.BytesIO()).dtype


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    return scans.frames(_voxels(data))


def layers(data: bytes, found: Segmentation) -> segments.Layers:
    volume = _voxels(data)
    every = range(volume.shape[3])
    return lambda number, wanted: ((n, volume[number, ..., n]) for n in every if n in wanted)


def _voxels(data: bytes) -> np.ndarray:
    """(slices, H, W, C), as stored."""
    fields, body = _fields(data), detached.body_of(data)
    encoding = _ENCODINGS.get(fields["encoding"])
    if not encoding or fields["type"] == "block":
        raise Unreadable(
            f"its {fields['type']} values in {fields['encoding']} encoding are not read; "
            "save it as numbers, raw or with gzip"
        )
    for _ in range(fields.get("line skip", 0)):
        body = body[data.index(b"\n", len(data) - len(body)) + 1 - len(data) :]
    dtype = _dtype(fields, encoding)
    sizes, skip = fields["sizes"].tolist(), fields.get("byte skip", 0)
    stored = scans.voxels(body, encoding, dtype, math.prod(sizes), skip).reshape(sizes, order="F")
    spatial, _ = _axes(fields)
    volume = np.moveaxis(stored, spatial[::-1], range(len(spatial)))
    return volume.reshape(_shape(fields))
