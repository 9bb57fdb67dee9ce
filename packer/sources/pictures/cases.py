"""The grid that all members of a case are stored on: its first member's, turned and spaced."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import UNSET, UnsetType, structs

from packer.errors import RecipeError, Unreadable
from packer.findings import Note
from packer.geometry.grids import Grid, is_exact
from packer.sources.context import SourceContext
from packer.sources.pictures.alignment import unplaced_code
from packer.sources.volume import Stack

_Spacing = tuple[float, ...] | UnsetType  # mm along D, H and W
_ORIENTATION = "SPL"
_HARDLY = 0.5  # of a member or of the grid
_VERY_DIFFERENT = 1.5  # times the spacing


def beside(stack: Stack, first: Stack, mask: bool, note: Note) -> Stack:
    """A further member of a case. Raises `Unreadable` if it cannot be laid on the first."""
    if not (stack.placed and first.placed):
        placed, unplaced = (stack, first) if stack.placed else (first, stack)
        ours, theirs = ((len(s.slices), *s.slices[0].size) for s in (stack, first))
        if ours != theirs:
            raise Unreadable(
                f"it has {ours} voxels and {first.name} has {theirs}, but {unplaced.name} does not "
                "say where it lies; save both on one grid"
            )
        if stack.placed or first.placed:
            note(unplaced_code(unplaced.slices[0].header, placed.slices[0].header), unplaced.name)
        return structs.replace(stack, grid=first.grid, depths=first.depths)
    if stack.grid.size == first.grid.size and (first.grid.matrix_to(stack.grid) == np.eye(4)).all():
        return stack
    covered, used = first.grid.share_inside(stack.grid), stack.grid.share_inside(first.grid)
    if not (covered or used):
        raise Unreadable(
            f"it lies nowhere in {first.name}; if both hold the same voxels, copy the right one's "
            "affine to the other"
        )
    detail = f"{stack.name} covers {covered:.0%} of {first.name}"
    if max(covered, used * mask) < _HARDLY:  # a mask may well be cut to its organ
        note("members_apart", detail)
    elif covered < 1 or not is_exact(first.grid.matrix_to(stack.grid)):
        note("member_regridded", detail)
    return stack


def stored_grids(firsts: Sequence[Stack], context: SourceContext) -> list[Grid]:
    """For each case's first stack."""
    theirs = context.like.settings if context.like else {}
    given = {key: getattr(context.recipe, key) for key in ("orientation", "spacing")}
    orientation = given["orientation"] or theirs.get("orientation", _ORIENTATION)
    grids = [
        stack.grid.oriented(orientation) if stack.placed and orientation != "keep" else stack.grid
        for stack in firsts
    ]
    spacing = _spacing(given["spacing"], theirs.get("spacing"), firsts, grids, context)
    context.resolved |= {"orientation": orientation, "spacing": spacing}
    for key, value in (("orientation", orientation), ("spacing", spacing and list(spacing))):
        if context.like and (value or None) != theirs.get(key):
            context.findings.add("like_grid_differs", f"{key} is {theirs.get(key, 'unset')} there")
    _check_orientations(firsts, grids, given["orientation"], context)
    if spacing:
        return [grid.spaced(spacing) for grid in grids]
    _check_spacings(firsts, grids, context)
    return grids


def _spacing(
    given: _Spacing | Literal["median"],
    theirs: Sequence[float] | None,
    firsts: Sequence[Stack],
    grids: Sequence[Grid],
    context: SourceContext,
) -> _Spacing:
    spacing = tuple(theirs) if theirs and given in (UNSET, "median") else given
    if spacing and (lacking := [stack.name for stack in firsts if not stack.has_spacing]):
        raise RecipeError(
            f"{lacking[0]} does not say how large its voxels are, so it cannot be resampled; "
            "leave spacing out, or save it as NIfTI with an affine",
            ["spacing" if given else "like"],
        )
    if spacing != "median":
        return spacing
    if context.like:
        raise RecipeError("the like pack has no spacing; give it one, or give numbers", ["spacing"])
    return tuple(float(f"{mm:.6g}") for mm in np.median([grid.spacing for grid in grids], axis=0))


def _check_orientations(
    firsts: Sequence[Stack], grids: Sequence[Grid], given: object, context: SourceContext
) -> None:
    placed = {row: grids[row].orientation for row, stack in enumerate(firsts) if stack.placed}
    usual = Counter(placed.values()).most_common(1)
    for row in range(len(firsts)):
        if row not in placed:
            expected = given != "keep" and (placed or given)
            context.findings.add("volume_unturned" if expected else "volume_unplaced", row=row)
        elif placed[row] != usual[0][0]:
            context.findings.add("orientations_differ", f"{placed[row]}, not {usual[0][0]}", row)


def _check_spacings(firsts: Sequence[Stack], grids: Sequence[Grid], context: SourceContext) -> None:
    known = {row: grids[row].spacing for row, stack in enumerate(firsts) if stack.has_spacing}
    spacings = np.reshape(list(known.values()), (-1, 3))
    if not known or (spacings.max(axis=0) < _VERY_DIFFERENT * spacings.min(axis=0)).all():
        return
    median = np.median(spacings, axis=0)
    apart = np.maximum(spacings / median, median / spacings).max(axis=1)
    for (row, spacing), factor in zip(known.items(), apart, strict=True):
        if factor >= min(_VERY_DIFFERENT, apart.max()):
            ours, usual = (" x ".join(f"{mm:.3g}" for mm in three) for three in (spacing, median))
            context.findings.add("spacings_differ", f"{ours} mm; the median is {usual}", row)
