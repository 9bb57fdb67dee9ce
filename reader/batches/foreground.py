"""Random labelled pixels of stored masks, for `RandomCrop(foreground=...)`.

The functions take (B, tries) shares in 0..1, and return (B, tries, 2) pixel centres as x, y. They
are NaN for a sample that is not `on`, or has no labelled pixel.
"""

import numpy as np

from reader.batches.pictures import Stored
from reader.batches.rows import Rows, gather
from reader.format.manifest import Field
from reader.kernels import foreground, program
from reader.kernels.jit import stage
from reader.kernels.pictures import picture_records
from reader.kernels.records import Wanted

Array = np.ndarray


def in_class_masks(source: Stored, field: Field, on: Array, shares: Array) -> Array:
    """Every class counts but 0 and the mask's fill."""
    searches = np.zeros(len(on), Wanted.dtype)
    searches["shares"], searches["found"], searches["ignored"] = shares, np.nan, field.fill
    find, at = stage(foreground.find_labelled, field.dtype), searches.ctypes.data
    for i in np.flatnonzero(on).tolist():
        pixels = source.rows.decoded(source.stored_as, field, i)
        address, size = np.array([pixels.ctypes.data]), source.sizes[i : i + 1]
        mask = picture_records(address, size, 1, pixels.itemsize)
        program.run_each(find, mask, mask, at + i * searches.itemsize, 0)
    return searches["found"]


def in_instance_masks(rows: Rows, name: str, sizes: Array, on: Array, shares: Array) -> Array:
    """A pixel counts once for each instance that covers it."""
    addresses, lengths, counts = rows.spans(name)
    runs, first = np.empty(lengths.sum() // 4, np.uint32), (lengths.cumsum() - lengths) // 4
    gather(addresses, lengths, runs)
    mask = np.repeat(np.arange(len(first)), lengths // 4)
    filled = runs * ((np.arange(len(runs)) - first[mask]) & 1)
    covered, passed = (
        np.concatenate([[0], part.cumsum(dtype=np.int64)]) for part in (filled, runs)
    )
    ends = covered[np.append(first, len(runs))[np.concatenate([[0], counts.cumsum()])]]
    found, on = np.full((*shares.shape, 2), np.nan), on & (np.diff(ends) > 0)
    wanted = (ends[:-1, None] + np.floor(shares * np.diff(ends)[:, None]).astype(np.int64))[on]
    run = covered.searchsorted(wanted, "right") - 1
    place = passed[run] - passed[first[mask[run]]] + wanted - covered[run]
    found[on] = np.stack(np.divmod(place, sizes[on, 1:])[::-1], axis=-1) + 0.5
    return found
