"""What the formats with a label file for each picture share."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import msgspec
from msgspec import UNSET

from packer import text
from packer.files.locators import locate, read_bytes
from packer.findings import Note
from packer.geometry.placement import Size
from packer.recipe.instance_keys import InstanceKeys
from packer.sources.context import SourceContext
from packer.sources.instances import annotated, categories, units
from packer.sources.instances.annotated_image import AnnotatedImage
from packer.sources.instances.annotation import (
    Annotation,
    Key,
    has_mask,
    key_of,
    lacks_area,
    packed,
)
from packer.sources.instances.annotator import ImageRecord, InstanceAnnotator
from packer.sources.paths.finder import Found
from packer.sources.paths.listing import recorded
from packer.sources.source import ID_PREFIX, Source, SourcePicture
from reader.errors import PackError
from reader.format.manifest import Field


class LabelledInstance(Annotation, gc=False):
    """Its id is its line or its number in its file, so that no other file can change it."""

    difficult: bool = False
    overhangs: bool = False  # its shape may leave the picture, and its box is clipped quietly


class _Record(ImageRecord, kw_only=True):
    prefix: str
    in_shares: bool


@dataclass(kw_only=True)
class LabelFile(AnnotatedImage):
    name: str  # its path in its folder
    counts: str  # what stands between that and an instance's id in a finding
    written: str = ""  # what it calls its picture
    picture: Found | None = None
    has_masks: bool = False
    flags: list[str] = field(default_factory=list)  # what is said of the whole picture
    classes: list[Key] = field(default_factory=list)  # of each annotation
    with_area: list[bool] = field(default_factory=list)

    boxes_from_outlines: ClassVar[bool] = True

    def add(self, item: LabelledInstance, only_a_box: bool = False) -> None:
        """The polygon of what is `only_a_box` counts if other instances have masks."""
        self.has_masks |= has_mask(item) and not only_a_box
        self.classes.append(item.category_id)  # type: ignore[arg-type]
        frame = (1, 1) if self.in_shares else self.annotated_size
        self.with_area.append(not lacks_area(item, frame))
        self.annotations.append(packed(item))

    def instances(self) -> list[Annotation]:
        return [*_instances(self.annotations)]

    def record(self, plain: ImageRecord) -> ImageRecord:
        plain.captions = self.flags
        prefix = recorded(self.name) + self.counts
        return _Record(*msgspec.structs.astuple(plain), prefix=prefix, in_shares=self.in_shares)

    def called(self, picture: SourcePicture) -> str:
        return f"{picture.name}, the picture of {self.name}"

    def name_of(self, item: Annotation) -> str:
        return f"{recorded(self.name)}{self.counts}{item.id}"


class _Annotator(InstanceAnnotator):
    def __call__(self, record: Any, note: Note) -> dict[str, object]:
        difficult = [item.difficult for item in _instances(record.annotations)]
        further = {"difficult": difficult, "flags": record.captions, ID_PREFIX: record.prefix}
        return super().__call__(record, note) | further

    def annotations(self, record: Any) -> Iterator[tuple[str, Annotation]]:
        for item in _instances(record.annotations):
            if record.in_shares:
                units.to_pixels(item, record.size, "shares")
            if item.overhangs:
                item.bbox = _clipped(item.bbox, record.size)
            if not self.has_masks:
                item.segmentation = None
            yield f"{record.prefix}{item.id}", item


def _instances(annotations: list[bytes]) -> list[LabelledInstance]:
    return [msgspec.msgpack.decode(item, type=LabelledInstance) for item in annotations]


def _clipped(box: Any, size: Size) -> list[float | None]:
    x, y = max(box[0], 0), max(box[1], 0)
    return [x, y, min(box[0] + box[2], size[1]) - x, min(box[1] + box[3], size[0]) - y]


def bare(name: str) -> str:
    """A path without its extension."""
    return posixpath.splitext(name)[0]


def content(folder: Path | str, name: str) -> bytes:
    try:
        return read_bytes(locate(folder, name))
    except OSError as error:
        raise PackError(f"{name}: {str(error.strerror).lower()}") from None


def text_of(file: Path) -> str:
    return text.decode(content(file.parent, file.name), str(file))


@contextmanager
def rejecting(name: str, context: SourceContext) -> Iterator[None]:
    """Rejects a label file at a `PackError`, whose message says where in it, and goes on."""
    try:
        yield
    except PackError as error:
        context.rejected[str(error)] = name


def source_of(
    files: Sequence[LabelFile],
    names: dict[Key, str],
    further: dict[str, Field],
    source: InstanceKeys,
    context: SourceContext,
) -> Source:
    """Files that have no picture were rejected. Their classes still count, so no label shifts."""
    names = categories.kept(source, names) if names else names
    used = {key for file in files for key in file.classes if key in names}
    labels, classes = categories.labels_of(source, names, used, context)
    has_masks = any(file.has_masks for file in files)
    if source.masks is not UNSET:
        has_masks = source.masks == "from_boxes"
    files = [file for file in files if file.picture]
    paths = [file.picture.name for file in files if file.picture]
    ids = image_ids(paths, list(map(bare, paths)))
    for file, image_id in zip(files, ids, strict=True):
        kept = [i for i, key in enumerate(file.classes) if key in names]
        file.id, file.annotations = image_id, [file.annotations[i] for i in kept]
        file.filled = any(file.with_area[i] for i in kept) or bool(file.flags)
    files = annotated.wanted(files, source, context)
    found = {row: file.picture for row, file in enumerate(files) if file.picture}
    images = [(files[row], picture) for row, picture in annotated.probed(found, context).items()]
    keypoints = further["keypoints"].shape[1] if "keypoints" in further else 0
    annotator = _Annotator(labels, has_masks, keypoints or 0, context.recipe.limits)
    return annotated.source_of(images, annotator, classes, further, source, context)


def image_ids(pictures: list[str], stems: list[str]) -> Sequence[Key]:
    """From each picture's own path, so that a new picture renumbers no other."""
    numbers = [key_of(stem) if stem.isdecimal() else None for stem in stems]
    if len(whole := {n: None for n in numbers if isinstance(n, int)}) == len(pictures):
        return list(whole)
    times = Counter(stems)
    return [stem if times[stem] == 1 else name for stem, name in zip(stems, pictures, strict=True)]
