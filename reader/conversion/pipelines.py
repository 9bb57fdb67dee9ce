"""`converted`: walks a pipeline, and finds each step's entry in the table of its library."""

import importlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from reader.augment.containers import RandomApply, RandomChoice, Views
from reader.augment.foreign import CONVERTED, library_class, listed, package_of
from reader.augment.step import Augment
from reader.conversion.conversion import Conversion, Entry, Scale
from reader.errors import Unconvertible
from reader.format.manifest import Field

_PHOTOS = {"image": Field("image", "uint8", (None, None, 3), "raw")}
_HARMLESS = {"__init__", "__repr__", "__str__", "__annotate_func__", "extra_repr"}
_ELSEWHERE = "run it in transform=, with the steps that follow it"


class Converted(NamedTuple):
    steps: list[Augment]
    scale: Scale | None  # None if no step makes a tensor, converts the dtype or normalizes
    foreign: bool  # whether some step was another library's


def converted(pipeline: object, fields: Mapping[str, Field] = _PHOTOS) -> Converted:
    """Our equal of a step or a list of steps, of any library, for samples with these `fields`."""
    parts = listed(pipeline)
    first = Conversion(fields, _convert, Scale("", floats=False))  # it only finds the final scale
    first.steps(parts)
    steps = Conversion(fields, _convert, first.scale).steps(parts)
    return Converted(steps, first.scale, first.foreign)


def _convert(step: Any, conversion: Conversion) -> Augment | list[Augment]:
    conversion.name = name = getattr(step, "__name__", type(step).__name__)
    if isinstance(step, Augment):
        return _with_converted_parts(step, conversion)
    conversion.foreign = True
    try:
        return _entry(step, conversion)(step, conversion)
    except ValueError as error:  # from the checks of our step
        raise Unconvertible(name, f"has an argument with no equal here ({error})") from None


def _with_converted_parts(step: Augment, conversion: Conversion) -> Augment | list[Augment]:
    if isinstance(step, Views):
        start, views, scales = conversion.scale, {}, []
        for name, steps in step.views.items():
            conversion.scale = start
            views[name] = conversion.steps(steps)
            scales.append(conversion.scale and conversion.scale._replace(step=""))
        if len(set(scales)) > 1:
            conversion.refuse("needs one scale for all views; give each the same Normalize")
        return step if views == step.views else Views(**views)
    if not isinstance(step, RandomApply | RandomChoice):
        return step
    branches = [conversion.branch([part]) for part in step.steps]
    if branches == [[part] for part in step.steps]:
        return step
    if isinstance(step, RandomApply):
        return conversion.maybe([part for steps in branches for part in steps], step.p)
    if not all(branches):
        conversion.refuse("holds a step that does nothing; use RandomApply for that chance")
    return replace(step, steps=[RandomApply(steps, 1) for steps in branches])


def _entry(step: object, conversion: Conversion) -> Entry:
    """A subclass has the entry of its library's class, if it only chooses the arguments."""
    if not (kind := library_class(step)):
        conversion.refuse(f"is no step of reader, {', '.join(CONVERTED)}; {_ELSEWHERE}")
    kinds = type(step).__mro__
    for members in [*map(vars, kinds[: kinds.index(kind)]), vars(step)]:
        for name, member in members.items():
            code = callable(member) or isinstance(member, property | staticmethod | classmethod)
            if code and name not in _HARMLESS and callable(getattr(kind, name, None)):
                conversion.refuse(f"overrides {name} of {kind.__name__}; {_ELSEWHERE}")
    if getattr(step, "_forward_hooks", None) or getattr(step, "_forward_pre_hooks", None):
        conversion.refuse(f"has a hook; {_ELSEWHERE}")
    if kind is torch.nn.Sequential:
        return lambda sequential, conversion: conversion.steps(sequential)
    table = importlib.import_module(f"reader.conversion.{package_of(kind)}").TABLE
    if kind.__name__ not in table:
        conversion.refuse(f"has no equal among the compiled steps; {_ELSEWHERE}")
    return table[kind.__name__]
