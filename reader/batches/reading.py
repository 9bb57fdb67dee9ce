"""Reads the fields of one batch of a pack, moving each by its kind if there is a warp."""

from functools import cached_property
from typing import Any

import numpy as np

from reader.batches.pictures import WIDER, Pictures
from reader.batches.ragged import Ragged
from reader.batches.rows import Rows, gather
from reader.batches.target import Target
from reader.errors import PackError
from reader.format import geometry
from reader.format.geometry import Warp
from reader.format.normalization import Scaling, fixed_scaling, scaling_of
from reader.kernels.masks import write_masks
from reader.store.folder import MEND
from reader.store.pack import Pack
from reader.store.store import check_shapes


class Reading:
    def __init__(self, pack: Pack, indices: np.ndarray, normalize: bool) -> None:
        self.pack, self.manifest, self.normalize = pack, pack._store.manifest, normalize
        self.rows = Rows(pack._store.samples, indices)
        self.grid = str(self.manifest.grid)
        self.warp: Warp | None = None  # in the pixels of the grid field

    def source(self, name: str) -> tuple[Rows, str]:
        if not self.manifest.pool:
            return self.rows, name
        try:
            return Rows(self.pack._store.pictures, self.rows.fixed(name)), self.manifest.stored_as(
                name
            )
        except IndexError:
            raise PackError(f"{name!r} names a picture that is not there; {MEND}") from None

    @cached_property
    def grid_sizes(self) -> np.ndarray:
        rows, store = self.source(self.grid)
        return np.ascontiguousarray(rows.extents(store)[:, 2:])

    def scaling(self, name: str) -> Scaling | None:
        field = self.manifest.fields[name]
        if field.normalize and field.normalize.method == "minmax":
            return scaling_of(field, self.rows.fixed(f"{name}_min"), self.rows.fixed(f"{name}_max"))
        return fixed_scaling(field) if field.normalize else None

    def pictures(self, name: str, stacked: bool) -> Pictures:
        field = self.manifest.fields[name]
        scaling = self.scaling(name) if self.normalize and not field.prenormalized else None
        pictures = Pictures(field, self.source(name), self.warp, scaling, stacked)
        if self.warp and name != self.grid:
            pictures.warp = self.warp.scaled(pictures.stored_sizes / self.grid_sizes)
        if stacked and pictures.warp and (pictures.sizes != pictures.sizes[0]).any():
            raise PackError(f"{name!r} does not keep the size ratio in its manifest; {MEND}")
        return pictures

    def pixels(self, name: str, stacked: bool, target: Target) -> Any:
        pictures = self.pictures(name, stacked)
        scaling = self.scaling(name) if pictures.field.prenormalized else None
        if self.normalize or scaling is None:
            return target.pixels(name, pictures)
        return _in_source_units(pictures, scaling)

    def annotation(self, name: str, target: Target) -> Any:
        field = self.manifest.fields[name]
        if field.kind == "instance_masks":
            return self._masks(name, target)
        if field.per_instance and self.warp:
            return self._moved(name)
        if field.kind == "text":
            return self.rows.text(name)
        if field.storage == "flat" or None in field.shape:
            return self._list(name, target)
        if self.warp and name in geometry.GEOMETRY_FIELDS[1:] and self._geometry:
            return self._geometry[name]
        return target.column(name, self.rows)

    def _list(self, name: str, target: Target) -> Any:
        field = self.manifest.fields[name]
        addresses, sizes, counts = self.rows.spans(name)
        values = target.empty(
            name, (int(sizes.sum()) // np.dtype(field.dtype).itemsize,), field.dtype
        )
        gather(addresses, sizes, values)
        if field.storage == "column":
            return Ragged(values, _shapes(counts, field.shape[1:]))
        shapes = self.rows.fixed(f"{name}.shape")
        check_shapes(name, field, shapes, counts)
        varying = [axis for axis, side in enumerate(field.shape) if side is None]
        if varying:
            return Ragged(values, shapes, slice(varying[-1] + 1))
        return values.reshape(len(shapes), *shapes[0])

    def _instances(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """All instances' values, and the sample that each belongs to."""
        ragged = self._list(name, Target())
        owner = np.repeat(np.arange(len(ragged)), ragged.shapes[:, 0])
        return ragged.values.reshape(len(owner), *ragged.shapes[0, 1:]), owner

    @cached_property
    def _affine(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        warp = self.warp or Warp.identity(self.grid_sizes)
        return *warp.affine(), warp.size

    def _move_boxes(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        boxes, owner = self._instances(name)
        return geometry.move_boxes(boxes, *(part[owner] for part in self._affine))

    @cached_property
    def _kept(self) -> np.ndarray | slice:
        """The instances whose boxes still have an area."""
        boxes = [name for name, field in self.manifest.fields.items() if field.kind == "boxes"]
        return self._move_boxes(boxes[0])[1] if boxes and self.warp else slice(None)

    def _moved(self, name: str) -> Any:
        field = self.manifest.fields[name]
        if field.kind == "text":
            texts = self.rows.text(name)
            kept = np.zeros(sum(map(len, texts)), bool)
            kept[self._kept] = True
            keeps = iter(kept)
            return [[text for text in sample if next(keeps)] for sample in texts]
        values, owner = self._instances(name)
        if field.kind == "boxes":
            values = self._move_boxes(name)[0]
        elif field.kind == "keypoints":
            scale, offset, size = (part[owner] for part in self._affine)
            values = geometry.move_keypoints(values, scale, offset, size)
            if field.flip_order:
                mirrored = scale.prod(axis=1) < 0
                values[mirrored] = values[mirrored][:, field.flip_order]
        counts = np.bincount(owner[self._kept], minlength=len(self.rows))
        return Ragged(values[self._kept].reshape(-1), _shapes(counts, values.shape[1:]))

    def _masks(self, name: str, target: Target) -> Ragged:
        addresses, sizes, counts = self.rows.spans(name)
        if self.warp:
            owner = np.repeat(np.arange(len(counts)), counts)[self._kept]
            addresses, sizes = addresses[self._kept], sizes[self._kept]
            counts = np.bincount(owner, minlength=len(counts))
        warp = self.warp or Warp.identity(self.grid_sizes)
        shapes = np.column_stack([counts, warp.size])
        out = target.empty(name, (int(shapes.prod(axis=1).sum()),), "uint8")
        bad = write_masks(addresses, sizes, counts, self.grid_sizes, tuple(warp), out.ctypes.data)
        if bad >= 0:
            raise PackError(f"a stored mask does not cover its picture; {MEND}")
        return Ragged(out, shapes)

    @cached_property
    def _geometry(self) -> dict[str, np.ndarray]:
        if not self.manifest.fields.keys() >= set(geometry.GEOMETRY_FIELDS):
            return {}
        scale, offset, size = self._affine
        offset = self.rows.fixed("resize_offset") * scale + offset
        scale = self.rows.fixed("resize_scale") * scale
        return {
            "valid_size": geometry.valid_size(
                self.rows.fixed("original_size"), scale, offset, size
            ),
            "resize_scale": np.ascontiguousarray(scale, np.float32),
            "resize_offset": np.ascontiguousarray(offset, np.float32),
        }


def _shapes(counts: np.ndarray, rest: Any) -> np.ndarray:
    shapes = np.empty((len(counts), 1 + len(rest)), np.int64)
    shapes[:, 0], shapes[:, 1:] = counts, rest
    return shapes


def _in_source_units(pictures: Pictures, scaling: Scaling) -> Any:
    """Undo the normalization that float storage has written into the shards."""
    batch = Target().pixels("", pictures)
    dtype = pictures.field.dtype
    undone = [
        scaling.take(slice(i, i + 1)).undo(values.transpose(1, 2, 0), dtype).transpose(2, 0, 1)
        for i, values in enumerate(batch)
    ]
    flat = np.concatenate([values.ravel() for values in undone], dtype=WIDER.get(dtype, dtype))
    return batch._with(flat) if isinstance(batch, Ragged) else flat.reshape(batch.shape)
