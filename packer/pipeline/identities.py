"""What tells the samples of a pack apart: a name for people, and a number for comparisons."""

import numpy as np

from reader.store.store import Store

_MIX = np.uint64(0x9E3779B97F4A7C15)


def name_of(store: Store, index: int) -> str:
    fields = store.fields
    for key in ("path", "key", "anchor_path"):
        if key in fields and fields[key].kind == "text" and not fields[key].shape:
            volume = "slice" in fields and "series" in fields and key == "path"
            return str(store.value(key, index)) + (
                f" #{store.value('slice', index)}" if volume else ""
            )
    return f"sample {index}"


def image_fields(store: Store) -> list[str]:
    return [name for name, field in store.fields.items() if field.kind == "image"]


def identities(store: Store) -> np.ndarray:
    """A number for each sample that depends only on its pictures before any resize."""
    mixed = np.zeros(len(store), np.uint64)
    for name in image_fields(store) or [n for n, field in store.fields.items() if field.has_pixels]:
        mixed = mixed * _MIX + store.picture_column(name, "source")
    return mixed
