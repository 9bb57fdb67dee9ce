"""The `coco` source: groups a file's annotations by image, and finds the images."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import UNSET

from packer import text
from packer.errors import Unreadable
from packer.files import tree
from packer.files.locators import locate
from packer.recipe.instance_keys import Coco
from packer.sources.context import SourceContext
from packer.sources.instances import annotated, categories, coco_json, review
from packer.sources.instances.annotated_image import AnnotatedImage
from packer.sources.instances.annotation import Key, draws, has_mask, key_of, lacks_area, packed
from packer.sources.instances.annotator import InstanceAnnotator
from packer.sources.instances.coco_dialects import Dialect
from packer.sources.instances.coco_json import Category, Image, WrittenAnnotation
from packer.sources.instances.keypoints import keypoint_field
from packer.sources.paths.finder import Found, find_files
from packer.sources.paths.listing import composed
from packer.sources.source import Source, SourcePicture
from reader.errors import PackError
from reader.format.manifest import Field


@dataclass
class _Group(AnnotatedImage):
    written: str = ""  # its file_name
    png_name: str | None = None


class _AnnotationPass:
    """One pass over the annotations."""

    def __init__(self, source: Coco, path: Path, context: SourceContext) -> None:
        coco = coco_json.load(locate(path))
        self.source, self.findings = source, context.findings
        self.categories = coco.categories or []
        self.names = _names_of(self.categories, str(path))
        self._dialect = Dialect(source, self.categories, context)
        declared = list(self.names)
        self.names = categories.kept(source, self.names)
        self.groups = _groups(coco.images or [], path)
        self.used: set[Key] = set()
        self.has_masks = self.has_captions = self._crowds_dropped = False
        self.keypoints = 0
        self._ids: set[Key] = set()
        self._image_ids: set[Key | None] = set()  # as the annotations have them
        self._category_ids: set[Key | None] = set()
        for number, raw in enumerate(coco.annotations or []):
            self._add(coco_json.annotation(raw, path, number))
        self._dialect.finish()
        if self._crowds_dropped and not self.used:
            self.findings.add("crowd_only", path.name)
        if source.masks is not UNSET:
            self.has_masks = source.masks == "from_boxes"
        if self._image_ids and self._image_ids.isdisjoint(self.groups):
            self.findings.add("ids_unmatched", f"{path.name}: no annotation has a listed image_id")
        for key, used, listed in [
            ("image_id", self._image_ids, self.groups),
            ("category_id", self._category_ids, declared),
        ]:
            if shifted := _one_off(used - {None}, listed):
                self.findings.add("ids_unmatched", f"{path.name}: {key} {shifted}")

    def _add(self, item: WrittenAnnotation) -> None:
        self._image_ids.add(image_id := key_of(item.image_id))
        group = self.groups.get(image_id)
        if group is None:
            self.findings.add("annotation_orphan", f"annotation {item.id}, image {item.image_id}")
            return
        if item.caption is not None:
            self.has_captions = True
            group.captions.append(item.caption)
        if item.segments_info is not None:
            self.has_masks, group.png_name = True, item.file_name or ""
            for segment in item.segments_info:
                self._instance(segment, group)
        elif item.caption is None or item.bbox or has_mask(item):
            if (key := key_of(item.id)) in self._ids:
                self.findings.add("annotation_id_repeated", f"annotation {key}")
            elif key is not None:
                self._ids.add(key)
            self._instance(item, group)

    def _instance(self, item: WrittenAnnotation, group: _Group) -> None:
        size = group.annotated_size
        item.id, item.image_id, category = key_of(item.id), None, key_of(item.category_id)
        wanted = category in self.names or self.source.categories is None
        wanted = wanted and self._dialect.rewrite(item, size, f"annotation {item.id}")
        self._category_ids.add(category)
        self.has_masks |= draws(item)
        self.keypoints = max(self.keypoints, len(item.keypoints or []) // 3)
        if category is None:
            code = "annotation_invalid" if item.bbox or has_mask(item) else "instance_dropped"
            self.findings.add(code, f"annotation {item.id} has no category_id")
            return
        if category not in self.names and self.source.categories is None:
            self.findings.add("category_undeclared", str(category))
            self.names[category] = str(category)
        if not wanted or (item.iscrowd and self.source.crowd == "drop"):
            self._crowds_dropped |= wanted
            return
        self.used.add(category)
        item.category_id, item.iscrowd = category, bool(item.iscrowd)
        group.filled = group.filled or group.png_name is not None or not lacks_area(item, size)
        group.plain &= review.is_plain(item, self.source)
        group.lacks_masks |= not draws(item)
        try:
            group.annotations.append(packed(item.plain()))
        except OverflowError:
            item.segmentation = None
            item.unusable = () if self.source.masks == "none" else ("segmentation",)
            group.annotations.append(packed(item.plain()))


def _one_off(used: Collection[Key | None], listed: Collection[Key | None]) -> str | None:
    """How the ids differ, if one side counts from 0 and the other from 1."""
    ours, theirs = ({key for key in ids if isinstance(key, int)} for ids in (used, listed))
    if len(ours) < 2 or len(theirs) < 2 or {min(ours), min(theirs)} != {0, 1}:
        return None
    step = min(theirs) - min(ours)
    if ours <= theirs or not {key + step for key in ours} <= theirs:
        return None
    return f"runs from {min(ours)} to {max(ours)}, but its list from {min(theirs)} to {max(theirs)}"


def _groups(images: list[Image], path: Path) -> dict[Key | None, _Group]:
    groups: dict[Key | None, _Group] = {}
    for number, image in enumerate(images):
        key = key_of(image.id)
        if key is None or not (image.file_name or image.coco_url):
            raise PackError(f"{path}: images[{number}] needs an id and a file_name")
        if not all(0 <= (side or 0) < 2**31 for side in (image.height, image.width)):
            raise PackError(f"{path}: images[{number}] has an impossible width or height")
        if key in groups:
            raise PackError(
                f"{path}: {groups[key].written} and {image.file_name} both have image id "
                f"{key!r}, so their annotations cannot be told apart; give each its own"
            )
        written = image.file_name or image.coco_url or ""
        groups[key] = _Group(image.height, image.width, id=image.id, plain=True, written=written)
    return groups


def _names_of(categories: Sequence[Category], where: str) -> dict[Key, str]:
    names: dict[Key, str] = {}
    for category in categories:
        if (key := key_of(category.id)) is not None:
            name = composed(str(key if category.name in (None, "") else category.name)).strip()
            if names.setdefault(key, name) != name:
                raise PackError(
                    f"{where}: {names[key]!r} and {name!r} both have category id {key!r}, so "
                    "their annotations cannot be told apart; give each its own"
                )
    return names


def read(source: Coco, context: SourceContext) -> Source:
    path = context.file(source.annotations, "annotations")
    folders = [context.folder(name, "images") for name in text.as_list(source.images)]
    scan = _AnnotationPass(source, path, context)
    labels, classes = categories.labels_of(source, scan.names, scan.used, context)
    text_ids = any(isinstance(key, str) for key in scan.groups)
    groups = annotated.wanted(scan.groups.values(), source, context)
    png_folder = _png_folder(source, path, context)
    files = _found_pictures([group.written for group in groups], folders, context)
    pngs = _found_pictures([group.png_name for group in groups], [png_folder], context)
    found = []
    for row, group in enumerate(groups):
        group.id = str(group.id) if text_ids else key_of(group.id)
        group.png = pngs.get(row)
        if row in files and (group.png_name is None or group.png):
            found.append((group, files[row]))
    limits = context.recipe.limits
    annotator = InstanceAnnotator(labels, scan.has_masks, scan.keypoints, limits, str(png_folder))
    further = {"keypoints": _keypoint_field(scan)} if scan.keypoints else {}
    if scan.has_captions:
        further["captions"] = Field("text", "str", (None,))
    return annotated.source_of(found, annotator, classes, further, source, context)


def _png_folder(source: Coco, path: Path, context: SourceContext) -> Path:
    if source.panoptic:
        return context.folder(source.panoptic, "panoptic")
    return path.with_suffix("") if tree.is_folder(path.with_suffix("")) else path.parent


def _found_pictures(
    names: list[str | None], folders: list[Path], context: SourceContext
) -> dict[int, SourcePicture]:
    results = find_files(folders, (name for name in names if name is not None), context)
    found: dict[int, Found] = {}
    for row, written in ((row, name) for row, name in enumerate(names) if name is not None):
        if isinstance(entry := results[written], Unreadable):
            context.reject(written, str(entry))
        else:
            found[row] = entry
    return annotated.probed(found, context)


def _keypoint_field(scan: _AnnotationPass) -> Field:
    """Names are known only if all categories with keypoints agree on them."""
    kept = [category for category in scan.categories if key_of(category.id) in scan.names]
    named = [c for c in kept if isinstance(c.keypoints, list) and c.keypoints]
    lists, count = {tuple(map(str, category.keypoints)) for category in named}, scan.keypoints
    names = lists.pop() if len(lists) == 1 and len(named[0].keypoints) == count else ()
    skeleton = _skeleton(named[0].skeleton, count) if names else ()
    return keypoint_field(scan.source, count, names, skeleton)


def _skeleton(links: object, count: int) -> tuple[tuple[int, int], ...]:
    try:
        pairs = msgspec.convert(links, list[tuple[int, int]], strict=False)
    except msgspec.ValidationError:
        return ()
    first = 0 if any(0 in pair for pair in pairs) else 1
    shifted = [(a - first, b - first) for a, b in pairs]
    return tuple(pair for pair in shifted if min(pair) >= 0 and max(pair) < count)
