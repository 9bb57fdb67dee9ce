"""COCO files that mean something else than plain COCO."""

import cv2
import numpy as np
import pytest
from support import build_coco, found, one_image, stopped

import reader

BOX = [20, 15, 20, 10]


def packed(tmp_path, annotations, size=(40, 60), source=None, **extra):
    return build_coco(tmp_path, one_image(tmp_path, annotations, size, **extra), source)


@pytest.mark.parametrize("degrees", [90, 30.5, "270", 180, 0])
def test_cvat_rotation(tmp_path, degrees):
    pack = packed(tmp_path, [{"bbox": BOX, "attributes": {"rotation": degrees, "occluded": False}}])
    corners = cv2.boxPoints(((30, 20), (20, 10), float(degrees)))
    assert pack[0]["boxes"][0] == pytest.approx([*corners.min(0), *corners.max(0)], abs=1e-4)
    assert not found(pack)


def test_a_rotation_beside_a_mask(tmp_path):
    turned = {"bbox": BOX, "attributes": {"rotation": 90}}
    outline, drawn = [20, 15, 40, 15, 40, 25, 20, 25], [20, 20, 30, 15, 40, 20, 30, 25]
    sample = packed(tmp_path, [turned | {"segmentation": [ring]} for ring in (outline, drawn)])[0]
    assert sample["boxes"].tolist() == [[25, 10, 35, 30], [20, 15, 40, 25]]
    assert sample["masks"][0, 10:30, 25:35].sum() == sample["masks"][0].sum() == 200


@pytest.mark.parametrize(("unit", "whole"), [("shares", 1), ("percent", 100)])
def test_a_turned_box_in_shares(tmp_path, unit, whole):
    box = (np.divide(BOX, [60, 40, 60, 40]) * whole).tolist()
    keys = {"box_units": unit, "box_angle": "degrees"}
    coco = one_image(tmp_path, [{"bbox": box, "angle": 30}])
    corners = cv2.boxPoints(((30, 20), (20, 10), 30.0))
    wanted = pytest.approx([*corners.min(0), *corners.max(0)], abs=1e-4)
    assert build_coco(tmp_path, coco, keys)[0]["boxes"][0] == wanted
    del coco["images"][0]["width"]
    assert stopped(build_coco, tmp_path, coco, keys).keys() == {"annotation_unread"}


def test_a_score_after_the_box(tmp_path):
    pack = packed(tmp_path, [{"bbox": [*BOX, 0.93]}])
    assert (pack[0]["boxes"].tolist(), found(pack)) == ([[20, 15, 40, 25]], {})


@pytest.mark.parametrize(
    ("annotations", "codes"),
    [
        ([{"bbox": [10, 10, 30, 20], "area": 600, "ignore": 0, "bbox_mode": 1}], {}),
        ([{"bbox": [-0.3, 0, 100.6, 100.01]}], {}),
        ([{"bbox": [0, 0, 101, 100]}], {"box_clipped": 1}),
        ([{}, {"bbox": [0, 0, 1, 1]}, {"bbox": [0.2, 0.3, 0.5, 0.6]}], {}),
        ([{"bbox": [9, 9, 80, 80]}] * 11 + [{"bbox": [9, 9, 95, 80]}], {"box_clipped": 1}),
        ([{"angle": "0", "rotation": 0.0, "area": "large", "keypoints": {}}], {}),
        ([{"angle": 40, "segmentation": [[5, 15, 15, 5, 25, 15, 15, 25]]}], {}),
        ([{"segmentation": [[5, 5, 25, 5, 25, 25]]}, {"iscrowd": 1, "ignore": 1}], {}),
    ],
)
def test_what_does_not_stop(tmp_path, annotations, codes):
    assert found(packed(tmp_path, annotations, (100, 100))) == codes


def test_a_box_drawn_from_its_far_corner(tmp_path):
    pack = packed(tmp_path, [{"bbox": [40, 25, -20, -10]}, {"bbox": [40, 15, -20, 10]}])
    assert (pack[0]["boxes"].tolist(), found(pack)) == ([[20, 15, 40, 25]] * 2, {})
    pack = packed(tmp_path, [{"bbox": [40, 25, 20, 15]}], source={"box_format": "xyxy"})
    assert pack[0]["boxes"].tolist() == [[20, 15, 40, 25]]


def test_a_derived_box_is_that_of_what_the_picture_shows(tmp_path):
    slanted = {"bbox": None, "segmentation": [[-40, 10, 20, 70, 20, 80, -40, 20]]}
    pack = packed(tmp_path, [slanted], (100, 100))
    assert (pack[0]["boxes"].tolist(), found(pack)) == ([[0, 50, 20, 80]], {"box_derived": 1})


def test_other_spellings(tmp_path):
    ring = [[5, 5], [25, 5], [25, 25], [5, 25]]
    sample = packed(tmp_path, [{"segmentation": [ring], "is_crowd": 1}])[0]
    assert (sample["masks"].sum(), sample["iscrowd"].tolist()) == (400, [1])


def test_keypoints_in_twos(tmp_path):
    categories = [{"id": 1, "name": "thing", "keypoints": ["nose", "tail", "paw"]}]
    pack = packed(tmp_path, [{"keypoints": [6, 7, 8, 9, 0, 0]}], categories=categories)
    assert pack[0]["keypoints"].tolist() == [[[6, 7, 2], [8, 9, 2], [0, 0, 0]]]


def test_merged_files(tmp_path):
    with pytest.raises(reader.PackError, match="'cat' and 'dog' both have category id 1"):
        packed(tmp_path, [{}], categories=[{"id": 1, "name": "cat"}, {"id": 1, "name": "dog"}])
    for name in ("cat", "Cat"):
        categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": name}]
        pack = packed(tmp_path, [{}, {"category_id": 2}], categories=categories)
        assert found(pack) == {"class_twins": 1}
        assert found(packed(tmp_path, [{}], categories=categories)) == {}
    coco = one_image(tmp_path, [{}, {"image_id": 2}])
    coco["images"].append(coco["images"][0] | {"id": 2})
    assert [len(sample["boxes"]) for sample in build_coco(tmp_path, coco)] == [1, 1]
    coco["annotations"].append(coco["annotations"][1] | {"id": 3, "bbox": BOX})
    assert stopped(build_coco, tmp_path, coco)["image_repeated"].examples == ["a.png"]
    merged = build_coco(tmp_path, coco, {"repeated": "merge"})
    assert [sample["annotation_id"].tolist() for sample in merged] == [[1, 3]]
    for keys in ({"source": {"repeated": "keep"}}, {"accept": ["image_repeated"]}):
        assert [len(sample["boxes"]) for sample in build_coco(tmp_path, coco, **keys)] == [1, 2]
    coco["annotation"] = coco.pop("annotations")
    with pytest.raises(reader.PackError, match='has "annotation" where COCO has "annotations"'):
        build_coco(tmp_path, coco)


def posed(tmp_path, names, **source):
    categories = [{"id": 1, "name": "fish"} | ({"keypoints": names} if names else {})]
    points = [{"keypoints": [6, 7, 2, 16, 8, 2, 11, 9, 1]}]
    return packed(tmp_path, points, source=source, categories=categories)


def mirrored(pack):
    return reader.Dataset(pack, augment=[reader.RandomHorizontalFlip(1)])[0]["keypoints"][0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "sides",
    ["finL finR", "LEye REye", "lefteye righteye", "Left-ear Right-ear", "paw_FL paw_FR",
     "l_hip r_hip", "lknee rknee", "fin1L fin1R", "LF_paw RF_paw", "wingLeftTip wingRightTip"],
)  # fmt: skip
def test_sides_swap_in_a_mirror(tmp_path, sides):
    points = mirrored(posed(tmp_path, [*sides.split(), "tail"]))
    assert np.array_equal(points, [[60 - 16, 8, 2], [60 - 6, 7, 2], [60 - 11, 9, 1]])


@pytest.mark.parametrize(
    "names",
    [None, ["1", "2", "3"], ["kp0", "kp1", "kp2"], ["oeil_gauche", "oeil_droit", "nez"],
     ["left_eye", "rigth_eye", "nose"]],
)  # fmt: skip
def test_sides_that_cannot_be_told(tmp_path, names):
    with pytest.raises(reader.PackError, match=r"does not tell the sides.*flip_pairs"):
        mirrored(posed(tmp_path, names))
    pairs = [names[:2] if names else [0, 1]]
    assert mirrored(posed(tmp_path, names, flip_pairs=pairs))[:, 1].tolist() == [8, 7, 9]


@pytest.mark.filterwarnings("error")
def test_points_without_sides(tmp_path):
    assert mirrored(posed(tmp_path, ["head", "tail", "back"]))[:, 1].tolist() == [7, 8, 9]
    assert mirrored(posed(tmp_path, None, flip_pairs=[]))[:, 1].tolist() == [7, 8, 9]
    for pairs, cause in [([[0, 3]], "no keypoint 3"), ([[0, 1], [1, 2]], "in another pair")]:
        with pytest.raises(reader.PackError, match=cause):
            posed(tmp_path, None, flip_pairs=pairs)
