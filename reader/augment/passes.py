"""The passes over one field's pixels: what a back end runs, in order, for the samples that are on.

Between passes a picture has a dtype, given for each sample as an index into `DTYPES`. After a
`Change` it is float32 until a `Keep`, or the write into the batch, gives it one again.
"""

from typing import NamedTuple, get_args

import numpy as np

from reader.augment.layers import Layers
from reader.format.manifest import DType
from reader.format.normalization import Scaling

Array = np.ndarray
DTYPES: tuple[str, ...] = get_args(DType)


class Paint(NamedTuple):
    """Resample. A layer's source is the sample's current picture, or any at the last `Share`."""

    on: Array
    layers: Layers
    size: Array
    dtype: Array
    nearest: Array  # the samples whose pixels are never blended


class Filter(NamedTuple):
    """See `kernels.records.Kernel`. Weights are (B, radius + 1); those that are 0 come last."""

    on: Array
    down: Array
    across: Array
    own: Array | float
    keeps_border: bool
    limits: tuple[float, float]
    dtype: Array
    deep: Array | None = None  # the weights across a volume's slices


class Change(NamedTuple):
    """An `Effect` for each sample. `kernels.records.Change` and its stages explain the rest."""

    on: Array
    effect: Array
    limits: tuple[float, float]
    dtype: Array
    amount: Array | float = 0.0
    second: float = 0.0
    box: Array | int = 0
    key: Array | int = 0
    values: Array | None = None  # (B, 2, channels) float32
    partner: Array | None = None


class Keep(NamedTuple):
    on: Array
    dtype: Array


class Share(NamedTuple):
    """Waits for all samples, and makes their present pictures the sources of what follows."""

    size: Array
    dtype: Array


Pass = Paint | Filter | Change | Keep | Share


class Passes(NamedTuple):
    passes: list[Pass]
    size: Array  # at the end
    dtype: Array
    changed: Array  # the samples that end with a `Change`
    scaling: Scaling | None  # the normalization to apply then
    fractional: bool  # whether values may end outside the field's own levels


def limits_of(dtype: str) -> tuple[float, float]:
    if np.dtype(dtype).kind not in "iu":
        return -np.inf, np.inf
    return float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)
