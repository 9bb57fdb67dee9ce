"""Real EXR files against OpenEXR."""

import numpy as np
import OpenEXR
import pytest
from support import build_folder, build_pairs, by_path, finding

import reader


def exr(path):
    part = OpenEXR.File(str(path), separate_channels=True).parts[0]
    return {name: channel.pixels for name, channel in part.channels.items()}, part.header


def test_openexr_images(corpus, tmp_path):
    root = corpus / "exr/openexr_images"
    pack = build_folder(root, tmp_path, nonfinite="keep", on_error="skip")
    skipped = sorted(finding(pack, "file_skipped").examples)
    assert len(pack) == 38 - len(skipped) == 36
    assert "WideFloatRange.exr: it has no plain R, G, B or Y channel" in skipped[0]
    assert "Trunks.exr: it is a deep EXR" in skipped[1]
    assert pack.fields["image"].dtype == "float16"
    pictures = by_path(pack)
    for name, pixels in pictures.items():
        channels, header = exr(root / name)
        if "RY" in channels:
            continue
        data = np.stack([channels.get(c, channels.get("Y")) for c in "RGB"], -1)
        (left, top), (right, bottom) = header["displayWindow"]
        y, x = (
            np.mgrid[top : bottom + 1, left : right + 1] - header["dataWindow"][0][::-1, None, None]
        )
        inside = (y >= 0) & (x >= 0) & (y < data.shape[0]) & (x < data.shape[1])
        assert np.array_equal(pixels[inside], data[y[inside], x[inside]], equal_nan=True), name
        assert not pixels[~inside].any()
    assert pictures["ScanLines/Cannon.exr"].max() == 2.642578125
    assert pictures["Beachball/multipart.0001.exr"].shape == (1556, 2048, 3)
    assert (~np.isfinite(pictures["TestImages/AllHalfValues.exr"])).sum() == 6144
    # XYZ.exr holds the same picture in CIE XYZ.
    to_rgb = np.array(
        [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.204, 1.057]]
    )
    difference = (
        pictures["Chromaticities/Rec709_YC.exr"] - pictures["Chromaticities/XYZ.exr"] @ to_rgb.T
    )
    assert np.abs(difference).mean() < 0.015


@pytest.mark.parametrize(
    ("file", "channels", "dtype", "largest"),
    [
        ("openexr_images/TestImages/WideFloatRange.exr", ["G"], "float32", 1.7014118e38),
        ("openexr_images/MultiView/Fog.exr", ["right.Y"], "float16", 20.671875),
        ("openexr_images/LuminanceChroma/Garden.exr", "auto", "float16", 10.2109375),
        ("openexr_images/Beachball/multipart.0001.exr", ["rgba_left.A"], "float16", 1),
        ("blender_multilayer", ["Color.R", "Color.G", "Color.B"], "float16", 0.54443359375),
        ("blender_multilayer", ["Depth.V"], "float16", 65504),
        ("uint_id", ["id"], "uint32", 4),
        ("compression_methods/f32/zip.exr", "rgba", "float32", 23886.86328125),
    ],
)
def test_exr_channels(corpus, tmp_path, file, channels, dtype, largest):
    pack = build_folder(corpus / "exr" / file, tmp_path, channels=channels)
    assert pack.fields["image"].dtype == dtype
    assert float(reader.Dataset(pack)[0]["image"].max()) == pytest.approx(largest)


def test_exr_compressions_and_refusals(corpus, tmp_path):
    root = corpus / "exr/compression_methods"
    pictures = by_path(build_folder(root, tmp_path, channels="rgba", storage="zstd"))
    assert len(pictures) == 20
    for name, pixels in pictures.items():
        assert np.array_equal(pixels, np.stack([exr(root / name)[0][c] for c in "RGBA"], -1))
    with pytest.raises(reader.PackError, match=r"cube0001\.exr.*Depth\.V"):
        build_folder(corpus / "exr/blender_multilayer", tmp_path)
    with pytest.raises(reader.PackError, match=r"NanInf\.exr: 18 values.*nonfinite"):
        build_folder(corpus / "exr/openexr_images/TestImages/BrightRingsNanInf.exr", tmp_path)


def test_cleargrasp(corpus, tmp_path):
    members = {
        "rgb": "rgb-imgs/{n}-rgb.jpg",
        "depth": "depth-imgs-rectified/{n}-depth-rectified.exr",
        "ids": "variant-masks/{n}-variantMasks.exr",
        "glass": "segmentation-masks/{n}-segmentation-mask.png",
    }
    fields = {
        "depth": {"kind": "depth", "channels": ["R"]},
        "ids": {"kind": "mask", "channels": ["R"]},
        "glass": {"kind": "mask", "map": {255: 1}},
    }
    dataset = reader.Dataset(
        build_pairs(corpus / "exr/cleargrasp_synthetic", tmp_path, members, fields=fields)
    )
    sample = dataset[0]
    assert [int(n) for n in dataset.column("n")] == [0, 2, 4]
    assert (sample["depth"].min(), sample["depth"].max()) == (0.51806640625, 1.787109375)
    assert sample["ids"].unique().tolist() == [0, 100, 101, 102, 103, 104]
    assert sample["glass"].unique().tolist() == [0, 1]
