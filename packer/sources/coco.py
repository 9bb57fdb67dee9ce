"""The `coco` source: groups a file's annotations by image, and finds the images."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from packer.errors import Unreadable
from packer.files.locators import locate
from packer.formats.interface import Header
from packer.recipe.instance_keys import Coco
from packer.sources import coco_classes, coco_json
from packer.sources.coco_classes import Key
from packer.sources.coco_dialects import Dialect
from packer.sources.coco_instances import CocoAnnotator, PanopticPng, Record, has_mask, lacks_area
from packer.sources.coco_json import Image, WrittenAnnotation, key_of
from packer.sources.context import SourceContext
from packer.sources.finder import Found, find_files
from packer.sources.probing import ProbeFailure
from packer.sources.source import INTEGER, TEXT, Picture, Source
from reader.errors import PackError
from reader.format.manifest import Field


@dataclass
class _AnnotatedImage:
    """What the file says of one image."""

    image: Image
    annotations: list[bytes] = field(default_factory=list)
    captions: list[str] = field(default_factory=list)
    png: str | None = None
    filled: bool = False


class _Scan:
    """One pass over the annotations."""

    def __init__(self, source: Coco, path: Path, context: SourceContext) -> None:
        coco = coco_json.load(locate(path))
        self.source, self.findings = source, context.findings
        self.categories = coco.categories or []
        self.names = coco_classes.names_of(self.categories, str(path))
        self._dialect = Dialect(source, self.categories, context)
        if source.categories is not None:
            kept = [coco_classes.chosen(c, self.names, "categories") for c in source.categories]
            self.names = {key: self.names[key] for keys in kept for key in keys}
        self.groups = _groups(coco.images or [], path)
        self.used: set[Key] = set()
        self.has_masks = self.has_captions = self._crowds_dropped = False
        self.keypoints = 0
        self._ids: set[Key] = set()
        for number, raw in enumerate(coco.annotations or []):
            self._add(coco_json.annotation(raw, path, number))
        self._dialect.finish()
        if self._crowds_dropped and not self.used:
            self.findings.add("crowd_only", path.name)

    def _add(self, item: WrittenAnnotation) -> None:
        group = self.groups.get(key_of(item.image_id))
        if group is None:
            self.findings.add("annotation_orphan", f"annotation {item.id}, image {item.image_id}")
            return
        if item.caption is not None:
            self.has_captions = True
            group.captions.append(item.caption)
        if item.segments_info is not None:
            self.has_masks, group.png = True, item.file_name or ""
            for segment in item.segments_info:
                self._instance(segment, group)
        elif item.caption is None or item.bbox or has_mask(item):
            if (key := key_of(item.id)) in self._ids:
                self.findings.add("annotation_id_repeated", f"annotation {key}")
            elif key is not None:
                self._ids.add(key)
            self._instance(item, group)

    def _instance(self, item: WrittenAnnotation, group: _AnnotatedImage) -> None:
        size = int(group.image.height or 2**30), int(group.image.width or 2**30)
        item.id, item.image_id, category = key_of(item.id), None, key_of(item.category_id)
        wanted = category in self.names or self.source.categories is None
        wanted = wanted and self._dialect.rewrite(item, size)
        self.has_masks |= has_mask(item)
        self.keypoints = max(self.keypoints, len(item.keypoints or []) // 3)
        if category is None:
            self.findings.add("instance_dropped", f"annotation {item.id} has no category_id")
            return
        if category not in self.names and self.source.categories is None:
            self.findings.add("category_undeclared", str(category))
            self.names[category] = str(category)
        if not wanted or (item.iscrowd and self.source.crowd == "drop"):
            self._crowds_dropped |= wanted
            return
        self.used.add(category)
        item.category_id, item.iscrowd = category, bool(item.iscrowd)
        group.filled = group.filled or group.png is not None or not lacks_area(item, size)
        try:
            # Copied, because msgspec leaves up to half as much again unused behind its result.
            group.annotations.append(bytes(memoryview(msgspec.msgpack.encode(item.plain()))))
        except OverflowError:
            item.segmentation, item.unusable = None, ("segmentation",)
            group.annotations.append(msgspec.msgpack.encode(item.plain()))


def _groups(images: list[Image], path: Path) -> dict[Key | None, _AnnotatedImage]:
    groups: dict[Key | None, _AnnotatedImage] = {}
    for number, image in enumerate(images):
        key = key_of(image.id)
        if key is None or not (image.file_name or image.coco_url):
            raise PackError(f"{path}: images[{number}] needs an id and a file_name")
        if not all(0 <= (side or 0) < 2**31 for side in (image.height, image.width)):
            raise PackError(f"{path}: images[{number}] has an impossible width or height")
        if key in groups:
            raise PackError(
                f"{path}: {groups[key].image.file_name} and {image.file_name} both have image id "
                f"{key!r}, so their annotations cannot be told apart; give each its own"
            )
        groups[key] = _AnnotatedImage(image)
    return groups


def read(source: Coco, context: SourceContext) -> Source:
    origin = context.origin
    path = origin.existing(source.annotations, ("source", "annotations"), folder=False)
    written = [source.images] if isinstance(source.images, str) else source.images
    folders = [origin.existing(folder, ("source", "images"), folder=True) for folder in written]
    scan = _Scan(source, path, context)
    labels, classes = coco_classes.labels_of(source, scan.names, scan.used, context)
    groups = [g for g in scan.groups.values() if g.filled or g.captions or source.empty == "keep"]
    groups = groups[: context.recipe.limit]
    png_folder = _png_folder(source, path, context)
    text_ids = any(isinstance(key, str) for key in scan.groups)

    names = [group.image.file_name or group.image.coco_url for group in groups]
    files = _found_pictures(names, folders, context)
    pngs = _found_pictures([group.png for group in groups], [png_folder], context)
    pictures: list[Picture] = []
    records = []
    for row, group in enumerate(groups):
        if row not in files or (group.png is not None and row not in pngs):
            continue
        picture, png = _oriented(files[row], group.image, len(pictures), context), pngs.get(row)
        if picture and png and png.size != picture.size:
            context.reject(png.name, f"it is {png.size}, but its image is {picture.size}")
        elif picture:
            image_id = str(group.image.id) if text_ids else key_of(group.image.id) or 0
            record = Record(image_id, picture.name, picture.size, group.annotations, group.captions)
            if png:
                record.png = PanopticPng(os.path.relpath(png.location, png_folder), png.header.hash)
            pictures.append(picture)
            records.append(record)
    limits = context.recipe.limits
    annotator = CocoAnnotator(labels, scan.has_masks, scan.keypoints, limits, str(png_folder))
    guess = sum(len(r.annotations) for r in records) * (1200 if scan.has_masks else 100)
    return Source(
        {"image": pictures},
        _fields(scan, text_ids),
        records,
        annotator,
        classes,
        annotation_bytes=guess,
    )


def _png_folder(source: Coco, path: Path, context: SourceContext) -> Path:
    if source.panoptic:
        return context.origin.existing(source.panoptic, ("source", "panoptic"), folder=True)
    return path.with_suffix("") if path.with_suffix("").is_dir() else path.parent


def _found_pictures(
    names: list[str | None], folders: list[Path], context: SourceContext
) -> dict[int, Picture]:
    results = find_files(folders, (name for name in names if name is not None), context)
    found: dict[int, Found] = {}
    seen = set()
    for row, written in ((row, name) for row, name in enumerate(names) if name is not None):
        if isinstance(entry := results[written], Unreadable):
            context.reject(written, str(entry))
            continue
        if entry.file in seen:
            context.findings.add("image_repeated", written)
        seen.add(entry.file)
        found[row] = entry
    headers = context.headers([entry.file for entry in found.values()], "image")
    pictures = {}
    for (row, entry), header in zip(found.items(), headers, strict=True):
        file, name = entry.file, entry.name
        if isinstance(header, ProbeFailure):
            context.reject(name, header.reason)
        elif header.frames > 1:
            context.reject(name, "it is a volume, and COCO describes single pictures")
        else:
            pictures[row] = Picture(file, name, header)
    return pictures


def _oriented(picture: Picture, image: Image, row: int, context: SourceContext) -> Picture | None:
    """The picture in the orientation that has the annotated size: as stored, on a tie."""
    header: Header = picture.header
    upright = msgspec.structs.replace(picture, orientation=header.orientation)
    annotated = (image.height, image.width) if image.height and image.width else picture.size
    if annotated == picture.size:
        if header.orientation != 1:
            context.findings.add("exif_ignored", f"orientation {header.orientation}", row)
        return picture
    if annotated == upright.size:
        context.findings.add("exif_matched", f"orientation {header.orientation}", row)
        return upright
    context.reject(
        picture.name,
        f"it is {picture.size[1]} wide and {picture.size[0]} high, but was annotated as "
        f"{image.width:g} wide and {image.height:g} high",
    )
    return None


def _fields(scan: _Scan, text_ids: bool) -> dict[str, Field]:
    fields = {
        "image_id": TEXT if text_ids else INTEGER,
        "path": TEXT,
        "boxes": Field("boxes", "float32", (None, 4), per_instance=True),
        "labels": Field("label", "int64", (None,), per_instance=True),
        "iscrowd": Field("array", "int64", (None,), per_instance=True),
        "area": Field("array", "float32", (None,), per_instance=True),
        "annotation_id": Field("array", "int64", (None,), per_instance=True),
    }
    if scan.has_masks:
        fields["masks"] = Field("instance_masks", "uint8", (None, None, None), per_instance=True)
    if scan.keypoints:
        kept = [category for category in scan.categories if key_of(category.id) in scan.names]
        fields["keypoints"] = coco_classes.keypoint_field(scan.source, kept, scan.keypoints)
    if scan.has_captions:
        fields["captions"] = Field("text", "str", (None,))
    return fields
