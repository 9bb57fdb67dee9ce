"""resize, normalize and storage, against Pillow and the formulas."""

import numpy as np
import pytest
import torch
from PIL import Image
from support import MEAN, STD, build_coco, finding, levels_apart, noise, one_image, shapes_coco

import reader

BOX = {"bbox": [12, 8, 36, 24], "segmentation": [[12, 8, 48, 8, 48, 32, 12, 32]]}
SOURCE = noise(40, 60, 3)


@pytest.mark.parametrize("size", [(17, 23), (90, 131), (20, 100)])
@pytest.mark.parametrize("name", ["bilinear", "bicubic", "lanczos", "area", "nearest"])
def test_filters(tmp_path, name, size):
    pack = build_coco(tmp_path, one_image(tmp_path, []), resize={"size": size, "filter": name})
    theirs = Image.Resampling["BOX" if name == "area" else name.upper()]
    assert levels_apart(pack[0]["image"], Image.fromarray(SOURCE).resize(size[::-1], theirs)) <= 1


@pytest.mark.parametrize(
    ("resize", "size", "valid", "box"),
    [
        ([80, 30], (80, 30), (80, 30), [6, 16, 24, 64]),
        ({"size": [30, 30], "fit": "pad"}, (30, 30), (20, 30), [6, 4, 24, 16]),
        ({"size": [20, 20], "fit": "crop"}, (20, 20), (20, 20), [1, 4, 19, 16]),
        ({"short_side": 20}, (20, 30), (20, 30), [6, 4, 24, 16]),
        ({"short_side": 100, "max_side": 120}, (80, 120), (80, 120), [24, 16, 96, 64]),
        ({"long_side": 15}, (10, 15), (10, 15), [3, 2, 12, 8]),
    ],
)
def test_resize_forms(tmp_path, resize, size, valid, box):
    sample = reader.Dataset(build_coco(tmp_path, one_image(tmp_path, [BOX]), resize=resize))[0]
    assert sample["image"].shape == (3, *size)
    assert (sample["valid_size"].tolist(), sample["original_size"].tolist()) == ([*valid], [40, 60])
    assert not sample["image"][:, valid[0] :].any()
    assert sample["boxes"].tolist() == [box]
    expected = np.zeros(size, np.uint8)
    expected[box[1] : box[3], box[0] : box[2]] = 1
    assert np.array_equal(sample["masks"][0], expected)
    assert reader.to_original(sample["boxes"], sample).tolist() == [[12, 8, 48, 32]]


def test_crop_centres_and_drops_what_is_outside(tmp_path):
    coco = one_image(tmp_path, [{"bbox": [0, 0, 8, 8]}, BOX])
    resize = {"size": [40, 20], "fit": "crop"}
    pack = build_coco(tmp_path, coco, {"masks": "from_boxes"}, resize=resize)
    assert np.array_equal(pack[0]["image"], SOURCE[:, 20:40])
    assert (pack[0]["boxes"].tolist(), pack[0]["masks"].sum()) == ([[0, 8, 20, 32]], 20 * 24)
    assert finding(pack, "instance_cropped").count == 1


X = SOURCE.astype(float)
FORMULAS = [
    ("unit", X / 255),
    ("imagenet", (X / 255 - MEAN) / STD),
    ({"mean": 0.5, "std": [0.5, 0.25, 1]}, (X / 255 - 0.5) / [0.5, 0.25, 1]),
    ("dataset", (X - X.mean((0, 1))) / X.std((0, 1))),
    ("minmax", (X - X.min()) / np.ptp(X)),
    ({"minmax": {"to": [1, -1]}}, 1 - 2 * (X - X.min()) / np.ptp(X)),
    ({"window": [50, 150]}, ((X - 50) / 100).clip(0, 1)),
    ("log1p", np.log1p(X)),
]


@pytest.mark.parametrize(
    ("storage", "error"), [("raw", 1e-5), ("float32", 1e-5), ("float16", 2e-3)]
)
@pytest.mark.parametrize(("normalize", "expected"), FORMULAS, ids=[str(f[0]) for f in FORMULAS])
def test_normalize(tmp_path, normalize, expected, storage, error):
    pack = build_coco(tmp_path, one_image(tmp_path, []), normalize=normalize, storage=storage)
    dataset = reader.Dataset(pack)
    sample = dataset[0]
    assert sample["image"].dtype == torch.float32
    assert levels_apart(sample["image"].permute(1, 2, 0), expected) < error
    source = X.clip(50, 150) if "window" in normalize else X
    back = dataset.denormalize(sample["image"], "image", sample)
    assert levels_apart(back.permute(1, 2, 0), source) < 300 * error
    plain = reader.Dataset(pack, normalize=False)[0]
    assert plain["image"].dtype == torch.uint8
    assert np.array_equal(plain["image"].permute(1, 2, 0), X if storage == "raw" else source)
    assert levels_apart(reader.Normalize(pack)(plain)["image"].permute(1, 2, 0), expected) < 1e-5


def test_statistics_add_up_across_shards(tmp_path):
    pack = build_coco(tmp_path, shapes_coco(tmp_path), shard_size="40kB")
    pixels = np.concatenate([np.reshape(Image.open(p), (-1, 3)) for p in tmp_path.glob("images/*")])
    statistics = pack.fields["image"].statistics
    assert statistics.mean == pytest.approx(pixels.mean(axis=0))
    assert statistics.std == pytest.approx(pixels.std(axis=0))


def test_float16_overflow_is_an_error(tmp_path):
    with pytest.raises(reader.PackError, match=r"a\.png.*overflow float16"):
        build_coco(
            tmp_path, one_image(tmp_path, []), normalize={"mean": 0, "std": 1e-6}, storage="float16"
        )
