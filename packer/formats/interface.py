"""What every file format gives: a `Header` without decoding, and pixels on request."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from msgspec import Struct

from packer.findings import Note

# A header's dtype when only the values can tell: int16 if that holds them exactly, else float32.
BY_VALUES = ""

Frames = Callable[[int], np.ndarray]  # a frame as (H, W) or (H, W, C), in native byte order


class Header(Struct, frozen=True, gc=False, array_like=True):
    format: str
    size: tuple[int, int]  # height and width, before any EXIF orientation
    channels: int  # 1 gray, 2 gray and alpha, 3 RGB, 4 RGBA; 0 if they must be chosen by name
    dtype: str
    orientation: int = 1
    frames: int = 0  # the slices of a scan or a stack; 0 for a plain picture
    measured: bool = False  # values are in physical units, not shares of the dtype's range
    named: dict[str, str] | None = None  # EXR: each channel's dtype
    display: str = "plain"  # how to show it: see `reader.format.manifest.Field`
    decoded_pixels: int = 0  # EXR: those of the data window, which may be the larger
    positions: tuple[float, ...] = ()  # each frame's, in mm along the normal
    # Each frame's place in RAS mm: the centre of its first pixel, the step to the next row and
    # the step to the next column. Empty if the file does not say.
    planes: tuple[tuple[float, ...], ...] = ()
    affine: tuple[float, ...] = ()  # NIfTI
    series: str = ""  # DICOM: a hash of the series' UID
    instance: int = 0
    localizer: bool = False
    hash: str = ""  # of the file's bytes
    corrections: tuple[str, ...] = ()  # codes in `packer.corrections`


class DecodeRequest(Struct, frozen=True):
    indices: bool = False  # a palette's indices, not its colours
    alpha: bool = False
    names: tuple[str, ...] = ()  # EXR channels
    padding: float | None = -1024.0  # DICOM; None keeps it


class Format(Protocol):
    """A module of this package. Any exception but a `PackError` counts as a damaged file."""

    def probe(self, data: bytes) -> Header: ...

    def decode(self, data: bytes, request: DecodeRequest, note: Note) -> Frames: ...


def stored_dtype(dtype: np.dtype) -> str:
    return {"bool": "uint8", "uint64": "int64", "float128": "float64"}.get(dtype.name, dtype.name)
