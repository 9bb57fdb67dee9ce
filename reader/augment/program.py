"""`Program`: a list of steps, lowered once into the table that the compiled planner draws."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from reader.caching import cached
from reader.kernels.jit import stage
from reader.kernels.planner.records import Step
from reader.kernels.records import BICUBIC, BILINEAR, NEAREST

INTERPOLATIONS = {"bilinear": BILINEAR, "bicubic": BICUBIC, "nearest": NEAREST}
Colour = tuple[float, ...]  # one number, or one for each channel


class Draw(NamedTuple):
    """What one step does for a sample. `stage`, in `kernels.planner`, explains its `values`."""

    stage: Callable[..., None]
    values: Sequence[float] = ()
    size: Sequence[int] = ()  # (h, w), or (d, h, w)
    colour: Colour = ()  # of what it uncovers or erases
    fields: tuple[str, ...] | None = None  # the images whose values it changes; None is all
    changes: bool = False  # whether it changes values
    on_masks: bool = False  # whether those operations are for class masks too
    blends: bool = False  # whether its move may interpolate
    in_window: bool = False  # a crop or a flip, which can join those before it in one window
    joins: int = 0  # the kind of operation, if it joins samples
    too_large: Callable[[str, str], Exception] | None = None  # given a crop's and a picture's size
    interpolation: str = "bilinear"
    reads: Literal["boxes", "mask", "instance_masks"] | None = None  # a kind that it looks at
    mask_fill: float | None = None  # of what it uncovers of class masks, in place of "ignore"


class StepRow(NamedTuple):
    parent: int
    branch: int  # of the parent's key, or -1 for that key itself
    draw: Draw | None = None
    gate: tuple[float, float, float] = (0, 0, 0)  # see `Step`
    per_batch: bool = False


class ForegroundSearch(NamedTuple):
    """A crop that wants labelled pixels, which are found before the planner runs."""

    branches: list[int]  # from a sample's key to the crop's
    chance: float


class Program:
    """Rows form a tree. Row 0, its root, has the samples' own keys."""

    def __init__(self, view: str | None = None) -> None:
        self.view, self.rows = view, [StepRow(0, -1)]
        self.searches: list[ForegroundSearch] = []
        self.arena_bytes = 2048  # for each sample. It grows when a batch needs more
        self.arrays: list[np.ndarray] = []  # that the planner reads

    def add(self, row: StepRow) -> int:
        self.rows.append(row)
        return len(self.rows) - 1

    def search(self, parent: int, branch: int, chance: float) -> int:
        """The number of a new search for the row that is about to be added."""
        branches = [branch]
        while parent:
            parent, branch = self.rows[parent][:2]
            branches.insert(0, branch)
        self.searches.append(
            ForegroundSearch([number for number in branches if number >= 0], chance)
        )
        return len(self.searches) - 1

    @cached
    def draws(self) -> list[Draw]:
        return [row.draw for row in self.rows if row.draw]

    @cached
    def reads(self) -> set[str]:
        return {draw.reads for draw in self.draws if draw.reads}

    @cached
    def address(self) -> int:
        """Of the rows as `Step` records. This compiles their stages."""
        table, windows = np.zeros(len(self.rows), Step.dtype), True
        for step, (parent, branch, draw, gate, per_batch) in zip(table, self.rows, strict=True):
            step["parent"], step["branch"], step["gate"] = parent, branch, gate
            step["per_batch"] = per_batch
            step["windows"] = windows = windows and not gate[2] and (not draw or draw.in_window)
            if draw:
                step["draw"], step["joins"] = stage(draw.stage), draw.joins
                step["interpolation"] = INTERPOLATIONS[draw.interpolation]
                step["size"][: len(draw.size)] = draw.size[::-1]
                step["values"][: len(draw.values)] = draw.values
        self.arrays.append(table)
        return table.ctypes.data
