"""The objects of one VOC file as instances."""

import math
import re
from xml.etree.ElementTree import Element

from msgspec import UNSET

from packer.recipe.instance_keys import Voc
from packer.sources.context import SourceContext
from packer.sources.instances import box_formats, turned_boxes, units
from packer.sources.instances.annotation import Key, Numbers, box_around
from packer.sources.instances.categories import class_key
from packer.sources.instances.label_files import LabelFile, LabelledInstance
from reader.errors import PackError

_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}
_TURNS = ("angle", "rotation", "theta")
_OUTLINES = ("segm", "segmentation", "mask", "keypoints", "points", "rotated_bndbox")

Points = list[tuple[float, float]]


def classes_of(root: Element) -> set[Key]:
    kept = (one for one in root.findall("object") if not _flag(one, "deleted", ""))
    return {class_key(name) for one in kept if (name := _text(one, "name"))}


class ObjectReader:
    """Reads the files of one set. Call `finish` after the last."""

    def __init__(self, source: Voc, context: SourceContext) -> None:
        self._source, self._context = source, context
        self._sizes = box_formats.SizeSigns()

    def read(self, root: Element, name: str) -> LabelFile:
        _check_commas(root, name)
        height, width = (
            _number(root, path, name) if _text(root, path) else None
            for path in ("size/height", "size/width")
        )
        written = _text(root, "filename") or _text(root, "path")
        file = LabelFile(height, width, name=name, counts=": object ", written=written)
        objects = root.findall("object")
        if not objects and any(root.find(f".//{tag}") is not None for tag in ("object", "bndbox")):
            raise PackError(f"{name}: no <object> lies right under <annotation>; convert it to VOC")
        for number, element in enumerate(objects, 1):
            where = f"{name}: object {number}"
            if _flag(element, "deleted", where):  # LabelMe's web tool keeps what was erased
                self._context.findings.add("label_excluded", f"{where}: it is marked <deleted>")
            else:
                file.add(self._instance(element, number, file))
        return file

    def finish(self) -> None:
        if self._source.box_format is UNSET and (example := self._sizes.doubt()):
            self._context.findings.add("boxes_as_sizes", example)

    def _instance(self, element: Element, number: int, file: LabelFile) -> LabelledInstance:
        where = f"{file.name}: object {number}"
        if not (name := _text(element, "name")):
            raise PackError(f"{where}: it has no <name>; give its class")
        difficult = _flag(element, "difficult", where)
        item = LabelledInstance(number, category_id=class_key(name), difficult=difficult)
        rings = [_turned(box, where) for box in element.findall("robndbox")]
        item.overhangs = bool(rings)
        rings += filter(None, (_polygon(polygon, where) for polygon in element.findall("polygon")))
        item.segmentation = [[value for point in ring for value in point] for ring in rings]
        boxes = element.findall("bndbox")
        if len(boxes) > 1:
            raise PackError(f"{where}: it has {len(boxes)} boxes; give each an <object> of its own")
        if boxes and not item.overhangs:
            item.bbox = self._box(boxes[0], file, where)
            self._apply_angle(item, element, file, where)
        elif rings:
            item.bbox = box_around(point for ring in rings for point in ring)
        else:
            raise PackError(f"{where}: it has no <bndbox>; give it one, or remove the object")
        for other in element if self._source.masks != "none" else ():
            if other.tag in _OUTLINES and "".join(other.itertext()).strip() not in ("", "0"):
                self._context.findings.add("label_unread", f"{where}: <{other.tag}>")
        return item

    def _box(self, box: Element, file: LabelFile, where: str) -> Numbers:
        numbers = [_number(box, tag, where) for tag in ("xmin", "ymin", "xmax", "ymax")]
        x, y, right, bottom = numbers
        self._sizes.add(where, numbers, (file.height or 0, file.width or 0))
        if self._source.box_format in ("xywh", "cxcywh"):
            x, y, width, height = box_formats.as_xywh(numbers, str(self._source.box_format))
            right, bottom = x + width, y + height
        if x > right or y > bottom:
            (x, right), (y, bottom) = sorted([x, right]), sorted([y, bottom])
            self._context.findings.add("box_reversed", where)
        unit = self._source.box_units or "pixels"
        in_pixels = unit == "pixels" or not units.could_be(unit, numbers)
        if in_pixels and self._source.box_format in (UNSET, "xyxy"):  # VOC counts them from 1
            x, y = (max(low - 1, 0) if low >= 0 else low - 1 for low in (x, y))
        return [x, y, right - x, bottom - y]

    def _apply_angle(
        self, item: LabelledInstance, element: Element, file: LabelFile, where: str
    ) -> None:
        """CVAT's attribute is in degrees. No two tools agree on the tags."""
        unit = self._source.box_angle
        named = {_text(e, "name"): _text(e, "value") for e in element.findall("attributes/*")}
        degrees = turned_boxes.degrees_of(named.get("rotation"))
        for tag in [*element, *element.findall("bndbox/*")]:
            if tag.tag in _TURNS and re.search("[1-9]", tag.text or ""):
                degrees = None if unit is UNSET else turned_boxes.degrees_of(tag.text, unit)
        if degrees == 0 or unit == "none":
            return
        steps = turned_boxes.unit_of(item, file.annotated_size, self._source.box_units)
        if not turned_boxes.is_only_a_box(item, steps):
            return
        if degrees is None:
            self._context.findings.add("annotation_unread", f"{where}: its angle or rotation")
        elif steps is None:
            self._context.findings.add("annotation_unread", f"{where}: {turned_boxes.NO_SIZE}")
        else:
            turned_boxes.turn(item, degrees, steps)


def _check_commas(root: Element, name: str) -> None:
    """A comma begins the fraction, unless each one in the file may as well follow the thousands."""
    values = (_text(one, ".") for path in (".//bndbox/*", "size/*") for one in root.findall(path))
    commas = [value for value in values if "," in value]
    if commas and all(re.fullmatch("[1-9],[0-9]{3}", value) for value in commas):
        raise PackError(
            f"{name}: {commas[0]} may be {commas[0].replace(',', '')} or "
            f"{commas[0].replace(',', '.')}; write it so"
        )


def _turned(box: Element, where: str) -> Points:
    """roLabelImg's: radians, clockwise about the centre."""
    x, y, w, h, angle = (_number(box, tag, where) for tag in ("cx", "cy", "w", "h", "angle"))
    cos, sin = math.cos(angle), math.sin(angle)
    corners = [(-w / 2, -h / 2), (w / 2, -h / 2), (w / 2, h / 2), (-w / 2, h / 2)]
    return [(x + u * cos - v * sin, y + u * sin + v * cos) for u, v in corners]


def _polygon(polygon: Element, where: str) -> Points:
    """<pt><x/><y/></pt> for each point, or <x1/><y1/><x2/>..."""
    if points := [point for point in polygon if len(point)]:
        return [(_number(point, "x", where), _number(point, "y", where)) for point in points]
    numbers = range(1, (len(polygon) + 1) // 2 + 1)
    return [(_number(polygon, f"x{n}", where), _number(polygon, f"y{n}", where)) for n in numbers]


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _flag(element: Element, tag: str, where: str) -> bool:
    if (value := _text(element, tag).lower()) not in _FLAGS:
        raise PackError(f"{where}: <{tag}> is {value!r}; write 0 or 1")
    return _FLAGS[value]


def _number(element: Element, path: str, where: str) -> float:
    try:
        if abs(value := float(_text(element, path).replace(",", "."))) < 2**31:
            return value
    except ValueError:
        pass
    found = repr(_text(element, path)) if _text(element, path) else "missing"
    raise PackError(f"{where}: <{path}> in <{element.tag}> is {found}; write a number of pixels")
