"""DICOM slices made here."""

import shutil

import numpy as np
import pydicom
import pytest
from made_files import HU, packed, write_scan
from made_volumes import build_volumes
from make_example_data import write_slice
from PIL import Image
from pydicom.data import get_testdata_file
from support import build_folder, finding, found, levels_apart, stopped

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
    assert stopped(packed, data).keys() == {"declared_unapplied"}
    assert np.array_equal(packed(data, accept=["declared_unapplied"])[0]["image"][..., 0], HU * 2)


def test_overlay_bits_are_no_values(data):
    write_scan(data / "a", HU + 1024 + 4096, "CR", BitsStored=12, HighBit=11, PixelRepresentation=0)
    assert np.array_equal(packed(data)[0]["image"][..., 0], HU + 1024)
    write_scan(data / "a", HU + 1024, "CR", BitsStored=12, HighBit=15)
    assert stopped(packed, data).keys() == {"declared_unapplied"}


def write_xray(path, stored, negative, bits=12, signed=0, modality="DX", **tags):
    shown = "MONOCHROME1" if negative else "MONOCHROME2"
    tags |= {"BitsStored": bits, "HighBit": bits - 1, "PixelRepresentation": signed}
    write_scan(path, stored, modality, PhotometricInterpretation=shown, **tags)


def pixels_of(pack):
    return np.array([sample["image"][..., 0] for sample in pack])


@pytest.mark.parametrize(
    ("bits", "signed", "line"), [(12, 0, (1, 0)), (16, 0, (1, 0)), (13, 1, (2, -7))]
)
def test_mixed_polarity(data, bits, signed, line):
    stored, tags = HU + 1000, {"RescaleSlope": line[0], "RescaleIntercept": line[1]}
    write_xray(data / "a", stored, True, bits, signed, **tags)
    assert np.array_equal(pixels_of(packed(data)), [stored * line[0] + line[1]])
    write_xray(data / "b", stored, False, bits, signed, **tags)
    pack = packed(data)
    complement = ~stored if signed else 2**bits - 1 - stored
    assert np.array_equal(pixels_of(pack), np.array([complement, stored]) * line[0] + line[1])
    assert finding(pack, "polarity_mixed").examples == ["a"]
    assert pack.fields["image"].display == "plain"


@pytest.mark.parametrize("negative", [False, True])
def test_polarity_follows_the_like_pack(data, negative):
    write_xray(data / "a", HU + 1000, negative)
    train = build_folder(data, data.parent / "train")
    write_xray(data / "a", 4095 - (HU + 1000), not negative)
    assert np.array_equal(pixels_of(packed(data, like=train.path)), pixels_of(train))


def test_polarity_of_volumes(data):
    for case in "ab":
        for z in range(2):
            place = {"ImagePositionPatient": [0, 0, z], "PixelSpacing": [1, 1]}
            stored = 4095 - (HU + 1000) if case == "a" else HU + 1000
            write_xray(data / case / str(z), stored, case == "a", modality="MR", **place)
    first, second = build_volumes(data, {"image": "{case}"}, data.parent / "p")
    assert np.array_equal(first["image"], second["image"])
    assert np.array_equal(first["image"][0, ..., 0], HU + 1000)


@pytest.mark.parametrize(("modality", "kind"), [("CT", "image"), ("PT", "image"), ("DX", "mask")])
def test_units_and_classes_are_never_inverted(data, modality, kind):
    for name in "ab":
        write_xray(data / name, HU + 1000, name == "a", modality=modality)
    assert np.array_equal(
        [sample["image"].squeeze() for sample in packed(data, fields={"image": {"kind": kind}})],
        [HU + 1000] * 2,
    )


def test_replaced_padding_is_not_inverted(data):
    for name in "ab":
        write_xray(data / name, HU + 1000, name == "a", padding=4095)
    assert stopped(packed, data, padding=0)["polarity_padded"].examples == ["a"]
    assert np.array_equal(pixels_of(packed(data, padding="keep"))[0], 4095 - (HU + 1000))


@pytest.mark.parametrize(("maker", "word"), [("SIEMENS", "MOSAIC"), ("UIH", "VFRAME")])
def test_mosaics_stop(data, maker, word):
    write_scan(data / "a", HU, "MR", Manufacturer=maker, ImageType=["ORIGINAL", "PRIMARY", word])
    assert "dcm2niix" in stopped(packed, data)["dicom_mosaic"].action
    assert np.array_equal(pixels_of(packed(data, accept=["dicom_mosaic"])), [HU])
    with pytest.raises(reader.PackError, match="dcm2niix"):
        build_volumes(data, {"image": "."}, data.parent / "p")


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
