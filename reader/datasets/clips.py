"""`ClipDataset`: runs of neighbouring samples, such as slices of a scan or frames of a video."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from reader.arguments import whole_number
from reader.batches.collation import Batch
from reader.batches.memory import Memory
from reader.caching import cached
from reader.datasets.base import Origin, Request
from reader.datasets.dataset import Derived, Steps
from reader.datasets.gaps import after_gaps
from reader.datasets.routes import base_of, fingerprint, origins, rows_in_base
from reader.datasets.shared import SharedArray
from reader.datasets.subsets import column_of, taken
from reader.errors import PackError
from reader.format.manifest import Field
from reader.store.pack import store_of


def clip_starts(dataset: Any, length: int, by: str, step: int) -> np.ndarray:
    """The index of each clip's first sample."""
    base, groups = base_of(dataset), column_of(dataset, by)
    if len(groups) and np.ndim(groups[0]):
        raise PackError(f"{by!r} has several values a sample, so it cannot group them")
    store, rows = store_of(base.pack), rows_in_base(dataset, np.arange(len(dataset)))
    groups = np.asarray(groups, object)
    apart = (np.diff(rows) != 1) | (groups[1:] != groups[:-1]) | after_gaps(store)[rows[1:]]
    if store.fields.get("slice") == Field("array", "int64"):
        apart |= np.abs(np.diff(store.column("slice")[rows])) > 1
    for name, field in base.fields.items():
        if field.has_pixels and None in field.shape:
            apart |= np.diff(store.picture_column(name, "extent")[rows, 2:], axis=0).any(axis=1)
    ends = np.flatnonzero(np.concatenate([[True], apart, [True]]))
    if (longest := np.diff(ends).max() if len(rows) else 0) < length:
        raise PackError(
            f"no clip of {length} exists: at most {longest} neighbouring samples have one {by!r} "
            f"and one size; use a shorter length, and split or select whole runs (by={by!r})"
        )
    places, first = np.arange(len(rows)), np.repeat(ends[:-1], np.diff(ends))
    fits = places + length <= np.repeat(ends[1:], np.diff(ends))
    return np.flatnonzero(fits & ((places - first) % step == 0))


class ClipDataset(Derived):
    """Runs of `length` neighbouring samples that share the field `by`. One starts every `step`.

    Each field gains a leading axis: an image is (length, C, H, W), text a list, and an instance
    field a `Ragged`. A run has one draw of `augment`, and `foreground` follows its middle sample.
    No run crosses a sample that a split or the build left out, or a change of size. The dataset's
    `transform` is called on the whole clip. `dataset` is a `Dataset` or a split of one.
    """

    _file = ""

    def __init__(self, dataset: Any, length: int, *, by: str = "series", step: int = 1) -> None:
        super().__init__(dataset)
        self.length = self._clip = whole_number("length", length, 1)
        self.by = self._series = by
        self.step = whole_number("step", step, 1)
        self.transform = self._base.transform
        if self._mixed:
            raise PackError("a clip cannot take Mosaic, MixUp or CutMix; leave those steps out")
        if by not in self.pack.fields:
            raise PackError(
                f"{self.pack.path} has no field {by!r} to tell its clips apart; pass one of "
                f"{', '.join(self.pack.fields)} as by=, or build with a pattern such as "
                '"{video}/*.jpg"'
            )
        self._count = len(self._starts.array)

    @cached
    def _starts(self) -> SharedArray:
        compute = partial(clip_starts, self.dataset, self.length, self.by, self.step)
        return SharedArray(compute, self._file)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_file": self._starts.file()}

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        settings = f"length={self.length}, by={self.by!r}, step={self.step}"
        return f"ClipDataset({settings}): {len(self):,} clips from\n{self.dataset!r}"

    def augmented(self, steps: Steps) -> "ClipDataset":
        """The same clips, with these steps in place of the dataset's."""
        return ClipDataset(self.dataset.augmented(steps), self.length, by=self.by, step=self.step)

    def column(self, name: str) -> Any:
        """One small field of each clip's middle sample."""
        return taken(column_of(self.dataset, name), self._starts.array + self.length // 2)

    def _origins(self, indices: np.ndarray, roughly: bool = False) -> list[Origin]:
        return origins(self.dataset, self._starts.array[indices])

    @property
    def _overlapping(self) -> bool:
        return self.step < self.length

    @property
    def _fingerprint(self) -> object:
        return self.length, self.by, self.step, fingerprint(self.dataset)

    def _stored(self) -> Sequence[str]:
        return self._base._stored()

    @property
    def _returned(self) -> dict[str, Field]:
        return self._base._returned

    def _draws(self) -> bool:
        return self._base._draws()

    def _read(self, request: Request, memory: Memory) -> Batch:
        firsts = rows_in_base(self.dataset, self._starts.array[request.indices])
        rows = (firsts[:, None] + np.arange(self.length)).ravel()
        frames = Request(rows, request.keys.repeat(self.length))
        return self._base._read(frames, memory, clip=self.length)
