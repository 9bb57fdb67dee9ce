"""The columns of a table that are known only once the pixels are written."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from packer.output.receipts import TaskResult, zscore_constants
from packer.output.shard_files import read_ranges
from packer.planning import layout
from packer.planning.field_plan import FieldPlan
from packer.sources.source import Source


def columns_from_pixels(
    pack: Path, plans: Mapping[str, FieldPlan], source: Source, written: Sequence[TaskResult],
    stored: np.ndarray,
) -> dict[str, np.ndarray]:  # fmt: skip
    """Constants for minmax and zscore, and places in the pool.

    `stored` are the source's pictures that were written. Skipped samples have meaningless rows.
    """
    stored_as = source.pixel_fields
    places = {
        name: stored.searchsorted(source.references.get(name) or range(len(source.records)))
        for name in stored_as
    }
    columns: dict[str, np.ndarray] = {}
    plans = {name: plans[key] for name, key in stored_as.items()}
    for name, member in layout.scaled_per_sample(plans).items():
        ranges = read_ranges(pack, [result.file for result in written], stored_as[member])
        lows, highs = ranges.take(places[member], axis=0, mode="clip").T
        columns |= {f"{name}_min": lows, f"{name}_max": highs}
    for name in (name for name, plan in plans.items() if plan.zscore == "volume"):
        constants = [
            zscore_constants(row) for result in written for row in result.receipt.zscores[name]
        ]
        columns[f"{name}_zscore"] = np.take(constants, places[name], axis=0, mode="clip")
    return columns | places if source.references else columns
