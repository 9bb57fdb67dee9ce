"""What the two rivals of bench_augment.py share.

Each `albu_*` and `cv_*` function returns `(step, n)`: `step()` makes one batch of n samples. Both
get their best case: decoded pictures in RAM, a batch that is overwritten, and a faster
normalization than albumentations' own.
"""

import functools
import glob
import itertools
import math
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pycocotools import coco

cv2.setNumThreads(0)

Array = np.ndarray
Rival = tuple[Callable[[], Any], int]
COCO = Path()  # set by the benchmark
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
GAIN, BIAS = 1 / (255 * STD), -MEAN / STD
RAMP = np.arange(256, dtype=np.float32)
LUMA = np.float32([0.299, 0.587, 0.114])
EYE = np.eye(3, dtype=np.float32)
GREY = np.tile(LUMA, (3, 1))
U = random.uniform


def coin(p: float = 0.5) -> bool:
    return random.random() < p


def jpeg_files() -> list[str]:
    return sorted(glob.glob(f"{COCO}/train2017/*.jpg"))


@functools.cache
def photos(side: int) -> list[Array]:
    return [
        cv2.resize(cv2.imread(f, cv2.IMREAD_COLOR_RGB), (side, side), interpolation=cv2.INTER_AREA)
        for f in jpeg_files()
    ]


@functools.cache
def instances() -> list[Any]:
    """(HWC image, xyxy boxes, NHW uint8 masks) of the photos that have instances, long side 640."""
    index, items = coco.COCO(f"{COCO}/annotations/instances_train2017.json"), []
    for key, info in index.imgs.items():
        anns = [a for a in index.imgToAnns[key] if not a["iscrowd"] and min(a["bbox"][2:]) > 1]
        if not anns:
            continue
        k = 640 / max(info["width"], info["height"])
        size = round(info["width"] * k), round(info["height"] * k)
        image = cv2.resize(
            cv2.imread(f"{COCO}/train2017/{info['file_name']}", cv2.IMREAD_COLOR_RGB), size
        )
        boxes = np.float32([a["bbox"] for a in anns]) * k
        boxes[:, 2:] += boxes[:, :2]
        masks = np.stack(
            [cv2.resize(index.annToMask(a), size, interpolation=cv2.INTER_NEAREST) for a in anns]
        )
        items.append((image, np.minimum(boxes, np.float32(size * 2)), masks))
    return items


def put(image: Array, out: Array) -> None:
    for c, plane in enumerate(cv2.split(image)):
        cv2.addWeighted(
            plane, float(GAIN[c]), plane, 0, float(BIAS[c]), dst=out[c], dtype=cv2.CV_32F
        )


def batches(
    items: list[Any],
    one: Any,
    shape: tuple[int, ...] = (3, 224, 224),
    n: int = 64,
    after: Any = lambda batch: batch,
) -> Rival:
    """Call `one(item, out)` for each slot of a preallocated batch."""
    batch, source = np.ones((n, *shape), np.float32), itertools.cycle(items)

    def step() -> Any:
        for out in batch:
            one(next(source), out)
        return after(batch)

    return step, n


def two_views(view: Any) -> Any:
    def one(image: Array, out: Array) -> None:
        view(image, out[0])
        view(image, out[1])

    return one


def mix(batch: Array) -> Array:
    """MixUp or CutMix in place, with the mirrored batch as timm does, and soft labels."""
    lam, n = np.random.beta(1, 1), len(batch)
    if coin():
        for a, b in zip(
            batch[: n // 2].reshape(n // 2, -1, 224),
            batch[: n // 2 - 1 : -1].reshape(n // 2, -1, 224),
            strict=False,
        ):
            mixed = cv2.addWeighted(a, lam, b, 1 - lam, 0)
            cv2.addWeighted(b, lam, a, 1 - lam, 0, dst=b)
            a[:] = mixed
    else:
        r, x, y = int(112 * math.sqrt(1 - lam)), random.randrange(224), random.randrange(224)
        cut = batch[:, :, max(y - r, 0) : y + r, max(x - r, 0) : x + r]
        cut[:] = cut[::-1].copy()
    labels = np.zeros((n, 1000), np.float32)
    labels[range(n), range(n)] = lam
    labels[range(n), range(n - 1, -1, -1)] += 1 - lam
    return batch
