"""Reads the parts of a mixture as one pack: in one call, and so that steps can mix them."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from reader.batches.collation import Batch
from reader.batches.fields import FieldReader, Reading
from reader.batches.memory import Memory
from reader.batches.rows import Rows
from reader.datasets.agreement import Agreement
from reader.datasets.base import Request
from reader.datasets.dataset import Dataset, outlines_of
from reader.datasets.renormalizing import renormalized
from reader.errors import PackError
from reader.format.columns import table_columns
from reader.format.manifest import Field, Normalization
from reader.format.normalization import Scaling, fixed_scaling, log_floor
from reader.store.pack import store_of
from reader.store.shards import JoinedShards
from reader.store.store import Store

Array = np.ndarray


class Together:
    """Parts with the same steps, whose fields differ at most in size, labels and constants."""

    def __init__(self, parts: Sequence[Dataset], agreement: Agreement) -> None:
        first, self.stores = parts[0], [store_of(part.pack) for part in parts]
        if len({store.manifest.grid for store in self.stores}) > 1:
            raise PackError("steps cannot mix parts in which different pictures are the smallest")
        each = [_scaled_fields(part) for part in parts]
        every = {name: [theirs.get(name) for theirs in each] for name in first.pack.fields}
        common = {name: _common(name, fields) for name, fields in every.items() if all(fields)}
        fields = {name: field for name, field in common.items() if field}
        manifest = self.stores[0].manifest
        manifest = msgspec.structs.replace(manifest, fields=fields, classes=agreement.classes)
        self.store = Store(self.stores[0].folder, manifest)
        self.store.samples = JoinedShards([store.samples for store in self.stores], fields)
        self.starts, self.agreement = np.cumsum([0, *map(len, self.stores)]), agreement
        returned = renormalized(manifest, _replaced(first))
        self.fields = read = {n: returned.fields[n] for n in first.fields if n in fields}
        self.readings = [
            Reading(outline, list(read), first._normalizes, fields, first._foreign)
            for outline in outlines_of(returned, read, tuple(first.augment))
        ]
        self.replaced = _replaced(first).keys()
        self.decoded = {n for n in read if len({s.fields[n].storage for s in self.stores}) > 1}
        self.labelled = {name for name, field in fields.items() if field.kind == "label"}
        self.constants = {  # of each part, where they differ
            name: np.concatenate([fixed_scaling(theirs[name]).constants for theirs in each])
            for name in read
            if len({theirs[name].normalize for theirs in each}) > 1
            and not fields[name].scaled_by(name)
        }

    @classmethod
    def of(cls, parts: Sequence[Any], agreement: Agreement) -> "Together | None":
        """None if the parts must be read one by one."""
        if not all(isinstance(p, Dataset) and not store_of(p.pack).manifest.pool for p in parts):
            return None
        if len({(*p.augment, p._normalizes, p._foreign, *_replaced(p).items()) for p in parts}) > 1:
            return None
        if parts[0]._mixed:
            return cls(parts, agreement)
        if len({_signature(part) for part in parts}) > 1:
            return None
        together, outline = cls(parts, agreement), parts[0]._outlines()[0]
        stacks = together.readings[0].stacks.items()
        same = all(
            stack == (outline.stacks(n) and n not in agreement.uneven) for n, stack in stacks
        )
        return together if same else None

    def read(self, parts: Array, rows: Array, request: Request, memory: Memory) -> Batch:
        """Each sample is a row of the pack of its part."""
        reader = _Reader(self, parts, self.starts[parts] + rows)
        return reader.read(self.readings, request.keys, request.sampled, memory)


def _replaced(part: Dataset) -> dict[str, Normalization]:
    """The normalizations that take the place of one in float storage, which is undone first."""
    return {n: how for n, how in part._normalizations.items() if part.fields[n].prenormalized}


def _scaled_fields(part: Dataset) -> dict[str, Field]:
    """All fields, each with the normalization that a read first applies or undoes."""
    return part._manifest.fields | {name: part.pack.fields[name] for name in _replaced(part)}


def _signature(part: Dataset) -> tuple[object, ...]:
    """All that reading a part depends on, but for its sizes, labels and constants."""
    fields = [
        (name, f.kind, f.dtype, f.storage, f.ratio, f.flip_order, str(f.fill), log_floor(f))
        + ((f.normalize.method, f.normalize.divisor) if f.normalize else ())
        + ((f.channels,) if f.has_pixels or f.kind == "instance_masks" else f.shape)
        for name, f in _scaled_fields(part).items()
    ]
    return store_of(part.pack).manifest.grid, *part.fields, *fields


def _common(name: str, fields: Sequence[Any]) -> Field | None:
    """One description of a field that the parts store in different ways, if there is one."""
    first = fields[0]
    if not first.has_pixels:
        columns = [table_columns({name: field}, pooled=False) for field in fields]
        return first if columns.count(columns[0]) == len(columns) else None
    forms = [
        f"{f.dtype} stored as {f.storage if f.prenormalized else 'it is'}, with "
        f"{f.normalize.method if f.normalize else 'no'} normalization"
        for f in fields
    ]
    if odd := next((part for part, form in enumerate(forms) if form != forms[0]), 0):
        raise PackError(
            f"steps cannot mix the parts, since {name!r} is {forms[0]} in part 0, but {forms[odd]} "
            f"in part {odd}; build the packs alike"
        )
    if len({(field.kind, field.channels, field.is_volume) for field in fields}) > 1:
        return None
    sides = zip(*(field.shape for field in fields), strict=True)
    return msgspec.structs.replace(
        first,
        shape=tuple(side[0] if len(set(side)) == 1 else None for side in sides),
        storage=first.storage if len({field.storage for field in fields}) == 1 else "raw",
        ratio=first.ratio if len({field.ratio for field in fields}) == 1 else None,
    )


class _Reader(FieldReader):
    def __init__(self, together: Together, parts: Array, rows: Array) -> None:
        self._together, self._parts = together, parts
        super().__init__(together.store, _Rows(together, parts, rows), together.fields)

    def scaling(self, name: str, joined: bool = True) -> Scaling | None:
        """A mixed sample is normalized as its own part's are."""
        scaling, constants = super().scaling(name, joined), self._together.constants.get(name)
        if scaling and constants is not None and not (joined and name in self._together.replaced):
            return scaling._replace(constants=constants[self._parts])
        return scaling


class _Rows(Rows):
    """With the mixture's labels, and with pictures in one storage."""

    def __init__(self, together: Together, parts: Array, rows: Array) -> None:
        super().__init__(together.store.samples, rows)
        self._together, self._parts = together, parts
        self._decoded: list[Array] = []

    def fixed(self, name: str) -> Array:
        values = super().fixed(name)
        return (
            self._together.agreement.labels(self._parts, values)
            if name in self._together.labelled
            else values
        )

    def items(self, name: str, empty: Callable[..., Any] = np.empty) -> tuple[Array, Array]:
        values, counts = super().items(name, empty)
        if name in self._together.labelled:
            values[...] = self._together.agreement.labels(self._parts.repeat(counts), values)
        return values, counts

    def decoded(self, stored: str, field: Field, i: int) -> Array:
        return super().decoded(stored, self._together.stores[self._parts[i]].fields[stored], i)

    def picture_records(self, stored: str, field: Field) -> tuple[Array, int]:
        """Where the parts' storages differ, those that no kernel reads are decoded here."""
        pictures, room = super().picture_records(stored, field)
        if stored in self._together.decoded:
            for i in np.flatnonzero(pictures["block_height"] == 0).tolist():
                self._decoded.append(pixels := self.decoded(stored, field, i))
                pictures[["address", "size", "file"]][i] = pixels.ctypes.data, pixels.nbytes, 0
        return pictures, room
