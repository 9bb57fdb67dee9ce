"""Brings stored pictures within a kernel's reach: asks for their pages, or decodes them."""

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from reader.batches.passes import Folded, Passes
from reader.batches.pictures import Pictures
from reader.batches.programs import Destination, Run
from reader.format import codecs
from reader.format.manifest import Field
from reader.kernels import paging
from reader.kernels.pictures import picture_records

Array = np.ndarray
_DEMAND = paging.Demand()


class _Needs(NamedTuple):
    """For each sample: the box of stored pixels that is read, and the least it is shrunk by."""

    low: Array  # (B, 2) as y, x, or (B, 3) as z, y, x
    high: Array
    reduction: Array

    @classmethod
    def whole(cls, sizes: Array) -> "_Needs":
        return cls(0 * sizes, sizes, np.ones(len(sizes)))


def bytes_at(address: int, size: int) -> Array:
    """A read-only view of memory that the caller keeps alive."""
    return np.frombuffer(pa.foreign_buffer(address, size), np.uint8)


def write_pictures(fields: Sequence[tuple[Pictures, Destination]]) -> None:
    """Write fields that have one source, each to its destination."""
    field, source = fields[0][0].field, fields[0][0].source
    if isinstance(source, list):
        table = np.array([(a.ctypes.data, a.nbytes, *a.shape[:2]) for a in source], np.int64)
    else:
        table = source.rows.pictures(source.stored_as)
    itemsize, count = np.dtype(field.stored_dtype).itemsize, len(table)
    inputs = picture_records(table[:, 0], table[:, 2:], field.channels, itemsize)
    every = [pictures.passes for pictures, _ in fields]
    seeks = field.encoded and field.codec.reads == "part"  # only its codec knows where parts lie
    if not (isinstance(source, list) or seeks) and _DEMAND.cold():
        _ask_for_pages(table, None if field.encoded else _needs(every, table[:, 2:]))
    if not field.encoded:
        for pictures, to in fields:
            Run(pictures, inputs, to)(0, count)
        return
    runs = [Run(pictures, inputs, to) for pictures, to in fields]
    needs, decoded = _needs(every, table[:, 2:]), []
    parts = zip(*(column.tolist() for column in needs or _Needs.whole(table[:, 2:])), strict=True)
    for i, ((address, size, *sides), part) in enumerate(zip(table.tolist(), parts, strict=True)):
        decoded.append(_decoded(bytes_at(address, size), field, sides, inputs[i], *part))
        if needs or i == count - 1:  # alone if it can, while it is in the cache
            for run in runs:
                run(i + 1 - len(decoded), i + 1)
            decoded.clear()


def _decoded(
    data: Array, field: Field, sides: list[int], record: np.void, low: list[int], high: list[int],
    reduction: float,
) -> Array:  # fmt: skip
    """Decode at least the part from `low` to `high`, and point a `Picture` record at it."""
    pixels, origin, size, halvings = codecs.decode_part(data, field, sides, low, high, reduction)
    if size:
        (record["height"], record["width"]), record["halvings"] = size, halvings
    # Stages count from the whole picture's corner, and read nothing outside their layer's box.
    steps = [math.prod(pixels.shape[n + 1 :]) * pixels.itemsize for n in range(len(sides))]
    record["address"] = pixels.ctypes.data - sum(map(operator.mul, origin, steps))
    record["slab"], record["stride"] = steps[0], steps[-2]
    return pixels


def _needs(every: Sequence[Passes], sizes: Array) -> _Needs | None:
    """None if a sample reads other samples' pictures."""
    found = []
    for passes in every:
        if not isinstance(passes, Folded):
            found.append(_Needs.whole(sizes))
        elif passes.summary.reads_others:
            return None
        else:
            low, high = (
                passes.foldings[end][:, sizes.shape[1] - 1 :: -1] for end in ("low", "high")
            )
            found.append(_Needs(low, high, passes.foldings["reduction"]))
    lows, highs, reductions = zip(*found, strict=True)
    # As in `kernels.layers.bounds_of`: at least one pixel, even of a box beside the picture.
    first = np.floor(np.add(lows, 1e-6)).clip(0, sizes - 1)
    stop = np.ceil(highs).clip(first + 1, sizes)
    return _Needs(first.min(0).astype(int), stop.max(0).astype(int), np.min(reductions, axis=0))


def _ask_for_pages(table: Array, needs: _Needs | None) -> None:
    """For the rows that are needed, in each slice that is."""
    address, size, sizes = table[:, 0], table[:, 1], table[:, 2:]
    if needs:
        row = size // sizes[:, :-1].prod(axis=1)
        address, size = address + needs.low[:, -2] * row, (needs.high - needs.low)[:, -2] * row
    if needs and sizes.shape[1] == 3:
        slices = [np.arange(*ends) for ends in zip(needs.low[:, 0], needs.high[:, 0], strict=True)]
        owner = np.repeat(np.arange(len(table)), [len(needed) for needed in slices])
        address = address[owner] + np.concatenate(slices) * (row * sizes[:, 1])[owner]
        size = size[owner]
    paging.want(address, size)
