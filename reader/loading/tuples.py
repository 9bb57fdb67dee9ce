"""Lets tuples, and whatever a `collate_fn` returns, pass through the `Loader`'s dicts."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from reader.batches.collation import Batch

_ITEM, _ALONE, COLLATED = "<item {}>", "<the sample>", "<collated>"


def as_fields(sample: Any) -> Any:
    if isinstance(sample, tuple | list):
        return {_ITEM.format(place): value for place, value in enumerate(sample)}
    return sample if sample is None or isinstance(sample, Mapping) else {_ALONE: sample}


def as_collated(result: Any) -> Batch:
    """Inside a tuple, which every back end leaves as it is."""
    return {COLLATED: (result,)}


def as_given(batch: Batch) -> Any:
    """For tuples, a list with each item's batch, as from a `DataLoader`."""
    if COLLATED in batch:
        return batch[COLLATED][0]
    return list(batch.values()) if _ITEM.format(0) in batch else batch.get(_ALONE, batch)


def on_leaves(value: Any, function: Callable[[Any], Any]) -> Any:
    """Apply a function to all that lies within any dicts, lists and tuples."""
    if isinstance(value, dict):
        result = copy.copy(value)
        result.update({key: on_leaves(item, function) for key, item in value.items()})
        return result
    if type(value) in (list, tuple):
        return type(value)(on_leaves(item, function) for item in value)
    return function(value)
