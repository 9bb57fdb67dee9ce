"""DICOM slices made here."""

import numpy as np
import pydicom
from made_files import HU, packed
from make_example_data import write_slice
from support import finding, found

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
