"""What the parts of a `Mixture` must agree on, and how their labels become one set of classes."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np

from reader.arguments import MapDataset
from reader.batches.collation import Batch
from reader.batches.fields import SHEAR
from reader.batches.memory import Memory
from reader.batches.pictures import InstanceMasks, Pictures
from reader.caching import cached
from reader.datasets.base import Request
from reader.datasets.routes import base_of, rows_in_base
from reader.errors import PackError
from reader.format.manifest import NO_LABEL, Field
from reader.ragged import Ragged

PART = "dataset"  # the field with a sample's part
Array = np.ndarray


class Agreement:
    """It judges by one sample of each part, whose pictures are not read."""

    def __init__(self, parts: Sequence[MapDataset]) -> None:
        bases = [base_of(part) for part in parts]
        self._fields: list[Mapping[str, Field]] = [base.pack.fields for base in bases]
        first = np.zeros(1, np.int64)
        firsts = [
            base._read(Request(rows_in_base(part, first), first.view(np.uint64)), Memory())
            for part, base in zip(parts, bases, strict=True)
        ]
        # Fields that follow from one part's steps or normalization, and their value for the others.
        neutral: dict[str, Any] = {SHEAR: np.zeros(2, np.float32)}
        for fields in self._fields:
            scaling = [
                constant for name, f in fields.items() for constant in f.scaled_by(name).items()
            ]
            neutral |= {
                n: np.full(cast(Any, constant.shape), np.nan, constant.dtype)
                for n, constant in scaling
            }
        self._filled = {n: v for n, v in neutral.items() if any(n in first for first in firsts)}
        self._check(firsts)
        self._labelled = [n for n in firsts[0] if _kind(self._fields[0].get(n)) == "label"]
        self.classes, self._labels = _merged([base.pack.classes for base in bases])
        self._check_unmatched(firsts[0], [base.pack.classes for base in bases])
        for part, (theirs, ours) in enumerate(self._labels if self._labelled else ()):
            if any(
                self.classes[new] == str(old)
                for old, new in zip(theirs, ours, strict=True)
                if old != new
            ):
                raise PackError(
                    f"the classes of part {part} have no names, so they cannot be matched with the "
                    "others'; build it with classes"
                )
        self.uneven = [
            name
            for name, value in firsts[0].items()
            if isinstance(value, Pictures)
            and len({f[name].stacked and f[name].shapes.tobytes() for f in firsts}) > 1
        ]
        shares = [first[n].shape[1] for first in firsts for n in self._labelled if _mixed(first[n])]
        self._shares = max([*shares, *(label + 1 for label in self.classes)], default=0)

    def _check(self, firsts: list[Batch]) -> None:
        names = dict.fromkeys(
            name for first in firsts for name in first if name not in self._filled
        )
        if PART in names:
            raise PackError(f"a part has a field named {PART!r}; leave it out with fields=")
        problems = []
        for name in names:
            forms = [
                _form(first[name], fields.get(name)) if name in first else "missing"
                for first, fields in zip(firsts, self._fields, strict=True)
            ]
            if odd := next((number for number, form in enumerate(forms) if form != forms[0]), 0):
                problems.append(f"{name!r} is {forms[0]} in part 0, but {forms[odd]} in part {odd}")
        if problems:
            advice = (
                "Build and read the parts alike (normalize too), or leave those out with fields=."
            )
            raise PackError("\n  ".join(["the parts' fields differ:", *problems]) + f"\n{advice}")

    def _check_unmatched(self, first: Batch, classes: list[dict[int, str]]) -> None:
        """In a pack with no label field, classes are a mask's values or a vector's places."""
        fields = self._fields[0]
        if any(field.kind == "label" for field in fields.values()):
            return
        named = [name for name in first if name == "label" or _kind(fields.get(name)) == "mask"]
        for part, names in enumerate(classes if named else ()):
            if not names.items() <= self.classes.items() or (
                "label" in named and names != classes[0]
            ):
                raise PackError(
                    f"the classes of {named[0]!r} differ: part 0 has {classes[0]}, and part {part} "
                    f"{names}; build both with one list of classes, and map if need be"
                )

    def labels(self, parts: Array | int, labels: Array) -> Array:
        """The labels of a part, or each of its own part, as the mixture's."""
        known, table = self._table
        at = known.searchsorted(labels).clip(max=len(known) - 1)
        parts = np.reshape(parts, np.shape(parts) + (1,) * (labels.ndim - np.ndim(parts)))
        return np.where(known[at] == labels, table[parts, at], labels)

    @cached
    def _table(self) -> tuple[Array, Array]:
        """All parts' labels, and for each part what they become."""
        known = np.unique(np.concatenate([[NO_LABEL], *(theirs for theirs, _ in self._labels)]))
        table = np.tile(known, (len(self._labels), 1))
        for row, (theirs, ours) in zip(table, self._labels, strict=True):
            row[known.searchsorted(theirs)] = ours
        return known, table

    def column(self, part: int, name: str, values: Any) -> Any:
        if _kind(self._fields[part].get(name)) != "label":
            return values
        if isinstance(values, np.ndarray):
            return self.labels(part, values)
        return [self.labels(part, value) for value in values]

    def conformed(self, part: int, batch: Batch) -> Batch:
        """A part's unfinished batch, with the mixture's labels and all its fields."""
        for name in self._labelled:
            value = batch[name]
            if isinstance(value, Ragged):
                value.values[...] = self.labels(part, value.values)
            elif _mixed(value):
                theirs, ours = self._labels[part]
                batch[name] = np.zeros((len(value), self._shares), np.float32)
                np.add.at(batch[name].T, ours, value.T[theirs])
            else:
                batch[name] = self.labels(part, value)
        first = next(iter(batch.values()))
        count = len(getattr(first, "shapes", first)) if self._filled else 0
        absent = {name: value for name, value in self._filled.items() if name not in batch}
        return batch | {name: np.stack([value] * count) for name, value in absent.items()}


def _kind(field: Field | None) -> str | None:
    return field.kind if field else None


def _mixed(labels: Any) -> bool:
    """Whether they have become each class's share."""
    return isinstance(labels, np.ndarray) and labels.dtype.kind == "f"


def _form(value: Any, field: Field | None) -> str:
    """All that must be equal for two parts' values to mean the same and to stack."""
    if isinstance(value, Pictures):
        names = "" if value.gray else ", ".join(value.field.channel_names)
        names = names or f"{value.channels} channel(s)"
        kind = f"{value.field.kind} volume" if value.field.is_volume else value.field.kind
        binary = " of only 0 and 255" * (value.field.kind == "mask" and not value.field.fill)
        return f"{kind} of {value.dtype} with {names}{binary}"
    if isinstance(value, InstanceMasks):
        return "instance masks"
    if isinstance(value, list):
        return "a list of text" if field and field.shape else "text"
    if field and field.kind == "label" and _mixed(value):
        return "each class's share"
    if field is None:
        return f"{value.dtype} of shape {value.shape[1:]}"
    points = f" named {', '.join(field.keypoint_names)}" if field.keypoint_names else ""
    return f"{field.kind} of {field.dtype} of shape {field.shape}{points}"


def _merged(
    each: Sequence[Mapping[int, str]],
) -> tuple[dict[int, str], list[tuple[Array, Array]]]:
    """All classes, and for each part its sorted labels beside those that they become."""
    classes = dict(each[0])
    by_name = {name: label for label, name in reversed(classes.items())}
    for other in each[1:]:
        for label, name in sorted(other.items(), key=lambda item: item[0] in classes):
            if name not in by_name:
                by_name[name] = max(classes) + 1 if label in classes else label
                classes[by_name[name]] = name
    tables = []
    for other in each:
        theirs = sorted(other)
        ours = [n if classes.get(n) == other[n] else by_name[other[n]] for n in theirs]
        tables.append((np.array(theirs, np.int64), np.array(ours, np.int64)))
    return dict(sorted(classes.items())), tables
