"""The arrays, pictures and volumes of a sample that is given to `packer.write`."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import xxhash
from PIL import Image

from packer.formats import survey
from packer.formats.interface import Header, as_stored
from packer.geometry.grids import Grid
from packer.sources.source import SourcePicture
from packer.sources.volume import Stack, Volume


class PlacedSample(dict[str, Any]):
    """A sample from a pack, with those of `GEOMETRY_FIELDS` that say where its source lies."""

    def __init__(self, values: Mapping[str, object], geometry: dict[str, np.ndarray]) -> None:
        super().__init__(values)
        self.geometry = geometry


def as_array(value: Any, copy: bool = True) -> np.ndarray:
    if hasattr(value, "detach"):  # a tensor; torch itself is not imported here
        value = value.detach().cpu()
        value = (value.float() if "bfloat" in str(value.dtype) else value).numpy()
    array = np.array(value, order="C") if copy else np.asarray(value)
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise ValueError(f"{type(value).__name__} of {array.dtype} cannot be packed")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def as_text(value: str | Sequence[str]) -> str | list[str]:
    """Plain, as NumPy's text or an enum is not. Raises `UnicodeEncodeError` if it is invalid."""
    "".join(value).encode()
    return str.__str__(value) if isinstance(value, str) else list(map(str.__str__, value))


def is_texts(value: object) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)


def picture_of(value: Any, kind: str, name: str) -> SourcePicture:
    """PIL images and arrays are (H, W, C); tensors are (C, H, W)."""
    header = Header("array", (0, 0), 0, "")
    if isinstance(value, Image.Image):
        value, header = _from_pillow(value, kind == "mask")
    array = as_array(value)
    if hasattr(value, "detach") and array.ndim == 3:
        array = np.ascontiguousarray(array.transpose(1, 2, 0))
    if (
        array.ndim == 3
        and array.shape[2] > 4 >= array.shape[0 if isinstance(value, np.ndarray) else 1]
    ):
        raise ValueError(f"an array is (H, W, C) and a tensor (C, H, W); got {np.shape(value)}")
    if array.ndim not in (2, 3) or not array.size:
        raise ValueError(f"a picture cannot have the shape {array.shape}")
    array = as_stored(array).reshape(*array.shape[:2], -1)
    header = msgspec.structs.replace(
        header,
        size=array.shape[:2],
        channels=array.shape[2] - header.alpha,
        dtype=array.dtype.name,
        hash=_hash(array),
    )
    if survey.is_needed(header):
        header = survey.surveyed(header, lambda frame: array)
    return SourcePicture(array, name, header)


def _hash(array: np.ndarray) -> str:
    return xxhash.xxh3_128_hexdigest(array.data) + f"{array.shape}{array.dtype}"


def _from_pillow(image: Image.Image, mask: bool) -> tuple[Image.Image, Header]:
    """In a mode whose array holds its values, and what is known of it without them."""
    mode, lossy = image.mode, image.format in ("JPEG", "MPO", "AVIF")
    name = "palette png" if mode == "P" else "array"
    if mode == "P" and mask:
        return image, Header(name, (0, 0), 0, "", palette=bytes(image.getpalette() or ()))
    if mode != "F" and not mode.startswith("I"):
        plain = "L" if mode in ("1", "L", "LA", "La") else "RGB"
        image = image.convert(plain + "A" * image.has_transparency_data)
    return image, Header(name, (0, 0), 0, "", alpha=image.mode.endswith("A"), lossy=lossy)


def volume_of(value: object, name: str) -> Volume:
    """An array is (D, H, W, C), and a tensor (C, D, H, W). One channel needs no axis."""
    array, tensor = as_array(value), hasattr(value, "detach")
    if array.ndim not in (3, 4) or not array.size:
        raise ValueError(f"a volume cannot have the shape {array.shape}")
    if tensor and array.ndim == 4:
        array = np.moveaxis(array, 0, 3)
    if array.ndim == 4 and array.shape[3] > 4 >= array.shape[2 if tensor else 0]:
        raise ValueError("an array is (D, H, W, C) and a tensor (C, D, H, W); move its channels")
    array = np.ascontiguousarray(as_stored(array)).reshape(*array.shape[:3], -1)
    depth, height, width, channels = array.shape
    hash = _hash(array)
    header = Header("array", (height, width), channels, array.dtype.name, frames=depth, hash=hash)
    slices = [
        SourcePicture(plane, name, header, frame=number) for number, plane in enumerate(array)
    ]
    grid = Grid.unplaced(array.shape[:3])
    return Volume(array, name, header, stacks=[Stack(name, slices, grid)], grid=grid)


def geometry_of(
    volumes: Mapping[str, Volume], given: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The fields of `VOLUME_GEOMETRY`, from those that a sample has."""
    sizes = {name: volume.grid.size for name, volume in volumes.items()}
    if len(set(sizes.values())) > 1:
        raise ValueError(f"its volumes differ in size: {sizes}")
    if given.keys() not in (set(), {"affine"}, {"affine", "original_affine", "original_size"}):
        raise ValueError("give affine alone, or with both original_affine and original_size")
    grid = next(iter(volumes.values())).grid
    values = {"affine": given.get("affine", grid.affine).astype(np.float64)}
    values["original_affine"] = given.get("original_affine", values["affine"]).astype(np.float64)
    for name, affine in values.items():
        whole = affine.shape == (4, 4) and np.isfinite(affine).all()
        if not (whole and np.allclose(affine[3], (0, 0, 0, 1)) and np.linalg.det(affine)):
            raise ValueError(f"{name} must be (4, 4), and take (d, h, w, 1) to RAS millimetres")
    size = given.get("original_size", np.array(grid.size))
    if size.shape != (3,) or (size < 1).any():
        raise ValueError("original_size must be (D, H, W)")
    return values | {"original_size": size.astype(np.int64)}
