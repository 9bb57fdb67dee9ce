"""What exporters write into a COCO annotation that changes its meaning, or that contradicts it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import UNSET

from packer.geometry.placement import ROUNDING, Size
from packer.recipe.instance_keys import Coco
from packer.sources.context import SourceContext
from packer.sources.instances.annotation import has_mask, is_box, key_of
from packer.sources.instances.coco_json import Category, WrittenAnnotation
from reader.format import geometry

_XYWH_ABS = 1  # Detectron2's number for COCO's own boxes
_MANY = 10  # boxes; fewer can all lie in one corner by chance


class Dialect:
    """Rewrites one file's annotations into plain COCO. Call `finish` after the last."""

    def __init__(self, source: Coco, categories: Sequence[Category], context: SourceContext):
        self._source, self._context, self._findings = source, context, context.findings
        self._points = {
            key_of(category.id): len(category.keypoints)
            for category in categories
            if isinstance(category.keypoints, list) and category.keypoints
        }
        self._boxes = 0
        self._corners = True  # so far, every box would also do as x1, y1, x2, y2
        self._against_sizes = ""  # an annotation that does better so
        self._percent = True  # so far, every box lies within 0..100 on a far larger picture

    def rewrite(self, item: WrittenAnnotation, size: Size) -> bool:
        """Returns whether the instance is kept."""
        name = f"annotation {item.id}"
        self._fifth_number(item, name)
        if is_box(item.bbox):
            self._box(item, size, name)
        self._keypoints(item, size, name)
        item.iscrowd = item.iscrowd or item.is_crowd
        if item.ignore and not item.iscrowd:
            if self._source.ignored is UNSET:
                self._findings.add("instance_ignored", name)
            item.iscrowd = self._source.ignored == "crowd"
        return not (item.ignore and self._source.ignored == "drop")

    def finish(self) -> None:
        if self._corners and self._against_sizes and self._source.box_format is UNSET:
            self._findings.add("boxes_as_corners", self._against_sizes)
        if self._percent and self._boxes >= _MANY:
            self._findings.add("not_in_pixels", "all boxes lie within 0..100, as percentages do")

    def _fifth_number(self, item: WrittenAnnotation, name: str) -> None:
        if item.bbox and len(item.bbox) == 5:
            fifth = item.bbox.pop()
            self._context.corrections.add("coco_dialect")
            if fifth is not None and not 0 <= fifth <= 1:  # else it is a score
                self._findings.add("annotation_unread", f"{name}: a fifth number, {fifth:g}")

    def _box(self, item: WrittenAnnotation, size: Size, name: str) -> None:
        box: Any = item.bbox
        if self._source.box_format == "xyxy":
            box[2:] = box[2] - box[0], box[3] - box[1]
        elif self._source.box_format is UNSET and item.bbox_mode not in (None, _XYWH_ABS):
            self._findings.add("boxes_as_corners", f"{name} has bbox_mode {item.bbox_mode}")
        degrees = _cvat_rotation(item)
        # No two tools agree on these keys.
        if item.angle or (item.rotation and not has_mask(item)) or degrees is None:
            self._findings.add("annotation_unread", f"{name}: its angle or rotation")
        if degrees:
            if _turn(item, degrees):
                self._context.corrections.add("coco_dialect")
            return
        self._weigh(item, size, name)

    def _weigh(self, item: WrittenAnnotation, size: Size, name: str) -> None:
        """Gathers the signs that the file's boxes are not x, y, width and height in pixels."""
        x, y, width, height = box = [value or 0.0 for value in item.bbox or ()]
        if min(width, height) <= 0:
            return
        self._boxes += 1
        self._percent &= min(size) >= 300 and 1 < max(x + width, y + height) <= 100.5
        self._corners &= x < width <= size[1] + 1 and y < height <= size[0] + 1
        beyond = max(-x, -y, x + width - size[1], y + height - size[0])
        item.judged_anew = 0.01 < beyond <= ROUNDING or max(box) <= 1
        if self._corners and max(x, y) >= 2 and not (self._against_sizes or has_mask(item)):
            area = (width - x) * (height - y)
            exact = math.isclose(item.area or 0, area, rel_tol=0.01)
            if (exact and area < 0.9 * width * height) or (beyond > 2 and self._boxes >= _MANY):
                self._against_sizes = f"{name}: {', '.join(f'{value:g}' for value in box)}"

    def _keypoints(self, item: WrittenAnnotation, size: Size, name: str) -> None:
        numbers, named = item.keypoints or [], self._points.get(key_of(item.category_id))
        if not numbers:
            return
        if named and len(numbers) == 2 * named:  # x and y alone; 0, 0 is unlabelled
            self._context.corrections.add("coco_dialect")
            points = zip(numbers[::2], numbers[1::2], strict=True)
            numbers = item.keypoints = [v for x, y in points for v in (x, y, 2 * bool(x or y))]
        elif named and len(numbers) != 3 * named and not len(numbers) % 3 and any(numbers):
            found = f"{name}: {len(numbers) // 3} keypoints for {named} names"
            self._findings.add("keypoints_unlike", found)
        points3 = zip(numbers[::3], numbers[1::3], numbers[2::3], strict=False)
        seen = [(x or 0, y or 0, visible) for x, y, visible in points3 if visible]
        if any(visible > 3 for _, _, visible in seen):
            self._findings.add("keypoints_unlike", f"{name}: a visibility above 3")
        elif seen and 0 < max(max(x, y) for x, y, _ in seen) < 1 < min(size):
            self._findings.add("not_in_pixels", f"{name}: its keypoints lie within 0..1")


def _cvat_rotation(item: WrittenAnnotation) -> float | None:
    """Degrees, clockwise about the box's centre. None if it is no number."""
    written = item.attributes.get("rotation") if isinstance(item.attributes, dict) else None
    try:
        degrees = float(written or 0)
    except (TypeError, ValueError):
        return None
    return degrees % 180 if math.isfinite(degrees) else None


def _turn(item: WrittenAnnotation, degrees: float) -> bool:
    """A mask is written as it lies, and so is its box, unless it is only the box's outline."""
    x, y, width, height = (value or 0.0 for value in item.bbox or ())
    corners = np.array([[x, y], [x + width, y], [x + width, y + height], [x, y + height]])
    if has_mask(item) and not _is_outline(item.segmentation, corners):
        return False
    cos, sin = (round(f(math.radians(degrees)), 12) for f in (math.cos, math.sin))
    matrix, centre = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]), corners.mean(axis=0)
    turned = geometry.move_points(corners - centre, matrix) + centre
    item.bbox = [*turned.min(axis=0).tolist(), *np.ptp(turned, axis=0).tolist()]
    if has_mask(item):
        item.segmentation = [turned.ravel().tolist()]
    return True


def _is_outline(rings: Any, corners: np.ndarray) -> bool:
    if not (isinstance(rings, list) and len(rings) == 1 and len(rings[0]) == 8):
        return False
    points = np.array(rings[0], float).reshape(4, 1, 2)
    return bool((np.abs(points - corners).max(axis=2).min(axis=0) <= ROUNDING).all())
