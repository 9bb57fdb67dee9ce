"""Frames take many times a video's bytes. This says which keys would make a pack smaller."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from packer import text
from packer.geometry.placement import place
from packer.planning import sharding
from packer.planning.field_plan import FieldPlan
from packer.recipe.keys import ResizeKeys
from packer.sources.source import SourcePicture
from packer.sources.videos import frames_at

FPS, SHORT_SIDE = 8, 256  # usual for clips that are cropped to 224


def video_advice(
    frames: Sequence[SourcePicture], plan: FieldPlan, fps: float | None, other_bytes: int
) -> str | None:
    """A line for each key that saves a quarter, with the size of the pack down to that line."""
    counts, videos = Counter(one.name for one in frames), {one.name: one for one in frames}

    def sizes(plan: FieldPlan, fps: float | None) -> dict[str, np.ndarray]:
        placed = [place(video.size, plan.resize).size for video in videos.values()]
        repeats = [
            min(len(frames_at(video.header.timeline, fps)), counts[name])
            for name, video in videos.items()
            if video.header.timeline
        ]
        return {"image": np.repeat(placed, repeats, axis=0)}

    def stored(plan: FieldPlan, fps: float | None) -> int:
        return int(sharding.stored_bytes({"image": plan}, sizes(plan, fps)).sum())

    lines, size = list[str](), stored(plan, fps)

    def saves(line: str, smaller: int) -> bool:
        nonlocal size
        if worth := smaller < 0.75 * size:
            lines.append(f"{'and ' * bool(lines)}{line}: {text.size(smaller + other_bytes)}")
            size = smaller
        return worth

    if saves(f"`fps: {FPS}` in the source", stored(plan, FPS)):
        fps = FPS
    resized = replace(plan, resize=ResizeKeys(short_side=SHORT_SIDE))
    if saves(f"`resize: {{short_side: {SHORT_SIDE}}}`", stored(resized, fps)):
        plan = resized
    saves("`storage: compact`", sharding.compact_bytes({"image": plan}, sizes(plan, fps)))
    return "\n  ".join(["The pack would be smaller with", *lines]) if lines else None
