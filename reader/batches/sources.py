"""Brings stored pictures within a kernel's reach: asks for their pages, or decodes them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from reader.augment.passes import Paint, Passes, Share
from reader.batches.pictures import Pictures
from reader.batches.programs import Program
from reader.batches.records import picture_records
from reader.batches.writing import Destination
from reader.format import codecs
from reader.kernels import paging
from reader.kernels import program as kernel

Array = np.ndarray
_DEMAND = paging.Demand()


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
    if not isinstance(source, list) and _DEMAND.cold():
        _ask_for_pages(table, None if field.encoded else _needs(every, table[:, 2]))
    if not field.encoded:
        for pictures, to in fields:
            _write_all(pictures, inputs, to)
        return
    programs = [Program(pictures, inputs, to) for pictures, to in fields]
    needs, decoded = _needs(every, table[:, 2]), []
    for i, (address, size, height, width) in enumerate(table.tolist()):
        needed = (height, 1) if needs is None else needs[1:, i].tolist()
        pixels, halvings = codecs.decode_top(bytes_at(address, size), field, height, width, *needed)
        inputs["address"][i], inputs["halvings"][i] = pixels.ctypes.data, halvings
        inputs["height"][i], inputs["width"][i] = pixels.shape[:2]
        inputs["stride"][i] = pixels.nbytes // len(pixels)
        decoded.append(pixels)
        if needs is not None or i == count - 1:  # alone if it can, while it is in the cache
            for program in programs:
                program.run(i + 1 - len(decoded), i + 1)
            decoded.clear()


def _write_all(pictures: Pictures, inputs: Array, to: Destination) -> None:
    """With small pictures, making a program takes as long as running it. One stage needs none."""
    field, scaling = pictures.field, pictures.passes.scaling
    only = not pictures.passes.passes and to.direct_stage(
        field.stored_dtype, field.channels, scaling
    )
    if only:
        arguments = to.arguments(field, scaling)
        stride = arguments.strides[0] * (len(arguments) > 1)
        kernel.run_each(only, inputs, to.records, arguments.ctypes.data, stride)
    else:
        Program(pictures, inputs, to).run(0, len(inputs))


def _needs(every: Sequence[Passes], heights: Array) -> Array | None:
    """(3, B): the first and last stored row that is read, and the least that it is shrunk by.

    None if a sample reads other samples' pictures.
    """
    own, found = np.arange(len(heights))[:, None], []
    for passes in every:
        needs = np.array([0 * heights, heights, 1 + 0 * heights], float)
        for one in passes.passes:
            if isinstance(one, Share):
                return None
            if isinstance(one, Paint):
                layers = one.layers
                reads = one.on[:, None] & (layers.source >= 0)
                if (reads.sum(axis=1) > 1).any() or (reads & (layers.source != own)).any():
                    return None
                at = reads.nonzero()
                needs[:, at[0]] = (
                    layers.low[at][:, 1],
                    layers.high[at][:, 1],
                    layers.reach[at].min(1),
                )
        found.append(needs)
    least, most = np.min(found, axis=0), np.max(found, axis=0)
    return np.array([least[0], most[1], least[2]])


def _ask_for_pages(table: Array, needs: Array | None) -> None:
    address, size, height, _ = table.T
    if needs is not None:
        top, bottom = (needs[:2].astype(np.int64) + np.array([[0], [2]])).clip(0, height)
        address, size = address + top * (size // height), (bottom - top) * (size // height)
    paging.want(address, size)
