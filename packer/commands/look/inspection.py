"""`packer inspect` and `packer verify`, as plain data."""

from collections import Counter
from typing import Any

import msgspec
import numpy as np

from packer.commands.look.classes import label_field, labels_held
from packer.commands.look.samples import is_known
from packer.errors import RecipeError
from packer.geometry.grids import Grid
from packer.pipeline.series import video_numbers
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
        "volumes": _volumes(store),
        "videos": _videos(store),
        "unknown": {
            n: _unknown(store, n) for n, f in store.fields.items() if f.traits.follows == "vectors"
        },
    }


def grid_of(store: Store, index: int) -> Grid:
    """Where the voxels of a sample's volumes lie."""
    return Grid(tuple(store.size(str(store.manifest.grid), index)), store.value("affine", index))


def is_placed(manifest: manifests.Manifest, original_affine: np.ndarray) -> bool:
    """Whether a volume's file said where it lies. A TIFF stack, for one, does not."""
    if not any(f.code in ("volume_unplaced", "volume_unturned") for f in manifest.findings):
        return True
    made_up = Grid.unplaced((), Grid((), original_affine).spacing.tolist()).affine
    return not np.array_equal(original_affine, made_up)


def geometry(store: Store, index: int) -> dict[str, object]:
    """A sample's volumes along D, H and W, in mm. The origin is the first voxel, in RAS."""
    grid = grid_of(store, index)
    placed = is_placed(store.manifest, store.value("original_affine", index))
    return {
        "size": list(grid.size),
        "spacing": [float(f"{mm:.6g}") for mm in grid.spacing],
        "orientation": grid.orientation if placed else "unknown",
        "origin": (grid.affine[:3, 3].round(3) + 0.0).tolist(),
    }


def _volumes(store: Store) -> dict[str, object] | None:
    if not (len(store) and any(field.is_volume for field in store.fields.values())):
        return None
    each = [geometry(store, index) for index in range(len(store))]

    def spread(key: str) -> dict[str, object]:
        values, ways = np.array([case[key] for case in each]), (np.min, np.median, np.max)
        return {way.__name__: way(values, axis=0).tolist() for way in ways}

    orientations = dict(Counter(case["orientation"] for case in each).most_common())
    return {"size": spread("size"), "spacing": spread("spacing"), "orientations": orientations}


def _videos(store: Store) -> dict[str, object] | None:
    """How many there are, and how many have a frame of each class."""
    if (videos := video_numbers(store)) is None:
        return None
    held, count = set[int](), int(videos.max()) + 1
    for rows, labels in labels_held(store, name) if (name := label_field(store)) else ():
        held.update(np.unique((labels * count + videos[rows])[videos[rows] >= 0]).tolist())
    return {"count": count, "class_counts": dict(Counter(pair // count for pair in sorted(held)))}


def _unknown(store: Store, name: str) -> float:
    """The share of a flow's vectors."""
    vectors = store.picture_column(name, "extent")[:, 2:].prod(axis=1).sum()
    return float(store.picture_column(name, "unknown").sum() / max(vectors, 1))


def _sized(shard: manifests.Shard) -> dict[str, object]:
    files = msgspec.to_builtins(shard.files)
    return {"rows": shard.rows, "bytes": sum(file.bytes for file in shard.files), "files": files}


def shard(store: Store, number: int) -> dict[str, object]:
    shards = store.manifest.shards
    if not -len(shards) <= number < len(shards):
        raise RecipeError(f"there is no shard {number}; they run from 0 to {len(shards) - 1}")
    first = sum(shard.rows for shard in shards[:number])
    return {"index": number % len(shards), "first_sample": first} | _sized(shards[number])


def checked_sample(store: Store, index: int) -> int:
    if not -len(store) <= index < len(store):
        raise RecipeError(f"there is no sample {index}; they run from 0 to {len(store) - 1}")
    return index % len(store)


def sample(store: Store, index: int) -> dict[str, object]:
    """Small values in full; pixels, masks and large arrays by shape, dtype and range."""
    described: dict[str, Any] = {}
    fields, index = store.fields, checked_sample(store, index)
    for name, value in store.sample(index).items():
        if not isinstance(value, np.ndarray | np.generic):
            described[name] = value
        elif fields[name].kind == "instance_masks":
            areas = value.sum(axis=(1, 2)).tolist()
            described[name] = {"shape": value.shape, "dtype": value.dtype.name, "pixels": areas}
        elif fields[name].has_pixels or value.size > _LISTED_VALUES:
            described[name] = {"shape": value.shape, "dtype": value.dtype.name}
            described[name] |= pixel_values(np.asarray(value), fields[name])
            if name == store.manifest.grid and fields[name].is_volume:
                described[name] |= geometry(store, index)
        else:
            described[name] = value.tolist()
    return described


def pixel_values(value: np.ndarray, field: manifests.Field) -> dict[str, Any]:
    more: dict[str, object] = {}
    if field.traits.dense:
        known = is_known(value, field)
        value, more = value[known], {"unknown": float(1 - known.mean())}
        if field.traits.follows == "vectors" and value.size:
            more["longest"] = np.hypot(*value.T.astype(float)).max().item()
    elif field.kind == "mask" and field.is_volume:
        from packer.tasks.voxels import voxel_counts  # it takes a while to import

        more["voxels"] = dict(sorted(voxel_counts(value).items()))
    low, high = (value.min().item(), value.max().item()) if value.size else (None, None)
    return {"min": low, "max": high} | more


def verify(store: Store, progress: bool = False) -> dict[str, object]:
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
