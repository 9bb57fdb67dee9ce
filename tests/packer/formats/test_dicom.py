"""DICOM slices made here."""

import shutil

import numpy as np
import pydicom
import pytest
from made_files import HU, packed, write_scan
from make_example_data import write_slice
from PIL import Image
from pydicom.data import get_testdata_file
from support import finding, found, levels_apart

import reader


def test_slices_go_by_position(data):
    for name, z in zip("abcde", [6, 0, 15, 3, 3], strict=True):
        write_slice(data / name, HU + z, "s", z, InstanceNumber=1)
    pack = packed(data)
    assert (pack.column("path"), found(pack)) == (
        list("bdeac"),
        {"slice_gap": 1, "slice_repeated": 1},
    )
    assert np.array_equal(pack[4]["image"][..., 0], HU + 15)
    assert packed(data, limit=2).column("path") == ["b", "d"]


def test_monochrome1_no_preamble_and_fractional_slope(data):
    write_slice(data / "a", HU, "s", 0, PhotometricInterpretation="MONOCHROME1")
    write_slice(data / "b", HU, "s", 1, RescaleSlope=0.5)
    bare = pydicom.dcmread(data / "b")
    bare.preamble, bare.file_meta = None, pydicom.dataset.FileMetaDataset()
    bare.save_as(data / "b", implicit_vr=False, little_endian=True)
    pack = packed(data)
    assert (finding(pack, "monochrome1").count, pack.fields["image"].dtype) == (1, "float32")
    assert np.array_equal([s["image"][..., 0] for s in pack], [HU, (HU + 1024) / 2 - 1024])


def test_padding_is_replaced_before_resize_and_statistics(data):
    write_slice(data / "a.dcm", np.pad(HU, 4, constant_values=-3024), "s", 0)
    file = pydicom.dcmread(data / "a.dcm")
    file.add_new("PixelPaddingValue", "SS", -2000)
    file.save_as(data / "a.dcm")
    pack = packed(data, resize=[8, 9])
    assert pack[0]["image"].min() == pack.fields["image"].statistics.min == -1024


def test_flat_slice_under_minmax(data):
    write_slice(data / "a.dcm", np.full((4, 4), 40), "s", 0)
    dataset = reader.Dataset(packed(data, normalize="minmax"))
    assert dataset[0]["image"].unique().tolist() == [0]
    assert dataset.denormalize(dataset[0]["image"], "image", dataset[0]).unique().tolist() == [40]


def test_only_ct_has_its_padding_replaced_unasked(data):
    stored = np.pad(HU + 1024, 1)
    write_scan(data / "a", stored, "MG", padding=0)
    pack = packed(data)
    assert (pack.fields["image"].display, found(pack)) == ("plain", {})
    assert np.array_equal(pack[0]["image"][..., 0], stored)
    asked = packed(data, padding=-1024)[0]["image"][..., 0]
    assert np.array_equal(asked, np.where(stored, stored, -1024))
    write_scan(data / "b", stored, "CT", padding=0)
    assert [sample["image"].min() for sample in packed(data)] == [0, -1024]


def test_dose_in_gray(data):
    dose = pydicom.dcmread(shutil.copy(get_testdata_file("rtdose.dcm"), data))
    pack = packed(data)
    doses = [sample["image"][..., 0] for sample in pack]
    np.testing.assert_allclose(doses, dose.pixel_array * float(dose.DoseGridScaling), rtol=1e-6)
    assert found(pack) == {}


def test_real_world_values(data):
    mapping = pydicom.Dataset()
    mapping.RealWorldValueSlope, mapping.RealWorldValueIntercept = 0.25, 3.0
    write_scan(data / "a", HU, "MR", RealWorldValueMappingSequence=[mapping])
    pack = packed(data)
    assert (np.array_equal(pack[0]["image"][..., 0], HU / 4 + 3), found(pack)) == (True, {})
    write_scan(data / "a", HU, "MR", RealWorldValueMappingSequence=[mapping], RescaleSlope=2)
    assert found(packed(data)) == {"declared_unapplied": 1}


def test_overlay_bits_are_no_values(data):
    write_scan(data / "a", HU + 1024 + 4096, "CR", BitsStored=12, HighBit=11, PixelRepresentation=0)
    assert np.array_equal(packed(data)[0]["image"][..., 0], HU + 1024)
    write_scan(data / "a", HU + 1024, "CR", BitsStored=12, HighBit=15)
    assert found(packed(data)) == {"declared_unapplied": 1}


def test_mixed_polarity(data):
    write_slice(data / "a", HU, "s", 0, PhotometricInterpretation="MONOCHROME1")
    assert "polarity_mixed" not in found(packed(data))
    write_slice(data / "b", HU, "s", 1)
    assert finding(packed(data), "polarity_mixed").examples == ["a"]


def test_colours(data):
    path = shutil.copy(get_testdata_file("SC_ybr_full_422_uncompressed.dcm"), data)
    ybr = pydicom.pixels.pixel_array(path, raw=True)
    theirs = Image.frombytes("YCbCr", ybr.shape[1::-1], ybr.tobytes()).convert("RGB")
    assert levels_apart(packed(data)[0]["image"], theirs) <= 1
    file = pydicom.dcmread(path)
    file.PhotometricInterpretation = "YBR_PARTIAL_422"
    file.save_as(path)
    with pytest.raises(reader.PackError, match="holds YBR_PARTIAL_422"):
        packed(data)
