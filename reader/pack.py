"""`Pack`: a pack's samples as NumPy views of its mapped pages."""

import itertools
import math
import operator
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, SupportsIndex

import numpy as np

from reader import codecs
from reader.columns import table_columns
from reader.errors import PackError
from reader.files import MEND, folder_at
from reader.manifest import Field, Finding, Manifest
from reader.shards import VALUES, Shards
from reader.summary import Summarized, field_lines


class Pack(Summarized):
    """A map-style dataset of dicts of NumPy values. It needs no torch.

    Opening reads the manifest only. A pack keeps the version that it opened, in worker processes
    too, whatever is built later. With `verify`, each file's checksum is compared on first touch.
    `path` may be a URL; its shards are then fetched into the folder `cache`, up to `cache_size`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        verify: bool = False,
        cache: str | os.PathLike[str] | None = None,
        cache_size: int | str | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._folder = folder_at(path, cache, cache_size, storage_options)
        self._verify = verify
        self._manifest = self._folder.manifest(verify=verify)
        self.pack_id = self._manifest.pack_id

    def __getstate__(self) -> dict[str, Any]:
        return {key: vars(self)[key] for key in ("_folder", "_verify", "pack_id")}

    @cached_property
    def _manifest(self) -> Manifest:
        return self._folder.manifest(self.pack_id, self._verify)

    @property
    def path(self) -> str:
        return self._folder.location

    @property
    def fields(self) -> dict[str, Field]:
        """Each field's `kind`, `dtype`, `shape`, `storage`, `normalize` and `statistics`."""
        return dict(self._manifest.fields)

    @property
    def classes(self) -> dict[int, str]:
        """{label: name}."""
        return dict(self._manifest.classes)

    @property
    def findings(self) -> list[Finding]:
        return list(self._manifest.findings)

    def __repr__(self) -> str:
        manifest = self._manifest
        counts = [f"{len(self):,} samples", f"{manifest.bytes / 1e6:,.1f} MB"]
        counts += [f"{len(manifest.classes):,} classes"] if manifest.classes else []
        codes = ", ".join(finding.code for finding in manifest.findings) or "none"
        lines = field_lines(manifest.fields)
        return "\n".join(
            [f"Pack({self.path!r}): {', '.join(counts)}", *lines, f"findings: {codes}"]
        )

    def __len__(self) -> int:
        return self._manifest.samples

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        """Read-only arrays; images are (H, W, C). Encoded fields and instance masks are decoded."""
        row = checked_index(index, len(self))
        return {name: self._value(name, row) for name in self._manifest.fields}

    def view(self, name: str, index: SupportsIndex) -> np.ndarray:
        """One value as a read-only view of the mapped pages, never a copy."""
        field = self._field(name)
        if field.encoded or field.kind in ("instance_masks", "text"):
            raise PackError(f"{name!r} is stored encoded and has no view; use pack[i][{name!r}]")
        view: np.ndarray = self._value(name, checked_index(index, len(self)), scalar=False)
        return view

    def column(self, name: str) -> Any:
        """One small field for all samples: a new array, or a list for text and varying shapes."""
        field = self._field(name)
        if field.has_pixels or field.kind == "instance_masks":
            raise PackError(f"{name!r} holds pixels; read it by sample, as pack[i][{name!r}]")
        if field.kind == "text" or field.storage == "flat" or None in field.shape:
            values = [self._value(name, row) for row in range(len(self))]
            return values if field.kind == "text" or None in field.shape else np.stack(values)
        return whole_column(self._samples, name)

    def _field(self, name: str) -> Field:
        fields = self._manifest.fields
        if name not in fields:
            raise PackError(f"{self.path} has no field {name!r}; it has {', '.join(fields)}")
        return fields[name]

    @cached_property
    def _samples(self) -> Shards:
        manifest = self._manifest
        table = table_columns(manifest.fields, bool(manifest.pool))
        per_instance = [name for name, field in manifest.fields.items() if field.per_instance]
        stores = {} if manifest.pool else self._manifest.pixel_stores
        return Shards(self._folder, manifest.shards, table, stores, per_instance, self._verify)

    @cached_property
    def _pictures(self) -> Shards:
        """The shards with the pixels: the samples' own, unless samples share a pool of them."""
        if not self._manifest.pool:
            return self._samples
        return Shards(
            self._folder, self._manifest.pool, {}, self._manifest.pixel_stores, [], self._verify
        )

    def _picture(self, name: str, row: int) -> tuple["_Row", str]:
        if self._manifest.pool:
            row = int(_Row(self._samples, row).value(name))
            if not 0 <= row < len(self._pictures):
                raise PackError(f"{self.path}: {name!r} names a picture that is not there; {MEND}")
        return _Row(self._pictures, row), self._manifest.store(name)

    def _size(self, name: str, row: int) -> list[int]:
        at, store = self._picture(name, row)
        return at.value(f"{store}.extent")[2:].tolist()

    def _value(self, name: str, row: int, scalar: bool = True, expand: bool = True) -> Any:
        field = self._manifest.fields[name]
        if field.has_pixels:
            at, store = self._picture(name, row)
            start, size, height, width = at.value(f"{store}.extent").tolist()
            data = at.array(f"{store}.pixels", 0, VALUES, np.dtype(np.uint8), start, start + size)
            pixels = codecs.decode(data, field, height, width) if field.encoded else data
            pixels.flags.writeable = False
            return pixels.view(field.stored_dtype).reshape(height, width, *field.shape[2:])
        at = _Row(self._samples, row)
        value = at.value(name)
        if field.kind == "instance_masks" and expand:
            return _expand(value, *self._size(str(self._manifest.grid), row))
        if field.storage == "flat":
            shape = at.value(f"{name}.shape")
            check_shapes(name, field, shape[None], np.array([value.size]))
            return value.reshape(shape)
        return value[()] if scalar and isinstance(value, np.ndarray) and not value.ndim else value


def checked_index(index: SupportsIndex, size: int) -> int:
    number = operator.index(index)
    if not -size <= number < size:
        raise IndexError(f"sample {number} is out of range: there are {size:,}")
    return number % size


def check_shapes(name: str, field: Field, shapes: np.ndarray, sizes: np.ndarray) -> None:
    """Refuse stored shapes of a flat field that do not fit its values or its declared shape."""
    declared = [shapes[:, i] == side for i, side in enumerate(field.shape) if side is not None]
    fits = shapes.min() >= 0 and (shapes.astype(np.float64).prod(1) == sizes).all()
    if not (fits and np.all(declared)):
        raise PackError(f"a stored shape of {name!r} is damaged; {MEND}")


def whole_column(shards: Shards, name: str) -> np.ndarray:
    """A fixed-shape column of the table or the index, for all rows."""
    _, _, column = shards.columns[name]
    whole = np.empty((len(shards), *column.item), column.dtype)
    for start, stop in zip(shards.starts[:-1].tolist(), shards.starts[1:].tolist(), strict=True):
        if stop > start:
            whole[start:stop] = _Row(shards, start).items(name, 0, stop - start)
    return whole


def picture_column(pack: Pack, name: str, column: str) -> np.ndarray:
    """A column of a pixel field's index, with a row for each sample."""
    values = whole_column(pack._pictures, f"{pack._manifest.store(name)}.{column}")
    return values[whole_column(pack._samples, name)] if pack._manifest.pool else values


class _Row:
    """Reads one row in plain NumPy. `reader.rows` does the same for a batch, in kernels."""

    def __init__(self, shards: Shards, row: int) -> None:
        self.shards, self.maps = shards, shards.maps()
        self.shard = int(shards.starts.searchsorted(row, "right")) - 1
        self.row = row - int(shards.starts[self.shard])

    def array(
        self, part: str, column: int, level: int, dtype: np.dtype, start: int, stop: int
    ) -> np.ndarray:
        address = self.shards.addresses(self.maps, part, [self.shard])[self.shard, column, level]
        buffer = self.maps.buffers[part, self.shard]
        offset = int(address) - buffer.address + start * dtype.itemsize
        return np.frombuffer(buffer, dtype, stop - start, offset)

    def items(self, name: str, start: int, stop: int) -> Any:
        part, number, column = self.shards.columns[name]
        width = math.prod(column.item)
        values = self.array(part, number, VALUES, column.values, start * width, stop * width)
        if column.dtype == "str":
            return values.tobytes().decode()
        return values.view(column.dtype).reshape(stop - start, *column.item)

    def value(self, name: str) -> Any:
        part, number, column = self.shards.columns[name]
        if not column.depth:
            return self.items(name, self.row, self.row + 1)[0, ...]
        int64 = np.dtype(np.int64)
        start, stop = self.array(part, number, 0, int64, self.row, self.row + 2).tolist()
        if column.depth == 1:
            return self.items(name, start, stop)
        if start == stop:
            return []
        ends = self.array(part, number, 1, int64, start, stop + 1).tolist()
        return [self.items(name, *span) for span in itertools.pairwise(ends)]


def _expand(masks: list[np.ndarray], height: int, width: int) -> np.ndarray:
    if any(runs.sum(dtype=np.int64) != height * width for runs in masks):
        raise PackError(f"a stored mask does not cover its picture; {MEND}")
    dense = np.empty((len(masks), height * width), np.uint8)
    for mask, runs in zip(dense, masks, strict=True):
        mask[:] = np.repeat((np.arange(len(runs)) & 1).astype(np.uint8), runs)
    dense.flags.writeable = False
    return dense.reshape(len(masks), height, width)
