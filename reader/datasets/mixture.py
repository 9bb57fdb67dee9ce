"""`Mixture`: several packs as one dataset, in chosen shares and with one set of classes."""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from reader.arguments import MapDataset, whole_number
from reader.augment.step import numbers
from reader.batches.collation import Batch
from reader.batches.joining import joined
from reader.batches.memory import Memory
from reader.caching import cached
from reader.datasets.agreement import PART, Agreement
from reader.datasets.apportioning import Slots, apportioned
from reader.datasets.base import BatchReader, Origin, Request
from reader.datasets.dataset import Dataset, Steps
from reader.datasets.routes import base_of, fingerprint, origins
from reader.datasets.subsets import column_of, taken
from reader.datasets.superresolution import SuperResolutionDataset
from reader.datasets.together import Together
from reader.errors import PackError
from reader.format.manifest import Field
from reader.store.pack import Pack


class Mixture(BatchReader):
    """The samples of several `datasets`, one part after another. The field `dataset` tells which.

    Each part keeps its steps, normalization and transform. Labels are matched by class name into
    `classes`. `weights` are the parts' shares of an epoch of `length` samples, by default as many
    as all parts have. A part repeats its samples to fill its share, or draws some anew in each
    epoch if it has too many.
    """

    def __init__(
        self, datasets: Sequence[MapDataset], weights: Sequence[float] | None = None,
        length: int | None = None,
    ) -> None:  # fmt: skip
        if not isinstance(datasets, list | tuple) or not datasets:
            raise TypeError("Mixture takes a list of one or more datasets")
        self.datasets = list(datasets)
        for number, part in enumerate(self.datasets):
            base = base_of(part)
            if not isinstance(base, Dataset | SuperResolutionDataset) or base._overridden:
                path = isinstance(part, str | os.PathLike | Pack)
                advice = "wrap it in reader.Dataset" if path else "use a ConcatDataset"
                raise TypeError(
                    "a part of a Mixture is a reader.Dataset, a SuperResolutionDataset or a split "
                    f"of one, but part {number} is a {type(base).__name__}; {advice}"
                )
            if not len(part):
                raise PackError(f"part {number} of the Mixture is empty; leave it out")
        sizes = [len(part) for part in self.datasets]
        shares = sizes if weights is None else numbers(np.asarray(weights).tolist())
        if len(shares) != len(sizes) or min(shares) < 0 or not sum(shares):
            raise ValueError(
                f"weights are {len(sizes)} numbers of 0 or more, not all 0; got {weights!r}"
            )
        total = sum(sizes) if length is None else whole_number("length", length, 1)
        self._counts = apportioned(total, shares)
        _ = self._slots, self._agreement, self._together  # whatever they refuse, they refuse now

    @cached
    def _bases(self) -> list[Any]:
        return [base_of(part) for part in self.datasets]

    @cached
    def _slots(self) -> Slots:
        return Slots(self.datasets, self._counts)

    @cached
    def _agreement(self) -> Agreement:
        return Agreement(self.datasets)

    @cached
    def _together(self) -> Together | None:
        return Together.of(self._bases, self._agreement)

    def __len__(self) -> int:
        return int(self._slots.starts[-1])

    def __repr__(self) -> str:
        parts = zip(self._counts, self.datasets, strict=True)
        lines = (f"{count:,} from {part!r}" for count, part in parts)
        return "\n".join([f"Mixture: {len(self):,} samples", *lines])

    @property
    def classes(self) -> dict[int, str]:
        """{label: name}. The first part to have a name gives its label, unless that is taken."""
        return dict(self._agreement.classes)

    @property
    def fields(self) -> dict[str, Field]:
        """As the first part stores them."""
        return self._bases[0]._returned | {PART: Field("array", "int64")}

    @cached
    def transform(self) -> Any:
        """Any one of the parts' transforms."""
        return next((base.transform for base in self._bases if base.transform is not None), None)

    def augmented(self, steps: Steps) -> "Mixture":
        """The same samples, with these steps in place of each part's."""
        if not all(isinstance(base, Dataset) for base in self._bases):
            raise PackError("a SuperResolutionDataset takes no steps; give them to its Dataset")
        parts = [part.augmented(steps) for part in self.datasets]
        return Mixture(parts, self._counts, len(self))

    def column(self, name: str) -> Any:
        """One small field for all samples, with the mixture's labels."""
        if name == PART:
            return np.repeat(np.arange(len(self._counts)), self._counts)
        columns = []
        for number, rows, _ in self._parts(np.arange(len(self)), None):
            values = taken(column_of(self.datasets[number], name), rows)
            columns.append(self._agreement.column(number, name, values))
        if all(isinstance(values, np.ndarray) for values in columns):
            return np.concatenate(columns)
        return [value for values in columns for value in values]

    def denormalize(
        self, x: torch.Tensor, field: str = "image", sample: Mapping[str, Any] | None = None
    ) -> torch.Tensor:
        """As `Dataset.denormalize`. If the parts' normalizations differ, it needs the `sample`."""
        bases = [getattr(base, "_base", base) for base in self._bases]
        if len({base._returned[field].normalize for base in self._bases}) == 1:
            return bases[0].denormalize(x, field, sample)
        if sample is None or PART not in sample:
            raise PackError(f"the parts normalize {field!r} differently: pass the sample or batch")
        parts = torch.as_tensor(sample[PART], device=x.device)
        result = x.float()
        for number in parts.unique().tolist():
            restored = bases[number].denormalize(x, field, sample)
            result = torch.where(
                (parts == number).view(*parts.shape, *[1] * (x.ndim - parts.ndim)), restored, result
            )
        return result

    @property
    def _inner(self) -> Sequence[Any]:
        return self.datasets

    def _origins(self, indices: np.ndarray, roughly: bool = False) -> list[Origin]:
        return [
            origin._replace(places=places[origin.places])
            for number, rows, places in self._parts(
                indices, indices.view("u8") if roughly else None
            )
            for origin in origins(self.datasets[number], rows)
        ]

    @property
    def _fingerprint(self) -> object:
        return self._counts, [fingerprint(part) for part in self.datasets]

    @property
    def _returned(self) -> dict[str, Field]:
        return self.fields

    @cached
    def _mixed(self) -> bool:
        return any(base._mixed for base in self._bases)

    def _draws(self) -> bool:
        parts = zip(self._counts, self.datasets, self._bases, strict=True)
        return any(count % len(part) or base._draws() for count, part, base in parts)

    def _parts(
        self, indices: np.ndarray, keys: np.ndarray | None
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each part that has some of the indices: its number, its own indices, and their places."""
        parts, samples = self._slots.samples(indices, keys)
        for number in np.unique(parts).tolist():
            places = np.flatnonzero(parts == number)
            yield number, samples[places], places

    def _read(self, request: Request, memory: Memory) -> Batch:
        parts, samples = self._slots.samples(request.indices, request.keys)
        rows, agreement = self._slots.rows(parts, samples), self._agreement
        if self._together:
            batch = self._together.read(parts, rows, request, memory)
        else:
            numbers, batches = np.unique(parts).tolist(), []
            places = [np.flatnonzero(parts == number) for number in numbers]
            for number, at in zip(numbers, places, strict=True):
                base = self._bases[number]
                read = base._read(base._keyed(request.part(at, rows[at])), memory)
                batches.append(agreement.conformed(number, read))
            for part_batch in batches:  # so that a batch of one part is as `Ragged` as any other
                for name in agreement.uneven:
                    part_batch[name] = dataclasses.replace(part_batch[name], stacked=False)
            batch = joined(batches, places)
        return batch | {PART: parts}

    def _transformed(self, sample: dict[str, Any], index: int) -> dict[str, Any]:
        part = sample[PART]
        result = self._bases[int(part)]._transformed(sample, index)
        if isinstance(result, dict):
            result.setdefault(PART, part)
        return result
