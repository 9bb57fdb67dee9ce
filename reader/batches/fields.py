"""`FieldReader`: reads the fields of some rows of one pack, each as its kind demands."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from reader.augment import folding
from reader.augment.layers import moves_whole_pixels
from reader.augment.members import in_pixels_of
from reader.augment.operations import Mix, Operation, Tile, Warp
from reader.augment.plan import Plan, mirrorings, where
from reader.augment.step import Augment, draw
from reader.augment.window import Window
from reader.batches import foreground
from reader.batches.instances import Instances
from reader.batches.memory import Memory
from reader.batches.pictures import WIDER, Pictures, Stored
from reader.batches.rows import Rows
from reader.caching import cached
from reader.errors import MEND, PackError
from reader.format import geometry
from reader.format.manifest import Field
from reader.format.normalization import Scaling, fixed_scaling, log_floor, scaling_of
from reader.format.pairs import covered_size
from reader.format.sides import Twins
from reader.ragged import Ragged, ragged_items
from reader.store.store import Store, check_shapes

Array = np.ndarray
SHEAR = "resize_shear"  # joins resize_scale and resize_offset where steps can turn a picture


class FieldReader:
    """With `clip`, the rows come in runs of that length, and each run is to get one draw."""

    clip = 1
    twins: Twins | None = None  # the classes that a mirror swaps

    def __init__(
        self, store: Store, rows: Array, normalize: bool, grid: str | None = None, clip: int = 1
    ) -> None:
        self.clip = clip
        self.store, self.fields, self.normalize = store, store.fields, normalize
        self.rows, self.grid = Rows(store.samples, rows), grid or str(store.manifest.grid)
        self._sources: dict[str, Stored] = {}
        self._instances: Instances | None = None

    def source(self, name: str) -> Stored:
        if name not in self._sources:
            rows, manifest = self.rows, self.store.manifest
            try:
                rows = Rows(self.store.pictures, rows.fixed(name)) if manifest.pool else rows
            except IndexError:
                raise PackError(f"{name!r} names a picture that is not there; {MEND}") from None
            self._sources[name] = Stored(rows, manifest.stored_as(name))
        return self._sources[name]

    def plan(
        self, steps: Sequence[Augment], keys: Array, view: str | None = None, sampled: bool = False
    ) -> Plan:
        sizes = np.ascontiguousarray(self.source(self.grid).sizes)
        affine = self.rows.fixed("affine") if self.fields[self.grid].is_volume else None
        plan = Plan(sizes, self._find_labelled, view, affine, sampled)
        draw(steps, plan, keys)
        return plan

    def _covered(self, name: str) -> Array:
        """How much of each picture the grid shows. Pictures of a pool do not show one another."""
        sizes = self.source(name).sizes
        if name == self.grid or self.store.manifest.pool:
            return sizes
        return covered_size(sizes, self.source(self.grid).sizes)

    def _find_labelled(self, on: Array, shares: Array) -> Array:
        """A run follows its middle sample."""
        own = np.arange(len(on))
        middle = own - own % self.clip + self.clip // 2
        return self._labelled(on & (own == middle), shares)[middle]

    def _labelled(self, on: Array, shares: Array) -> Array:
        if name := self.store.first_of("mask"):
            if self.fields[name].is_volume:
                return foreground.in_volumes(self.source(name), on, shares)
            found = foreground.in_class_masks(self.source(name), self.fields[name], on, shares)
            return found * (self.source(self.grid).sizes / self._covered(name))[:, None, ::-1]
        name, sizes = str(self.store.first_of("instance_masks")), self.source(self.grid).sizes
        return foreground.in_instance_masks(self.rows, name, sizes, on, shares)

    def scaling(self, name: str, plan: Plan | None = None) -> Scaling | None:
        field = self.fields[name]
        if field.normalize and field.normalize.method == "minmax":
            return scaling_of(field, *self._range(name, plan))
        if own := field.scaled_by(name):
            return scaling_of(field, *map(self.rows.fixed, own))
        return fixed_scaling(field) if field.normalize else None

    def _range(self, name: str, plan: Plan | None) -> tuple[Array, Array]:
        """The range that `minmax` scales. Samples that are joined have the range of all of them."""
        low, high = self.rows.fixed(f"{name}_min"), self.rows.fixed(f"{name}_max")
        for mix in plan.mixes if plan else ():
            others = mix.samples if isinstance(mix, Tile) else mix.partner[:, None]
            low = where(mix.on, np.minimum(low, low[others].min(axis=1)), low)
            high = where(mix.on, np.maximum(high, high[others].max(axis=1)), high)
        return low, high

    def pictures(self, name: str, plan: Plan | None, stacked: bool) -> Pictures:
        field, source = self.fields[name], self.source(name)
        # A field that stacks by its stored size alone must keep that size.
        covered = self._covered(name) if plan and (field.ratio or not stacked) else source.sizes
        window, operations = in_pixels_of(plan, source.sizes, covered) if plan else (None, [])
        names = {name, str(plan and plan.view)}
        operations = [one for one in operations if folding.concerns(one, field, names)]
        as_it_is = self.normalize and _works_normalized(window, operations, field)
        stored = self.scaling(name) if field.prenormalized and not as_it_is else None
        normalizes = self.normalize and (stored or not field.prenormalized)
        units = folding.Units(stored, self.scaling(name, plan) if normalizes else None)
        sparse = field.kind == "flow" and source.rows.fixed(f"{source.stored_as}.unknown") > 0
        twins = self._twins_in(name)
        passes = folding.fold(window, operations, field, source.sizes, units, sparse, twins)
        if stacked and plan and (passes.size != passes.size[0]).any():
            raise PackError(f"{name!r} does not keep the size ratio in its manifest; {MEND}")
        floats = units.returned or (field.prenormalized and not stored)
        indices = field.kind == "mask" and not field.is_volume  # a volume of int64 is too large
        own = "int64" if indices else WIDER.get(field.dtype, field.dtype)
        return Pictures(field, source, passes, "float32" if floats else own, stacked)

    def annotation(self, name: str, plan: Plan | None, memory: Memory, names: Iterable[str]) -> Any:
        """Any field without pixels. `names` are all that will be read."""
        field = self.fields[name]
        if field.kind == "instance_masks" or (field.per_instance and plan):
            if self._instances is None:
                masks = any(self.fields[other].kind == "instance_masks" for other in names)
                plan = plan or self.plan([], _NO_KEYS)
                self._instances = Instances(self.rows, self.fields, plan, masks)
            return self._instances.value(name, self._twins_in(name))
        if plan and name == "affine" and (affine := plan.affine) is not None:
            return affine
        if field.kind == "text":
            return self.rows.text(name)
        if field.storage == "flat" or None in field.shape:
            return self._list(name, memory)
        if plan and plan.mixes and name in self._range_ends:
            return self._range(name[:-4], plan)[name.endswith("_max")]
        values = self.rows.fixed(name)
        if plan and self._twins_in(name):
            for mirrored in mirrorings(plan.window, plan.operations):
                values = self._with_sides(name, values, mirrored)
        return values

    def _twins_in(self, name: str) -> Twins | None:
        return self.twins if self.twins and name in self.twins.fields else None

    def _with_sides(self, name: str, values: Array, mirrored: Array | bool) -> Array:
        """Labels, or vectors with a place for each class, as they are in the mirrored samples."""
        if not (twins := self._twins_in(name)) or not np.any(mirrored):
            return values
        if self.fields[name].kind == "label":
            return where(np.asarray(mirrored), twins.swapped(values), values)
        places = twins.swapped(np.arange(values.shape[1]))
        return where(np.asarray(mirrored), values[:, places], values)

    @cached
    def _range_ends(self) -> set[str]:
        how = {name: field.normalize for name, field in self.fields.items()}
        scaled = [name for name, own in how.items() if own and own.method == "minmax"]
        return {f"{name}_{end}" for name in scaled for end in ("min", "max")}

    def _list(self, name: str, memory: Memory) -> Any:
        field = self.fields[name]
        values, counts = self.rows.items(
            name, lambda shape, dtype: memory.empty(name, shape, dtype)
        )
        if field.storage == "column":
            return ragged_items(values, counts)
        shapes = self.rows.fixed(f"{name}.shape")
        check_shapes(name, field, shapes, counts)
        varying = [axis for axis, side in enumerate(field.shape) if side is None]
        if varying:
            return Ragged(values, shapes, (None, varying[-1] + 1))
        return values.reshape(len(shapes), *shapes[0])

    def scores(self, name: str, plan: Plan, memory: Memory) -> Array:
        """A float label, blended as the pictures are."""
        scores = np.asarray(self.annotation(name, None, memory, ()))
        mirrored = mirrorings(plan.window, plan.operations)
        for mix in (mix for mix in plan.mixes if isinstance(mix, Mix)):
            scores = self._with_sides(name, scores, next(mirrored))
            theirs = mix.share.reshape(-1, *[1] * (scores.ndim - 1))
            blended = scores * (1 - theirs) + scores[mix.partner] * theirs
            scores = where(mix.on, blended, scores).astype(scores.dtype)
        return self._with_sides(name, scores, next(mirrored))

    def shares(self, name: str, plan: Plan, classes: int) -> Array:
        """A label as (B, classes): each class's share of the mixed picture."""
        labels, weights = self.rows.fixed(name)[:, None], np.ones((len(plan), 1))
        mirrored = mirrorings(plan.window, plan.operations)
        for mix in (mix for mix in plan.mixes if isinstance(mix, Mix)):
            labels = self._with_sides(name, labels, next(mirrored))
            theirs = (mix.share * mix.on)[:, None]
            labels = np.concatenate([labels, labels[mix.partner]], axis=1)
            weights = np.concatenate(
                [weights * (1 - theirs), weights[mix.partner] * theirs], axis=1
            )
        labels = self._with_sides(name, labels, next(mirrored))
        shares = np.zeros((len(plan), classes), np.float32)
        np.add.at(shares, (np.arange(len(plan))[:, None], labels), weights)
        return shares

    def geometry(self, plan: Plan) -> dict[str, Array]:
        """The fields that say where the source lies. Where several are joined, none does: NaN."""
        if not self.fields.keys() >= set(geometry.GEOMETRY_FIELDS):
            return {}
        moved, scale = plan.matrix, self.rows.fixed("resize_scale")
        moved[:, :2, 2] = geometry.move_points(self.rows.fixed("resize_offset")[:, None], moved)[
            :, 0
        ]
        moved[:, :2, :2] *= scale[:, None]
        original = self.rows.fixed("original_size")[:, ::-1]
        whole = np.column_stack([0 * original, original])
        box = np.rint(geometry.move_boxes(whole, moved, plan.sizes)[0]).astype(np.int64)
        valid = (box[:, 2:] - box[:, :2])[:, ::-1].copy()
        for mix in plan.mixes:
            moved[mix.on], valid[mix.on] = np.nan, plan.sizes[mix.on]
        numbers = moved.reshape(-1, 9).astype(np.float32)
        parts = {"resize_scale": [0, 4], "resize_offset": [2, 5], SHEAR: [1, 3]}
        return {name: numbers.take(at, axis=1) for name, at in parts.items()} | {
            "valid_size": valid
        }


def _works_normalized(window: Window | None, operations: list[Operation], field: Field) -> bool:
    """Whether float storage can be used as it is: by moves with no fill that blend no logs."""
    warps = [one for one in operations if isinstance(one, Warp) and not one.fill]
    if len(warps) < len(operations):
        return False
    if log_floor(field) is None:
        return True
    moves = [warp.matrix for warp in warps] + ([window.matrix] if window else [])
    return all(moves_whole_pixels(matrix).all() for matrix in moves)


_NO_KEYS = np.zeros(0, np.uint64)
