"""COCO files as other tools export them, each built from its two paths alone."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from support import build, found

import reader

MMPOSE = [
    ("animalpose", 2, 2, 20, 32),
    ("crowdpose", 2, 5, 14, 47),
    ("macaque", 2, 2, 17, 31),
    ("ochuman", 3, 5, 17, 73),
]
# annotations, images, samples, instances, crowds, classes, classes used, mask pixels
EXPORTS = [
    ("cvat_aerial_boxes/annotations/instances_default.json", "../images", 6, 161, 0, 35, 33, None),
    ("roboflow_leaf_veins/train/_annotations.coco.json", ".", 2, 20, 0, 3, 2, 9029),
    ("roboflow_leaf_veins/valid/_annotations.coco.json", ".", 2, 19, 0, 3, 2, 7972),
    ("roboflow_leaf_veins/test/_annotations.coco.json", ".", 2, 18, 0, 3, 2, 8008),
    ("roboflow_apples_boxes/test/_annotations.coco.json", ".", 20, 28, 0, 2, 2, None),
    ("labelstudio_orchard/result.json", "images", 25, 26, 0, 2, 2, 34980460),
    ("labelme/annotations.json", ".", 3, 12, 0, 21, 6, 251174),
    ("labelme/annotations.json", "JPEGImages", 3, 12, 0, 21, 6, 251174),
    ("labelformat_boxes/train.json", ".", 2, 16, 0, 32, 5, None),
    ("datumaro/coco/annotations/instances_train.json", "../images/train", 1, 1, 0, 3, 1, None),
    ("datumaro/coco/annotations/instances_val.json", "../images", 1, 2, 1, 3, 2, 22),
    ("datumaro/coco/annotations/person_keypoints_val.json", "../images", 1, 2, 1, 2, 2, 22),
    ("datumaro/coco/annotations/stuff_val.json", "../images", 1, 1, 1, 2, 1, 20),
    ("datumaro/coco/annotations/panoptic_val.json", "../images", 1, 2, 1, 2, 2, 40),
    ("datumaro/coco/annotations/image_info_val.json", "../images", 1, 0, 0, 0, 0, None),
    ("datumaro/mmdet_coco/annotations/instances_val.json", "../val", 1, 2, 1, 3, 2, 22),
    ("datumaro/coco_roboflow/val/_annotations.coco.json", ".", 1, 2, 1, 3, 2, 22),
    (
        "mapillary_string_ids/val/v2.0/panoptic/panoptic_2020.json",
        "../../images",
        2,
        5,
        2,
        3,
        3,
        50,
    ),
    ("mmpose/macaque/test_macaque.json", ".", 2, 2, 0, 1, 1, 380745),
    ("mmpose/ochuman/test_ochuman.json", ".", 3, 5, 0, 1, 1, 462838),
    (
        "../coco/panoptic_sample/panoptic_coco_detection_format.json",
        "input_images",
        2,
        50,
        3,
        133,
        8,
        493779,
    ),
]


def export(corpus, tmp_path, annotations, images):
    path = corpus / "coco_exports" / annotations
    return build(
        {"source": {"type": "coco", "annotations": path, "images": path.parent / images}},
        tmp_path / "p",
    )


@pytest.mark.parametrize("row", EXPORTS, ids=lambda row: row[0])
def test_counts(corpus, tmp_path, row):
    pack = export(corpus, tmp_path, *row[:2])
    labels = np.concatenate(pack.column("labels"))
    crowds = np.concatenate(pack.column("iscrowd")).sum()
    pixels = sum(sample["masks"].sum() for sample in pack) if "masks" in pack.fields else None
    assert (len(pack), len(labels), crowds, len(pack.classes), len(set(labels)), pixels) == row[2:]


def test_bad_boxes(corpus, tmp_path):
    annotations = "cvat_car_interior/annotations/instances_default.json"
    pack = export(corpus, tmp_path, annotations, "../images")
    assert found(pack).items() >= {"box_clipped": 10, "instance_dropped": 1}.items()  # 20 is both
    coco = COCO(corpus / "coco_exports" / annotations)
    assert sum(s["masks"].sum() for s in pack) == 1402076 - coco.annToMask(coco.anns[20]).sum()


@pytest.mark.parametrize(("name", "samples", "instances", "points", "visible"), MMPOSE)
def test_keypoints(corpus, tmp_path, name, samples, instances, points, visible):
    pack = export(corpus, tmp_path, f"mmpose/{name}/test_{name}.json", ".")
    keypoints = np.concatenate(pack.column("keypoints"))
    assert (len(pack), keypoints.shape, (keypoints[..., 2] > 0).sum()) == (
        samples,
        (instances, points, 3),
        visible,
    )
    assert pack.fields["keypoints"].flip_order[1] != 1


@pytest.mark.parametrize(
    ("annotations", "message"),
    [
        ("results_list_json_only/instances_val2014_fakesegm100_results.json", "results file"),
        ("lvis_json_only/lvis_val_100.json", "100 files cannot be used"),
        ("cvat_masks_json_only/annotations/instances_default.json", "90 files cannot be used"),
    ],
)
def test_without_images(corpus, tmp_path, annotations, message):
    with pytest.raises(reader.PackError, match=message):
        export(corpus, tmp_path, annotations, ".")
