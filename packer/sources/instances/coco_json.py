"""Parses COCO JSON one annotation at a time, so that one bad record spoils only itself."""

import codecs
import json
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from packer import text
from packer.files.locators import Locator
from packer.sources.instances.annotation import Annotation, Id
from reader.errors import PackError

_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+")|-?Infinity|NaN')


class Image(Struct, gc=False):
    id: Id = None
    file_name: str | None = None
    coco_url: str | None = None
    width: float | None = None
    height: float | None = None


class Category(Struct):
    id: Id = None
    name: str | int | float | None = None
    keypoints: Any = None
    skeleton: object = None


class WrittenAnnotation(Annotation, gc=False):
    """With exporters' own keys, which `coco_dialects` reads."""

    segments_info: "list[WrittenAnnotation] | None" = None
    attributes: object = None
    bbox_mode: object = None
    ignore: bool | float | None = None
    is_crowd: bool | float | None = None
    angle: object = None
    rotation: object = None

    def plain(self) -> Annotation:
        return Annotation(*msgspec.structs.astuple(self)[: len(Annotation.__struct_fields__)])


class CocoFile(Struct):
    images: list[Image] | None = None
    annotations: list[Raw] | None = None
    categories: list[Category] | None = None


_ANNOTATION = msgspec.json.Decoder(WrittenAnnotation, strict=False)
_KEY_TYPES = {field.name: field.type for field in msgspec.structs.fields(WrittenAnnotation)}


def load(file: Locator) -> CocoFile:
    """The annotations stay unparsed, as slices of the mapped file."""
    path = file.location
    data: bytes | memoryview = file.view()
    if json.detect_encoding(bytes(data[:4])) not in ("utf-8", "utf-8-sig"):
        data = text.decode(bytes(data), path).encode()
    data = data[3:] if bytes(data[:3]) == codecs.BOM_UTF8 else data
    if re.match(rb"\s*\[", data):
        raise PackError(
            f"{path} is a list, as a COCO results file of a model's detections is; "
            'give the data set\'s own file, the one with "images" and "annotations"'
        )
    try:
        coco = _decoded(data)
    except RecursionError:
        raise PackError(f"{path} is nested too deeply to be a COCO file") from None
    except msgspec.ValidationError as error:
        raise PackError(f"{path} is not a COCO file: {error}") from None
    except UnicodeDecodeError:
        raise PackError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except msgspec.DecodeError as error:
        raise PackError(f"{path} is not valid JSON: {error}; export it again") from None
    if not coco.images:
        raise PackError(f'{path} lists no "images"; is it a COCO annotation file?')
    if coco.annotations is None:
        keys = [key.decode(errors="replace") for key in re.findall(rb'"(\w+)"\s*:\s*\[', data)]
        if other := next((key for key in keys if key.lower().startswith("annot")), None):
            raise PackError(f'{path} has "{other}" where COCO has "annotations"; convert it')
    return coco


def _decoded(data: bytes | memoryview) -> CocoFile:
    try:
        return msgspec.json.decode(data, type=CocoFile, strict=False)
    except msgspec.DecodeError:
        if not re.search(rb"NaN|Infinity", data):
            raise
    # Python's json module writes these, though JSON has no such numbers.
    repaired, at = bytearray(), 0
    for match in _STRING_OR_NAN.finditer(data):
        if not match[1]:
            repaired += bytes(data[at : match.start()]) + b"null"
            at = match.end()
    repaired += data[at:]
    return msgspec.json.decode(repaired, type=CocoFile, strict=False)


def annotation(raw: Raw, path: Path, number: int) -> WrittenAnnotation:
    try:
        try:
            return _ANNOTATION.decode(raw)
        except msgspec.ValidationError:
            values = msgspec.json.decode(raw, type=dict)
    except UnicodeDecodeError:
        raise PackError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise PackError(f"{path}: annotations[{number}] cannot be read: {error}") from None
    return converted(values)


def converted(values: dict[str, Any]) -> WrittenAnnotation:
    """Key by key. Those whose values have an impossible type are listed as unusable."""
    rings = values.get("segmentation")
    if isinstance(rings, list) and rings and not isinstance(rings[0], list):
        values["segmentation"] = [rings]  # one ring, without its outer list
    elif isinstance(rings, list) and all(map(_is_points, rings)):
        values["segmentation"] = [[value for point in ring for value in point] for ring in rings]
    usable: dict[str, Any] = {}
    unusable = []
    for key in (key for key in _KEY_TYPES if values.get(key) not in (None, "")):
        try:
            usable[key] = msgspec.convert(values[key], _KEY_TYPES[key], strict=False)
        except (msgspec.ValidationError, UnicodeError):
            unusable += [key] if values[key] else []
    usable["unusable"] = tuple(unusable)
    return WrittenAnnotation(**usable)


def _is_points(ring: object) -> bool:
    return isinstance(ring, list) and all(isinstance(p, list) and len(p) == 2 for p in ring)
