"""Checks of the arguments of public functions."""

import operator
from typing import Any, Protocol

import numpy as np


def whole_number(name: str, value: Any, low: int) -> int:
    problem = f"{name} is a whole number of at least {low}; got {value!r}"
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(problem) from None
    if number < low:
        raise ValueError(problem)
    return number


class MapDataset(Protocol):
    """What torch calls a map-style dataset."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


def check_dataset(owner: str, dataset: object) -> None:
    indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
    if isinstance(dataset, str | bytes) or hasattr(dataset, "__fspath__"):
        raise TypeError(f"{owner} takes a dataset: pass reader.Dataset({dataset!r})")
    if not indexed:
        raise TypeError(f"{owner} takes a dataset with a length and indices, not {dataset!r}")


def checked_seed(name: str, seed: Any) -> Any:
    """A seed counts by its text, so equal numbers are given one: 1 for 1.0 and for tensor(1)."""
    number = seed.item() if np.shape(seed) in ((), (1,)) and hasattr(seed, "item") else seed
    if isinstance(number, int) or (isinstance(number, float) and number.is_integer()):
        return int(number)
    if not isinstance(number, float | str):
        advice = "; for a fresh one, draw it once and give it to all ranks" * (seed is None)
        raise TypeError(f"{name} is a whole number, not a {type(seed).__name__}{advice}")
    return number
