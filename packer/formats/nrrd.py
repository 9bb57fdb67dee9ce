"""NRRD volumes. pynrrd reads the header; it would unpack voxels with no limit, so `scans` does."""

import math
from typing import Any

import numpy as np

from packer.errors import Unreadable
from packer.findings import Note
from packer.formats import detached, scans
from packer.formats.interface import DecodeRequest, Frames, Header, millimetres
from reader.errors import missing_extra

try:
    import nrrd
except ImportError:
    raise missing_extra("reading NRRD", "volumes") from None

_ENCODINGS = {
    "raw": "raw", "gzip": "zlib", "gz": "zlib", "bzip2": "bzip2", "bz2": "bzip2",
    "ascii": "text", "text": "text", "txt": "text",
}  # fmt: skip
_SPACES = {"ras": "right-anterior-superior", "las": "left-anterior-superior"}
_SIGNS = {"right-anterior-superior": [[1], [1], [1]], "left-anterior-superior": [[-1], [1], [1]]}
_SPATIAL = ("domain", "space", "???", "none")


def _fields(data: bytes) -> dict[str, Any]:
    # A line with := is a program's own note, which may have a field's name or come twice.
    lines = [
        line
        for line in detached.split(data)[0].splitlines()
        if not line.partition(b":")[2].startswith(b"=")
    ]
    fields: dict[str, Any] = nrrd.read_header(lines)
    if missing := [key for key in ("type", "sizes", "encoding") if key not in fields]:
        raise ValueError(f"its header has no {missing[0]}")
    return fields


def _axes(fields: dict[str, Any]) -> tuple[list[int], list[int]]:
    """Those that run through space, fastest first, and the one of channels if there is one."""
    sizes = fields["sizes"].tolist()
    kinds = [kind.lower() for kind in fields.get("kinds", ["domain"] * len(sizes))]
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


def _shape(fields: dict[str, Any]) -> tuple[int, ...]:
    """(slices, H, W, C)."""
    sizes, (spatial, others) = fields["sizes"], _axes(fields)
    width, height, slices = (*sizes[spatial].tolist(), 1)[:3]
    return slices, height, width, math.prod(sizes[others].tolist())


def _affine(fields: dict[str, Any]) -> np.ndarray | None:
    spatial, _ = _axes(fields)
    if "space directions" in fields:
        steps = np.array([fields["space directions"][axis] for axis in spatial])
        affine = scans.affine_of(steps, fields.get("space origin", ()))
        units = [millimetres(unit) or 1.0 for unit in fields.get("space units", ())]
        space = fields.get("space", "").lower().removesuffix("-time")
        # Like ITK, which writes such files, take a space with no anatomical name for LPS.
        signs = _SIGNS.get(_SPACES.get(space[:3], space), scans.LPS)
        return affine * signs * np.array([*units, 1, 1, 1][:3])[:, None]
    if "spacings" in fields and np.isfinite(spacings := fields["spacings"][spatial]).all():
        units = [millimetres(fields["units"][a]) or 1.0 for a in spatial if "units" in fields]
        return scans.affine_of(np.diag(spacings * (units or 1)), ())
    return None


def probe(data: bytes) -> Header:
    fields = _fields(data)
    return scans.header("nrrd", _shape(fields), _affine(fields), "space directions" in fields)


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    fields, body = _fields(data), detached.body_of(data)
    encoding = _ENCODINGS.get(fields["encoding"].lower())
    if not encoding or fields["type"] == "block":
        raise Unreadable(
            f"its {fields['type']} values in {fields['encoding']} encoding are not read; "
            "save it as numbers, raw or with gzip"
        )
    for _ in range(fields.get("line skip", fields.get("lineskip", 0))):
        body = body[data.index(b"\n", len(data) - len(body)) + 1 - len(data) :]
    dtype = nrrd.reader._determine_datatype(fields)
    sizes, skip = fields["sizes"].tolist(), fields.get("byte skip", fields.get("byteskip", 0))
    stored = scans.voxels(body, encoding, dtype, math.prod(sizes), skip).reshape(sizes, order="F")
    spatial, _ = _axes(fields)
    volume = np.moveaxis(stored, spatial[::-1], range(len(spatial)))
    return scans.frames(volume.reshape(_shape(fields)))
