"""Which format boxes have, where the other numbers leave only one."""

import math
from collections import Counter
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from packer.commands.init.examining import spread
from packer.files.locators import locate
from packer.sources.instances import coco_json
from packer.sources.instances.annotation import Annotation, draws, is_box, rings_of
from packer.sources.instances.box_formats import FORMATS, Box, as_xywh, overhang
from packer.sources.instances.units import NEAR_ONE
from packer.sources.source import Source

_LOOKED_AT = 2000  # annotations
_NEARLY_ALL = 0.95


def decided(path: Path) -> str | None:
    fits, boxes = Counter[str](), 0
    for raw in spread(coco_json.load(locate(path)).annotations or [], _LOOKED_AT):
        item = coco_json.annotation(raw, path, 0)
        if is_box(item.bbox):
            numbers = [value or 0.0 for value in item.bbox or ()]
            boxes += 1
            fits.update(one for one in FORMATS if _fits(as_xywh(numbers, one), item, max(numbers)))
    return _only(fits, boxes)


def within_pictures(source: Source) -> str | None:
    """For boxes that were read as xywh: the one format in which they lie within their pictures."""
    fits, boxes = Counter[str](), 0
    for record in source.records:
        for item in map(partial(msgspec.msgpack.decode, type=Annotation), record.annotations):
            if is_box(item.bbox):
                numbers = [value or 0.0 for value in item.bbox or ()]
                size = (1, 1) if max(numbers) <= NEAR_ONE else record.size
                boxes += 1
                fits.update(one for one in FORMATS if overhang(as_xywh(numbers, one), size) <= 0.01)
    return _only(fits, boxes)


def _only(fits: Counter[str], boxes: int) -> str | None:
    fitting = [one for one, count in fits.items() if count >= _NEARLY_ALL * boxes]
    return fitting[0] if len(fitting) == 1 else None


def _fits(box: Box, item: Annotation, largest: float) -> bool:
    """It lies around its polygon, or has its area. Shares need only lie within the picture."""
    x, y, width, height = box
    rings = rings_of(item)
    points = np.concatenate(rings) if rings else None
    if min(width, height) <= 0:
        return False
    if points is not None and (largest <= NEAR_ONE) == (points.max() <= NEAR_ONE):
        around = [*points.min(axis=0), *np.ptp(points, axis=0)]
        return bool(math.dist(box, around) <= 0.1 * max(around[2:]))
    if largest <= NEAR_ONE:
        return min(x, y) >= -0.01 and max(x + width, y + height) <= 1.01
    return not draws(item) and math.isclose(item.area or 0, width * height, rel_tol=0.01)
