"""Gives each picture of `pairs` its slice of the segmentations."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from packer.errors import Unreadable
from packer.sources.context import SourceContext
from packer.sources.pictures import segment_grids
from packer.sources.pictures.pair_matching import Half, Keyed, Matcher, Members
from packer.sources.pictures.segment_files import Drawn, Scan, Segmentations, without_undrawn
from packer.sources.pictures.slices import ListedPicture
from packer.sources.segmented import MaskSlice, Part


def keyed(
    members: Members, drawn: Mapping[str, Segmentations], how: str, model: str, matcher: Matcher,
    context: SourceContext,
) -> Keyed:  # fmt: skip
    """As `Matcher.keyed`. `members` lacks the segmentations, which are `drawn`."""
    if model in drawn or not any(half.item.picture.header.planes for half in members[model]):
        own = {name: _own_slices(found, context) for name, found in drawn.items()}
        return matcher.keyed({n: members[n] + own.get(n, []) for n in members}, how, model)
    by_series = defaultdict(list)
    for half in members[model]:
        by_series[half.item.series or half.item.picture.name].append(half)
    slices = list(by_series.values())
    scans = [_scan(name, halves, matcher) for name, halves in by_series.items()]
    of_scans = {
        name: _in_order(found, len(scans), how) or found.of_scans(scans, matcher, context)
        for name, found in drawn.items()
    }
    kept = without_undrawn(scans, set().union(*of_scans.values()), context)
    members = members | {model: [half for number in kept for half in slices[number]]}
    plain = {name: halves for name, halves in members.items() if halves or name not in drawn}
    if how == "name" and matcher.names_repeat(members[model]):
        how = "slice_position"
    matched = matcher.keyed(plain, how, model)
    result = {name: matched.get(name, {}) for name in members}
    keys = {id(half.item): key for key, half in result[model].items()}
    for name, found in of_scans.items():
        masks = {
            keys[id(half.item)]: mask
            for number, files in found.items()
            for half, mask in _on_scan(files, slices[number], matcher, context)
            if id(half.item) in keys
        }
        for key in masks.keys() & result[name].keys():
            both = f"{result[name][key].item.picture.name} is the mask of its scan too"
            context.reject(masks.pop(key).item.picture.name, both)
        result[name] = {**result[name], **masks}
    return result


def _scan(name: str, halves: Sequence[Half], matcher: Matcher) -> Scan:
    first = halves[0]
    one_file = first.item.file_number == halves[-1].item.file_number
    stem = matcher.stem(first.match) if one_file else matcher.folder(first.match)
    return Scan(name, stem, first.item.picture.header.series)


def _in_order(found: Segmentations, scans: int, how: str) -> dict[int, list[Drawn]]:
    """Under `match: sorted`, one file for each scan, unless the files name their scans."""
    files = [one for one in found.files if one.match.name in found.chosen]
    named = any(one.file.segmentation.series for one in files)
    if how != "sorted" or named or found.damaged or len(files) != scans:
        return {}
    return {number: [one] for number, one in enumerate(files)}


def _on_scan(
    files: Sequence[Drawn], halves: Sequence[Half], matcher: Matcher, context: SourceContext
) -> list[tuple[Half, Half]]:
    """Each slice of a scan, with its mask."""
    try:
        masks = segment_grids.mask_slices(
            [one.file for one in files],
            [half.item.picture for half in halves],
            context.findings.about(-1),
        )
    except Unreadable as error:
        context.reject(files[0].file.name, str(error))
        return []
    return [
        (
            half,
            Half(half.item._replace(picture=mask), matcher.as_partner(files[0].match, half.match)),
        )
        for half, mask in zip(halves, masks, strict=True)
    ]


def _own_slices(found: Segmentations, context: SourceContext) -> list[Half]:
    """Beside pictures with no position, a segmentation's slices are matched as any volume's are."""
    halves = []
    for number, (match, file) in enumerate(found.files):
        if match.name not in found.chosen:
            continue
        if file.header.format == "dicom" and file.header.frames > 1:
            problem = "its frames go by their position, and the pictures have none"
            context.reject(file.name, f"{problem}; pair it with its DICOM series")
            continue
        for frame in range(file.header.frames):
            mask = MaskSlice.of(replace(file, frame=frame), [Part(file, (frame,), np.eye(4))])
            halves.append(Half(ListedPicture(-1 - number, mask, file.name, frame), match))
    return halves
