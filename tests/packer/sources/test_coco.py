"""The coco source's keys, and annotations that have broken other pipelines."""

import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from support import (
    build,
    build_coco,
    coco_recipe,
    finding,
    found,
    noise,
    one_image,
    save,
    shapes_coco,
    stopped,
)

import reader

SQUARE = [10, 10, 20, 10, 20, 20, 10, 20]


def all_labels(pack):
    return sorted(set(np.concatenate(pack.column("labels")).tolist()))


@pytest.mark.parametrize(
    ("source", "classes"),
    [
        ({}, {3: "cat", 7: "dog", 9: "ox"}),
        ({"labels": "index"}, {0: "cat", 1: "dog", 2: "ox"}),
        ({"labels": "index", "first_label": 1, "categories": ["ox", 7]}, {1: "dog", 2: "ox"}),
        ({"labels": {"cat": 5, 7: 5, "ox": 0}}, {0: "ox", 5: "cat+dog"}),
    ],
)
def test_labels(tmp_path, source, classes):
    pack = build_coco(tmp_path, shapes_coco(tmp_path), source)
    assert pack.classes == classes
    assert all_labels(pack) == list(classes)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"labels": {"cat": 1}}, "no label for dog, ox"),
        ({"categories": ["dgo"]}, "did you mean 'dog'"),
    ],
)
def test_wrong_categories(tmp_path, source, message):
    with pytest.raises(reader.PackError, match=message):
        build_coco(tmp_path, shapes_coco(tmp_path), source)


def test_crowd_empty_and_limit(tmp_path):
    source = {"crowd": "drop", "empty": "drop"}
    pack = build_coco(tmp_path, shapes_coco(tmp_path), source, limit=4)
    assert pack.column("image_id").tolist() == [101, 102, 103, 105]
    assert [len(labels) for labels in pack.column("labels")] == [1, 2, 2, 1]


def test_like_gives_the_same_labels_and_normalization(tmp_path):
    coco = shapes_coco(tmp_path)
    train = build_coco(tmp_path, coco, {"labels": "index"}, normalize="dataset")
    recipe = coco_recipe(
        tmp_path, coco, {"labels": "index", "categories": ["ox"]}, like=train.path, limit=4
    )
    val = build(recipe, tmp_path / "val")
    assert (val.classes, all_labels(val)) == (train.classes, [2])
    assert np.array_equal(reader.Dataset(val)[1]["image"], reader.Dataset(train)[1]["image"])


def test_both_rle_forms(tmp_path):
    mask = np.asfortranarray(noise(40, 60) > 128)
    changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False))
    compressed = coco_mask.encode(mask.astype(np.uint8))["counts"].decode()
    forms = [compressed, np.diff(changes, prepend=0, append=2400).tolist()]
    annotations = [{"segmentation": {"counts": counts, "size": [40, 60]}} for counts in forms]
    sample = build_coco(tmp_path, one_image(tmp_path, annotations))[0]
    assert np.array_equal(sample["masks"], [mask, mask])
    assert sample["area"].tolist() == [mask.sum()] * 2


def test_boxes_only(tmp_path):
    sample = build_coco(tmp_path, one_image(tmp_path, [{"segmentation": []}, {}]))[0]
    assert not sample.keys() & {"masks", "keypoints", "captions"}
    assert sample["area"].tolist() == [400, 400]


def test_short_rings(tmp_path):
    line = [30, 20, 30, 24]
    thin = {"bbox": [30, 20, 1, 5], "segmentation": [line]}
    pack = build_coco(tmp_path, one_image(tmp_path, [{"segmentation": [line, SQUARE]}, thin]))
    assert found(pack) == {"ring_dropped": 2}
    assert pack[0]["masks"].sum(axis=(1, 2)).tolist() == [100, 0]
    assert pack[0]["boxes"].tolist() == [[5, 5, 25, 25], [30, 20, 31, 25]]
    coco = one_image(tmp_path, [{"segmentation": [line]}, {"segmentation": [SQUARE]}])
    assert stopped(build_coco, tmp_path, coco).keys() == {"mask_missing"}


@pytest.mark.parametrize("placeholder", [[[0, 0]], [[5, 5, 20, 20]], [0], {}, 0])
def test_placeholders_are_no_masks(tmp_path, placeholder):
    pack = build_coco(tmp_path, one_image(tmp_path, [{"segmentation": placeholder}]))
    assert pack[0]["boxes"].tolist() == [[5, 5, 25, 25]]
    assert "masks" not in pack.fields and not found(pack)


@pytest.mark.parametrize(
    "segmentation",
    [
        [[0, 0, 1e9, 0, 5, 5]],
        [[0, 0, float("nan"), 0, 5, 5]],
        [[0, 0, 9e5, 9e5] * 50],
        {"counts": [5, 5], "size": [40, 60]},
        {"counts": [2500, -100], "size": [40, 60]},
        {"counts": [10**30], "size": [40, 60]},
        {"counts": "", "size": [40, 60]},
        {"counts": "not rle!", "size": [40, 60]},
        {"counts": [50, 50], "size": [10, 10]},
        "a string",
    ],
)
def test_unusable_mask(tmp_path, segmentation):
    annotations = [{"segmentation": [SQUARE]}, {"id": 77, "segmentation": segmentation}]
    coco = one_image(tmp_path, annotations)
    (stop,) = stopped(build_coco, tmp_path, coco).values()
    assert (stop.code, stop.count) == ("mask_invalid", 1)
    assert stop.examples[0].startswith("a.png: annotation 77")
    pack = build_coco(tmp_path, coco, accept=["mask_invalid"])
    assert pack[0]["masks"].sum(axis=(1, 2)).tolist() == [100, 0] and not found(pack)
    pack = build_coco(tmp_path, coco, {"masks": "none"})
    assert "masks" not in pack.fields and len(pack[0]["boxes"]) == 2


def test_boxes_are_clipped_or_dropped_with_all_their_fields(tmp_path):
    boxes = [[29.6, 38.8, 1.0, 0.0], [26, 51, 613, 308], [600, 0, 5, 5], [-1, -1, -1, -1]]
    annotations = [{"bbox": box, "segmentation": [SQUARE]} for box in boxes]
    pack = build_coco(tmp_path, one_image(tmp_path, annotations, (332, 500)))
    assert found(pack) == {"box_clipped": 1, "instance_dropped": 3, "box_off_mask": 4}
    assert pack[0]["boxes"].tolist() == [[26, 51, 500, 332]]
    assert (pack[0]["annotation_id"].tolist(), len(pack[0]["masks"])) == ([2], 1)


def test_missing_box_comes_from_the_mask(tmp_path):
    pack = build_coco(tmp_path, one_image(tmp_path, [{"bbox": [], "segmentation": SQUARE}]))
    assert (pack[0]["boxes"].tolist(), found(pack)) == ([[10, 10, 20, 20]], {"box_derived": 1})


def test_repeated_orphan_and_undeclared(tmp_path):
    coco = shapes_coco(tmp_path, 3)
    for annotation in coco["annotations"]:
        annotation["id"] = 1
    coco["annotations"][0]["category_id"] = 50
    coco["annotations"].append({"id": 9, "image_id": 5, "category_id": 3, "bbox": [1, 1, 2, 2]})
    pack = build_coco(tmp_path, coco)
    assert [labels.tolist() for labels in pack.column("labels")] == [[], [50], [3, 7]]
    assert found(pack) == {
        "annotation_orphan": 1,
        "annotation_id_repeated": 2,
        "category_undeclared": 1,
    }


@pytest.mark.parametrize(
    ("size", "code"), [((100, 40), "exif_matched"), ((40, 100), "exif_ignored")]
)
def test_exif_orientation_follows_the_annotation(tmp_path, size, code):
    stored = np.zeros((40, 100, 3), np.uint8)
    stored[8:24, 16:48] = 255
    y, x = np.nonzero((np.rot90(stored, -1) if size == (100, 40) else stored)[..., 0])
    box = [int(x.min()), int(y.min()), int(np.ptp(x)) + 1, int(np.ptp(y)) + 1]
    coco = one_image(tmp_path, [{"bbox": box}], size)
    exif = Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "images/a.png", stored, format="JPEG", exif=exif)  # and so misnamed
    pack = build_coco(tmp_path, coco)
    left, top, right, bottom = pack[0]["boxes"][0].astype(int)
    assert pack[0]["image"][top:bottom, left:right].min() > 200
    assert found(pack) == {code: 1}


@pytest.mark.parametrize(("orientation", "quarters", "width"), [(6, -1, 40), (3, 2, 60)])
@pytest.mark.parametrize("upright", [True, False])
def test_a_photo_whose_size_does_not_tell_follows_the_others(
    tmp_path, orientation, quarters, width, upright
):
    coco, exif = one_image(tmp_path, [], (60, 40) if upright else (40, 60)), Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "images/a.png", noise(40, 60, 3), exif=exif)
    exif[0x0112] = orientation
    save(tmp_path / "images/b.png", stored := noise(40, width, 3, seed=1), exif=exif)
    coco["images"].append({"id": 2, "file_name": "b.png", "height": 40, "width": width})
    wanted = np.rot90(stored, quarters) if upright else stored
    assert np.array_equal(build_coco(tmp_path, coco)[1]["image"], wanted)


@pytest.mark.parametrize(
    "name", ["..\\..\\upload\\a.png", "C:\\data\\A.PNG", "/gone/a.png", "./a.png"]
)
def test_file_names(tmp_path, name):
    coco = one_image(tmp_path, [])
    coco["images"][0]["file_name"] = name
    assert build_coco(tmp_path, coco)[0]["path"] == "a.png"


def test_missing_ambiguous_and_resized_images_are_all_named(tmp_path):
    coco = shapes_coco(tmp_path, 5)
    (tmp_path / "images/1.png").unlink()
    (tmp_path / "images/2.png").replace(save(tmp_path / "images/x/2.png", noise(4, 4)))
    save(tmp_path / "images/y/2.png", noise(4, 4))
    save(tmp_path / "images/3.png", noise(4, 5))
    messages = [
        "1.png: there is no such file",
        "2.png: several files",
        "3.png: it is 5 wide and 4 high",
    ]
    with pytest.raises(reader.PackError, match="(?s)" + ".*".join(messages)):
        build_coco(tmp_path, coco)
    pack = build_coco(tmp_path, coco, on_error="skip")
    assert (pack.column("image_id").tolist(), found(pack)) == ([100, 104], {"file_skipped": 3})


def test_half_a_jpeg(tmp_path):
    coco = shapes_coco(tmp_path, 4)
    path = tmp_path / "images/2.png"
    data = save(path, np.asarray(Image.open(path)), format="JPEG").read_bytes()
    for damaged in (data[: len(data) // 2], data[: len(data) // 2] + b"\xff\xd9"):
        path.write_bytes(damaged)
        with pytest.raises(reader.PackError, match=r"2\.png: it is truncated.*on_error: skip"):
            build_coco(tmp_path, coco)
        pack = build_coco(tmp_path, coco, on_error="skip")
        assert [(s["image_id"], len(s["boxes"])) for s in pack] == [(100, 0), (101, 1), (103, 3)]
        assert finding(pack, "file_skipped").examples[0].startswith("2.png: ")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps([{"image_id": 1, "score": 0.5}]), "results file"),
        ('{"images": [{"id": 1', "not valid JSON"),
        ("{}", 'lists no "images"'),
        (
            '{"images": [{"id": 1, "file_name": "a"}, {"id": 1, "file_name": "b"}]}',
            "both have image id",
        ),
        ('{"info": ' + "[" * 100_000 + "]" * 100_000 + "}", "nested"),
    ],
    ids=range(5),
)
def test_not_a_data_set(tmp_path, content, message):
    recipe = coco_recipe(tmp_path, one_image(tmp_path, []))
    (tmp_path / "coco.json").write_text(content)
    with pytest.raises(reader.PackError, match=message):
        build(recipe)
