"""The `pairs` source: two or more pictures a sample, matched by name, position or order."""

import os
import posixpath
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from packer.errors import RecipeError
from packer.recipe.keys import Pairs
from packer.sources.context import SourceContext
from packer.sources.labels import LABEL, labels_of
from packer.sources.listing import recorded, stem_of, walk
from packer.sources.pattern import Match, Pattern, is_pattern
from packer.sources.slices import SAME_PLACE_MM, ListedPicture, pictures_in_order
from packer.sources.source import INTEGER, TEXT, Source
from reader.errors import PackError
from reader.format.manifest import Field


@dataclass
class _MemberPicture:
    """One member's picture."""

    item: ListedPicture
    match: Match

    def stem(self, shared: list[str]) -> str:
        """What the files of one sample have in common."""
        if shared:
            return "/".join(self.match.parts[name] for name in shared)
        return posixpath.normpath("/".join(filter(None, self.match.wild)) or ".")

    def name_key(self, shared: list[str]) -> str:
        header = self.item.picture.header
        volume = header.frames > 1 or header.format == "nifti"
        return posixpath.normpath(self.stem(shared) + f"/{self.item.slice}" * volume)

    def scan(self, shared: list[str]) -> str:
        """What the scans of one patient have in common."""
        if self.item.picture.header.frames > 1:
            return self.stem(shared)
        return posixpath.normpath("/".join(filter(None, self.match.in_folder)) or ".")


def read(source: Pairs, context: SourceContext) -> Source:
    root = context.origin.existing(source.root, ("source", "root"), folder=True)
    members = {name: _member(root, name, place, context) for name, place in source.members.items()}
    parts = [halves[0].match.parts for halves in members.values() if halves]
    shared = [part for part in (parts[0] if parts else ()) if all(part in own for own in parts)]
    keyed = _KEYS[source.match](members, shared, context)
    common = set.intersection(*map(set, keyed.values()))
    advice = "" if common else '; if names differ, give members patterns such as "{id}-rgb.jpg"'
    for member, halves in keyed.items():
        for key, half in halves.items():
            if missing := [other for other in keyed if key not in keyed[other]]:
                context.reject(
                    half.item.picture.name, f"{member} {key} has no {missing[0]}{advice}"
                )
    first = next(iter(keyed.values()))
    keys = [key for key in first if key in common]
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
        labels, classes = labels_of((record["label"] for record in records), False, context)
        records = [record | {"label": labels[record["label"]]} for record in records]
        fields["label"] = LABEL
    keys, records = keys[: context.recipe.limit], records[: context.recipe.limit]
    for row, key in enumerate(keys):
        if _misaligned([halves[key].item for halves in keyed.values()]):
            context.findings.add("pair_misaligned", row=row)
        small, *others = sorted({halves[key].item.picture.size for halves in keyed.values()})
        if others:
            whole = all(
                size == tuple(side * (size[0] // small[0]) for side in small) for size in others
            )
            sizes = " and ".join(f"{height}x{width}" for height, width in [small, *others])
            context.findings.add("pair_scaled" if whole else "pair_unequal", sizes, row)
    pictures = {
        member: [halves[key].item.picture for key in keys] for member, halves in keyed.items()
    }
    return Source(pictures, fields, records, classes=classes)


def _member(root: Path, member: str, written: str, context: SourceContext) -> list[_MemberPicture]:
    key = ("source", "members", member)
    written = written.replace("\\", "/")
    if is_pattern(written) or os.path.isfile(root / written):
        matches = Pattern(written, key).matches(root)
    else:
        folder = context.origin.existing(str(root / written), key, folder=True)
        matches = []
        for name in walk(folder):
            stem = stem_of(recorded(name))
            matches.append(Match(f"{written}/{name}", {}, [stem], [posixpath.dirname(stem)]))
    names = [Path(os.path.relpath(root / match.name, root)).as_posix() for match in matches]
    return [
        _MemberPicture(item, matches[item.file_number])
        for item in pictures_in_order(root, names, member, context)
    ]


Keyed = dict[str, dict[str, _MemberPicture]]


def _unique(
    keys: list[str], halves: list[_MemberPicture], context: SourceContext
) -> dict[str, _MemberPicture]:
    sharing = defaultdict(list)
    for key, half in zip(keys, halves, strict=True):
        sharing[key].append(half)
    for key, several in sharing.items():
        for half in several if len(several) > 1 else ():
            context.reject(
                half.item.picture.name,
                f"{len(several)} files of one member have the key {key}; name the part that "
                "tells them apart, as in {number}.dcm, or use match: slice_position",
            )
    return {key: several[0] for key, several in sharing.items() if len(several) == 1}


def _by_name(
    members: dict[str, list[_MemberPicture]], shared: list[str], context: SourceContext
) -> Keyed:
    return {
        member: _unique([half.name_key(shared) for half in halves], halves, context)
        for member, halves in members.items()
    }


def _by_position(
    members: dict[str, list[_MemberPicture]], shared: list[str], context: SourceContext
) -> Keyed:
    places = defaultdict(list)
    for half in next(iter(members.values())):
        places[half.scan(shared)].append(half.item.position or 0.0)
    known = {scan: np.array(positions) for scan, positions in places.items()}

    def key_of(half: _MemberPicture) -> str:
        position, scan = half.item.position, half.scan(shared)
        if position is None:
            problem = f"{half.item.picture.name} has no slice position; use match: name"
            raise RecipeError(problem, ["source", "match"])
        if scan in known:  # take the first member's spelling of a position that is as good as equal
            nearest = known[scan][np.abs(known[scan] - position).argmin()]
            position = nearest if abs(nearest - position) <= SAME_PLACE_MM else position
        return posixpath.normpath(f"{scan}/{position:.2f}")

    return {m: _unique(list(map(key_of, halves)), halves, context) for m, halves in members.items()}


def _by_order(
    members: dict[str, list[_MemberPicture]], shared: list[str], context: SourceContext
) -> Keyed:
    counts = {member: len(halves) for member, halves in members.items()}
    if len(set(counts.values())) > 1 or context.rejected:
        stems = [{half.name_key(shared) for half in halves} for halves in members.values()]
        lone = sorted(set.union(*stems) - set.intersection(*stems))
        raise PackError(
            f"match: sorted needs equally many usable files in each member, but there are {counts}"
            f" ({'; '.join([*context.rejected, *lone][:10])}); one gap would shift every later pair"
        )
    return {m: {str(i): half for i, half in enumerate(halves)} for m, halves in members.items()}


_KEYS = {"name": _by_name, "slice_position": _by_position, "sorted": _by_order}


def _record(key: str, halves: dict[str, _MemberPicture]) -> dict[str, Any]:
    first = next(iter(halves.values())).item
    record: dict[str, Any] = {"key": key, "series": first.series or "", "slice": first.slice}
    for member, half in reversed(halves.items()):
        record |= half.match.parts | {f"{member}_path": half.item.picture.name}
    return record


def _misaligned(items: list[ListedPicture]) -> bool:
    positions = [item.position for item in items if item.position is not None]
    affines = {item.picture.header.affine for item in items} - {()}
    return len(affines) > 1 or bool(positions and max(positions) - min(positions) > SAME_PLACE_MM)
