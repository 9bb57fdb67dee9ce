"""Joins the unfinished batches of several datasets into one, before any pixel is written."""

from typing import Any

import numpy as np

from reader.batches.collation import Batch
from reader.batches.pictures import UNWRITTEN, Layout, Parts
from reader.ragged import Ragged


def can_join(batches: list[Batch], layout: Layout) -> bool:
    """Whether each field that they share is of one kind, and pictures of one dtype."""
    return len(batches) == 1 or all(
        len({_form(batch[name], layout) for batch in batches if name in batch}) == 1
        for name in batches[0]
    )


def joined(batches: list[Batch], places: list[np.ndarray]) -> Batch:
    """Batch k gives the samples at `places[k]`. A field that some of them lack is left out."""
    if len(batches) == 1:
        return batches[0]
    order, batch = np.concatenate(places).argsort(), {}
    for name in (name for name in batches[0] if all(name in other for other in batches)):
        values = [other[name] for other in batches]
        unwritten = isinstance(values[0], UNWRITTEN)
        batch[name] = _as_parts(values, places) if unwritten else _in_order(values, order)
    return batch


def _as_parts(values: list[Any], places: list[np.ndarray]) -> Parts:
    placed = [(Parts.of(value), at) for value, at in zip(values, places, strict=True)]
    return Parts(
        [part for parts, _ in placed for part in parts.parts],
        [at[within] for parts, at in placed for within in parts.places],
    )


def _form(value: Any, layout: Layout) -> str:
    if isinstance(value, UNWRITTEN):
        value = Parts.of(value).parts[0]
        return f"{value.field.kind} of {layout.dtype_of(value)}"
    return "text" if isinstance(value, list) else "numbers"


def _in_order(values: list[Any], order: np.ndarray) -> Any:
    if all(
        isinstance(value, np.ndarray) and value.shape[1:] == values[0].shape[1:] for value in values
    ):
        return np.concatenate(values)[order]
    samples = [sample for value in values for sample in value]
    ordered = [samples[at] for at in order.tolist()]
    if isinstance(values[0], list):
        return ordered
    axes = next((value._axes for value in values if isinstance(value, Ragged)), (None, None))
    shapes = np.array([sample.shape for sample in ordered], np.int64)
    return Ragged(np.concatenate([sample.ravel() for sample in ordered]), shapes, axes)
