"""From a source and a recipe to the pack's fields and the rows of each shard."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import xxhash

from packer import text
from packer.errors import RecipeError
from packer.findings import Findings
from packer.geometry.placement import place
from packer.planning.plan import FieldPlan, plan_field
from packer.recipe.keys import FieldSettings, Pixels
from packer.sources.base import Picture, Source
from reader.errors import PackError
from reader.format.manifest import Field, Manifest, Statistics

_GEOMETRY = {
    "original_size": Field("array", "int64", (2,)),
    "valid_size": Field("array", "int64", (2,)),
    "resize_scale": Field("array", "float32", (2,)),
    "resize_offset": Field("array", "float32", (2,)),
}
_SPATIAL = ("boxes", "keypoints", "instance_masks")
_USUAL_SHARE = {"zstd": 0.8, "jpeg": 0.15}  # of the raw size, for photographs


def plan_fields(
    source: Source, shared: Pixels, own: Mapping[str, FieldSettings], like: Manifest | None,
    findings: Findings,
) -> dict[str, FieldPlan]:  # fmt: skip
    for name in own:
        if name not in source.pictures:
            names = list(source.pictures)
            advice = text.suggestion(name, names) or f"; there is {', '.join(names)}"
            raise RecipeError(f"there is no such pixel field{advice}", ["fields", name])
    theirs = like.stored_fields if like else {}
    if like and not theirs.keys() & source.pictures.keys():
        raise RecipeError(f"that pack has other pixel fields: {', '.join(theirs)}", ["like"])
    plans = {}
    for name, pictures in source.pictures.items():
        settings = own.get(name, FieldSettings())
        plans[name] = plan_field(name, shared, settings, pictures, theirs.get(name), findings)
    check_ranges(plans)
    return plans


def check_ranges(plans: Mapping[str, FieldPlan]) -> None:
    images = [name for name, plan in plans.items() if plan.kind == "image"]
    for plan in plans.values():
        if plan.normalize and plan.normalize.range_from not in (None, *images):
            problem = f"from names {plan.normalize.range_from!r}, which is no image field"
            raise RecipeError(f"{problem}; use one of {', '.join(images)}", ["normalize"])


def stored_sizes(pictures: Sequence[Picture], plan: FieldPlan, max_pixels: int) -> np.ndarray:
    """(pictures, 2) heights and widths after the resize."""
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
    """Each row's pixel bytes: exact, or a guess under zstd and jpeg."""
    costs = [
        sizes[name].prod(axis=1)
        * (plan.channels * np.dtype(plan.field().stored_dtype).itemsize)
        * _USUAL_SHARE.get(plan.storage, 1)
        for name, plan in plans.items()
    ]
    return np.sum(costs, axis=0).astype(np.int64) if costs else np.zeros(0, np.int64)


def default_shard_size(total: int) -> int:
    """Small enough that every core has work, large enough that a reader holds few maps."""
    steps = [(2 << 30, 32 << 20), (32 << 30, 128 << 20), (1 << 40, 512 << 20)]
    return next((size for below, size in steps if total < below), 2 << 30)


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


@dataclass
class PixelFacts:
    """What is known of a pixel field once its pictures are written."""

    plan: FieldPlan
    sizes: np.ndarray
    statistics: Statistics | None = None
    display: str = "plain"


def is_spatial(fields: Mapping[str, Field], plans: Mapping[str, FieldPlan]) -> bool:
    kinds = [field.kind for field in fields.values()]
    return any(kind in _SPATIAL for kind in kinds) or any(p.kind == "mask" for p in plans.values())


def grid_of(pixels: Mapping[str, PixelFacts]) -> str | None:
    """The smallest pixel field. Crops are chosen on it, so that they align in all the others."""
    return min(pixels, key=lambda name: pixels[name].sizes.prod(axis=1).sum(), default=None)


def pack_fields(
    pixels: Mapping[str, PixelFacts], others: Mapping[str, Field], grid: str = ""
) -> dict[str, Field]:
    """All fields, in the order of a sample's keys."""
    fields, grid = {}, grid or str(grid_of(pixels))
    for name, facts in pixels.items():
        ratios = facts.sizes / pixels[grid].sizes
        height, width = (
            int(side[0]) if (side == side[0]).all() else None for side in facts.sizes.T
        )
        fields[name] = msgspec.structs.replace(
            facts.plan.field((height, width)),
            statistics=facts.statistics,
            ratio=tuple(ratios[0].tolist()) if (ratios == ratios[0]).all() else None,
            display=facts.display,
        )
    added = dict(_GEOMETRY) if is_spatial(others, {n: f.plan for n, f in pixels.items()}) else {}
    for name in scaled_per_sample({name: facts.plan for name, facts in pixels.items()}):
        added |= dict.fromkeys([f"{name}_min", f"{name}_max"], Field("array", "float32"))
    names = [*fields, *others, *added]
    if twice := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
        raise RecipeError(f"two fields would be named {text.some(twice)}; rename one")
    for name, field in others.items():
        masks = field.kind == "instance_masks"
        shape = (None, *fields[grid].shape[:2]) if masks else field.shape
        fields[name] = msgspec.structs.replace(field, shape=shape)
    return fields | added


def scaled_per_sample(plans: Mapping[str, FieldPlan]) -> dict[str, str]:
    """The fields under minmax, each with the field whose range scales it."""
    return {
        name: plan.normalize.range_from or name
        for name, plan in plans.items()
        if plan.normalize and plan.normalize.method == "minmax"
    }


def with_pooled_ratios(fields: Mapping[str, Field]) -> dict[str, Field]:
    """Pictures of a pool that differ in size have no fixed ratio to one another."""
    return {
        name: msgspec.structs.replace(field, ratio=None) if None in field.shape else field
        for name, field in fields.items()
    }
