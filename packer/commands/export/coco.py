"""Writes a pack's instances as COCO JSON, one annotation at a time."""

import json
from typing import Any, TextIO

import numpy as np
from pycocotools import mask as coco_mask

from reader.store.store import Store


class CocoWriter:
    def __init__(self, store: Store, file: TextIO) -> None:
        self._store, self._file = store, file
        self._images: list[dict[str, Any]] = []
        self._names = {
            k: store.first_of(k) for k in ("boxes", "label", "instance_masks", "keypoints")
        }
        stored_ids = store.column("annotation_id") if "annotation_id" in store.fields else [[-1]]
        ids = np.concatenate(stored_ids)
        # pycocotools needs each id once. New ones count on from the highest that is kept.
        self._keeps_ids = len(np.unique(ids)) == len(ids) and not (ids < 0).any()
        self._last_id = int(ids.max(initial=0)) if self._keeps_ids else 0
        self._separator = ""
        self._file.write('{"annotations": [')

    def add(self, sample: dict[str, Any], file_name: str) -> None:
        image_id = np.asarray(sample.get("image_id", len(self._images))).item()
        height, width = sample[str(self._store.manifest.grid)].shape[:2]
        self._images.append(
            {"id": image_id, "file_name": file_name, "height": height, "width": width}
        )
        boxes, labels, masks, keypoints = (sample.get(str(name)) for name in self._names.values())
        for i, (x, y, right, bottom) in enumerate(np.asarray(boxes).tolist()):
            entry = {
                "category_id": 0 if labels is None else int(labels[i] if labels.ndim else labels),
                "bbox": [x, y, right - x, bottom - y],
                "area": float(sample["area"][i] * sample["resize_scale"].prod())
                if "area" in sample
                else (right - x) * (bottom - y),
                "iscrowd": int(sample["iscrowd"][i]) if "iscrowd" in sample else 0,
            }
            if masks is not None:
                rle = coco_mask.encode(np.asfortranarray(masks[i]))
                entry["segmentation"] = {"size": rle["size"], "counts": rle["counts"].decode()}
            if keypoints is not None:
                entry["keypoints"] = keypoints[i].ravel().tolist()
                entry["num_keypoints"] = int((keypoints[i, :, 2] > 0).sum())
            self._write(
                entry, image_id, int(sample["annotation_id"][i]) if self._keeps_ids else None
            )
        for caption in sample.get("captions", []):
            self._write({"caption": caption, "category_id": None}, image_id, None)

    def _write(self, entry: dict[str, Any], image_id: int | str, number: int | None) -> None:
        self._last_id += number is None
        ids = {"id": self._last_id if number is None else number, "image_id": image_id}
        self._file.write(f"{self._separator}\n{json.dumps(ids | entry)}")
        self._separator = ","

    def finish(self) -> None:
        shared: dict[str, Any] = {}
        if name := self._names["keypoints"]:
            field = self._store.fields[name]
            skeleton = [[a + 1, b + 1] for a, b in field.skeleton]
            shared = {"keypoints": field.keypoint_names, "skeleton": skeleton}
        classes = self._store.manifest.classes if self._names["label"] else {0: "object"}
        categories = [{"id": label, "name": name} | shared for label, name in classes.items()]
        rest = {"info": {}, "images": self._images, "categories": categories}
        self._file.write(f"\n], {json.dumps(rest)[1:]}")
