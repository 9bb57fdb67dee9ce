"""Coordinates that are shares of the picture's width and height."""

from collections.abc import Sequence

from packer.geometry.placement import Size
from packer.sources.instances.annotation import Annotation, Numbers, is_box

WHOLE = {"shares": 1, "percent": 100}  # by unit: the length of a picture's side
NEAR_ONE = 1.25  # the largest share that is taken for a sign, with room for what overhangs
_FAR = 2  # no coordinate is this many sides long


def to_pixels(item: Annotation, size: Size, unit: str) -> None:
    """A box, a polygon or keypoints that reach too far to be shares are in pixels already."""
    factors = size[1] / WHOLE[unit], size[0] / WHOLE[unit]
    if item.bbox and could_be(unit, item.bbox):
        item.bbox, item.area = scaled(item.bbox, factors), None
    if isinstance(rings := item.segmentation, list) and all(could_be(unit, r) for r in rings):
        item.segmentation = [scaled(ring, factors) for ring in rings]
    if (points := item.keypoints) and could_be(unit, points[::3] + points[1::3]):
        item.keypoints = scaled(points, (*factors, 1))


def could_be(unit: str, numbers: Sequence[float | None]) -> bool:
    return all((value or 0) < _FAR * WHOLE[unit] for value in numbers)


def scaled(numbers: Sequence[float | None], factors: Sequence[float]) -> Numbers:
    return [value and value * factors[i % len(factors)] for i, value in enumerate(numbers)]


def parts_in_shares(item: Annotation) -> dict[str, Numbers]:
    """Those of its box, polygon and labelled keypoints that lie within 0..1, with their numbers."""
    parts = {}
    if item.bbox and _within_one(item.bbox) and is_box(item.bbox) and _has_size(item.bbox):
        parts["box"] = item.bbox
    if isinstance(rings := item.segmentation, list) and all(map(_within_one, rings)):
        parts["polygon"] = [value for ring in rings if len(ring) >= 6 for value in ring]
    if points := item.keypoints:
        triples = zip(points[::3], points[1::3], points[2::3], strict=False)
        seen = [value for x, y, visible in triples if visible for value in (x, y)]
        parts["keypoints"] = seen if _within_one(seen) else []
    return {part: numbers for part, numbers in parts.items() if any(numbers)}


def _has_size(box: Numbers) -> bool:
    return all(side and side > 0 for side in box[2:])


def _within_one(numbers: Numbers) -> bool:
    return all(-1 <= (value or 0) <= NEAR_ONE for value in numbers)
