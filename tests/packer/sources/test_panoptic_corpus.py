"""A real panoptic file against the same data as RLE."""

import json

from pycocotools import mask as coco_mask
from support import build


def test_panoptic(corpus, tmp_path):
    root = corpus / "coco/panoptic_sample"
    source = {
        "type": "coco",
        "annotations": root / "panoptic_examples.json",
        "images": root / "input_images",
    }
    masks = [
        mask for sample in build({"source": source}, tmp_path / "pack") for mask in sample["masks"]
    ]
    theirs = json.loads((root / "panoptic_coco_detection_format.json").read_text())["annotations"]
    assert (len(masks), sum(mask.sum() for mask in masks)) == (50, 493779)
    assert sorted(m.tobytes() for m in masks) == sorted(
        coco_mask.decode(a["segmentation"]).tobytes() for a in theirs
    )
