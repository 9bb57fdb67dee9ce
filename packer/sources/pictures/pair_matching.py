"""Gives each picture of a pair's members the key that it shares with its partners."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TypeVar

from packer.errors import RecipeError
from packer.formats.interface import VOLUME_FORMATS
from packer.recipe.keys import Volumes
from packer.sources.context import SourceContext
from packer.sources.paths.pattern import Match
from packer.sources.pictures import alignment
from packer.sources.pictures.slices import ListedPicture, same_place
from reader.errors import PackError


@dataclass
class Half:
    """One member's picture."""

    item: ListedPicture
    match: Match


Members = dict[str, list[Half]]
Keyed = Mapping[str, Mapping[str, Half]]
H = TypeVar("H", bound=Half)


class Matcher:
    """`shared` are the pattern parts that all members have."""

    def __init__(self, shared: list[str], context: SourceContext) -> None:
        self._shared, self._context = shared, context
        self._flat = False  # the model's pictures are no slices, though 3D Slicer saves them so

    def keyed(self, members: Members, how: str, model: str) -> Keyed:
        """Volumes are first cut into slices as the scans of the member `model` are."""
        scans = self._scans(members[model])
        self._flat = not any(half.item.picture.header.frames for half in members[model])
        members = {
            name: halves if name == model else self._conformed(halves, scans)
            for name, halves in members.items()
        }
        if how == "sorted":
            return self._by_order(members)
        key_of = self._name_key if how == "name" else self._position_key(members)
        return {name: self._unique(halves, key_of) for name, halves in members.items()}

    def by_stem(self, halves: list[H]) -> dict[str, H]:
        return self._unique(halves, lambda half: self.stem(half.match))

    def stem(self, match: Match) -> str:
        """What the files of one sample have in common."""
        if self._shared:
            return "/".join(match.parts[name] for name in self._shared)
        return posixpath.normpath("/".join(filter(None, match.wild)) or ".")

    def folder(self, match: Match) -> str:
        """What the files of one folder have in common."""
        if self._shared:
            return self.stem(match)
        return posixpath.normpath("/".join(filter(None, match.in_folder)) or ".")

    def as_partner(self, match: Match, other: Match) -> Match:
        """With the other's stem."""
        parts = match.parts | {name: other.parts[name] for name in self._shared}
        return replace(match, parts=parts, wild=other.wild)

    def names_repeat(self, halves: list[Half]) -> bool:
        return len(set(map(self._name_key, halves))) < len(halves)

    def _name_key(self, half: Half) -> str:
        header = half.item.picture.header
        whole = header.format in VOLUME_FORMATS and not (header.segmentation and self._flat)
        volume = header.frames > (0 if whole else 1)
        return posixpath.normpath(self.stem(half.match) + f"/{half.item.slice}" * volume)

    def _scan(self, half: Half) -> str:
        """What the scans of one patient have in common."""
        if half.item.picture.header.frames > 1:
            return self.stem(half.match)
        return posixpath.normpath("/".join(filter(None, half.match.in_folder)) or ".")

    def _scans(self, halves: list[Half]) -> dict[str, list[ListedPicture]]:
        scans = defaultdict(list)
        for half in halves:
            if half.item.position is not None:
                scans[self._scan(half)].append(half.item)
        return dict(scans)

    def _conformed(self, halves: list[Half], scans: dict[str, list[ListedPicture]]) -> list[Half]:
        result = []
        for _, group in groupby(halves, lambda half: half.item.file_number):
            slices = list(group)
            if len(slices) > 1 and (models := scans.get(self._scan(slices[0]))):
                items = alignment.conformed([half.item for half in slices], models)
                slices = [replace(slices[0], item=item) for item in items]
            result += slices
        return result

    def _position_key(self, members: Members) -> Callable[[Half], str]:
        scans = {
            scan: alignment.ParallelSlices(items)
            for scan, items in self._scans(next(iter(members.values()))).items()
        }

        def key_of(half: Half) -> str:
            position, scan = half.item.position, self._scan(half)
            if position is None:
                problem = f"{half.item.picture.name} has no slice position; use match: name"
                raise RecipeError(problem, ["source", "match"])
            tolerance, apart = same_place(half.item.picture), ""
            if scan in scans:  # a position that is as good as equal is spelt as the first member's
                nearest, distance = scans[scan].nearest(half.item)
                if distance <= tolerance:
                    position, tolerance = nearest.position or 0.0, same_place(nearest.picture)
                else:
                    apart = f" ({distance:.2g} mm from the nearest slice)"
            digits = 2 if tolerance > 0.01 else 5
            return posixpath.normpath(f"{scan}/{position:.{digits}f}") + apart

        return key_of

    def _unique(self, halves: list[H], key_of: Callable[[Half], str]) -> dict[str, H]:
        sharing = defaultdict(list)
        for half in halves:
            sharing[key_of(half)].append(half)
        for key, several in sharing.items():
            for half in several if len(several) > 1 else ():
                advice = "name the part that tells them apart in all members, as in {number}.png"
                if isinstance(self._context.recipe.source, Volumes):
                    advice = (
                        'for channels, list a pattern each: ["{case}_0000.nii", "{case}_0001.nii"]'
                    )
                elif half.item.position is not None and key_of == self._name_key:
                    advice = "use match: slice_position"
                problem = f"{len(several)} files of one member have the key {key}"
                self._context.reject(half.item.picture.name, f"{problem}; {advice}")
        return {key: several[0] for key, several in sharing.items() if len(several) == 1}

    def _by_order(self, members: Members) -> Keyed:
        counts = {member: len(halves) for member, halves in members.items()}
        names = [list(map(self._name_key, halves)) for halves in members.values()]
        common = set.intersection(*map(set, names))
        if len(set(counts.values())) > 1 or self._context.rejected:
            lone = sorted({name for listed in names for name in listed} - common)
            raise PackError(
                "match: sorted needs equally many usable files in each member, but there are "
                f"{counts} ({'; '.join([*self._context.rejected, *lone][:10])}); one gap would "
                "shift every later pair"
            )
        rows = [set(row) for row in zip(*names, strict=True)]
        if any(len(row) == 1 for row in rows):  # the members name their files alike
            for row, halves in zip(rows, zip(*members.values(), strict=True), strict=True):
                placed = all(half.item.picture.header.planes for half in halves)  # which decides
                if len(row) > 1 and row & common and not placed:
                    self._context.findings.add("pair_shifted", " with ".join(sorted(row)))
        return {m: {str(i): half for i, half in enumerate(listed)} for m, listed in members.items()}
