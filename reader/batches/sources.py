"""Brings stored pictures within a kernel's reach: asks for their pages, or decodes them."""

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reader.batches.passes import Folded, Passes
from reader.batches.pictures import Pictures, Stored
from reader.batches.programs import Destination, Run
from reader.format import codecs
from reader.format.checksums import PIECE_BYTES, WHOLE_BYTES
from reader.format.manifest import Field
from reader.kernels import paging
from reader.kernels.pictures import picture_records
from reader.kernels.stored import Unconfirmed

Array = np.ndarray
_DEMAND = paging.Demand()


class Needs(NamedTuple):
    """For each sample: the box of stored pixels that is read, and the least it is shrunk by."""

    low: Array  # (B, 2) as y, x, or (B, 3) as z, y, x
    high: Array
    reduction: Array

    @classmethod
    def whole(cls, sizes: Array) -> "Needs":
        return cls(0 * sizes, sizes, np.ones(len(sizes)))


def write_pictures(fields: Sequence[tuple[Pictures, Destination]]) -> None:
    """Write fields that have one source, each to its destination."""
    field, source = fields[0][0].field, fields[0][0].source
    if isinstance(source, list):
        table = np.array([(array.ctypes.data, *array.shape[:2]) for array in source], np.int64)
        inputs = picture_records(table[:, 0], table[:, 1:], field.channels, source[0].itemsize)
        for pictures, to in fields:
            Run(pictures, inputs, 0, to)(0, len(inputs))
        return
    inputs, decoded_bytes = source.rows.picture_records(source.stored_as, field)
    every, in_place = [pictures.passes for pictures, _ in fields], field.codec.block(field)
    seeks = not in_place and field.codec.reads == "part"  # only its codec knows where parts lie
    if not seeks and _DEMAND.cold():
        _ask_for_pages(inputs, needs_of(every, source.sizes) if in_place else None)
    runs = [Run(pictures, inputs, decoded_bytes, to) for pictures, to in fields]
    if not in_place:
        _decode_and_run(field, source, inputs, needs_of(every, source.sizes), runs)
        return
    for run in runs:
        try:
            run(0, len(inputs))
        except Unconfirmed:
            for i in range(len(inputs)):
                source.rows.picture_bytes(source.stored_as, i)
            inputs["unchecked"] = False
            run(0, len(inputs))


def _decode_and_run(
    field: Field, source: Stored, inputs: Array, needs: Needs | None, runs: Sequence[Run]
) -> None:
    parts = zip(*(column.tolist() for column in needs or Needs.whole(source.sizes)), strict=True)
    inputs["file"], decoded = 0, []
    for i, (sides, (low, high, shrunk)) in enumerate(
        zip(source.sizes.tolist(), parts, strict=True)
    ):
        data = source.rows.picture_bytes(source.stored_as, i, low, high)
        decoded.append(_decoded(data, field, sides, inputs[i], low, high, shrunk))
        if needs or i == len(inputs) - 1:  # alone if it can, while it is in the cache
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


def needs_of(every: Sequence[Passes], sizes: Array) -> Needs | None:
    """None if a sample reads other samples' pictures."""
    found = []
    for passes in every:
        if not isinstance(passes, Folded):
            found.append(Needs.whole(sizes))
        elif passes.summary.reads_others:
            return None
        else:
            low, high = (
                passes.foldings[end][:, sizes.shape[1] - 1 :: -1] for end in ("low", "high")
            )
            found.append(Needs(low, high, passes.foldings["reduction"]))
    lows, highs, reductions = zip(*found, strict=True)
    # As in `kernels.layers.bounds_of`: at least one pixel, even of a box beside the picture.
    first = np.floor(np.add(lows, 1e-6)).clip(0, sizes - 1)
    stop = np.ceil(highs).clip(first + 1, sizes)
    return Needs(first.min(0).astype(int), stop.max(0).astype(int), np.min(reductions, axis=0))


def _ask_for_pages(inputs: Array, needs: Needs | None) -> None:
    """For the rows that are needed, in each slice that is, and for the rest of their pieces."""
    start, stop = np.zeros(len(inputs), np.int64), inputs["size"]
    if needs:
        rows = np.maximum(inputs["block_height"], 1)
        start = needs.low[:, -2] // rows * inputs["stride"]
        stop = -(-needs.high[:, -2] // rows) * inputs["stride"]
    if needs and needs.low.shape[1] == 3:
        slices = [np.arange(*ends) for ends in zip(needs.low[:, 0], needs.high[:, 0], strict=True)]
        owner = np.repeat(np.arange(len(inputs)), [len(needed) for needed in slices])
        inputs = inputs[owner]
        start, stop = (
            end[owner] + np.concatenate(slices) * inputs["slab"] for end in (start, stop)
        )
    size = inputs["size"]
    piece = np.where(inputs["unchecked"], np.where(size > WHOLE_BYTES, PIECE_BYTES, size), 1)
    start, stop = start // piece * piece, np.minimum(-(-stop // piece) * piece, size)
    paging.want(inputs["address"] + start, stop - start)
