"""Reads rows of several packs as if they were one's, so that steps can mix them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import msgspec
import numpy as np

from reader.augment.plan import Plan
from reader.augment.step import Outline, outline_after
from reader.batches.collation import Batch
from reader.batches.fields import FieldReader
from reader.batches.memory import Memory
from reader.batches.pictures import Stored
from reader.batches.rows import Rows
from reader.batches.sources import bytes_at
from reader.datasets.agreement import Agreement
from reader.datasets.base import Request
from reader.datasets.dataset import Dataset, read_fields
from reader.datasets.routes import Route
from reader.errors import PackError
from reader.format import codecs
from reader.format.manifest import Field
from reader.format.normalization import Scaling
from reader.store.pack import store_of

Array = np.ndarray


class Together:
    """The parts of a mixture that all have the same steps, some of which mix samples."""

    def __init__(self, parts: Sequence[Dataset], agreement: Agreement) -> None:
        self._first, self._agreement = parts[0], agreement
        manifests = [store_of(part.pack).manifest for part in parts]
        first, grid = manifests[0], str(manifests[0].grid)
        shared = [name for name in first.fields if all(name in m.fields for m in manifests)]
        fields = {name: _common(name, [m.fields[name] for m in manifests]) for name in shared}
        if len({manifest.grid for manifest in manifests}) > 1:
            raise PackError("steps cannot mix parts in which different pictures are the smallest")
        manifest = msgspec.structs.replace(first, fields=fields, classes=agreement.classes)
        sides: Any = fields[grid].shape[:2]
        read = {name: fields[name] for name in self._first.fields if name in fields}
        start = Outline(manifest, read, None if None in sides else sides)
        self._fields, self._outline = fields, outline_after(self._first.augment, start)

    @classmethod
    def of(cls, parts: Sequence[Any], agreement: Agreement) -> "Together | None":
        if not all(isinstance(part, Dataset) and part._mixed for part in parts):
            return None
        alike = len({(*part.augment, part.normalize) for part in parts}) == 1
        pooled = any(store_of(part.pack).manifest.pool for part in parts)
        return cls(parts, agreement) if alike and not pooled else None

    def read(self, routes: Mapping[int, Route], request: Request, memory: Memory) -> Batch:
        parts = [
            _Part(number, FieldReader(store_of(base.pack), rows, self._first.normalize), places)
            for number, (base, rows, places) in routes.items()
        ]
        reader, outline = _Reader(parts, self._fields, self._agreement), self._outline
        return read_fields(reader, self._first.augment, [outline], outline.fields, request, memory)


def _common(name: str, fields: Sequence[Field]) -> Field:
    """One description of a field that the parts store in different ways."""
    first = fields[0]
    sides = zip(*(field.shape for field in fields), strict=False)
    shape = tuple(own[0] if len(set(own)) == 1 else None for own in sides)
    if not first.has_pixels:
        return first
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
    return msgspec.structs.replace(
        first,
        shape=shape,
        storage=first.storage if len({field.storage for field in fields}) == 1 else "raw",
        ratio=first.ratio if len({field.ratio for field in fields}) == 1 else None,
    )


class _Part(NamedTuple):
    number: int
    reader: FieldReader
    places: Array


class _Reader(FieldReader):
    def __init__(self, parts: list[_Part], fields: dict[str, Field], agreement: Agreement) -> None:
        first = parts[0].reader
        self.store, self.normalize, self.grid = first.store, first.normalize, first.grid
        self._parts, self._joined = parts, _Rows(parts, fields, agreement)
        self.fields, self.rows, self._instances = fields, cast(Rows, self._joined), None

    def source(self, name: str) -> Stored:
        return Stored(self.rows, name)

    def scaling(self, name: str, plan: Plan | None = None) -> Scaling | None:
        """A mixed sample is normalized as its own part's are."""
        each = [part.reader.scaling(name) for part in self._parts]
        how = self.fields[name].normalize
        if not how or how.method in ("minmax", "log1p"):
            return super().scaling(name, plan)
        constants = [
            np.repeat(cast(Scaling, own).constants, len(part.places), axis=0)
            for part, own in zip(self._parts, each, strict=True)
        ]
        return Scaling(self._joined.in_order(constants), log=False)


class _Rows:
    """What `Rows` gives, for the rows of several packs in the order of the batch."""

    def __init__(self, parts: list[_Part], fields: dict[str, Field], agreement: Agreement) -> None:
        self._parts, self._fields, self._agreement = parts, fields, agreement
        self._order = np.concatenate([part.places for part in parts]).argsort()
        self._decoded: list[Array] = []

    def __len__(self) -> int:
        return len(self._order)

    def in_order(self, each: Sequence[Array]) -> Array:
        return np.concatenate(each)[self._order]

    def _items_in_order(self, each: Sequence[Array], counts: Sequence[Array]) -> Array:
        owners = [np.repeat(p.places, own) for p, own in zip(self._parts, counts, strict=True)]
        return np.concatenate(each)[np.concatenate(owners).argsort(kind="stable")]

    def fixed(self, name: str) -> Array:
        column = self._agreement.column
        return self.in_order([column(n, name, own.rows.fixed(name)) for n, own, _ in self._parts])

    def extents(self, stored: str) -> Array:
        return self.in_order([part.reader.rows.extents(stored) for part in self._parts])

    def spans(self, name: str) -> tuple[Array, Array, Array]:
        addresses, sizes, counts = zip(
            *(p.reader.rows.spans(name) for p in self._parts), strict=True
        )
        if self._fields[name].kind != "instance_masks":
            return self.in_order(addresses), self.in_order(sizes), self.in_order(counts)
        each = self._items_in_order(addresses, counts), self._items_in_order(sizes, counts)
        return *each, self.in_order(counts)

    def items(self, name: str, empty: Callable[..., Any] = np.empty) -> tuple[Array, Array]:
        values, counts = zip(*(part.reader.rows.items(name) for part in self._parts), strict=True)
        own = zip(self._parts, values, strict=True)
        joined = self._items_in_order(
            [self._agreement.column(p.number, name, v) for p, v in own], counts
        )
        result = empty(joined.shape, joined.dtype)
        result[...] = joined
        return result, self.in_order(counts)

    def text(self, name: str) -> list[Any]:
        texts = [text for part in self._parts for text in part.reader.rows.text(name)]
        return [texts[at] for at in self._order.tolist()]

    def pictures(self, stored: str) -> Array:
        """Where the parts' storages differ, the encoded pictures are decoded here."""
        tables = [part.reader.rows.pictures(stored) for part in self._parts]
        for part, table in zip(self._parts, tables, strict=True):
            field = part.reader.fields[stored]
            for row in table if field.encoded and not self._fields[stored].encoded else ():
                address, size, height, width = row.tolist()
                pixels = codecs.decode(bytes_at(address, size), field, height, width)
                self._decoded.append(pixels)
                row[:2] = pixels.ctypes.data, pixels.nbytes
        return self.in_order(tables)
