"""`Loader(resident=True)`: the pack lies on the device, and batches are gathered there."""

from collections.abc import Iterable
from typing import Any, cast

import numpy as np
import torch

from reader.batches.device import DeviceTarget
from reader.batches.pictures import Pictures, write
from reader.batches.rows import Rows
from reader.errors import PackError
from reader.format.manifest import Field
from reader.kernels.windows import taps
from reader.machine import available_memory
from reader.store.pack import Pack
from reader.store.row import whole_column

_CHUNK_BYTES = 64 << 20
_USABLE = 0.9  # of the free memory
# torch cannot index these, so their bits are held as signed numbers.
_SIGNED = {"uint16": "int16", "uint32": "int32", "uint64": "int64"}


class ResidentTarget(DeviceTarget):
    """Holds pixels and fixed-shape columns. Text and lists still come from the mapped pages."""

    def __init__(
        self, dtype: str | None, channels_last: bool, device: torch.device, pack: Pack,
        names: Iterable[str],
    ) -> None:  # fmt: skip
        super().__init__(dtype, channels_last, device)
        self._stream = None  # batches are made on the caller's thread and stream
        fields = {name: pack.fields[name] for name in names}
        stores = {
            pack._store.manifest.stored_as(n): field
            for n, field in fields.items()
            if field.has_pixels
        }
        self._starts = {}  # each picture's first pixel
        for store in stores:
            sizes = whole_column(pack._store.pictures, f"{store}.extent")[:, 2:]
            self._starts[store] = np.concatenate([[0], sizes.prod(axis=1).cumsum()])
        columns = {
            name: whole_column(pack._store.samples, name)
            for name, f in fields.items()
            if f.storage == "column" and None not in f.shape and f.dtype not in ("str", *_SIGNED)
        }
        needed = sum(int(self._starts[s][-1]) * _pixel_bytes(f) for s, f in stores.items())
        self._check_fit(pack, needed + sum(column.nbytes for column in columns.values()))
        self._columns = {name: self._tensor(column) for name, column in columns.items()}
        self._pixels = {store: self._upload(pack, store, field) for store, field in stores.items()}

    def _check_fit(self, pack: Pack, needed: int) -> None:
        free = available_memory(self.device)
        if needed > _USABLE * free:
            raise PackError(
                f"{pack.path} needs {needed / 1e9:,.2f} GB on {self.device}, which has "
                f"{free / 1e9:,.2f} GB free; leave out resident=True to stream it from the host, "
                "read fewer fields, or build with a smaller resize"
            )

    def _upload(self, pack: Pack, store: str, field: Field) -> torch.Tensor:
        """All pictures as one (pixels, channels) tensor."""
        starts, dtype = self._starts[store], _SIGNED.get(field.stored_dtype, field.stored_dtype)
        shape = (int(starts[-1]), field.channels)
        held = torch.empty(shape, dtype=getattr(torch, dtype), device=self.device)
        first, step = 0, _CHUNK_BYTES // _pixel_bytes(field)
        while first < len(starts) - 1:
            stop = max(int(starts.searchsorted(starts[first] + step, "right")) - 1, first + 1)
            rows = Rows(pack._store.pictures, np.arange(first, stop, dtype=np.int64))
            chunk = np.empty((starts[stop] - starts[first], field.channels), dtype)
            write(
                Pictures(field, (rows, store), None, None, False), chunk, field.stored_dtype, False
            )
            held[starts[first] : starts[stop]] = torch.from_numpy(chunk)
            first = stop
        return held

    def column(self, name: str, rows: Rows) -> Any:
        if name not in self._columns:
            return super().column(name, rows)
        return self._columns[name].index_select(0, self._tensor(rows.rows))

    def stored(self, name: str, pictures: Pictures) -> torch.Tensor:
        (rows, store), field = cast(tuple[Rows, str], pictures.source), pictures.field
        held, starts = self._pixels[store], self._starts[store]
        if pictures.warp:
            groups = (
                [slice(None)] if pictures.stacked else [slice(i, i + 1) for i in range(len(rows))]
            )
            parts = [self._warped(held, starts[rows.rows], pictures, group) for group in groups]
            return torch.cat([part.reshape(-1) for part in parts])
        if None in field.shape:
            taken = torch.cat([held[starts[row] : starts[row + 1]] for row in rows.rows])
        else:
            taken = held.view(len(starts) - 1, -1).index_select(0, self._tensor(rows.rows))
        return _values(taken, field).view(-1)

    def _warped(
        self, held: torch.Tensor, starts: np.ndarray, pictures: Pictures, group: slice
    ) -> torch.Tensor:
        """Gathers with the same taps as the host's kernel, one tap of all samples at a time."""
        field, sizes = pictures.field, pictures.stored_sizes[group]
        (ys, y_weights), (xs, x_weights) = (_taps(pictures, group, axis) for axis in (0, 1))
        ys = starts[group, None, None] + ys * sizes[:, 1, None, None]
        y, x, down, across = map(self._tensor, (ys, xs, y_weights, x_weights))

        def tap(i: int, j: int) -> torch.Tensor:
            return _values(held[y[:, :, None, i] + x[:, None, :, j]], field)

        first = tap(0, 0)
        if ys.shape[2] == xs.shape[2] == 1:
            return first
        total = torch.zeros(first.shape, device=self.device)
        for i in range(ys.shape[2]):
            for j in range(xs.shape[2]):
                total += tap(i, j) * (down[:, :, None, i] * across[:, None, :, j])[..., None]
        return (total if first.is_floating_point() else total.add_(0.5).floor_()).to(first.dtype)


def _pixel_bytes(field: Field) -> int:
    return field.channels * np.dtype(field.stored_dtype).itemsize


def _values(held: torch.Tensor, field: Field) -> torch.Tensor:
    if field.stored_dtype not in ("uint16", "uint32"):
        return held
    return held.to(torch.int64) & int(np.iinfo(field.stored_dtype).max)


def _taps(pictures: Pictures, group: slice, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """(samples, outputs, taps): the input positions, and their weights."""
    found = []
    for corner, extent, size, flip, limit in zip(
        *(part[group, axis] for part in (*(pictures.warp or ()), pictures.stored_sizes)),
        strict=True,
    ):
        whole = abs(extent - size) < 1e-6 and abs(corner - round(corner)) < 1e-6
        found.append(
            taps(corner, extent, size, limit, flip, whole or pictures.field.kind == "mask")
        )
    steps = np.arange(max(count.max() for _, count, _ in found))
    places = np.stack([first[:, None] + np.minimum(steps, n[:, None] - 1) for first, n, _ in found])
    weights = np.zeros(places.shape, np.float32)
    for own, (_, _, given) in zip(weights, found, strict=True):
        own[:, : given.shape[1]] = given[:, : len(steps)] if given.shape[1] > 1 else 1
    return places, weights
