"""The `labelme` source: a JSON file of shapes for each picture."""

import base64
import errno
import io
import os
import posixpath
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
from packer.sources.instances import label_files, labelme_shapes, namesakes
from packer.sources.instances.label_files import LabelFile, bare, content
from packer.sources.instances.labelme_shapes import Shape
from packer.sources.paths.finder import Found
from packer.sources.source import Source
from reader.errors import PackError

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
    folder = context.origin.existing(source.annotations, namesakes.ANNOTATIONS, folder=True)
    names = namesakes.label_names(folder, ".json")
    files, embedded, others = [], set(), set()
    for name in names:
        with label_files.rejecting(context):
            if document := _document(content(folder, name), name):
                files.append(_label_file(document, name, context))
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
    namesakes.find_pictures(files, set(names) - others, folders, context, take_embedded)
    classes = label_files.names_in_use(files, context)
    return label_files.source_of(files, classes, {}, source, context)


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
        raise PackError(f"{name}: not valid JSON ({error}); mend or remove it") from None


def _label_file(document: _Document, name: str, context: SourceContext) -> LabelFile:
    file = LabelFile(
        document.image_height,
        document.image_width,
        upright=True,
        name=name,
        counts=": shape ",
        written=document.image_path or "",
    )
    note = context.findings.add
    if flags := [flag for flag, value in (document.flags or {}).items() if value]:
        note("label_unread", f"{name}: the picture's flags {text.some(flags)}")
    groups: dict[object, dict[int, Shape]] = {}
    for number, raw in enumerate(document.shapes, 1):
        where = f"{name}: shape {number}"
        try:
            shape = msgspec.json.decode(raw, type=Shape, strict=False)
        except msgspec.ValidationError as error:
            raise PackError(f"{where}: {error}; mend or remove the shape") from None
        if shape.label == "__ignore__":
            note("label_excluded", f"{where}: __ignore__")
        elif shape.label == "_background_":
            note("label_unread", f"{where}: _background_ is no class, and cuts no hole")
        elif problem := shape.problem():
            note("label_unread", f"{where}: {problem}")
        else:
            key = number if shape.group_id is None else (shape.label, shape.group_id)
            groups.setdefault(key, {})[number] = shape
            if shape.shape_type in labelme_shapes.WIDENED:
                note("shape_widened", where)
    for group in groups.values():
        item = labelme_shapes.instance(group, file, context.recipe.limits)
        file.add(item, only_a_box=all(s.shape_type == "rectangle" for s in group.values()))
    return file
