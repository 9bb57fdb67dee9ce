"""Writes a shard's index, with the checksums that its pictures need."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from packer.output.receipts import Receipt, TaskResult
from packer.output.shard_files import write_arrow
from packer.runners.heartbeat import Heartbeat
from packer.tasks.definitions import PixelTask
from reader.format import checksums
from reader.format.columns import CHECKSUMS, index_columns
from reader.format.manifest import NPY_HEADER_BYTES, File

Rows = Sequence[dict[str, Any]]


def read(task: PixelTask, shard: TaskResult) -> pa.RecordBatch:
    return pa.ipc.open_file(Path(task.pack, shard.file.name).read_bytes()).get_batch(0)


def write(task: PixelTask, rows: Rows, receipt: Receipt) -> File:
    columns = index_columns({name: task.plans[name].field() for name in receipt.pixels})
    for name in receipt.pixels:
        if _needs_checksums(task, name, [row[f"{name}.extent"][1] for row in rows]):
            columns[f"{name}.checksums"] = CHECKSUMS
    return write_arrow(Path(task.pack), task.stamp, columns, rows, receipt)


def with_checksums(task: PixelTask, shard: TaskResult, heartbeat: Heartbeat) -> TaskResult:
    """A whole shard, with a new index if that of an earlier release lacks them. Its pixels stay."""
    index = read(task, shard)
    lacking = [
        name
        for name in shard.receipt.pixels
        if f"{name}.checksums" not in index.schema.names
        and _needs_checksums(task, name, [row[1] for row in index[f"{name}.extent"].to_pylist()])
    ]
    if not lacking:
        return shard
    rows = index.to_pylist()
    for name in lacking:
        with open(Path(task.pack, shard.receipt.pixels[name].name), "rb") as file:
            for row in rows:
                heartbeat.at(0)
                start, size, *sides = row[f"{name}.extent"]
                file.seek(NPY_HEADER_BYTES + start)
                stored = np.frombuffer(file.read(size), np.uint8)
                row[f"{name}.checksums"] = checksums.of_picture(stored, sides)
    return msgspec.structs.replace(shard, file=write(task, rows, shard.receipt))


def _needs_checksums(task: PixelTask, name: str, sizes: Sequence[int]) -> bool:
    return checksums.are_stored(task.plans[name].field(), max(sizes, default=0))
