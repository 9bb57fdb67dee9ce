"""Stores a mask by what 255 means in its field: see `FieldPlan.white`.

Only the whole field tells that. So a mask's measures are always those of its file, and a mask that
was stored under one reading is stored under the other without being decoded again.
"""

import numpy as np

from packer.geometry.placement import place
from packer.output.catalog import Measures
from packer.planning.field_plan import MASK_PADDING, FieldPlan
from packer.sources.source import SourcePicture
from packer.tasks.copying import restored
from packer.tasks.prepared import Copied, Prepared


def as_planned(
    mask: Prepared | Copied, picture: SourcePicture, plan: FieldPlan
) -> Prepared | Copied:
    if not plan.white_may_matter:
        return mask
    placement, white = place(picture.size, plan.resize), _is_black_and_white(mask.measures)
    if not (white or placement.pads):
        return mask
    if isinstance(mask, Copied):
        if mask.stored is None:
            return mask
        pixels = restored(mask.stored, mask.columns, plan)
        mask = Prepared(mask.measures, pixels, mask.columns["source"], copied=True)
    elif plan.white is None:
        return mask
    pixels = mask.pixels.copy()
    if white:
        pixels[pixels != 0] = plan.white or MASK_PADDING
    if placement.pads:
        height, width = placement.valid
        pixels[height:] = pixels[:, width:] = 0 if plan.white == MASK_PADDING else MASK_PADDING
    return mask._replace(pixels=pixels)


def stored_range(measures: Measures, plan: FieldPlan) -> tuple[float, ...]:
    if plan.white and _is_black_and_white(measures):
        return tuple(end and float(plan.white) for end in measures.range)
    return measures.range


def with_white_labelled(mask: np.ndarray, plan: FieldPlan) -> np.ndarray:
    """For the code that finds a volume's foreground, which passes 255 over."""
    return (mask != 0).view(np.uint8) if plan.white else mask


def _is_black_and_white(measures: Measures) -> bool:
    return measures.moments.low == measures.moments.high == MASK_PADDING or (
        measures.moments.only_0_and(MASK_PADDING)
    )
