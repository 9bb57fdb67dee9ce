"""The back end that makes a batch on the host, with kernels."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from reader.augment.folding import MASK_FILL
from reader.batches.collation import Batch
from reader.batches.masks import draw_masks
from reader.batches.memory import Memory
from reader.batches.pictures import UNWRITTEN, InstanceMasks, Layout, Parts
from reader.batches.ragged import INSTANCE_AXES, PIXEL_AXES, Ragged, on_values
from reader.batches.sources import write_pictures
from reader.kernels.pictures import describe

Array = np.ndarray
_STREAM_BYTES = 4 << 20  # a smaller batch may still be in the cache when it is used


class HostBackend:
    def __init__(self, memory: Memory | None = None, layout: Layout | None = None) -> None:
        self.memory, self.layout = memory or Memory(), layout or Layout()

    @contextmanager
    def making(self) -> Iterator[None]:
        """Surrounds the making of one batch, on the thread that makes it."""
        yield

    def finish(self, batch: Batch) -> Batch:
        """Write the pictures and masks, and make tensors of all arrays."""
        return {name: on_values(v, self.memory.tensor) for name, v in self.write(batch).items()}

    def deliver(self, batch: Batch) -> Batch:
        """Runs on the caller's thread."""
        return batch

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
        first, shapes = parts.parts[0], parts.shapes
        field, dtype = first.field, self.layout.dtype_of(first)
        padded = self.layout.padded(shapes, field)
        stacked = field.has_pixels and bool(self.layout.pad or parts.stacks(shapes))
        last = stacked and self.layout.channels_last and field.kind == "image"
        counts = padded[:, -2] * padded[:, -1] * (padded[:, 0] if padded.shape[1] > 2 else 1)
        ends = counts.cumsum()
        flat = self.memory.empty(name, (int(ends[-1]),), dtype)
        starts = flat.ctypes.data + (ends - counts) * flat.itemsize
        for part, at in zip(parts.parts, parts.places, strict=True):
            if isinstance(part, InstanceMasks):
                _draw(part, starts[at], padded[at])
            else:
                channels, streamed = part.field.channels, flat.nbytes > _STREAM_BYTES
                outputs = describe(
                    starts[at], part.passes.size, padded[at, -2:], channels, flat.itemsize,
                    channels > 1 and not last, streamed,
                )  # fmt: skip
                by_source[id(part.source)].append((part, outputs, dtype))
        if not stacked:
            return Ragged(flat, padded, PIXEL_AXES if field.has_pixels else INSTANCE_AXES)
        count, sides = len(shapes), padded[0].tolist()
        if last:
            whole = flat.reshape(count, *sides[1:], sides[0]).transpose(0, 3, 1, 2)
        else:
            whole = flat.reshape(count, *sides)
        for picture, (height, width) in (
            zip(whole, shapes[:, -2:].tolist(), strict=True) if self.layout.pad else ()
        ):
            fill = MASK_FILL if field.kind == "mask" else 0
            picture[..., height:, :], picture[..., :height, width:] = fill, fill
        return whole


def _draw(masks: InstanceMasks, starts: Array, room: Array) -> None:
    counts = room[:, 0]
    owner = np.repeat(np.arange(len(counts)), counts)
    each = (room[:, 1] * room[:, 2])[owner]
    within = np.arange(len(owner)) - (counts.cumsum() - counts)[owner]
    sizes = masks.shapes[owner, 1:]
    targets = describe(starts[owner] + within * each, sizes, room[owner, 1:], 1, 1, False, False)
    draw_masks(masks.runs, targets, each)
