"""The records through which Python tells the stages what to do.

Each class gives a NumPy dtype. Python fills arrays of it, and compiled code reads their items by
name. Pairs of numbers are x, y, and positions are in pixels from a picture's top left corner.
"""

from typing import Annotated, ClassVar, get_args

import numpy as np

Array = np.ndarray


class Record:
    dtype: ClassVar[np.dtype]

    def __init_subclass__(cls) -> None:
        plain = {int: "i8", float: "f8", bool: "?"}
        fields = [
            (name, plain[kind]) if kind in plain else (name, *get_args(kind)[1:])
            for name, kind in cls.__annotations__.items()
        ]
        cls.dtype = np.dtype(fields, align=True)


class Picture(Record):
    """Pixels in memory. A pixel's channels lie side by side, unless `plane` is set.

    A volume is one tall picture, with its slices below one another. Only stages that
    are written for volumes tell them apart.
    """

    address: int
    height: int
    width: int
    channels: int
    stride: int  # bytes from one row to the next
    pixel: int  # bytes from one pixel to the next
    plane: int  # bytes from one channel to the next, if each has a plane of its own
    depth: int  # slices, which share the rows of `height`
    slab: int  # bytes from one slice to the next
    halvings: int  # how often the JPEG decoder has halved it
    streamed: bool  # whether writes to it should bypass the caches


class Band(Record):
    """Some rows of a picture as float32, a plane for each channel. They fit the first cache."""

    address: int
    plane: int
    channels: int
    top: int
    rows: int
    count: int  # pixels
    staging: int  # the address of room for twice as many planes
    notes: int  # the address of this stage's own NOTE_FLOATS for each channel
    measuring: bool  # this stage is to fill its notes, and change nothing


NOTE_FLOATS = 1024


class Slot(Record):
    """One place in the samples' lists of stages. Each sample has its own stage there, or none."""

    role: int  # see program.py
    arguments: int  # the address of the stages' third records
    stride: int  # the bytes from one sample's to the next


class Scaling(Record):
    constants: int  # the address of (5, channels) float32: shift, scale, base, low and high
    pixel: int  # the bytes of a pixel, if it is kept in the scratch memory


class Layer(Record):
    """What one source picture, or one colour, contributes to a moved picture."""

    painter: int  # which of the painters below suits it
    source: int  # the sample that it shows, or one of CURRENT, FILL and UNUSED
    matrix: Annotated[Array, "f8", (3, 3)]  # from the result to the source
    flip: Annotated[Array, "u1", (2,)]  # the result is mirrored afterwards
    reach: Annotated[Array, "f8", (2,)]  # the source pixels to average over, against aliasing
    low: Annotated[Array, "f8", (2,)]  # no source pixel outside low..high is read
    high: Annotated[Array, "f8", (2,)]
    edges: int  # the address of (edge_count, 3) float64: it lies where all a x + b y + c >= 0
    edge_count: int
    fill: int  # the address of a pixel


class VolumeLayer(Record):
    """A `Layer` of a volume. Its triples are x, y, z, and its edges a x + b y + c z + d."""

    painter: int
    source: int
    matrix: Annotated[Array, "f8", (4, 4)]
    flip: Annotated[Array, "u1", (3,)]
    reach: Annotated[Array, "f8", (3,)]  # always 1: a volume is not antialiased
    low: Annotated[Array, "f8", (3,)]
    high: Annotated[Array, "f8", (3,)]
    edges: int
    edge_count: int
    fill: int


CURRENT, FILL, UNUSED = -1, -2, -3
NO_PAINTER, FILLED, SHIFTED, PICKED, PICKED_TURNED, RESAMPLED, WARPED, WARPED_WIDE = range(8)


class Painting(Record):
    """A moved picture: layers painted over one another."""

    depth: int
    height: int  # of one slice
    width: int
    layers: int  # their address
    count: int
    inputs: int  # the address of all samples' Pictures
    painters: int  # the address of each painter's stage
    may_view: bool  # of a volume: only the stages in `voxels.py` will read the result


class Change(Record):
    """The argument of every stage in `colours.py` and `patches.py`."""

    measures: bool  # it first runs over all bands only to take notes
    amount: float
    second: float
    low: float  # results are clipped to low..high
    high: float
    box: Annotated[Array, "i8", (4,)]  # left, top, right, bottom
    key: int
    values: int  # the address of (2, channels) float32
    partner: int  # the address of another sample's Picture
    stage: int  # the address of the stage that loads that, or of one to run on each channel


class Kernel(Record):
    """A filter: `own` times the picture, plus the picture weighted down and then across."""

    down: int  # the address of float32 weights, from the centre outwards
    across: int
    radius: Annotated[Array, "i8", (2,)]
    own: float
    low: float
    high: float
    keeps_border: bool
    stage: int  # for a volume: the address of the stage that filters a picture


class Mask(Record):
    """One instance mask to draw. Drawing fills in the fields from `source_area` on."""

    runs: int  # the address of uint32 run lengths, row by row, starting with zeros
    run_count: int
    height: int
    width: int
    layer: int  # its address
    stage: int
    clear: int  # the bytes to zero at the target first
    source_area: int
    area: int
    left: int
    top: int
    right: int
    bottom: int


TRIES = 16


class Search(Record):
    """Which labelled pixels of a mask are wanted, as shares of their count, and where they are."""

    ignored: int  # a value that counts no more than 0 does
    shares: Annotated[Array, "f8", (TRIES,)]
    found: Annotated[Array, "f8", (TRIES, 2)]


PICTURE, BAND, SCALING = Picture.dtype, Band.dtype, Scaling.dtype
LAYER, VOLUME_LAYER, CHANGE = Layer.dtype, VolumeLayer.dtype, Change.dtype
