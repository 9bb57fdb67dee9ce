"""Where the slices of a segmentation lie on a scan, the empty ones that it leaves out included."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from packer.errors import Unreadable
from packer.findings import Note, ignore
from packer.geometry.grids import Grid, corners, is_exact
from packer.sources.pictures.slices import same_place
from packer.sources.pictures.stacks import stack_of
from packer.sources.segmented import EMPTY, MaskSlice, Part, Segmented
from packer.sources.source import SourcePicture
from packer.sources.volume import Stack

_EVEN = 0.05  # of the step, by which a slice may miss its place
_GAP = 1.5  # times the step
_PARALLEL = 1e-3  # radians
_MOST_SLICES = 100_000


def stack_on(file: Segmented, scan: Stack | None, note: Note) -> Stack:
    """The file as a volume. Raises `Unreadable` if it makes none."""
    if scan and not file.segmentation.box:  # 3D Slicer saves that as one voxel, anywhere
        header = replace(file.header, size=scan.slices[0].size)
        empty = [replace(file, header=header, frame=EMPTY)] * len(scan.slices)
        return replace(scan, name=file.name, slices=empty)
    if not file.header.planes:
        return stack_of(file.name, _slices(file, range(file.header.frames)), note)
    planes = _planes(scan.slices) if scan and scan.placed else None
    if scan and planes is not None and (frames := _frames_at(file, planes)):
        at = next(number for number, frame in enumerate(frames) if frame != EMPTY)
        ours = np.reshape(file.header.planes[frames[at]], (3, 3))
        affine = scan.grid.affine.copy()
        affine[:3, 1:3] = ours[1:].T
        affine[:3, 3] += ours[0] - planes[at, 0]
        grid = Grid((len(frames), *file.size), affine)
        return Stack(file.name, _slices(file, frames), grid, scan.depths)
    return _own_stack(file, planes, note)


def _slices(file: Segmented, frames: Sequence[int]) -> list[SourcePicture]:
    return [replace(file, frame=frame) for frame in frames]


def _planes(slices: Sequence[SourcePicture]) -> np.ndarray:
    """(slices, 3, 3): see `Header.planes`."""
    return np.reshape([one.header.planes[one.frame] for one in slices], (-1, 3, 3))


def _normal(plane: np.ndarray) -> np.ndarray:
    normal = np.cross(plane[1], plane[2])
    return np.asarray(normal / (np.linalg.norm(normal) or 1))


def _usual_step(planes: np.ndarray, normal: np.ndarray) -> float:
    """Between slices that have this normal. 0 if they have another, or lie in one place."""
    steps = np.diff(np.sort(planes[:, 0] @ normal))
    steps = steps[steps > _EVEN * steps.max(initial=0) / len(planes)]
    parallel = np.linalg.norm(np.cross(_normal(planes[0]), normal)) < _PARALLEL
    return float(np.sort(steps)[(len(steps) - 1) // 2]) if parallel and len(steps) else 0.0


def _frames_at(file: Segmented, planes: np.ndarray) -> list[int] | None:
    """For each slice of a scan, a DICOM SEG's frame. None unless all were drawn on those slices."""
    ours = np.reshape(file.header.planes, (-1, 3, 3))
    normal = _normal(ours[0])
    if file.header.format != "dicom" or np.abs(planes[:, 1:] - planes[0, 1:]).max() > _PARALLEL:
        return None
    if np.linalg.norm(np.cross(_normal(planes[0]), normal)) > _PARALLEL:
        return None
    heights, step = ours[:, 0] @ normal, _usual_step(planes, normal)
    gaps, spacing = np.abs(np.diff(heights)), file.segmentation.spacing
    if len(gaps) and spacing > _GAP * step > 0 and abs(gaps.min() - spacing) < _EVEN * spacing:
        return None  # its slices are thicker than the scan's
    apart = np.abs((planes[:, 0] @ normal)[:, None] - heights)
    tolerance = min(same_place(file), step / 4 or math.inf)
    near = apart.min(axis=1) <= max(tolerance, _EVEN * step)
    frames = np.where(near, apart.argmin(axis=1), EMPTY)
    if len(set(frames.tolist()) - {EMPTY}) < len(ours):
        return None
    shifts = (ours[frames, 0] - planes[:, 0])[frames != EMPTY]
    shifts -= np.outer(shifts @ normal, normal)
    return frames.tolist() if np.ptp(shifts, axis=0).max() <= same_place(file) else None


def _own_stack(file: Segmented, scan: np.ndarray | None, note: Note) -> Stack:
    """On a grid of its own, with an empty slice for each that it leaves out."""
    planes, found = np.reshape(file.header.planes, (-1, 3, 3)), file.segmentation
    normal = _normal(planes[0])
    gaps = np.abs(np.diff(planes[:, 0] @ normal))
    said = [found.spacing, 0 if scan is None else _usual_step(scan, normal), found.thickness]
    if file.header.format != "dicom":
        said = [] if len(gaps) else [file.header.spacing[0]]
    fitting = (
        step
        for step in said
        if step > 0 and (np.abs(gaps / step - np.rint(gaps / step).clip(1)) <= _EVEN).all()
    )
    step = next(fitting, gaps.min() if len(gaps) else 1.0)
    if gaps.sum() / step > _MOST_SLICES:
        raise Unreadable(f"its frames span over {_MOST_SLICES:,} slices; correct its header")
    frames, origins = [0], [planes[0, 0]]
    for frame, gap in enumerate(gaps, 1):
        count = max(round(gap / step), 1)
        frames += [EMPTY] * (count - 1) + [frame]
        origins += [*np.linspace(planes[frame - 1, 0], planes[frame, 0], count + 1)[1:]]
    if len(frames) == 1:  # a volume has two slices at least
        frames, origins = [0, EMPTY], [origins[0], origins[0] + step * normal]
    every = tuple((*origin.tolist(), *file.header.planes[0][3:]) for origin in origins)
    placed = replace(file, header=replace(file.header, planes=every))
    stack = stack_of(file.name, _slices(placed, range(len(every))), note)
    return replace(stack, slices=_slices(file, frames))


def mask_slices(
    files: Sequence[Segmented], scan: Sequence[SourcePicture], note: Note
) -> list[MaskSlice]:
    """One for each slice of a scan. Raises `Unreadable` if a file cannot be laid on it."""
    labelled = [file for file in files if file.segmentation.box]
    if unplaced := [one.name for one in (*scan, *labelled) if not one.header.planes]:
        raise Unreadable(f"{unplaced[0]} does not say where it lies; save it with a position")
    planes, first = _planes(scan), files[0]
    grids = [Grid((1, *one.size), _affine(plane)) for one, plane in zip(scan, planes, strict=True)]
    parts: list[list[Part]] = [[] for _ in scan]
    for file in labelled:
        if frames := _frames_at(file, planes):
            found = [_frame_part(file, *both) for both in zip(frames, grids, strict=True)]
        else:
            stack = _own_stack(file, planes, ignore)
            found = [_stack_part(file, stack, grid) for grid in grids]
        _check_reach(file, planes, scan[0], [part for part in found if part], note)
        for of_slice, part in zip(parts, found, strict=True):
            of_slice += [part] if part else []
    dtype = np.result_type(*(file.header.dtype for file in files)).name
    headers = {
        size: replace(first.header, size=size, dtype=dtype, planes=(), positions=())
        for size in {one.size for one in scan}
    }
    return [
        MaskSlice.of(replace(first, header=headers[one.size], frame=number), parts[number])
        for number, one in enumerate(scan)
    ]


def _affine(plane: np.ndarray) -> np.ndarray:
    affine = np.eye(4)
    affine[:3] = np.transpose([_normal(plane), plane[1], plane[2], plane[0]])
    return affine


def _within_slice(matrix: np.ndarray) -> np.ndarray:
    """The same rows and columns, of a volume of one slice."""
    matrix[0], matrix[1:, 0] = (1, 0, 0, 0), 0
    return matrix


def _frame_part(file: Segmented, frame: int, grid: Grid) -> Part | None:
    if frame == EMPTY:
        return None
    ours = Grid((1, *file.size), _affine(np.reshape(file.header.planes[frame], (3, 3))))
    return Part(file, (frame,), _within_slice(grid.matrix_to(ours)))


def _stack_part(file: Segmented, stack: Stack, grid: Grid) -> Part | None:
    matrix, frames = grid.matrix_to(stack.grid), tuple(one.frame for one in stack.slices)
    reached = matrix[0] @ corners(grid.size)
    if reached.max() < -0.5 or reached.min() > stack.grid.size[0] - 0.5:
        return None
    if np.ptp(reached) > _EVEN:  # it cuts across the file's slices
        exact = np.rint(matrix)
        exact[:3, 0] = np.cross(exact[:3, 1], exact[:3, 2])  # of one slice, this step is free
        fits = is_exact(exact) and (exact[:, 1:] == matrix[:, 1:]).all()
        return Part(file, frames, exact if fits else matrix, stack.depths)
    depths = np.array(stack.depths or range(len(frames)))
    frame = frames[int(np.abs(depths - reached.mean()).argmin())]
    return None if frame == EMPTY else Part(file, (frame,), _within_slice(matrix))


def _check_reach(
    file: Segmented, planes: np.ndarray, model: SourcePicture, parts: Sequence[Part], note: Note
) -> None:
    """Judges by the box around the file's labels."""
    box = file.segmentation.box
    ends = np.reshape([file.header.planes[frame] for frame in box[::3]], (2, 3, 3))
    points = np.array(
        [(1, row, column) @ plane for plane in ends for row in box[1::3] for column in box[2::3]]
    )
    normal = _normal(planes[0])
    heights, step = planes[:, 0] @ normal, _usual_step(planes, normal)
    nearest = np.abs((points @ normal)[:, None] - heights).argmin(axis=1)
    where = np.linalg.solve(_affine(planes[0])[:3, :3], (points - planes[nearest, 0]).T).T
    room = max(step / 2, same_place(model)) + 1e-3
    below, above = where < (-room, -0.5, -0.5), where > (room, *np.subtract(model.size, 0.5))
    below[:, 0] &= nearest == heights.argmin()
    above[:, 0] &= nearest == heights.argmax()
    if below.all(axis=0).any() or above.all(axis=0).any():
        problem = f"the labels of {file.name} lie nowhere in its scan"
        raise Unreadable(f"{problem}; check that the two belong together")
    if not parts:
        note("labels_gone", f"every labelled voxel of {file.name}")
    elif below.any() or above.any():
        note("labels_outside", file.name)
    elif not all(is_exact(part.matrix) for part in parts):
        note("member_regridded", file.name)
