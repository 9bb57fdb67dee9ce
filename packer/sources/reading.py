"""Hands a recipe's `source` to the module of this package that is named like its type."""

import importlib

from packer.sources.context import SourceContext
from packer.sources.source import Source


def read_source(context: SourceContext) -> Source:
    keys = context.recipe.source
    module = importlib.import_module(f"packer.sources.{keys.__struct_config__.tag}")
    source: Source = module.read(keys, context)
    return source
