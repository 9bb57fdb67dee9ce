"""Masks as Kaggle writes them: pairs of a start and a length, in a picture laid out as one line."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from packer.errors import Unreadable
from packer.geometry import masks
from packer.geometry.placement import Size, place
from packer.recipe.table_keys import RunOrder, RunStarts
from packer.sources.instances.annotation import CocoRle, Numbers
from packer.sources.tables.box_columns import is_empty, items_in
from packer.sources.tables.rows import Cell

RLE_HEADING = re.compile(
    r"(?i)encoded[ _]?pixels|(.*_)?rle(_.*)?|segmentation|annotation|encoding|mask"
)
_NO_RUNS = re.compile(r"\[?\s*(-1(\.0)?|0|[01][ ,]+0)\s*\]?")
_NUMBERS = re.compile(r"[0-9\s,\[\]]+")


def has_runs(cell: Cell) -> bool:
    short = not isinstance(cell, str | list) or len(cell) < 10
    return not (short and (is_empty(cell) or _NO_RUNS.fullmatch(str(cell).strip())))


def pairs_in(cell: Cell) -> np.ndarray:
    """(N, 2), as they are written."""
    written = " ".join(map(str, cell)) if isinstance(cell, list) else str(cell)
    odd = ""
    with suppress(OverflowError, ValueError):
        if _NUMBERS.fullmatch(written):
            words = (
                written.split() if written[:1] != "[" and "," not in written else items_in(written)
            )
            odd = f": it has an odd count of numbers, {len(words):,}" * (len(words) % 2)
            pairs = np.array(words, np.int64).reshape(-1, 2)
            if pairs.max() < 2**40:
                return pairs
    raise Unreadable(f"{written[:40]!r} is not pairs of a start and a length{odd}")


def starts_of(some: Iterable[tuple[np.ndarray, Size]]) -> RunStarts | None:
    """How starts count, or None if there are two readings.

    In the SIIM-ACR set, each counts from the end of the run before. Taken as places, such runs go
    backwards and lie on each other. Places that are merely out of order do not overlap, and mostly
    add up to more than the picture.
    """
    several = [(pairs, size) for pairs, size in some if len(pairs) > 1]
    back = [pairs for pairs, _ in several if (np.diff(pairs[:, 0]) <= 0).any()]
    fitting = sum(pairs.sum() <= height * width for pairs, (height, width) in several)
    if 2 * len(back) <= len(several) or 2 * fitting <= len(several):
        return "from_1"
    ordered = (pairs[pairs[:, 0].argsort()] for pairs in back)
    overlapping = sum(bool((pairs[:-1].sum(axis=1) > pairs[1:, 0]).any()) for pairs in ordered)
    return "relative" if 2 * overlapping > len(back) else None


def runs_of(pairs: np.ndarray, starts: RunStarts, size: Size) -> np.ndarray:
    """(N, 2): where each run begins and ends, from 0. They are in order, and do not touch."""
    lengths = pairs[:, 1]
    ends = pairs.sum(axis=1).cumsum() if starts == "relative" else pairs.sum(axis=1)
    ends = (ends - (starts == "from_1"))[lengths > 0]
    begins = ends - lengths[lengths > 0]
    if not len(ends):
        return np.zeros((0, 2), np.int64)
    if begins.min() < 0:
        raise Unreadable("a run starts at 0; if pixels count from 0, add rle_starts: from_0")
    if ends.max() > size[0] * size[1]:
        raise Unreadable(
            f"a run ends at pixel {ends.max():,}, but the picture has {size[0] * size[1]:,} "
            f"({size[1]} wide and {size[0]} high); was it resized?"
        )
    order = begins.argsort(kind="stable")
    begins, ends = begins[order], np.maximum.accumulate(ends[order])
    apart = begins[1:] > ends[:-1]
    return np.stack([begins[np.append(True, apart)], ends[np.append(apart, True)]], axis=1)


def counts_of(runs: np.ndarray, order: RunOrder, size: Size) -> np.ndarray:
    """As COCO counts them: down the columns, beginning with the background."""
    counts = np.diff(np.concatenate([[0], runs.ravel(), [size[0] * size[1]]]))
    if order == "rows":  # the rows of the mirrored picture are the columns of this one
        counts = masks.runs_of([masks.Rle(counts)], place(size[::-1], None))[0].astype(np.int64)
    return counts if counts[-1] else counts[:-1]


def as_coco(runs: np.ndarray, order: RunOrder, size: Size) -> tuple[CocoRle, Numbers, float]:
    """The mask, the box around it, and its area."""
    line = size[0] if order == "columns" else size[1]
    (first_line, first), (last_line, last) = divmod(runs[:, 0], line), divmod(runs[:, 1] - 1, line)
    wraps = (first_line != last_line).any()
    along = (0, line) if wraps else (first.min(), last.max() + 1)
    across = first_line[0], last_line[-1] + 1
    (x, right), (y, bottom) = (across, along) if order == "columns" else (along, across)
    box: Numbers = [float(value) for value in (x, y, right - x, bottom - y)]
    area = float((runs[:, 1] - runs[:, 0]).sum())
    return CocoRle(counts_of(runs, order, size).tolist(), size), box, area
