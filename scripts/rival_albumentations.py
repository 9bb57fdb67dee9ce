"""The recipes of bench_augment.py in albumentations."""

import os
import random
from typing import Any

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import cv2
from rival_common import (
    Array,
    Rival,
    batches,
    instances,
    mix,
    photos,
    put,
    two_views,
)


def albu_simple(steps: list[Any], side: int = 224, **options: Any) -> Rival:
    t = A.Compose(steps, seed=0)
    return batches(photos(side), lambda image, out: put(t(image=image)["image"], out), **options)


def albu_A() -> Rival:
    shift = A.Affine(
        translate_percent={"x": (0, 0), "y": (-0.001, 0.001)}, interpolation=cv2.INTER_NEAREST, p=1
    )
    return albu_simple([A.ColorJitter(0.4, 0.4, 0.4, 0, p=1), shift])


def albu_A2() -> Rival:
    affine = A.Affine((0.9, 1.1), (-0.1, 0.1), rotate=(-15, 15), keep_ratio=True, p=1)
    return albu_simple([A.ColorJitter(0.4, 0.4, 0.4, 0.1, p=1), affine])


def albu_B() -> Rival:
    """No TrivialAugment in albumentations: OneOf over its nearest 14 operations."""
    still = (0, 0)
    trivial = A.OneOf(
        [
            A.NoOp(p=1),
            A.Affine(shear={"x": (-45, 45), "y": still}, p=1),
            A.Affine(shear={"x": still, "y": (-45, 45)}, p=1),
            A.Affine(translate_px={"x": (-32, 32), "y": still}, p=1),
            A.Affine(translate_px={"x": still, "y": (-32, 32)}, p=1),
            A.Affine(rotate=(-135, 135), p=1),
            A.ColorJitter(0.99, 0, 0, 0, p=1),
            A.ColorJitter(0, 0.99, 0, 0, p=1),
            A.ColorJitter(0, 0, 0.99, 0, p=1),
            A.Sharpen(p=1),
            A.Posterize((2, 7), p=1),
            A.Solarize((0, 1), p=1),
            A.AutoContrast(p=1),
            A.Equalize(p=1),
        ],
        p=1,
    )
    return albu_simple(
        [A.RandomResizedCrop((224, 224)), A.HorizontalFlip(), trivial, A.Erasing(p=0.1)],
        256,
        after=mix,
    )


def albu_C() -> Rival:
    t = A.Compose(
        [
            A.RandomResizedCrop((224, 224)),
            A.HorizontalFlip(),
            A.ColorJitter(0.4, 0.4, 0.4, 0.1, p=0.8),
            A.ToGray(p=0.2),
            A.GaussianBlur(0, (0.1, 2), p=0.5),
        ],
        seed=0,
    )
    return batches(
        photos(256),
        two_views(lambda image, out: put(t(image=image)["image"], out)),
        (2, 3, 224, 224),
        32,
    )


def albu_D() -> Rival:
    t = A.Compose(
        [
            A.LongestMaxSize(list(range(64, 1281, 8))),
            A.RandomCrop(640, 640, pad_if_needed=True),
            A.HorizontalFlip(),
        ],
        A.BboxParams("pascal_voc", clip=True),
        seed=0,
    )

    def one(item: Any, out: Array) -> None:
        put(t(image=item[0], bboxes=item[1], masks=item[2])["image"], out)

    return batches(instances(), one, (3, 640, 640), 16)


def albu_E() -> Rival:
    """A.Mosaic straight to 640, which is less work than YOLO's 1280 canvas."""
    t = A.Compose(
        [
            A.Mosaic(target_size=(640, 640), cell_shape=(640, 640), p=1),
            A.Affine((0.5, 1.5), (-0.1, 0.1), keep_ratio=True, fill=114, p=1),
            A.HueSaturationValue(3, 70, 40, p=1),
            A.HorizontalFlip(),
        ],
        A.BboxParams("pascal_voc", clip=True),
        seed=0,
    )
    items = [{"image": image, "bboxes": boxes} for image, boxes, _ in instances()]
    return batches(
        items,
        lambda item, out: put(t(**item, mosaic_metadata=random.sample(items, 3))["image"], out),
        (3, 640, 640),
        16,
    )
