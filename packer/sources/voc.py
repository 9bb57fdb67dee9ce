"""The `voc` source: an XML file for each picture, as in PASCAL VOC."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packer.errors import RecipeError
from packer.files import tree
from packer.recipe.instance_keys import Voc
from packer.sources.context import SourceContext
from packer.sources.instances import categories, label_files, namesakes, voc_objects, xml_files
from packer.sources.instances.annotated import WHOLE_NUMBERS
from packer.sources.instances.annotation import Key
from packer.sources.instances.label_files import LabelFile, bare, content, text_of
from packer.sources.paths.listing import composed
from packer.sources.source import Source
from reader.errors import PackError


class _Line(NamedTuple):
    number: int
    written: str  # the picture's id
    flag: str | None  # in a class's own list: 1, 0 (difficult) or -1 (absent)
    found: list[str]  # the XML files that it may mean


def is_voc(data: bytes) -> bool:
    try:
        return xml_files.parse(data, "").tag == "annotation"
    except PackError:
        return b"<annotation" in data  # a build says what is wrong with it


def read(source: Voc, context: SourceContext) -> Source:
    folder = context.folder(source.annotations, "annotations")
    folders = namesakes.image_folders(source, context) or [folder]
    names = chosen = namesakes.label_names(folder, ".xml")
    listing, present = None, set[str]()
    if isinstance(source.files, str):
        listing = context.file(source.files, "files")
        present = {namesakes.shared_name(one.relative) for one in namesakes.pictures_in(folders)}
        chosen = _listed(
            _lines(text_of(listing).splitlines(), names), listing.name, present, context
        )
    elif source.files is not None:
        chosen = _listed(_lines(source.files, names), "files", present, context)
    objects, files, others = voc_objects.ObjectReader(source, context), [], set()
    for name in chosen:
        with label_files.rejecting(name, context):
            root = xml_files.parse(content(folder, name), name)
            if root.tag == "annotation":
                files.append(objects.read(root, name))
            else:
                others.add(name)
                labels = source.files or root.find(".//bndbox") is not None
                code = "label_unread" if labels else "file_ignored"
                context.findings.add(code, f"{name}: <{root.tag}> is not VOC's root")
    if not (files or context.rejected or source.files):
        raise RecipeError("none of its XML files is a VOC <annotation>", namesakes.ANNOTATIONS)
    objects.finish()
    pictured = _without_absent(files, present, context)
    namesakes.find_pictures(pictured, set(names) - others, folders, source, context)
    used = (key for file in files for key in file.classes)
    classes = categories.names_in_use(used, source, context)

    def classes_in(split: Path) -> Iterator[Key]:
        if tree.is_folder(split):
            return _classes_in(split, namesakes.label_names(split, ".xml"))
        lines = (line for line in _lines(text_of(split).splitlines(), names) if line.flag != "-1")
        return _classes_in(folder, (name for line in lines for name in line.found))

    for split in filter(None, [folder, listing]):
        categories.check_ranks(split, classes, classes_in, source, context)
    return label_files.source_of(files, classes, {"difficult": WHOLE_NUMBERS}, source, context)


def _classes_in(folder: Path, names: Iterable[str]) -> Iterator[Key]:
    for name in names:
        with suppress(PackError):
            yield from voc_objects.classes_of(xml_files.parse(content(folder, name), name))


def _lines(lines: Iterable[str], names: Sequence[str]) -> Iterator[_Line]:
    by_path = {composed(bare(name)): [name] for name in names}
    by_name: dict[str, list[str]] = defaultdict(list)
    for stem, paths in by_path.items():
        by_name[posixpath.basename(stem)] += paths

    def meant(written: str) -> list[str]:
        last = posixpath.basename(written)
        tries = (by_path, written), (by_path, bare(written)), (by_name, last), (by_name, bare(last))
        return next((index[key] for index, key in tries if key in index), [])

    for number, line in enumerate(lines, 1):
        written, flag = composed(line.strip().replace("\\", "/")), None
        if not meant(written) and (flagged := re.fullmatch(r"(.*\S)\s+(-1|[0-9]+)", written)):
            written, flag = flagged.groups()
        if written:
            yield _Line(number, written, flag, meant(written))


def _listed(
    lines: Iterable[_Line], where: str, present: set[str], context: SourceContext
) -> list[str]:
    """In the list's order. A subset often comes with the whole set's list.

    So a line is passed over if it has no XML file, and is none of the pictures that are `present`.
    """
    chosen: dict[str, None] = {}
    absent = {}
    for number, written, flag, found in lines:
        if flag == "-1":
            context.findings.add("label_excluded", f"{where}:{number}: {written} has -1")
        elif len(found) == 1:
            if found[0] in chosen and not flag:
                context.findings.add("file_repeated", f"{where}:{number}: {written}")
            chosen[found[0]] = None
        elif present and not found and namesakes.shared_name(written) not in present:
            absent[f"{where}:{number}"] = written
        else:
            problem = "several XML files are" if found else "no XML file is"
            context.reject(f"{where}:{number}", f"{problem} named {written}; correct the list")
    for line, written in absent.items():
        if chosen:
            context.findings.add("picture_absent", f"{line}: {written}")
        else:
            context.reject(line, f"no XML file is named {written}; correct the list")
    return list(chosen)


def _without_absent(
    files: list[LabelFile], present: set[str], context: SourceContext
) -> list[LabelFile]:
    """Those whose picture is `present`. If none is, the folder is wrong, and all are errors."""
    absent = {
        file.name: None
        for file in files
        if present.isdisjoint(map(namesakes.shared_name, (file.name, file.written)))
    }
    if len(absent) == len(files):
        return files
    for name in absent:
        context.findings.add("picture_absent", name)
    return [file for file in files if file.name not in absent]
