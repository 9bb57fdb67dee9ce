"""Turns image data sets into packs: memory-mapped shards that `reader` serves."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from packer.building import build

__all__ = ["build"]


def __getattr__(name: str) -> object:
    """Import on first use, so that the command starts quickly."""
    if name == "build":
        from packer.building import build

        return build
    raise AttributeError(f"module 'packer' has no attribute {name!r}")
