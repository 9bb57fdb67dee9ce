"""A pack's samples as people know them: by name, and in the source's units."""

from typing import Any

from reader.format.normalization import scaling_of
from reader.store.store import Store


def name_of(pack: Store, index: int) -> str:
    fields = pack.fields
    for key in ("path", "key", "anchor_path"):
        if key in fields and fields[key].kind == "text" and not fields[key].shape:
            volume = "slice" in fields and "series" in fields and key == "path"
            return str(pack.value(key, index)) + (
                f" #{pack.value('slice', index)}" if volume else ""
            )
    return f"sample {index}"


def in_source_units(pack: Store, index: int) -> dict[str, Any]:
    """A sample with the normalization of float storage undone."""
    sample = pack.sample(index)
    for name, field in pack.fields.items():
        if field.prenormalized:
            ends = [sample[key] for key in (f"{name}_min", f"{name}_max") if key in sample]
            sample[name] = scaling_of(field, *ends).undo(sample[name], field.dtype)
    return sample
