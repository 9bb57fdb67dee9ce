"""The `pairs` source: two or more pictures a sample, matched by name, position or order."""

import os
import posixpath
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import UNSET

from packer.errors import RecipeError, Unreadable
from packer.files.locators import locate
from packer.files.tree import is_file, is_folder
from packer.findings import Note
from packer.recipe.keys import FieldSettings, Pairs
from packer.sources.context import SourceContext
from packer.sources.labels import folder_labels
from packer.sources.paths.finder import find_files
from packer.sources.paths.listing import recorded, stem_of, walk
from packer.sources.paths.lists import names_listed
from packer.sources.paths.pattern import Match, Pattern, is_pattern
from packer.sources.pictures import alignment
from packer.sources.pictures.pair_matching import Half, Keyed, Matcher
from packer.sources.pictures.probing import ProbeFailure
from packer.sources.pictures.slices import ListedPicture, pictures_in_order, same_place
from packer.sources.source import INTEGER, TEXT, Picture, Source
from reader.format.manifest import Field
from reader.format.pairs import covered_size


def read(source: Pairs, context: SourceContext) -> Source:
    root = context.origin.existing(source.root, ("source", "root"), folder=True)
    files = {name: _files(root, name, place, context) for name, place in source.members.items()}
    files = _disjoint(files)
    parts = [own[0].parts for own in files.values() if own]
    shared = [part for part in (parts[0] if parts else ()) if all(part in own for own in parts)]
    kinds = {name: context.recipe.fields.get(name, FieldSettings()).kind for name in files}
    model = min(files, key=lambda name: kinds[name] != "image")
    matcher = Matcher(shared, context)
    if source.files is not UNSET:
        files = _chosen(
            files, names_listed(source.files, ("source", "files"), context), matcher, root, context
        )
    members = {name: _halves(root, name, own, context) for name, own in files.items()}
    keyed = matcher.keyed(members, source.match, model)
    _reject_lone(keyed, files, matcher, source.match, root, context)
    first = next(iter(keyed.values()))
    keys = [key for key in first if all(key in halves for halves in keyed.values())]
    records = [_record(key, {m: keyed[m][key] for m in keyed}) for key in keys]

    fields: dict[str, Field] = {f"{member}_path": TEXT for member in members} | {"key": TEXT}
    named = list(dict.fromkeys(part for own in parts for part in own))
    if taken := set(named) & (fields.keys() | members.keys()):
        raise RecipeError(f"{min(taken)} is taken; name that part otherwise", ["source", "members"])
    if any(first[key].item.series for key in keys):
        fields |= {"series": TEXT, "slice": INTEGER}
    fields |= dict.fromkeys(named, TEXT)
    classes: dict[int, str] = {}
    if "label" in named:
        labels = folder_labels.of_names(source, (record["label"] for record in records), context)
        records = [record | {"label": labels.values[record["label"]]} for record in records]
        fields["label"], classes = labels.field, labels.classes
    keys, records = keys[: context.recipe.limit], records[: context.recipe.limit]
    pictures: dict[str, list[Picture]] = {member: [] for member in members}
    for row, key in enumerate(keys):
        note = context.findings.about(row)
        for member, halves in keyed.items():
            picture = _aligned(halves[key].item, keyed[model][key].item, note)
            if picture.orientation != halves[key].item.picture.orientation:
                context.corrections.add("scans_aligned")
            pictures[member].append(picture)
        _check_sizes({own[-1].size for own in pictures.values()}, note)
    return Source(pictures, fields, records, classes=classes)


def _files(root: Path, member: str, written: str, context: SourceContext) -> list[Match]:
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


def _disjoint(files: dict[str, list[Match]]) -> dict[str, list[Match]]:
    """a_mask.png fits {name}.png too, but belongs to the member with the narrower pattern."""
    names = {member: {file.name for file in own} for member, own in files.items()}
    kept = {}
    for member, own in files.items():
        taken = set().union(*(other for other in names.values() if other < names[member]))
        kept[member] = [file for file in own if file.name not in taken]
    return kept


def _chosen(
    files: dict[str, list[Match]], listed: list[str], matcher: Matcher, root: Path,
    context: SourceContext,
) -> dict[str, list[Match]]:  # fmt: skip
    """Each member's files for the listed keys, folders of keys, or paths of the first member."""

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
    return {m: [f for f in own if wanted.intersection(names(f))] for m, own in files.items()}


def _halves(root: Path, member: str, files: list[Match], context: SourceContext) -> list[Half]:
    names = [Path(os.path.relpath(root / match.name, root)).as_posix() for match in files]
    items = pictures_in_order(root, names, member, context)
    if not items:  # so its files are no strays, and each is to say what is wrong with it
        pictures_in_order(root, names, member, context, listed=True)
    return [Half(item, files[item.file_number]) for item in items]


def _reject_lone(
    keyed: Keyed, files: dict[str, list[Match]], matcher: Matcher, how: str, root: Path,
    context: SourceContext,
) -> None:  # fmt: skip
    common = set.intersection(*map(set, keyed.values()))
    advice = "" if common else '; if names differ, give members patterns such as "{id}-rgb.jpg"'
    if how == "slice_position":
        advice = "; if one has a default affine and the slices are in order, use match: sorted"
    elif not common and any(h.item.series for own in keyed.values() for h in own.values()):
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


def _record(key: str, halves: dict[str, Half]) -> dict[str, Any]:
    first = next(iter(halves.values())).item
    record: dict[str, Any] = {"key": key, "series": first.series or "", "slice": first.slice}
    for member, half in reversed(halves.items()):
        record |= half.match.parts | {f"{member}_path": half.item.picture.name}
    return record


def _aligned(item: ListedPicture, model: ListedPicture, note: Note) -> Picture:
    """A member's picture, turned to lie on the model's if both say where they lie."""
    picture, planes = item.picture, (item.picture.header.planes, model.picture.header.planes)
    if item is model:
        return picture
    if item.position is not None and model.position is not None:
        distance = alignment.Stack([model]).nearest(item)[1]
        laid = alignment.laid_on(picture, model.picture) if all(planes) else picture
        if distance > same_place(model.picture):
            note("pair_misaligned", f"{picture.name} is {distance:.3g} mm off the slice")
        elif laid is None:
            note("pair_misaligned", f"{picture.name} covers another region")
        picture = laid or picture
    if any(planes) and not all(planes):
        unplaced = model.picture if planes[0] else picture
        if unplaced.header.frames:  # a plain picture was drawn on the slice as it is shown
            note("pair_unplaced", unplaced.name)
    elif not any(planes) and picture.orientation != model.picture.orientation:
        note("pair_turned", f"{model.picture.orientation} and {picture.orientation}")
    return picture


def _check_sizes(sizes: set[tuple[int, int]], note: Note) -> None:
    small, *others = sorted(sizes)
    if others:
        covered = [covered_size(size, small) for size in others]
        whole = all((own == own[0] // small[0] * np.array(small)).all() for own in covered)
        shown = " and ".join(f"{height}x{width}" for height, width in [small, *others])
        note("pair_scaled" if whole else "pair_unequal", shown)
