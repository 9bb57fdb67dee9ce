"""The `volumes` source: a sample is a case, with a volume for each member, all on one grid."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from packer import text
from packer.errors import RecipeError, Unreadable
from packer.files.locators import locate
from packer.finding_codes import CODES
from packer.findings import Findings, Note
from packer.formats.interface import Header
from packer.recipe.keys import Volumes
from packer.sources.context import SourceContext
from packer.sources.paths.listing import recorded
from packer.sources.paths.pattern import Match, Pattern, is_pattern
from packer.sources.pictures import cases, members, segment_files, segment_grids
from packer.sources.pictures.pair_matching import Half, Matcher
from packer.sources.pictures.segment_files import Scan, Segmentations
from packer.sources.pictures.slices import VOLUME_EXTENSIONS, ListedPicture, looks_like_picture
from packer.sources.pictures.stacks import stack_of
from packer.sources.segmented import Segmented
from packer.sources.source import Source, SourcePicture
from packer.sources.volume import Stack, Volume
from reader.format.manifest import VOLUME_GEOMETRY

_LOOKED_AT = 4  # files, to tell whether a pattern names them or folders beside them


@dataclass
class _Scan(Half):
    """A file, or the DICOM files of a folder. `item` is its first slice, under the scan's name.

    Or the segmentations of a case, which are then its `slices`.
    """

    slices: Sequence[SourcePicture]
    problem: str = ""


def read(source: Volumes, context: SourceContext) -> Source:
    root = context.folder(source.root, "root")
    member_of, files = {}, {}  # by pattern, of which a member may have several
    for member, given in source.members.items():
        for number, written in enumerate(text.as_list(given)):
            name = member if isinstance(given, str) else f"{member}[{number}]"
            member_of[name], files[name] = member, _files(root, member, written, context)
    files, drawn, segments = segment_files.split(files, member_of, source, root, context)
    scans = {
        name: _scans(root, member_of[name], matches, context) for name, matches in files.items()
    }
    parts = [[scan.match for scan in listed] for listed in scans.values()]
    parts += [[one.match for one in found.files] for found in drawn.values()]
    matcher = Matcher(
        members.shared_parts([match] for listed in parts for match in listed), context
    )
    if drawn:
        scans = _with_segmentations(scans, drawn, matcher, context)
    keyed = {name: matcher.by_stem(listed) for name, listed in scans.items()}
    keys = members.complete(keyed, files, matcher, "name", root, context)
    found: dict[str, dict[str, list[Stack]]] = {}
    for key in keys:
        findings, case = Findings(), {name: by_key[key] for name, by_key in keyed.items()}
        room = len(found) != context.recipe.limit
        if room and (stacks := _stacks(case, member_of, findings.about(0), context)):
            context.findings.merge(findings, [len(found)])
            found[key] = stacks
    named = {m: keyed[name] for name, m in reversed(member_of.items())}  # by its first pattern
    named = {member: named[member] for member in source.members}
    fields, records, classes = members.described(source, named, keys, context)
    records = [record for record in records if record["key"] in found]
    if not records:
        return Source({}, fields, records)
    if taken := fields.keys() & VOLUME_GEOMETRY.keys():
        raise RecipeError(f"{min(taken)} is taken; name that part otherwise", ["source", "members"])
    firsts = [next(iter(stacks.values()))[0] for stacks in found.values()]
    grids = cases.stored_grids(firsts, context)
    volumes: dict[str, list[SourcePicture]] = {member: [] for member in source.members}
    for record, stacks, first, grid in zip(records, found.values(), firsts, grids, strict=True):
        for member, of_member in volumes.items():
            own = (of_name for name, of_name in stacks.items() if member_of[name] == member)
            of_member.append(Volume.of([stack for of_name in own for stack in of_name], grid))
        record["affine"], record["original_affine"] = grid.affine, first.grid.affine
        record["original_size"] = np.array(first.grid.size, np.int64)
    return Source(volumes, fields | VOLUME_GEOMETRY, records, classes=classes or segments)


def _files(root: Path, member: str, written: str, context: SourceContext) -> list[Match]:
    """A pattern may name folders, each of which holds one scan."""
    files, failure = [], None
    try:
        files = members.files_of(root, member, written, context)
    except RecipeError as error:
        failure = error
    names = (file.name.lower() for file in files)
    scans = any(looks_like_picture(name) or name.endswith(VOLUME_EXTENSIONS) for name in names)
    if is_pattern(written) and not scans:  # DICOM files may have no extension
        some = [locate(root, file.name) for file in files[:_LOOKED_AT]]
        scans = any(isinstance(one, Header) for one in context.headers(some, member, volumes=True))
    if is_pattern(written) and not scans:
        with suppress(RecipeError):
            inner = Pattern(written.rstrip("/\\") + "/*", ()).matches(root)
            return [replace(file, wild=file.in_folder) for file in inner]
    if failure:
        raise failure
    return files


def _scans(root: Path, member: str, files: list[Match], context: SourceContext) -> list[_Scan]:
    items = members.pictures_of(root, member, files, context, volumes=True)
    groups = defaultdict(list)
    for item in items:
        header, name = item.picture.header, item.picture.name
        in_series = header.series and header.frames == 1
        groups[(posixpath.dirname(name) or ".") if in_series else name].append(item)
    rejected = set(context.rejected.values())
    names = map(recorded, members.names_of(files, root))
    damaged = {posixpath.dirname(name) or "." for name in names if name in rejected}
    scans = []
    for name, group in groups.items():
        first, match, problem = group[0], files[group[0].file_number], ""
        if name != first.picture.name:
            of_slices = [files[item.file_number].parts.items() for item in group]
            parts = dict(part for part in of_slices[0] if all(part in other for other in of_slices))
            match = replace(match, parts=parts, wild=match.in_folder)
            if (count := len({item.series for item in group})) > 1:
                problem = f"it holds {count} DICOM series; give each a folder of its own"
            elif name in damaged:
                problem = "one of its slices cannot be used"
        shown = SourcePicture(first.picture.content, name, first.picture.header)
        slices = [item.picture for item in group]
        scans.append(_Scan(ListedPicture(first.file_number, shown), match, slices, problem))
    return scans


def _with_segmentations(
    scans: dict[str, list[_Scan]], drawn: Mapping[str, Segmentations], matcher: Matcher,
    context: SourceContext,
) -> dict[str, list[_Scan]]:  # fmt: skip
    """All the segmentations of a case are one scan of their member, with that case's key."""
    model = next((name for name in scans if name not in drawn), None)
    if model:
        matches = [scan.match for scan in scans[model]]
        pictures = [scan.item.picture for scan in scans[model]]
    else:
        firsts = {matcher.stem(one.match): one for one in next(iter(drawn.values())).files}
        matches = [one.match for one in firsts.values()]
        pictures = [one.file for one in firsts.values()]
    targets = [
        Scan(picture.name, matcher.stem(match), picture.header.series)
        for match, picture in zip(matches, pictures, strict=True)
    ]
    result, used = dict(scans), set[int]()
    for name, found in drawn.items():
        for number, of_case in found.of_scans(targets, matcher, context).items():
            match, first = matcher.as_partner(of_case[0].match, matches[number]), of_case[0].file
            result[name].append(
                _Scan(ListedPicture(0, first), match, [one.file for one in of_case])
            )
            used.add(number)
    if model:
        kept = segment_files.without_undrawn(targets, used, context)
        result[model] = [scans[model][number] for number in kept]
        return {model: result[model]} | result  # first, since its grid is the case's
    return result


def _stacks(
    case: Mapping[str, _Scan], member_of: Mapping[str, str], note: Note, context: SourceContext
) -> dict[str, list[Stack]] | None:
    """One for each pattern, or for each of its segmentations."""
    stacks: dict[str, list[Stack]] = defaultdict(list)
    first = None
    for name, scan in case.items():
        mask = context.field_keys(member_of[name]).specific.kind == "mask"
        shown = scan.item.picture
        several = isinstance(shown, Segmented)
        try:
            if scan.problem:
                raise Unreadable(scan.problem)
            for shown in scan.slices if several else [scan.item.picture]:
                if isinstance(shown, Segmented):
                    stack = segment_grids.stack_on(shown, first, note)
                else:
                    stack = stack_of(shown.name, scan.slices, note)
                stacks[name].append(cases.beside(stack, first, mask, note) if first else stack)
                first = first or stack
        except Unreadable as error:
            reason, mosaic = str(error), CODES["dicom_mosaic"]
            if size := dict(scan.slices[0].header.doubts).get("dicom_mosaic"):
                reason = f"{mosaic.found} are not read ({size}). {mosaic.remedies[0]}"
            context.reject(shown.name, reason)
            return None
    return stacks
