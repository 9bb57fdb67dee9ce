"""How large the stored pictures will be, and from that, where shards end."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import xxhash

from packer import text
from packer.geometry.placement import place
from packer.planning.field_plan import FieldPlan
from packer.sources.source import SourcePicture
from packer.sources.volume import volumes_in
from reader.errors import PackError
from reader.format.codecs import CODECS

_VOLUME_FACTOR = 4  # a volume may have this many times `limits.pixels`


def stored_sizes(pictures: Sequence[SourcePicture], plan: FieldPlan, max_pixels: int) -> np.ndarray:
    """(pictures, 2) heights and widths after the resize; of volumes, (volumes, 3)."""
    if volumes := volumes_in(pictures):
        for volume in volumes:
            for size in (volume.grid.size, *(stack.grid.size for stack in volume.stacks)):
                if math.prod(size) > _VOLUME_FACTOR * max_pixels:
                    raise PackError(
                        f"{volume.name} would have {' x '.join(map(str, size))} voxels; set a "
                        f"wider spacing, or raise limits.pixels (now {max_pixels:,})"
                    )
        return np.array([volume.grid.size for volume in volumes], np.int64)
    placed = {size: place(size, plan.resize) for size in {picture.size for picture in pictures}}
    for size, placement in placed.items():
        height, width = np.maximum(placement.scaled, placement.size).tolist()
        if height * width > max_pixels:
            name = next(picture.name for picture in pictures if picture.size == size)
            raise PackError(
                f"{name} would be resized to {height:,} x {width:,}; change resize, or raise "
                f"limits.pixels (now {max_pixels:,})"
            )
    return np.array([placed[picture.size].size for picture in pictures], np.int64).reshape(-1, 2)


def stored_bytes(plans: Mapping[str, FieldPlan], sizes: Mapping[str, np.ndarray]) -> np.ndarray:
    """Each row's pixel bytes: exact, or a guess if they are encoded."""
    costs = [plan.codec.estimate(sizes[name], plan.field()) for name, plan in plans.items()]
    return np.sum(costs, axis=0).astype(np.int64) if costs else np.zeros(0, np.int64)


def compact_bytes(plans: Mapping[str, FieldPlan], sizes: Mapping[str, np.ndarray]) -> int:
    """All rows' pixel bytes, with `storage: compact` for the images that it would make smaller."""
    total, codec = 0, CODECS["compact"]
    for name, plan in plans.items():
        takes = plan.kind == "image" and not (plan.volume or codec.needs(plan.dtype, plan.channels))
        choices = [plan.codec, codec] if takes else [plan.codec]
        total += min(int(one.estimate(sizes[name], plan.field()).sum()) for one in choices)
    return total


def compact_advice(stored: int, compact: int, memory: int) -> str | None:
    """For a pack that does not fit in memory, if `compact` takes much less."""
    if stored <= memory or compact > 0.75 * stored:
        return None
    return (
        f"About {text.size(stored)} will not fit in the {text.size(memory)} of memory that is free "
        "here, so every epoch would read from the disk. With `storage: compact`, which loses a "
        f"little and reads nearly as fast, it would take {text.size(compact)}"
    )


def default_shard_size(total: int) -> int:
    """Small enough that every core has work, large enough that a reader holds few maps."""
    steps = [(2 << 30, 32 << 20), (32 << 30, 128 << 20), (1 << 40, 512 << 20)]
    return next((size for below, size in steps if total < below), 2 << 30)


def volume_shard_size(total: int) -> int:
    """The same for volumes, of which a few are much work. `total` is their size as read."""
    size = 4 << 20
    while 256 * size < total:
        size *= 4
    return min(size, default_shard_size(total))


def cut_pictures(costs: np.ndarray, pictures: Sequence[SourcePicture], size: int) -> list[range]:
    """A shard has whole videos or part of one, so that workers need not wait for one another."""
    names = [f"{picture.name} {picture.frame}" for picture in pictures]
    starts = [0, *(n for n, (a, b) in enumerate(pairwise(pictures), 1) if not a.in_video_of(b))]
    shards, ends = [], [*starts, len(pictures)]
    for files in cut(np.add.reduceat(costs, starts), [names[n] for n in starts], size):
        start, stop = ends[files.start], ends[files.stop]
        parts = cut(costs[start:stop], names[start:stop], size)
        shards += [range(start + part.start, start + part.stop) for part in parts]
    return shards


def sharing_a_video(pictures: Sequence[SourcePicture], cuts: Sequence[range]) -> list[int]:
    """How many shards in a row one decoder must serve: those of a long video, or else one."""
    lengths: list[int] = []
    for shard in cuts:
        if lengths and pictures[shard.start].in_video_of(pictures[shard.start - 1]):
            lengths[-1] += 1
        else:
            lengths.append(1)
    return lengths


def cut(costs: np.ndarray, names: Sequence[str], shard_size: int) -> list[range]:
    """Shards of between half of `shard_size` and all of it.

    A shard ends at the name with the lowest hash in that stretch. So after a sample is added or
    removed, the cuts soon fall where they fell before, and the later shards are reused.
    """
    marks = np.array([xxhash.xxh3_64_intdigest(name.encode()) for name in names], np.uint64)
    ends, shards, start = np.concatenate([[0], costs.cumsum()]), [], 0
    while start < len(costs):
        last = max(int(ends.searchsorted(ends[start] + shard_size, "right")) - 1, start + 1)
        first = min(max(int(ends.searchsorted(ends[start] + shard_size // 2)), start + 1), last)
        stop = last if last == len(costs) else first + int(marks[first - 1 : last].argmin())
        shards.append(range(start, stop))
        start = stop
    return shards
