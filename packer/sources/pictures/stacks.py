"""From the slices of one scan to the grid that they lie on."""

from collections.abc import Sequence

import numpy as np

from packer.errors import Unreadable
from packer.findings import Note
from packer.geometry.grids import Grid
from packer.sources.pictures.slices import same_place
from packer.sources.source import SourcePicture
from packer.sources.volume import Stack

_TILTED = 0.1  # degrees
_EVEN = 0.05  # of the step, by which a slice may miss its place


def stack_of(name: str, slices: Sequence[SourcePicture], note: Note) -> Stack:
    """`slices` are in order. Raises `Unreadable` if they make no volume."""
    header = slices[0].header
    if len(slices) < 2:
        raise Unreadable("it is one picture or slice, not a volume; use type: pairs or folder")
    if any((s.header.size, s.header.channels) != (header.size, header.channels) for s in slices):
        raise Unreadable("its slices differ in size or channels; keep those of one scan")
    if not all(picture.header.planes for picture in slices):
        size, spacing = (len(slices), *header.size), header.spacing
        spacing = () if spacing == (1, 1, 1) else spacing  # what programs write when none is known
        grid = Grid.unplaced(size, spacing or (1, 1, 1))
        return Stack(name, slices, grid, placed=False, has_spacing=bool(spacing))
    planes = np.array([p.header.planes[p.frame] for p in slices]).reshape(-1, 3, 3)
    origins, (down, right) = planes[:, 0], planes[0, 1:]
    normal, tolerance = np.cross(down, right), same_place(slices[0])
    if not (np.isfinite(planes).all() and normal.any()):
        raise Unreadable("its affine gives its voxels no size; correct the header")
    if np.abs(planes[:, 1:] - planes[0, 1:]).max() * max(header.size) > tolerance:
        raise Unreadable("its slices differ in direction or pixel size; keep those of one scan")
    normal /= np.linalg.norm(normal)
    shares = _shares(slices, (origins - origins[0]) @ normal)
    whole = origins[-1] - origins[0]
    if np.abs(origins - origins[0] - shares[:, None] * whole).max() > tolerance:
        raise Unreadable("its slices are shifted against one another; resample it first")
    tilt = np.degrees(np.arccos(min(abs(whole @ normal) / np.linalg.norm(whole), 1)))
    if tilt > _TILTED:
        note("gantry_tilted", f"by {tilt:.3g} degrees in {name}")
    count, depths = _even_grid(shares)
    if depths:
        steps = np.diff(shares) * np.linalg.norm(whole)
        note("slices_uneven", f"{steps.min():.3g} to {steps.max():.3g} mm apart in {name}")
    affine = np.eye(4)
    affine[:3] = np.transpose([whole / (count - 1), down, right, origins[0]])
    return Stack(name, slices, Grid((count, *header.size), affine), depths)


def _shares(slices: Sequence[SourcePicture], heights: np.ndarray) -> np.ndarray:
    """How far along the scan each slice lies, from 0 to 1."""
    steps = np.abs(np.diff(heights))
    repeated = steps <= min(same_place(slices[0]), _EVEN * steps.max())
    if repeated.any():
        first, second = slices[int(repeated.argmax()) :][:2]
        which = f"{first.name} and {second.name}" if first.name != second.name else "two slices"
        raise Unreadable(
            f"{which} lie in one place; remove copies, and put each echo, phase or segment apart"
        )
    return np.asarray(heights / heights[-1])


def _even_grid(shares: np.ndarray) -> tuple[int, tuple[float, ...]]:
    """Its slices, at the usual step; and `Stack.depths`."""
    count = len(shares)
    if np.abs(shares * (count - 1) - np.arange(count)).max() <= _EVEN:
        return count, ()
    count = max(round(1 / np.sort(np.diff(shares))[(count - 2) // 2]) + 1, count)
    depths = shares * (count - 1)
    depths = np.where(np.abs(depths - np.rint(depths)) <= _EVEN / 5, np.rint(depths), depths)
    return count, tuple(depths.round(6).tolist())
