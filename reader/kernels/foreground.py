"""Finds random pixels that a mask labels."""

import numpy as np

from reader.kernels.elements import Element
from reader.kernels.jit import helper
from reader.kernels.pointers import pointer
from reader.kernels.records import Picture, Wanted


@helper
def _labelled(value: int, ignored: int) -> bool:
    return (value != 0) & (value != ignored)


def find_labelled(mask: Picture, _: Picture, search: Wanted, stored: Element) -> None:
    before, total = np.empty(mask.height + 1, np.int64), np.int64(0)
    ignored = np.int32(search.ignored)
    for y in range(mask.height):
        values, count = pointer(mask.address + y * mask.stride, stored), np.int32(0)
        for x in range(mask.width):
            count = np.int32(count + _labelled(values[x], ignored))
        before[y], total = total, total + count
    before[mask.height] = total
    for k in range(len(search.shares) if total else 0):
        wanted, x, y = int(search.shares[k] * total), -1, 0
        while before[y + 1] <= wanted:
            y += 1
        values, wanted = pointer(mask.address + y * mask.stride, stored), wanted - before[y]
        while wanted >= 0:
            x += 1
            wanted -= _labelled(values[x], ignored)
        search.found[k, 0], search.found[k, 1] = x + 0.5, y + 0.5
