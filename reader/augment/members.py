"""A plan is drawn on the grid. A pair member of another size gets it at its own scale."""

import numpy as np

from reader.augment import operations as asked
from reader.augment.operations import Operation
from reader.augment.plan import Plan
from reader.augment.window import Window, scaled_size
from reader.format.geometry import matrix_of

Array = np.ndarray


def in_pixels_of(plan: Plan, sizes: Array, covered: Array) -> tuple[Window | None, list[Operation]]:
    """A plan's window and operations for a field of `sizes`, of which the grid shows `covered`."""
    if np.array_equal(sizes, plan.stored_sizes):
        return plan.window, plan.operations
    ratio, window = covered / plan.stored_sizes, plan.window
    if not np.array_equal(sizes, covered):
        window = window or Window.whole(plan.stored_sizes)
    return window and window.scaled(ratio), [_scaled(o, ratio) for o in plan.operations]


def _scaled(operation: Operation, ratio: Array) -> Operation:
    if isinstance(operation, asked.Erase | asked.Mix):
        box = np.rint(operation.box * np.tile(ratio[:, ::-1], 2)).astype(np.int64)
        return operation._replace(box=box)
    if not isinstance(operation, asked.Warp | asked.Tile):
        return operation
    before, size = scaled_size(operation.before, ratio), scaled_size(operation.size, ratio)
    if isinstance(operation, asked.Tile):
        corners = np.rint(operation.corners * ratio[:, None, ::-1])
        return operation._replace(corners=corners, before=before, size=size)
    to_grid, from_grid = (operation.before / before)[:, ::-1], (size / operation.size)[:, ::-1]
    matrix = matrix_of(from_grid) @ operation.matrix @ matrix_of(to_grid)
    return operation._replace(matrix=matrix, before=before, size=size)
