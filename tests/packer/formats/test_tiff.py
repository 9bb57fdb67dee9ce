"""TIFF files made here."""

import io

import numpy as np
import pytest
import tifffile
from made_files import HU, packed
from PIL import Image
from support import found, levels_apart, noise, stopped

import reader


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


def retagged(path, **values):
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in values.items():
            file.pages[0].tags[name].overwrite(value)


@pytest.mark.parametrize("orientation", [1, 3, 6])
@pytest.mark.parametrize(
    ("mode", "compression"),
    [("YCbCr", None), ("YCbCr", "tiff_lzw"), ("YCbCr", "jpeg"), ("LAB", None)],
)
def test_other_colour_spaces(data, mode, compression, orientation):
    image = Image.fromarray(noise(9, 7, 3)).convert(mode)
    image.save(data / "a.tif", compression=compression, tiffinfo={274: orientation})
    theirs = Image.open(io.BytesIO((data / "a.tif").read_bytes())).convert("RGB")
    assert levels_apart(packed(data)[0]["image"], theirs) <= 1


def test_subsampled_ycbcr(data):
    # One block of four lumas and a pair of chromas, in the place of two pixels' samples.
    tifffile.imwrite(data / "a.tif", np.uint8([[[50, 90, 130], [170, 100, 160]]]), photometric=6)
    retagged(data / "a.tif", ImageLength=2, RowsPerStrip=2, YCbCrSubSampling=(2, 2))
    retagged(data / "a.tif", ImageDescription="")
    ycbcr = bytes(value for luma in (50, 90, 130, 170) for value in (luma, 100, 160))
    theirs = Image.frombytes("YCbCr", (2, 2), ycbcr).convert("RGB")
    assert levels_apart(packed(data)[0]["image"], theirs) <= 1


def test_premultiplied_alpha(data):
    pixels = np.asarray(Image.fromarray(noise(9, 7, 4)).convert("RGBa"))
    tifffile.imwrite(data / "a.tif", pixels, photometric="rgb", extrasamples=["assocalpha"])
    assert np.array_equal(packed(data, channels="rgba")[0]["image"], Image.open(data / "a.tif"))


@pytest.mark.parametrize("photometric", [9, 10, 32803, 32845, 34892, 77])
def test_unknown_colours_are_refused(data, photometric):
    tifffile.imwrite(data / "a.tif", noise(9, 7, 3))
    retagged(data / "a.tif", PhotometricInterpretation=photometric)
    with pytest.raises(reader.PackError, match=r"a\.tif: it holds .* cannot interpret"):
        packed(data)


def test_other_inks_are_refused(data):
    inks = [(332, "H", 1, 2)]
    tifffile.imwrite(data / "a.tif", noise(9, 7, 4), photometric="separated", extratags=inks)
    with pytest.raises(reader.PackError, match="inks other than CMYK"):
        packed(data)


def test_twelve_bit_white_is_zero(data):
    tifffile.imwrite(data / "a.tif", np.uint16([[0x12FF, 0xF000]]), byteorder=">", metadata=None)
    retagged(data / "a.tif", BitsPerSample=12, PhotometricInterpretation=0)
    assert packed(data)[0]["image"].ravel().tolist() == [4095 - 0x12F, 4095 - 0xFF0]


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_signed_white_is_zero_is_said(data, dtype):
    tifffile.imwrite(data / "a.tif", HU.astype(dtype), photometric="miniswhite")
    assert stopped(packed, data).keys() == {"declared_unapplied"}
    pack = packed(data, accept=["declared_unapplied"])
    assert np.array_equal(pack[0]["image"][..., 0], HU)


def test_thumbnails_are_passed_over(data):
    with tifffile.TiffWriter(data / "a.tif") as file:
        file.write(noise(3, 3), subfiletype=1, metadata=None)
        file.write(noise(9, 7), metadata=None)
    pack = packed(data)
    assert (np.array_equal(pack[0]["image"][..., 0], noise(9, 7)), found(pack)) == (True, {})


def test_times_and_depths(data):
    stack = noise(2, 3, 2, 9, 7)
    tifffile.imwrite(data / "a.tif", stack, imagej=True, metadata={"axes": "TZCYX"})
    assert stopped(packed, data).keys() == {"axes_flattened"}
    pack = packed(data, accept=["axes_flattened"])
    assert len(pack) == 6
    assert np.array_equal(pack[4]["image"], np.moveaxis(stack[1, 1], 0, 2))


def test_missing_ome_planes_are_refused(data):
    tifffile.imwrite(data / "a.ome.tif", noise(2, 9, 7), metadata={"axes": "CYX"})
    text = tifffile.tiffcomment(data / "a.ome.tif").replace('SizeZ="1"', 'SizeZ="2"')
    tifffile.tiffcomment(data / "a.ome.tif", text)
    with pytest.raises(reader.PackError, match="planes are missing"):
        packed(data)


def test_gdal_nodata(data):
    heights = np.float32([[-3.4e38, 7]])
    tifffile.imwrite(data / "a.tif", heights, extratags=[(42113, "s", 0, "-3.4e38")])
    tifffile.imwrite(data / "b.tif", heights, extratags=[(42113, "s", 0, "-9999")])
    assert stopped(packed, data)["nodata_kept"].count == 1
    assert np.array_equal(packed(data, accept=["nodata_kept"])[0]["image"][..., 0], heights)
    assert found(packed(data, padding="keep")) == {}
    assert packed(data, padding=0)[0]["image"].ravel().tolist() == [0, 7]


def test_black_for_no_data_is_ordinary(data):
    pixels = noise(9, 7, 3) * np.tri(9, 7, dtype=np.uint8)[..., None]
    tifffile.imwrite(data / "a.tif", pixels, extratags=[(42113, "s", 0, "0")])
    pack = packed(data)
    assert (np.array_equal(pack[0]["image"], pixels), found(pack)) == (True, {})


def gdal_tag(scales, offsets):
    items = [
        f'<Item name="{role.upper()}" sample="{band}" role="{role}">{value}</Item>'
        for role, values in (("scale", scales), ("offset", offsets))
        for band, value in enumerate(values)
    ]
    return 42112, "s", 0, f"<GDALMetadata>{''.join(items)}</GDALMetadata>"


def test_gdal_scale_and_offset(data):
    pixels, scales, offsets = noise(9, 7, 3, dtype=np.uint16), [0.5, 1, 2], [-3, 0, 0.25]
    tifffile.imwrite(data / "a.tif", pixels, extratags=[gdal_tag(scales, offsets)])
    pack = packed(data)
    assert (np.array_equal(pack[0]["image"], pixels * scales + offsets), found(pack)) == (True, {})
    nodata = 42113, "s", 0, "8"
    tifffile.imwrite(data / "a.tif", pixels, extratags=[gdal_tag(scales, offsets), nodata])
    assert "declared_unapplied" in stopped(packed, data)
    tifffile.imwrite(data / "a.tif", np.uint16([[8, 16]]), extratags=[gdal_tag([0.5], [1]), nodata])
    assert packed(data, padding=-1)[0]["image"].ravel().tolist() == [-1, 9]
