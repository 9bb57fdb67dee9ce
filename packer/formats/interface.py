"""What every file format gives: a `Header` without decoding, and pixels on request."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from msgspec import Struct

from packer.errors import Unreadable
from packer.findings import Note
from packer.stamps import DECODER_VERSIONS

# A header's dtype when only the values can tell: int16 if that holds them exactly, else float32.
BY_VALUES = ""
VOLUME_FORMATS = ("nifti", "nrrd", "metaimage")  # one file, with one even grid
VIDEO = "video"  # its `Header.format`

_MILLIMETRES = {
    "m": 1e3, "meter": 1e3, "cm": 10.0, "mm": 1.0, "millimeter": 1.0, "inch": 25.4, "nm": 1e-6,
    **dict.fromkeys(("um", "\xb5m", "\u03bcm", "micron", "micrometer"), 1e-3),
}  # fmt: skip

Frames = Callable[[int], np.ndarray]  # a frame as (H, W) or (H, W, C), in native byte order


class Doubt(NamedTuple):
    """A finding that a file's header is enough for."""

    code: str
    detail: str = ""


class Timeline(Struct, frozen=True, gc=False, array_like=True):
    """When the frames of a video are shown, in seconds from the first."""

    times: bytes  # a float64 for each
    end: float  # of the last
    foretold: bool  # by the packets, with no count of decoded frames

    @property
    def seconds(self) -> np.ndarray:
        return np.frombuffer(self.times)


class Segment(NamedTuple):
    name: str
    number: int  # no other segment of its file has it
    layer: int
    value: int  # of its voxels in that layer; 0 if all that are not 0 are its own


class Segmentation(Struct, frozen=True, array_like=True):
    """What a DICOM SEG or a 3D Slicer file says beyond its grid."""

    segments: tuple[Segment, ...]
    series: tuple[str, ...] = ()  # DICOM: those that it was drawn on; see `Header.series`
    spacing: float = 0  # DICOM: mm between its slices, if it says
    thickness: float = 0
    frames: bytes = b""  # DICOM: int32 pairs of each frame's slice and layer
    full: int = 0  # DICOM: the value that stands for 1, if it may hold fractions
    # From its voxels:
    fractions: bool = False  # it does hold some
    overlaps: tuple[tuple[int, int], ...] = ()  # pairs of places in `segments`
    box: tuple[int, ...] = ()  # the first slice, row and column with a label, then the last


class Header(Struct, frozen=True, gc=False, array_like=True):
    format: str
    size: tuple[int, int]  # height and width, before any EXIF orientation
    channels: int  # all but alpha: 1 is gray and 3 is RGB; 0 if they must be chosen by name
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
    axis: int = 0  # 1 or 2: a volume is cut along its rows or columns, not into its frames
    series: str = ""  # DICOM: a hash of the series' UID
    instance: int = 0
    localizer: bool = False
    every_name: tuple[str, ...] = ()  # EXR: each channel once
    alpha: bool = False  # it declares one, which follows the other channels
    alpha_shows: bool = False  # the picture looks different without it
    alpha_divides: bool = False  # it tells apart pixels of one value
    palette: bytes = b""  # RGB; the survey puts `colours` in its place
    colours: bytes = b""  # int32 pairs of 0xRRGGBB and index, for the palette's entries in use
    lossy: bool = False
    stretched: int = 0  # for 2 or 4 bits, 85 or 17: the factor that takes an image to 0..255
    white_is_zero: bool = False  # TIFF: an image is inverted, and a mask is not
    nodata: float | None = None  # TIFF: the value that stands for none, if it occurs
    padded: bool = False  # DICOM other than CT that declares a padding value
    unnamed_axes: bool = False  # a volume that may as well be one picture: see `axes`
    channel_axis: int | None = None  # if it is taken for one picture
    doubts: tuple[Doubt, ...] = ()
    hash: str = ""  # of the file's bytes
    defects: tuple[str, ...] = ()  # for which decoding will refuse it
    fourth_axis: bool = False  # a volume whose channels are contrasts, times or layers
    spacing: tuple[float, ...] = ()  # mm along slices, rows and columns; empty if unknown
    fits_uint8: bool = False  # the survey saw only whole values of 0..255
    rescale: tuple[float, float] | None = None  # a slope and an intercept that its field calls for
    ends: float | None = None  # gray DICOM with no units: its lowest value plus its highest
    alpha_draws: bool = False  # without alpha, next to nothing is left of the picture
    segmentation: Segmentation | None = None
    one_bit: bool = False  # gray; it is decoded as 0 and 255, also for a mask
    keeps_numbers: bool = False  # a mask of under 8 bits is not stretched to 0..255
    timeline: Timeline | None = None  # of a video

    @property
    def version(self) -> int:
        """Of its decoder."""
        return DECODER_VERSIONS.get(self.format, 1)

    @property
    def is_turned(self) -> bool:
        """Whether `polarity` inverts it."""
        return self.rescale is not None and self.rescale[0] < 0


class DecodeRequest(Struct, frozen=True):
    indices: bool = False  # the numbers as stored: a palette's indices, and no stretch to white
    alpha: bool = False
    names: tuple[str, ...] = ()  # EXR channels
    padding: float | None = -1024.0  # DICOM; None keeps it
    ct_only: bool = True  # other modalities keep their padding


class Format(Protocol):
    """A module of this package. Any exception but a `PackError` counts as a damaged file."""

    def probe(self, data: bytes) -> Header: ...

    def decode(self, data: bytes, request: DecodeRequest, note: Note) -> Frames: ...


def millimetres(unit: str) -> float | None:
    """The length of a unit, as files spell it."""
    return _MILLIMETRES.get(unit.strip().lower().removesuffix("s").replace("\\u00b5", "µ"))


def scale_applied(slopes: Sequence[float], intercepts: Sequence[float]) -> tuple[Doubt, ...]:
    """The note on a declared scale and offset, for one band or for each."""
    lines = (line for line in zip(slopes, intercepts, strict=True) if line != (1, 0))
    return tuple(Doubt("scale_applied", f"times {a:g}, plus {b:g}") for a, b in lines)[:1]


def stored_dtype(dtype: np.dtype) -> str:
    return {"bool": "uint8", "uint64": "int64", "float128": "float64"}.get(dtype.name, dtype.name)


def as_stored(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype.name == "uint64" and pixels.max(initial=0) >= 2**63:
        raise Unreadable(f"its values, up to {pixels.max()}, overflow int64; renumber them")
    return pixels.astype(stored_dtype(pixels.dtype), copy=False)


def stretch_of(bits: int) -> int:
    """See `Header.stretched`."""
    return {2: 85, 4: 17}.get(bits, 0)


def opaque(dtype: np.dtype) -> int:
    """The alpha of a pixel that covers all."""
    return 1 if dtype.kind == "f" else int(np.iinfo(dtype).max)


def full_range(pixels: np.ndarray, white: int) -> np.ndarray:
    """Unsigned values from 0..white to the whole range of their dtype."""
    top = opaque(pixels.dtype)
    return pixels if white == top else np.rint(pixels / white * top).astype(pixels.dtype)


def rescaled(pixels: np.ndarray, header: Header) -> np.ndarray:
    """A decoded frame under `Header.rescale`. Alpha stays as it is."""
    if header.rescale is None:
        return pixels
    slope, intercept = header.rescale
    result = np.atleast_3d(pixels).copy()
    values = result[..., : header.channels]
    values[:] = values.astype(np.float64) * slope + intercept
    return result.reshape(pixels.shape)
