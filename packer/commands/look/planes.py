"""A volume as three upright planes. Of a stored one, only these are read."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from packer.commands.look.classes import named_masks
from packer.commands.look.inspection import is_placed
from packer.commands.look.samples import restored
from packer.commands.look.scene import Scene
from packer.geometry.grids import Grid
from packer.tasks.voxels import some_labelled
from reader.format import codecs
from reader.format.manifest import Manifest
from reader.store.row import Row
from reader.store.store import Store

Planes = Callable[[str, Sequence[int]], list[np.ndarray]]  # across D, H and W, through a voxel
_OPPOSITE = dict(zip("LRPAIS", "RLAPSI", strict=True))
_ACROSS = {"S": "axial", "A": "coronal", "L": "sagittal"}
_UPRIGHT = ("PL", "IL", "IP")  # where each plane's rows and columns run, as radiologists see them
_AS_STORED = "SPL"
_GAP = 3  # voxels between labelled parts


def stored_scene(store: Store, index: int, wanted: frozenset[int] = frozenset()) -> Scene:
    """The planes cross in what the mask labels, or in the `wanted` classes of that."""
    manifest, fields = store.manifest, store.fields
    rest = {name: store.value(name, index) for name in fields if not fields[name].has_pixels}
    scene = Scene(
        rest, fields, manifest.classes, str(manifest.grid), named_masks=named_masks(manifest)
    )
    grid = Grid(tuple(store.size(scene.grid, index)), rest["affine"])
    mask = scene.first_of("mask")
    labelled = Row(store.pictures, index).value(f"{mask}.labelled") if mask else np.zeros(0, int)
    if wanted and mask and mask in scene.named_masks:
        labelled = some_labelled(np.isin(store.value(mask, index), list(wanted)).view(np.uint8))
    views = _views(
        scene,
        grid,
        _middle(labelled, grid.size),
        lambda name, voxel: _stored_planes(store, name, index, voxel),
        is_placed(manifest, rest["original_affine"]),
    )
    return replace(scene, views=[replace(v, sample=restored(v.sample, fields)) for v in views])


def cut(scene: Scene, manifest: Manifest | None) -> Scene:
    """Of a sample in memory, with copies of its planes in place of its volumes.

    With its pack's `manifest`, it stands as the stored volume would, so that flips and turns show.
    """
    sample, mask = scene.sample, scene.first_of("mask")
    size, affine = sample[scene.grid].shape[:3], sample.get("affine")
    settings, original = manifest.settings if manifest else {}, sample.get("original_affine")
    placed = not manifest or original is None or is_placed(manifest, original)
    if getattr(affine, "shape", ()) == (4, 4):
        grid = Grid(size, np.asarray(affine, np.float64))
    else:
        grid, placed = Grid.unplaced(size, settings.get("spacing") or (1, 1, 1)), False
    rest = {name: value for name, value in sample.items() if getattr(value, "ndim", 0) < 3}
    stored = settings.get("orientation", "keep")
    views = _views(
        replace(scene, sample=rest),
        grid,
        _middle(some_labelled(sample[mask]) if mask else np.zeros(0, int), size),
        lambda name, voxel: _planes_of(sample[name], voxel),
        placed,
        None if stored == "keep" else stored,
    )
    return replace(scene, sample=rest, views=views)


def _middle(labelled: np.ndarray, size: Sequence[int]) -> list[int]:
    """The labelled voxel nearest to the middle of the largest part; else the centre."""
    if not len(labelled):
        return [side // 2 for side in size]
    voxels = np.transpose(np.unravel_index(labelled, size))
    for axis in range(3):  # the middle of two kidneys lies in neither
        voxels = voxels[np.argsort(voxels[:, axis], kind="stable")]
        gaps = np.flatnonzero(np.diff(voxels[:, axis]) > _GAP) + 1
        voxels = max(np.split(voxels, gaps), key=len)
    return list(map(int, voxels[np.square(voxels - voxels.mean(axis=0)).sum(axis=1).argmin()]))


def _planes_of(volume: np.ndarray, voxel: Sequence[int]) -> list[np.ndarray]:
    return [np.moveaxis(volume, axis, 0)[at].copy() for axis, at in enumerate(voxel)]


def _stored_planes(store: Store, name: str, index: int, voxel: Sequence[int]) -> list[np.ndarray]:
    field = store.fields[name]
    if not (field.encoded and field.codec.reads == "part"):
        return _planes_of(store.value(name, index), voxel)
    sides, planes = store.size(name, index), []
    for axis, at in enumerate(voxel):
        low, high = [0, 0, 0], list(sides)
        low[axis], high[axis] = at, at + 1
        data, _ = store.stored(name, index, low, high)
        slab, origin, *_ = codecs.decode_part(data, field, sides, low, high)
        plane = slab.take(at - origin[axis], axis)
        planes.append(plane if field.has_channels else plane[..., 0])
    return planes


def _views(
    scene: Scene, grid: Grid, voxel: Sequence[int], read: Planes, placed: bool,
    stands_as: str | None = None,
) -> list[Scene]:  # fmt: skip
    """Each plane lies along the voxels' own axes, so an oblique scan is not resampled."""
    planes = {name: read(name, voxel) for name, field in scene.fields.items() if field.has_pixels}
    real = grid.orientation
    letters = (stands_as or real) if placed else _AS_STORED
    axis_of = {
        end: axis for axis, letter in enumerate(letters) for end in (letter, _OPPOSITE[letter])
    }
    views = []
    for down, right in map(tuple, _UPRIGHT):
        rows, columns = axis_of[down], axis_of[right]
        across = 3 - rows - columns
        steps = [1 if letters[axis_of[end]] == end else -1 for end in (down, right)]
        turned = {
            name: plane_set[across].swapaxes(0, int(rows > columns))[:: steps[0], :: steps[1]]
            for name, plane_set in planes.items()
        }
        height, width = (np.multiply(grid.size, grid.spacing)[[rows, columns]]).tolist()
        name = _ACROSS.get(real[across]) or _ACROSS[_OPPOSITE[real[across]]]
        ends = [(real[rows], -steps[0]), (real[columns], steps[1])]
        edges = "".join(end if step > 0 else _OPPOSITE[end] for end, step in ends) * placed
        tag = f"{name} " * placed + f"{'dhw'[across]}={voxel[across]}"
        sample = scene.sample | turned
        views.append(replace(scene, sample=sample, tag=tag, extent=(height, width), edges=edges))
    return views
