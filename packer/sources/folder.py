"""The `folder` source: every picture under a folder, with a label if there is one."""

import os
import posixpath
from collections.abc import Iterable
from pathlib import Path

from packer import text
from packer.errors import RecipeError, Unreadable
from packer.recipe.keys import Folder
from packer.sources.context import SourceContext
from packer.sources.labels import LABEL, labels_of, whole_number
from packer.sources.listing import Finder, natural, recorded, walk
from packer.sources.locators import locate, read_bytes
from packer.sources.pattern import Pattern
from packer.sources.slices import looks_like_picture, pictures_in_order
from packer.sources.source import INTEGER, TEXT, Source
from packer.sources.tables import read_table
from reader.errors import PackError

MODES = ("folders", "number", "none")
_NO_VALUE = {"", "nan", "#n/a", "n/a"}


def read(source: Folder, context: SourceContext) -> Source:
    root, names, parts = _listed(source, context)
    table = source.labels is not None and source.labels not in MODES
    if table:
        class_of = _from_table(str(source.labels), root, names, context)
        names = [name for name in names if name in class_of]
    listed = table or source.files is not None
    items = pictures_in_order(
        root, names, "image", context, listed=listed, limit=context.recipe.limit
    )
    if not table:
        # Files that are skipped or past the limit still count, so that they shift no label.
        pictures = {names[item.file_number] for item in items} | set(
            filter(looks_like_picture, names)
        )
        class_of = _from_paths(source.labels, sorted(pictures), parts, context)
    labelled = table or bool(class_of) or source.labels == "number"
    numbers = table and all(whole_number(name) is not None for name in class_of.values())
    labels: dict[str, int] = {}
    classes: dict[int, str] = {}
    if labelled:
        items = [item for item in items if names[item.file_number] in class_of]
        labels, classes = labels_of(
            class_of.values(), numbers or source.labels == "number", context
        )

    fields = ({"label": LABEL} if labelled else {}) | {"path": TEXT}
    if any(item.series for item in items):
        fields |= {"series": TEXT, "slice": INTEGER}
    named = [part for part in next(iter(parts.values()), {}) if part != "label"]
    if "path" in named or "image" in named:
        raise RecipeError(
            "path and image are taken; name that part otherwise", ["source", "pattern"]
        )
    records = []
    for item in items:
        name = names[item.file_number]
        record = {"path": item.picture.name, "series": item.series or "", "slice": item.slice}
        record |= parts.get(name, {})
        records.append(record | ({"label": labels[class_of[name]]} if labelled else {}))
    fields |= dict.fromkeys(named, TEXT)
    return Source({"image": [item.picture for item in items]}, fields, records, classes=classes)


def _listed(
    source: Folder, context: SourceContext
) -> tuple[Path, list[str], dict[str, dict[str, str]]]:
    """The root, the names under it in natural order, and each one's pattern parts."""
    origin = context.origin
    if os.path.isfile(single := origin.path(source.root)):
        return single.parent, [single.name], {}
    root = origin.existing(source.root, ("source", "root"), folder=True)
    if source.pattern:
        matches = Pattern(source.pattern, ("source", "pattern")).matches(root)
        return root, [m.name for m in matches], {m.name: m.parts for m in matches}
    if source.files is None:
        return root, walk(root), {}
    written: Iterable[str] = source.files
    if isinstance(source.files, str):
        path = origin.existing(source.files, ("source", "files"), folder=False)
        written = filter(str.strip, text.decode(read_bytes(locate(path)), str(path)).splitlines())
    finder = Finder([root])
    found = {_find(finder, root, name, name, context) for name in written}
    return root, sorted(filter(None, found), key=natural), {}


def _find(
    finder: Finder, root: Path, written: str, where: str, context: SourceContext
) -> str | None:
    try:
        found = finder.find(written)
    except Unreadable as error:
        context.reject(where, str(error))
        return None
    if not found.exact:
        context.findings.add("found_by_name", found.name)
    return Path(found.file.location).relative_to(root).as_posix()


def _from_table(
    written: str, root: Path, names: list[str], context: SourceContext
) -> dict[str, str]:
    if advice := "." not in written and text.suggestion(written, MODES):
        raise RecipeError(
            f"expected folders, number, none or a CSV file{advice}", ["source", "labels"]
        )
    path = context.origin.existing(written, ("source", "labels"), folder=False)
    class_of: dict[str, str] = {}
    finder = Finder([root])
    for line, (file, label) in read_table(locate(path), ["path", "label"]):
        if not file or label.lower() in _NO_VALUE:
            context.reject(f"{path.name}:{line}", f"the row has no {'label' if file else 'path'}")
        elif name := _find(finder, root, file, f"{path.name}:{line}: {file}", context):
            known = class_of.setdefault(name, recorded(label))
            if known != recorded(label):
                raise PackError(f"{path}:{line}: {file} is both {known} and {label}; pick one")
    odd = {label for label in class_of.values() if whole_number(label) is None}
    if odd and len(set(class_of.values())) > 2 * len(odd):
        raise PackError(
            f"{path}: most labels are whole numbers, but not {text.some(sorted(odd))}; "
            "mend those, or give all classes names"
        )
    for name in names:
        if name not in class_of and looks_like_picture(name):
            context.findings.add("file_unlisted", recorded(name))
    return class_of


def _from_paths(
    mode: str | None, names: list[str], parts: dict[str, dict[str, str]], context: SourceContext
) -> dict[str, str]:
    folders = {name: posixpath.dirname(recorded(name)) for name in names}
    class_of = {name: parts.get(name, {}).get("label") or folders[name] for name in names}
    if mode == "none" or (mode is None and not any(class_of.values())):
        return {}
    if mode == "number":
        class_of = {name: posixpath.basename(folder) for name, folder in class_of.items()}
        for name in [name for name, folder in class_of.items() if whole_number(folder) is None]:
            context.reject(recorded(name), f"its folder {class_of.pop(name)!r} is not a number")
    splits = {folder.partition("/")[0] for folder in class_of.values() if "/" in folder}
    if len(splits) > 1 and "train" in splits:
        context.findings.add("splits_as_classes", 'the pattern "{split}/{label}/*" joins them')
    for name in (name for name, folder in class_of.items() if not folder):
        context.findings.add("outside_classes", recorded(name))
    return {name: folder or "." for name, folder in class_of.items()}
