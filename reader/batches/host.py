"""The back end that makes a batch on the host, with kernels."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from reader.batches.arranging import arranged
from reader.batches.backend import Backend
from reader.batches.collation import Batch
from reader.batches.memory import Memory
from reader.batches.pictures import UNWRITTEN, InstanceMasks, Layout, Parts
from reader.batches.plan import DAMAGED_MASK, address_of
from reader.batches.programs import Destination
from reader.batches.sources import write_pictures
from reader.errors import PackError
from reader.kernels.jit import MissingStage
from reader.kernels.masks import DamagedMask, draw_masks
from reader.kernels.pictures import describe, fill_margins
from reader.kernels.planner.table import PLANNING
from reader.ragged import Ragged, axes_of, on_values

Array = np.ndarray
_STREAM_BYTES = 4 << 20  # a smaller batch may still be in the cache when it is used


class HostBackend(Backend):
    def __init__(self, memory: Memory | None = None, layout: Layout | None = None) -> None:
        self.memory, self.layout = memory or Memory(), layout or Layout()

    def for_transforms(self, scratch: Memory | None) -> Backend:
        return HostBackend(scratch)

    def finish(self, batch: Batch) -> Batch:
        done = {name: on_values(v, self.memory.tensor) for name, v in self.write(batch).items()}
        for name, value in batch.items() if self.layout.pad else ():
            if isinstance(value, UNWRITTEN) and (field := Parts.of(value).parts[0].field).is_volume:
                done[name] = arranged(done[name], field, self.layout)
        return done

    def write(self, batch: Batch) -> Batch:
        """The batch with arrays in place of its unwritten fields. Views share their decoding."""
        by_source: dict[int, list[Any]] = defaultdict(list)
        written = dict(batch)
        for name, value in batch.items():
            if isinstance(value, UNWRITTEN):
                written[name] = self._placed(name, Parts.of(value), by_source)
        for fields in by_source.values():
            write_pictures(fields)
        return written

    def _placed(self, name: str, parts: Parts, by_source: dict[int, list[Any]]) -> Any:
        """Make room for a field, and draw its masks there or note where its pictures go."""
        first = parts.parts[0]
        field, dtype = first.field, self.layout.dtype_of(first)
        pad = self.layout.pad and not field.is_volume  # stages see no room between slices
        alike = len(parts.parts) == 1 and first.stacked and not pad  # one shape tells all
        shapes = first.shapes_of(slice(1)) if alike else parts.shapes
        room = self.layout.padded(shapes, field) if pad else shapes
        stacked = field.has_pixels and bool(pad or parts.stacks(shapes))
        last = stacked and self.layout.channels_last and field.kind == "image"
        counts = (
            [math.prod(room[0].tolist()) * len(first.passes.size)] if alike else room.prod(axis=1)
        )
        flat = self.memory.empty(name, (int(sum(counts)),), dtype)
        starts = np.array([address_of(flat)])
        starts = starts if alike else starts + (np.cumsum(counts) - counts) * flat.itemsize
        for part, at in zip(parts.parts, parts.places, strict=True):
            if isinstance(part, InstanceMasks):
                _draw(part, starts[at], room[at])
                continue
            sizes, channels = part.passes.size, part.channels
            form = channels > 1 and not last, flat.nbytes > _STREAM_BYTES
            space = room[at, -2:] if pad else sizes
            outputs = describe(starts[at], sizes, space, channels, flat.itemsize, *form)
            if pad:
                fill = np.full(1, part.field.fill).astype(flat.dtype)
                fill_margins(outputs, int(room[0, -2]), fill.view(np.uint8))
            by_source[id(part.source)].append((part, Destination(outputs, channels, dtype, *form)))
        if not stacked:
            return Ragged(flat, room, axes_of(field))
        sides = room[0].tolist()
        if last:
            return np.moveaxis(flat.reshape(-1, *sides[1:], sides[0]), -1, 1)
        return flat.reshape(-1, *sides)


def _draw(masks: InstanceMasks, starts: Array, room: Array) -> None:
    while True:
        targets = describe(starts, masks.shapes[:, 1:], room[:, 1:], 1, 1, False, False)
        try:
            draw_masks(masks.masks, room[:, 0].copy(), targets, PLANNING.address)
            return
        except MissingStage:
            PLANNING.compile_missing()
        except DamagedMask:
            raise PackError(DAMAGED_MASK) from None
