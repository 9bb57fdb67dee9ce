"""What steps ask for, as plain arrays with a row for each sample of a batch.

`on` says which samples an operation concerns. Sizes are (h, w), points are x, y, and both are in
the pixels of the grid field. `fields` names the image fields that it changes; None is all.
A volume's sizes are (d, h, w), and its points x, y, z.
"""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

Array = np.ndarray
Fields = tuple[str, ...] | None
Colour = tuple[float, ...]  # one number, or one for each channel


class Effect(IntEnum):
    """What is done to a sample's values. A `Recolour` asks for those up to GAMMA."""

    NONE = 0
    BRIGHTNESS = auto()
    CONTRAST = auto()
    SATURATION = auto()
    HUE = auto()
    SOLARIZE = auto()
    POSTERIZE = auto()
    AUTOCONTRAST = auto()
    EQUALIZE = auto()
    GAMMA = auto()
    NOISE = auto()
    ERASE = auto()
    BLEND = auto()
    RESCALE = auto()
    CLIP = auto()
    TO_LEVELS = auto()
    VECTORS = auto()
    RELABEL = auto()


class Warp(NamedTuple):
    """An affine move from a picture of `before` to one of `size`."""

    on: Array
    matrix: Array
    before: Array
    size: Array
    fill: Colour | None = None  # None if the result lies wholly on the picture
    antialiased: bool = False
    exact: bool = False  # it only rearranges pixels, and must not be folded into a blend


class Recolour(NamedTuple):
    """A change of each pixel that does not depend on where it lies."""

    on: Array
    effect: Array
    amount: Array
    fields: Fields
    relative: bool = False  # a threshold is a share of the range


class Blur(NamedTuple):
    on: Array
    sigma: Array
    radius: tuple[int, ...]  # along x, y and, in a volume, z
    fields: Fields


class Sharpen(NamedTuple):
    on: Array
    factor: Array
    fields: Fields


class Noise(NamedTuple):
    on: Array
    keys: Array
    mean: float
    sigma: float
    clip: bool
    fields: Fields


class Erase(NamedTuple):
    on: Array
    box: Array
    keys: Array
    value: Colour | None  # in normalized units; None is random
    fields: Fields


class Tile(NamedTuple):
    """Lays four samples of the batch on a canvas."""

    on: Array
    samples: Array  # (B, 4); the first is the sample itself
    corners: Array  # (B, 4, 2)
    before: Array
    size: Array
    fill: Colour


class Mix(NamedTuple):
    """Within `box`, the sample `partner` gets `weight`. That is `share` of the whole picture."""

    on: Array
    partner: Array
    box: Array
    weight: Array
    share: Array


class Clean(NamedTuple):
    on: Array
    min_size: float
    min_visible: float


Operation = Warp | Recolour | Blur | Sharpen | Noise | Erase | Tile | Mix | Clean
