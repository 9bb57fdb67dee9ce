"""The `voc` source: an XML file for each picture, as in PASCAL VOC."""

import math
import posixpath
import re
from collections import defaultdict
from xml.etree.ElementTree import Element

from packer import text
from packer.errors import RecipeError
from packer.findings import Note
from packer.recipe.instance_keys import Voc
from packer.sources.context import SourceContext
from packer.sources.instances import label_files, namesakes, xml_files
from packer.sources.instances.annotated import WHOLE_NUMBERS
from packer.sources.instances.label_files import (
    Instance,
    LabelFile,
    bare,
    box_around,
    class_key,
    content,
)
from packer.sources.paths.listing import composed
from packer.sources.source import Source
from reader.errors import PackError

_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}
_TURNS = "angle|rotation|theta"
_OUTLINES = ("segm", "segmentation", "mask", "keypoints", "points", "rotated_bndbox")

Points = list[tuple[float, float]]


def is_voc(data: bytes) -> bool:
    try:
        return xml_files.parse(data, "").tag == "annotation"
    except PackError:
        return b"<annotation" in data  # a build says what is wrong with it


def read(source: Voc, context: SourceContext) -> Source:
    folder = context.origin.existing(source.annotations, namesakes.ANNOTATIONS, folder=True)
    folders = namesakes.image_folders(source, context) or [folder]
    names = namesakes.label_names(folder, ".xml")
    files = []
    for name in names if source.files is None else _listed(source.files, names, context):
        with label_files.rejecting(context):
            root = xml_files.parse(content(folder, name), name)
            if root.tag == "annotation":
                files.append(_label_file(root, name, context.findings.add))
            else:
                context.findings.add("label_unread", f"{name}: <{root.tag}> is not VOC's root")
    if not (files or context.rejected or source.files):
        raise RecipeError("none of its XML files is a VOC <annotation>", namesakes.ANNOTATIONS)
    namesakes.find_pictures(files, names, folders, context, whole=source.files is None)
    classes = label_files.names_in_use(files, context)
    return label_files.source_of(files, classes, {"difficult": WHOLE_NUMBERS}, source, context)


def _listed(given: str | tuple[str, ...], names: list[str], context: SourceContext) -> list[str]:
    """In the list's order. A class's own list has 1, 0 (difficult) or -1 (absent) after each id."""
    lines, where = list(given), "files"
    if isinstance(given, str):
        path = context.origin.existing(given, ("source", "files"), folder=False)
        lines, where = text.decode(content(path.parent, path.name), given).splitlines(), path.name
    by_path = {composed(bare(name)): [name] for name in names}
    by_name: dict[str, list[str]] = defaultdict(list)
    for stem, own in by_path.items():
        by_name[posixpath.basename(stem)] += own

    def meant(written: str) -> list[str]:
        last = posixpath.basename(written)
        tries = (by_path, written), (by_path, bare(written)), (by_name, last), (by_name, bare(last))
        return next((index[key] for index, key in tries if key in index), [])

    chosen: dict[str, None] = {}
    for number, line in enumerate(lines, 1):
        written = composed(line.strip().replace("\\", "/"))
        flagged = None if meant(written) else re.fullmatch(r"(.*\S)\s+(-1|[0-9]+)", written)
        found = meant(flagged[1] if flagged else written)
        if flagged and flagged[2] == "-1":
            context.findings.add("label_excluded", f"{where}:{number}: {flagged[1]} has -1")
        elif len(found) == 1:
            if found[0] in chosen and not flagged:
                context.findings.add("label_unread", f"{where}:{number}: {written} is there twice")
            chosen[found[0]] = None
        elif written:
            problem = "several XML files are" if found else "no XML file is"
            context.reject(f"{where}:{number}", f"{problem} named {written}; mend the list")
    return list(chosen)


def _label_file(root: Element, name: str, note: Note) -> LabelFile:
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
        file.add(_instance(element, number, f"{name}: object {number}", note))
    return file


def _instance(element: Element, number: int, where: str, note: Note) -> Instance:
    name, difficult = _text(element, "name"), _text(element, "difficult").lower()
    if not name:
        raise PackError(f"{where}: it has no <name>; give its class")
    if difficult not in _FLAGS:
        raise PackError(f"{where}: <difficult> is {difficult!r}; write 0 or 1")
    item = Instance(number, category_id=class_key(name), difficult=_FLAGS[difficult])
    rings = [_turned(box, where) for box in element.findall("robndbox")]
    item.overhangs = bool(rings)
    rings += filter(None, (_polygon(polygon, where) for polygon in element.findall("polygon")))
    item.segmentation = [[value for point in ring for value in point] for ring in rings]
    boxes = element.findall("bndbox")
    if len(boxes) > 1:
        raise PackError(f"{where}: it has {len(boxes)} boxes; give each an <object> of its own")
    if boxes and not item.overhangs:
        x, y, right, bottom = (
            _number(boxes[0], tag, where) for tag in ("xmin", "ymin", "xmax", "ymax")
        )
        x, y = (max(low - 1, 0) if low >= 0 else low - 1 for low in (x, y))
        item.bbox = [x, y, right - x, bottom - y]
        if _is_turned(element):
            note("annotation_unread", f"{where}: its angle or rotation")
    elif rings:
        item.bbox = box_around(point for ring in rings for point in ring)
    else:
        raise PackError(f"{where}: it has no <bndbox>; give it one, or remove the object")
    for other in element:
        if other.tag in _OUTLINES and "".join(other.itertext()).strip():
            note("label_unread", f"{where}: <{other.tag}>")
    return item


def _is_turned(element: Element) -> bool:
    """No two tools agree on how, so it is only said."""
    values = [(e.tag, e.text or "") for e in [*element, *element.findall("bndbox/*")]]
    values += [(_text(e, "name"), _text(e, "value")) for e in element.findall("attributes/*")]
    return any(re.fullmatch(_TURNS, key) and re.search("[1-9]", value) for key, value in values)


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


def _number(element: Element, path: str, where: str) -> float:
    try:
        if abs(value := float(_text(element, path))) < 2**31:
            return value
    except ValueError:
        pass
    found = repr(_text(element, path)) if _text(element, path) else "missing"
    raise PackError(f"{where}: <{path}> in <{element.tag}> is {found}; write a number of pixels")
