"""Real pairs of pictures, and of pictures and masks."""

import numpy as np
import pytest
from PIL import Image
from support import build_folder, build_pairs, found, levels_apart

import reader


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
