"""Finds the segmentations among the masks of `volumes` and `pairs`, and the scan of each."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from packer import text
from packer.errors import RecipeError
from packer.files.locators import locate
from packer.formats import segments
from packer.formats.interface import Header
from packer.recipe.keys import Pairs, Volumes
from packer.sources.context import SourceContext
from packer.sources.labels.other_splits import training_paths
from packer.sources.paths.listing import recorded
from packer.sources.paths.pattern import Match, Pattern, is_pattern
from packer.sources.pictures import members
from packer.sources.pictures.pair_matching import Matcher
from packer.sources.pictures.segment_classes import SegmentClasses, check
from packer.sources.pictures.slices import looks_like_picture
from packer.sources.segmented import Segmented
from packer.sources.source import SourcePicture
from reader.errors import PackError

_Pictures = list[tuple[Match, SourcePicture]]


class Scan(NamedTuple):
    """What a segmentation can be drawn on."""

    name: str
    stem: str
    series: str  # see `Header.series`


class Drawn(NamedTuple):
    match: Match
    file: Segmented


class _Damaged(NamedTuple):
    """A file that may have been a segmentation."""

    match: Match
    name: str
    series: set[str]  # those that it still names


def without_undrawn(
    scans: Sequence[Scan], drawn: Collection[int], context: SourceContext
) -> list[int]:
    """The numbers of the scans, but of a case with several, only those that were drawn on."""
    stems = {scans[number].stem for number in drawn}
    left = {n for n, scan in enumerate(scans) if scan.stem in stems and n not in drawn}
    for number in sorted(left):
        context.findings.add("scan_unsegmented", scans[number].name)
    return [number for number in range(len(scans)) if number not in left]


@dataclass
class Segmentations:
    """Those of one member, or of one of its patterns."""

    files: list[Drawn] = field(default_factory=list)
    damaged: list[_Damaged] = field(default_factory=list)
    chosen: set[str] = field(default_factory=set)  # the files that must have a scan

    def of_scans(
        self, scans: Sequence[Scan], matcher: Matcher, context: SourceContext
    ) -> dict[int, list[Drawn]]:
        """By the number of their scan: the one with their name, or the one that they refer to.

        A scan gets none if one of its files cannot be used, since its mask would lack a class.
        """
        by_stem, by_series = defaultdict(list), defaultdict(list)
        for number, scan in enumerate(scans):
            by_stem[scan.stem].append(number)
            by_series[scan.series].append(number)

        def fitting(match: Match, series: Collection[str]) -> list[int]:
            named = by_stem.get(matcher.stem(match)) or by_stem.get(matcher.folder(match), [])
            referred = sorted({number for uid in series for number in by_series[uid]})
            return [number for number in named if number in referred] or referred or named

        found, spoilt, untold = defaultdict(list), set[int](), []
        for one in self.files:
            numbers = fitting(one.match, one.file.segmentation.series)
            if len(numbers) == 1:
                found[numbers[0]].append(one)
            elif one.match.name in self.chosen:
                which = f"any of {len(numbers)} scans" if numbers else "no scan"
                problem = f"by its name and by the series that it refers to, it belongs to {which}"
                context.reject(one.file.name, f'{problem}; use patterns such as "{{case}}/seg.dcm"')
                spoilt.update(numbers)
        for match, name, series in self.damaged:
            spoilt.update(numbers := fitting(match, series))
            if not (numbers or series):
                untold.append(name)
        # With one file for each case, such a file is that of a scan which now has none.
        if len(untold) > len(scans) - len(found) or any(files[1:] for files in found.values()):
            for name in untold:
                context.findings.add("segments_lost", name)
        for number in sorted(spoilt):
            for one in found.pop(number, ()):
                context.reject(one.file.name, "another file of its case cannot be used")
        return dict(sorted(found.items()))


def split(
    listed: members.Files, member_of: Mapping[str, str], source: Pairs | Volumes, root: Path,
    context: SourceContext,
) -> tuple[members.Files, dict[str, Segmentations], dict[int, str]]:  # fmt: skip
    """The source's chosen files without the masks' segmentations; those; and their classes.

    `listed` has what each pattern matches, and `member_of` each pattern's member.
    """
    every = members.disjoint(listed)
    files, found = members.chosen(every, source, root, context), {}
    pictures: dict[str, _Pictures] = {}
    for name, member in member_of.items():
        keys = context.field_keys(member)
        if keys.may_be_mistaken and files[name] and all(_is_seg(root, m) for m in files[name]):
            problem = f"its files are DICOM SEG; add `fields: {{{member}: {{kind: mask}}}}`"
            raise RecipeError(problem, ["source", "members", member])
        if keys.specific.kind != "mask":
            continue
        context.remember_headers()
        if files[name] and not _among(files[name], member, root, context):
            continue
        # All count for the classes, so that each part of a data set has the same indices.
        if among := _among(every[name], member, root, context):
            pictures[name] = among
            found[name] = Segmentations(chosen={match.name for match in files[name]})
            files[name] = _others(files[name], member, root, found[name], context)
    if not found:
        return files, found, {}
    # A mask's pattern may also fit some slices of the scan, which must not lose them.
    masks = {name: files[name] + [match for match, _ in pictures[name]] for name in found}
    files = members.chosen(members.disjoint(listed | masks), source, root, context) | {
        name: files[name] for name in found
    }
    labelled = any("label" in match.parts for matches in every.values() for match in matches[:1])
    fields = list(dict.fromkeys(member_of[name] for name in found))
    others = (keys for name, keys in context.recipe.fields.items() if name not in fields)
    labelled = labelled or any(keys.classes or keys.colors for keys in others)
    classes = SegmentClasses(source, labelled, context)
    for member in fields:
        names = [name for name in found if member_of[name] == member]
        unique = {file.name: file for name in names for _, file in pictures[name]}
        mixed = any(files[name] for name in member_of if member_of[name] == member)
        training = _of_training(source, member, root, context)
        numbered = classes.numbered(member, list(unique.values()), mixed, training)
        by_name = {file.name: file for file in numbered}
        for name in names:
            found[name].files = [Drawn(match, by_name[file.name]) for match, file in pictures[name]]
            for match, file in found[name].files:
                if match.name in found[name].chosen:
                    check(file, member, context)
    return files, found, classes.classes


def _is_seg(root: Path, match: Match) -> bool:
    if looks_like_picture(match.name) and not match.name.lower().endswith((".dcm", ".dicom")):
        return False  # to open it may mean to inflate a whole tar
    start = segments.start_of(locate(root, match.name))
    return segments.is_marked(start) and not start.startswith(b"NRRD")


def _among(matches: Sequence[Match], member: str, root: Path, context: SourceContext) -> _Pictures:
    names = members.names_of(matches, root)
    headers = context.headers([locate(root, name) for name in names], member, volumes=True)
    return [
        (match, SourcePicture(locate(root, name), recorded(name), header))
        for match, name, header in zip(matches, names, headers, strict=True)
        if isinstance(header, Header) and header.segmentation
    ]


def _others(
    matches: Sequence[Match], member: str, root: Path, found: Segmentations, context: SourceContext
) -> list[Match]:
    """The plain label volumes. DICOM slices beside a SEG are those of its scan."""
    names, plain = members.names_of(matches, root), []
    headers = context.headers([locate(root, name) for name in names], member, volumes=True)
    for match, name, header in zip(matches, names, headers, strict=True):
        if isinstance(header, Header):
            if not header.segmentation and header.format != "dicom":
                plain.append(match)
        elif (
            header.picture
            or name.lower().endswith(".seg.nrrd")
            or (looks_like_picture(name) and not header.known_stray)
        ):
            context.reject(recorded(name), header.reason)
            series = segments.series_in(locate(root, name))
            found.damaged.append(_Damaged(match, recorded(name), series))
    return plain


def _of_training(
    source: Pairs | Volumes, member: str, root: Path, context: SourceContext
) -> list[SourcePicture]:
    """The segmentations in train/, if the member's lie in a folder such as val/."""
    written = text.as_list(source.members[member])[0].replace("\\", "/").removeprefix("./")
    fixed = Pattern(written, ()).prefix if is_pattern(written) else written
    rest = written.removeprefix(fixed).rstrip("/") or "**"
    for folder in () if context.like else training_paths(root / fixed):
        for pattern in (rest, f"{rest}/*"):
            with suppress(PackError):
                matches = Pattern(pattern, ()).matches(folder)
                return [file for _, file in _among(matches, member, folder, context.aside())]
    return []
