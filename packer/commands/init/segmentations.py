"""Recognises scans whose masks are DICOM SEG files or 3D Slicer's segmentations."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packer import text
from packer.commands.init import cases
from packer.commands.init.contents import with_extension
from packer.commands.init.examining import Examiner, spread
from packer.commands.init.guess import Guess
from packer.files.locators import locate
from packer.formats import segments
from packer.formats.interface import Header, Segmentation
from packer.sources.paths.listing import stem_of

Scans = dict[str, list[str]]  # the files of each: by its file's name, or a series' by its folder's

_READ = 24  # segmentations
_WHY = "segments are classes, by name; classes: [background, a, b] chooses and orders them"


class _Layout(NamedTuple):
    image: str | list[str]
    mask: str
    images: list[str]  # the files that `image` takes
    lone: int  # scans and masks with no partner


def is_dicom(name: str) -> bool:
    return name.lower().endswith((".dcm", ".dicom", ".ima")) or stem_of(name) == name


def among(root: Path, names: Sequence[str]) -> list[str]:
    """The segmentations, which may have any name."""
    likely = [*filter(is_dicom, names), *with_extension([*names], ".nrrd", ".nhdr")]
    return [name for name in likely if segments.is_marked(segments.start_of(locate(root, name)))]


def dicom_scans(root: Path, names: Sequence[str], examiner: Examiner) -> tuple[Scans, bool]:
    """And whether they are volumes, which X-rays are not."""
    folders = defaultdict(list)
    for name in names:
        if posixpath.basename(name).upper() != "DICOMDIR":
            folders[posixpath.dirname(name)].append(name)
    some = [locate(root, files[len(files) // 2]) for files in spread([*folders.values()], _READ)]
    headers = [header for header in examiner.headers(some) if isinstance(header, Header)]
    placed = [header for header in headers if header.planes]
    if placed and any(header.frames == 1 for header in placed):
        return dict(folders), True
    return {name: [name] for files in folders.values() for name in files if headers}, bool(placed)


def guess(
    root: Path, masks: list[str], scans: Scans, whole: bool, examiner: Examiner
) -> Guess | None:
    """`whole` says that the scans are volumes. None if no pattern joins them to the masks."""
    read = _read(root, spread(masks, _READ), examiner)
    notes = []
    if len(scans) == 1 and whole:
        if masks[1:] and any(len(found.segments) > 1 for found in read.values()):
            best = min(read, key=lambda name: bool(read[name].overlaps))
            others = text.some([name for name in masks if name != best], 3)
            notes.append(f"other segmentations of the scan, which mask may name instead: {others}")
            masks = [best]
        (images,) = scans.values()
        layout: _Layout | None = _Layout(_pattern(images, []), _pattern(masks, []), images, 0)
    else:
        layout = _by_names(masks, scans)
        if layout and _misses_series(root, layout, scans, read, examiner):
            layout = None
        if not layout or layout.lone:
            layouts = filter(None, [layout, _by_folders(root, masks, scans, read, examiner)])
            layout = min(layouts, key=lambda one: one.lone, default=None)
    if not layout or (layout.image == layout.mask and not all(map(is_dicom, masks))):
        return None
    members = {"image": layout.image, "mask": layout.mask}
    source = {"type": "volumes" if whole else "pairs", "root": root, "members": members}
    what = f"{'volumes' if whole else 'pictures'} with segmentations"
    result = Guess(what, source, {"image": layout.images, "mask": masks}, notes=notes)
    result.tried = [locate(root, name) for name in masks if name in read]
    fractions = any(read[name].fractions for name in masks if name in read)
    result.set_field("mask", {"kind": "mask"} | ({"threshold": 0.5} if fractions else {}), _WHY)
    result.skip_lone(layout.lone)
    return result


def _read(root: Path, names: Sequence[str], examiner: Examiner) -> dict[str, Segmentation]:
    headers = examiner.headers([locate(root, name) for name in names])
    return {
        name: header.segmentation
        for name, header in zip(names, headers, strict=True)
        if isinstance(header, Header) and header.segmentation
    }


def _by_names(masks: list[str], scans: Scans) -> _Layout | None:
    """One mask for each case. A case's several volumes are its channels, but not its series."""
    found, files = cases.find(masks, list(scans)), _files(scans)
    if not found or len(found.target.files) < len(masks):
        return None
    if found.partners[1:] and is_dicom(files[0]):
        return None
    in_folder = "/*" + _extension(files) if scans.keys().isdisjoint(files) else ""
    patterns = [partner.pattern + in_folder for partner in found.partners]
    keys = [set(one.files) for one in (found.target, *found.partners)]
    images = [name for one in found.partners for scan in one.files.values() for name in scans[scan]]
    lone = sum(map(len, keys)) - len(keys) * len(set.intersection(*keys))
    return _Layout(patterns if patterns[1:] else patterns[0], found.target.pattern, images, lone)


def _misses_series(
    root: Path, layout: _Layout, scans: Scans, read: dict[str, Segmentation], examiner: Examiner
) -> bool:
    """Whether a mask refers to a series that the layout leaves out."""
    referred, taken = {uid for found in read.values() for uid in found.series}, set(layout.images)
    left = [files[0] for files in scans.values() if referred and files[0] not in taken]
    headers = examiner.headers([locate(root, name) for name in left])
    return any(isinstance(header, Header) and header.series in referred for header in headers)


def _by_folders(
    root: Path, masks: list[str], scans: Scans, read: dict[str, Segmentation], examiner: Examiner
) -> _Layout | None:
    """A folder for each case, in which names tell nothing. Or else by the series' UIDs alone."""
    images = _files(scans)
    parts = _case_folders(masks, images)
    referring = bool(read) and all(found.series for found in read.values())
    mask_counts = Counter(_case(name, parts) for name in masks)
    scan_counts = Counter(_case(files[0], parts) for files in scans.values())
    crowded = [name for name in masks if scan_counts[_case(name, parts)] > 1]
    drawn_on = defaultdict(set)
    for name, found in _read(root, crowded[:_READ], examiner).items():
        drawn_on[_case(name, parts)].add(found.series)
    one_each = (referring or not crowded) and all(len(uids) == 1 for uids in drawn_on.values())
    if any(parts) and one_each:
        lone = len(mask_counts.keys() ^ scan_counts.keys())
    elif referring:
        series = {found.series for found in read.values()}
        parts, lone = [], abs(len(scans) - len(series if len(read) == len(masks) else masks))
    else:
        return None
    return _Layout(_pattern(images, parts), _pattern(masks, parts), images, lone)


def _files(scans: Scans) -> list[str]:
    return [name for files in scans.values() for name in files]


def _case_folders(masks: list[str], images: list[str]) -> list[str]:
    """For each level of folders that most masks share with images: a part, if it varies."""
    above = {tuple(name.split("/")[:end]) for name in images for end in range(name.count("/") + 1)}
    paths, parts = [name.split("/")[:-1] for name in masks], list[str]()
    for end in range(1, min(map(len, paths)) + 1):
        if 2 * sum(tuple(path[:end]) in above for path in paths) <= len(paths):
            break
        varies = len({path[-1] for path in above if len(path) == end}) > 1
        parts.append("{}" * varies)
    named = [at for at, part in enumerate(parts) if part]
    for number, at in enumerate(named, 1):
        parts[at] = "{case}" if number == len(named) else f"{{group{number if number > 1 else ''}}}"
    return parts


def _case(name: str, parts: list[str]) -> tuple[str, ...]:
    return tuple(name.split("/")[: len(parts)])


def _pattern(names: list[str], parts: list[str]) -> str:
    """One that fits all names: a level's part, or else what all have there, or else a wildcard."""
    paths = [name.split("/") for name in names]
    levels = [{path[at] for path in paths} for at in range(min(map(len, paths)) - 1)]
    folders = [
        (parts[at:] or [""])[0] or (min(level) if len(level) == 1 else "*")
        for at, level in enumerate(levels)
    ]
    bases = {path[-1] for path in paths}
    base = min(bases) if len(bases) == 1 else "*" + _extension(names)
    return "/".join([*folders, *["**"] * (len(set(map(len, paths))) > 1), base])


def _extension(names: list[str]) -> str:
    """The one that all have."""
    if len(with_extension(names, ".seg.nrrd")) == len(names):
        return ".seg.nrrd"
    extensions = {name[len(stem_of(name)) :].lower() for name in names}
    return extensions.pop() if len(extensions) == 1 else ""
