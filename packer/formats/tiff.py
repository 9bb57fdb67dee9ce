"""TIFF, through tifffile: pictures, stacks of slices, and ImageJ's calibration."""

import html
import io
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from packer.errors import Unreadable
from packer.findings import Note
from packer.formats import axes, tiff_colours
from packer.formats.interface import (
    BY_VALUES,
    DecodeRequest,
    Doubt,
    Frames,
    Header,
    as_stored,
    millimetres,
    scale_applied,
    stored_dtype,
    stretch_of,
)
from reader.errors import missing_extra

try:
    import tifffile
except ImportError:
    raise missing_extra("reading TIFF", "tiff") from None

_ORIENTATION, _GDAL_METADATA, _GDAL_NODATA = 274, 42112, 42113


def _likeness(series: tifffile.TiffPageSeries) -> tuple[object, ...]:
    return series.shape, series.dtype, series.keyframe.photometric


class _Stack:
    def __init__(self, data: bytes) -> None:
        self._data, file = data, tifffile.TiffFile(io.BytesIO(data))
        full = [series for series in file.series if not series.keyframe.is_reduced] or file.series
        first = self.first = full[0]
        self._file = file
        self.page: Any = first.keyframe
        self.series = [series for series in full if _likeness(series) == _likeness(first)]
        self.others = len(full) > len(self.series)
        self._channel_axes = [first.axes.index(axis) for axis in "CS" if axis in first.axes]
        self.samples = math.prod(first.shape[axis] for axis in self._channel_axes)
        self.size = first.shape[first.axes.index("Y")], first.shape[first.axes.index("X")]
        self.frames = len(self.series) * first.size // (math.prod(self.size) * self.samples)
        self.calibration = _calibration(self.page.description)
        if self.page.dtype is None or first.dtype.kind not in "biuf":
            raise Unreadable("its samples are not plain numbers; save it as integers or floats")
        if (file.imagej_metadata or {}).get("images", 1) > self.frames * self.samples:
            raise ValueError("slices are missing")
        if first.kind != "imagej" and any(page is None for s in self.series for page in s.pages):
            raise Unreadable("some of its planes are missing or in other files; save it as one")
        self.colours = tiff_colours.Colours(self.page, self.samples)
        self.gdal = _gdal_lines(str(self.page.tags.valueof(_GDAL_METADATA, "")), self.samples)
        self.gdal_applied = bool(self.gdal) and not self.calibration and self._can_be_scaled()

    def _can_be_scaled(self) -> bool:
        """A header has one no-data value, which must therefore stay the same in all bands."""
        alike = len(set(self.gdal)) == 1 or _GDAL_NODATA not in self.page.tags
        return alike and self.colours.plain

    def pixels(self) -> np.ndarray:
        """(frames, H, W, C), as stored, but for YCbCr, which comes as RGB."""
        try:
            if self.colours.needs_libtiff:
                return np.stack([self._rgb(page) for s in self.series for page in s.pages])
            parts = [series.asarray() for series in self.series]
        except (ValueError, ImportError) as error:
            if "imagecodecs" in str(error) or isinstance(error, ImportError):
                raise missing_extra("this TIFF's compression", "tiff") from None
            raise
        last = range(-len(self._channel_axes), 0)
        parts = [np.moveaxis(part, self._channel_axes, last) for part in parts]
        return np.stack(parts).reshape(self.frames, *self.size, self.samples)

    def _rgb(self, page: Any) -> np.ndarray:
        import imagecodecs

        data, page = bytearray(self._data), page.aspage()
        if np.add(page.dataoffsets, page.databytecounts).max() > len(data):
            raise ValueError("its pixels end early")
        if tag := page.tags.get(_ORIENTATION):  # libtiff would apply half of it
            upright = np.array(1, f"{page.parent.byteorder}u{tag.valuebytecount}").tobytes()
            data[tag.valueoffset : tag.valueoffset + len(upright)] = upright
        return imagecodecs.tiff_decode(data, index=page.index, asrgb=True)[..., :3]

    @property
    def unnamed_axes(self) -> bool:
        """Whether it is an array of three axes that tifffile was told nothing about."""
        return self.first.axes == "QYX" and len(self.series) == 1 and self.colours.channels == 1

    def spacing(self) -> tuple[float, ...]:
        """Along slices, rows and columns in mm, if ImageJ's or OME's notes give all three."""
        try:
            steps = [float(size) * (millimetres(unit) or 0) for size, unit in self._steps()]
        except (KeyError, ValueError, TypeError, ZeroDivisionError):
            return ()
        return tuple(steps) if all(0 < step < math.inf for step in steps) else ()

    def _steps(self) -> list[tuple[str | float, str]]:
        if self._file.is_ome:
            notes = self._file.ome_metadata or ""
            pixels = "".join(re.findall(r"<(?:\w+:)?Pixels\b[^>]*", notes)[:1])
            said = dict(re.findall(r'PhysicalSize(\w+)="([^"]*)"', html.unescape(pixels)))
            return [(said[axis], said.get(f"{axis}Unit", "um")) for axis in "ZYX"]
        said = self._file.imagej_metadata or {}
        unit = str(said["unit"])
        down, across = (self.page.tags[f"{axis}Resolution"].value for axis in "YX")
        return [
            (said.get("spacing", 1), str(said.get("zunit", unit))),  # ImageJ leaves out a 1
            (down[1] / down[0], str(said.get("yunit", unit))),
            (across[1] / across[0], unit),
        ]

    def doubts(self) -> Iterator[Doubt]:
        if self.unnamed_axes:
            yield from axes.doubts(self.frames, *self.size)
        sides = zip(self.first.axes, self.first.shape, strict=True)
        if sum(axis not in "YXCS" and side > 1 for axis, side in sides) > 1:
            yield Doubt("axes_flattened", f"axes {self.first.axes} of {self.first.shape}")
        if self.colours.space == tiff_colours.WHITE_IS_ZERO and not self.colours.inverted:
            yield Doubt("declared_unapplied", f"WhiteIsZero, for {self.page.dtype} values")
        if self.gdal_applied:
            yield from scale_applied(*zip(*self.gdal, strict=True))
        elif self.gdal:
            yield Doubt("declared_unapplied", f"GDAL's scales and offsets of {self.gdal}")


def _gdal_lines(notes: str, bands: int) -> list[tuple[float, float]]:
    """Each band's scale and offset, or nothing if they change no value."""
    said = {}
    for attributes, value in re.findall(r"<Item\b([^>]*)>([^<]+)<", notes):
        named = dict(re.findall(r'(\w+)="([^"]*)"', attributes))
        said[named.get("role"), named.get("sample")] = value

    def number(role: str, band: int, neutral: int) -> float:
        return float(said.get((role, str(band)), said.get((role, None), neutral)))

    lines = [(number("scale", band, 1) or 1, number("offset", band, 0)) for band in range(bands)]
    return lines if set(lines) != {(1, 0)} else []


def _calibration(description: str) -> tuple[float, float] | None:
    """ImageJ's c0 and c1: value = c0 + c1 * stored."""
    found = dict(re.findall(r"\b(cf|c0|c1)=(\S+)", description))
    if not found.keys() >= {"c0", "c1"}:
        return None
    if found.get("cf", "0") != "0":
        raise Unreadable(f"its ImageJ calibration (cf={found['cf']}) is not a straight line")
    return float(found["c0"]), float(found["c1"])


def probe(data: bytes) -> Header:
    stack = _Stack(data)
    page, colours = stack.page, stack.colours
    measured = bool(stack.calibration) or stack.gdal_applied
    turn, nodata = int(page.tags.valueof(_ORIENTATION, 1)), page.tags.valueof(_GDAL_NODATA)
    palette = b"" if measured else colours.palette.tobytes()
    return Header(
        "tiff",
        stack.size,
        stack.samples - colours.alpha if measured else colours.channels,
        BY_VALUES if measured else stored_dtype(page.dtype),
        turn if turn in range(1, 9) else 1,
        stack.frames if stack.frames > 1 else 0,
        measured,
        display="ct" if stack.calibration else "plain",
        alpha=colours.alpha,
        palette=palette,
        lossy=colours.lossy,
        stretched=0 if palette or measured else stretch_of(page.bitspersample),
        one_bit=page.bitspersample == 1 and not (palette or measured),
        white_is_zero=colours.inverted and not measured,
        nodata=None if nodata is None else _nodata(stack),
        unnamed_axes=stack.unnamed_axes and stack.frames > 1,
        doubts=tuple(stack.doubts()),
        fourth_axis=stack.frames > 1 and "C" in stack.first.axes and stack.samples > 1,
        spacing=stack.spacing() if stack.frames > 1 else (),
    )


def _nodata(stack: _Stack) -> float | None:
    """As it is decoded, which for floats is less exact than the tag's text."""
    dtype, value = stack.page.dtype, stack.page.tags.valueof(_GDAL_NODATA)
    try:
        stored = np.full((1, 1, stack.samples), float(value.replace(",", ".")), dtype)
    except (ValueError, OverflowError):
        return None
    fits = dtype.kind == "f" or stored.flat[0] == float(value.replace(",", "."))
    return float(_values(stack, stored, indices=False).flat[0]) if fits else None


def _values(stack: _Stack, stored: np.ndarray, indices: bool) -> np.ndarray:
    if stack.calibration:
        return stored.astype(np.float64) * stack.calibration[1] + stack.calibration[0]
    if stack.gdal_applied:
        scales, offsets = np.transpose(stack.gdal)
        return stored * scales + offsets
    return stack.colours.values(as_stored(stored), indices)


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    stack = _Stack(data)
    frames = stack.pixels()
    if stack.others:
        note("frames_ignored")
    return lambda number: _values(stack, frames[number], request.indices)
