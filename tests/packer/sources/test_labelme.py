import base64
import io
import json

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from pycocotools.coco import COCO
from support import build, found, noise, save, stopped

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
    (root / "set").mkdir(parents=True, exist_ok=True)
    if picture:
        save(root / f"set/{name}.png", noise(40, 60, 3, seed=ord(name[0])))
    document = {"shapes": shapes, "imagePath": f"{name}.png", "imageHeight": 40, "imageWidth": 60}
    (root / f"set/{name}.json").write_text(json.dumps(document | keys))


def recipe(root, folder=None, source=None, **keys):
    source = {"type": "labelme", "annotations": folder or root / "set"} | (source or {})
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
        shape("polygon", [[1, 1], [2, 2]]),
        shape("points", [[1, 1], [2, 2]]),
    ]
    make(tmp_path, "a", shapes)
    (example,) = stopped(build, recipe(tmp_path))["label_unread"].examples
    assert "a.json: shape 8" in example
    pack = build(recipe(tmp_path, accept=["label_unread"]))
    boxes = [[10, 5, 50, 35], [10, 5, 30, 20], [56, 1, 60, 4], [0, 10, 10, 30]]
    assert np.allclose(pack[0]["boxes"], boxes) and pack.classes == {0: "cat", 1: "dog"}
    assert pack[0]["masks"].sum(axis=(1, 2)) == pytest.approx([350, 300, 12, 50 * np.pi], rel=0.03)
    assert found(pack) == {"instance_dropped": 1}


def point(label, x, y, **keys):
    return shape("point", [[x, y]], label, **keys)


def square(label, x, y, side):
    return shape("polygon", [[x, y], [x + side, y], [x + side, y + side], [x, y + side]], label)


def test_points_of_a_group_are_its_keypoints(tmp_path):
    eyes = [point("right_eye", 12, 8, group_id=0), point("left_eye", 20, 9, group_id=0)]
    other = shape("rectangle", [[40, 5], [55, 30]], "dog", group_id=1)
    make(tmp_path, "a", [*eyes, BOX | {"group_id": 0}, other, point("left_eye", 39, 6, group_id=1)])
    make(tmp_path, "b", [BOX])
    pack = build(recipe(tmp_path))
    assert pack.classes == {0: "cat", 1: "dog"} and "masks" not in pack.fields and not found(pack)
    assert pack[0]["boxes"].tolist() == [[10, 5, 30, 20], [40, 5, 55, 30]]
    assert pack[0]["keypoints"].tolist() == [[[20, 9, 2], [12, 8, 2]], [[39, 6, 2], [0, 0, 0]]]
    assert pack[1]["keypoints"].tolist() == [[[0, 0, 0]] * 2]
    field = pack.fields["keypoints"]
    assert (field.keypoint_names, field.flip_order) == (("left_eye", "right_eye"), (1, 0))
    make(tmp_path / "other", "a", [BOX | {"group_id": 0}, eyes[0]])
    alike = build(recipe(tmp_path / "other", like=pack.path))
    assert alike[0]["keypoints"].tolist() == [[[0, 0, 0], [12, 8, 2]]]
    assert len(build(recipe(tmp_path, source={"keypoints": "none"}))[0]["boxes"]) == 5


def test_points_without_a_group(tmp_path):
    make(tmp_path, "a", [BOX, point("cell", 12, 8), point("cell", 20, 9), point("ant", 50, 30)])
    assert len(build(recipe(tmp_path))[0]["boxes"]) == 4
    make(tmp_path, "a", [BOX, point("nose", 12, 8), point("tail", 20, 9)])
    assert stopped(build, recipe(tmp_path)).keys() == {"points_ungrouped"}
    sample = build(recipe(tmp_path, source={"keypoints": "inside"}))[0]
    assert sample["keypoints"].tolist() == [[[12, 8, 2], [20, 9, 2]]]
    for keys in ({"source": {"keypoints": "none"}}, {"accept": ["points_ungrouped"]}):
        assert len(build(recipe(tmp_path, **keys))[0]["boxes"]) == 3
    make(tmp_path, "a", [BOX | {"group_id": 1}, point("nose", 12, 8, group_id=1)])
    make(tmp_path, "b", [point("nose", 12, 8)])
    assert "b.json" in stopped(build, recipe(tmp_path))["points_ungrouped"].examples[0]


@pytest.mark.parametrize(
    "others", [[BOX, point("nose", 13, 9)], [BOX, BOX | {"label": "dog"}], [point("tail", 2, 2)]]
)
def test_points_whose_instance_cannot_be_told(tmp_path, others):
    make(tmp_path, "a", [one | {"group_id": 1} for one in [*others, point("nose", 12, 8)]])
    assert stopped(build, recipe(tmp_path)).keys() == {"label_unread"}
    assert "keypoints" not in build(recipe(tmp_path, source={"keypoints": "none"})).fields


def test_background_is_painted_over_earlier_shapes(tmp_path):
    shapes = [
        square("ring", 5, 5, 30) | {"group_id": 1},
        square("bitten", 40, 5, 15),
        square("_background_", 10, 10, 20),
        shape("rectangle", [[50, 0], [60, 40]], "_background_"),
        square("ring", 12, 12, 4) | {"group_id": 1},
        square("later", 20, 20, 5),
    ]
    make(tmp_path, "a", shapes)
    pack = build(recipe(tmp_path))
    expected = np.zeros((3, 40, 60), np.uint8)
    expected[0, 5:35, 5:35] = expected[1, 5:20, 40:50] = expected[2, 20:25, 20:25] = 1
    expected[0, 10:30, 10:30] = 0
    expected[0, 12:16, 12:16] = 1
    assert np.array_equal(pack[0]["masks"], expected) and not found(pack)
    assert pack[0]["boxes"].tolist() == [[5, 5, 35, 35], [40, 5, 50, 20], [20, 20, 25, 25]]
    assert pack[0]["area"].tolist() == [516, 150, 25]


def test_a_polygon_that_leaves_the_picture(tmp_path):
    make(tmp_path, "a", [shape("polygon", [[-20, 0], [10, 30], [10, 35], [-20, 5]])])
    assert build(recipe(tmp_path))[0]["boxes"].tolist() == [[0, 20, 10, 35]]


def test_flags(tmp_path):
    make(tmp_path, "a", [BOX], flags={"night": True, "rain": False})
    make(tmp_path, "b", [BOX])
    pack = build(recipe(tmp_path))
    assert [sample["flags"] for sample in pack] == [["night"], []] and not found(pack)


def test_shares(tmp_path):
    make(tmp_path, "a", [shape("rectangle", [[0.25, 0.25], [0.75, 0.5]])])
    assert stopped(build, recipe(tmp_path)).keys() == {"not_in_pixels"}
    pack = build(recipe(tmp_path, source={"box_units": "shares"}))
    assert pack[0]["boxes"].tolist() == [[15, 10, 45, 20]]


def test_a_split_that_lacks_a_class(tmp_path):
    make(tmp_path / "train", "a", [BOX, BOX | {"label": "ant"}])
    make(tmp_path / "val", "a", [BOX])
    assert stopped(build, recipe(tmp_path / "val")).keys() == {"classes_differ"}
    pack = build(recipe(tmp_path / "val", source={"classes": ["ant", "cat"]}))
    assert pack[0]["labels"].tolist() == [1]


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
