"""Which samples of a pack hold which classes, by their labels or by their masks' pixels."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from packer.commands.look.classes import label_field, labels_held, named_masks
from packer.commands.look.samples import without_padding
from packer.commands.report.words import distinct
from packer.planning.field_plan import MASK_PADDING
from packer.tasks.class_indices import pixel_counts
from reader.store.store import Store

_MOST_MASKS, _MOST_PIXELS = 1000, 300_000_000  # that are read of a field


class Masks:
    """The pixels of each value in one mask field."""

    def __init__(self, store: Store, name: str, surveyed: Sequence[int], named: bool) -> None:
        self._store, self.name, self._counts = store, name, dict[int, dict[int, int]]()
        self.unit = "voxel" if store.fields[name].is_volume else "pixel"
        self.names = distinct(store.manifest.classes) if named else {}
        self.pixels: Counter[int] = Counter()
        self.read: list[int] = []
        for index in surveyed[:_MOST_MASKS]:
            self.pixels.update(self.of(index))
            self.read.append(index)
            if self.pixels.total() > _MOST_PIXELS:
                break
        self.exact = len(self.read) == len(store)
        if not self.exact and (counted := self._counted_by_the_build()):
            self.pixels, self.exact = counted, True

    def of(self, index: int) -> dict[int, int]:
        if index not in self._counts:
            mask = without_padding(self._store, self.name, index)
            counts = pixel_counts(mask[mask != 0])  # most of a volume is 0
            background = mask.size - sum(counts.values())
            self._counts[index] = ({0: background} if background else {}) | counts
        return self._counts[index]

    def name_of(self, value: int) -> str:
        ignored = value == MASK_PADDING and self.names
        return self.names.get(value, f"{value} (ignored)" if ignored else f"value {value}")

    def _counted_by_the_build(self) -> Counter[int] | None:
        """The manifest has one count for all named masks, and leaves the ignored pixels out."""
        store, counts = self._store, Counter(self._store.manifest.class_counts)
        if named_masks(store.manifest) != [self.name] or not (self.names and counts.total()):
            return None
        sizes = store.picture_column(self.name, "extent")[:, 2:]
        if "valid_size" in store.fields:
            if store.fields[self.name].ratio != (1, 1):
                return None
            sizes = store.column("valid_size").astype(np.int64)
        counts[MASK_PADDING] += int(sizes.prod(axis=1).sum()) - counts.total()
        return +counts


class Census:
    """A pack's classes are those of its labels, or else those of one of its masks.

    Sample `rows[k]` holds class `labels[k]`, and no pair stands twice. Of masks, only those that
    were read are listed.
    """

    def __init__(self, store: Store, surveyed: Sequence[int]) -> None:
        self.label = label_field(store)
        masks = [name for name, field in store.fields.items() if field.kind == "mask"]
        named = [] if self.label else named_masks(store.manifest)
        self.masks = {name: Masks(store, name, surveyed, name in named) for name in masks}
        self.mask = self.masks[(named or masks)[0]] if masks and not self.label else None
        self._names = distinct(store.manifest.classes)
        self.complete = not self.mask or len(self.mask.read) == len(store)
        parts = list(labels_held(store, self.label)) if self.label else []
        for index in sorted(self.mask.read) if self.mask else ():
            parts.append(np.array([(index, n) for n in self.of(index)], np.int64).T)
        self.rows, self.labels = np.concatenate([np.zeros((2, 0), np.int64), *parts], axis=1)
        self.samples = Counter(pixel_counts(self.labels))

    def of(self, index: int) -> list[int]:
        if self.mask:
            return list(self.mask.of(index))
        start, stop = self.rows.searchsorted([index, index + 1])
        return list(self.labels[start:stop].tolist())

    def name_of(self, label: int) -> str:
        return self.mask.name_of(label) if self.mask else self._names.get(label, str(label))

    def holding(self, labels: Sequence[int]) -> np.ndarray:
        return np.unique(self.rows[np.isin(self.labels, labels)])

    def examples(self) -> list[int]:
        """A sample of each class, in a random order."""
        firsts = np.unique(self.labels, return_index=True)[1]
        return list(dict.fromkeys(np.random.default_rng(0).permutation(self.rows[firsts]).tolist()))
