"""`packer inspect` and `packer verify`, as plain data."""

from typing import Any

import msgspec
import numpy as np

from packer.errors import RecipeError
from packer.runners.progress import meter
from reader.errors import PackError
from reader.format import manifest as manifests
from reader.store.store import Store

_LISTED_VALUES = 4096


def overview(store: Store) -> dict[str, Any]:
    manifest = store.manifest
    return {
        "path": store.path,
        "format_version": manifest.format_version,
        "pack_id": manifest.pack_id,
        "samples": manifest.samples,
        "bytes": manifest.bytes,
        "fields": msgspec.to_builtins(manifest.fields),
        "classes": manifest.classes,
        "class_counts": manifest.class_counts,
        "settings": manifest.settings,
        "shards": [_sized(shard) for shard in manifest.shards],
        "pool": [_sized(shard) for shard in manifest.pool],
        "findings": msgspec.to_builtins(manifest.findings),
    }


def _sized(shard: manifests.Shard) -> dict[str, Any]:
    files = msgspec.to_builtins(shard.files)
    return {"rows": shard.rows, "bytes": sum(file.bytes for file in shard.files), "files": files}


def shard(store: Store, number: int) -> dict[str, Any]:
    shards = store.manifest.shards
    if not -len(shards) <= number < len(shards):
        raise RecipeError(f"there is no shard {number}; they run from 0 to {len(shards) - 1}")
    first = sum(shard.rows for shard in shards[:number])
    return {"index": number % len(shards), "first_sample": first} | _sized(shards[number])


def checked_sample(store: Store, index: int) -> int:
    if not -len(store) <= index < len(store):
        raise RecipeError(f"there is no sample {index}; they run from 0 to {len(store) - 1}")
    return index % len(store)


def sample(store: Store, index: int) -> dict[str, Any]:
    """Small values in full; pixels, masks and large arrays by shape, dtype and range."""
    described: dict[str, Any] = {}
    fields = store.fields
    for name, value in store.sample(checked_sample(store, index)).items():
        if not isinstance(value, np.ndarray | np.generic):
            described[name] = value
        elif fields[name].kind == "instance_masks":
            areas = value.sum(axis=(1, 2)).tolist()
            described[name] = {"shape": value.shape, "dtype": value.dtype.name, "pixels": areas}
        elif fields[name].has_pixels or value.size > _LISTED_VALUES:
            ends = {"min": value.min().item(), "max": value.max().item()}
            described[name] = {"shape": value.shape, "dtype": value.dtype.name} | ends
        else:
            described[name] = value.tolist()
    return described


def verify(store: Store, progress: bool = False) -> dict[str, Any]:
    """Compare every byte with its checksum, the manifest's own too."""
    folder, files, problems = store.folder, store.manifest.files, []
    try:
        folder.manifest(store.manifest.pack_id, verify=True)
    except PackError as error:
        problems.append({"file": manifests.MANIFEST, "problem": str(error)})
    with meter("verifying", len(files), progress) as show:
        for done, file in enumerate(files, 1):
            try:
                folder.copy(file, None)
            except PackError as error:
                problems.append({"file": file.name, "problem": str(error)})
            show(done)
    summary = {
        "pack_id": store.manifest.pack_id,
        "files": len(files),
        "bytes": store.manifest.bytes,
    }
    return {"ok": not problems, **summary, "problems": problems}
