"""`ClipDataset`: runs of neighbouring samples, such as slices of a scan or frames of a video."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from reader.arguments import whole_number
from reader.batches.collation import Batch
from reader.batches.memory import Memory
from reader.caching import cached
from reader.datasets.base import Array, Origin, Request
from reader.datasets.dataset import Derived, Steps
from reader.datasets.gaps import after_gaps
from reader.datasets.routes import base_of, fingerprint, origins, rows_in_base
from reader.datasets.shared import SharedArray
from reader.datasets.subsets import column_of, taken
from reader.errors import PackError
from reader.format.manifest import Field
from reader.kernels.draws import key_of, keys_at
from reader.store.pack import store_of


class _Runs(NamedTuple):
    """Runs of neighbouring samples. The starts of their clips are numbered through all of them."""

    first: Array  # an index of the dataset
    last: Array
    before: Array  # starts in earlier runs
    starts: Array  # in this one
    series: Array  # counts up from 0


def _runs_of(dataset: Any, span: int, by: str, step: int, every_series: bool) -> Array:
    """The rows of `_Runs`, for clips that reach over `span` samples.

    With `every_series`, a series in which none fits gets a start in its longest run.
    """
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
    ends = np.unique([0, *(np.flatnonzero(apart) + 1), len(rows)])
    firsts, lengths = ends[:-1], np.diff(ends)
    counts = np.maximum((lengths - span) // step + 1, 0)
    series = np.arange(len(firsts))
    if every_series:
        numbers: dict[object, int] = {}
        series = np.array([numbers.setdefault(name, len(numbers)) for name in groups[firsts]], int)
        order = np.lexsort((-lengths, series))
        firsts, lengths, counts, series = (one[order] for one in (firsts, lengths, counts, series))
        longest = np.diff(series, prepend=-1) > 0
        counts = np.maximum(counts, longest)
    if not counts.any():
        raise PackError(
            f"no clip of {span} exists: at most {lengths.max(initial=0)} neighbouring samples have "
            f"one {by!r} and one size; use a shorter length or per_series=, and split or select "
            f"whole runs (by={by!r})"
        )
    runs = np.stack([firsts, firsts + lengths - 1, counts.cumsum() - counts, counts, series])
    return np.ascontiguousarray(runs[:, counts > 0])


class ClipDataset(Derived):
    """Clips of `length` samples that share the field `by`, `stride` apart. One starts every `step`.

    With `per_series`, an epoch has that many clips of each series, at random starts or, if `fixed`,
    evenly spread. A series that is too short then repeats its last sample.

    Each field gains a leading axis: an image is (length, C, H, W), text a list, and an instance
    field a `Ragged`. A clip has one draw of `augment`, and `foreground` follows its middle sample.
    No clip crosses a sample that a split or the build left out, or a change of size. The dataset's
    `transform` is called on the whole clip. `dataset` is a `Dataset` or a split of one.
    """

    _file = ""

    def __init__(
        self, dataset: Any, length: int, *, by: str = "series", step: int = 1, stride: int = 1,
        per_series: int | None = None, fixed: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(dataset)
        self.length = self._clip = whole_number("length", length, 1)
        self.by = self._series = by
        self.step, self.stride = whole_number("step", step, 1), whole_number("stride", stride, 1)
        self.per_series = None if per_series is None else whole_number("per_series", per_series, 1)
        self.fixed = bool(fixed)
        self.transform = self._base.transform
        if self._mixed:
            raise PackError("a clip cannot take Mosaic, MixUp or CutMix; leave those steps out")
        if by not in self.pack.fields:
            raise PackError(
                f"{self.pack.path} has no field {by!r} to tell its clips apart; pass one of "
                f"{', '.join(self.pack.fields)} as by=, or build with a pattern such as "
                '"{video}/*.jpg"'
            )
        runs = self._runs
        self._count = int(
            (runs.series[-1] + 1) * self.per_series if self.per_series else runs.starts.sum()
        )

    @property
    def _span(self) -> int:
        return (self.length - 1) * self.stride + 1

    @cached
    def _shared(self) -> SharedArray:
        arguments = self.dataset, self._span, self.by, self.step, bool(self.per_series)
        return SharedArray(partial(_runs_of, *arguments), self._file)

    @property
    def _runs(self) -> _Runs:
        return _Runs(*self._shared.array)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_file": self._shared.file()}

    def __len__(self) -> int:
        return self._count

    @property
    def _options(self) -> dict[str, Any]:
        """Those that are not at their defaults."""
        defaults = {"stride": 1, "per_series": None, "fixed": False}
        return {key: getattr(self, key) for key in defaults if getattr(self, key) != defaults[key]}

    def __repr__(self) -> str:
        options = "".join(f", {key}={value}" for key, value in self._options.items())
        settings = f"length={self.length}, by={self.by!r}, step={self.step}{options}"
        return f"ClipDataset({settings}): {len(self):,} clips from\n{self.dataset!r}"

    def augmented(self, steps: Steps) -> "ClipDataset":
        """The same clips, with these steps in place of the dataset's."""
        dataset = self.dataset.augmented(steps)
        return ClipDataset(dataset, self.length, by=self.by, step=self.step, **self._options)

    def column(self, name: str) -> Any:
        """One small field of each clip's middle sample. Random starts count as evenly spread."""
        middles = self._frames(np.arange(len(self)), [self.length // 2])
        return taken(column_of(self.dataset, name), middles[:, 0])

    def _frames(self, indices: Array, places: Sequence[int], keys: Array | None = None) -> Array:
        """(clips, places): the dataset's indices at some places of each clip."""
        runs, starts = self._runs, indices
        if self.per_series:
            series, turn = np.divmod(indices, self.per_series)
            first, last = runs.series.searchsorted([series, series + 1]) - [[0], [1]]
            choices = runs.before[last] + runs.starts[last] - runs.before[first]
            if keys is not None and not self.fixed:
                chosen = keys_at(key_of("clip start"), keys.view(np.int64)) % choices.astype("u8")
            else:
                share = turn / (self.per_series - 1) if self.per_series > 1 else 0.5
                chosen = np.rint(share * (choices - 1))
            starts = runs.before[first] + chosen.astype(np.int64)
        run = runs.before.searchsorted(starts, "right") - 1
        firsts = runs.first[run] + (starts - runs.before[run]) * self.step
        return np.minimum(firsts[:, None] + np.multiply(places, self.stride), runs.last[run, None])

    def _origins(self, indices: Array, roughly: bool = False) -> list[Origin]:
        return origins(self.dataset, self._frames(indices, [0])[:, 0])

    @property
    def _overlapping(self) -> bool:
        return self.per_series > 1 if self.per_series else self.step < self._span

    @property
    def _fingerprint(self) -> object:
        return self.length, self.by, self.step, fingerprint(self.dataset), *self._options.items()

    def _stored(self) -> Sequence[str]:
        return self._base._stored()

    @property
    def _returned(self) -> dict[str, Field]:
        return self._base._returned

    def _draws(self) -> bool:
        return self._base._draws() or bool(self.per_series and not self.fixed)

    def _read(self, request: Request, memory: Memory) -> Batch:
        indices = self._frames(request.indices, range(self.length), request.keys)
        rows = rows_in_base(self.dataset, indices.ravel())
        frames = Request(rows, request.keys.repeat(self.length))
        return self._base._read(frames, memory, clip=self.length)
