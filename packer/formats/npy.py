"""NumPy files: (H, W), (H, W, C) with up to four channels, or a volume of (slices, H, W).

Of four axes, the shorter of the first and the last holds a volume's channels.
"""

import io

import numpy as np

from packer.errors import Unreadable
from packer.findings import Note
from packer.formats import axes
from packer.formats.interface import DecodeRequest, Doubt, Frames, Header, as_stored, stored_dtype


def _array(data: bytes) -> np.ndarray:
    """A view of `data`, so a header that claims a huge array allocates nothing."""
    file, npy = io.BytesIO(data), np.lib.format
    first = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(file)
    if dtype.kind not in "biuf" or len(shape) not in (2, 3, 4):
        raise Unreadable(f"it holds {dtype} of shape {shape}, not a picture or a volume of numbers")
    return np.ndarray(shape, dtype, data, file.tell(), order="F" if fortran else "C")


def _is_volume(array: np.ndarray) -> bool:
    return array.ndim == 3 and array.shape[2] > 4


def _channels_last(array: np.ndarray) -> np.ndarray:
    return array if array.shape[3] < array.shape[0] else np.moveaxis(array, 0, 3)


def probe(data: bytes) -> Header:
    array = _array(data)
    dtype = stored_dtype(array.dtype)
    overflows = array.dtype.name == "uint64" and int(array.max(initial=0)) >= 2**63
    defects = ("uint64",) * overflows
    if array.ndim == 4:
        slices, height, width, channels = _channels_last(array).shape
        if not array.size:
            raise Unreadable("it has no pixels")
        return Header("npy", (height, width), channels, dtype, frames=slices, fourth_axis=True)
    first, second, third = (*array.shape, 1)[:3]
    if not _is_volume(array):
        return Header("npy", (first, second), third, dtype, defects=defects)
    two = (Doubt("axes_assumed", f"shape {array.shape}"),) * (first == 2)
    few = (Doubt("volume_assumed", f"shape {array.shape}"),) * (first in (3, 4))
    return Header(
        "npy", (second, third), 1, dtype, frames=first, unnamed_axes=True,
        doubts=two or few or axes.doubts(first, second, third), defects=defects,
    )  # fmt: skip


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    array = _array(data)
    if array.ndim == 4:
        frames = _channels_last(array)
    else:
        frames = array if _is_volume(array) else array[None]
    return lambda frame: as_stored(frames[frame])
