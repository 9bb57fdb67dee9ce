"""One pixel field of one batch: what to read, and how to write it."""

from dataclasses import dataclass

import numpy as np

from reader.batches.rows import Rows
from reader.format import codecs
from reader.format.geometry import Warp
from reader.format.manifest import Field
from reader.format.normalization import Scaling, scaling_of
from reader.kernels import paging
from reader.kernels.jit import bytes_at, tag
from reader.kernels.pixels import write_pixels

_STREAM_BYTES = 4 << 20  # a smaller batch may still be in the cache when it is used
_DEMAND = paging.Demand()
# torch has almost no operations on these.
WIDER = {"uint16": "int32", "uint32": "int64"}


@dataclass
class Pictures:
    field: Field
    source: tuple[Rows, str] | list[np.ndarray]  # stored pictures, or contiguous (H, W, C) arrays
    warp: Warp | None
    scaling: Scaling | None
    stacked: bool

    @property
    def stored_sizes(self) -> np.ndarray:
        if isinstance(self.source, list):
            return np.array([array.shape[:2] for array in self.source], np.int64)
        rows, store = self.source
        return rows.extents(store)[:, 2:]

    @property
    def sizes(self) -> np.ndarray:
        return self.warp.size if self.warp else self.stored_sizes

    @property
    def shapes(self) -> np.ndarray:
        """Each sample's shape as returned: (C, H, W), or (H, W) for a mask."""
        sizes = self.sizes
        shapes = np.empty((len(sizes), 3), np.int64)
        shapes[:, 0], shapes[:, 1], shapes[:, 2] = self.field.channels, sizes[:, 0], sizes[:, 1]
        return shapes if self.field.kind == "image" else shapes[:, 1:]

    @property
    def stacked_shape(self) -> tuple[int, ...]:
        sizes, channels = self.sizes, [self.field.channels] if self.field.kind == "image" else []
        return len(sizes), *channels, *sizes[0].tolist()

    def output_dtype(self, wanted: str | None) -> str:
        if self.field.kind == "mask":
            return "int64"
        if wanted or self.scaling or self.field.prenormalized:
            return wanted or "float32"
        return WIDER.get(self.field.dtype, self.field.dtype)


def write(pictures: Pictures, out: np.ndarray, dtype: str, planar: bool) -> None:
    """Fill `out` with the pictures, one after another."""
    field, warp, scaling = pictures.field, pictures.warp, pictures.scaling
    if scaling is None and dtype != field.stored_dtype and "float" in dtype:
        scaling = scaling_of(Field(field.kind, field.dtype, field.shape))
    tags, channels = (tag(field.stored_dtype), tag(dtype)), field.channels
    form = channels, channels == 3 or None, (planar and channels > 1) or None
    stream, log = out.nbytes > _STREAM_BYTES, (scaling and scaling.log) or None
    usual = (field.stored_dtype, dtype, *form, log) == ("uint8", "float32", 3, True, True, None)

    def run(table: np.ndarray, warp: Warp | None, scaling: Scaling | None, at: int) -> None:
        write_pixels(
            *tags, table, *form, warp and tuple(warp), field.kind == "mask",
            scaling and scaling.constants, log, stream, (usual and stream) or None, at,
        )  # fmt: skip

    at = out.ctypes.data
    if isinstance(pictures.source, list):
        return run(_table(pictures.source), warp, scaling, at)
    rows, store = pictures.source
    table = rows.pictures(store)
    if _DEMAND.cold():
        paging.want(*_needed(table, None if field.encoded else warp))
    if not field.encoded:
        return run(table, warp, scaling, at)
    steps = (pictures.shapes.prod(axis=1) * out.itemsize).tolist()
    for i, (address, size, height, width) in enumerate(table.tolist()):
        one, data = slice(i, i + 1), bytes_at(address, size)
        own = warp and warp.take(one)
        if own and field.storage == "jpeg":
            pixels, own = codecs.decode_window(data, field, height, width, own)
        else:
            pixels = codecs.decode(data, field, height, width)
        run(_table([pixels]), own, scaling and scaling.take(one), at)
        at += steps[i]


def _needed(table: np.ndarray, warp: Warp | None) -> tuple[np.ndarray, np.ndarray]:
    """The addresses and sizes of the rows that a warp reads."""
    address, size, height, _ = table.T
    if warp is None:
        return address, size
    top = warp.corner[:, 0].astype(np.int64).clip(0, height)
    rows = np.minimum(warp.extent[:, 0].astype(np.int64) + 2, height - top)
    return address + top * (size // height), rows * (size // height)


def _table(arrays: list[np.ndarray]) -> np.ndarray:
    return np.array([(a.ctypes.data, a.nbytes, *a.shape[:2]) for a in arrays], np.int64)
