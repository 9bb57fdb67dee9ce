"""`Instances`: a batch's boxes, keypoints, masks and other per-instance values, after a plan."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from reader.augment.layers import Layers
from reader.augment.operations import Clean, Mix, Tile, Warp
from reader.augment.plan import Plan, where
from reader.augment.window import Window
from reader.batches.masks import measure_masks
from reader.batches.pictures import InstanceMasks, MaskRuns
from reader.batches.rows import Rows
from reader.format import geometry
from reader.format.manifest import Field
from reader.format.sides import Twins
from reader.ragged import ragged_items

Array = np.ndarray
_SLACK = 1e-4  # boxes are float32, so an uncut one keeps its area only so nearly


class Instances:
    """All samples' instances in one list, in the order of the samples that show them.

    Every attribute but `sizes` has a row for each instance. Moves leave masks as runs.
    """

    def __init__(
        self, rows: Rows, fields: Mapping[str, Field], plan: Plan, reads_masks: bool
    ) -> None:
        self._rows, self._fields, self._stored_sizes = rows, fields, plan.stored_sizes
        kinds = {field.kind: name for name, field in reversed(list(fields.items()))}
        self._boxes, self._masks = kinds.get("boxes"), kinds.get("instance_masks")
        counts = rows.spans(next(name for name, field in fields.items() if field.per_instance))[2]
        self.owner = self.source = np.repeat(np.arange(len(counts)), counts)  # shows it; stores it
        self.index = np.arange(len(self.owner))  # among the stored instances
        self.visible = np.ones(len(self.owner))  # the share of its box that no edge has cut off
        self.loose = np.zeros(len(self.owner), bool)  # a turn has made its box too large
        self.mirrored = np.zeros(len(self.owner), bool)
        window = plan.window or Window.whole(plan.stored_sizes)
        self.sizes, self.layers = window.size, None
        self._cleans = any(isinstance(operation, Clean) for operation in plan.operations)
        turns = (isinstance(one, Warp) and _slants(one).any() for one in plan.operations)
        if self._masks and (reads_masks or self._cleans or any(turns)):
            self.layers = Layers.of(window, np.arange(len(counts))).take(self.owner)
        self.placed: dict[str, Array] = {}
        if plan.window or plan.operations:
            moving = [
                name for name, field in fields.items() if field.kind in ("boxes", "keypoints")
            ]
            self.placed = {name: rows.items(name)[0] for name in moving}
        self._bounds: Array | None = None  # around each mask, to tell a cut where there is no box
        if self._cleans and self._masks and not self._boxes:
            whole = Layers.of(Window.whole(plan.stored_sizes), np.arange(len(counts)))
            runs = self._runs(self._masks)._replace(layers=whole.take(self.owner))
            self._bounds = _boxes_of(measure_masks(runs, runs.sizes))
        if plan.window:
            self._move(window.matrix[self.owner], window.size[self.owner])
        for operation in plan.operations:
            self._apply(operation)
        if self.layers and self._boxes and self.loose.any():
            self._keep(self._fit(self.loose) > 0)

    def value(self, name: str, twins: Twins | None) -> Any:
        field, counts = self._fields[name], np.bincount(self.owner, minlength=len(self.sizes))
        if field.kind == "instance_masks":
            return InstanceMasks(field, self._runs(name), np.column_stack([counts, self.sizes]))
        if field.kind == "text":
            stored = [text for sample in self._rows.text(name) for text in sample]
            texts = (stored[index] for index in self.index.tolist())
            return [[next(texts) for _ in range(count)] for count in counts.tolist()]
        values = self.placed[name] if name in self.placed else self._rows.items(name)[0][self.index]
        if twins:
            values = where(self.mirrored, twins.swapped(values), values)
        return ragged_items(values, counts)

    def _runs(self, name: str, chosen: Array | slice = slice(None)) -> MaskRuns:
        addresses, lengths, _ = self._rows.spans(name)
        index, layers = self.index[chosen], self.layers and self.layers.take(chosen)
        sizes = self._stored_sizes[self.source[chosen]]
        return MaskRuns(self._rows, addresses[index], lengths[index], sizes, layers)  # type: ignore[arg-type]

    def _apply(self, operation: Any) -> None:
        if isinstance(operation, Warp):
            own: Any = (part[self.owner] if isinstance(part, Array) else part for part in operation)
            self.sizes = operation.size
            self._warp(Warp(*own))
        elif isinstance(operation, Tile):
            before, self.sizes = self.sizes[self.owner], operation.size
            taken, tile = self._join(operation.samples, operation.on)
            on, size = operation.on[self.owner], operation.size[self.owner]
            matrix = geometry.matrix_of(offset=where(on, operation.corners[self.owner, tile], 0))
            self._warp(Warp(on, matrix, before[taken], size, fill=()))
        elif isinstance(operation, Mix):
            self._join(
                np.column_stack([np.arange(len(self.sizes)), operation.partner]), operation.on
            )
        elif isinstance(operation, Clean):
            self._clean(operation)

    def _warp(self, warp: Warp) -> None:
        """`warp` has a row for each instance."""
        self.layers = self.layers and self.layers.after(warp)
        self.loose = self.loose | _slants(warp)
        self._move(warp.matrix, warp.size)

    def _move(self, matrix: Array, size: Array) -> None:
        self.mirrored = self.mirrored ^ (geometry.determinant(matrix) < 0)
        before = self.placed.get(str(self._boxes))
        kept = geometry.move_instances(self.placed, self._fields, matrix, size)
        after = self.placed.get(str(self._boxes))
        if self._bounds is not None:
            before, after = self._bounds, geometry.move_boxes(self._bounds, matrix, size)[0]
            self._bounds = after
        if self._cleans and before is not None and after is not None:
            whole = _area(np.column_stack(geometry.boxes_around(before, matrix)))
            self.visible = self.visible * _area(after) / whole
        if self._boxes:
            self._keep(kept[self._boxes])

    def _join(self, samples: Array, on: Array) -> tuple[Array, Array]:
        """Give each sample that is on the instances of its row of `samples`, which it heads.

        Returns which instance each new one is a copy of, and its column in `samples`.
        """
        have = np.bincount(self.owner, minlength=len(samples))
        counts = (have[samples] * (on[:, None] | (np.arange(samples.shape[1]) == 0))).ravel()
        cell = np.repeat(np.arange(counts.size), counts)
        within = np.arange(len(cell)) - (counts.cumsum() - counts)[cell]
        taken = (have.cumsum() - have)[samples.ravel()[cell]] + within
        self._take(taken)
        self.owner, column = np.divmod(cell, samples.shape[1])
        return taken, column

    def _clean(self, clean: Clean) -> None:
        on = clean.on[self.owner]
        visible = self._fit(on) if self.layers else self.visible
        boxes = self.placed[self._boxes] if self._boxes else self._mask_boxes
        large = (boxes[:, 2:] - boxes[:, :2] >= clean.min_size).all(axis=1)
        self._keep(~on | (large & (visible > 0) & (visible >= clean.min_visible - _SLACK)))

    def _fit(self, chosen: Array) -> Array:
        """Fit the chosen boxes to their masks, and return the share of each instance that is left.

        An instance that never had a mask is judged by its box.
        """
        runs = self._runs(str(self._masks), chosen)
        found = measure_masks(runs, self.sizes[self.owner[chosen]])
        masked, rows = found["source_area"] > 0, np.flatnonzero(chosen)
        self._mask_boxes = np.zeros((len(chosen), 4), np.float32)
        self._mask_boxes[rows] = _boxes_of(found)
        rows, visible = rows[masked], self.visible.copy()
        # A mask that lies wholly inside is all there, however its pixels were counted.
        left = found["area"] * np.abs(geometry.determinant(runs.layers.matrix[:, 0]))
        share = np.minimum(left[masked] / found["source_area"][masked], 1)
        visible[rows] = np.where((visible[rows] > 1 - _SLACK) & (share > 0), 1, share)
        if self._boxes:
            self.placed[self._boxes][rows] = self._mask_boxes[rows]
        self.loose = self.loose & ~chosen
        return visible

    def _keep(self, kept: Array) -> None:
        if not kept.all():
            self._take(kept)

    def _take(self, chosen: Array) -> None:
        self.owner, self.source, self.index = (
            self.owner[chosen],
            self.source[chosen],
            self.index[chosen],
        )
        self.visible, self.loose = self.visible[chosen], self.loose[chosen]
        self.mirrored = self.mirrored[chosen]
        self.layers = self.layers and self.layers.take(chosen)
        self._bounds = None if self._bounds is None else self._bounds[chosen]
        self.placed = {name: values[chosen] for name, values in self.placed.items()}


def _slants(warp: Warp) -> Array:
    matrix = warp.matrix
    return (matrix[:, 0, 0] * matrix[:, 0, 1] != 0) | (matrix[:, 1, 0] * matrix[:, 1, 1] != 0)


def _boxes_of(measured: Array) -> Array:
    return np.column_stack([measured[side] for side in ("left", "top", "right", "bottom")])


def _area(boxes: Array) -> Array:
    return np.maximum((boxes[:, 2:] - boxes[:, :2]).prod(axis=1), 1e-30)
