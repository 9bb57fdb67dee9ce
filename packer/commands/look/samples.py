"""A pack's samples in the source's units."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from packer.commands.look.scene import Sample
from reader.format.manifest import Field
from reader.format.normalization import scaling_of
from reader.store.store import Store


def in_source_units(store: Store, index: int) -> dict[str, Any]:
    """A sample with the normalization of float storage undone."""
    return restored(store.sample(index), store.fields)


def restored(sample: Sample, fields: Mapping[str, Field]) -> dict[str, Any]:
    """The same for stored values that are at hand, such as one plane of each volume."""
    result = dict(sample)
    for name, field in fields.items():
        if not field.prenormalized:
            continue
        scaling = scaling_of(field, *(sample[key] for key in field.scaled_by(name)))
        result[name] = np.empty(sample[name].shape, field.dtype)
        for at in np.ndindex(sample[name].shape[:-3]):  # a volume's slices, or a whole picture
            pixels = scaling.undo(sample[name][at].astype(np.float64))
            if np.dtype(field.dtype).kind in "iu":
                pixels = np.rint(pixels).clip(np.iinfo(field.dtype).min, np.iinfo(field.dtype).max)
            result[name][at] = pixels
    return result


def is_known(pixels: np.ndarray, field: Field) -> np.ndarray:
    """(H, W): where an (H, W, C) picture has no NaN or Inf, and a depth map no 0 either."""
    known = np.isfinite(pixels).all(axis=-1)
    return np.asarray(known & (pixels[..., 0] != 0) if field.traits.zero_is_unknown else known)


def without_padding(store: Store, name: str, index: int) -> np.ndarray:
    """A stored picture or mask, less what a resize added at its bottom and its right."""
    pixels: np.ndarray = store.value(name, index)
    if "valid_size" not in store.fields or store.fields[name].is_volume:
        return pixels
    grid = store.size(str(store.manifest.grid), index)
    height, width = store.value("valid_size", index).astype(np.int64) * pixels.shape[:2] // grid
    return pixels[:height, :width]
