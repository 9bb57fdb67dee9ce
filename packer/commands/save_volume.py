"""`packer.save_volume`: a prediction, written on the grid of the scan that it was made for."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from packer.commands.look.scene import Sample
from packer.geometry.grids import Grid
from packer.geometry.regridding import regridded
from packer.output.signed_files import SignedFile
from packer.pipeline.sample_values import as_array
from reader.errors import PackError, missing_extra
from reader.format.manifest import VOLUME_GEOMETRY

if TYPE_CHECKING:
    from nibabel import Nifti1Image

_SCANNER = 1  # NIfTI's code for the scanner's own coordinates
_SHEARED = 1e-4  # the cosine between two axes


def save_volume(
    array: ArrayLike, sample: Sample, path: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Write a prediction as NIfTI, on the grid of the file that `sample` was built from.

    `array` is a tensor or an array of (D, H, W) or (C, D, H, W), with the sides of the sample's
    volumes. Whole numbers and bools take the nearest voxel, and floats are interpolated linearly.
    What the sample does not cover is 0. `path` ends in .nii or .nii.gz. It replaces an earlier
    prediction, and any other file only with `overwrite`.
    """
    if not os.fspath(path).lower().endswith((".nii", ".nii.gz")):
        raise PackError(f"save_volume writes NIfTI, so {path} must end in .nii.gz or .nii")
    file = SignedFile(path, "save_volume", overwrite)
    affine, original_affine, original_size = _geometry(sample)
    volume = _volume(array, sample)
    stored, original = Grid(volume.shape[1:], affine), Grid(tuple(original_size), original_affine)
    matrix, nearest = original.matrix_to(stored), volume.dtype.kind != "f"
    channels = np.empty((len(volume), *original.size), volume.dtype)
    for channel, values in zip(channels, volume, strict=True):
        channel[...] = regridded(values[..., None], matrix, original.size, nearest, 0)[..., 0]
    image = _nifti((channels if len(channels) > 1 else channels[0]).T, original)
    image.header["descrip"] = file.blank_signature
    file.write(image.to_bytes())


def _geometry(sample: Sample) -> list[np.ndarray]:
    if not isinstance(sample, Mapping) or VOLUME_GEOMETRY.keys() - sample.keys():
        raise PackError(
            f"save_volume needs a sample of a pack of volumes, with {', '.join(VOLUME_GEOMETRY)}"
        )
    values = [as_array(sample[name]) for name in VOLUME_GEOMETRY]
    if [value.shape for value in values] != [field.shape for field in VOLUME_GEOMETRY.values()]:
        raise PackError(
            f"save_volume takes one sample, not a batch (affine has the shape {values[0].shape}); "
            "pass dataset[i], or {key: value[i] for key, value in batch.items()}"
        )
    return [values[0].astype(np.float64), values[1].astype(np.float64), values[2]]


def _of_a_pack(value: object) -> bool:
    """A `Pack` gives read-only arrays, whose channels come last."""
    return isinstance(value, np.ndarray) and not value.flags.writeable


def _volume(array: ArrayLike, sample: Sample) -> np.ndarray:
    """(C, D, H, W), in a dtype that every reader of NIfTI knows."""
    volume = as_array(array)
    if volume.ndim not in (3, 4) or not volume.size:
        advice = "; take one sample of the batch, as in prediction[0]" * (volume.ndim == 5)
        raise PackError(f"save_volume takes (D, H, W) or (C, D, H, W), not {volume.shape}{advice}")
    volumes = [value for value in sample.values() if getattr(value, "ndim", 0) in (3, 4)]
    sides = [tuple(value.shape[:3] if _of_a_pack(value) else value.shape[-3:]) for value in volumes]
    if sides and volume.shape[-3:] not in sides:
        raise PackError(
            f"the array has the shape {volume.shape}, but the sample's volumes are {sides[-1]}; "
            "pass a prediction of their size, with any channels first"
        )
    if volume.dtype.kind == "f":
        dtype = np.promote_types(volume.dtype, np.float32)
    else:
        low, high = int(volume.min()), int(volume.max())
        types = [np.iinfo(name) for name in ("uint8", "int16", "int32")]
        dtype = next((t.dtype for t in types if t.min <= low and high <= t.max), volume.dtype)
    return volume.astype(dtype, copy=False).reshape(-1, *volume.shape[-3:])


def _nifti(data: np.ndarray, grid: Grid) -> "Nifti1Image":
    """`data` is (W, H, D), or (W, H, D, C)."""
    try:
        import nibabel
    except ImportError:
        raise missing_extra("writing NIfTI", "ct") from None
    affine, directions = grid.affine[:, [2, 1, 0, 3]], grid.affine[:3, :3] / grid.spacing
    image = nibabel.Nifti1Image(data, affine, dtype=data.dtype)
    sheared = np.abs(directions.T @ directions - np.eye(3)).max() > _SHEARED
    image.set_sform(affine, _SCANNER)
    image.set_qform(affine, 0 if sheared else _SCANNER)  # a qform cannot hold a shear
    image.header.set_xyzt_units("mm")
    return image


def write_nifti(data: np.ndarray, grid: Grid, path: Path) -> None:
    image = _nifti(data, grid)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        image.to_filename(path)
    except OSError as error:
        raise PackError(f"cannot write {path}: {error.strerror or error}") from None
