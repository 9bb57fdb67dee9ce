"""From file names to pictures in order: one for each plain file, one for each slice of a scan."""

import math
import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from packer.files.archives import ARCHIVE_EXTENSIONS
from packer.files.locators import locate
from packer.formats.interface import Header
from packer.recipe.keys import Videos
from packer.sources.context import SourceContext
from packer.sources.paths.listing import recorded
from packer.sources.pictures.probing import ProbeFailure
from packer.sources.source import SourcePicture

# A file that is named like a picture and is none is an error. Other strays are findings.
PICTURE_EXTENSIONS = (
    ".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".npy",
    ".exr", ".dcm", ".dicom", ".ima", ".nii", ".nii.gz", ".heic", ".heif", ".avif", ".jxl", ".jp2",
    ".ppm", ".pgm", ".pbm", ".pnm", ".pfm", ".dpt", ".tga", ".hdr",
)  # fmt: skip
# These are read with an extra. Without it, or with other content, they are unread strays.
VOLUME_EXTENSIONS = (".nrrd", ".nhdr", ".mha", ".mhd")
VIDEO_EXTENSIONS = (
    ".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".ogv",
    ".3gp", ".ts", ".mts", ".m2ts", ".mxf", ".y4m", ".h264", ".h265", ".hevc", ".gif",
)  # fmt: skip
_UNREAD_EXTENSIONS = (
    ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".psd", ".svg", ".ico", ".pcx", ".dds",
    ".czi", ".nd2", ".lif", ".mrxs", ".fits", ".nrrd", ".mha", ".mhd", ".mgz", ".npz",
    *VIDEO_EXTENSIONS, *ARCHIVE_EXTENSIONS,
)  # fmt: skip
_SAME_PLACE_MM = 0.05


class ListedPicture(NamedTuple):
    file_number: int  # its file's place in the list of names
    picture: SourcePicture
    series: str | None = None
    slice: int = 0
    time: float | None = None  # of a video's frame

    @property
    def position(self) -> float | None:
        positions = self.picture.header.positions
        return positions[self.picture.frame] if positions else None


def looks_like_picture(name: str) -> bool:
    return name.lower().endswith(PICTURE_EXTENSIONS)


def looks_like_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_EXTENSIONS)


def looks_like_sample(source: object, name: str) -> bool:
    """Whether a file is named like those that a recipe's source reads."""
    return looks_like_video(name) if isinstance(source, Videos) else looks_like_picture(name)


def same_place(picture: SourcePicture) -> float:
    """How far apart two places in a scan may be, in mm, and count as one: a part of a pixel."""
    if not picture.header.planes:
        return _SAME_PLACE_MM
    plane = picture.header.planes[picture.frame]
    pixel = min(math.hypot(*plane[3:6]), math.hypot(*plane[6:]))
    return max(pixel / 4, min(pixel / 2, _SAME_PLACE_MM))


def pictures_in_order(
    root: Path, names: Sequence[str], field: str, context: SourceContext, *, listed: bool = False,
    limit: int | None = None, volumes: bool = False,
) -> list[ListedPicture]:  # fmt: skip
    """`listed` says that the user named each file, so that none is a stray.

    With `volumes`, the slices will be joined, and their steps are checked then.
    """
    if volumes:
        headers = context.headers([locate(root, name) for name in names], field, volumes)
    else:
        headers = _probed(root, names, field, context, limit)
    usable = [h for h in headers if isinstance(h, Header)]
    only_localizers = all(header.localizer for header in usable)
    groups: dict[tuple[str, str] | int, list[ListedPicture]] = defaultdict(list)
    for number, (name, header) in enumerate(zip(names, headers, strict=False)):
        shown = recorded(name)
        if isinstance(header, ProbeFailure):
            if header.data_file:
                continue
            all_there_is = header.lacks_extra and not usable
            if header.known_stray:
                context.findings.add("dicom_left_out", shown)
            elif header.picture or listed or looks_like_picture(name) or all_there_is:
                context.reject(shown, header.reason)
            elif name.lower().endswith(_UNREAD_EXTENSIONS):
                context.findings.add("file_unread", shown)
            elif not name.endswith((".yaml", ".yml")):
                context.findings.add("file_ignored", shown)
        elif header.localizer and not only_localizers:
            context.findings.add("dicom_left_out", shown)
        else:
            if header.orientation != 1:
                context.findings.add("exif_applied", shown)
            in_series = header.series and header.frames == 1
            key = (posixpath.dirname(shown), header.series) if in_series else number
            file = locate(root, name)
            for frame in range(header.frames or 1):
                picture = SourcePicture(file, shown, header, header.orientation, frame)
                groups[key].append(ListedPicture(number, picture))
    items, seen = [], Counter[str]()
    for key, group in groups.items():
        if not group[0].picture.header.frames:
            items += group
            continue
        # A series is named by its place, since its UID can hold a date.
        series = (key[0] or ".") if isinstance(key, tuple) else group[0].picture.name
        seen[series] += 1
        series += f"#{seen[series]}" * (seen[series] > 1)
        ordered = _ordered(group, series, context, check=not volumes)
        items += [item._replace(series=series, slice=i) for i, item in enumerate(ordered)]
    return items[:limit]


def _probed(
    root: Path, names: Sequence[str], field: str, context: SourceContext, limit: int | None
) -> list[Header | ProbeFailure]:
    """Headers of all the files, or under a limit of just enough, with each series complete."""
    headers: list[Header | ProbeFailure] = []
    folder_ends = {posixpath.dirname(name): at + 1 for at, name in enumerate(names)}
    found = series_end = 0
    while len(headers) < len(names) and (
        limit is None or found < limit or len(headers) < series_end
    ):
        start = len(headers)
        stop = len(names) if limit is None else max(start + limit - found, series_end)
        some = names[start:stop]
        headers += context.headers([locate(root, name) for name in some], field)
        for name, header in zip(some, headers[start:], strict=True):
            if isinstance(header, Header):
                found += 0 if header.localizer else header.frames or 1
                if header.series and found - (header.frames or 1) < (limit or 0):
                    series_end = max(series_end, folder_ends[posixpath.dirname(name)])
    return headers


def _ordered(
    slices: list[ListedPicture], series: str, context: SourceContext, check: bool
) -> list[ListedPicture]:
    if not slices[0].picture.header.series or len(slices) == 1:
        return slices
    if any(item.position is None for item in slices):
        context.findings.add("slice_unplaced", series)
        return sorted(slices, key=lambda item: item.picture.header.instance)
    slices = sorted(slices, key=lambda item: item.position or 0.0)
    if not check:
        return slices
    steps = np.diff([item.position or 0.0 for item in slices])
    tolerance = same_place(slices[0].picture)
    apart = np.sort(steps[steps > tolerance])
    usual = apart[(len(apart) - 1) // 2] if len(apart) else 0
    for item, step in zip(slices[1:], steps, strict=True):
        if step <= tolerance:
            context.findings.add("slice_repeated", item.picture.name)
        elif step > 1.5 * usual:
            context.findings.add(
                "slice_gap", f"{item.picture.name}: {step:.3g} mm, not {usual:.3g}"
            )
    return slices
