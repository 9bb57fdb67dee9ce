"""NumPy files: (H, W), (H, W, C) with up to four channels, or a volume of (slices, H, W)."""

import io

import numpy as np

from packer.errors import Unreadable
from packer.findings import Note
from packer.formats.interface import DecodeRequest, Frames, Header, stored_dtype


def _array(data: bytes) -> np.ndarray:
    """A view of `data`, so a header that claims a huge array allocates nothing."""
    file, npy = io.BytesIO(data), np.lib.format
    first = npy.read_magic(file) == (1, 0)
    shape, fortran, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(
        file
    )
    if dtype.kind not in "biuf" or len(shape) not in (2, 3):
        raise Unreadable(f"it holds {dtype} of shape {shape}, not a picture or a volume of numbers")
    return np.ndarray(shape, dtype, data, file.tell(), order="F" if fortran else "C")


def _is_volume(array: np.ndarray) -> bool:
    return array.ndim == 3 and array.shape[2] > 4


def probe(data: bytes) -> Header:
    array = _array(data)
    dtype = stored_dtype(array.dtype)
    if _is_volume(array):
        return Header("npy", (array.shape[1], array.shape[2]), 1, dtype, frames=len(array))
    return Header("npy", (array.shape[0], array.shape[1]), (*array.shape, 1)[2], dtype)


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    array = _array(data)
    frames = array if _is_volume(array) else array[None]
    return lambda frame: frames[frame].astype(stored_dtype(array.dtype), copy=False)
