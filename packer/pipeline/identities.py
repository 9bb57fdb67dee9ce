"""What tells the samples of a pack apart: a name for people, and values for comparisons."""

from collections.abc import Hashable
from functools import partial

from msgspec import structs

from packer.findings import Findings
from reader.format.manifest import Manifest
from reader.store.store import Store


def name_of(store: Store, index: int) -> str:
    fields = store.fields
    for key in ("path", "key", "anchor_path"):
        if key in fields and fields[key].kind == "text" and not fields[key].shape:
            volume = "slice" in fields and "series" in fields and key == "path"
            name = str(store.value(key, index))
            return f"{name} #{store.value('slice', index)}" if volume else name
    return f"sample {index}"


def with_findings(manifest: Manifest, findings: Findings, store: Store) -> Manifest:
    """With these added, whose rows are samples of `store`."""
    added = findings.listed(partial(name_of, store))
    return structs.replace(manifest, findings=manifest.findings + added)


def image_fields(store: Store) -> list[str]:
    return [name for name, field in store.fields.items() if field.kind == "image"]


def comparable(store: Store, name: str, index: int) -> Hashable:
    value = store.value(name, index, expand=False)
    if isinstance(value, list):
        return tuple(item if isinstance(item, str) else item.tobytes() for item in value)
    return value if isinstance(value, str) else (value.shape, value.tobytes())
