"""The pack's fields as the manifest lists them, and the grid among them."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import numpy as np

from packer import text
from packer.errors import RecipeError
from packer.planning.field_plan import FieldPlan
from reader.format.manifest import Field, Statistics
from reader.format.pairs import covered_size

_GEOMETRY = {
    "original_size": Field("array", "int64", (2,)),
    "valid_size": Field("array", "int64", (2,)),
    "resize_scale": Field("array", "float32", (2,)),
    "resize_offset": Field("array", "float32", (2,)),
}


@dataclass
class PixelFacts:
    """What is known of a pixel field once its pictures are written."""

    plan: FieldPlan
    sizes: np.ndarray
    statistics: Statistics | None = None
    display: str = "plain"


def is_spatial(fields: Mapping[str, Field], plans: Mapping[str, FieldPlan]) -> bool:
    if any(plan.volume for plan in plans.values()):  # they have an affine instead
        return False
    kinds = [*(field.traits for field in fields.values()), *(p.traits for p in plans.values())]
    return any(kind.on_picture for kind in kinds)


def grid_of(sizes: Mapping[str, np.ndarray]) -> str | None:
    """The smallest pixel field. Crops are chosen on it, so that they align in all the others."""
    return min(sizes, key=lambda name: sizes[name].prod(axis=1).sum(), default=None)


def pack_fields(
    pixels: Mapping[str, PixelFacts], others: Mapping[str, Field], grid: str | None
) -> dict[str, Field]:
    """All fields, in the order of a sample's keys."""
    fields = {}
    for name, facts in pixels.items():
        ratios = covered_size(facts.sizes, pixels[str(grid)].sizes) / pixels[str(grid)].sizes
        sides = tuple(int(side[0]) if (side == side[0]).all() else None for side in facts.sizes.T)
        fields[name] = msgspec.structs.replace(
            facts.plan.field(sides),
            statistics=facts.statistics,
            ratio=tuple(ratios[0, -2:].tolist()) if (ratios == ratios[0]).all() else None,
            display=facts.display,
        )
    added = dict(_GEOMETRY) if is_spatial(others, {n: f.plan for n, f in pixels.items()}) else {}
    for name, field in fields.items():
        added |= field.scaled_by(name)
    names = [*fields, *others, *added]
    if twice := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
        raise RecipeError(f"two fields would be named {text.some(twice)}; rename one")
    for name, field in others.items():
        masks = field.kind == "instance_masks"
        shape = (None, *fields[str(grid)].shape[:2]) if masks else field.shape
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
