"""What a file means, on files made here."""

import sys

import cv2
import nibabel
import numpy as np
import OpenEXR
import pydicom
import pytest
import tifffile
from make_example_data import write_exr, write_slice
from PIL import Image
from support import build_folder, build_pairs, finding, found, noise, save

import reader

HU = noise(8, 10, dtype=np.uint16).astype(np.int64) % 3000 - 1000


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def packed(data, **keys):
    return build_folder(data, data.parent, **keys)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "BMP", "GIF", "TIFF"])
def test_known_by_content(data, kind):
    path = save(data / "a.jpg", noise(9, 7, 3), format=kind, lossless=True)
    assert np.array_equal(packed(data)[0]["image"], Image.open(path).convert("RGB"))


@pytest.mark.parametrize(
    "kind", ["PNG", "WEBP", "BMP", "GIF", "TIFF", "JPEG", "EXR", "DCM", "NII", "NPY"]
)
def test_half_a_file_stops_the_build(data, kind):
    path, pixels = data / f"a.{kind.lower()}", noise(64, 64, 3)
    writers = {
        "EXR": lambda: write_exr(path, pixels),
        "DCM": lambda: write_slice(path, pixels[..., 0].astype(int), "s", 0),
        "NII": lambda: nibabel.Nifti1Image(pixels, np.eye(4)).to_filename(path),
        "NPY": lambda: np.save(path, pixels),
    }
    writers.get(kind, lambda: save(path, pixels))()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    save(data / "b.png", pixels)
    with pytest.raises(reader.PackError, match=rf"{path.name}: it is truncated"):
        packed(data, dtype="float32")
    pack = packed(data, on_error="skip", dtype="float32")
    assert pack.column("path") == ["b.png"]
    assert finding(pack, "file_skipped").examples[0].startswith(path.name)


@pytest.mark.parametrize("channels", [1, 3])
def test_sixteen_bits_arrive(data, channels):
    pixels = noise(9, 7, channels, dtype=np.uint16)
    cv2.imwrite(str(data / "a.png"), pixels[..., ::-1])
    assert np.array_equal(reader.Dataset(packed(data))[0]["image"].permute(1, 2, 0), pixels)
    unit = reader.Dataset(packed(data, normalize="unit"))[0]["image"].permute(1, 2, 0)
    np.testing.assert_allclose(unit, pixels / 65535, atol=1e-6)
    assert np.array_equal(packed(data, dtype="uint8")[0]["image"], np.rint(pixels / 257))


def test_channels(data):
    for i in range(5):
        save(data / f"{i}.png", noise(4, 4, seed=i))
    assert packed(data).fields["image"].channels == 1
    assert packed(data, normalize="imagenet").fields["image"].channels == 3
    colour = Image.open(save(data / "9.png", noise(4, 4, 4)))
    assert finding(packed(data), "channels_decided").examples == ["9.png"]
    for channels, mode in [("auto", "RGB"), ("gray", "L"), ("rgba", "RGBA")]:
        assert np.array_equal(
            packed(data, channels=channels)[5]["image"].squeeze(), colour.convert(mode)
        )


def test_integers_with_floats_need_a_dtype(data):
    save(data / "a.png", noise(4, 4))
    np.save(data / "b.npy", np.full((4, 4), 1e6, np.float32))
    with pytest.raises(reader.PackError, match=r"a\.png holds uint8.*set dtype"):
        packed(data)
    with pytest.raises(reader.PackError, match=r"b\.npy.*overflow float16"):
        packed(data, dtype="float16")
    assert np.array_equal(packed(data, dtype="float32")[0]["image"][..., 0], noise(4, 4))


def test_palette_mask_keeps_its_indices(data):
    mask = Image.fromarray(np.array([[0, 1, 255]] * 3, np.uint8))
    mask.putpalette(noise(768).tolist())
    mask.save(data / "m.png")
    keys = {"fields": {"image": {"kind": "mask"}}, "normalize": "imagenet", "storage": "jpeg"}
    sample = reader.Dataset(packed(data, resize={"size": [8, 6], "fit": "pad"}, **keys))[0]
    assert sample["image"].tolist() == [[0, 0, 1, 1, 255, 255]] * 6 + [[255] * 6] * 2
    assert sample["valid_size"].tolist() == [6, 6]
    save(data / "m.png", noise(3, 3, 3))
    with pytest.raises(reader.PackError, match="colour picture"):
        packed(data, **keys)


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


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_imagej_calibration(data, dtype):
    stack = np.stack([HU, HU + 1])
    metadata = {"cf": 0, "c0": -32768.0, "c1": 1.0, "axes": "ZYX"}
    tifffile.imwrite(data / "a.tif", (stack + 32768).astype(dtype), imagej=True, metadata=metadata)
    pack = packed(data)
    assert (pack.fields["image"].dtype, pack.column("slice").tolist()) == ("int16", [0, 1])
    assert np.array_equal([s["image"][..., 0] for s in pack], stack)


@pytest.mark.parametrize("mode", ["1", "P", "CMYK", "RGBA", "I;16", "F"])
def test_tiff_modes(data, mode):
    image = Image.fromarray(
        noise(9, 7, 3) if mode in ("P", "CMYK", "RGBA") else noise(9, 7)
    ).convert(mode)
    image.save(data / "a.tif", compression="tiff_lzw")
    expected = image if mode in ("I;16", "F") else image.convert("L" if mode == "1" else "RGB")
    assert np.array_equal(packed(data)[0]["image"].squeeze(), expected)


def test_volume_pairs(data):
    volume = noise(5, 6, 3).astype(np.int16)
    for folder, shift in (("ct", 0), ("seg", 9)):
        (data / folder).mkdir()
        nibabel.Nifti1Image(volume, np.eye(4) + shift * np.eye(4, k=3)).to_filename(
            data / folder / "p.nii.gz"
        )
    pack = build_pairs(
        data, data.parent, {"ct": "ct", "seg": "seg"}, fields={"seg": {"kind": "mask"}}
    )
    assert (pack.column("key"), found(pack)) == (["p/0", "p/1", "p/2"], {"pair_misaligned": 3})
    assert np.array_equal(pack[1]["seg"], volume[..., 1].T)


def test_exr_window(data):
    header = {
        "dataWindow": (np.int32([-1, 2]), np.int32([1, 3])),
        "displayWindow": (np.int32([0, 0]), np.int32([3, 3])),
    }
    OpenEXR.File(header, {"Y": np.float16([[1, 2, 3], [4, 5, 6]])}).write(str(data / "a.exr"))
    assert packed(data)[0]["image"][..., 0].tolist() == [
        [0] * 4,
        [0] * 4,
        [2, 3, 0, 0],
        [5, 6, 0, 0],
    ]


def test_nan_does_not_spread(data):
    pixels = np.ones((8, 8, 3))
    pixels[3, 3] = np.nan
    write_exr(data / "a.exr", pixels)
    with pytest.raises(reader.PackError, match=r"a\.exr: 3 values.*nonfinite"):
        packed(data)
    assert (packed(data, nonfinite=1, resize=[3, 3])[0]["image"] == 1).all()


def test_a_missing_extra_gives_its_command(data, monkeypatch):
    write_exr(data / "a.exr", np.ones((2, 2, 3)))
    monkeypatch.delitem(sys.modules, "packer.formats.exr", raising=False)
    monkeypatch.setitem(sys.modules, "OpenEXR", None)
    with pytest.raises(reader.PackError, match=r'a\.exr: .*pip install "\.\[exr\]"'):
        packed(data, on_error="skip")
