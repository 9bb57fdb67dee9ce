"""Turns image data sets into packs: memory-mapped shards that `reader` serves."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from packer.commands.add_columns import add_columns
    from packer.commands.image_folder import ImageFolder
    from packer.commands.look.preview import preview
    from packer.commands.save_volume import save_volume
    from packer.pipeline.building import build
    from packer.pipeline.writing import write

__all__ = ["ImageFolder", "add_columns", "build", "preview", "save_volume", "write"]
_MODULES = {
    "ImageFolder": "commands.image_folder",
    "add_columns": "commands.add_columns",
    "build": "pipeline.building",
    "preview": "commands.look.preview",
    "save_volume": "commands.save_volume",
    "write": "pipeline.writing",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that the command starts quickly."""
    if name not in _MODULES:
        raise AttributeError(f"module 'packer' has no attribute {name!r}")
    return getattr(importlib.import_module(f"packer.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
