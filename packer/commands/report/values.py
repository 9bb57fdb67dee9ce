"""The values of one sample, but for those of its instances, as rows of the close-up."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from packer.commands import display
from packer.commands.look import inspection
from packer.commands.look.scene import Sample
from packer.commands.report.census import Census, Masks
from packer.commands.report.classes import mask_swatch
from packer.commands.report.words import percent, safe
from packer.text import counted
from reader.store.row import Row
from reader.store.store import Store

_CHARACTERS, _NUMBERS, _LINES = 2000, 600, 100


def rows(store: Store, census: Census, index: int, sample: Sample) -> Iterator[str]:
    """`sample` is in the source's units, and lacks its volumes."""
    for name in (name for name, field in store.fields.items() if not field.per_instance):
        lines = "".join(f"<div>{line}</div>" for line in _lines(store, census, index, name, sample))
        yield f"<dt>{safe(name)}</dt><dd>{lines or '<i>none</i>'}</dd>"


def _lines(store: Store, census: Census, index: int, name: str, sample: Sample) -> Iterator[str]:
    field, value = store.fields[name], sample.get(name)
    if field.has_pixels:
        yield from _of_pixels(store, index, name, value)
        if name in census.masks:
            yield from _shares(census.masks[name], index)
    elif field.dtype == "str":
        texts = [value] if isinstance(value, str) else list(sample[name])
        yield from _first([safe(one, _CHARACTERS) for one in texts if one], "text")
    elif name == census.label:
        if field.kind == "array":
            yield safe(", ".join(map(census.name_of, census.of(index))), _CHARACTERS)
            yield from _numbers(np.asarray(value))
        else:
            labels = np.ravel(sample[name]).tolist()
            yield from _first([f"{safe(census.name_of(n))} ({n})" for n in labels], "label")
    else:
        yield from _numbers(np.asarray(value))


def _first(lines: list[str], noun: str) -> Iterator[str]:
    if len(lines) > _LINES:
        yield f"<i>The first {_LINES} of {counted(len(lines), noun)}:</i>"
    yield from lines[:_LINES]


def _numbers(array: np.ndarray) -> Iterator[str]:
    """A line for each place along the first of several axes."""
    if not array.size:
        return
    width = array.size // len(array) if array.ndim > 1 else array.size
    most = _NUMBERS // width * width or _NUMBERS
    if array.size > most:
        shape = f" ({display.shape(array.shape)})" * (array.ndim > 1)
        yield f"<i>The first {most} of {array.size:,} values{shape}:</i>"
    words = [str(number) for number in array.flat[:most]]
    yield from (", ".join(words[at : at + width]) for at in range(0, len(words), width))


def _of_pixels(store: Store, index: int, name: str, value: Any) -> Iterator[str]:
    field = store.fields[name]
    sides = store.size(name, index) + [field.channels] * field.has_channels
    facts: dict[str, Any] = {}
    if field.traits.dense:
        facts = inspection.pixel_values(value, field)
        facts["unknown"] = percent(facts["unknown"], 1)
    elif field.kind == "image":
        row = int(Row(store.samples, index).value(name)) if store.manifest.pool else index
        ends = Row(store.pictures, row).value(f"{store.manifest.stored_as(name)}.range")
        facts = dict(zip(("min", "max"), ends.tolist(), strict=True))
    if field.is_volume and name == store.manifest.grid:
        facts |= {
            key: fact for key, fact in inspection.geometry(store, index).items() if key != "size"
        }
    words = [f"{key} {display.numbers(fact)}" for key, fact in facts.items() if fact is not None]
    yield ", ".join([f"{display.shape(sides)} {field.dtype}", *words])


def _shares(masks: Masks, index: int) -> Iterator[str]:
    counts = masks.of(index)
    total, ranked = sum(counts.values()), sorted(counts, key=lambda value: -counts[value])
    if len(ranked) > _LINES:
        yield f"<i>The {_LINES} most common of {len(ranked):,} values:</i>"
    for value in ranked[:_LINES]:
        yield f"{mask_swatch(value)}{safe(masks.name_of(value))}: {percent(counts[value], total)}"
