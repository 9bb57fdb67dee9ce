"""Findings about stored masks whose values do not look like class indices."""

import numpy as np

from packer.findings import Findings
from packer.planning.field_plan import MASK_PADDING
from reader.store.store import Store

_LOOKED_AT = 32  # masks of a field
_MANY = 8  # values


def check_masks(store: Store, findings: Findings) -> None:
    for name, field in store.fields.items():
        if field.kind != "mask" or not field.statistics:
            continue
        keys = store.manifest.settings.get("fields", {}).get(name, {})
        if "threshold" in keys and not (keys["map"] or field.statistics.max):
            findings.add("mask_erased", name)
        _check_codes(store, name, findings)
        if field.statistics.only_0_and(MASK_PADDING):
            if (
                "classes" in keys or field.is_volume
            ) and MASK_PADDING not in store.manifest.classes:
                findings.add("mask_all_ignored", name)
            if field.is_volume:  # which is never padded with 255
                continue
            # The statistics leave the padding out, and a mask is padded where its picture is.
            sizes = store.picture_column(str(store.manifest.grid), "extent")[:, 2:]
            if len(padded := np.flatnonzero((store.column("valid_size") < sizes).any(axis=1))):
                findings.add("mask_like_padding", name, int(padded[0]))
            continue
        rows = np.flatnonzero(np.ptp(store.picture_column(name, "range"), axis=1) > _MANY)
        for row in rows[:: len(rows) // _LOOKED_AT + 1].tolist():
            if count := _blends(store.value(name, row)):
                findings.add("mask_blended", f"{name} has {count} values only along edges", row)


def _check_codes(store: Store, name: str, findings: Findings) -> None:
    """Two-class masks from two tools. If one has both 1 and 255, 255 is the usual "ignore"."""
    highest = store.picture_column(name, "range")[:, 1]
    if {1, MASK_PADDING} <= set(np.unique(highest).tolist()) <= {0, 1, MASK_PADDING}:
        rows = np.flatnonzero(highest == MASK_PADDING)
        some = (store.value(name, row) for row in rows[:: len(rows) // _LOOKED_AT + 1].tolist())
        if all(((mask == 0) | (mask == MASK_PADDING)).all() for mask in some):
            findings.add_rows("mask_codes_differ", highest == MASK_PADDING)


def _blends(mask: np.ndarray) -> int:
    """How many values lie between those of the regions and fill no square of 2 x 2, if many do."""
    if mask.ndim == 3:  # a volume is judged by its fullest slice
        mask = max(mask, key=np.count_nonzero)
    corner = mask[1:, 1:]
    flat = (corner == mask[:-1, 1:]) & (corner == mask[1:, :-1]) & (corner == mask[:-1, :-1])
    if 2 * flat.sum() <= flat.size:
        return 0
    solid = np.unique(corner[flat])
    thin = np.setdiff1d(corner[~flat], solid)
    count = int(((solid[0] < thin) & (thin < solid[-1])).sum())
    return count if count >= max(_MANY, 2 * len(solid)) else 0
