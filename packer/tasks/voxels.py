"""From the files of a volume to the voxels that are stored. No step holds a volume as float64."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import xxhash
from msgspec import structs

from packer import formats, text
from packer.formats.interface import rescaled
from packer.geometry import grids
from packer.geometry.regridding import regridded
from packer.output.catalog import Noted
from packer.planning.field_plan import MASK_PADDING, FieldPlan
from packer.sources.segmented import Segmented
from packer.sources.source import SourcePicture, read_unchanged
from packer.sources.volume import Stack, Volume
from packer.tasks import pixels
from packer.tasks.class_indices import pixel_counts
from packer.tasks.segments import Merger, SegmentReader, once
from reader.errors import PackError

_MOST_LABELLED = 10_000


def prepare(
    volume: Volume, plan: FieldPlan, opening: Callable[[str], None]
) -> tuple[np.ndarray, int, list[Noted]]:
    """(D, H, W, C) in the field's dtype, a hash of the voxels as they were decoded, and notes.

    `opening` hears of each file before it is read.
    """
    size, digest, start = volume.grid.size, xxhash.xxh3_64(), 0
    notes: dict[str, str] = {}  # once for a volume, not for each slice
    noted = []
    whole = np.zeros((*size, plan.channels), plan.dtype)  # which takes no memory until written
    merger = Merger(plan, once(notes))
    for stack in volume.stacks:
        stack_plan = (
            structs.replace(plan, channels=stack.channels) if plan.kind == "image" else plan
        )
        source = np.empty(
            (len(stack.slices), *stack.grid.size[1:], stack_plan.channels), plan.dtype
        )
        for number, plane in enumerate(_planes(volume, stack, stack_plan, notes, digest, opening)):
            source[number] = plane
        matrix, mask = volume.grid.matrix_to(stack.grid), plan.kind == "mask"
        moved = regridded(source, matrix, size, mask, _fill(source, plan), stack.depths)
        named = stack.name == volume.name
        for code, what in _lost_labels(source, moved, stack, volume.grid, plan) if mask else ():
            noted.append(
                Noted(code, f"{what} of {'' if named else text.storable(stack.name)}", named)
            )
        del source
        if len(volume.stacks) == 1:
            whole = np.ascontiguousarray(moved)
        elif mask and isinstance(file := stack.slices[0], Segmented):
            merger.add(whole, moved, file)
        else:
            whole[..., start : start + stack_plan.channels] = moved
        start += stack_plan.channels
        del moved
    noted += [Noted(code, text.storable(detail)) for code, detail in notes.items()]
    return whole, digest.intdigest(), noted


def _planes(
    volume: Volume, stack: Stack, plan: FieldPlan, notes: dict[str, str], digest: xxhash.xxh3_64,
    opening: Callable[[str], None],
) -> Iterator[np.ndarray]:  # fmt: skip
    last: SourcePicture | None = None
    first = stack.slices[0]
    segments = SegmentReader(first, opening) if isinstance(first, Segmented) else None

    def note(code: str, detail: str = "") -> None:
        notes.setdefault(code, detail and f"{detail} in slice {number}")

    for number, picture in enumerate(stack.slices):
        where = [picture.name] * (picture.name != volume.name)
        try:
            if isinstance(picture.content, np.ndarray):
                decoded = picture.content
            elif segments:
                decoded = segments(picture.frame, note)
            else:
                if not last or last.header.hash != picture.header.hash:
                    opening(picture.location)
                    data = read_unchanged(picture.content, picture.header.hash)
                    frames, last = formats.decode(data, plan.request, note), picture
                decoded = rescaled(frames(picture.frame), picture.header)
            where = where or [f"slice {number}"]
            plane = pixels.prepare(decoded, picture, plan, note)[0]
        except PackError as error:
            raise type(error)(": ".join([*where, str(error)])) from None
        with np.errstate(invalid="ignore"):
            digest.update(np.ascontiguousarray(decoded, picture.header.dtype).data)
        yield plane


def _fill(source: np.ndarray, plan: FieldPlan) -> float:
    """The value of voxels that lie outside a member."""
    if plan.kind == "mask":
        return 0
    if plan.fill is not None:
        return float(pixels.narrowed(np.array([plan.fill]), plan.dtype, "set another padding")[0])
    if np.isfinite(lowest := source.min()):
        return float(lowest)
    finite = (plane[np.isfinite(plane)] for plane in source)
    return float(min((values.min() for values in finite if values.size), default=0))


def _lost_labels(
    source: np.ndarray, moved: np.ndarray, stack: Stack, grid: grids.Grid, plan: FieldPlan
) -> Iterator[tuple[str, str]]:
    """The codes of findings, each with what was lost."""
    matrix, outside = stack.grid.matrix_to(grid), 0
    reaches_out = not grids.inside(matrix @ grids.corners(stack.grid.size), grid.size).all()
    if not reaches_out and not stack.depths and grids.is_exact(matrix):
        return
    counts = voxel_counts(source)
    two_valued = counts.keys() <= {0, MASK_PADDING} and not plan.context.knows_255
    classes = counts.keys() - ({0} if two_valued else {0, MASK_PADDING})
    if reaches_out:
        for depth, plane in zip(stack.depths or range(len(source)), source, strict=True):
            rows, columns, _ = np.nonzero(plane if two_valued else is_labelled(plane))
            points = np.stack(np.broadcast_arrays(depth, rows, columns, 1))
            outside += int((~grids.inside(matrix @ points, grid.size)).sum())
    if outside:
        yield "labels_outside", f"{outside:,} voxels"
        if 2 * outside > (labelled := sum(counts[index] for index in classes)):
            yield "labels_gone", f"{outside:,} of the {labelled:,} labelled voxels"
    elif lost := classes - voxel_counts(moved).keys():
        yield "labels_lost", text.some(sorted(lost))
        if lost == classes:
            yield "labels_gone", "every labelled voxel"


def is_labelled(mask: np.ndarray) -> np.ndarray:
    return np.asarray((mask != 0) & (mask != MASK_PADDING))


def voxel_counts(mask: np.ndarray) -> dict[int, int]:
    counts: Counter[int] = Counter()
    for plane in mask:
        counts.update(pixel_counts(plane))
    return counts


def some_labelled(mask: np.ndarray) -> np.ndarray:
    """The flat indices of labelled voxels in order: all, or one from each of many equal runs."""
    ends = np.cumsum([0, *(np.count_nonzero(is_labelled(plane)) for plane in mask)])
    count = min(int(ends[-1]), _MOST_LABELLED)
    edges = np.arange(count + 1) * ends[-1] // max(count, 1)
    # Equal steps could line up with the rows of a box. PCG64's raw numbers never change.
    jitter = (np.random.PCG64(0).random_raw(count) >> 1).astype(np.int64)
    ranks = edges[:-1] + jitter % np.diff(edges)
    found = [np.zeros(0, np.int64)]
    for number, in_slice in enumerate(np.split(ranks, ranks.searchsorted(ends[1:-1]))):
        if len(in_slice):
            places = np.flatnonzero(is_labelled(mask[number]))
            found.append(places[in_slice - ends[number]] + number * mask[number].size)
    return np.concatenate(found)
