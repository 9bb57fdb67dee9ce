"""Real PNG, JPEG, EXR, class, pair and mask sets, against their reference libraries."""

import json

import cv2
import imagecodecs
import numpy as np
import OpenEXR
import pytest
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask
from support import build, build_folder, build_pairs, by_path, finding, found, levels_apart

import reader


def test_pngsuite(corpus, tmp_path):
    root = corpus / "png/pngsuite"
    pack = build_folder(root, tmp_path)
    assert (len(pack), pack.fields["image"].dtype) == (161, "uint16")
    assert finding(pack, "dtype_widened").count == sum(
        p.read_bytes()[24] < 16 for p in root.iterdir()
    )
    for name, pixels in by_path(pack).items():
        theirs = cv2.imread(str(root / name), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
        assert np.array_equal(pixels, theirs * np.uint16(257 if theirs.itemsize == 1 else 1)), name


def test_pngsuite_alpha(corpus, tmp_path):
    root = corpus / "png/pngsuite"
    for name, pixels in by_path(build_folder(root, tmp_path, channels="rgba")).items():
        theirs = np.atleast_3d(imagecodecs.png_decode((root / name).read_bytes()))
        theirs = theirs * np.uint16(257 if theirs.itemsize == 1 else 1)
        assert (
            pixels[..., 3] == (theirs[..., -1] if theirs.shape[2] in (2, 4) else 65535)
        ).all(), name


@pytest.mark.parametrize("storage", ["raw", "zstd", "jpeg"])
@pytest.mark.parametrize(("folder", "count"), [("jpeg", 25), ("classes/hymenoptera", 34)])
def test_photos_equal_pillow(corpus, tmp_path, folder, count, storage):
    pack = build_folder(corpus / folder, tmp_path, storage=storage)
    assert len(pack) == count
    for sample, tensors in zip(pack, reader.Dataset(pack), strict=True):
        theirs = np.asarray(
            ImageOps.exif_transpose(Image.open(corpus / folder / sample["path"])).convert("RGB")
        )
        assert np.array_equal(sample["image"], tensors["image"].permute(1, 2, 0))
        if storage != "jpeg" or ("bees" in sample["path"]):  # those keep their own bytes
            assert np.array_equal(sample["image"], theirs), sample["path"]
        else:
            assert np.abs(sample["image"].astype(int) - theirs).mean() < 12, sample["path"]


def test_classes(corpus, tmp_path):
    pack = build_folder(corpus / "classes/hymenoptera", tmp_path, {"pattern": "{split}/{label}/*"})
    pairs = list(zip(pack.column("split"), pack.column("label"), strict=True))
    assert [pairs.count((split, label)) for split in ("train", "val") for label in (0, 1)] == [
        10,
        8,
        8,
        8,
    ]
    assert pack.classes == {0: "ants", 1: "bees"}
    pack = build_folder(corpus / "classes/omniglot", tmp_path)
    assert np.bincount(pack.column("label")).tolist() == [20] * 10
    assert (pack.classes[5], pack.fields["image"].shape) == ("Korean/character01", (105, 105, 1))
    assert np.unique(pack[0]["image"]).tolist() == [0, 255]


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
        "depth": {"channels": ["R"]},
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


@pytest.mark.parametrize(
    ("folder", "first"),
    [
        ("labelme_voc", {0: 125787, 5: 873, 15: 32880, 255: 9460}),
        ("voc2012_sample", {0: 129545, 1: 4734, 15: 866, 255: 5355}),
    ],
)
def test_voc(corpus, tmp_path, folder, first):
    root, members = corpus / "voc" / folder, {"image": "JPEGImages", "mask": "SegmentationClass"}
    for resize in (None, [97, 131]):
        pack = build_pairs(
            root, tmp_path, members, fields={"mask": {"kind": "mask"}}, resize=resize
        )
        for sample in reader.Dataset(pack):
            theirs = Image.open(root / sample["mask_path"])
            assert np.array_equal(
                sample["mask"], theirs.resize(sample["image"].shape[:0:-1], Image.NEAREST)
            )
        assert (
            resize
            or dict(zip(*np.unique(pack[0]["mask"], return_counts=True), strict=True)) == first
        )


@pytest.mark.parametrize(
    ("folder", "members", "keys"),
    [
        (
            "sr/set5/image_SRF_3",
            {"hr": "*_HR.png", "lr": "*_LR.png"},
            [f"img_00{i}_SRF_3" for i in range(1, 6)],
        ),
        (
            "triplets/ucf101",
            {f"f{i}": f"{{n}}/frame{i}.png" for i in range(3)},
            [str(i) for i in range(1, 12)],
        ),
        (
            "triplets/middlebury",
            {
                "a": "input/{s}/frame10.png",
                "b": "gt/{s}/frame10i11.png",
                "c": "input/{s}/frame11.png",
            },
            ["RubberWhale", "Urban2", "Venus"],
        ),
    ],
)
def test_pairs(corpus, tmp_path, folder, members, keys):
    pack = build_pairs(corpus / folder, tmp_path, members)
    assert (pack.column("key"), found(pack)) == (keys, {})
    for sample in pack:
        for name in members:
            assert np.array_equal(
                sample[name], Image.open(corpus / folder / sample[f"{name}_path"]).convert("RGB")
            )


def test_superresolution_on_set5(corpus, tmp_path):
    pack = build_folder(corpus / "sr/set5/image_SRF_4", tmp_path, {"pattern": "*_HR.png"})
    for sample, path in zip(
        reader.SuperResolutionDataset(reader.Dataset(pack), 4, None),
        pack.column("path"),
        strict=True,
    ):
        hr = Image.open(corpus / "sr/set5/image_SRF_4" / path).convert("RGB")
        assert (
            levels_apart(
                sample["lr"].permute(1, 2, 0),
                hr.resize((hr.width // 4, hr.height // 4), Image.BICUBIC),
            )
            == 0
        )


def test_panoptic(corpus, tmp_path):
    root = corpus / "coco/panoptic_sample"
    source = {
        "type": "coco",
        "annotations": root / "panoptic_examples.json",
        "images": root / "input_images",
    }
    masks = [
        mask for sample in build({"source": source}, tmp_path / "pack") for mask in sample["masks"]
    ]
    theirs = json.loads((root / "panoptic_coco_detection_format.json").read_text())["annotations"]
    assert (len(masks), sum(mask.sum() for mask in masks)) == (50, 493779)
    assert sorted(m.tobytes() for m in masks) == sorted(
        coco_mask.decode(a["segmentation"]).tobytes() for a in theirs
    )
