"""`Loader(resident=True)`: the pack's pixels lie on the device, and batches are made there."""

import copy
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import cast

import numpy as np
import torch

from reader.batches.backend import Backend
from reader.batches.collation import Batch
from reader.batches.memory import Memory
from reader.batches.passes import Passes
from reader.batches.pictures import Layout, Pictures, Stored
from reader.batches.programs import Destination
from reader.batches.rows import Rows
from reader.batches.sources import Needs, needs_of, write_pictures
from reader.batches.torch_passes import Canvas, run_passes
from reader.batches.torch_remaps import widest_float
from reader.batches.transfer import Transfer
from reader.errors import PackError
from reader.format.codecs import CODECS, Block, expand_blocks
from reader.format.manifest import Field
from reader.kernels.pictures import picture_records
from reader.machine import available_memory
from reader.ragged import PIXEL_AXES, Ragged
from reader.store.row import whole_column
from reader.store.store import Store

_CHUNK_BYTES = 64 << 20
_USABLE = 0.9  # of the free memory
# torch cannot index these, so their bits are held as signed numbers.
_SIGNED = {"uint16": "int16", "uint32": "int32", "uint64": "int64"}


class ResidentBackend(Backend):
    """Holds the pixel fields. The other fields still come from the mapped pages.

    It too works on the side stream, since each copy from the host waits for all work on its stream.
    """

    def __init__(
        self, layout: Layout, device: torch.device, store: Store, names: Iterable[str],
        transforms: bool = False,
    ) -> None:  # fmt: skip
        self._transfer, self._transforms = Transfer(device), transforms
        self.memory, self.layout, self.device = self._transfer.memory, layout, device
        pictured = [name for name in names if store.fields[name].has_pixels]
        fields = {store.manifest.stored_as(name): store.fields[name] for name in pictured}
        if any(field.is_volume for field in fields.values()):
            raise PackError("patches of volumes are cut on the host; leave out resident=True")
        self._starts = {}  # each picture's first block
        for name, field in fields.items():
            counts = _block(field).counts(whole_column(store.pictures, f"{name}.extent")[:, 2:])
            self._starts[name] = np.concatenate([[0], counts.prod(axis=1).cumsum()])
        self._check_fit(
            store, sum(self._starts[n][-1] * _block(f).bytes for n, f in fields.items())
        )
        self._pixels = {name: self._upload(store, name, field) for name, field in fields.items()}

    def making(self) -> AbstractContextManager[None]:
        """A transform may read what the training step has written."""
        return self._transfer.on_side_stream(after_caller=self._transforms)

    def for_transforms(self, scratch: Memory | None) -> Backend:
        unpadded = copy.copy(self)
        unpadded.layout = self.layout._replace(pad=None)
        return unpadded

    def finish(self, batch: Batch) -> Batch:
        return self._transfer.finish(batch, self.layout, self._gathered)

    def deliver(self, batch: Batch) -> Batch:
        return self._transfer.deliver(batch)

    def _check_fit(self, store: Store, needed: int) -> None:
        free = available_memory()
        if self.device.type == "cuda":
            unused = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(
                self.device
            )
            free = torch.cuda.mem_get_info(self.device)[0] + unused
        if needed > _USABLE * free:
            raise PackError(
                f"{store.path} needs {needed / 1e9:,.2f} GB on {self.device}, which has "
                f"{free / 1e9:,.2f} GB free; leave out resident=True to stream it from the host, "
                "read fewer fields, or build with a smaller resize or storage: compact"
            )

    def _upload(self, store: Store, name: str, field: Field) -> torch.Tensor:
        """All pictures as one tensor, with a row for each block."""
        starts, dtype = self._starts[name], _SIGNED.get(field.stored_dtype, field.stored_dtype)
        width = _block(field).bytes // np.dtype(dtype).itemsize
        kept = widest_float(self.device) if dtype == "float64" else getattr(torch, dtype)
        blocks = torch.empty((int(starts[-1]), width), dtype=kept, device=self.device)
        first, step = 0, _CHUNK_BYTES // _block(field).bytes
        while first < len(starts) - 1:
            stop = max(int(starts.searchsorted(starts[first] + step, "right")) - 1, first + 1)
            source = Stored(Rows(store.pictures, np.arange(first, stop, dtype=np.int64)), name)
            chunk = np.empty((starts[stop] - starts[first], width), dtype)
            _read_into(chunk, source, field, starts[first:stop] - starts[first])
            blocks[starts[first] : starts[stop]] = torch.from_numpy(chunk).to(kept)
            first = stop
        return blocks

    def _gathered(self, fields: dict[str, Pictures]) -> Batch:
        return {name: self._run(pictures) for name, pictures in fields.items()}

    def _run(self, pictures: Pictures) -> torch.Tensor | Ragged:
        source, field = cast(Stored, pictures.source), pictures.field
        starts, sizes = self._starts[source.stored_as][source.rows.rows], source.sizes
        stored = Canvas(
            self._pixels[source.stored_as], starts, sizes[:, 1], sizes, field.stored_dtype
        )
        whole = None not in field.shape
        if _block(field).height > 1:
            needs = needs_of([pictures.passes], sizes) or Needs.whole(sizes)
            stored, whole = _expanded(stored, field, needs), False
        values = run_passes(pictures, stored, whole).permute(0, 3, 1, 2)
        values = values[:, : pictures.channels] if field.has_channels else values[:, 0]
        if pictures.stacked:
            return values
        each = zip(values, pictures.passes.size.tolist(), strict=True)
        flat = torch.cat([one[..., :height, :width].reshape(-1) for one, (height, width) in each])
        return Ragged(flat, pictures.shapes, PIXEL_AXES)


def _block(field: Field) -> Block:
    """Blocks stay as they are stored. Other pictures are decoded, and a pixel is then a block."""
    return field.codec.block(field) or cast(Block, CODECS["raw"].block(field))


def _read_into(chunk: np.ndarray, source: Stored, field: Field, starts: np.ndarray) -> None:
    if _block(field).height > 1:
        stored = [source.rows.picture_bytes(source.stored_as, i) for i in range(len(starts))]
        np.concatenate(stored, out=chunk.reshape(-1))
        return
    at = chunk.ctypes.data + starts * chunk.strides[0]
    outputs = picture_records(at, source.sizes, field.channels, chunk.itemsize)
    pictures = Pictures(field, source, Passes(source.sizes), chunk.dtype.name, False)
    write_pictures([(pictures, Destination(outputs, field.channels, field.stored_dtype))])


def _expanded(stored: Canvas, field: Field, needs: Needs) -> Canvas:
    """From blocks, the pixels that one batch needs."""
    block, device = _block(field), stored.pixels.device
    counts, first = block.counts(stored.sizes), needs.low // block[:2]
    most = (block.counts(needs.high) - first).max(axis=0).tolist()
    down, across = (
        torch.tensor(np.minimum(first[:, [n]] + np.arange(most[n]), counts[:, [n]] - 1))
        for n in range(2)
    )
    rows = torch.tensor(stored.starts[:, None]) + down * torch.tensor(counts[:, 1:])
    chosen = rows.to(device)[:, :, None] + across.to(device)[:, None]
    pixels = expand_blocks(stored.pixels[chosen].to(torch.int16), field, torch).to(torch.uint8)
    canvas, (top, left) = Canvas.of(pixels, stored.sizes), (first * block[:2]).T
    return canvas._replace(starts=canvas.starts - top * canvas.strides - left, dtype="uint8")
