"""A batch's boxes, keypoints, masks and labels after the steps. The planner moves them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from reader.augment.step import Outline
from reader.batches.pictures import InstanceMasks
from reader.batches.plan import Plan, address_of
from reader.batches.rows import Rows
from reader.caching import cached
from reader.format.manifest import Field
from reader.format.sides import Twins
from reader.kernels.jit import stage
from reader.kernels.planner import instances, joins
from reader.kernels.records import Mask
from reader.ragged import ragged_items

Array = np.ndarray


class InstanceFields:
    """Where a pack's boxes and keypoints lie in a row of numbers. It is made once."""

    def __init__(self, fields: Mapping[str, Field], outline: Outline, reads_masks: bool) -> None:
        of_kind = {
            kind: [name for name, field in fields.items() if field.kind == kind]
            for kind in ("boxes", "keypoints", "instance_masks")
        }
        cleans = any(draw.stage is joins.clean for draw in outline.program.draws)
        self.any = next(name for name, field in fields.items() if field.per_instance)
        self.masks = of_kind["instance_masks"][:1] * (reads_masks or cleans)
        self.has_boxes, self.moves = bool(of_kind["boxes"]), outline.moved
        self.spare_box = cleans and bool(self.masks) and not self.has_boxes
        self.columns: dict[str, slice] = {}
        mirror = list(range(4 * self.spare_box))
        for name in of_kind["boxes"] + of_kind["keypoints"]:
            field, start = fields[name], len(mirror)
            shape: Any = field.shape[1:]
            places = np.arange(start, start + math.prod(shape)).reshape(shape)
            mirror += (
                (places[list(field.flip_order)] if field.flip_order else places).ravel().tolist()
            )
            self.columns[name] = slice(start, len(mirror))
        self.mirror = np.array(mirror, np.int64)
        self.boxes = len(of_kind["boxes"]) + self.spare_box
        self.points = (len(mirror) - 4 * self.boxes) // 3


class Followed:
    """The planner's job for things that go through the steps with their samples.

    As it stands, each sample has one, such as its label: `shown` then tells which samples each
    result shows, with what weight, and whether in a mirror.
    """

    _stored_counts: Array | int = 1
    _members: tuple[int, ...] = (0, 0, 0, False, True, 0, 0)
    _mirror, _masks = np.zeros(0, np.int64), np.zeros(0, Mask.dtype)

    def prepare(self, plan: Plan) -> tuple[int, int]:
        counts = plan.allocate(8 * plan.count)
        self.plan, self.counts = plan, plan.array(counts, np.int64)
        self.counts[:] = self._stored_counts
        self._job = plan.new(instances.InstanceJob, counts, *self._members, 0)
        return stage(instances.follow), self._job

    @cached
    def shown(self) -> Array:
        """A `SHOWN` record for each, in the order of the samples that show them."""
        shown = np.empty(sum(self.counts.tolist()), instances.SHOWN)
        self._moved = np.empty((len(shown), len(self._mirror)), np.float32)
        if self._members[-1]:
            self._masks = np.zeros(len(shown), Mask.dtype)
        instances.collect(
            self.plan.address, self._job, self._mirror, shown, self._moved, self._masks
        )
        return shown

    def labels(self, stored: Array, twins: Twins | None) -> Array:
        """The labels of those that are shown. A mirror swaps the `twins`."""
        labels = stored[self.shown["index"]]
        if twins:
            mirrored = self.shown["mirrored"]
            labels[mirrored] = twins.swapped(labels[mirrored])
        return labels

    def joined(self, function: np.ufunc, values: Array) -> Array:
        """For each sample, `function` over the values of all that it shows."""
        return function.reduceat(values, self.counts.cumsum() - self.counts)


class BatchInstances(Followed):
    def __init__(self, rows: Rows, fields: Mapping[str, Field], layout: InstanceFields) -> None:
        self._rows, self._fields, self._layout = rows, fields, layout
        self._mirror = layout.mirror
        runs = lengths = None
        if layout.masks:
            runs, lengths, self._stored_counts = rows.spans(layout.masks[0])
        parts = [rows.items(name) for name in layout.columns]
        if not layout.masks:
            self._stored_counts = parts[0][1] if parts else rows.spans(layout.any)[2]
        columns = [values.reshape(len(values), math.prod(values.shape[1:])) for values, _ in parts]
        if layout.spare_box:
            columns.insert(0, np.zeros((np.sum(self._stored_counts), 4), np.float32))
        numbers = np.concatenate(columns, axis=1) if len(columns) > 1 else next(iter(columns), None)
        self._arrays = numbers, runs, lengths
        self._members = (
            address_of(numbers), layout.boxes, layout.points, layout.has_boxes, layout.moves,
            address_of(runs), address_of(lengths),
        )  # fmt: skip

    def value(self, name: str, twins: Twins | None) -> Any:
        field, shown = self._fields[name], self.shown
        if field.kind == "instance_masks":
            masks = self._masks
            if name != self._layout.masks[0]:  # a further field of masks moves like the first
                runs, lengths, _ = self._rows.spans(name)
                masks = masks.copy()
                masks["runs"], masks["run_count"] = (
                    runs[shown["index"]],
                    lengths[shown["index"]] // 4,
                )
            shapes = np.empty((len(self.counts), 3), np.int64)
            shapes[:, 0], shapes[:, 1:] = self.counts, self.plan.sizes
            return InstanceMasks(field, masks, shapes, (self._rows, self.plan))
        if field.kind == "text":
            stored = [text for sample in self._rows.text(name) for text in sample]
            texts = (stored[index] for index in shown["index"].tolist())
            return [[next(texts) for _ in range(count)] for count in self.counts.tolist()]
        if name not in self._layout.columns:
            return ragged_items(self.labels(self._rows.items(name)[0], twins), self.counts)
        item: Any = field.shape[1:]
        moved = self._moved[:, self._layout.columns[name]].copy()
        return ragged_items(moved.reshape(len(moved), *item), self.counts)
