"""`packer init` on tables of instances, columns of splits, and Darknet's data files."""

from pathlib import Path

import numpy as np
import pytest
from support import build, found, noise, save

from packer.commands.init.init import init
from packer.runners.pool import InProcess
from reader import PackError
from tests.packer.sources.instance_tables import (
    BOXES,
    CORNERS,
    SIZE,
    blob,
    pictures,
    runs,
    values,
    written,
)


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    monkeypatch.setattr("packer.commands.init.init.Pool", lambda *_: InProcess())


def packs(folder):
    result = init(folder, folder.parent / "r.yaml")
    assert not any("WILL STOP" in note for note in result["notes"]), result["notes"]
    return [build(recipe) for recipe in result["recipes"]]


def by_name(pack, field):
    return {Path(path).name: value for path, value in values(pack, field).items()}


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("filename,width,height,class,xmin,ymin,xmax,ymax",
         lambda n, c, x, y, w, h: (f"{n}.png", 60, 40, c, x, y, x + w, y + h)),
        ("ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf",
         lambda n, c, x, y, w, h: (n, c, x / 60, (x + w) / 60, y / 40, (y + h) / 40, 0)),
        ("image_id,width,height,bbox,label", lambda n, c, *box: (n, 60, 40, list(box), c)),
        ("image_id,bbox,label", lambda n, c, x, y, w, h: (n, [x, y, x + w, y + h], c)),
        ("patientId,x,y,width,height,class", lambda n, c, *box: (n, *box, c)),
        ("image,x,y,w,h,width,height,class", lambda n, c, *box: (n, *box, 60, 40, c)),
        ("", lambda n, c, x, y, w, h: (f"{n}.png", x, y, x + w, y + h, c)),
    ],
)  # fmt: skip
def test_a_row_for_each_box(tmp_path, headings, cells):
    pictures(tmp_path / "data/train", "ab")
    rows = [headings.split(",")] * bool(headings) + [cells(*box) for box in BOXES]
    written(tmp_path / "data/train.csv", rows)
    (pack,) = packs(tmp_path / "data")
    assert by_name(pack, "boxes") == {name: CORNERS[name] for name in ("a.png", "b.png")}
    assert by_name(pack, "labels") == {"a.png": [1, 0], "b.png": [0]} and not found(pack)


def test_pictures_of_several_sizes_are_padded_and_not_cropped(tmp_path):
    pictures(tmp_path / "data", "a")
    pictures(tmp_path / "data", "b", (40, 160))
    rows = [["file", "class", "bbox"], ["a.png", "cat", "1 1 9 9"], ["b.png", "dog", "1 1 9 9"]]
    written(tmp_path / "data/t.csv", rows)
    assert packs(tmp_path / "data")[0][1]["boxes"].tolist() == [[4, 4, 40, 40]]


def test_a_point_beside_the_pictures_size_is_no_box(tmp_path):
    pictures(tmp_path / "data")
    rows = [["file", "x", "y", "width", "height"], *([f"{n}.png", 9, 8, 60, 40] for n in "abc")]
    written(tmp_path / "data/t.csv", rows)
    (pack,) = packs(tmp_path / "data")
    assert "boxes" not in pack.fields and pack[0]["x"] == 9


def test_a_table_that_lists_far_more_pictures_than_are_there(tmp_path):
    pictures(tmp_path / "data/train", "ab")
    ids = [*(f"gone{n}" for n in range(30)), "a", "b"]
    written(tmp_path / "data/boxes.csv", [["ImageID", "bbox"], *([n, "1 1 9 9"] for n in ids)])
    (pack,) = packs(tmp_path / "data")
    assert len(pack) == 2 and found(pack) == {"file_skipped": 30}


@pytest.mark.parametrize(
    ("headings", "name", "how", "square"),
    [
        ("ImageId,EncodedPixels", "{}.png", {}, True),
        ("ImageId_ClassId,EncodedPixels", "{}.png_3", {}, False),
        ("ImageId, EncodedPixels", "{}", {"relative": True}, True),
        ("img,rle_mask", "{}.png", {"order": "C"}, False),
        ("id,annotation", "{}", {"order": "C"}, True),
    ],
)
def test_run_lengths(tmp_path, headings, name, how, square):
    size = (60, 60) if square else SIZE
    masks = {"a": blob(size, 45, 12, 9, 7), "b": blob(size, 12, 28, 6, 9)}
    for key, mask in masks.items():
        save(tmp_path / f"data/train/{key}.png", np.uint8(noise(*size) // 4 + 120 * mask))
    pictures(tmp_path / "data/test", "c", size)
    rows = [[name.format(key), runs(mask, **how)] for key, mask in masks.items()]
    written(tmp_path / "data/train.csv", [headings.split(","), *rows])
    written(
        tmp_path / "data/sample_submission.csv", [headings.split(","), [name.format("c"), "1 2"]]
    )
    (pack,) = packs(tmp_path / "data")
    np.testing.assert_array_equal([sample["masks"][0] for sample in pack], list(masks.values()))


def test_objects_in_each_split(tmp_path):
    for split, kinds in {"train": ["cat", "dog"], "validation": ["dog"]}.items():
        pictures(tmp_path / "data" / split, "a")
        boxes = [[1, 2, 9, 9]] * len(kinds)
        row = {"file_name": "a.png", "objects": {"bbox": boxes, "categories": kinds}}
        written(tmp_path / "data" / split / "metadata.jsonl", [row])
    assert [pack[0]["labels"].tolist() for pack in packs(tmp_path / "data")] == [[0, 1], [1]]


@pytest.mark.parametrize(
    ("column", "cells", "folders", "boxed"),
    [
        ("split", "train train val test", "i i i i", False),
        ("Set", "TRAIN train validation test", "train train val test", False),
        ("is_valid", "False False True ?", "i i i i", False),
        ("split", "train train valid test", "train train valid test", True),
    ],
)
def test_a_column_of_splits_gives_two_recipes(tmp_path, column, cells, folders, boxed):
    rows = [["file", "label", column, *["bbox"] * boxed]]
    parts = zip("abcd", ["cat", "dog", "dog", "cat"], cells.split(), folders.split(), strict=True)
    for seed, (name, kind, cell, folder) in enumerate(parts):
        save(tmp_path / f"data/{folder}/{name}.png", noise(*SIZE, 3, seed=seed))
        rows.append([f"{name}.png", kind, cell, *["1 1 9 9"] * boxed])
    written(tmp_path / "data/t.csv", rows)
    field = "labels" if boxed else "label"
    train, val = (
        {n: np.sum(v) for n, v in by_name(p, field).items()} for p in packs(tmp_path / "data")
    )
    assert (train, val) == ({"a.png": 0, "b.png": 1}, {"c.png": 1})


def darknet(root, data, lists, folder, prefix, valid="valid.txt"):
    pictures(root / folder, "ab")
    for name, (listed, label) in {"a": ("train.txt", 0), "b": (valid, 1)}.items():
        (root / folder / f"{name}.txt").write_text(f"{label} 0.5 0.5 0.5 0.25\n")
        (root / lists).mkdir(exist_ok=True)
        (root / lists / listed).write_text(f"{prefix}{name}.png\r\n")
    (root / lists / "obj.names").write_text("cat\ndog\n")
    (root / data).parent.mkdir(exist_ok=True)
    (root / data).write_text(
        f"classes= 2 # optional\r\ntrain  = data/train.txt\r\nvalid = data/{valid}\r\n"
        "#valid = data/other.txt\r\nnames = data/obj.names\r\nbackup = backup/\r\n"
    )
    return root


@pytest.mark.parametrize(
    "layout",
    [
        ("obj.data", ".", "obj_train_data", "data/obj_train_data/"),  # CVAT
        ("data/obj.data", "data", "data/obj", "data/obj/", "test.txt"),
        ("cfg/my.data", "data", "data/obj", "/content/darknet/data/obj/"),
        ("data/obj.data", "data", "photos", "photos/"),
    ],
)
def test_darknet(tmp_path, layout):
    train, val = packs(darknet(tmp_path / "set", *layout))
    assert train.classes == val.classes == {0: "cat", 1: "dog"}
    assert (by_name(train, "labels"), by_name(val, "labels")) == ({"a.png": [0]}, {"b.png": [1]})
    assert val[0]["boxes"].tolist() == [[15, 15, 45, 25]]


def test_a_valid_list_that_is_the_training_list_gets_no_recipe(tmp_path):
    assert len(packs(darknet(tmp_path / "set", "obj.data", ".", "obj", "obj/", "train.txt"))) == 1


def test_a_darknet_file_that_leads_nowhere(tmp_path):
    root = darknet(tmp_path / "set", "obj.data", ".", "obj", "data/obj/")
    recipe = {"source": {"type": "yolo", "data": root / "obj.data"}}
    (root / "obj.names").unlink()
    with pytest.raises(PackError, match=r"there is no file data/obj\.names; correct that path"):
        build(recipe, tmp_path / "p")
    (root / "obj.data").write_text("5.1,3.5,setosa\n")
    with pytest.raises(PackError, match="is not a Darknet data file"):
        build(recipe, tmp_path / "p")


def test_a_path_that_is_made_of_two_columns(tmp_path):
    frames = [(0, 0), (0, 1), (0, 2), (1, 1)]
    pictures(tmp_path / "data/train_images", [f"video_{video}/{at}" for video, at in frames])
    boxes = [[{"x": 9 * video, "y": at, "width": 5, "height": 5}] * at for video, at in frames]
    rows = [[*frame, "{}-{}".format(*frame), own] for frame, own in zip(frames, boxes, strict=True)]
    headings = ["video_id", "video_frame", "image_id", "annotations"]
    written(tmp_path / "data/train.csv", [headings, *rows])
    (pack,) = packs(tmp_path / "data")
    assert values(pack, "boxes")["video_1/1.png"] == [[9, 1, 14, 6]] and len(pack) == 4
    written(tmp_path / "data/train.csv", [row[2:] for row in [headings, *rows]])
    with pytest.raises(PackError, match=r"train\.csv has boxes or masks, but none of its columns"):
        init(tmp_path / "data", tmp_path / "other.yaml")


def test_open_images_names_and_validation_table(tmp_path):
    for split, start, name in [("train", "oidv6-", "a"), ("validation", "", "b")]:
        pictures(tmp_path / "data" / split, name)
        rows = [["ImageID", "LabelName", "bbox"], [name, f"/m/{name}", "1 1 9 9"]]
        written(tmp_path / f"data/{start}{split}-annotations-bbox.csv", rows)
    written(tmp_path / "data/class-descriptions.csv", [["/m/b", "Dog"], ["/m/a", "Cat"]])
    written(tmp_path / "data/class_counts.csv", [["/m/a", 7]])
    train, val = packs(tmp_path / "data")
    assert train.classes == val.classes == {0: "Dog", 1: "Cat"}
    assert (values(train, "labels"), values(val, "labels")) == ({"a.png": [1]}, {"b.png": [0]})


def test_a_pictures_size_is_not_suggested_as_the_label(tmp_path):
    pictures(tmp_path / "data", "a")
    rows = [["image_id", "width", "height", "bbox", "source"], ["a", 60, 40, "1 1 9 9", "x"]]
    written(tmp_path / "data/t.csv", rows)
    assert (
        "if the label is source, name" in init(tmp_path / "data", tmp_path / "r.yaml")["notes"][0]
    )
