"""What tells the samples of a pack apart: a name for people, and a number for comparisons."""

import numpy as np

from reader.store.store import Store

_MIX = np.uint64(0x9E3779B97F4A7C15)


def name_of(pack: Store, index: int) -> str:
    fields = pack.fields
    for key in ("path", "key", "anchor_path"):
        if key in fields and fields[key].kind == "text" and not fields[key].shape:
            volume = "slice" in fields and "series" in fields and key == "path"
            return str(pack.value(key, index)) + (
                f" #{pack.value('slice', index)}" if volume else ""
            )
    return f"sample {index}"


def image_fields(pack: Store) -> list[str]:
    return [name for name, field in pack.fields.items() if field.kind == "image"]


def identities(pack: Store) -> np.ndarray:
    """A number for each sample that depends only on its pictures before any resize."""
    mixed = np.zeros(len(pack), np.uint64)
    for name in image_fields(pack) or [n for n, field in pack.fields.items() if field.has_pixels]:
        mixed = mixed * _MIX + pack.picture_column(name, "source")
    return mixed
