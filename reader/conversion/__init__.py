"""Turns the pipelines of other libraries into our steps, by a table for each library."""

from reader.conversion.conversion import Scale
from reader.conversion.pipelines import Converted, converted
from reader.errors import Unconvertible

__all__ = ["Converted", "Scale", "Unconvertible", "converted"]
