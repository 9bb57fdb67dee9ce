import re

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask
from remedies import following
from ruamel.yaml import YAML
from support import build, finding, found, noise, save, stopped

import packer
from packer.sources.instances import yolo_data
from reader import PackError

BOX = "0 0.5 0.5 0.2 0.5"  # on 40 x 60: 24, 10, 36, 30
DATA = "train: images/train\nval: images/val\nnames: [cat, dog]\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, newline="")


def make(root, labels, data=DATA, images="images/train", texts="labels/train"):
    write(root / "data.yaml", data)
    for seed, (name, rows) in enumerate(labels.items()):
        save(root / images / f"{name}.png", noise(40, 60, 3, seed=seed))
        if rows is not None:
            write(root / texts / f"{name}.txt", rows)


def recipe(root, source=None, **keys):
    given = {} if "images" in (source or {}) else {"data": root / "data.yaml"}
    return {"source": {"type": "yolo"} | given | (source or {}), "output": root / "o.pack"} | keys


def test_boxes_and_background(tmp_path):
    make(tmp_path, {"1": f"{BOX}\r\n\r\n1.0 .25 .25 .5 .5", "2": "", "10": None})
    pack = build(recipe(tmp_path))
    assert not found(pack) and pack.classes == {0: "cat", 1: "dog"}
    assert [(s["image_id"], len(s["boxes"])) for s in pack] == [(1, 2), (2, 0), (10, 0)]
    assert pack[0]["boxes"].tolist() == [[24, 10, 36, 30], [0, 0, 30, 20]]
    assert pack[0]["annotation_id"].tolist() == [1, 3]
    assert pack[0]["area"].tolist() == [240, 600]
    keys = {"empty": "drop", "categories": ["dog"], "labels": "index", "first_label": 1}
    pack = build(recipe(tmp_path, keys))
    assert len(pack) == 1 and pack.classes == {1: "dog"} and pack[0]["labels"].tolist() == [1]


@pytest.mark.parametrize(
    "paths",
    [
        "path: ../datasets/pets\nval: valid/images",
        "path: /content/nowhere/pets\nvalidation: valid/images/",
        "path: C:\\sets\\pets\nvalid: valid\\images",
        "val: ../valid/images\ndownload: |\n  raise SystemExit\n  pass",
        "val: /content/pets-1/valid/images",
        "path: valid\nval: [images]",
        "val: exact.txt",
        "val: [stale.txt]",
    ],
)
def test_ways_to_give_paths(tmp_path, paths):
    make(tmp_path, {"a": BOX}, f"{paths}\nnc: 2", "valid/images", "valid/labels")
    write(tmp_path / "exact.txt", "./valid/images/a.png\n")
    write(tmp_path / "stale.txt", "/home/x/valid/images/a.png\n\n")
    pack = build(recipe(tmp_path, {"split": "val"}))
    assert [(s["path"], len(s["boxes"])) for s in pack] == [("a.png", 1)]
    assert pack.classes == {0: "class_0", 1: "class_1"} and not found(pack)
    assert len(yolo_data.splits_of(tmp_path / "data.yaml")) == 1


def test_a_missing_split_is_not_taken_for_another(tmp_path):
    make(tmp_path, {"a": BOX}, "train: images\nval: /x/val/images\nnc: 1", "images", "labels")
    with pytest.raises(PackError, match="val: there is no /x/val/images"):
        build(recipe(tmp_path, {"split": "val"}))
    with pytest.raises(PackError, match="no split test; it has train, val"):
        build(recipe(tmp_path, {"split": "test"}))


def test_without_a_data_file(tmp_path):
    make(tmp_path, {"a": BOX}, images="all", texts="all")
    write(tmp_path / "all/classes.txt", "ox\nyak\n")
    assert build(recipe(tmp_path, {"images": tmp_path / "all"})).classes == {0: "ox", 1: "yak"}
    write(tmp_path / "else/a.txt", "3 .5 .5 1 1")
    keys = {"images": tmp_path / "all", "annotations": tmp_path / "else", "names": {3: "elk"}}
    assert build(recipe(tmp_path, keys))[0]["labels"].tolist() == [3]


def test_folders_that_number_their_classes_differently(tmp_path):
    for folder, names in [("all/x", "ox\nyak"), ("all/y", "yak\nox")]:
        make(tmp_path, {"a": BOX}, images=folder, texts=folder)
        write(tmp_path / folder / "classes.txt", names)
    with pytest.raises(PackError, match="number the classes differently"):
        build(recipe(tmp_path, {"images": tmp_path / "all"}))


@pytest.mark.parametrize(
    "row, message",
    [
        ("0 30 20 10 10", "in pixels"),
        ("0 3 2 10 2 10 12", "in pixels"),
        ("2 .5 .5 .1 .1", "class 2 is not among the 2 names"),
        ("0.5 .5 .5 .1 .1", "is no class"),
        ("0 .5 .5 .1", "it has 4 numbers"),
        ("0 .5 .5 .1 .1 45", "it has 6 numbers"),
        ("cat .5 .5 .1 .1", "not a row of numbers"),
        ("0 nan .5 .1 .1", "not a row of numbers"),
        ("0 .5 .5 .2 .2 .5 .5 2 .4 .4 1", r"kpt_shape: \[2, 3\]"),
    ],
)
def test_bad_rows(tmp_path, row, message):
    make(tmp_path, {"a": BOX, "b": f"{BOX}\n{row}"})
    with pytest.raises(PackError, match=f"b.txt:2: .*{message}"):
        build(recipe(tmp_path))
    pack = build(recipe(tmp_path, on_error="skip"))
    assert len(pack) == 1 and found(pack) == {"file_skipped": 1}


def test_labels_and_pictures_that_do_not_meet(tmp_path):
    make(tmp_path, {"a": None})
    assert stopped(build, recipe(tmp_path)).keys() == {"labels_missing"}
    assert len(build(recipe(tmp_path, accept=["labels_missing"]))[0]["boxes"]) == 0
    write(tmp_path / "labels/train/b.txt", BOX)
    with pytest.raises(PackError, match=r"b\.txt: no picture has this label file"):
        build(recipe(tmp_path))


def test_odd_rows_are_findings_that_name_their_line(tmp_path):
    rows = [BOX, BOX, "1 .5 .5 .5 .5 .9", "1 0 0 .5 0 .5 .5 0 .5", "0 1 .5 .5 .5"]
    make(tmp_path, {"a": "\n".join(rows)})
    assert stopped(build, recipe(tmp_path))["mask_missing"].count == 3
    assert "masks" not in build(recipe(tmp_path, {"masks": "none"})).fields
    filled = build(recipe(tmp_path, {"masks": "from_boxes"}))[0]["masks"]
    assert filled.sum(axis=(1, 2)).tolist() == [240, 600, 600, 300]
    pack = build(recipe(tmp_path, accept=["mask_missing"]))
    assert found(pack) == {"row_repeated": 1, "row_scored": 1, "box_clipped": 1}
    assert finding(pack, "box_clipped").examples == ["a.png: a.txt:5"]
    assert pack[0]["masks"].sum(axis=(1, 2)).tolist() == [0, 0, 600, 0]


@pytest.mark.parametrize(
    ("ends", "keys"),
    [([".9 1", ".8 2", ".7"], {}), (["1 1", ".8 37"], {}), (["1", "2"], {"track_ids": "drop"})],
)
@pytest.mark.parametrize("row", [BOX, "0 .4 .25 .6 .25 .6 .75 .4 .75"])
def test_the_rows_of_a_tracker(tmp_path, row, ends, keys):
    make(tmp_path, {str(i): f"{row} {end}" for i, end in enumerate(ends)})
    pack = build(recipe(tmp_path, keys))
    assert [s["boxes"].tolist() for s in pack] == [[[24, 10, 36, 30]]] * len(ends)
    assert ("masks" in pack.fields) == (row != BOX)


def test_tracked_keypoints(tmp_path):
    make(tmp_path, {"a": f"{BOX} .5 .5 .9 1"}, DATA + "kpt_shape: [1, 2]")
    assert build(recipe(tmp_path))[0]["keypoints"].tolist() == [[[30, 20, 2]]]


def test_one_track_or_triangles(tmp_path):
    make(tmp_path, {"a": f"{BOX} .9 1"})
    stop = stopped(build, recipe(tmp_path))["rows_like_tracks"]
    assert build(recipe(tmp_path, following(stop, 0)))[0]["boxes"].tolist() == [[24, 10, 36, 30]]
    for keys in ({"source": following(stop, 1)}, {"accept": ["rows_like_tracks"]}):
        assert build(recipe(tmp_path, **keys))[0]["boxes"].tolist() == [[12, 20, 54, 40]]


@pytest.mark.parametrize("rows", [f"{BOX} .9 1\n{BOX} .9 .9", "0 .5 .4 .1 1 .9 1"])
def test_triangles_on_the_lower_edge(tmp_path, rows):
    make(tmp_path, {"a": rows})
    pack = build(recipe(tmp_path))
    assert pack[0]["masks"].any(axis=(1, 2)).all() and pack[0]["boxes"][0, 3] == 40


def test_keypoints_of_two_numbers(tmp_path):
    rows = {str(i): f"0 .7 .7 .2 .2 .65 .7 .75 .7{i} -1 -1" for i in range(3)}
    make(tmp_path, rows)
    assert "`kpt_shape: [3, 2]`" in stopped(build, recipe(tmp_path))["rows_like_poses"].action
    for keys in ({"source": {"keypoints": "none"}}, {"accept": ["rows_like_poses"]}):
        assert "masks" in build(recipe(tmp_path, **keys)).fields
    write(tmp_path / "data.yaml", DATA + "kpt_shape: [3, 2]\nflip_idx: [1, 0, 2]\n")
    pack = build(recipe(tmp_path))
    assert pack[0]["keypoints"].tolist() == [[[39, 28, 2], [45, 28, 2], [0, 0, 0]]]
    assert pack.fields["keypoints"].flip_order == (1, 0, 2) and not found(pack)


def test_pictures_without_a_label_file(tmp_path):
    make(tmp_path, {"a": BOX, "b": None, "c": None, "d": None, "e": ""})
    assert "b.png (3 of 5" in stopped(build, recipe(tmp_path))["labels_missing"].examples[0]
    for source, paths in [
        ({"unlabelled": "background"}, "abcde"),
        ({"unlabelled": "drop"}, "ae"),
        ({"empty": "drop"}, "a"),
    ]:
        assert "".join(build(recipe(tmp_path, source)).column("image_id")) == paths


def test_two_pictures_with_one_label_file(tmp_path):
    make(tmp_path, {"a": BOX})
    save(tmp_path / "images/train/a.bmp", noise(40, 60, 3, seed=7))
    assert stopped(build, recipe(tmp_path))["label_shared"].examples == ["a.bmp", "a.png"]
    assert len(build(recipe(tmp_path, accept=["label_shared"]))) == 2
    write(tmp_path / "list.txt", "images/train/a.png")
    assert len(build(recipe(tmp_path, {"images": tmp_path / "list.txt"}))) == 1


@pytest.mark.parametrize(
    ("row", "box"),
    [
        ("0 -0.4 0.1 0.2 0.8 0.2 0.9 -0.4 0.2", [0, 40 * (0.1 + 0.7 * 2 / 3), 12, 36]),
        ("0 0,5 0,5 0,2 0,5", [24, 10, 36, 30]),
        ("0 .5 .5 -.2 .5", [24, 10, 36, 30]),
        ("0 .01 .01 .01 .01", [0.3, 0.2, 0.9, 0.6]),
    ],
)
def test_rows_with_one_reading(tmp_path, row, box):
    make(tmp_path, {"a": row})
    pack = build(recipe(tmp_path))
    assert np.allclose(pack[0]["boxes"], [box]) and not found(pack)


@pytest.mark.parametrize("rows", [f"{BOX} 0\n1 .5 .5 .2 .2 .25", "0 .95 .5 .5 .2 .2"])
def test_a_fifth_number_that_is_no_confidence(tmp_path, rows):
    make(tmp_path, {"a": rows})
    assert "a.txt:1" in stopped(build, recipe(tmp_path))["rows_unlike_scores"].examples[0]


@pytest.mark.parametrize("names", ["[010, 007, no, 2E1, 1.10, true, null]",
    "{0: 010, 1: 007, 2: no, 3: 2E1, 4: 1.10, 5: true, 6: null}"])  # fmt: skip
def test_names_are_as_written(tmp_path, names):
    make(tmp_path, {"a": BOX}, f"train: images/train\nnames: {names}")
    written = ["010", "007", "no", "2E1", "1.10", "true", "null"]
    assert build(recipe(tmp_path)).classes == dict(enumerate(written))


def test_the_cache_of_ultralytics_is_passed_over(tmp_path):
    make(tmp_path, {"a": BOX, "b": BOX})
    for seed, name in enumerate(["a", "b", "deleted"]):
        np.save(tmp_path / f"images/train/{name}.npy", noise(40, 60, 3, seed=seed)[..., ::-1])
    pack = build(recipe(tmp_path))
    assert list(pack.column("path")) == ["a.png", "b.png"] and not found(pack)
    for picture in tmp_path.glob("images/train/*.png"):
        picture.unlink()
    assert len(build(recipe(tmp_path))) == 3


def test_class_masks_name_the_recipe_that_reads_them(tmp_path):
    mapping = "masks_dir: gt\nlabel_mapping: {-1: ignore_label, 0: ignore_label, 7: 0, 8: 1}"
    make(tmp_path, {"a": None}, DATA + mapping)
    save(tmp_path / "gt/train/a.png", np.uint8([0, 7, 8]).repeat(20)[None].repeat(40, axis=0))
    (stop,) = stopped(build, recipe(tmp_path)).values()
    write(tmp_path / "pairs.yaml", "\n".join(re.findall("`(.*?)`", stop.action)))
    assert build(tmp_path / "pairs.yaml")[0]["mask"][0, ::20].ravel().tolist() == [255, 0, 1]


@pytest.mark.parametrize("orientation", [3, 6])
def test_exif_is_applied(tmp_path, orientation):
    make(tmp_path, {"a": "0 .25 .25 .5 .5"})
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / "images/train/a.png", noise(40, 60, 3), exif=exif)
    with Image.open(path) as stored:
        upright = ImageOps.exif_transpose(stored)
    pack = build(recipe(tmp_path))
    assert np.array_equal(pack[0]["image"], upright) and not found(pack)
    assert pack[0]["boxes"].tolist() == [[0, 0, upright.width / 2, upright.height / 2]]


def test_a_change_makes_only_its_shards_again(tmp_path):
    make(tmp_path, {f"p{i}": BOX for i in range(1, 7)})

    def files():
        packer.build(recipe(tmp_path, shard_size=7200), workers=0)
        return set((tmp_path / "o.pack/shards").iterdir())

    first = files()
    write(tmp_path / "labels/train/p3.txt", "1 .5 .5 1 1")
    second = files()
    assert len(second - first) == 1
    save(tmp_path / "images/train/p0.png", noise(40, 60, 3, seed=9))
    assert len(files() - second) == len(first) / 6


@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize("name", ["coco8", "coco8_seg", "coco8_pose", "dota8_obb"])
def test_real_sets(corpus, tmp_path, name, split):
    root = corpus / "yolo" / name
    data = next(root.glob("*.yaml"))
    pack = build({"source": {"type": "yolo", "data": data, "split": split}}, tmp_path / "o.pack")
    assert len(pack) == 4 and not found(pack)
    assert pack.classes == YAML(typ="safe").load(data)["names"]
    for sample in pack:
        with Image.open(root / "images" / split / sample["path"]) as picture:
            size = np.array(picture.size)
        lines = (root / "labels" / split / sample["path"]).with_suffix(".txt").read_text()
        rows = [np.array(line.split(), float) for line in lines.splitlines()]
        assert sample["labels"].tolist() == [row[0] for row in rows]
        for i, row in enumerate(rows):
            if name in ("coco8", "coco8_pose"):
                points = np.array([row[1:3] - row[3:5] / 2, row[1:3] + row[3:5] / 2]) * size
            else:
                points = row[1:].reshape(-1, 2) * size
                drawn = coco_mask.frPyObjects([points.ravel().tolist()], *size[::-1].tolist())
                assert np.array_equal(sample["masks"][i], coco_mask.decode(drawn)[..., 0])
            box = np.clip([points.min(axis=0), points.max(axis=0)], 0, size).ravel()
            if name == "dota8_obb":
                picture = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]]) * np.float32(size)
                inside = cv2.intersectConvexConvex(np.float32(points), picture)[1].reshape(-1, 2)
                box = [*inside.min(axis=0), *inside.max(axis=0)]
            assert np.allclose(sample["boxes"][i], box, atol=1e-3)
            if name == "coco8_pose":
                expected = row[5:].reshape(17, 3) * [*size, 1]
                assert np.allclose(sample["keypoints"][i], expected, atol=1e-3)
