import base64
import io
import json

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from pycocotools.coco import COCO
from support import build, finding, found, noise, save

import packer
import reader
from packer.sources.labelme import is_labelme
from reader import PackError


def shape(kind, points, label="cat", **keys):
    return {"label": label, "points": points, "shape_type": kind} | keys


BOX = shape("rectangle", [[30, 5], [10, 20]])


def encoded(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "png")
    return base64.b64encode(buffer.getvalue()).decode()


def make(root, name, shapes, picture=True, **keys):
    (root / "set").mkdir(exist_ok=True)
    if picture:
        save(root / f"set/{name}.png", noise(40, 60, 3, seed=ord(name[0])))
    document = {"shapes": shapes, "imagePath": f"{name}.png", "imageHeight": 40, "imageWidth": 60}
    (root / f"set/{name}.json").write_text(json.dumps(document | keys))


def recipe(root, folder=None, **keys):
    source = {"type": "labelme", "annotations": folder or root / "set"}
    return {"source": source, "output": root / "o.pack"} | keys


def test_rectangles_alone_have_no_masks(tmp_path):
    make(tmp_path, "a", [BOX, shape("rectangle", [[9, 8], [1, 8], [1, 2], [9, 2]], "ant")])
    (tmp_path / "set/other.json").write_text("[1]")
    pack = build(recipe(tmp_path))
    assert pack[0]["boxes"].tolist() == [[10, 5, 30, 20], [1, 2, 9, 8]]
    assert pack[0]["labels"].tolist() == [1, 0] and pack[0]["area"].tolist() == [300, 48]
    assert "masks" not in pack.fields and not found(pack)
    assert is_labelme((tmp_path / "set/a.json").read_bytes()) and not is_labelme(b"{}")


def test_groups_and_what_is_no_instance(tmp_path):
    bitmap = shape("mask", [[56.7, 1], [61.7, 3]], mask=encoded(np.ones((3, 6), np.uint8)))
    shapes = [
        BOX | {"group_id": 0},
        BOX | {"group_id": 0, "label": "dog"},
        shape("rectangle", [[40, 30], [50, 35]], group_id=0),
        bitmap,
        shape("circle", [[0, 20], [6, 28]]),
        BOX | {"label": "__ignore__"},
        BOX | {"label": "_background_"},
        shape("points", [[1, 1], [2, 2]]),
    ]
    make(tmp_path, "a", shapes)
    pack = build(recipe(tmp_path))
    boxes = [[10, 5, 50, 35], [10, 5, 30, 20], [56, 1, 60, 4], [0, 10, 10, 30]]
    assert np.allclose(pack[0]["boxes"], boxes) and pack.classes == {0: "cat", 1: "dog"}
    assert pack[0]["masks"].sum(axis=(1, 2)) == pytest.approx([350, 300, 12, 50 * np.pi], rel=0.03)
    assert found(pack) == {"label_unread": 2}
    assert "a.json: shape 8" in finding(pack, "label_unread").examples[1]


def test_pictures_that_lie_elsewhere(tmp_path):
    pixels = noise(40, 60, 3, seed=1)
    make(tmp_path, "a", [BOX], imagePath="C:\\old\\first.png")
    make(tmp_path, "b", [BOX], False, imagePath="..\\photos\\b.png")
    save(tmp_path / "photos/b.png", noise(40, 60, 3))
    make(tmp_path, "c", [BOX], False, imageData=encoded(pixels))
    save(tmp_path / "set/alone.png", noise(8, 8, 3))
    pack = reader.Pack(packer.build(recipe(tmp_path), workers=1)["output"])
    assert [s["path"] for s in pack] == ["a.png", "b.png", "c.png"]
    assert np.array_equal(pack[2]["image"], pixels) and found(pack) == {"picture_unlabelled": 1}
    before = set((tmp_path / "o.pack/shards").iterdir())
    make(tmp_path, "c", [BOX, BOX], False, imageData=encoded(pixels))
    build(recipe(tmp_path))
    assert len(set((tmp_path / "o.pack/shards").iterdir()) - before) == 1


def test_exif_is_applied_on_a_tie(tmp_path):
    make(tmp_path, "a", [BOX])
    exif = Image.Exif()
    exif[0x0112] = 3
    with Image.open(save(tmp_path / "set/a.png", noise(40, 60, 3), exif=exif)) as stored:
        upright = ImageOps.exif_transpose(stored)
    pack = build(recipe(tmp_path))
    assert np.array_equal(pack[0]["image"], upright) and not found(pack)


@pytest.mark.parametrize(
    "shapes, keys, message",
    [
        ([BOX, {"label": "x"}], {}, "b.json: shape 2: .*points"),
        ([shape("mask", [[1, 1], [2, 2]], mask="AAAA")], {}, "b.json: shape 1: its mask"),
        ([BOX], {"imageWidth": 61}, "b.json: it is 60 wide"),
        ([BOX], {"picture": False}, "b.json: no picture"),
        ([BOX], {"picture": False, "imageData": "A"}, "b.png: .*not base64"),
    ],
)
def test_bad_files(tmp_path, shapes, keys, message):
    make(tmp_path, "a", [BOX])
    make(tmp_path, "b", shapes, **keys)
    with pytest.raises(PackError, match=message):
        build(recipe(tmp_path))
    pack = build(recipe(tmp_path, on_error="skip"))
    assert len(pack) == 1 and found(pack) == {"file_skipped": 1}


def test_real_set_equals_what_labelme_converted_it_to(corpus, tmp_path):
    pack = build(recipe(tmp_path, corpus / "labelme/instance/data_annotated"))
    coco = COCO(next((corpus / "coco_exports/labelme").rglob("*.json")))
    assert len(pack) == 3 and not found(pack)
    for sample in pack:
        image = next(i for i in coco.imgs.values() if i["file_name"].endswith(sample["path"]))
        theirs = coco.imgToAnns[image["id"]]
        names = [coco.cats[item["category_id"]]["name"] for item in theirs]
        assert [pack.classes[label] for label in sample["labels"]] == names
        assert np.array_equal(sample["masks"], [coco.annToMask(item) for item in theirs])


def test_real_primitives(corpus, tmp_path):
    folder = corpus / "labelme/primitives"
    pack = build(recipe(tmp_path, folder))
    shapes = json.loads((folder / "primitives.json").read_text())["shapes"]
    assert not found(pack) and len(pack[0]["masks"]) == len(shapes) == 8
    masks = dict(zip((s["label"] for s in shapes), pack[0]["masks"], strict=True))
    bitmap = np.array(Image.open(io.BytesIO(base64.b64decode(shapes[-1]["mask"])))) > 0
    assert np.array_equal(masks["octagon"][305:405, 417:517], bitmap)
    assert masks["circle"].sum() == pytest.approx(np.pi * (30**2 + 41**2), rel=0.01)
    assert masks["point"].sum() == pytest.approx(np.pi * 25, rel=0.1)
    for line in (s for s in shapes if s["shape_type"].startswith("line")):
        drawn = Image.new("1", (560, 450))
        ImageDraw.Draw(drawn).line([tuple(p) for p in line["points"]], fill=1, width=10)
        ours, theirs = masks[line["label"]] > 0, np.array(drawn)
        assert (ours & theirs).sum() > 0.8 * (ours | theirs).sum()
