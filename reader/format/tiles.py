"""How `storage: tiles` cuts up a picture or a volume."""

import itertools
import math
from collections.abc import Iterator, Sequence

_SIDE = {2: 128, 3: 32}  # of a picture's tile, and of a volume's


def touched(
    sides: Sequence[int], low: Sequence[int], high: Sequence[int]
) -> Iterator[tuple[int, tuple[slice, ...]]]:
    """The number and the place of each tile with a pixel from `low` to before `high`, in order."""
    side, along = _SIDE[len(sides)], []
    counts = [-(-whole // side) for whole in sides]
    for axis, whole in enumerate(sides):
        stride = math.prod(counts[axis + 1 :])
        own = range(low[axis] // side, -(-high[axis] // side))
        along.append([(n * stride, slice(n * side, min((n + 1) * side, whole))) for n in own])
    for tile in itertools.product(*along):
        numbers, place = zip(*tile, strict=True)
        yield sum(numbers), place
