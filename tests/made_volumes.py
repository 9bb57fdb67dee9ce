"""Made-up volumes, packs of them, and SimpleITK as the judge of where their voxels lie."""

import nibabel
import numpy as np
import SimpleITK as sitk
from make_example_data import write_slice
from support import build

MASK = {"mask": {"kind": "mask"}}
PAIR = {"image": "images/{case}.nii.gz", "mask": "masks/{case}.nii.gz"}
_LPS = np.diag([-1.0, -1, 1, 1])


def placed(spacing=(1, 1, 1), origin=(0, 0, 0), degrees=0):
    """A NIfTI affine, for (i, j, k), turned about x and then about z."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    turn = turn @ [[1, 0, 0], [0, cos, -sin], [0, sin, cos]]
    return nibabel.affines.from_matvec(turn * spacing, origin)


def values(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).normal(100, 300, shape).astype(dtype)


def blocks(*shape):
    """Two classes, off the centre."""
    mask = np.zeros(shape, np.uint8)
    mask[2:6, 3:8, 1:4], mask[6:9, 2:5, 2:5] = 1, 2
    return mask


def write_nifti(path, data, affine):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(data, affine, dtype=data.dtype).to_filename(path)
    return path


def write_case(root, case, image, mask, affine, mask_affine=None):
    write_nifti(root / f"images/{case}.nii.gz", image, affine)
    write_nifti(root / f"masks/{case}.nii.gz", mask, affine if mask_affine is None else mask_affine)


def write_series(folder, slices, heights, series="", slope=0, start=0):
    """Axial DICOM slices with rows 0.7 mm apart and columns 0.5. `slope` tilts the stack."""
    for number, (pixels, z) in enumerate(zip(slices, heights, strict=True)):
        tags = {"PixelSpacing": [0.7, 0.5], "ImagePositionPatient": [0, start + slope * z, z]}
        write_slice(folder / f"{series}{number}.dcm", np.rint(pixels), series, z, **tags)


def volume_recipe(root, members=PAIR, source=None, **keys):
    given = {"type": "volumes", "root": root, "members": members} | (source or {})
    return {"source": given, "fields": MASK if "mask" in members else {}} | keys


def build_volumes(root, members=PAIR, output=None, **keys):
    return build(volume_recipe(root, members, **keys), output or root / "out.pack")


def as_itk(voxels, affine):
    """(D, H, W) voxels whose affine takes (d, h, w, 1) to RAS."""
    image, lps = sitk.GetImageFromArray(voxels), (_LPS @ np.asarray(affine))[:3, [2, 1, 0, 3]]
    spacing = np.linalg.norm(lps[:, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((lps[:, :3] / spacing).ravel().tolist())
    image.SetOrigin(lps[:, 3].tolist())
    return image


def expected(source, sample, nearest=False, fill=None):
    """(D, H, W) float64: what SimpleITK sees of a file or an image at a sample's voxels."""
    source = source if isinstance(source, sitk.Image) else sitk.ReadImage(str(source))
    lowest = 0 if nearest else sitk.GetArrayViewFromImage(source).min()
    grid = as_itk(np.zeros(sample["image"].shape[:3], np.uint8), sample["affine"])
    how = sitk.sitkNearestNeighbor if nearest else sitk.sitkLinear
    fill = float(lowest if fill is None else fill)
    return sitk.GetArrayFromImage(
        sitk.Resample(source, grid, sitk.Transform(), how, fill, sitk.sitkFloat64)
    )


def directions(sample):
    return "".join(nibabel.aff2axcodes(sample["affine"]))
