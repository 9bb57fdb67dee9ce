"""The records through which Python tells the stages what to do.

Each class gives a NumPy dtype. Python fills arrays of it, and compiled code reads their items by
name. Pairs of numbers are x, y, and positions are in pixels from a picture's top left corner.
"""

import struct
from typing import Annotated, Any, ClassVar, get_args

import numba
import numpy as np
from numba import types
from numba.core.datamodel.models import RecordModel
from numba.extending import register_model, typeof_impl

from reader.kernels.jit import helper
from reader.kernels.pointers import pointer, record
from reader.kernels.points import POINT, Affine, Point, lower, rint, total

Array = np.ndarray
Numbers = tuple[float, ...]
SHIFT, SCALE, BASE, LOW, HIGH = range(5)  # the constants of a normalization
_PLAIN = {int: ("i8",), float: ("f8",), bool: ("?",)}
_CODES = {int: "q", float: "d", bool: "?"}
_TUPLES = {  # NumPy sees an array, and compiled code a value
    Point: ((3,), POINT),
    Affine: ((4, 3), types.UniTuple(POINT, 4)),
    Numbers: ((16,), types.UniTuple(types.float64, 16)),
}


class _WithTuples(types.Record):  # type: ignore[misc]
    """Numba's type for a record, with tuples and points in place of some of its arrays."""

    dtype = None

    def __init__(self, plain: Any, kinds: dict[str, Any]) -> None:
        self.dtype, members = plain.dtype, []
        for name, field in plain.fields.items():
            kind = _TUPLES[kinds[name]][1] if kinds[name] in _TUPLES else field.type
            members.append((name, {"type": kind, "offset": field.offset}))
        super().__init__(members, plain.size, aligned=True)


register_model(_WithTuples)(RecordModel)


class _RecordClass(type):
    """Lets compiled code name a class, as in `record(address, 0, Picture)`."""


class Record(metaclass=_RecordClass):
    dtype: ClassVar[np.dtype]
    type: ClassVar[Any]  # Numba's
    layout: ClassVar[
        struct.Struct
    ]  # of a record with only plain members: the fastest way to fill it

    def __init_subclass__(cls) -> None:
        kinds = cls.__annotations__
        forms = _PLAIN | {kind: ("f8", shape) for kind, (shape, _) in _TUPLES.items()}
        fields = [(name, *(forms.get(kind) or get_args(kind)[1:])) for name, kind in kinds.items()]
        cls.dtype = np.dtype(fields, align=True)
        cls.type = numba.from_dtype(cls.dtype)
        if _TUPLES.keys() & kinds.values():
            cls.type = _WithTuples(cls.type, kinds)
        if _PLAIN.keys() >= {*kinds.values()}:
            cls.layout = struct.Struct("".join(_CODES[kind] for kind in kinds.values()) + "0q")


typeof_impl.register(_RecordClass)(lambda kind, _: types.DType(kind.type))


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
    # The rest concerns a picture in a pack, which is read through `stored.fetched`.
    unchecked: bool
    file: int  # the address of its PixelFile; 0 if its pixels can be read as they are
    row: int  # in that
    size: int  # bytes
    seed: int  # of its checksums
    block_height: int  # the rows that `stride` steps over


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


REPLACE, CHANGE, KEEP, SNAPSHOT = range(4)


class Pass(Record):
    """One trip over a picture's pixels. Its role is one of these:

    REPLACE   stage(picture, next picture, argument), for a Painting or a Kernel
    CHANGE    stage(band, picture, Change). Neighbours run on one band after another
    KEEP      stores the changed bands in the next picture
    SNAPSHOT  waits for all samples, whose pictures become the sources of what follows
    """

    role: int
    stage: int  # its number in `stages.py`
    element: int  # the dtype of the picture; for KEEP, of the next one
    argument: int  # its address
    next: int  # the address of the sample's next pass, or 0
    address: int  # of the stage


class Snapshot(Record):
    picture: int  # the address of this sample's among all samples' new Pictures
    offset: int  # of its pixels, in the room for all


class Constants(Record):
    constants: int  # the address of (5, channels) float32: SHIFT, SCALE, BASE, LOW and HIGH


class Edge(Record):
    """A layer lies where `normal * point + offset >= 0` for all of its edges."""

    normal: Point
    offset: float


class Layer(Record):
    """What one source picture, or one colour, contributes to a moved picture or volume."""

    above: int  # the address of the layer that is painted over it, or 0
    source: int  # the sample that it shows, or CURRENT or FILL
    matrix: Affine  # from the result to the source
    flip: Point  # the result is mirrored afterwards along the axes that are 1
    reach: Point  # the source pixels to average over, against aliasing; 1 in a volume
    low: Point  # no source pixel outside low..high is read
    high: Point
    edges: int  # their address
    edge_count: int
    step: int  # the row of the step whose fill it is
    interpolation: int  # of the moves that blend
    lowest: float  # what a cubic's overshoot is clipped to
    highest: float
    remap: int  # the address of a `remaps.Remap` in place of the matrix, or 0
    painter: int  # which of those below suits it
    stage: int  # the painter's address
    fill: int  # the address of a pixel


CURRENT, FILL = -1, -2
PAINTER_COUNT = 12
(
    FILLED, SHIFTED, PICKED, PICKED_TURNED, RESAMPLED, WARPED, WARPED_WIDE,
    RESAMPLED_CUBIC, SAMPLED, SAMPLED_LINEAR, SAMPLED_CUBIC, PADDED,
) = range(PAINTER_COUNT)  # fmt: skip
# As in Pillow, a resize has a milder cubic than all other moves.
BILINEAR, NEAREST, BICUBIC, SHARP_BICUBIC = range(4)


class Painting(Record):
    """A moved picture: layers painted over one another."""

    depth: int
    height: int  # of one slice
    width: int
    layers: int  # the address of the lowest
    inputs: int  # the address of all samples' Pictures
    window: int  # of a `stored.Window`
    may_view: bool  # of a volume: only the stages in `voxels.py` will read the result


class Change(Record):
    """The argument of every stage in `colours.py` and `patches.py`."""

    measures: bool  # it first runs over all bands only to take notes
    amount: float
    mean: float  # of noise
    log: bool  # the result is a logarithm, to be undone
    low: float  # results are clipped to low..high
    high: float
    box: Annotated[Array, "i8", (4,)]  # left, top, right, bottom
    key: int
    values: int  # the address of (2, channels) float32
    sample: int  # a partner, and the dtype that it has
    theirs: int
    partner: int  # the address of its Picture
    stage: int  # the address of the stage that loads that, or of one to run on each channel


class Kernel(Record):
    """A filter: `centre` times the picture, plus the picture weighted down and then across."""

    down: int  # the address of float32 weights, from the centre outwards
    across: int
    radius: Annotated[Array, "i8", (2,)]
    centre: float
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
    source_area: int
    area: int
    left: int
    top: int
    right: int
    bottom: int


TRIES = 16


class Wanted(Record):
    """Which labelled pixels of a mask are wanted, as shares of their count, and where they are."""

    ignored: int  # a value that counts no more than 0 does
    shares: Annotated[Array, "f8", (TRIES,)]
    found: Annotated[Array, "f8", (TRIES, 2)]


class Labelled(Record):
    point: Point


@helper
def size_at(extents: int, index: int, axes: int) -> Point:
    """From rows of int64 with a picture's first byte, its bytes, and then its sides."""
    row = pointer(extents + 8 * index * (2 + axes), np.int64)
    return Point(row[axes + 1], row[axes], row[2] if axes == 3 else 1)


@helper
def set_box(change: Change, low: Point, high: Point) -> None:
    low, high = rint(low), rint(high)
    change.box[0], change.box[1], change.box[2], change.box[3] = low.x, low.y, high.x, high.y


@helper
def covers(layer: Layer, size: Point) -> bool:
    """Whether it lies on every pixel of a picture of `size`."""
    inside = True
    for number in range(layer.edge_count):
        edge = record(layer.edges, number, Edge)
        inside &= total(lower(edge.normal * 0.5, edge.normal * (size - 0.5))) >= -edge.offset
    return inside
