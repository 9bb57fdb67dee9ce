"""COCO files with two readings: each stops before decoding, and each remedy gives its values."""

import math

import numpy as np
import pytest
from support import build_coco, coco_recipe, found, one_image, shapes_coco, stopped

import packer

BOX, CORNERS = [20, 15, 20, 10], [20, 15, 40, 25]
DIAMOND = [20, 20, 30, 15, 40, 20, 30, 25]


def stops(root, coco, source=None):
    return stopped(packer.build, coco_recipe(root, coco, source), workers=0, dry_run=True)


def boxes(root, coco, source=None, **keys):
    return build_coco(root, coco, source, **keys)[0]["boxes"]


@pytest.mark.parametrize(
    ("written", "code", "source", "right"),
    [
        ({"bbox": CORNERS, "area": 200}, "boxes_as_corners", {"box_format": "xyxy"}, CORNERS),
        ({"bbox": CORNERS, "bbox_mode": 0}, "boxes_as_corners", {"box_format": "xyxy"}, CORNERS),
        ({"bbox": BOX, "bbox_mode": 0}, "boxes_as_corners", {"box_format": "xywh"}, CORNERS),
        ({"bbox": CORNERS, "segmentation": [DIAMOND]}, "boxes_as_corners",
         {"box_format": "xyxy"}, CORNERS),
        ({"bbox": [30, 20, 20, 10], "segmentation": [DIAMOND]}, "boxes_as_corners",
         {"box_format": "cxcywh"}, CORNERS),
        ({"bbox": [0.25, 0.25, 0.5, 0.5]}, "not_in_pixels", {"box_units": "shares"},
         [15, 10, 45, 30]),
        ({"bbox": [0.5, 0.5, 0.5, 0.25]}, "not_in_pixels",
         {"box_units": "shares", "box_format": "cxcywh"}, [15, 15, 45, 25]),
        ({"bbox": [0, 0, 1, 1]}, "not_in_pixels", {"box_units": "shares"}, [0, 0, 60, 40]),
        ({"bbox": [0, 0, 1, 1]}, "not_in_pixels", {"box_units": "pixels"}, [0, 0, 1, 1]),
        ({"bbox": [*BOX, 90]}, "annotation_unread", {"box_angle": "degrees"}, [25, 10, 35, 30]),
        ({"bbox": [*BOX, 90]}, "annotation_unread", {"box_angle": "none"}, CORNERS),
        ({"bbox": BOX, "angle": math.pi / 2}, "annotation_unread", {"box_angle": "radians"},
         [25, 10, 35, 30]),
        ({"bbox": BOX, "attributes": {"rotation": "n/a"}}, "annotation_unread",
         {"box_angle": "none"}, CORNERS),
    ],
)  # fmt: skip
def test_boxes(tmp_path, written, code, source, right):
    coco = one_image(tmp_path, [written])
    ((name, stop),) = stops(tmp_path, coco).items()
    assert name == code and "annotation 1" in stop.examples[0]
    assert all(f"`{key}: {value}`" in stop.action for key, value in source.items())
    assert np.allclose(boxes(tmp_path, coco, source), [right])
    x, y, width, height = written["bbox"][:4]
    as_written = np.minimum([x, y, x + width, y + height], [60, 40, 60, 40])
    assert np.allclose(boxes(tmp_path, coco, accept=[code]), [as_written])


def test_corners_that_only_the_picture_betrays(tmp_path):
    written = [[30 + n, 20, 50 + n, 35] for n in range(3)]
    coco = one_image(tmp_path, [{"bbox": box} for box in written])
    assert stops(tmp_path, coco).keys() == {"boxes_as_corners"}
    assert boxes(tmp_path, coco, {"box_format": "xyxy"}).tolist() == written


def test_shares_that_are_also_centres(tmp_path):
    coco = one_image(tmp_path, [{"bbox": [0.75, 0.5, 0.5, 0.25]}] * 3)
    assert stops(tmp_path, coco).keys() == {"not_in_pixels", "boxes_as_corners"}
    assert stops(tmp_path, coco, {"box_units": "shares"}).keys() == {"boxes_as_corners"}


def test_percentages(tmp_path):
    coco = one_image(tmp_path, [{"bbox": [n, 60, 30, 20]} for n in range(10)], (400, 600))
    assert "`box_units: percent`" in stops(tmp_path, coco)["not_in_pixels"].action
    assert boxes(tmp_path, coco, {"box_units": "percent"})[5].tolist() == [30, 240, 210, 320]
    assert boxes(tmp_path, coco, {"box_units": "pixels"})[5].tolist() == [5, 60, 35, 80]


@pytest.mark.parametrize("parts", ["bbox segmentation keypoints", "segmentation", "keypoints"])
def test_any_part_may_be_in_shares(tmp_path, parts):
    pixels = {
        "bbox": [15, 10, 30, 20],
        "segmentation": [[15, 10, 45, 10, 45, 30, 15, 30]],
        "keypoints": [30, 10, 2, 0, 0, 0],
    }
    shares = {
        "bbox": [0.25, 0.25, 0.5, 0.5],
        "segmentation": [[0.25, 0.25, 0.75, 0.25, 0.75, 0.75, 0.25, 0.75]],
        "keypoints": [0.5, 0.25, 2, 0, 0, 0],
    }
    coco = one_image(tmp_path, [pixels | {part: shares[part] for part in parts.split()}])
    del coco["images"][0]["width"], coco["images"][0]["height"]
    assert stops(tmp_path, coco).keys() == {"not_in_pixels"}
    sample = build_coco(tmp_path, coco, {"box_units": "shares"})[0]
    assert (sample["boxes"].tolist(), sample["area"].tolist()) == ([[15, 10, 45, 30]], [600])
    assert sample["masks"].sum() == sample["masks"][0, 10:30, 15:45].sum() == 600
    assert sample["keypoints"].tolist() == [[[30, 10, 2], [0, 0, 0]]]


def test_samples_in_shares_that_are_written(tmp_path):
    def write(boxes, **options):
        sample = {"image": np.zeros((20, 30, 3), np.uint8), "boxes": np.float32(boxes)}
        fields = {"image": {"kind": "image"}, "boxes": {"kind": "boxes"}}
        return packer.write([sample], tmp_path / str(len(boxes)), fields=fields, **options)

    speck = [0.1, 0.2, 0.6, 0.9]
    assert "`box_units: shares`" in stopped(write, [speck])["not_in_pixels"].action
    assert write([speck], accept=["not_in_pixels"])["samples"] == 1
    assert "not_in_pixels" not in [f["code"] for f in write([speck, [2, 2, 9, 9]])["findings"]]


def test_ignored_instances(tmp_path):
    coco = one_image(tmp_path, [{"ignore": True}, {}])
    assert stops(tmp_path, coco).keys() == {"instance_ignored"}
    for ignored, crowds in [("keep", [0, 0]), ("crowd", [1, 0]), ("drop", [0])]:
        pack = build_coco(tmp_path, coco, {"ignored": ignored})
        assert (pack[0]["iscrowd"].tolist(), found(pack)) == (crowds, {})
    assert build_coco(tmp_path, coco, accept=["instance_ignored"])[0]["iscrowd"].tolist() == [0, 0]


def test_only_crowds(tmp_path):
    coco = one_image(tmp_path, [{"iscrowd": 1}])
    assert stops(tmp_path, coco, {"crowd": "drop"}).keys() == {"crowd_only"}
    assert len(boxes(tmp_path, coco, {"crowd": "keep"})) == 1
    assert len(boxes(tmp_path, coco, {"crowd": "drop"}, accept=["crowd_only"])) == 0


def test_keypoints(tmp_path):
    coco = one_image(tmp_path, [{"keypoints": [6, 7, 8, 9, 10, 11]}])
    assert stops(tmp_path, coco).keys() == {"keypoints_unlike"}
    for form, points in [
        ("xy", [[6, 7, 2], [8, 9, 2], [10, 11, 2]]),
        ("xyv", [[6, 7, 8], [9, 10, 11]]),
    ]:
        assert build_coco(tmp_path, coco, {"keypoints": form})[0]["keypoints"].tolist() == [points]
    assert "keypoints" not in build_coco(tmp_path, coco, {"keypoints": "none"}).fields


def test_keypoints_may_be_padded_but_not_lack_some(tmp_path):
    categories = [{"id": 1, "name": "thing", "keypoints": ["head", "tail"]}]
    coco = one_image(tmp_path, [{"keypoints": [6, 7, 2, 8, 9, 1, 0, 0, 0]}], categories=categories)
    assert build_coco(tmp_path, coco)[0]["keypoints"].shape == (1, 3, 3)
    coco["annotations"][0]["keypoints"] = [6, 7, 2]
    assert "1 keypoints for 2 names" in stops(tmp_path, coco)["keypoints_unlike"].examples[0]


def test_boxes_among_masks(tmp_path):
    coco = one_image(tmp_path, [{"bbox": BOX, "segmentation": [DIAMOND]}, {}])
    assert stops(tmp_path, coco)["mask_missing"].examples == ["a.png: annotation 2"]
    assert "masks" not in build_coco(tmp_path, coco, {"masks": "none"}).fields
    drawn, filled = build_coco(tmp_path, coco, {"masks": "from_boxes"})[0]["masks"]
    assert drawn.sum() == 100 and filled.sum() == filled[5:25, 5:25].sum() == 400
    assert not build_coco(tmp_path, coco, accept=["mask_missing"])[0]["masks"][1].any()


@pytest.mark.parametrize(
    "written",
    [{"bbox": DIAMOND}, {"bbox": "5 5 20 20"}, {"bbox": [5, 5, math.nan, 9]}, {"iscrowd": "yes"},
     {"category_id": None}, {"category_id": [1]}, {"keypoints": "6 7 2"}],
)  # fmt: skip
def test_values_whose_loss_loses_a_label(tmp_path, written):
    coco = one_image(tmp_path, [{}, written])
    assert "annotation 2" in stops(tmp_path, coco)["annotation_invalid"].examples[0]
    assert boxes(tmp_path, coco, accept=["annotation_invalid"])[0].tolist() == [5, 5, 25, 25]


@pytest.mark.parametrize(
    ("key", "shift"), [("image_id", -1), ("image_id", 50), ("category_id", -1)]
)
def test_ids_that_count_otherwise_than_their_list(tmp_path, key, shift):
    coco = shapes_coco(tmp_path, 4)
    coco["images"] = [image | {"id": image["id"] - 100} for image in coco["images"][1:]]
    coco["categories"] = [{"id": n, "name": name} for n, name in enumerate("abc", 1)]
    for item in coco["annotations"]:
        item["image_id"] -= 100
        item["category_id"] = {3: 1, 7: 2, 9: 3}[item["category_id"]]
    subset = coco | {"images": coco["images"][1:]}
    assert found(build_coco(tmp_path, subset)) == {"annotation_orphan": 1}
    for item in coco["annotations"]:
        item[key] += shift
    assert key in stops(tmp_path, coco)["ids_unmatched"].examples[0]
