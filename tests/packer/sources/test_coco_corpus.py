"""Real COCO files against pycocotools, Pillow and the corpus's published counts."""

import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from support import build, found, levels_apart

import reader


def tiny(corpus, tmp_path, name, **keys):
    root = corpus / "coco/tiny_coco"
    annotations = root / f"annotations/{name}2017.json"
    source = {
        "type": "coco",
        "annotations": annotations,
        "images": [root / "train2017", root / "val2017"],
    }
    return build({"source": source, **keys}, tmp_path / "pack"), annotations


def photo(corpus, name):
    return Image.open(next((corpus / "coco/tiny_coco").glob(f"*/{name}"))).convert("RGB")


@pytest.mark.parametrize(
    ("name", "empty", "instances", "crowds", "used", "mask_pixels", "keypoints"),
    [
        ("instances_train", 1, 470, 5, 49, 3589505, None),
        ("instances_val", 2, 382, 5, 48, 3057167, None),
        ("person_keypoints_train", 24, 99, 3, 1, 1393059, 573),
        ("person_keypoints_val", 27, 127, 4, 1, 617557, 468),
    ],
)
def test_native_size(
    corpus, tmp_path, name, empty, instances, crowds, used, mask_pixels, keypoints
):
    pack, annotations = tiny(corpus, tmp_path, name)
    coco, samples = COCO(annotations), list(reader.Dataset(pack))
    assert [int(s["image_id"]) for s in samples] == [
        image["id"] for image in coco.dataset["images"]
    ]
    assert sum(not len(s["boxes"]) for s in samples) == empty
    assert sum(len(s["boxes"]) for s in samples) == instances
    assert sum(s["iscrowd"].sum() for s in samples) == crowds
    assert len({label for s in samples for label in s["labels"].tolist()}) == used
    assert sum(s["masks"].sum() for s in samples) == mask_pixels
    assert found(pack) == {}
    if keypoints:
        assert sum((s["keypoints"][..., 2] > 0).sum() for s in samples) == keypoints
    for sample, plain in zip(samples, pack, strict=True):
        assert np.array_equal(plain["image"], photo(corpus, sample["path"]))
        assert np.array_equal(sample["masks"], plain["masks"])
        theirs = coco.imgToAnns[int(sample["image_id"])]
        assert sample["annotation_id"].tolist() == [a["id"] for a in theirs]
        for mask, box, annotation in zip(sample["masks"], sample["boxes"], theirs, strict=True):
            assert np.array_equal(mask, coco.annToMask(annotation))
            x, y, w, h = annotation["bbox"]
            assert box.tolist() == pytest.approx([x, y, x + w, y + h], abs=1e-3)


@pytest.mark.parametrize("size", [(640, 800), (224, 224), (700, 300)])
def test_resized(corpus, tmp_path, size):
    pack, annotations = tiny(corpus, tmp_path, "instances_train", resize=list(size))
    coco, both, either = COCO(annotations), 0, 0
    for sample in pack:
        expected = photo(corpus, sample["path"]).resize(size[::-1], Image.BILINEAR)
        assert levels_apart(sample["image"], expected) <= 2
        for mask, annotation in zip(
            sample["masks"], coco.imgToAnns[sample["image_id"]], strict=True
        ):
            theirs = np.asarray(
                Image.fromarray(coco.annToMask(annotation)).resize(size[::-1], Image.NEAREST)
            )
            both, either = both + (mask & theirs).sum(), either + (mask | theirs).sum()
            assert not annotation["iscrowd"] or np.array_equal(mask, theirs)
    assert both / either > 0.97


def test_captions(corpus, tmp_path):
    pack, annotations = tiny(corpus, tmp_path, "captions_val", resize=[16, 16])
    written = json.loads(annotations.read_text())["annotations"]
    batch = next(iter(reader.Loader(reader.Dataset(pack), 50)))
    for image_id, captions in zip(batch["image_id"].tolist(), batch["captions"], strict=True):
        assert captions == [a["caption"] for a in written if a["image_id"] == image_id]
