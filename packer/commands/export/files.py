"""Writes one picture or volume in the most ordinary format that holds it exactly."""

import re
from pathlib import Path
from typing import TextIO

import cv2
import numpy as np

from packer.commands.save_volume import write_nifti
from packer.geometry.grids import Grid
from reader.errors import missing_extra
from reader.format.manifest import Field

_UNKNOWN = 1e10  # how a .flo file marks a vector
_DEVICES = r"(?i)^(con|prn|aux|nul|com\d|lpt\d|__macosx|__pycache__)(\.|$)"


def new_text(path: Path) -> TextIO:
    """A text file with the same bytes on every system."""
    return path.open("x", encoding="utf-8", newline="")


def safe(name: str) -> str:
    """One file name that every system takes, and that neither climbs nor hides."""
    name = re.sub(r"[^\w .,+()-]|^[. +-]|[. ]$", "_", name.encode()[:150].decode(errors="ignore"))
    return f"_{name}" if not name or re.match(_DEVICES, name) else name


def write_volume(root: Path, stem: str, voxels: np.ndarray, affine: np.ndarray) -> str:
    """`voxels` are (D, H, W) or (D, H, W, C). Returns the file's path under `root`."""
    voxels = voxels.astype(np.float32) if voxels.dtype == np.float16 else voxels  # NIfTI has none
    data = voxels[..., 0] if voxels.shape[3:] == (1,) else voxels
    write_nifti(data.swapaxes(0, 2), Grid(voxels.shape[:3], affine), root / f"{stem}.nii.gz")
    return f"{stem}.nii.gz"


def write(root: Path, stem: str, pixels: np.ndarray, field: Field) -> str:
    """Returns the file's path under `root`."""
    pixels = np.ascontiguousarray(np.atleast_3d(pixels))
    usual = field.channels in (1, 3, 4)
    exr = field.display == "linear" and field.dtype in ("float16", "float32", "uint32")
    if field.traits.follows == "vectors":
        name, writer = (f"{stem}.npy", _npy) if field.dtype == "float64" else (f"{stem}.flo", _flo)
    elif field.traits.dense and field.channels == 1 and field.dtype in ("float16", "float32"):
        name, writer = f"{stem}.pfm", _pfm
    elif exr and field.kind == "image" and (usual or field.channel_names):
        name, writer = f"{stem}.exr", _exr
    elif usual and field.dtype in ("uint8", "uint16"):
        name, writer = f"{stem}.png", _png
    else:
        name, writer = f"{stem}.tif", _tiff
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    if not (root / name).exists():  # triplets share their pictures
        writer(root / name, pixels, field)
    return name


def _png(path: Path, pixels: np.ndarray, field: Field) -> None:
    order = [0] if field.channels == 1 else [2, 1, 0, 3][: field.channels]
    path.write_bytes(cv2.imencode(".png", pixels[..., order])[1].tobytes())


def _flo(path: Path, pixels: np.ndarray, field: Field) -> None:
    vectors = np.where(np.isnan(pixels), np.float32(_UNKNOWN), pixels).astype("<f4")
    path.write_bytes(b"PIEH" + np.array(pixels.shape[1::-1], "<i4").tobytes() + vectors.tobytes())


def _pfm(path: Path, pixels: np.ndarray, field: Field) -> None:
    header = b"Pf\n%d %d\n-1.0\n" % pixels.shape[1::-1]
    path.write_bytes(header + pixels[::-1].astype("<f4").tobytes())


def _npy(path: Path, pixels: np.ndarray, field: Field) -> None:
    np.save(path, pixels)


def _exr(path: Path, pixels: np.ndarray, field: Field) -> None:
    try:
        import OpenEXR
    except ImportError:
        raise missing_extra("writing EXR", "exr") from None
    names = field.channel_names or ("Y" if field.channels == 1 else "RGBA"[: field.channels])
    planes = {name: np.ascontiguousarray(pixels[..., c]) for c, name in enumerate(names)}
    OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION}, planes).write(str(path))


def _tiff(path: Path, pixels: np.ndarray, field: Field) -> None:
    try:
        import tifffile
    except ImportError:
        raise missing_extra(f"writing {field.dtype} pictures as TIFF", "tiff") from None
    gray = field.channels == 1
    tifffile.imwrite(
        path,
        pixels[..., 0] if gray else pixels,
        photometric="rgb" if field.channels in (3, 4) else "minisblack",
        planarconfig=None if gray else "contig",
        compression="zlib",
    )
