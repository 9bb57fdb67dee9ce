"""`FieldReader`: reads the fields of some rows of one pack, each as its kind demands."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from reader.augment.mixing import class_label, score_label
from reader.augment.program import ForegroundSearch, Program
from reader.augment.step import Outline
from reader.batches import foreground
from reader.batches.collation import Batch
from reader.batches.instances import BatchInstances, Followed, InstanceFields
from reader.batches.memory import Memory
from reader.batches.passes import Folded, Passes, PixelField
from reader.batches.pictures import Pictures, Stored
from reader.batches.plan import Inputs, Job, Plan
from reader.batches.rows import Rows
from reader.errors import REPAIR, PackError
from reader.format.geometry import GEOMETRY_FIELDS
from reader.format.manifest import NO_LABEL, Field
from reader.format.normalization import Scaling, fixed_scaling, scaling_of
from reader.format.pairs import covered_size
from reader.format.sides import Twins
from reader.kernels.draws import branch, uniform
from reader.kernels.planner.geometry import move_geometry
from reader.kernels.records import TRIES
from reader.ragged import Ragged, ragged_items
from reader.store.store import Store, check_shapes

Array = np.ndarray
SHEAR = "resize_shear"  # joins resize_scale and resize_offset where steps can turn a picture


class Reading:
    """How some fields are read under one list of steps. It is made once, and serves every batch.

    The outline's fields have the normalizations to apply, and `stored` the pack's. `foreign`
    steps are to give another library's values: no JPEG is decoded at a half or less for them, and
    they fit turned boxes only to masks that are read.
    """

    def __init__(
        self, outline: Outline, names: Sequence[str], normalize: bool, stored: Mapping[str, Field],
        foreign: bool = False,
    ) -> None:  # fmt: skip
        self.foreign = foreign
        self.outline, self.program, self.names = outline, outline.program, names
        fields, self.has_steps = outline.manifest.fields, bool(outline.program.draws)
        self.pixel_fields = {
            n: PixelField(n, fields[n], stored[n], self.program, normalize, self.twins(n))
            for n in names
            if fields[n].has_pixels
        }
        self.gray = {
            n for n, field in outline.fields.items() if field.channels < fields[n].channels
        }
        self.stacks = {name: outline.stacks(name) for name in self.pixel_fields}
        masks = any(fields[name].kind == "instance_masks" for name in names)
        masks = masks or "instance_masks" in self.program.reads
        follows = masks or (self.has_steps and any(fields[name].per_instance for name in names))
        masks = masks or (outline.turned and not foreign)
        self.instances = InstanceFields(fields, outline, masks) if follows else None
        self.shares = class_label(outline) if outline.classes else None
        self.scores = score_label(outline) if outline.mixed else None
        self.ranges = {  # of minmax, where a sample has the range of all that it shows
            key: np.minimum if key.endswith("_min") else np.maximum
            for name, field in fields.items()
            if outline.mixed and field.normalize and field.normalize.method == "minmax"
            for key in field.scaled_by(name)
        }
        small = [n for n in names if not (fields[n].has_pixels or fields[n].per_instance)]
        self.labels = [n for n in small if n in (self.shares, self.scores) or self.twins(n)]
        placed = self.has_steps and fields.keys() >= {*GEOMETRY_FIELDS}
        self.geometry = [name for name in GEOMETRY_FIELDS[1:] if placed and name in names]
        self.geometry += [SHEAR] * (outline.turned and "resize_scale" in self.geometry)

    def twins(self, name: str) -> Twins | None:
        """The classes that a mirror swaps in a field."""
        twins = self.outline.twins
        return twins if twins and name in twins.fields else None


class FieldReader:
    """`returned` has the fields with the normalizations to apply.

    With `clip`, the rows come in runs of that length, and each run is to get one draw.
    """

    clip = 1
    plan: Plan | None = None  # of the last reading
    _joined: tuple[Reading, Followed] | None = None

    def __init__(
        self, store: Store, rows: Rows, returned: Mapping[str, Field], grid: str | None = None,
        clip: int = 1,
    ) -> None:  # fmt: skip
        self.store, self.fields, self._returned, self.clip = store, store.fields, returned, clip
        self.rows, self.grid = rows, grid or str(store.manifest.grid)
        self._sources: dict[str, Stored] = {}

    def source(self, name: str) -> Stored:
        if name not in self._sources:
            rows, manifest = self.rows, self.store.manifest
            try:
                rows = Rows(self.store.pictures, rows.fixed(name)) if manifest.pool else rows
            except IndexError:
                raise PackError(f"{name!r} names a missing picture; {REPAIR}") from None
            self._sources[name] = Stored(rows, manifest.stored_as(name))
        return self._sources[name]

    def read(
        self, readings: Sequence[Reading], keys: Array, sampled: bool, memory: Memory
    ) -> Batch:
        """The rows as a batch whose pictures are not written yet. Each view has a reading."""
        first, *others = readings
        labels = Followed() if first.labels else None
        instances = first.instances and BatchInstances(self.rows, self.fields, first.instances)
        views = [self._pictures(first, keys, sampled, [job for job in (labels, instances) if job])]
        plan, batch = self.plan, Batch()
        views += [self._pictures(reading, keys, sampled, []) for reading in others]
        for name in first.names:
            if name in first.pixel_fields:
                for reading, pictures in zip(readings, views, strict=True):
                    batch[reading.outline.view or name] = pictures[name]
            elif instances and self.fields[name].per_instance:
                batch[name] = instances.value(name, first.twins(name))
            elif labels and name in first.labels:
                batch[name] = self._label(name, first, labels)
            elif plan and name == "affine" and plan.inputs.affines is not None:
                batch[name] = plan.affines()
            else:
                batch[name] = None if name in first.geometry else self._stored(name, memory)
        if plan and first.geometry:
            moved = self._geometry(plan)
            batch |= {name: moved[name] for name in first.geometry}
        return batch

    def _pictures(
        self, reading: Reading, keys: Array, sampled: bool, jobs: list[Job]
    ) -> dict[str, Pictures]:
        """Plans the reading, with the further `jobs`, and gives its pixel fields."""
        if reading.ranges:  # they go into the folding, so they take a call before it
            shown = Followed()
            Plan(reading.program, self._inputs(reading.program, keys, sampled), [shown])
            self._joined = reading, shown
        passes = {name: self._passes(name, reading) for name in reading.pixel_fields}
        jobs += [one for one in passes.values() if isinstance(one, Folded)]
        if jobs or reading.has_steps:
            self.plan = Plan(reading.program, self._inputs(reading.program, keys, sampled), jobs)
        pictures = {}
        for name, one in passes.items():
            field, stacked = self.fields[name], reading.stacks[name]
            if (
                stacked
                and name != self.grid
                and one.size.tobytes() != one.size[0].tobytes() * len(keys)
            ):
                raise PackError(f"{name!r} does not keep the size ratio in its manifest; {REPAIR}")
            if reading.foreign and isinstance(one, Folded):
                one.foldings["reduction"] = 1
            dtype = reading.pixel_fields[name].dtype
            gray = name in reading.gray
            pictures[name] = Pictures(field, self.source(name), one, dtype, stacked, gray)
            if gray and one.scaling:
                one.keep_first_channel(name)
        return pictures

    def _inputs(self, program: Program, keys: Array, sampled: bool) -> Inputs:
        extents = self.source(self.grid).extents
        known = np.ascontiguousarray(keys), sampled, extents
        if not self.fields[self.grid].is_volume:
            found = [self._labelled(search, keys) for search in program.searches]
            boxes = self._boxes() if "boxes" in program.reads else None
            classes = self._class_masks() if "mask" in program.reads else None
            return Inputs(*known, None, np.array(found) if found else None, None, boxes, classes)
        if not program.searches:
            return Inputs(*known, self.rows.fixed("affine"))
        lists, _, counts = self.rows.spans(f"{self.store.first_of('mask')}.labelled")
        if self.clip > 1:
            lists, counts = lists[self._middles()], counts[self._middles()]
        return Inputs(*known, self.rows.fixed("affine"), lists, counts)

    def _boxes(self) -> Array:
        """See `Planning.boxes`."""
        addresses, _, counts = self.rows.spans(str(self.store.first_of("boxes")))
        return np.column_stack([addresses, counts, 0 * counts])[self._middles()]

    def _class_masks(self) -> Array:
        """See `Planning.classes`."""
        name = str(self.store.first_of("mask"))
        source, middles = self.source(name), self._middles().tolist()
        self._masks = {
            i: source.rows.decoded(source.stored_as, self.fields[name], i) for i in {*middles}
        }
        return np.array([(self._masks[i].ctypes.data, *self._masks[i].shape[:2]) for i in middles])

    def _passes(self, name: str, reading: Reading) -> Passes:
        field, pixels, source = self.fields[name], reading.pixel_fields[name], self.source(name)
        returned = self.scaling(name) if pixels.normalizes else None
        if not (reading.has_steps or pixels.undoes):
            return Passes(source.sizes, returned)
        # A field that stacks by its stored size alone must keep that size.
        whole = not reading.has_steps or (reading.stacks[name] and not field.ratio)
        covered = source.extents if whole else self._covered(name)
        vectors = field.traits.follows == "vectors"
        unknown = source.rows.fixed(f"{source.stored_as}.unknown") if vectors else None
        stored = self.scaling(name, joined=False) if pixels.undoes else None
        return Folded(pixels, source.extents, covered, unknown, stored, returned)

    def _covered(self, name: str) -> Array:
        """The extents of what the grid shows. Pictures of a pool do not show one another."""
        extents, field = self.source(name).extents, self.fields[name]
        if name == self.grid or self.store.manifest.pool or field.is_volume:
            return extents
        grid = self.source(self.grid).sizes
        if (extents[:, 2:] == grid).all():
            return extents
        return np.concatenate([extents[:, :2], covered_size(extents[:, 2:], grid)], axis=1)

    def _middles(self) -> Array:
        """A run's crop follows its middle sample."""
        return np.arange(len(self.rows)) // self.clip * self.clip + self.clip // 2

    def _labelled(self, search: ForegroundSearch, keys: Array) -> Array:
        """(samples, TRIES, 3): random labelled pixels of the grid, for the crops that want some."""
        draws = uniform(reduce(branch, [*search.branches, 0], keys), 1 + TRIES)
        middles, sizes = self._middles(), self.source(self.grid).sizes
        on, shares = (draws[:, 0] < search.chance) & (middles == np.arange(len(keys))), draws[:, 1:]
        if name := self.store.first_of("mask"):
            found = foreground.in_class_masks(self.source(name), self.fields[name], on, shares)
            found = found * (sizes / self._covered(name)[:, 2:])[:, None, ::-1]
        else:
            name = str(self.store.first_of("instance_masks"))
            found = foreground.in_instance_masks(self.rows, name, sizes, on, shares)
        return np.concatenate([found[middles], np.full((*shares.shape, 1), 0.5)], axis=-1)

    def scaling(self, name: str, joined: bool = True) -> Scaling | None:
        """Without `joined`, it is the stored one, whatever the sample is mixed with."""
        field = self.fields[name]
        if joined and self._returned[name].normalize != field.normalize:
            return fixed_scaling(self._returned[name])
        if keys := field.scaled_by(name):
            return scaling_of(field, *map(self._fixed if joined else self.rows.fixed, keys))
        return fixed_scaling(field) if field.normalize else None

    def _fixed(self, name: str) -> Array:
        values = self.rows.fixed(name)
        if self._joined and name in self._joined[0].ranges:
            reading, shown = self._joined
            return shown.joined(reading.ranges[name], values[shown.shown["index"]])
        return values

    def _stored(self, name: str, memory: Memory) -> Any:
        """A field without pixels that the steps leave alone."""
        field = self.fields[name]
        if field.kind == "text":
            return self.rows.text(name)
        if field.storage != "flat" and None not in field.shape:
            return self._fixed(name)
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

    def _label(self, name: str, reading: Reading, labels: Followed) -> Array:
        """A sample's label as the mirrors and mixes leave it."""
        stored, twins, shown = self._stored(name, Memory()), reading.twins(name), labels.shown
        if self.fields[name].kind == "label":
            values = labels.labels(stored, twins)
            if name != reading.shares:
                return values[labels.counts.cumsum() - labels.counts]
            weights = np.where(values == NO_LABEL, 0, shown["weight"]).astype(np.float32)
            shares = np.zeros((len(stored), reading.outline.classes), np.float32)
            np.add.at(shares, (shown["owner"], np.maximum(values, 0)), weights)
            if smoothing := reading.outline.smoothing:
                shares += smoothing * (shares.mean(axis=1, keepdims=True) - shares)
            return shares
        values = stored[shown["index"]]
        if twins:  # a vector with a place for each class
            places = twins.swapped(np.arange(values.shape[1]))
            values[shown["mirrored"]] = values[shown["mirrored"]][:, places]
        weights = shown["weight"].reshape(-1, *[1] * (values.ndim - 1))
        return labels.joined(np.add, values * weights).astype(stored.dtype)

    def _geometry(self, plan: Plan) -> dict[str, Array]:
        """The fields that say where the source lies."""
        names = "resize_scale", "resize_offset", "original_size"
        scale, offset, sizes = map(self.rows.fixed, names)
        shear = np.empty_like(scale)
        move_geometry(plan.samples_address, scale, offset, shear, sizes)
        return {"resize_scale": scale, "resize_offset": offset, SHEAR: shear, "valid_size": sizes}
