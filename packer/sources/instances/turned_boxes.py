"""Boxes that are turned about their centre."""

import math

import numpy as np
from msgspec import UnsetType

from packer.geometry.placement import ROUNDING, Size
from packer.sources.instances import units
from packer.sources.instances.annotation import UNKNOWN_SIDE, Annotation, box_around, has_mask
from reader.format import geometry

NO_SIZE = "a turned box in shares of a picture whose width and height are not given"


def degrees_of(written: object, unit: str = "degrees") -> float | None:
    """From 0 up to 180, after which a box covers itself. None if it is no number."""
    try:
        angle = float(str(written or 0).replace(",", "."))
    except ValueError:
        return None
    angle = math.degrees(angle) if unit == "radians" else angle
    return angle % 180 if math.isfinite(angle) else None


def unit_of(item: Annotation, size: Size, unit: str | UnsetType) -> np.ndarray | None:
    """The pixels in a step along x and y, by `box_units`. None if that takes an unknown size."""
    if unit not in units.WHOLE or not units.could_be(str(unit), item.bbox or ()):
        return np.ones(2)
    return None if UNKNOWN_SIDE in size else np.divide(size[::-1], units.WHOLE[str(unit)])


def is_only_a_box(item: Annotation, unit: np.ndarray | None) -> bool:
    """Whether it has no mask, or one that is just the outline of its upright box."""
    rings = item.segmentation
    if not has_mask(item):
        return True
    if not (isinstance(rings, list) and len(rings) == 1 and len(rings[0]) == 8):
        return False
    points = np.array(rings[0], float).reshape(4, 1, 2)
    apart = np.abs(points - _corners(item)) * (1 if unit is None else unit)
    return bool((apart.max(axis=2).min(axis=0) <= ROUNDING).all())


def turn(item: Annotation, degrees: float, unit: np.ndarray) -> None:
    """Clockwise. The box becomes the one around the turned corners, and a mask their outline."""
    corners = _corners(item) * unit  # an angle is one of pixels, where shares are not square
    cos, sin = (round(f(math.radians(degrees)), 12) for f in (math.cos, math.sin))
    matrix, centre = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]), corners.mean(axis=0)
    turned = (geometry.move_points(corners - centre, matrix) + centre) / unit
    item.bbox = box_around(turned.tolist())
    if has_mask(item):
        item.segmentation = [turned.ravel().tolist()]


def _corners(item: Annotation) -> np.ndarray:
    x, y, width, height = (value or 0.0 for value in item.bbox or ())
    return np.array([[x, y], [x + width, y], [x + width, y + height], [x, y + height]])
