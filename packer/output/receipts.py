"""From finished shards to what the manifest says of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from packer.findings import Findings
from packer.output.folder import Output
from packer.output.moments import Moments
from packer.output.shard_files import Finished
from reader.format.manifest import BLANK_ID, FORMAT_VERSION, Field, Manifest, Shard, Statistics


def total_statistics(written: Sequence[Finished]) -> dict[str, Statistics | None]:
    return {
        name: sum((done.receipt.moments[name] for done in written), Moments()).statistics()
        for name in (written[0].receipt.moments if written else [])
    }


def read_ranges(output: Output, written: Sequence[Finished], store: str) -> np.ndarray:
    """(pictures, 2): each one's lowest and highest value."""
    parts = []
    for done in written:
        index = pa.ipc.open_file((output.path / done.file.name).read_bytes()).get_batch(0)
        values = index[f"{store}.range"].values
        parts.append(np.frombuffer(values.buffers()[1], np.float64, len(values)).reshape(-1, 2))
    return np.concatenate(parts)


def gathered(
    fields: dict[str, Field], grid: str | None, classes: dict[int, str], settings: dict[str, Any],
    written: Sequence[Finished], tables: Sequence[Finished], findings: Findings,
    name_of: Callable[[int], str], pooled: bool,
) -> Manifest:  # fmt: skip
    """The manifest of finished shards, without its id."""
    counts: Counter[int] = Counter()
    shards, start = [], 0
    pixels = [Shard(done.receipt.rows, None, done.file, done.receipt.pixels) for done in written]
    for number, table in enumerate(tables):
        own = pixels[number] if pixels and not pooled else Shard(0)
        shards.append(Shard(table.receipt.rows, table.file, own.index, own.pixels))
        findings.merge(table.receipt.findings, range(start, start + table.receipt.rows))
        counts.update(table.receipt.class_counts)
        start += table.receipt.rows
    return Manifest(
        FORMAT_VERSION, BLANK_ID, start, fields, grid, classes,
        {label: counts[label] for label in classes}, settings, findings.listed(name_of), shards,
        pixels if pooled else [],
    )  # fmt: skip
