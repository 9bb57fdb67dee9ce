"""Writes one picture in the most ordinary format that holds it exactly."""

from pathlib import Path

import cv2
import numpy as np

from reader.errors import missing_extra
from reader.format.manifest import Field


def write(root: Path, stem: str, pixels: np.ndarray, field: Field) -> str:
    """Returns the file's path under `root`."""
    pixels = np.ascontiguousarray(np.atleast_3d(pixels))
    usual = field.channels in (1, 3, 4)
    exr = field.display == "linear" and field.dtype in ("float16", "float32", "uint32")
    if exr and field.kind == "image" and (usual or field.channel_names):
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
