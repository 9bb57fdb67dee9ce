"""What `pairs` and `volumes` share: each member's files, and the fields that their names give."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from msgspec import UNSET, structs

from packer import text
from packer.errors import RecipeError, Unreadable
from packer.files.locators import locate
from packer.files.tree import is_file, is_folder
from packer.recipe.keys import Pairs, Volumes
from packer.sources.context import SourceContext
from packer.sources.labels import folder_labels
from packer.sources.paths.file_sets import names_listed
from packer.sources.paths.finder import find_files
from packer.sources.paths.listing import files_under, recorded, stem_of, walk
from packer.sources.paths.pattern import Match, Pattern, is_pattern
from packer.sources.pictures.pair_matching import Keyed, Matcher
from packer.sources.pictures.probing import ProbeFailure
from packer.sources.pictures.slices import ListedPicture, pictures_in_order
from packer.sources.source import INTEGER, TEXT
from reader.format.manifest import Field

Files = dict[str, list[Match]]  # by member


def files_of(root: Path, member: str, written: str, context: SourceContext) -> list[Match]:
    key = ("source", "members", member)
    written = written.replace("\\", "/")
    if is_pattern(written) or (is_file(root / written) and not is_folder(root / written)):
        return Pattern(written, key).matches(root)
    folder = context.origin.existing(str(root / written), key, folder=True)
    stems = {name: stem_of(recorded(name)) for name in walk(folder)}
    if not stems:
        raise RecipeError(f"{folder} holds no file", key)
    return [
        Match(f"{written}/{name}", {}, [stem], [posixpath.dirname(stem)])
        for name, stem in stems.items()
    ]


def names_of(files: Sequence[Match], root: Path) -> list[str]:
    return [Path(os.path.relpath(root / match.name, root)).as_posix() for match in files]


def pictures_of(
    root: Path, member: str, files: list[Match], context: SourceContext, volumes: bool = False
) -> list[ListedPicture]:
    names = names_of(files, root)
    items = pictures_in_order(root, names, member, context, volumes=volumes)
    if not items:  # so its files are no strays, and each is to say what is wrong with it
        pictures_in_order(root, names, member, context, listed=True, volumes=volumes)
    return items


def shared_parts(files: Iterable[Sequence[Match]]) -> list[str]:
    """The pattern parts that all members have."""
    parts = [matches[0].parts for matches in files if matches]
    return [part for part in (parts[0] if parts else ()) if all(part in other for other in parts)]


def disjoint(files: Files) -> Files:
    """a_mask.png fits {name}.png too, but belongs to the member with the narrower pattern."""
    names = {member: {file.name for file in matches} for member, matches in files.items()}
    kept = {}
    for member, matches in files.items():
        taken = set().union(*(other for other in names.values() if other < names[member]))
        kept[member] = [file for file in matches if file.name not in taken]
    return kept


def chosen(files: Files, source: Pairs | Volumes, root: Path, context: SourceContext) -> Files:
    """Each member's files for the listed keys, folders of keys, or paths of the first member."""
    if source.files is UNSET:
        return files
    listed = names_listed(source.files, "files", context)
    matcher = Matcher(shared_parts(files.values()), context)

    def names(file: Match) -> list[str]:
        return list(accumulate(matcher.stem(file).split("/"), posixpath.join))

    first = next(iter(files.values()))
    known = {name for file in first for name in names(file)}
    paths = {Path(os.path.abspath(root / file.name)): matcher.stem(file) for file in first}
    folder = Path(os.path.commonpath([path.parent for path in paths]))
    # Some lists go on with labels after the name.
    listed = [
        n if recorded(n) in known or n.split()[0] not in known else n.split()[0] for n in listed
    ]
    wanted = {name for name in map(recorded, listed) if name in known}
    others = [name for name in listed if recorded(name) not in known]
    for name, found in find_files([folder], others, context).items():
        if isinstance(found, Unreadable) or folder / found.relative not in paths:
            context.reject(name, f"{next(iter(files))} has no file of this name")
        else:
            wanted.add(paths[folder / found.relative])
    return {
        m: [f for f in matches if wanted.intersection(names(f))] for m, matches in files.items()
    }


def complete(
    keyed: Keyed, files: Files, matcher: Matcher, how: str, root: Path, context: SourceContext
) -> list[str]:
    """The keys that all members have, in the first one's order. The others are rejected."""
    common = set.intersection(*map(set, keyed.values()))
    advice = "" if common else '; if names differ, give members patterns such as "{id}-rgb.jpg"'
    if how == "slice_position":
        advice = "; if one has a default affine and the slices are in order, use match: sorted"
    elif not common and any(h.item.series for by_key in keyed.values() for h in by_key.values()):
        advice = "; for the slices of scans, use match: slice_position"
    for other, partners in keyed.items():
        used = {half.match.name for half in partners.values()}
        unused = {matcher.stem(file): file.name for file in files[other] if file.name not in used}
        for member, halves in keyed.items() if partners or not context.rejected else ():
            for key, half in ((key, half) for key, half in halves.items() if key not in partners):
                name = unused.get(matcher.stem(half.match))
                (header,) = context.headers([locate(root, name)], other) if name else [None]
                why = f" ({name}: {header.reason})" if isinstance(header, ProbeFailure) else advice
                context.reject(half.item.picture.name, f"{member} {key} has no {other}{why}")
    return [key for key in next(iter(keyed.values())) if key in common]


def described(
    source: Pairs | Volumes, keyed: Keyed, keys: Sequence[str], context: SourceContext
) -> tuple[dict[str, Field], list[dict[str, Any]], dict[int, str]]:
    """The fields without pixels, a record for each key, and the classes."""
    first, records = next(iter(keyed.values())), []
    for key in keys:
        item = first[key].item
        record: dict[str, Any] = {"key": key, "series": item.series or "", "slice": item.slice}
        for member, halves in reversed([*keyed.items()]):
            record |= halves[key].match.parts | {f"{member}_path": halves[key].item.picture.name}
        records.append(record)
    fields: dict[str, Field] = {f"{member}_path": TEXT for member in keyed} | {"key": TEXT}
    parts = (shared_parts([half.match] for half in halves.values()) for halves in keyed.values())
    named = list(dict.fromkeys(part for found in parts for part in found))
    if taken := set(named) & (fields.keys() | keyed.keys()):
        raise RecipeError(f"{min(taken)} is taken; name that part otherwise", ["source", "members"])
    if any(first[key].item.series for key in keys):
        fields |= {"series": TEXT, "slice": INTEGER}
    fields |= dict.fromkeys(named, TEXT)
    if "label" not in named:
        return fields, records, {}
    labels = folder_labels.of_names(source, (record["label"] for record in records), context)
    if labels.ranked and keys:
        _check_other_splits(source, keyed, keys[0], set(labels.values), context)
    records = [record | {"label": labels.values[record["label"]]} for record in records]
    return fields | {"label": labels.field}, records, labels.classes


def _check_other_splits(
    source: Pairs | Volumes, keyed: Keyed, key: str, names: set[str], context: SourceContext
) -> None:
    member = next(name for name, by_key in keyed.items() if "label" in by_key[key].match.parts)
    written, root = text.as_list(source.members[member])[0], context.origin.path(source.root)
    pattern = Pattern(written, ("source", "members", member))
    inner = Pattern(written.rstrip("/\\") + "/*", pattern.key)  # of a folder with a DICOM series

    def in_folder(folder: Path) -> list[Match]:
        found = (pattern.match(name) or inner.match(name) for name in files_under(folder))
        return [*filter(None, found)]

    def in_list(path: Path) -> list[Match]:
        files = {member: in_folder(root / pattern.prefix)}
        listed = structs.replace(source, files=str(path))
        return chosen(files, listed, root, context.aside())[member]

    folder_labels.check_splits_of_paths(
        source, root, pattern, keyed[member][key].match.name, names, in_folder, in_list, context
    )
