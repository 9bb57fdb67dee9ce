"""Pictures that an earlier build has stored: taking them, and listing those that no list holds."""

from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from packer.geometry.placement import place
from packer.output import catalog
from packer.output.catalog import CatalogEntry, ListWriter
from packer.output.moments import Moments
from packer.output.receipts import Receipt, TaskResult
from packer.output.shard_files import draft
from packer.planning.field_plan import FieldPlan
from packer.runners.heartbeat import Heartbeat
from packer.tasks import indexes
from packer.tasks.definitions import PixelTask
from packer.tasks.prepared import Copied, measures_of
from reader.format import codecs
from reader.format.columns import index_columns
from reader.format.manifest import NPY_HEADER_BYTES


def take(task: PixelTask, name: str, row: int) -> Copied | None:
    """A picture from the place that the task was given for it, unless that fails a check."""
    where, keys = task.places[name][row], task.keys[name][row]
    if not where or not (entry := catalog.entry_at(task.pack, where)):
        return None
    if task.measure_only:
        return Copied(entry.measures, entry.index) if entry.keys.content == keys.content else None
    if entry.keys != keys:
        return None
    stored = catalog.stored_at(task.pack, where, entry, task.plans[name].file_dtype)
    return None if stored is None else Copied(entry.measures, entry.index, stored)


def restored(stored: Any, index: dict[str, Any], plan: FieldPlan) -> np.ndarray:
    """(H, W, C) or (D, H, W, C), from what a storage without loss holds."""
    return codecs.decode(stored, plan.field(), *index["extent"][2:])


def list_again(task: PixelTask, shard: TaskResult, heartbeat: Heartbeat) -> None:
    """Give a whole shard the lists that it lacks, by measuring its stored pixels."""
    pack = Path(task.pack)
    for name, file in shard.receipt.pixels.items():
        if task.plans[name].codec.lossless and catalog.table_of(pack, file.name) is None:
            with draft(pack) as target:
                writer = ListWriter(target)
                if _list_field(task, shard, name, writer, heartbeat):
                    writer.finish(pack, file.name)


def _list_field(
    task: PixelTask, shard: TaskResult, name: str, writer: ListWriter, heartbeat: Heartbeat
) -> bool:
    """Returns whether the measures add up to those of the receipt."""
    pack, plan, receipt = Path(task.pack), task.plans[name], shard.receipt
    batch = indexes.read(task, shard)
    parts = (column.rpartition(".") for column in index_columns({name: plan.field()}))
    columns = {end: batch[f"{name}.{end}"].to_pylist() for *_, end in parts}
    noted, total = _noted_rows(receipt, task.rows), Moments()
    with open(pack / receipt.pixels[name].name, "rb") as file:
        file.seek(NPY_HEADER_BYTES)
        for number, row in enumerate(r for r in range(task.rows) if r not in receipt.skipped):
            heartbeat.at(row)
            index = {end: values[number] for end, values in columns.items()}
            picture, data = task.pictures[name][row], file.read(index["extent"][1])
            stored = np.frombuffer(data, plan.file_dtype)
            pixels = restored(stored, index, plan)
            shape = pixels.shape if plan.traits.has_channels else pixels.shape[:-1]
            shape = stored.shape if plan.codec.encoded else shape
            if not plan.volume:
                height, width = place(picture.size, plan.resize).valid
                pixels = np.ascontiguousarray(pixels[:height, :width])
            measures = measures_of(pixels, plan, [], [])
            measures.range = tuple(index["range"])
            total += measures.moments
            # What was noted of a file with several frames stands beside the first one alone.
            framed = picture.header.frames > 1 and not plan.volume
            if row not in noted and not (framed and (noted or receipt.skipped)):
                checksum = xxhash.xxh3_64_intdigest(data)
                writer.add(CatalogEntry(task.keys[name][row], measures, index, shape, checksum))
    return total == receipt.moments[name]


def _noted_rows(receipt: Receipt, rows: int) -> set[int]:
    """Those that may have a note which their stored pixels do not show."""
    findings, noted = receipt.findings, set[int]()
    for code in findings.counts.keys() - {"blank"}:
        listed = [example.row for example in findings.examples[code]]
        noted.update(listed, range(listed[-1], rows) if len(listed) < findings.counts[code] else ())
    return noted
