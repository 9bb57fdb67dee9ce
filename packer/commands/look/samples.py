"""A pack's samples in the source's units."""

from typing import Any

import numpy as np

from reader.format.normalization import scaling_of
from reader.store.store import Store


def in_source_units(store: Store, index: int) -> dict[str, Any]:
    """A sample with the normalization of float storage undone."""
    sample = store.sample(index)
    for name, field in store.fields.items():
        if field.prenormalized:
            ends = [sample[key] for key in (f"{name}_min", f"{name}_max") if key in sample]
            pixels = scaling_of(field, *ends).undo(sample[name].astype(np.float64))
            if np.dtype(field.dtype).kind in "iu":
                pixels = np.rint(pixels).clip(np.iinfo(field.dtype).min, np.iinfo(field.dtype).max)
            sample[name] = pixels.astype(field.dtype)
    return sample
