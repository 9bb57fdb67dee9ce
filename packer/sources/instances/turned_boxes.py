"""Boxes that are turned about their centre."""

import math

import numpy as np

from packer.geometry.placement import ROUNDING
from packer.sources.instances.annotation import Annotation, has_mask
from reader.format import geometry


def degrees_of(written: object, unit: str = "degrees") -> float | None:
    """From 0 up to 180, after which a box covers itself. None if it is no number."""
    try:
        angle = float(str(written or 0).replace(",", "."))
    except ValueError:
        return None
    angle = math.degrees(angle) if unit == "radians" else angle
    return angle % 180 if math.isfinite(angle) else None


def is_only_a_box(item: Annotation) -> bool:
    """Whether it has no mask, or one that is just the outline of its upright box."""
    rings = item.segmentation
    if not has_mask(item):
        return True
    if not (isinstance(rings, list) and len(rings) == 1 and len(rings[0]) == 8):
        return False
    points = np.array(rings[0], float).reshape(4, 1, 2)
    return bool((np.abs(points - _corners(item)).max(axis=2).min(axis=0) <= ROUNDING).all())


def turn(item: Annotation, degrees: float) -> None:
    """Clockwise. The box becomes the one around the turned corners, and a mask their outline."""
    corners = _corners(item)
    cos, sin = (round(f(math.radians(degrees)), 12) for f in (math.cos, math.sin))
    matrix, centre = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]), corners.mean(axis=0)
    turned = geometry.move_points(corners - centre, matrix) + centre
    item.bbox = [*turned.min(axis=0).tolist(), *np.ptp(turned, axis=0).tolist()]
    if has_mask(item):
        item.segmentation = [turned.ravel().tolist()]


def _corners(item: Annotation) -> np.ndarray:
    x, y, width, height = (value or 0.0 for value in item.bbox or ())
    return np.array([[x, y], [x + width, y], [x + width, y + height], [x, y + height]])
