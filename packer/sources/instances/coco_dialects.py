"""What exporters write into a COCO annotation that changes its meaning, or that contradicts it."""

from collections.abc import Sequence

from msgspec import UNSET

from packer.geometry.placement import ROUNDING, Size
from packer.recipe.instance_keys import Coco
from packer.sources.context import SourceContext
from packer.sources.instances import box_formats, turned_boxes, units
from packer.sources.instances.annotation import draws, is_box, key_of, polygon_box
from packer.sources.instances.coco_json import Category, WrittenAnnotation

_XYWH_ABS = 1  # Detectron2's number for COCO's own boxes
_MANY = 10  # boxes; fewer can all lie in one corner by chance
_NO_LOSS = {"id", "area", "file_name"}  # keys that an instance can do without


class Dialect:
    """Rewrites one file's annotations into plain COCO. Call `finish` after the last."""

    def __init__(self, source: Coco, categories: Sequence[Category], context: SourceContext):
        self._source, self._findings = source, context.findings
        self._points = {
            key_of(category.id): len(category.keypoints)
            for category in categories
            if isinstance(category.keypoints, list) and category.keypoints
        }
        self._boxes, self._signs = 0, box_formats.FormatSigns()
        self._percent = True  # so far, every box lies within 0..100 on a far larger picture

    def rewrite(self, item: WrittenAnnotation, size: Size, name: str) -> bool:
        """Returns whether the instance is kept. `name` is what a finding calls it."""
        item.iscrowd = item.iscrowd or item.is_crowd
        if item.ignore and self._source.ignored == "drop":
            return False
        if item.ignore and not item.iscrowd:
            if self._source.ignored is UNSET:
                self._findings.add("instance_ignored", name)
            item.iscrowd = self._source.ignored == "crowd"
        fifth = item.bbox.pop() if item.bbox and len(item.bbox) == 5 else UNSET
        if is_box(item.bbox):
            self._box(item, size, name)
            self._angle(item, size, fifth or 0, name)
        self._keypoints(item, name)
        self._unusable(item, name)
        return True

    def finish(self) -> None:
        if example := self._signs.doubt():
            self._findings.add("boxes_as_corners", example)
        if self._percent and self._boxes >= _MANY and self._source.box_units is UNSET:
            detail = f"all {self._boxes:,} boxes, which lie within 0..100"
            self._findings.add("not_in_pixels", detail, words={"units": "percent"})

    def _box(self, item: WrittenAnnotation, size: Size, name: str) -> None:
        box = written = [value or 0.0 for value in item.bbox or ()]
        if self._source.box_format is not UNSET:
            box = box_formats.as_xywh(box, self._source.box_format)
        elif item.bbox_mode not in (None, _XYWH_ABS):
            self._findings.add("boxes_as_corners", f"{name} has bbox_mode {item.bbox_mode}")
        elif min(box[2:]) > 0 and not (self._signs.is_full or _cvat_rotation(item)):
            self._weigh(item, box, size, name)
        x, y, width, height = box
        if min(width, height) > 0 and not _cvat_rotation(item):
            self._boxes += 1
            self._percent &= min(size) >= 300 and 1 < max(written) <= 100.5
            beyond = max(-x, -y, x + width - size[1], y + height - size[0])
            item.judged_anew = 0.01 < beyond <= ROUNDING or max(box) <= 1
        elif min(width, height) < 0 <= min(x, y):  # -1 all through stands for no box
            box = box_formats.in_order(box)
            self._findings.add("box_reversed", name)
        if box != written:
            item.bbox = [*box]

    def _weigh(self, item: WrittenAnnotation, box: list[float], size: Size, name: str) -> None:
        unit = self._source.box_units or ("shares" if max(box) <= 1 else "pixels")
        if unit in units.WHOLE and units.could_be(unit, box):
            size = units.WHOLE[unit], units.WHOLE[unit]
        area = None if draws(item) else item.area
        self._signs.add(name, box, size, area, polygon_box(item))

    def _angle(self, item: WrittenAnnotation, size: Size, fifth: float, name: str) -> None:
        """A mask is written as it lies, and so is its box, unless it is only the box's outline."""
        unit, degrees = self._source.box_angle, _cvat_rotation(item)
        if unit == "none" or not (degrees != 0 or fifth or item.angle or item.rotation):
            return
        steps = turned_boxes.unit_of(item, size, self._source.box_units)
        only_a_box = turned_boxes.is_only_a_box(item, steps)
        # No two tools agree on these keys. A fifth number within 0..1 is a score.
        keyed = item.angle or item.rotation if only_a_box else None
        if unit is UNSET and not 0 <= fifth <= 1:
            self._findings.add("annotation_unread", f"{name}: a fifth number, {fifth:g}")
        elif unit is UNSET and turned_boxes.degrees_of(keyed) != 0:
            self._findings.add("annotation_unread", f"{name}: its angle or rotation, {keyed}")
        elif unit is not UNSET and (fifth or keyed):
            degrees = turned_boxes.degrees_of(fifth or keyed, unit)
        if degrees is None:
            self._findings.add("annotation_unread", f"{name}: an angle that is no number")
        elif degrees and only_a_box and steps is None:
            self._findings.add("annotation_unread", f"{name}: {turned_boxes.NO_SIZE}")
        elif degrees and only_a_box and steps is not None:
            turned_boxes.turn(item, degrees, steps)
        elif degrees and fifth and unit and (around := polygon_box(item)):
            item.bbox = [*around]

    def _keypoints(self, item: WrittenAnnotation, name: str) -> None:
        form, named = self._source.keypoints, self._points.get(key_of(item.category_id))
        if form == "none":
            item.keypoints = None
        if not (numbers := item.keypoints):
            return
        pairs = form == "xy" or (form is UNSET and named and len(numbers) == 2 * named)
        if pairs and not len(numbers) % 2:  # 0, 0 is unlabelled
            points = zip(numbers[::2], numbers[1::2], strict=True)
            item.keypoints = [v for x, y in points for v in (x, y, 2 * bool(x or y))]
        elif form is UNSET and (problem := _unlike(numbers, named)):
            self._findings.add("keypoints_unlike", f"{name}: {problem}")

    def _unusable(self, item: WrittenAnnotation, name: str) -> None:
        """Finds values of an impossible type. The annotator tells of masks, with their others."""
        if not item.unusable and (not item.bbox or is_box(item.bbox)):
            return
        lost = {*item.unusable, *(["bbox"] if any(item.bbox or ()) else [])} - _NO_LOSS
        if is_box(item.bbox) or draws(item) or item.keypoints:
            lost.discard("bbox")
        if self._source.masks == "none":
            lost.discard("segmentation")
        if self._source.keypoints == "none":
            lost.discard("keypoints")
        item.unusable = tuple(lost & {"segmentation"})
        for key in sorted(lost - {"segmentation"}):
            self._findings.add("annotation_invalid", f"{name}: {key}")


def _unlike(numbers: Sequence[float | None], named: int | None) -> str | None:
    """What is odd about keypoints as x, y and visibility. Unlabelled ones may pad a list."""
    if not any(numbers):
        return None
    if len(numbers) % 3:
        return f"{len(numbers)} numbers"
    if named and (len(numbers) < 3 * named or any(numbers[3 * named + 2 :: 3])):
        return f"{len(numbers) // 3} keypoints for {named} names"
    return "a visibility above 3" if any((value or 0) > 3 for value in numbers[2::3]) else None


def _cvat_rotation(item: WrittenAnnotation) -> float | None:
    """Degrees, clockwise about the box's centre. None if it is no number."""
    written = item.attributes.get("rotation") if isinstance(item.attributes, dict) else None
    return turned_boxes.degrees_of(written) if written else 0.0
