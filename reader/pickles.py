"""Keeps pickles independent of where things are defined."""

from typing import TypeVar

T = TypeVar("T")


def public(value: T) -> T:
    """Makes pickles name a class or function as `reader.NAME`, which never changes."""
    value.__module__ = "reader"
    return value
