"""Hands a recipe's `source` to the module of this package that is named like its type."""

import importlib

from packer.sources.context import SourceContext
from packer.sources.source import Source
from packer.sources.volume import files_of
from packer.stamps import DECODER_VERSIONS, SOURCE_VERSIONS


def read_source(context: SourceContext) -> Source:
    keys = context.recipe.source
    name = str(keys.__struct_config__.tag)
    source: Source = importlib.import_module(f"packer.sources.{name}").read(keys, context)
    used = {file.header.format for field in source.pictures.values() for file in files_of(field)}
    for decoder in used & DECODER_VERSIONS.keys():
        context.versions.add(f"version {DECODER_VERSIONS[decoder]} of the {decoder} decoder")
    if version := SOURCE_VERSIONS.get(name):
        context.versions.add(f"version {version} of the {name} source")
        if source.annotator:  # without one, a table's stamp holds the values themselves
            source.annotator.version = version
    return source
