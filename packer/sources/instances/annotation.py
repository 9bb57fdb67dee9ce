"""One instance as every source hands it on: in COCO's terms, and not yet checked."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from packer.geometry.placement import Size

Key = int | str
Id = int | float | str | None
Numbers = list[float | None]  # NaN and Infinity arrive as None
UNKNOWN_SIDE = 2**30  # of a picture whose annotations give no size: every box fits into it
REVIEWED = 2  # a value of `judged_anew` that release 0.2, which wrote True, did not use


class CocoRle(Struct, gc=False):
    counts: str | list[int]
    size: tuple[int, int]


class Annotation(Struct, gc=False, omit_defaults=True):
    """Its msgpack is part of a stamp, and would change with a 16th field."""

    id: Id = None
    image_id: Id = None
    category_id: Id = None
    bbox: Numbers | None = None
    area: float | None = None
    iscrowd: bool | float | None = False
    segmentation: list[Numbers] | CocoRle | None = None
    keypoints: Numbers | None = None
    caption: str | None = None
    segments_info: list[Any] | None = None  # panoptic, with the PNG's file_name
    file_name: str | None = None
    unusable: tuple[str, ...] = ()  # keys whose values had an impossible type
    judged_anew: bool | int = False  # an earlier release had other findings: the stamp must differ


def packed(item: Annotation) -> bytes:
    """Copied, because msgspec leaves up to half as much again unused behind its result."""
    return bytes(memoryview(msgspec.msgpack.encode(item)))


def has_mask(item: Annotation) -> bool:
    return isinstance(item.segmentation, CocoRle) or any(item.segmentation or [])


def draws(item: Annotation) -> bool:
    """Whether its mask is more than rings of under three points."""
    written = item.segmentation
    return isinstance(written, CocoRle) or any(len(ring) >= 6 for ring in written or [])


def rings_of(item: Annotation) -> list[np.ndarray]:
    """Its polygon's usable rings, each (points, 2) as x, y."""
    written = item.segmentation if isinstance(item.segmentation, list) else []
    rings = (np.array(ring[: len(ring) // 2 * 2], float).reshape(-1, 2) for ring in written)
    return [ring for ring in rings if len(ring) >= 3 and np.abs(ring).max() < 1e15]


def box_around(points: Iterable[Sequence[float]]) -> Numbers:
    x, y = zip(*points, strict=True)
    return [min(x), min(y), max(x) - min(x), max(y) - min(y)]


def polygon_box(item: Annotation) -> list[float] | None:
    """The box around its usable rings, if it has any."""
    if not (rings := rings_of(item)):
        return None
    points = np.concatenate(rings)
    return [*points.min(axis=0).tolist(), *np.ptp(points, axis=0).tolist()]


def is_box(bbox: Numbers | None) -> bool:
    return len(bbox or ()) == 4 and all(v is not None and abs(v) < 1e15 for v in bbox or ())


def corners(bbox: Any) -> list[float] | None:
    return [bbox[0], bbox[1], bbox[0] + bbox[2], bbox[1] + bbox[3]] if is_box(bbox) else None


def lacks_area(item: Annotation, size: Size) -> bool:
    """Whether the instance is sure to be dropped."""
    box = corners(item.bbox)
    if box is None:
        return not (has_mask(item) or item.keypoints)
    return min(box[2], size[1]) <= max(box[0], 0) or min(box[3], size[0]) <= max(box[1], 0)


def key_of(value: Id) -> int | str | None:
    """An id in one spelling: 7, 7.0 and "7" are the same. What int64 cannot hold becomes text."""
    if isinstance(value, str) and re.fullmatch(r"\s*-?[0-9]{1,19}(\.0*)?\s*", value):
        value = int(value.partition(".")[0])
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or (isinstance(value, int) and -(2**63) <= value < 2**63):
        return value
    return str(value)
