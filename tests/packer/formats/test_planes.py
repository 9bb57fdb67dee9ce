"""Where each frame of a scan lies, in RAS millimetres."""

import nibabel
import numpy as np
import pydicom
import pytest
from nibabel.affines import apply_affine
from pydicom.data import get_testdata_file

from packer import formats

AFFINE = np.array([[0, -0.7, 0.1, 30], [0.5, 0, 0, -20], [0, 0.1, 2, 5], [0, 0, 0, 1]])


@pytest.mark.parametrize("unit, mm", [("mm", 1), ("unknown", 1), ("meter", 1e3), ("micron", 1e-3)])
@pytest.mark.parametrize("shape", [(4, 5, 3), (4, 5)])
def test_nifti_planes_are_in_millimetres(unit, mm, shape):
    image = nibabel.Nifti1Image(np.zeros(shape, np.int16), np.diag([1 / mm] * 3 + [1]) @ AFFINE)
    image.header.set_xyzt_units(unit, "sec")
    header = formats.probe(image.to_bytes(), 1000)
    assert len(header.planes) == header.frames
    for k, plane in enumerate(header.planes):
        origin, down, across = np.reshape(plane, (3, 3))
        assert origin + 4 * down + 3 * across == pytest.approx(apply_affine(AFFINE, (3, 4, k)))
    assert np.diff(header.positions) == pytest.approx([np.hypot(0.1, 2)] * (header.frames - 1))


def test_a_nifti_with_neither_form_has_no_planes():
    image = nibabel.Nifti1Image(np.zeros((4, 5, 3), np.int16), None)
    assert formats.probe(image.to_bytes(), 1000).planes == ()


def test_dicom_planes_are_turned_from_lps(tmp_path):
    file = pydicom.dcmread(get_testdata_file("CT_small.dcm"))
    file.ImagePositionPatient, file.PixelSpacing = [1, 2, 3], [0.5, 0.25]
    file.ImageOrientationPatient = [1, 0, 0, 0, 0.6, 0.8]
    file.save_as(tmp_path / "a")
    header = formats.probe((tmp_path / "a").read_bytes(), 10**6)
    assert header.planes == ((-1, -2, 3, 0, -0.3, 0.4, -0.25, 0, 0),)
