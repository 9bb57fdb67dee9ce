"""The distinct pictures of a pack, and the samples that show each."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from packer.commands.duplicates.likeness import SIGNATURE, Thumbnail, signature
from packer.commands.duplicates.thumbnails import thumbnails
from packer.pipeline.identities import image_fields
from packer.runners.progress import meter
from reader.errors import PackError
from reader.store.row import whole_column
from reader.store.store import Store

_CACHED = 2048  # thumbnails take up to 48 kB each


class Use(NamedTuple):
    sample: int
    field: str


class SignedPictures:
    """Pictures with equal pixels have one number, and are read once."""

    def __init__(self, store: Store, trim: bool, alone: bool, progress: bool) -> None:
        self.store, self._names = store, image_fields(store)
        if not self._names:
            raise PackError(f"{store.path} has no image field to compare")
        hashes = np.stack([store.picture_column(name, "hash") for name in self._names], 1).ravel()
        slots = np.arange(len(hashes))
        if alone and store.manifest.pool:  # samples share a pool's pictures on purpose
            pooled = np.stack([whole_column(store.samples, name) for name in self._names], 1)
            slots = np.sort(np.unique(pooled, return_index=True)[1])
        _, firsts, numbers = np.unique(hashes[slots], return_index=True, return_inverse=True)
        firsts = firsts[numbers]  # numbered in this order, the pack is read from start to end
        self._slots = slots[np.argsort(firsts, kind="stable")]
        self.counts = np.unique(firsts, return_counts=True)[1]
        self._starts = np.cumsum(self.counts) - self.counts

        def read(number: int) -> list[Thumbnail]:
            sample, field = self.uses(number, 1)[0]
            return thumbnails(store, field, sample, trim)

        self.thumbnails = lru_cache(_CACHED)(read)
        signatures = np.empty((len(self.counts) * (1 + trim), SIGNATURE), np.float32)
        owners: list[int] = []
        with meter("reading", len(self.counts), progress) as show:
            for number in range(len(self.counts)):
                for signed in map(signature, read(number)):
                    if signed is not None:
                        signatures[len(owners)] = signed
                        owners.append(number)
                show(number + 1)
        # A flat picture has no signature, and one with a black margin may have two.
        self.signatures, self.owners = signatures[: len(owners)], np.array(owners, np.int64)

    @property
    def flat(self) -> int:
        return int(self.counts.sum() - self.counts[np.unique(self.owners)].sum())

    def uses(self, number: int, most: int | None = None) -> list[Use]:
        slots = self._slots[self._starts[number] :][: self.counts[number]][:most].tolist()
        return [
            Use(slot // len(self._names), self._names[slot % len(self._names)]) for slot in slots
        ]

    def sample(self, number: int) -> int:
        """The first that shows the picture."""
        return self.uses(number, 1)[0].sample
