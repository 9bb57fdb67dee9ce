"""Decides what 255 means in each mask field: among only 0 and 255 it is a class."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import structs

from packer.findings import Findings
from packer.geometry.placement import place
from packer.output.folder import Output
from packer.output.moments import Moments
from packer.planning.field_plan import MASK_PADDING, FieldPlan
from packer.sources.source import SourcePicture
from packer.sources.volume import Volume
from reader.format.manifest import Manifest, Statistics


class White:
    """Sets `FieldPlan.white`, only where that changes a shard, so others keep their stamps."""

    def __init__(self, plans: Mapping[str, FieldPlan], output: Output) -> None:
        self.fields = {name: plan for name, plan in plans.items() if plan.white_may_matter}
        self._padded: set[str] = set()
        previous = output.previous() if self.fields else None
        self.before = _two_valued_in(previous) if previous else set()  # in the last version

    def add(self, pictures: Mapping[str, Sequence[SourcePicture]]) -> None:
        for name, plan in self.fields.items():
            if any(place(size, plan.resize).pads for size in {p.size for p in pictures[name]}):
                self._padded.add(name)

    def planned(self, plans: Mapping[str, FieldPlan], two_valued: set[str]) -> dict[str, FieldPlan]:
        result = dict(plans)
        for name, plan in self.fields.items():
            kept = MASK_PADDING if plan.volume or name in self._padded else None
            white = (plan.white_class or kept) if name in two_valued else None
            result[name] = structs.replace(plans[name], white=white)
        return result

    def report(self, plans: Mapping[str, FieldPlan], findings: Findings) -> None:
        for name in (name for name in self.fields if plans[name].white):
            if plans[name].white != MASK_PADDING:
                findings.add("mask_all_ignored", name)
            elif name in self._padded:
                findings.add("mask_like_padding", name)


def two_valued(moments: Mapping[str, Moments]) -> set[str]:
    """The fields whose files hold only 0 and 255."""
    return {name for name, measured in moments.items() if measured.only_0_and(MASK_PADDING)}


def _two_valued_in(pack: Manifest) -> set[str]:
    renumbered = (f.examples for f in pack.findings if f.code == "mask_all_ignored")
    kept = {name for name, field in pack.fields.items() if field.kind == "mask" and field.fill == 0}
    return kept.union(*renumbered)


def stored_statistics(moments: Moments, plan: FieldPlan) -> Statistics | None:
    """From the moments of a field's files."""
    seen = moments.statistics()
    if not seen or plan.white in (None, MASK_PADDING):
        return seen
    scale = plan.white / MASK_PADDING
    return Statistics(0.0, float(plan.white), (seen.mean[0] * scale,), (seen.std[0] * scale,))


def stored_counts(
    counts: Counter[int], moments: Mapping[str, Moments], plans: Mapping[str, FieldPlan]
) -> Counter[int]:
    """From the classes' counts in the files."""
    result = counts.copy()
    for name, plan in plans.items():
        if plan.white and plan.white != MASK_PADDING:
            total = moments[name].mean[0] * moments[name].count[0]
            result[plan.white] += round(total / MASK_PADDING)
    return result


def without_pixels(picture: SourcePicture) -> SourcePicture:
    """Enough to find it in a shard again, so that an array need not stay in memory."""
    if not isinstance(picture.content, np.ndarray):
        return picture
    picture = structs.replace(picture, content=np.empty(0))
    if not isinstance(picture, Volume):
        return picture
    stacks = [
        structs.replace(s, slices=list(map(without_pixels, s.slices))) for s in picture.stacks
    ]
    return structs.replace(picture, stacks=stacks)
