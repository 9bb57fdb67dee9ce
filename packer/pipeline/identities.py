"""What tells the samples of a pack apart: a name for people, and a number for comparisons."""

from collections.abc import Hashable, Sequence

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


def identities(store: Store, fields: Sequence[str] = ()) -> np.ndarray:
    """A number for each sample that depends only on its pictures before any resize."""
    mixed = np.zeros(len(store), np.uint64)
    pictured = [name for name, field in store.fields.items() if field.has_pixels]
    for name in fields or image_fields(store) or pictured:
        mixed = mixed * _MIX + store.picture_column(name, "source")
    return mixed


def comparable(store: Store, name: str, index: int) -> Hashable:
    value = store.value(name, index, expand=False)
    if isinstance(value, list):
        return tuple(item if isinstance(item, str) else item.tobytes() for item in value)
    return value if isinstance(value, str) else (value.shape, value.tobytes())
