"""Settles what takes a picture's true size, and finds the stops there before any decoding."""

from collections.abc import Sequence
from copy import copy

import numpy as np
from msgspec import UNSET

from packer.findings import Note
from packer.geometry import masks
from packer.geometry.placement import Size
from packer.recipe.instance_keys import InstanceKeys, LabelMe, Yolo
from packer.sources.context import SourceContext
from packer.sources.instances import units
from packer.sources.instances.annotated_image import AnnotatedImage
from packer.sources.instances.annotation import (
    REVIEWED,
    Annotation,
    box_around,
    corners,
    draws,
    is_box,
    lacks_area,
    packed,
    polygon_box,
    rings_of,
)

_TINY = 16  # pixels; on such a picture, an instance may well lie in the first one
_THIN = 2  # pixels; the outline of so thin an instance can have under three points


def is_plain(item: Annotation, source: InstanceKeys) -> bool:
    """Whether a review would leave it alone, given that it has a mask if it needs one."""
    in_pixels = isinstance(source, Yolo) or source.box_units not in units.WHOLE
    return in_pixels and is_box(item.bbox) and not units.parts_in_shares(item)


class Review:
    """Goes through the pictures of one set. Call `finish` after the last."""

    def __init__(self, source: InstanceKeys, has_masks: bool, context: SourceContext) -> None:
        self._source, self._has_masks, self._context = source, has_masks, context
        # LabelMe's shapes are in pixels by now, if the recipe gives their unit.
        known = isinstance(source, LabelMe) and source.box_units
        self._unit = "pixels" if isinstance(source, Yolo) or known else source.box_units
        self._has_pixels = False  # whether any picture has a box that is in pixels for sure
        self._whole: list[tuple[int, str]] = []  # pictures whose numbers are all 0 or 1

    def __call__(self, image: AnnotatedImage, size: Size, row: int) -> None:
        if image.plain and not (image.lacks_masks and self._has_masks):
            self._has_pixels |= bool(image.annotations)
            return
        items, note = image.instances(), self._context.findings.about(row)
        frame = (1, 1) if image.in_shares else size  # the picture, in the instances' units
        for place, item in enumerate(items):
            before = copy(item)
            if self._unit in units.WHOLE:
                units.to_pixels(item, size, str(self._unit))
            if _is_in_first_pixel(item, size, frame):
                item.judged_anew = REVIEWED
            self._fit_box(item, image, frame, note)
            if self._has_masks and not (
                image.png or draws(item) or "segmentation" in item.unusable
            ):
                self._lacks_mask(item, image, size, frame, note)
            if item != before:  # packed again, a whole number would become a float
                image.annotations[place] = packed(item)
        if self._unit is UNSET:
            self._check_units(items, image, size, row)

    def finish(self) -> None:
        """A box of 0, 0, 1, 1 is the whole picture only if no other is in pixels."""
        for row, detail in [] if self._has_pixels else self._whole:
            self._context.findings.add("not_in_pixels", detail, row, {"units": "shares"})

    def _fit_box(self, item: Annotation, image: AnnotatedImage, frame: Size, note: Note) -> None:
        """A polygon that leaves the picture has the box of what lies inside."""
        if (is_box(item.bbox) and not image.boxes_from_outlines) or not (rings := rings_of(item)):
            return
        whole = np.array(corners(polygon_box(item)))
        clipped = whole.clip(0, frame[::-1] * 2)
        given = corners(item.bbox)
        if (whole == clipped).all() or (given and not np.allclose(given, whole)):
            return
        inside = masks.bounds_inside(rings, frame) or [0.0] * 4
        if np.allclose(inside, clipped, rtol=0, atol=1e-9):
            return
        item.bbox = box_around([inside[:2], inside[2:]])
        if not given and any(inside):
            note("box_derived", image.name_of(item))

    def _lacks_mask(
        self, item: Annotation, image: AnnotatedImage, size: Size, frame: Size, note: Note
    ) -> None:
        item.judged_anew = REVIEWED
        box = corners(item.bbox)
        if lacks_area(item, frame):
            return
        if self._source.masks == "from_boxes" and box:
            x, y, right, bottom = box
            item.segmentation = [[x, y, right, y, right, bottom, x, bottom]]
            return
        sides = np.subtract(box[2:], box[:2]) * np.divide(size, frame)[::-1] if box else [np.inf]
        if not (item.iscrowd or (item.segmentation and min(sides) <= _THIN)):
            note("mask_missing", image.name_of(item))

    def _check_units(
        self, items: Sequence[Annotation], image: AnnotatedImage, size: Size, row: int
    ) -> None:
        """One speck in the corner, beside instances in pixels, is no sign."""
        found = [units.parts_in_shares(item) for item in items]
        having = {
            "box": [not lacks_area(item, size) and is_box(item.bbox) for item in items],
            "polygon": [bool(rings_of(item)) for item in items],
            "keypoints": [any((item.keypoints or [])[2::3]) for item in items],
        }
        for part, has in having.items():
            small = [
                (item, one[part]) for item, one in zip(items, found, strict=True) if part in one
            ]
            if len(small) < sum(has):
                self._has_pixels |= part == "box"
            elif small:
                detail = f"{image.name_of(small[0][0])}: its {part}, within 0..1"
                if any((value or 0) % 1 for _, numbers in small for value in numbers):
                    self._context.findings.add("not_in_pixels", detail, row, {"units": "shares"})
                elif min(size) > _TINY and part == "box":
                    self._whole.append((row, detail))
                return


def _is_in_first_pixel(item: Annotation, size: Size, frame: Size) -> bool:
    """An earlier release kept a finding for each such box in its shard."""
    factors = size[1] / frame[1], size[0] / frame[0]
    box = item.bbox if is_box(item.bbox) else polygon_box(item)
    return bool(box) and all(abs(value or 0) <= 1 for value in units.scaled(box or [], factors))
