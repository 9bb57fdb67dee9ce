"""Lets the tuples of a foreign dataset pass through the `Loader`, whose batches are dicts."""

from collections.abc import Mapping
from typing import Any

from reader.batches.collation import Batch

_ITEM, _ALONE = "<item {}>", "<the sample>"


def as_fields(sample: Any) -> Any:
    if isinstance(sample, tuple | list):
        return {_ITEM.format(place): value for place, value in enumerate(sample)}
    return sample if sample is None or isinstance(sample, Mapping) else {_ALONE: sample}


def as_given(batch: Batch) -> Any:
    """For tuples, a list with each item's batch, as from a `DataLoader`."""
    return list(batch.values()) if _ITEM.format(0) in batch else batch.get(_ALONE, batch)
