"""Calls the kernel that draws instance masks."""

import numpy as np

from reader.batches.pictures import MaskRuns
from reader.batches.records import addresses_of, layer_records, picture_records
from reader.errors import MEND, PackError
from reader.kernels import masks as kernels
from reader.kernels.jit import stage
from reader.kernels.records import Mask

Array = np.ndarray


def draw_masks(runs: MaskRuns, targets: Array, clear: Array | int) -> Array:
    """Zero `clear` bytes at each target and draw its mask. Returns the filled `Mask` records."""
    layers, masks = layer_records(runs.layers), np.zeros(len(targets), Mask.dtype)
    upright = runs.layers.upright[:, 0]
    for on, function in ((upright, kernels.upright), (~upright, kernels.turned)):
        if on.any():
            masks["stage"][on] = stage(function)
    masks["runs"], masks["run_count"], masks["clear"] = runs.addresses, runs.lengths // 4, clear
    masks["height"], masks["width"] = runs.sizes.T
    masks["layer"] = addresses_of(layers.records)
    if not kernels.draw_masks(masks, targets):
        raise PackError(f"a stored mask does not cover its picture; {MEND}")
    return masks


def measure_masks(runs: MaskRuns, sizes: Array) -> Array:
    """The area and the box that each mask would have in a picture of its size."""
    return draw_masks(runs, picture_records(0 * sizes[:, 0], sizes, 1, 1), 0)
