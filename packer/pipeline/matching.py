"""Finds the samples of a pack, and their instances, in its earlier version."""

import posixpath
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from packer.pipeline.column_tables import flat_values, instance_counts
from packer.pipeline.identities import image_fields, name_of
from packer.pipeline.provenance import added_columns
from reader.store.store import Store

Keys = Sequence[Hashable]


def paired(attempts: Iterable[tuple[Keys, Keys]], count: int) -> np.ndarray:
    """For each new item, the place of the earlier one with its key, or -1.

    Each attempt has the earlier and the new keys, and pairs what those before it have left. Items
    that share a key are paired in order, and only if both sides have equally many.
    """
    found = np.full(count, -1)
    for earlier, new in attempts:
        taken = set(found.tolist())
        groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for place, key in enumerate(earlier):
            if place not in taken:
                groups[key][0].append(place)
        for place in np.flatnonzero(found < 0).tolist():
            groups[new[place]][1].append(place)
        for before, now in groups.values():
            if len(before) == len(now):
                found[now] = before
        if (found >= 0).all():
            break
    return found


def earlier_samples(earlier: Store, new: Store) -> np.ndarray:
    """A sample is its pictures before any resize. Names only tell copies of a picture apart."""
    return paired(_sample_keys(earlier, new), len(new))


def _sample_keys(earlier: Store, new: Store) -> Iterator[tuple[Keys, Keys]]:
    common = [name for name in image_fields(new) if name in image_fields(earlier)]
    pixels = [_pixels(store, common) for store in (earlier, new)]
    names = [[name_of(store, row) for row in range(len(store))] for store in (earlier, new)]
    for part in (str, posixpath.basename, lambda name: name.partition(" #")[2]):
        before, now = ([*zip(pixels[n], map(part, names[n]), strict=True)] for n in (0, 1))
        yield before, now
    if _decoding(earlier) != _decoding(new):
        yield names[0], names[1]


def _pixels(store: Store, fields: Sequence[str]) -> Keys:
    """Only the image fields that both versions have count, if there are any."""
    columns = [store.picture_column(name, "source") for name in fields] or [store.identities()]
    return [*zip(*(column.tolist() for column in columns), strict=True)]


def _decoding(store: Store) -> object:
    """What can make the same files give other source pixels."""
    settings = store.manifest.settings
    groups = [settings, *settings.get("fields", {}).values()]
    keys = [(key, one[key]) for one in groups for key in ("channels", "padding") if key in one]
    forms = [
        (store.fields[name].dtype, store.fields[name].channels) for name in image_fields(store)
    ]
    return keys, forms, settings.get("corrections")


def earlier_instances(earlier: Store, new: Store, samples: np.ndarray) -> np.ndarray:
    """For all instances in a row. Tools renumber ids, so an instance is first of all its box."""
    owners = [
        np.arange(len(earlier)).repeat(instance_counts(earlier)),
        samples.repeat(instance_counts(new)),
    ]
    stores = earlier, new
    boxes = [_source_boxes(store) for store in stores]
    rounded = [[*map(tuple, some.round(1).tolist())] for some in boxes]
    ids = [_ids(store) for store in stores]

    def keys(*parts: Sequence[Keys]) -> tuple[Keys, Keys]:
        before, now = (
            [*zip(owners[n].tolist(), *(part[n] for part in parts), strict=True)] for n in (0, 1)
        )
        return before, now

    attempts = [keys(ids, rounded), keys(rounded)]
    if earlier.first_of("boxes") in added_columns(earlier.manifest):  # the source's are unknown
        areas = [flat_values(s, "area").tolist() for s in stores if _has(s, "area")]
        attempts += [keys(ids, areas), keys(areas)] if len(areas) == 2 else [keys(ids)]
    found = paired(attempts, len(owners[1]))
    # A box that was edited has its id still, and lies about where it did.
    edited = paired([*attempts, keys(ids)], len(found))
    places = np.flatnonzero(edited != found)
    before, now = boxes[0][edited[places]], boxes[1][places]
    sides = np.minimum(before[:, 2:], now[:, 2:]) - np.maximum(before[:, :2], now[:, :2])
    larger = np.maximum(*((some[:, 2:] - some[:, :2]).prod(1) for some in (before, now)))
    near = places[3 * sides.clip(0).prod(1) > larger]
    found[near] = edited[near]
    return found


def _has(store: Store, name: str) -> bool:
    return name in store.fields and store.fields[name].per_instance


def _ids(store: Store) -> list[int]:
    if _has(store, "annotation_id"):
        return flat_values(store, "annotation_id").tolist()
    return [place for count in instance_counts(store).tolist() for place in range(count)]


def _source_boxes(store: Store) -> np.ndarray:
    counts = instance_counts(store)
    if not (name := store.first_of("boxes")):
        return np.zeros((counts.sum(), 4))
    boxes = flat_values(store, name).astype(np.float64)
    if "resize_scale" not in store.fields:
        return boxes
    scale, offset = (
        np.tile(store.column(key), 2).repeat(counts, axis=0)
        for key in ("resize_scale", "resize_offset")
    )
    return (boxes - offset) / scale
