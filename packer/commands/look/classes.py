"""A pack's classes: how a label is named, which ones a user means, and which samples hold them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from packer import text
from packer.errors import RecipeError
from packer.pipeline.classes import present
from reader.format.manifest import Manifest
from reader.store.row import Row
from reader.store.store import Store


def class_names(label: ArrayLike, classes: Mapping[int, str]) -> str:
    """Of a number, several numbers, or a vector of each class's share or logit."""
    label = np.asarray(label)
    if label.dtype.kind != "f":
        return ", ".join(str(classes.get(n, n)) for n in label.ravel().tolist())
    if label.ndim != 1 or not np.isfinite(label).all():
        return ", ".join(f"{score:g}" for score in label.ravel().tolist())
    if len(label) > 1 and (label.min() < 0 or label.max() > 1):
        label = np.exp(label - label.max()) / np.exp(label - label.max()).sum()
    largest = [n for n in np.argsort(-label)[:3].tolist() if label[n] >= 0.005]
    return " + ".join(f"{classes.get(n, n)}: {label[n]:.0%}" for n in largest)


def named_masks(manifest: Manifest) -> list[str]:
    """The mask fields whose values the pack's classes name."""
    masks = [name for name, field in manifest.fields.items() if field.kind == "mask"]
    recipe = manifest.settings.get("fields") or {}
    named = [n for n in masks if any(recipe.get(n, {}).get(key) for key in ("classes", "colors"))]
    labelled = any(field.kind == "label" for field in manifest.fields.values())
    return named or ([] if labelled else masks)


def labels_meant(store: Store, words: Sequence[str]) -> frozenset[int]:
    """A name goes before a number, and stands for all the classes that have it."""
    classes, labels = store.manifest.classes, set[int]()
    if not _holders(store):
        raise RecipeError(f"{store.path} has no labels or masks, so --class cannot choose")
    for word in words:
        named = [n for n, name in classes.items() if name == word]
        named = named or [n for n, name in classes.items() if name.casefold() == word.casefold()]
        if not named and word.removeprefix("-").isdecimal():
            named = [int(word)] * (not classes or int(word) in {*classes, *_unnamed(store)})
        if not named:
            raise RecipeError(f"there is no class {word!r}{_advice(word, classes)}")
        labels.update(named)
    return frozenset(labels)


def _unnamed(store: Store) -> range:
    """A mask may hold values that have no name, such as the 255 of ignored pixels."""
    return range(256 if named_masks(store.manifest) else 0)


def _advice(word: str, classes: Mapping[int, str]) -> str:
    if not classes:
        return "; this pack's classes have no names, so give a number"
    names = sorted(set(classes.values()))
    partly = [name for name in names if word and word.casefold() in name.casefold()]
    if partly:
        return f"; did you mean {text.some([repr(name) for name in partly], 5, ' or ')}?"
    listed = text.some([f"{name} ({label})" for label, name in classes.items()])
    return text.suggestion(word, names) or f"; the classes are {listed}"


def _holders(store: Store) -> list[str]:
    labels = [
        name
        for name, field in store.fields.items()
        if field.kind == "label" and (field.shape or np.dtype(field.dtype).kind != "f")
    ]
    vector = store.fields.get("label")  # several labels a sample are an array of each class's share
    if not labels and vector and vector.shape == (len(store.manifest.classes),):
        return ["label"]
    return named_masks(store.manifest) or labels


def holding(store: Store, labels: frozenset[int], order: np.ndarray, most: int) -> list[int]:
    """The first samples in that order that hold one of the classes. Only so many masks are read."""
    wanted, names = np.array(sorted(labels)), _holders(store)
    possible = np.zeros(len(store), bool)
    for name in names:
        if store.fields[name].kind == "mask":
            low, high = store.picture_column(name, "range").T[..., None]
            possible |= ((low <= wanted) & (wanted <= high)).any(axis=1)
        else:
            possible |= bool(store.fields[name].shape) or np.isin(store.column(name), wanted)
    found: list[int] = []
    for index in order[possible[order]].tolist():
        if any(_holds(np.asarray(store.value(name, index)), wanted) for name in names):
            found.append(index)
        if len(found) == most:
            break
    return found


def _holds(value: np.ndarray, wanted: np.ndarray) -> bool:
    if value.dtype.kind == "f" and value.ndim == 1:
        value = np.flatnonzero(present(value))
    return any((value == label).any() for label in wanted.tolist())


def label_field(store: Store) -> str | None:
    """A field of labels, or a vector with a place for each class."""
    vector, count = store.fields.get("label"), len(store.manifest.classes)
    fits = vector and vector.kind == "array" and vector.shape == (count,)
    return store.first_of("label") or ("label" if fits else None)


def labels_held(store: Store, name: str) -> Iterator[np.ndarray]:
    """(2, N) samples and labels for each shard, read as whole columns."""
    part, number, column = store.samples.columns[name]
    for start, stop in pairwise(store.samples.starts.tolist()):
        if stop == start:
            continue
        shard, rows = Row(store.samples, start), np.arange(start, stop)
        ends = np.arange(len(rows) + 1)
        if column.depth:
            ends = shard.array(part, number, 0, np.dtype(np.int64), 0, len(rows) + 1)
        values = shard.items(name, int(ends[0]), int(ends[-1]))
        if store.fields[name].kind == "array":
            places, labels = np.nonzero(present(values.reshape(len(rows), -1)))
            yield np.stack([rows[places], labels])
            continue
        owners = np.repeat(rows, np.diff(ends) * np.prod(column.item, dtype=int))
        pairs = np.stack([owners, values.ravel().astype(np.int64)])
        pairs = pairs[:, np.lexsort(pairs[::-1])]
        yield pairs[:, np.diff(pairs, prepend=-1).any(axis=0)]
