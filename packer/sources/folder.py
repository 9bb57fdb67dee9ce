"""The `folder` source: every picture under a folder, with a label if there is one."""

import posixpath
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from packer.errors import RecipeError, Unreadable
from packer.files.tree import is_file, is_folder
from packer.recipe.keys import FolderKeys
from packer.sources.context import SourceContext
from packer.sources.labels import folder_labels
from packer.sources.paths.caches import cached_copies
from packer.sources.paths.file_sets import names_listed
from packer.sources.paths.finder import find_files
from packer.sources.paths.listing import natural, recorded, walk
from packer.sources.paths.pattern import Pattern
from packer.sources.pictures.slices import ListedPicture, looks_like_sample, pictures_in_order
from packer.sources.source import INTEGER, TEXT, Source
from reader.format.manifest import Field

_NUMBERED = re.compile(r"(.*\.\w+)\s+(\d+)")
# From a root, names under it, and whether the user has named each
Reader = Callable[[Path, Sequence[str], bool], list[ListedPicture]]


def read(source: FolderKeys, context: SourceContext) -> Source:
    def pictures(root: Path, names: Sequence[str], listed: bool) -> list[ListedPicture]:
        limit = context.recipe.limit
        return pictures_in_order(root, names, "image", context, listed=listed, limit=limit)

    return samples(source, context, pictures)


def samples(source: FolderKeys, context: SourceContext, pictures_of: Reader) -> Source:
    """Lists the files, and labels the pictures that they hold."""
    root, names, parts = _listed(source, context)
    table = source.labels is not None and source.labels not in folder_labels.MODES
    copies = cached_copies(root, names) if source.files is None else set()
    originals = [name for name in names if name not in copies]
    labelled = folder_labels.from_table(source, root, originals, context) if table else None
    names = [name for name in names if name in labelled.class_of] if labelled else originals
    for name in sorted(copies.difference(names)):
        context.findings.add("cache_ignored", recorded(name))
    items = pictures_of(root, names, table or source.files is not None)
    if not table:
        # Files that are skipped or past the limit still count, so that they shift no label.
        pictures = {names[item.file_number] for item in items}
        pictures.update(name for name in names if looks_like_sample(source, name))
        parts_by_name = {name: parts.get(name, {}) for name in sorted(pictures)}
        labelled = folder_labels.from_paths(source, root, parts_by_name, context)
    if labelled:
        items = [item for item in items if names[item.file_number] in labelled.class_of]

    fields = ({"label": labelled.labels.field} if labelled else {}) | {"path": TEXT}
    if any(item.series for item in items):
        fields |= {"series": TEXT, "slice": INTEGER}
    taken = ["path", "image"]
    if items and items[0].time is not None:
        fields["time"] = Field("array", "float64")
        taken += ["slice", "time"]
    named = [part for part in next(iter(parts.values()), {}) if part != "label"]
    if set(named) & set(taken):
        problem = f"{', '.join(taken[:-1])} and {taken[-1]} are taken; name that part otherwise"
        raise RecipeError(problem, ["source", "pattern"])
    records = []
    for item in items:
        name = names[item.file_number]
        record = {"path": item.picture.name, "series": item.series or "", "slice": item.slice}
        if item.time is not None:
            record["time"] = item.time
        record |= parts.get(name, {})
        if labelled:
            record["label"] = labelled.labels.values[labelled.class_of[name]]
        records.append(record)
    fields |= dict.fromkeys(named, TEXT)
    classes = labelled.labels.classes if labelled else {}
    return Source({"image": [item.picture for item in items]}, fields, records, classes=classes)


def _listed(
    source: FolderKeys, context: SourceContext
) -> tuple[Path, list[str], dict[str, dict[str, str]]]:
    """The root, the names under it in natural order, and each one's pattern parts."""
    if is_file(single := context.origin.path(source.root)) and not is_folder(single):
        return single.parent, [single.name], {}
    root = context.folder(source.root, "root")
    if source.pattern:
        matches = Pattern(source.pattern, ("source", "pattern")).matches(root)
        return root, [m.name for m in matches], {m.name: m.parts for m in matches}
    if source.files is None:
        return root, walk(root), {}
    written = _without_labels(names_listed(source.files, "files", context))
    found = find_files([root], written, context)
    names: set[str] = set()
    for name in written:
        if isinstance(entry := found[name], Unreadable):
            context.reject(name, str(entry))
        elif entry.relative in names:
            context.findings.add("file_repeated", name)
        else:
            names.add(entry.relative)
    return root, sorted(names, key=natural), {}


def _without_labels(lines: list[str]) -> list[str]:
    """UCF-101 lists `Archery/1.avi 3`. HMDB's number is a split, and so cannot just be dropped."""
    matches = [found for line in lines if (found := _NUMBERED.fullmatch(line))]
    if not lines or len(matches) < len(lines):
        return lines
    pairs = {(posixpath.dirname(found[1]), found[2]) for found in matches}
    if len(pairs) > len(dict(pairs)):
        raise RecipeError(
            f"a number follows each path, as in {lines[0]!r}. If it is the label, give this file "
            "as labels. If it is a split, list only the paths of one split",
            ["source", "files"],
        )
    return [found[1] for found in matches]
