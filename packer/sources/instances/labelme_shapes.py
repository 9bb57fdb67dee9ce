"""LabelMe's shapes as instances."""

import base64
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask

from packer import formats
from packer.findings import ignore
from packer.formats.interface import DecodeRequest
from packer.geometry import masks
from packer.geometry.placement import Size
from packer.recipe.keys import Limits
from packer.sources.instances.annotation import CocoRle, box_around
from packer.sources.instances.categories import class_key
from packer.sources.instances.label_files import LabelFile, LabelledInstance
from packer.sources.paths.listing import composed
from reader.errors import PackError

_Coordinate = Annotated[float, Meta(gt=-1e6, lt=1e6)]
Ring = list[tuple[float, float]]

WIDENED = ("point", "line", "linestrip")
_RADIUS = 5  # of a point, and half the width of a line, as labelme's converters draw them
_ANY = 2**31
_POINTS: dict[str, Sequence[int]] = {
    "polygon": range(3, _ANY),
    "rectangle": (2, 4),
    "oriented_rectangle": (4,),
    "rotation": (4,),  # X-AnyLabeling's name for that
    "quadrilateral": (4,),
    "circle": (2,),
    "point": (1,),
    "line": (2,),
    "linestrip": range(2, _ANY),
    "mask": (2,),
}


class Shape(Struct):
    label: str | int
    points: list[tuple[_Coordinate, _Coordinate]]
    shape_type: str | None = None  # the oldest files have only polygons
    group_id: int | str | None = None
    mask: str | None = None

    @property
    def name(self) -> str:
        return composed(str(self.label)).strip()

    def is_unfinished(self) -> bool:
        """Whether it has too few points for its type, as a stray click leaves."""
        counts = _POINTS.get(self.shape_type or "polygon")
        return counts is not None and len(self.points) < counts[0]

    def problem(self) -> str:
        """Why it cannot be part of an instance, if so."""
        kind = self.shape_type or "polygon"
        if kind not in _POINTS:
            return f"the shape type {kind!r}"
        if len(self.points) not in _POINTS[kind]:
            return f"a {kind} of {len(self.points)} points"
        return "" if self.name else "it has no label"


def instance(
    shapes: dict[int, Shape], holes: dict[int, Shape], file: LabelFile, limits: Limits
) -> LabelledInstance:
    """`shapes` are one group's, and `holes` the background over them, by their numbers."""
    number, first = next(iter(shapes.items()))
    item = LabelledInstance(number, category_id=class_key(first.name))
    kinds = {shape.shape_type for shape in shapes.values()}
    item.overhangs = not kinds <= {None, "polygon", "rectangle"}
    if "mask" in kinds:
        _set_mask(item, _painted(shapes, file, limits))
    else:
        rings = [ring for shape in shapes.values() for ring in _rings(shape)]
        item.segmentation = [[value for point in ring for value in point] for ring in rings]
        item.bbox = box_around(point for ring in rings for point in ring)
    if holes:
        _cut(item, shapes, holes, file, limits)
    return item


def extent(shapes: dict[int, Shape]) -> list[float]:
    """The box around them, as x1, y1, x2, y2."""
    x, y = zip(*(p for shape in shapes.values() for r in _rings(shape) for p in r), strict=True)
    return [min(x), min(y), max(x), max(y)]


def _cut(
    item: LabelledInstance,
    shapes: dict[int, Shape],
    holes: dict[int, Shape],
    file: LabelFile,
    limits: Limits,
) -> None:
    """labelme paints in the file's order, so a hole is cut only from the shapes before it."""
    size = _size(file, limits)
    whole, left = np.zeros(size, bool), np.zeros(size, bool)
    for number, shape in sorted((shapes | holes).items()):
        if shape.shape_type == "mask":
            drawn = _painted({number: shape}, file, limits) > 0
        else:
            drawn = masks.dense(masks.Polygons(_checked(shape, number, file, limits)), size)
        left[drawn] = number in shapes
        whole |= drawn & (number in shapes)
    if (left != whole).any():
        box, kinds = item.bbox, {shape.shape_type for shape in shapes.values()}
        _set_mask(item, left.astype(np.uint8))
        if kinds == {"rectangle"}:  # a box, which has a mask only if other shapes have
            item.bbox, item.area = box, None
        elif masks.bounds(left, size) == masks.bounds(whole, size) and "mask" not in kinds:
            item.bbox = box


def _checked(shape: Shape, number: int, file: LabelFile, limits: Limits) -> list[np.ndarray]:
    """pycocotools takes memory for each pixel of an outline."""
    rings = [np.array(ring) for ring in _rings(shape)]
    if sum(np.abs(np.diff(ring, axis=0)).sum() for ring in rings) > limits.polygon_length:
        where = f"{file.name}: shape {number}"
        raise PackError(f"{where}: its outline is too long; raise limits.polygon_length")
    return rings


def _set_mask(item: LabelledInstance, pixels: np.ndarray) -> None:
    coded = coco_mask.encode(np.asfortranarray(pixels))
    item.segmentation = CocoRle(coded["counts"].decode(), tuple(coded["size"]))
    item.bbox, item.area = coco_mask.toBbox(coded).tolist(), int(coco_mask.area(coded))


def _size(file: LabelFile, limits: Limits) -> Size:
    width, height = int(file.width or 0), int(file.height or 0)
    if not 0 < width * height <= limits.pixels:
        raise PackError(f"{file.name}: a mask needs the true imageHeight and imageWidth; add them")
    return height, width


def _rings(shape: Shape) -> list[Ring]:
    points = shape.points
    match shape.shape_type:
        case "rectangle":
            x, y = zip(*points, strict=True)
            return [[(min(x), min(y)), (max(x), min(y)), (max(x), max(y)), (min(x), max(y))]]
        case "circle":
            return [_circle(*points[0], math.dist(*points))]
        case "point":
            return [_circle(*points[0], _RADIUS)]
        case "line" | "linestrip":
            return [_stroke(start, end) for start, end in pairwise(points)]
    return [points]


def _circle(x: float, y: float, radius: float) -> Ring:
    """Within a tenth of a pixel, and with a corner at each end of both axes."""
    corners = 4 * max(math.ceil(2 * math.sqrt(radius)), 1)
    angles = (math.tau * i / corners for i in range(corners))
    return [(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles]


def _stroke(start: tuple[float, float], end: tuple[float, float]) -> Ring:
    scale = _RADIUS / (math.dist(start, end) or 1)
    u, v = (start[1] - end[1]) * scale, (end[0] - start[0]) * scale
    sides = (start, 1), (end, 1), (end, -1), (start, -1)
    return [(x + side * u, y + side * v) for (x, y), side in sides]


def _painted(shapes: dict[int, Shape], file: LabelFile, limits: Limits) -> np.ndarray:
    """(H, W) uint8. A bitmap's first pixel lies at its first point, without the fractions."""
    canvas = Image.new("L", _size(file, limits)[::-1])
    for number, shape in shapes.items():
        if shape.shape_type != "mask":
            for ring in _rings(shape):
                ImageDraw.Draw(canvas).polygon(ring, fill=1)
            continue
        try:
            data = base64.b64decode(shape.mask or "")
            formats.probe(data, limits.pixels)
            pixels = formats.decode(data, DecodeRequest(indices=True), ignore)(0)
        except (PackError, ValueError) as error:
            where = f"{file.name}: shape {number}"
            raise PackError(f"{where}: its mask cannot be read ({error}); draw it again") from None
        x, y = (int(min(axis)) for axis in zip(*shape.points, strict=True))
        canvas.paste(1, (x, y), Image.fromarray(np.atleast_3d(pixels).any(axis=2)))
    return np.asarray(canvas)
