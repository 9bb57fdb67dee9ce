"""The `labelme` source: a JSON file of shapes for each picture."""

import base64
import errno
import io
import os
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
from msgspec import Meta, Raw, Struct

from packer import text
from packer.errors import RecipeError
from packer.files import tree
from packer.files.locators import Locator, Signature, locate, read_bytes
from packer.recipe.instance_keys import LabelMe
from packer.sources.context import SourceContext
from packer.sources.instances import categories, label_files, labelme_shapes, namesakes, units
from packer.sources.instances.annotation import Key, packed
from packer.sources.instances.keypoints import keypoint_field
from packer.sources.instances.label_files import LabelFile, LabelledInstance, bare, content
from packer.sources.instances.labelme_groups import Group, Grouper
from packer.sources.instances.labelme_shapes import Shape
from packer.sources.paths.finder import Found
from packer.sources.paths.listing import natural
from packer.sources.source import Source
from reader.errors import PackError
from reader.format.manifest import Field

_BACKGROUND = "_background_"
_Side = Annotated[int, Meta(ge=0, lt=2**31)]


class _Document(Struct, rename="camel"):
    shapes: list[Raw]
    image_path: str | None = None
    image_data: str | None = None
    image_height: _Side | None = None
    image_width: _Side | None = None
    flags: dict[str, object] | None = None


class EmbeddedPicture(Struct, frozen=True, gc=False):
    """The locator of a file's `imageData`."""

    file: Locator

    @property
    def location(self) -> str:
        return f"{self.file.location}#imageData"

    def signature(self) -> Signature:
        return self.file.signature()

    def open(self) -> BinaryIO:
        try:
            document = _document(read_bytes(self.file), self.location)
            return io.BytesIO(base64.b64decode((document and document.image_data) or ""))
        except (PackError, ValueError):
            raise OSError(errno.EINVAL, "the picture in its JSON file is not base64") from None

    def view(self) -> memoryview:
        return memoryview(read_bytes(self))


def is_labelme(data: bytes) -> bool:
    try:
        return _document(data, "") is not None
    except PackError:
        return b'"shapes"' in data  # a build says what is wrong with it


def read(source: LabelMe, context: SourceContext) -> Source:
    folder = context.folder(source.annotations, "annotations")
    names = namesakes.label_names(folder, ".json")
    shapes, files, embedded, others = _ShapeReader(source, context), [], set(), set()
    for name in names:
        with label_files.rejecting(name, context):
            if document := _document(content(folder, name), name):
                files.append(shapes.read(document, name))
                embedded.update([name] if document.image_data else [])
            else:
                others.add(name)
                context.findings.add("file_ignored", f'{name}: it has no "shapes"')
    if not (files or context.rejected):
        raise RecipeError('none of its JSON files has LabelMe\'s "shapes"', namesakes.ANNOTATIONS)

    def take_embedded(file: LabelFile) -> bool:
        if file.name in embedded:
            name = bare(file.name) + posixpath.splitext(file.written.replace("\\", "/"))[1]
            file.picture = Found(EmbeddedPicture(locate(folder, file.name)), name)
            file.upright = False  # labelme turns a picture before it embeds it
        return file.name in embedded

    folders = namesakes.image_folders(source, context) or _pointed_at(folder, files)
    namesakes.find_pictures(files, set(names) - others, folders, source, context, take_embedded)
    used = (key for file in files for key in file.classes)
    classes = categories.names_in_use(used, source, context)
    categories.check_ranks(
        folder, classes, lambda split: _classes_in(split, source, context), source, context
    )
    further = shapes.finish()
    if any(file.flags for file in files):
        further["flags"] = Field("text", "str", (None,))
    return label_files.source_of(files, classes, further, source, context)


def _pointed_at(folder: Path, files: list[LabelFile]) -> list[Path]:
    """`folder`, and where relative paths lead out of it to the namesakes of their files."""
    outside = set()
    for file in files:
        written = file.written.replace("\\", "/")
        path = Path(os.path.normpath((folder / file.name).parent / written))
        leaves = written.startswith("../") and not path.is_relative_to(folder)
        if leaves and path.stem == Path(file.name).stem and tree.is_file(path):
            outside.add(path.parent)
    return [Path(os.path.commonpath(list(outside))), folder] if outside else [folder]


def _document(data: bytes, name: str) -> _Document | None:
    """None if it is some other JSON."""
    source, ours = text.decode(data, name), False
    try:
        ours = "shapes" in msgspec.json.decode(source, type=dict[str, Raw])
        return msgspec.json.decode(source, type=_Document, strict=False) if ours else None
    except msgspec.ValidationError as error:
        if not ours:
            return None
        raise PackError(f"{name}: {error}; save it again with labelme") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise PackError(f"{name}: not valid JSON ({error}); correct or remove it") from None


class _ShapeReader:
    """Reads the shapes of one set's files. Call `finish` after the last."""

    def __init__(self, source: LabelMe, context: SourceContext) -> None:
        self._source, self._context = source, context
        self._grouper = Grouper(source, context)
        # Each instance with keypoints, after its file and its place there
        self._posed: list[tuple[LabelFile, int, LabelledInstance, Group]] = []

    def read(self, document: _Document, name: str) -> LabelFile:
        file = LabelFile(
            document.image_height,
            document.image_width,
            upright=True,
            name=name,
            counts=": shape ",
            written=document.image_path or "",
            flags=[flag for flag, value in (document.flags or {}).items() if value],
        )
        shapes = dict(self._shapes(document, file))
        holes = {n: shapes.pop(n) for n in list(shapes) if shapes[n].name == _BACKGROUND}
        extents = {number: labelme_shapes.extent({number: hole}) for number, hole in holes.items()}
        for group in self._grouper.groups(shapes, name):
            first, box = min(group.shapes), labelme_shapes.extent(group.shapes) if holes else []
            over = {n: holes[n] for n in holes if n > first and _meet(extents[n], box)}
            item = labelme_shapes.instance(group.shapes, over, file, self._context.recipe.limits)
            if group.keypoints:
                self._posed.append((file, len(file.annotations), item, group))
            file.add(item, only_a_box=group.is_all("rectangle"))
            for number, shape in group.shapes.items():
                if shape.shape_type in labelme_shapes.WIDENED:
                    self._context.findings.add("shape_widened", f"{name}: shape {number}")
        return file

    def finish(self) -> dict[str, Field]:
        """Gives instances their keypoints: the `like` pack's first, and the others by name."""
        self._grouper.finish()
        like = self._context.like.fields.get("keypoints") if self._context.like else None
        known = like.keypoint_names if like and self._source.keypoints != "none" else ()
        names = (*known, *sorted(self._grouper.names - set(known), key=natural))
        for file, place, item, group in self._posed:
            points = [
                (*group.keypoints[n], 2) if n in group.keypoints else (0, 0, 0) for n in names
            ]
            item.keypoints = [value for point in points for value in point]
            file.annotations[place] = packed(item)
        return {"keypoints": keypoint_field(self._source, len(names), names)} if names else {}

    def _shapes(self, document: _Document, file: LabelFile) -> Iterator[tuple[int, Shape]]:
        """Those that can be drawn, in pixels, each with its number."""
        note = self._context.findings.add
        for number, raw in enumerate(document.shapes, 1):
            where = f"{file.name}: shape {number}"
            try:
                shape = msgspec.json.decode(raw, type=Shape, strict=False)
            except msgspec.ValidationError as error:
                raise PackError(f"{where}: {error}; correct or remove the shape") from None
            if shape.label == "__ignore__":
                note("label_excluded", f"{where}: __ignore__")
            elif shape.is_unfinished():
                note("instance_dropped", f"{where}: {shape.problem()}")
            elif problem := shape.problem():
                note("label_unread", f"{where}: {problem}")
            else:
                self._to_pixels(shape, file)
                yield number, shape

    def _to_pixels(self, shape: Shape, file: LabelFile) -> None:
        """Before it is drawn, as a circle or a point is round only in pixels."""
        unit = self._source.box_units or "pixels"
        if unit in units.WHOLE and units.could_be(unit, [*map(max, shape.points)]):
            if not (file.width and file.height):
                raise PackError(
                    f"{file.name}: box_units needs imageHeight and imageWidth; add them"
                )
            across, down = file.width / units.WHOLE[unit], file.height / units.WHOLE[unit]
            shape.points = [(x * across, y * down) for x, y in shape.points]


def _meet(first: list[float], second: list[float]) -> bool:
    return all(first[i] <= second[i + 2] and second[i] <= first[i + 2] for i in (0, 1))


def _classes_in(folder: Path, source: LabelMe, context: SourceContext) -> set[Key]:
    aside = context.aside()
    shapes, classes = _ShapeReader(source, aside), set()
    for name in namesakes.label_names(folder, ".json"):
        with label_files.rejecting(name, aside):
            if document := _document(content(folder, name), name):
                classes.update(shapes.read(document, name).classes)
    return classes
