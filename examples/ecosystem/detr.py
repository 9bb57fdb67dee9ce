"""Scores Hugging Face's DETR on a pack: python detr.py PACK ANNOTATIONS

Build the pack with normalize: imagenet and resize: {short_side: 800, max_side: 1333}.
"""

import sys
from pathlib import Path
from typing import Any

import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from transformers import DetrForObjectDetection, DetrImageProcessor

import reader

NAME = "facebook/detr-resnet-50"


def results(image_id: int, boxes: torch.Tensor, labels: Any, scores: Any) -> list[dict[str, Any]]:
    xywh = torch.cat([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], dim=1)
    rows = zip(xywh.tolist(), labels.tolist(), scores.tolist(), strict=True)
    return [{"image_id": image_id, "bbox": b, "category_id": c, "score": s} for b, c, s in rows]


@torch.inference_mode()
def detect(pack: str) -> list[dict[str, Any]]:
    model = DetrForObjectDetection.from_pretrained(NAME)
    processor, found = DetrImageProcessor.from_pretrained(NAME), []
    for batch in reader.Loader(reader.Dataset(pack), batch_size=1):
        (sample,) = reader.unbatch(batch)
        outputs = model(pixel_values=sample["image"][None])
        (own,) = processor.post_process_object_detection(outputs, 0, [sample["image"].shape[1:]])
        boxes = reader.to_original(own["boxes"], sample)
        found += results(int(sample["image_id"]), boxes, own["labels"], own["scores"])
    return found


def average_precision(annotations: str | Path, found: list[dict[str, Any]]) -> float:
    truth = COCO(annotations)
    scoring = COCOeval(truth, truth.loadRes(found), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return float(scoring.stats[0])


if __name__ == "__main__":
    average_precision(sys.argv[2], detect(sys.argv[1]))
