"""Findings about stored masks whose values do not look like class indices."""

import numpy as np

from packer.findings import Findings
from packer.output.moments import Moments
from packer.planning.field_plan import MASK_PADDING, FieldPlan
from packer.tasks.sampling import blends, colour_blends
from packer.tasks.tones import levels_of
from reader.store.store import Store

_LOOKED_AT = 32  # masks of a field
_FEW_COLOURS = 4  # leave no room for blends
_WIDE = 8  # a mask whose values span no more has no room for blends


def check_values(name: str, plan: FieldPlan, moments: Moments, findings: Findings) -> None:
    """`moments` are those of the field's files, after `threshold` and `map`."""
    words = {"field": name}
    erased = plan.threshold is not None and not plan.map and moments.count and not moments.high
    if erased and "mask_erased" not in findings.counts:
        findings.add("mask_erased", name, words=words)
    named = plan.white_class or plan.context.knows_255
    if plan.classes and not named and moments.only_0_and(MASK_PADDING):
        findings.add("mask_unnamed", name, words=words)


def check_stored(store: Store, name: str, plan: FieldPlan, findings: Findings) -> None:
    words, ranges = {"field": name}, store.picture_column(name, "range")
    white = ranges[:, 1] == MASK_PADDING
    if may_mix_codes(plan, set(np.unique(ranges[:, 1]).tolist())):
        some = (store.value(name, row) for row in _some(white))
        if all(((mask == 0) | (mask == MASK_PADDING)).all() for mask in some):
            findings.add_rows("mask_codes_differ", white, words=words)
    if len(plan.colours) > _FEW_COLOURS and not (plan.map or plan.volume):
        palette = levels_of(plan.colours).astype(np.uint8)
        for row in _some(np.ptp(ranges, axis=1) >= _FEW_COLOURS):
            if count := colour_blends(palette.take(store.value(name, row), 0, mode="clip")):
                findings.add("mask_blended", blended(name, count), row, words)
    seen = store.fields[name].statistics
    if plan.classes or not seen or seen.only_0_and(MASK_PADDING):
        return
    for row in _some(np.ptp(ranges, axis=1) > _WIDE):
        if count := blends(store.value(name, row)):
            findings.add("mask_blended", blended(name, count), row, words)


def may_mix_codes(plan: FieldPlan, highest: set[float]) -> bool:
    """Two-class masks from two tools, unless one has both 1 and 255, as where 255 is "ignore"."""
    return not plan.context.knows_255 and {1, MASK_PADDING} <= highest <= {0, 1, MASK_PADDING}


def blended(name: str, count: int) -> str:
    return f"{name} has {count} values only along edges"


def _some(chosen: np.ndarray) -> list[int]:
    rows = np.flatnonzero(chosen)
    return list(rows[:: len(rows) // _LOOKED_AT + 1].tolist())
