"""NIfTI volumes, through nibabel. Slice k is `data[:, :, k].T`; nothing is reoriented."""

import gzip
import io
import itertools
import math
from typing import Any, cast

import numpy as np

from packer.errors import Unreadable
from packer.findings import Note
from packer.formats import scans
from packer.formats.interface import DecodeRequest, Doubt, Frames, Header
from reader.errors import missing_extra

try:
    import nibabel
    from nibabel import Nifti1Image
except ImportError:
    raise missing_extra("reading NIfTI", "ct") from None

_MILLIMETRES = {1: 1000.0, 3: 0.001}  # in a metre and a micron, by their codes in the header
_ATLAS = 3  # the first code of a standard space, such as MNI
_FINE_SLOPE = 0.25
_PIECE = 1 << 20


class _Gzip(gzip.GzipFile):
    def readinto(self, buffer: Any) -> int:
        """In pieces, where the plain one holds the volume twice."""
        view, done = memoryview(buffer).cast("B"), 0
        while piece := self.read(min(len(view) - done, _PIECE)):
            view[done : done + len(piece)] = piece
            done += len(piece)
        return done


class _Scaling(nibabel.Nifti1Header):
    def get_slope_inter(self) -> tuple[float | None, float | None]:
        """NIfTI's C library takes an intercept that is no number for 0. nibabel refuses it."""
        if not np.isfinite(self["scl_inter"]):
            self["scl_inter"] = 0
        return super().get_slope_inter()


class _Scaling2(_Scaling, nibabel.Nifti2Header):
    pass


class _Nifti1(Nifti1Image):
    header_class = _Scaling


class _Nifti2(nibabel.Nifti2Image):
    header_class = _Scaling2


def _open(data: bytes) -> tuple[Nifti1Image, io.BufferedIOBase]:
    file: io.BufferedIOBase = io.BytesIO(data)
    file = _Gzip(fileobj=file) if data.startswith(b"\x1f\x8b") else file
    is_nifti2 = file.read(8)[4:7] == b"n+2"
    file.seek(0)
    image = (_Nifti2 if is_nifti2 else _Nifti1).from_stream(file)
    if image.get_data_dtype().kind not in "iuf" or sum(side != 1 for side in image.shape[3:]) > 1:
        raise Unreadable(f"it is not one gray volume (its shape is {image.shape}); split it first")
    return image, file


def _affine(image: Nifti1Image) -> np.ndarray:
    """(3, 4), from voxels to RAS millimetres. The sform goes before the qform, as in nibabel."""
    return image.affine[:3] * _MILLIMETRES.get(int(image.header["xyzt_units"]) & 7, 1.0)


def _doubts(image: Nifti1Image) -> tuple[Doubt, ...]:
    """Programs differ in which of the two forms they heed."""
    header = image.header
    if not (header["qform_code"] and header["sform_code"]):
        return ()
    try:
        qform, unsheared = header.get_qform(), header.copy()
        unsheared.set_qform(header.get_sform())  # a qform cannot hold a tilted gantry's shear
        between = np.linalg.solve(unsheared.get_qform(), qform)
    except (ValueError, nibabel.spatialimages.HeaderDataError):
        return ()
    corners = itertools.product(*[(0, side - 1) for side in (*image.shape, 1)[:3]], [1])
    voxels = np.abs((between - np.eye(4)) @ np.array(list(corners)).T).max()
    # An sform into an atlas differs by design, but does not mirror.
    atlas = header["sform_code"] >= _ATLAS > header["qform_code"] and np.linalg.det(between) > 0
    if atlas or not voxels > 0.5:
        return ()
    differ = Doubt("forms_differ", f"by {voxels:.3g} voxels")
    if np.linalg.det(between) > 0:
        return (differ,)
    ours, other = ("".join(nibabel.aff2axcodes(form)) for form in (header.get_sform(), qform))
    return differ, Doubt("forms_mirrored", f"its sform is {ours}, and its qform {other}")


def _shape(image: Nifti1Image) -> tuple[int, ...]:
    """(slices, H, W, C)."""
    width, height, slices = (*image.shape, 1)[:3]
    return slices, height, width, math.prod(image.shape[3:])


def probe(data: bytes) -> Header:
    image, _ = _open(data)
    placed = bool(image.header["qform_code"] or image.header["sform_code"])
    return scans.header("nifti", _shape(image), _affine(image), placed, _doubts(image))


def decode(data: bytes, request: DecodeRequest, note: Note) -> Frames:
    image, file = _open(data)
    slices, height, width, channels = _shape(image)
    voxels = cast(nibabel.arrayproxy.ArrayProxy, image.dataobj)
    stored = voxels.get_unscaled().reshape((width, height, slices, channels), order="F")
    file.read(1)  # at its end, gzip compares the checksum
    slope = voxels.slope
    scaled = scans.frames(stored.transpose(2, 1, 0, 3), slope, voxels.inter)

    def labels(number: int) -> np.ndarray:
        """Labels that were spread over an integer type come back up to half a step off."""
        whole = np.rint(values := scaled(number))
        return np.where(np.abs(values - whole) <= 0.51 * abs(slope), whole, values)

    spread = request.indices and stored.dtype.kind != "f" and abs(slope) <= _FINE_SLOPE
    return labels if spread else scaled
