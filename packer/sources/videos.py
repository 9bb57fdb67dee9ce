"""The `videos` source: a sample for each frame of the videos under a folder."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from packer.files.locators import locate
from packer.formats.interface import Header, Timeline
from packer.recipe.keys import Videos
from packer.sources import folder
from packer.sources.context import SourceContext
from packer.sources.paths.listing import recorded
from packer.sources.pictures.probing import ProbeFailure
from packer.sources.pictures.slices import ListedPicture, looks_like_picture, looks_like_video
from packer.sources.source import Source, SourcePicture

_ROUNDING = 0.001  # seconds: Matroska keeps no finer times
_MOST_REPEATS = 1000  # samples for each frame, on average
_PROBED_AT_ONCE = 8  # files, under a limit


def read(source: Videos, context: SourceContext) -> Source:
    return folder.samples(source, context, partial(_frames_in_order, source.fps, context))


def _frames_in_order(
    fps: float | None, context: SourceContext, root: Path, names: Sequence[str], listed: bool
) -> list[ListedPicture]:
    limit, items = context.recipe.limit, list[ListedPicture]()
    numbers = []
    for number, name in enumerate(names):
        if listed or looks_like_video(name) or not looks_like_picture(name):
            numbers.append(number)
        else:  # FFmpeg would take a HEIC or AVIF photo for a video
            context.findings.add("not_a_video", recorded(name))
    step = _PROBED_AT_ONCE if limit else max(len(numbers), 1)
    for some in (numbers[at : at + step] for at in range(0, len(numbers), step)):
        files = [locate(root, names[number]) for number in some]
        for number, file, header in zip(some, files, context.probe(files), strict=True):
            name = recorded(names[number])
            if isinstance(header, ProbeFailure):
                if header.picture or listed or looks_like_video(name):
                    context.reject(name, header.reason)
                elif not name.endswith((".yaml", ".yml")):
                    context.findings.add("not_a_video", name)
                continue
            assert header.timeline
            if fps and header.timeline.end * fps > _MOST_REPEATS * header.frames:
                length = f"{header.frames:,} frames in {header.timeline.end:,.0f} s"
                context.reject(name, f"it has only {length}; lower fps, or leave it out")
                continue
            frames, times = frames_at(header.timeline, fps).tolist(), header.timeline.seconds
            header = _with_depth(header, name, context)
            for place, frame in enumerate(frames):
                picture = SourcePicture(file, name, header, header.orientation, frame)
                items.append(ListedPicture(number, picture, name, place, float(times[frame])))
            if limit and len(items) >= limit:
                return items[:limit]
    return items


def frames_at(timeline: Timeline, fps: float | None) -> np.ndarray:
    """The number of the frame that shows at each tick. With no `fps`, all frames."""
    times = timeline.seconds
    if fps is None:
        return np.arange(len(times))
    slack = min(_ROUNDING, timeline.end / len(times) / 4)
    ticks = np.arange(max(np.ceil((timeline.end - slack) * fps), 1)) / fps
    return times.searchsorted(ticks + slack, "right") - 1


def _with_depth(header: Header, name: str, context: SourceContext) -> Header:
    """Deep colour becomes 8 bits unless a dtype is asked for. Deep gray is a measurement."""
    like = context.like.stored_fields.get("image") if context.like else None
    asked = context.field_keys("image").get("dtype", like and like.dtype)
    if header.dtype == "uint8" or asked not in (None, "uint8") or header.channels == 1:
        return header
    context.findings.add("video_narrowed", name)
    return replace(header, dtype="uint8")
