"""What every file format gives: a `Header` without decoding, and pixels on request."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from msgspec import Struct

from packer.findings import Note


class Header(Struct, frozen=True, gc=False):
    format: str
    size: tuple[int, int]  # height and width, before any EXIF orientation
    channels: int  # 1 gray, 2 gray and alpha, 3 RGB, 4 RGBA
    dtype: str
    orientation: int = 1
    frames: int = 0  # the slices of a volume; 0 for a single picture
    measured: bool = False  # values are in physical units, not shares of the dtype's range
    named: dict[str, str] = {}  # EXR: each channel's dtype
    display: str = "plain"  # how to show it: see `reader.manifest.Field`
    hash: str = ""  # of the file's bytes


class Request(Struct, frozen=True):
    indices: bool = False  # a palette's indices, not its colours
    alpha: bool = False
    names: tuple[str, ...] = ()  # EXR channels
    padding: float | None = -1024.0  # DICOM; None keeps it


class Format(Protocol):
    """A module of this package. Any exception but a `PackError` counts as a damaged file."""

    def probe(self, data: bytes) -> Header: ...

    def decode(self, data: bytes, request: Request, note: Note) -> Sequence[np.ndarray]:
        """The frames, each (H, W) or (H, W, C), in native byte order."""
