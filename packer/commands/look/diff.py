"""`packer diff`: what differs between two packs, and which samples both hold."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np

from packer.commands.look.inspection import geometry
from packer.pipeline.identities import comparable, name_of
from reader.store.store import Store

K = TypeVar("K")
_NAMED = 20
_AFFINES = ("affine", "original_affine")


def diff(a: Store, b: Store) -> dict[str, object]:
    """Samples are the same if their pictures were, before any resize; else by all their values."""
    common = [name for name in a.fields if name in b.fields]
    shared = _matched(a, b, common)
    namesakes = _namesakes(a, b, shared)
    pixels = {name for name in common if a.fields[name].has_pixels}
    replaced = {
        pair: names
        for pair, names in _changed(a, b, namesakes, common).items()
        if pixels & {*names}
    }
    # Files that hold the same voxels in another order or dtype are stored alike.
    alike = [bool(pixels) and (i, j) not in replaced for i, j in namesakes.tolist()]
    shared = np.unique(np.concatenate([shared, namesakes[alike]]), axis=0) if any(alike) else shared
    changed = _changed(a, b, shared, common) if a.manifest.pack_id != b.manifest.pack_id else {}
    lone = _lone(a, b, shared)
    first, second = (msgspec.to_builtins(store.fields) for store in (a, b))
    fields = {
        name: _differences(first[name], second[name]) if name in common else sides
        for name, sides in _differences(first, second).items()
    }
    return {
        "identical": a.manifest.pack_id == b.manifest.pack_id,
        "settings": _differences(_flat(a.manifest.settings), _flat(b.manifest.settings)),
        "fields": fields,
        "classes": _differences(a.manifest.classes, b.manifest.classes),
        "samples": {"a": len(a), "b": len(b), "both": len(shared)},
        "both": shared.tolist(),
        "only_a": lone[0],
        "only_b": lone[1],
        "changed": _listed(a, b, changed),
        "replaced": _listed(a, b, replaced),
        "changed_fields": Counter(name for names in changed.values() for name in names),
        "names": {
            "only_a": [name_of(a, index) for index in lone[0][:_NAMED]],
            "only_b": [name_of(b, index) for index in lone[1][:_NAMED]],
            "changed": [name_of(a, index) for index, _ in list(changed)[:_NAMED]],
            "replaced": [name_of(a, index) for index, _ in list(replaced)[:_NAMED]],
        },
    }


def _holds_volumes(store: Store) -> bool:
    return any(field.is_volume for field in store.fields.values())


def _listed(a: Store, b: Store, pairs: Mapping[tuple[int, int], list[str]]) -> list[dict[str, Any]]:
    listed: list[dict[str, Any]] = [{"a": i, "b": j, "fields": pairs[i, j]} for i, j in pairs]
    for pair in listed if _holds_volumes(a) and _holds_volumes(b) else ():
        sides = geometry(a, pair["a"]), geometry(b, pair["b"])
        moved = "affine" in pair["fields"] or sides[0]["size"] != sides[1]["size"]
        pair["geometry"] = _differences(*sides) if moved else {}
    return listed


def _lone(a: Store, b: Store, shared: np.ndarray) -> list[list[int]]:
    return [np.setdiff1d(np.arange(len(p)), shared[:, k]).tolist() for k, p in enumerate((a, b))]


def _namesakes(a: Store, b: Store, shared: np.ndarray) -> np.ndarray:
    """(pairs, 2): samples of volumes, flow or depth that have one name but other sources."""

    def by_name(store: Store, rows: list[int]) -> dict[str, int]:
        measures = any(f.is_volume or f.traits.dense for f in store.fields.values())
        named = measures and store.fields.keys() & {"key", "path"}
        return {name_of(store, row): row for row in rows} if named else {}

    ours, theirs = map(by_name, (a, b), _lone(a, b, shared))
    pairs = [(row, theirs[name]) for name, row in ours.items() if name in theirs]
    return np.array(pairs, np.int64).reshape(-1, 2)


def _flat(settings: Mapping[str, object]) -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in settings.items():
        inner = _flat(value) if isinstance(value, dict) else None
        flat |= {key: value} if inner is None else {f"{key}.{k}": v for k, v in inner.items()}
    return flat


def _differences(a: Mapping[K, object], b: Mapping[K, object]) -> dict[K, dict[str, object]]:
    return {
        key: {"a": a.get(key), "b": b.get(key)} for key in {**a, **b} if a.get(key) != b.get(key)
    }


def _matched(a: Store, b: Store, common: list[str]) -> np.ndarray:
    """(pairs, 2) indices. Copies of one picture are paired in their order."""
    if a.manifest.grid and b.manifest.grid:
        keys = [store.identities().tolist() for store in (a, b)]
    else:
        keys = [
            [hash(tuple(comparable(p, n, i) for n in common)) for i in range(len(p))]
            for p in (a, b)
        ]
    waiting: dict[int, deque[int]] = defaultdict(deque)
    for index, key in enumerate(keys[1] if common or a.manifest.grid else []):
        waiting[key].append(index)
    pairs = [(index, waiting[key].popleft()) for index, key in enumerate(keys[0]) if waiting[key]]
    return np.array(pairs, np.int64).reshape(-1, 2)


def _places(store: Store, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each sample, a number for its table's file, and its row there."""
    shards = store.samples.starts.searchsorted(rows, "right") - 1
    tables = np.array([hash(shard.table) for shard in store.manifest.shards])
    return tables[shards], rows - store.samples.starts[shards]


def _changed(
    a: Store, b: Store, shared: np.ndarray, common: list[str]
) -> dict[tuple[int, int], list[str]]:
    changed: dict[tuple[int, int], list[str]] = defaultdict(list)
    same_row = np.equal(_places(a, shared[:, 0]), _places(b, shared[:, 1])).all(axis=0)
    for name in common:
        if a.fields[name].has_pixels and b.fields[name].has_pixels:
            hashes = [
                p.picture_column(name, "hash")[shared[:, side]] for side, p in enumerate((a, b))
            ]
            pairs = shared[hashes[0] != hashes[1]].tolist()
        else:
            pairs = [
                (i, j)
                for i, j in shared[~same_row].tolist()
                if comparable(a, name, i) != comparable(b, name, j)
            ]
        for i, j in pairs:
            if not _alike(a, b, name, i, j):
                changed[i, j].append(name)
    return dict(sorted(changed.items()))


def _alike(a: Store, b: Store, name: str, i: int, j: int) -> bool:
    """Whether values whose bytes differ mean the same."""
    if name in _AFFINES and _holds_volumes(a) and _holds_volumes(b):  # NIfTI rounds to float32
        return np.allclose(a.value(name, i), b.value(name, j), rtol=1e-6, atol=1e-6)
    field = a.fields[name]
    if field.traits.dense and field.kind == b.fields[name].kind:  # NaN has many forms
        return np.array_equal(a.value(name, i), b.value(name, j), equal_nan=True)
    return False
