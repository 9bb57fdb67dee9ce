"""`Store`: one version of a pack, as the rest of `reader` and `packer` see it."""

from typing import Any

import numpy as np

from reader.caching import cached
from reader.errors import REPAIR, PackError
from reader.format import codecs
from reader.format.codecs import Ints
from reader.format.columns import table_columns
from reader.format.manifest import Field, Manifest
from reader.store.folder import Folder
from reader.store.row import Row, whole_column
from reader.store.shards import VALUES, Shards

_MIX = np.uint64(0x9E3779B97F4A7C15)


class Store:
    """A manifest, and the shards that it names. Rows are not checked: callers give valid ones."""

    def __init__(self, folder: Folder, manifest: Manifest, verify: bool | None = None) -> None:
        self.folder, self.manifest, self.verify = folder, manifest, verify
        self.path, self.fields = folder.location, manifest.fields

    def __len__(self) -> int:
        return self.manifest.samples

    def field(self, name: str) -> Field:
        if not isinstance(name, str) or name not in self.fields:
            raise PackError(f"{self.path} has no field {name!r}; it has {', '.join(self.fields)}")
        return self.fields[name]

    def first_of(self, kind: str) -> str | None:
        """The name of the first field of a kind."""
        return next((name for name, field in self.fields.items() if field.kind == kind), None)

    @cached
    def samples(self) -> Shards:
        manifest = self.manifest
        table = table_columns(self.fields, bool(manifest.pool))
        per_instance = [name for name, field in self.fields.items() if field.per_instance]
        pictured = {} if manifest.pool else manifest.stored_fields
        return Shards(self.folder, manifest.shards, table, pictured, per_instance, self.verify)

    @cached
    def pictures(self) -> Shards:
        """The shards with the pixels: the samples' own, unless samples share a pool of them."""
        manifest = self.manifest
        if not manifest.pool:
            return self.samples
        pictured = manifest.stored_fields
        return Shards(self.folder, manifest.pool, {}, pictured, [], self.verify, "shared picture")

    def sample(self, row: int) -> dict[str, Any]:
        return {name: self.value(name, row) for name in self.fields}

    def value(self, name: str, row: int, scalar: bool = True, expand: bool = True) -> Any:
        """Without `scalar` a number is an array of no axes. Without `expand` masks stay runs."""
        field = self.fields[name]
        if field.has_pixels:
            data, sides = self.stored(name, row)
            pixels = codecs.decode(data, field, *sides)
            pixels.flags.writeable = False
            return pixels if field.has_channels else pixels[..., 0]
        at = Row(self.samples, row)
        value = at.value(name)
        if field.kind == "instance_masks" and expand:
            return _expand(value, *self.size(str(self.manifest.grid), row))
        if field.storage == "flat":
            shape = at.value(f"{name}.shape")
            check_shapes(name, field, shape[None], np.array([value.size]))
            return value.reshape(shape)
        return value[()] if scalar and isinstance(value, np.ndarray) and not value.ndim else value

    def stored(
        self, name: str, row: int, low: Ints = (), high: Ints = ()
    ) -> tuple[np.ndarray, list[int]]:
        """A pixel field's bytes and its sides. All are checked, or those from `low` to `high`."""
        at, stored = self._picture(name, row)
        start, size, *sides = at.value(f"{stored}.extent").tolist()
        data = at.array(f"{stored}.pixels", 0, VALUES, np.dtype(np.uint8), start, start + size)
        if checks := at.maps.checks.get((f"{stored}.pixels", at.shard)):
            checks.check(at.row, data, sides, low, high)
        return data, sides

    def size(self, name: str, row: int) -> list[int]:
        """The height and width of a pixel field, after its depth if it is a volume."""
        at, stored = self._picture(name, row)
        return at.value(f"{stored}.extent")[2:].tolist()

    def column(self, name: str) -> Any:
        """One small field for all samples: a new array, or a list for text and varying shapes."""
        field = self.field(name)
        if field.has_pixels or field.kind == "instance_masks":
            raise PackError(f"{name!r} holds pixels; read it by sample, as pack[i][{name!r}]")
        if field.kind == "text" or field.storage == "flat" or None in field.shape:
            values = [self.value(name, row) for row in range(len(self))]
            return values if field.kind == "text" or None in field.shape else np.stack(values)
        return whole_column(self.samples, name)

    def picture_column(self, name: str, column: str) -> np.ndarray:
        """A column of a pixel field's index, with a row for each sample."""
        values = whole_column(self.pictures, f"{self.manifest.stored_as(name)}.{column}")
        return values[whole_column(self.samples, name)] if self.manifest.pool else values

    def identities(self) -> np.ndarray:
        """A number for each sample that depends only on its pictures before any resize."""
        mixed = np.zeros(len(self), np.uint64)
        for name in self._shown:
            mixed = mixed * _MIX + self.picture_column(name, "source")
        return mixed

    def blank(self) -> np.ndarray:
        """Which samples have only pictures of one value, such as slices of air."""
        return ~np.any(
            [np.ptp(self.picture_column(n, "range"), axis=1) > 0 for n in self._shown], 0
        )

    @property
    def _shown(self) -> list[str]:
        pictured = [name for name, field in self.fields.items() if field.has_pixels]
        return [name for name in pictured if self.fields[name].kind == "image"] or pictured

    def _picture(self, name: str, row: int) -> tuple[Row, str]:
        if self.manifest.pool:
            row = int(Row(self.samples, row).value(name))
            if not 0 <= row < len(self.pictures):
                raise PackError(f"{self.path}: {name!r} names a missing picture; {REPAIR}")
        return Row(self.pictures, row), self.manifest.stored_as(name)


def check_shapes(name: str, field: Field, shapes: np.ndarray, sizes: np.ndarray) -> None:
    """Refuse stored shapes of a flat field that do not fit its values or its declared shape."""
    declared = [shapes[:, i] == side for i, side in enumerate(field.shape) if side is not None]
    fits = shapes.min() >= 0 and (shapes.astype(np.float64).prod(1) == sizes).all()
    if not (fits and np.all(declared)):
        raise PackError(f"a stored shape of {name!r} is damaged; {REPAIR}")


def _expand(masks: list[np.ndarray], height: int, width: int) -> np.ndarray:
    if any(runs.sum(dtype=np.int64) != height * width for runs in masks):
        raise PackError(f"a stored mask does not cover its picture; {REPAIR}")
    dense = np.empty((len(masks), height * width), np.uint8)
    for mask, runs in zip(dense, masks, strict=True):
        mask[:] = np.repeat((np.arange(len(runs)) & 1).astype(np.uint8), runs)
    dense.flags.writeable = False
    return dense.reshape(len(masks), height, width)
