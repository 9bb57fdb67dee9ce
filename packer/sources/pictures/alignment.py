"""Lays the slices of one scan onto those of another, by where their pixels lie in the patient.

Only what is exact is done: slices are taken along another axis or in reverse, mirrored and turned
by quarters. Grids that do not coincide in one of those ways are left as they are.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from packer.formats.interface import VOLUME_FORMATS, Header
from packer.geometry.placement import upright
from packer.sources.pictures.slices import ListedPicture, same_place
from packer.sources.source import SourcePicture


def corners(picture: SourcePicture) -> np.ndarray:
    """(2, 2, 3): the outer corners of a slice in mm, by row and column, after its orientation."""
    origin, down, right = np.reshape(picture.header.planes[picture.frame], (3, 3))
    rows, columns = (np.array([-0.5, side - 0.5]) for side in picture.header.size)
    points = origin + rows[:, None, None] * down + columns[:, None] * right
    return upright(points, picture.orientation)


def normal(picture: SourcePicture) -> np.ndarray:
    _, down, right = np.reshape(picture.header.planes[picture.frame], (3, 3))
    across = np.cross(down, right)
    return across / (np.linalg.norm(across) or 1)


def laid_on(picture: SourcePicture, model: SourcePicture) -> SourcePicture | None:
    """`picture` in the orientation in which it covers `model`, or None if it does in none.

    It may have other pixels than `model`, and lie anywhere along the normal.
    """
    wanted, across = corners(model), normal(model)
    tolerance = max(same_place(model), same_place(picture))
    for orientation in range(1, 9):
        turned = msgspec.structs.replace(picture, orientation=orientation)
        apart = corners(turned) - wanted
        apart -= (apart @ across).mean() * across
        if np.linalg.norm(apart, axis=-1).max() <= tolerance:
            return turned
    return None


def unplaced_code(unplaced: Header, placed: Header) -> str:
    """The finding for two scans of which only one says where it lies.

    Two files share their voxels' indices. But programs stack a DICOM series in either direction,
    and NumPy holds a volume with its slices first or last.
    """
    restacked = placed.format == "dicom" != unplaced.format
    transposed = unplaced.format == "npy" and placed.frames == placed.size[1]
    return "pair_unplaced" if restacked or transposed else "pair_by_index"


class ParallelSlices:
    """Parallel slices that have positions."""

    def __init__(self, slices: Sequence[ListedPicture]) -> None:
        self._slices = slices
        self._positions = np.array([item.position for item in slices], float)
        pictures = [item.picture for item in slices]
        self._placed = all(picture.header.planes for picture in pictures)
        if self._placed:
            self._origins = np.array([p.header.planes[p.frame][:3] for p in pictures])
            self._normals = np.array([normal(picture) for picture in pictures])

    def nearest(self, item: ListedPicture) -> tuple[ListedPicture, float]:
        """The slice that is nearest to one of another scan, and how far it is in mm."""
        apart = self._positions - (item.position or 0.0)
        if self._placed and item.picture.header.planes:
            centre = corners(item.picture).mean(axis=(0, 1))
            apart = ((self._origins - centre) * self._normals).sum(axis=1)
        best = int(np.abs(apart).argmin())
        return self._slices[best], abs(float(apart[best]))


def conformed(volume: list[ListedPicture], models: Sequence[ListedPicture]) -> list[ListedPicture]:
    """The slices of one file, cut and ordered as `models` are, if they then lie on those."""
    first, model = volume[0], models[0].picture
    if not (model.header.planes and all(item.picture.header.planes for item in volume)):
        return volume
    cuts = (volume if axis == 0 else _resliced(first, axis) for axis in range(3))
    slices = next((cut for cut in cuts if cut and laid_on(cut[0].picture, model)), volume)
    (low, off_low), (high, off_high) = map(ParallelSlices(models).nearest, (slices[0], slices[-1]))
    if low.slice > high.slice and max(off_low, off_high) <= same_place(model):
        slices = slices[::-1]
    return [item._replace(slice=number) for number, item in enumerate(slices)]


def _resliced(item: ListedPicture, axis: int) -> list[ListedPicture]:
    """A volume's slices with one row (axis 1) or one column (axis 2) of each frame."""
    header = item.picture.header
    if header.format not in VOLUME_FORMATS or header.frames < 2 or header.segmentation:
        return []
    origin, down, right = np.reshape(header.planes[0], (3, 3))
    steps, sides = [np.array(header.planes[1][:3]) - origin, down, right], [header.frames]
    sides += header.size
    step, count = steps.pop(axis), sides.pop(axis)
    origins = origin + np.arange(count)[:, None] * step
    header = msgspec.structs.replace(
        header,
        size=(sides[0], sides[1]),
        frames=count,
        positions=tuple((origins @ step / np.linalg.norm(step)).tolist()),
        planes=tuple(tuple(np.concatenate([at, *steps]).tolist()) for at in origins),
        axis=axis,
    )
    picture = msgspec.structs.replace(item.picture, header=header)
    return [
        item._replace(picture=msgspec.structs.replace(picture, frame=frame))
        for frame in range(count)
    ]
