"""TIFF, through tifffile: pictures, stacks of slices, and ImageJ's calibration."""

import io
import math
import re
from typing import Any

import numpy as np

from packer.errors import Unreadable
from packer.findings import Note
from packer.formats.interface import BY_VALUES, DecodeRequest, Frames, Header, stored_dtype
from reader.errors import missing_extra

try:
    import tifffile
except ImportError:
    raise missing_extra("reading TIFF", "tiff") from None

_WHITE_IS_ZERO, _PALETTE, _CMYK = 0, 3, 5


class _Stack:
    def __init__(self, data: bytes) -> None:
        file = tifffile.TiffFile(io.BytesIO(data))
        first = file.series[0]
        self.page: Any = first.keyframe
        self.series = [s for s in file.series if (s.shape, s.dtype) == (first.shape, first.dtype)]
        self.others = len(file.series) > len(self.series)
        sides = dict(zip(first.axes, first.shape, strict=True))
        self.colour = next((first.axes.index(axis) for axis in "SC" if axis in sides), None)
        self.channels = 1 if self.colour is None else first.shape[self.colour]
        self.size = sides["Y"], sides["X"]
        self.frames = len(self.series) * first.size // (math.prod(self.size) * self.channels)
        self.calibration = _calibration(self.page.description)
        if first.dtype.kind not in "biuf":
            raise Unreadable(f"it holds {first.dtype} values")
        if (file.imagej_metadata or {}).get("images", 1) > self.frames * self.channels:
            raise ValueError("slices are missing")

    def pixels(self) -> np.ndarray:
        """(frames, H, W, C), as stored."""
        try:
            parts = [series.asarray() for series in self.series]
        except (ValueError, ImportError) as error:
            if "imagecodecs" in str(error) or isinstance(error, ImportError):
                raise missing_extra("this TIFF's compression", "tiff") from None
            raise
        parts = [
            part if self.colour is None else np.moveaxis(part, self.colour, -1) for part in parts
        ]
        return np.stack(parts).reshape(self.frames, *self.size, self.channels)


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
    page, frames = stack.page, stack.frames if stack.frames > 1 else 0
    turn = int(page.tags.valueof(274, 1))
    turn = turn if turn in range(1, 9) else 1
    if stack.calibration:
        return Header(
            "tiff", stack.size, stack.channels, BY_VALUES, turn, frames, True, display="ct"
        )
    if page.photometric == _PALETTE and page.dtype.itemsize > 1:
        raise Unreadable("it has a 16-bit palette; save it as gray or RGB")
    channels = 3 if page.photometric in (_PALETTE, _CMYK) else stack.channels
    return Header("tiff", stack.size, channels, stored_dtype(page.dtype), turn, frames)


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    stack = _Stack(data)
    page, frames = stack.page, stack.pixels()
    if stack.others:
        note("frames_ignored")

    def frame(number: int) -> np.ndarray:
        pixels = frames[number].astype(stored_dtype(frames.dtype), copy=False)
        if stack.calibration:
            return pixels.astype(np.float64) * stack.calibration[1] + stack.calibration[0]
        if page.photometric == _PALETTE:
            colours = page.colormap >> (8 if page.colormap.max() > 255 else 0)
            return pixels if request.indices else colours.T.astype(np.uint8)[pixels[..., 0]]
        if page.bitspersample in (1, 2, 4):
            pixels = pixels * np.uint8(255 // (2**page.bitspersample - 1))
        if page.photometric == _CMYK and pixels.dtype.kind == "u":
            light = ~pixels[..., :3] * (~pixels[..., 3:4] / np.iinfo(pixels.dtype).max)
            return np.rint(light).astype(pixels.dtype)
        return (
            ~pixels if page.photometric == _WHITE_IS_ZERO and pixels.dtype.kind == "u" else pixels
        )

    return frame
