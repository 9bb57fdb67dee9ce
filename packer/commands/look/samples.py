"""A pack's samples in the source's units."""

from typing import Any

from reader.format.normalization import scaling_of
from reader.store.store import Store


def in_source_units(store: Store, index: int) -> dict[str, Any]:
    """A sample with the normalization of float storage undone."""
    sample = store.sample(index)
    for name, field in store.fields.items():
        if field.prenormalized:
            ends = [sample[key] for key in (f"{name}_min", f"{name}_max") if key in sample]
            sample[name] = scaling_of(field, *ends).undo(sample[name], field.dtype)
    return sample
