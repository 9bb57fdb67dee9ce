"""The names by which segments are matched across files."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from packer import text
from packer.findings import Findings
from packer.formats.interface import Segment, Segmentation
from packer.sources.labels import spelling
from packer.sources.paths.listing import composed
from packer.sources.segmented import BACKGROUND
from packer.sources.source import SourcePicture

_UNNAMED = re.compile(r"(?i)segment[ _]?\d+")  # as editors call a segment that nobody has named

Names = list[list[str]]  # for each file, a name for each of its segments


def segmentation_of(file: SourcePicture) -> Segmentation:
    assert file.header.segmentation
    return file.header.segmentation


def as_written(file: SourcePicture) -> list[str]:
    return list(map(_name, segmentation_of(file).segments))


def _name(segment: Segment) -> str:
    return text.printable(composed(segment.name))


def _named(file: SourcePicture) -> list[Segment]:
    return [one for one in segmentation_of(file).segments if not _UNNAMED.fullmatch(one.name)]


def matched(names: Sequence[str], classes: Mapping[int, str]) -> dict[str, int]:
    """The index of each name that is a class, also in another letter case or spacing."""
    by_name = {name: index for index, name in classes.items()}
    spelt = spelling.respelled(names, by_name)
    return {name: by_name[known] for name in names if (known := spelt.get(name, name)) in by_name}


def only_numbered(files: Sequence[SourcePicture], listed: Mapping[int, str]) -> bool:
    """Whether no segment has a name of its own, so that `listed` names their numbers."""
    found = [name for file in files for name in as_written(file)]
    return bool(found) and not any(map(_named, files)) and not matched(found, listed)


def of_files(
    files: Sequence[SourcePicture], given: Mapping[int, str], field: str, findings: Findings
) -> Names:
    """An unnamed segment takes the first name that its number has, unless it is a `given` class.

    That is certain only if all files number alike. Else it is done, with a stop, in a file that
    lacks a class.
    """
    names, called = list(map(as_written, files)), dict[int, str]()
    for file in files:
        for one in _named(file):
            called.setdefault(one.number, _name(one))
    if not any(conflicts(files)):
        for file, of_file in zip(files, names, strict=True):
            for at, one in _unlisted(file, of_file, given):
                if one.number in called:
                    of_file[at] = name = called[one.number]
                    findings.add("segment_unnamed", f"{file.name}: {one.name} as {name}")

    found = _joined([BACKGROUND], names)
    known = list(({0: BACKGROUND} | dict(given)).values()) if given else found
    wanted = {n: name for n, name in enumerate(known) if n and not _UNNAMED.fullmatch(name)}
    classes = _joined([known[0], *wanted.values()], [[*filter(_UNNAMED.fullmatch, known + found)]])
    words = {"field": field, "classes": json.dumps(classes, ensure_ascii=False)}
    for file, of_file in zip(files, names, strict=True):
        unlisted = _unlisted(file, of_file, given)
        if unlisted and wanted.keys() - matched(of_file, wanted).values():
            readings = []
            for at, one in unlisted:
                of_file[at] = called.get(one.number, of_file[at])
                readings.append(one.name + f" as {of_file[at]}" * (one.number in called))
            findings.add("segments_unmatched", f"{file.name}: {text.some(readings)}", words=words)
    return names


def _unlisted(
    file: SourcePicture, names: list[str], given: Mapping[int, str]
) -> list[tuple[int, Segment]]:
    """The segments that still have no name and are no `given` class, each with its place."""
    listed = matched(names, given)
    return [
        (at, one)
        for at, one in enumerate(segmentation_of(file).segments)
        if _UNNAMED.fullmatch(names[at]) and names[at] not in listed
    ]


def _joined(known: list[str], names: Names) -> list[str]:
    """With the further names of each file, in their first spelling."""
    for of_file in names:
        old = matched(of_file, dict(enumerate(known)))
        known = known + [name for name in dict.fromkeys(of_file) if name not in old]
    return known


def conflicts(files: Sequence[SourcePicture]) -> Iterator[str]:
    """One for each file that numbers its segments otherwise than the first to name them did."""
    first_numbers: dict[str, tuple[set[int], str]] = {}
    first_names: dict[int, tuple[str, str]] = {}
    for file in files:
        numbers, found = defaultdict(set), []
        for one in _named(file):
            numbers[" ".join(_name(one).casefold().replace("_", " ").split())].add(one.number)
        for name, ours in numbers.items():
            theirs, other = first_numbers.setdefault(name, (ours, file.name))
            if not ours & theirs:
                found.append(f"{name} is {min(ours)}, but {min(theirs)} in {other}")
        for name, ours in numbers.items():
            for number in sorted(ours):
                earlier, other = first_names.setdefault(number, (name, file.name))
                if earlier != name:
                    found.append(f"{number} is {name}, but {earlier} in {other}")
        if found:
            yield f"{file.name}: {found[0]}"
