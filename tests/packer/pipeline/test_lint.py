"""Findings that need the whole pack."""

import numpy as np
from support import (
    build_coco,
    build_folder,
    build_pairs,
    finding,
    found,
    noise,
    one_image,
    save,
)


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
