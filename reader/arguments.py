"""Checks of the arguments of public functions."""

import operator
from typing import Any


def whole_number(name: str, value: Any, low: int) -> int:
    problem = f"{name} is a whole number of at least {low}; got {value!r}"
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(problem) from None
    if number < low:
        raise ValueError(problem)
    return number


def check_dataset(owner: str, dataset: Any) -> None:
    indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
    if isinstance(dataset, str | bytes) or hasattr(dataset, "__fspath__"):
        raise TypeError(f"{owner} takes a dataset: pass reader.Dataset({dataset!r})")
    if not indexed:
        raise TypeError(f"{owner} takes a dataset with a length and indices, not {dataset!r}")


def check_seed(name: str, seed: Any) -> None:
    """A seed counts by its text, which tells nothing of a generator's state."""
    if type(seed).__name__ in ("Generator", "Random", "RandomState"):
        raise TypeError(f"{name} is a whole number, not a {type(seed).__name__}")
