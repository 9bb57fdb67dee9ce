"""Findings that need the whole pack."""

import numpy as np
import pytest
from support import (
    build_coco,
    build_folder,
    build_pairs,
    finding,
    found,
    noise,
    one_image,
    save,
    stopped,
)

import packer
import reader


def test_lint_of_class_folders(tmp_path):
    for name, seed in [("a/1.png", 0), ("a/2.bmp", 0), ("b/3.png", 0), ("b/4.png", 1)]:
        save(tmp_path / "train" / name, noise(9, 9, 3, seed=seed))
    for name, colour in [("a/5.png", 0), ("b/6.png", (9, 200, 77))]:
        save(tmp_path / "train" / name, np.full((9, 9, 3), colour, np.uint8))
    train = build_folder(tmp_path / "train", tmp_path / "t", resize=[5, 5])
    assert finding(train, "duplicate").examples == [
        "a/2.bmp: same as a/1.png",
        "b/3.png: same as a/1.png",
    ]
    assert finding(train, "label_conflict").examples == ["b/3.png: b, but a/1.png is a"]
    assert (finding(train, "blank").samples, finding(train, "class_rare").examples) == (
        [2, 5],
        ["a: 3", "b: 3"],
    )
    for seed in (1, 2):
        save(tmp_path / f"val/b/{seed}.png", noise(9, 9, 3, seed=seed))
    val = build_folder(tmp_path / "val", tmp_path / "v", resize=[7, 7], like=train.path)
    assert (finding(val, "leak").examples, finding(val, "class_empty").examples) == (
        ["b/1.png"],
        ["a"],
    )


@pytest.mark.parametrize(("timed", "copies"), [(True, [4, 5, 8]), (False, [1, 3, 4, 5, 8])])
def test_a_still_scene_is_no_duplicate(tmp_path, timed, copies):
    """Equal slices of a scan are, and so are equal pictures of no series."""
    series = ["a", "a", "a", "a", "b", "b", "b", "", ""]
    samples = [
        {"image": noise(3, 3, seed=seed), "series": series[n], "slice": n} | {"label": int(n == 1)}
        for n, seed in enumerate([0, 0, 1, 0, 1, 1, 2, 3, 3])
    ]
    samples = [sample | {"time": sample["slice"] / 25} for sample in samples] if timed else samples
    packer.write(samples, tmp_path / "p", fields={"image": {"kind": "image"}})
    pack = reader.Pack(tmp_path / "p")
    assert finding(pack, "duplicate").samples == copies
    assert finding(pack, "label_conflict").samples == [1]


def test_lint_of_pairs_and_boxes(tmp_path):
    for name, size, seed in [
        ("1", (4, 4), 0),
        ("2", (4, 5), 1),
        ("3", (8, 8), 1),
        ("4", (4, 4), 9),
    ]:
        save(tmp_path / f"x/{name}.png", noise(4, 4, seed=seed * int(name) % 7))
        save(tmp_path / f"y/{name}.png", noise(*size, seed=seed))
    pack = build_pairs(tmp_path, tmp_path, {"x": "x", "y": "y"}, resize=[4, 4])
    assert [
        finding(pack, f"pair_{code}").samples for code in ("identical", "unequal", "scaled")
    ] == [[0], [1], [2]]
    rings = [[5, 5, 25, 5, 25, 25]], [[35, 5, 55, 5, 55, 25]]
    pack = build_coco(tmp_path, one_image(tmp_path, [{"segmentation": ring} for ring in rings]))
    assert (finding(pack, "box_off_mask").examples, len(found(pack))) == (
        ["a.png: annotation 2"],
        1,
    )


LEVELS = np.float32(noise(9, 7, 3))
IMAGENET_255 = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}


@pytest.mark.parametrize(
    ("code", "values", "wrong", "remedy", "wanted"),
    [
        ("dtype_coarse", LEVELS / 255, {"dtype": "uint8"}, {"dtype": "float32"}, LEVELS / 255),
        ("float16_coarse", LEVELS + 3e4, {"storage": "float16"}, {"storage": "raw"}, LEVELS + 3e4),
        (
            "log_undefined", LEVELS - 9, {"normalize": "log1p"}, {"normalize": "dataset"},
            (LEVELS - LEVELS.mean((0, 1))) / LEVELS.std((0, 1)),
        ),
        (
            "imagenet_range", LEVELS, {"normalize": "imagenet"}, {"normalize": IMAGENET_255},
            (LEVELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
        ),
    ],
)  # fmt: skip
def test_keys_that_would_spoil_the_values(tmp_path, code, values, wrong, remedy, wanted):
    (data := tmp_path / "data").mkdir()
    np.save(data / "a.npy", values)
    keys = {"channels": "rgb"}
    assert stopped(build_folder, data, tmp_path, **keys, **wrong).keys() == {code}
    pack = build_folder(data, tmp_path, **keys, **wrong, accept=code)
    assert finding(pack, code).level == "note"
    image = reader.Dataset(build_folder(data, tmp_path, **keys, **remedy))[0]["image"]
    np.testing.assert_allclose(image.permute(1, 2, 0), wanted, atol=1e-4)


def test_rounding_that_leaves_the_picture_goes_on(tmp_path):
    (data := tmp_path / "data").mkdir()
    np.save(data / "a.npy", LEVELS[..., 0] * 0.9)
    pack = build_folder(data, tmp_path, dtype="uint8")
    assert np.array_equal(pack[0]["image"][..., 0], np.rint(LEVELS[..., 0] * 0.9))
    assert finding(pack, "dtype_rounded").level == "note"
