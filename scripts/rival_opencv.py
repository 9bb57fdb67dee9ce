"""The recipes of bench_augment.py in OpenCV, by hand. It does not antialias."""

import math
import random
from typing import Any

import cv2
import numpy as np
from rival_common import (
    EYE,
    GREY,
    LUMA,
    RAMP,
    Array,
    Rival,
    U,
    batches,
    coin,
    instances,
    mix,
    photos,
    put,
    two_views,
)


def move_boxes(boxes: Array, matrix: Array) -> tuple[Array, Array]:
    """Boxes through an axis-aligned 2x3 matrix, clipped to 640, and which of them survive."""
    corners = (boxes.reshape(-1, 2, 2) * matrix.diagonal() + matrix[:, 2]).clip(0, 640)
    corners.sort(1)
    return corners.reshape(-1, 4), (corners[:, 1] - corners[:, 0]).min(1) >= 1


def jitter_matrix(h: int, w: int) -> Array:
    """Large-scale jitter, crop and flip as one matrix."""
    s = U(0.1, 2)
    x, y = -U(0, max(w * s - 640, 0)), -U(0, max(h * s - 640, 0))
    return np.float32([[-s, 0, 640 - x] if coin() else [s, 0, x], [0, s, y]])


def mosaic_plan(items: list[Any]) -> Any:
    """YOLO's layout on a 1280 canvas: tiles (index, source xy, canvas xy, wh), matrix, boxes."""
    cx, cy, tiles, boxes = random.randint(320, 960), random.randint(320, 960), [], []
    for k, i in enumerate(random.choices(range(len(items)), k=4)):
        h, w = items[i][0].shape[:2]
        x, y = cx - w * (k % 2 == 0), cy - h * (k < 2)
        x0, y0 = max(x, 0), max(y, 0)
        tiles.append(
            (i, (x0 - x, y0 - y), (x0, y0), (min(x + w, 1280) - x0, min(y + h, 1280) - y0))
        )
        boxes.append(items[i][1] + np.float32([x, y, x, y]))
    s = U(0.5, 1.5)
    sx = -s if coin() else s
    matrix = np.float32([[sx, 0, U(256, 384) - 640 * sx], [0, s, U(256, 384) - 640 * s]])
    boxes, keep = move_boxes(np.concatenate(boxes), matrix)
    return tiles, matrix, boxes[keep]


def table(values: Array) -> Array:
    return values.clip(0, 255).astype(np.uint8)


def cv_saturate(image: Array, s: float) -> Array:
    return cv2.transform(image, s * EYE + (1 - s) * GREY)


def cv_jitter(image: Array, hue: float = 0) -> Array:
    """Brightness and contrast as one table, then saturation as a matrix, then hue through HSV."""
    b, c = U(0.6, 1.4), U(0.6, 1.4)
    mean = b * float(LUMA @ cv2.mean(image)[:3])
    image = cv_saturate(
        cv2.LUT(image, table(np.minimum(RAMP * b, 255) * c + (1 - c) * mean)), U(0.6, 1.4)
    )
    if not hue:
        return image
    h, s, v = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL))
    h += np.uint8(round(U(-hue, hue) * 256) % 256)
    return cv2.cvtColor(cv2.merge([h, s, v]), cv2.COLOR_HSV2RGB_FULL)


def random_box(side: int, area: Any, ratio: float) -> Any:
    for _ in range(10):
        a, r = side * side * U(*area), math.exp(U(-math.log(ratio), math.log(ratio)))
        w, h = round(math.sqrt(a * r)), round(math.sqrt(a / r))
        if w <= side and h <= side:
            return random.randint(0, side - w), random.randint(0, side - h), w, h
    return 0, 0, side, side


def cv_crop_flip(image: Array) -> Array:
    x, y, w, h = random_box(256, (0.08, 1), 4 / 3)
    image = cv2.resize(image[y : y + h, x : x + w], (224, 224))
    return cv2.flip(image, 1) if coin() else image


def cv_trivial(image: Array) -> Array:
    op, m = random.randrange(14), U(-0.99, 0.99)
    if op < 5:
        matrix = (
            [[1, m, 0], [0, 1, 0]],
            [[1, 0, 0], [m, 1, 0]],
            [[1, 0, int(32 * m)], [0, 1, 0]],
            [[1, 0, 0], [0, 1, int(32 * m)]],
            cv2.getRotationMatrix2D((111.5, 111.5), 135 * m, 1),
        )[op]
        return cv2.warpAffine(image, np.float32(matrix), (224, 224))
    if op == 5:
        return cv2.convertScaleAbs(image, alpha=1 + m)
    if op == 6:
        return cv2.LUT(image, table(RAMP * (1 + m) - m * float(LUMA @ cv2.mean(image)[:3])))
    if op == 7:
        return cv_saturate(image, 1 + m)
    if op == 8:
        kernel = np.full((3, 3), -m / 13, np.float32)
        kernel[1, 1] = 1 + 8 * m / 13
        return cv2.filter2D(image, -1, kernel)
    if op == 9:
        return image & np.uint8(255 << round(6 * abs(m)) & 255)
    if op == 10:
        return cv2.LUT(image, table(np.where(255 * abs(m) > RAMP, RAMP, 255 - RAMP)))
    if op == 11:
        return cv2.merge(
            [cv2.normalize(p, None, 0, 255, cv2.NORM_MINMAX) for p in cv2.split(image)]
        )
    if op == 12:
        return cv2.merge([cv2.equalizeHist(p) for p in cv2.split(image)])
    return image


def erase(out: Array) -> None:
    if coin(0.1):
        x, y, w, h = random_box(224, (0.02, 0.33), 3.3)
        out[:, y : y + h, x : x + w] = 0


def cv_hsv(image: Array) -> Array:
    h, s, v = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL))
    h += np.uint8(round(U(-0.015, 0.015) * 256) % 256)
    planes = h, cv2.convertScaleAbs(s, alpha=U(0.3, 1.7)), cv2.convertScaleAbs(v, alpha=U(0.6, 1.4))
    return cv2.cvtColor(cv2.merge(planes), cv2.COLOR_HSV2RGB_FULL)


def warp_box(source: Array, matrix: Array, box: Any, out: Array, **options: Any) -> None:
    """Warp only the part of the 640 output that the source's xyxy `box` lands on."""
    (sx, _, tx), (_, sy, ty) = matrix.tolist()
    x0, x1 = sorted(min(max(round(x * sx + tx), 0), 640) for x in box[::2])
    y0, y1 = (min(max(round(y * sy + ty), 0), 640) for y in box[1::2])
    if x1 > x0 and y1 > y0:
        cv2.warpAffine(
            source,
            np.float32([[sx, 0, tx - x0], [0, sy, ty - y0]]),
            (x1 - x0, y1 - y0),
            dst=out[y0:y1, x0:x1],
            **options,
        )


def cv_A() -> Rival:
    """The shift is at most 0.22 pixel and torchvision rounds it to zero, so there is no warp."""
    return batches(photos(224), lambda image, out: put(cv_jitter(image), out))


def cv_A2() -> Rival:
    def one(image: Array, out: Array) -> None:
        matrix = cv2.getRotationMatrix2D((111.5, 111.5), U(-15, 15), U(0.9, 1.1))
        matrix[:, 2] += U(-22, 22), U(-22, 22)
        put(cv2.warpAffine(cv_jitter(image, 0.1), matrix, (224, 224)), out)

    return batches(photos(224), one)


def cv_B() -> Rival:
    def one(image: Array, out: Array) -> None:
        put(cv_trivial(cv_crop_flip(image)), out)
        erase(out)

    return batches(photos(256), one, after=mix)


def cv_C() -> Rival:
    def view(image: Array, out: Array) -> None:
        image = cv_crop_flip(image)
        if coin(0.8):
            image = cv_jitter(image, 0.1)
        if coin(0.2):
            image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        if coin():
            image = cv2.GaussianBlur(image, (0, 0), U(0.1, 2))
        put(image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB), out)

    return batches(photos(256), two_views(view), (2, 3, 224, 224), 32)


def cv_D() -> Rival:
    def one(item: Any, out: Array) -> None:
        image, boxes, masks = item
        h, w = image.shape[:2]
        matrix, warped = jitter_matrix(h, w), np.zeros((640, 640, 3), np.uint8)
        warp_box(image, matrix, (0, 0, w, h), warped)
        put(warped, out)
        kept = np.flatnonzero(move_boxes(boxes, matrix)[1])
        for i, mask in zip(kept, np.zeros((len(kept), 640, 640), np.uint8), strict=False):
            warp_box(
                masks[i],
                matrix,
                (boxes[i] + [-1, -1, 1, 1]).tolist(),
                mask,
                flags=cv2.INTER_NEAREST,
            )

    return batches(instances(), one, (3, 640, 640), 16)


def cv_E() -> Rival:
    """No canvas: each tile is warped straight into its part of the output."""
    items = instances()

    def one(_: Any, out: Array) -> None:
        (tiles, matrix, _), image = mosaic_plan(items), np.full((640, 640, 3), 114, np.uint8)
        for i, (sx, sy), (x, y), (w, h) in tiles:
            moved = matrix.copy()
            moved[:, 2] += matrix.diagonal() * (x - sx, y - sy)
            warp_box(
                items[i][0], moved, (sx, sy, sx + w, sy + h), image, borderMode=cv2.BORDER_REPLICATE
            )
        put(cv_hsv(image), out)

    return batches(items, one, (3, 640, 640), 16)
