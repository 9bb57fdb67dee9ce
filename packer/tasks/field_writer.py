"""Writes one field of a shard: its pictures in their storage, and their list."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from packer.output.catalog import CatalogEntry, ListWriter
from packer.output.receipts import zscore_constants
from packer.output.shard_files import PixelWriter, draft
from packer.planning.field_plan import FieldPlan
from packer.stamps import stamp_of
from packer.tasks import pixels, voxels, white_masks
from packer.tasks.definitions import PixelTask
from packer.tasks.prepared import Copied, Prepared, hash_of
from reader.format import checksums
from reader.format.manifest import File
from reader.format.normalization import scaling_of

Sample = dict[str, Prepared | Copied]


class FieldWriter:
    """A pixel file, and the list of its pictures."""

    def __init__(self, task: PixelTask, name: str, stack: ExitStack) -> None:
        self._task, self._name, self._pack = task, name, Path(task.pack)
        self._plan = task.plans[name]
        self._pixels = PixelWriter(stack.enter_context(draft(self._pack)), self._plan.file_dtype)
        self._list = ListWriter(stack.enter_context(draft(self._pack)))

    def add(self, row: int, sample: Sample) -> dict[str, Any]:
        """Returns the field's part of the index."""
        picture = sample[self._name]
        data: Any = (
            picture.stored if isinstance(picture, Copied) else _stored(picture, sample, self._plan)
        )
        index = picture.columns if isinstance(picture, Copied) else _columns(picture, self._plan)
        index["extent"] = (*self._pixels.add(data), *index["extent"][2:])
        keys, checksum = self._task.keys[self._name][row], xxhash.xxh3_64_intdigest(data.data)
        self._list.add(CatalogEntry(keys, picture.measures, index, data.shape, checksum))
        sides = index["extent"][2:]
        plain = not checksums.are_stored(self._plan.field(), data.nbytes)
        sums = np.array([index["hash"]], np.uint64) if plain else checksums.of_picture(data, sides)
        return {
            f"{self._name}.{end}": value for end, value in (index | {"checksums": sums}).items()
        }

    def finish(self) -> File:
        file = self._pixels.finish(self._pack, stamp_of(self._task.stamp, self._name))
        self._list.finish(self._pack, file.name)
        return file


def _stored(prepared: Prepared, sample: Sample, plan: FieldPlan) -> np.ndarray:
    """What the pixel file holds of it."""
    codec = plan.codec
    data = _normalized(prepared, sample, plan) if codec.normalized_as else prepared.pixels
    if codec.encoded:
        return np.frombuffer(prepared.file or codec.encode(data, plan.quality), np.uint8)
    return np.ascontiguousarray(data if plan.traits.has_channels else data[..., 0])


def _columns(prepared: Prepared, plan: FieldPlan) -> dict[str, Any]:
    """Its row of the index, with no place in the file yet."""
    columns: dict[str, Any] = {
        "extent": (0, 0, *prepared.pixels.shape[:-1]),
        "range": white_masks.stored_range(prepared.measures, plan),
        "hash": hash_of(prepared.pixels),
        "source": prepared.source,
    }
    if plan.traits.follows == "vectors":
        columns["unknown"] = int(np.isnan(prepared.pixels[..., 0]).sum())
    if plan.kind == "mask" and plan.volume:
        mask = white_masks.with_white_labelled(prepared.pixels, plan)
        columns["labelled"] = voxels.some_labelled(mask).tolist()
    return columns


def _normalized(prepared: Prepared, sample: Sample, plan: FieldPlan) -> np.ndarray:
    field, zscore = plan.field(), prepared.measures.zscore
    member = plan.normalize and plan.normalize.range_from
    ends = (sample[member] if member else prepared).measures.range
    constants = [zscore_constants(zscore)] if zscore else np.array(ends, np.float32)
    scaling = scaling_of(field, *constants[: len(field.scaled_by(""))])
    result = np.empty(prepared.pixels.shape, field.stored_dtype)
    for at in np.ndindex(result.shape[:-3]):  # a volume's slices, or a whole picture
        values = scaling.apply(prepared.pixels[at].astype(np.float32))
        result[at] = pixels.narrowed(
            values, field.stored_dtype, "use storage: raw or float32, or normalize it"
        )
    return result
