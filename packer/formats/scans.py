"""What NIfTI, NRRD and MetaImage share: a block of voxels, and its place in the patient."""

import bz2
import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from packer.errors import Unreadable
from packer.formats.interface import BY_VALUES, Doubt, Frames, Header

LPS = np.array([[-1.0], [-1.0], [1.0]])  # times an affine to LPS, it gives the one to RAS
_MOST_SLICES = 100_000  # each has a plane in the header, which is made before any limit is applied
_BITE = 1 << 11  # which may grow a thousandfold
_MOST_SKIPPED = 1 << 18  # bytes before packed voxels: another format's header


def header(
    format: str, shape: tuple[int, ...], affine: np.ndarray | None, placed: bool,
    doubts: tuple[Doubt, ...] = (),
) -> Header:  # fmt: skip
    """`shape` is (slices, H, W, C). `affine` is (3, 4), from (column, row, slice, 1) to RAS mm.

    Unless it is `placed`, only the lengths of its steps mean something.
    """
    slices, height, width, channels = shape
    if min(slices, channels) < 1:
        raise Unreadable("it has no pixels")
    if slices > _MOST_SLICES:
        raise Unreadable(f"it has {slices:,} slices, and at most {_MOST_SLICES:,} are read")
    positions: tuple[float, ...] = ()
    planes: tuple[tuple[float, ...], ...] = ()
    spacing: tuple[float, ...] = ()
    if affine is not None:
        across, down, step, origin = affine.T
        apart = float(np.linalg.norm(step)) or 1.0
        positions = tuple((origin @ step / apart + apart * np.arange(slices)).tolist())
        if placed:
            planes = tuple(
                tuple(np.r_[origin + k * step, down, across].tolist()) for k in range(slices)
            )
        lengths = (apart, math.hypot(*down), math.hypot(*across))
        spacing = lengths if all(0 < length < math.inf for length in lengths) else ()
    return Header(
        format, (height, width), channels, BY_VALUES, frames=slices, measured=True, display="ct",
        positions=positions, planes=planes, spacing=spacing, fourth_axis=channels > 1,
        doubts=doubts,
    )  # fmt: skip


def affine_of(steps: np.ndarray, origin: ArrayLike) -> np.ndarray:
    """(3, 4), from a row for each axis' step. A flat file's slice is 1 mm thick."""
    affine = np.zeros((3, 4))
    steps, origin = steps[:3, :3], np.asarray(origin)[:3]
    affine[: steps.shape[1], : len(steps)], affine[: len(origin), 3] = steps.T, origin
    if len(steps) == 2:
        normal = np.cross(affine[:, 0], affine[:, 1])
        affine[:, 2] = normal / np.linalg.norm(normal)
    if not np.isfinite(affine).all() or not np.linalg.det(affine[:, :3]):
        raise Unreadable("its spacing or directions are zero or no numbers; correct its header")
    return affine


def voxels(body: memoryview, encoding: str, dtype: np.dtype, count: int, skip: int) -> np.ndarray:
    """`count` values, after `skip` bytes of what `body` unpacks to; -1 takes the last ones."""
    size = count * dtype.itemsize
    if encoding == "text":
        values = np.fromstring(bytes(body[skip:]), np.float64, sep=" ")
        if len(values) != count:
            raise ValueError(f"it has {len(values):,} values, not {count:,}")
        return values
    if encoding != "raw":
        before = skip if 0 <= skip < _MOST_SKIPPED else _MOST_SKIPPED
        body = _unpacked(body, encoding, size + before)
    start = skip if skip >= 0 else max(len(body) - size, 0)
    if len(body) - start < size or len(body) - start > size + 2:  # a line's end may follow
        raise ValueError(f"it has {max(len(body) - start, 0):,} bytes of voxels, not {size:,}")
    return np.frombuffer(body, dtype, count, start)


def _unpacked(body: memoryview, encoding: str, most: int) -> memoryview:
    """Never holds more than `most` bytes, whatever the stream would give."""
    out, done, at = memoryview(np.empty(most, np.uint8).data), 0, 0
    while done < most and (at < len(body) or not done):  # parallel packers write several streams
        stream: Any = bz2.BZ2Decompressor() if encoding == "bzip2" else zlib.decompressobj(47)
        while not stream.eof:
            if at >= len(body):
                raise ValueError("its voxels end early")
            bite = body[at : at + _BITE]
            part = stream.decompress(bite, most - done + 1)
            if len(part) > most - done:
                raise ValueError("it has more voxels than its header says")
            out[done : done + len(part)] = part
            done, at = done + len(part), at + len(bite)
        at -= len(stream.unused_data)
    return out[:done]


def frames(volume: np.ndarray, slope: float = 1.0, intercept: float = 0.0) -> Frames:
    """Of (slices, H, W, C), as float64."""

    def frame(number: int) -> np.ndarray:
        stored = volume[number] if volume.shape[3] > 1 else volume[number, ..., 0]
        values = stored.astype(np.float64)
        if slope != 1:
            values *= slope
        if intercept or stored.dtype.kind == "f" or slope != 1:  # which also turns -0 into 0
            values += intercept
        return values

    return frame
