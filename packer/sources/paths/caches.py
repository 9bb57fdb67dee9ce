"""The copies of photos that Ultralytics leaves beside them when it trains with cache="disk"."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np

from packer.errors import Unreadable
from packer.files.locators import Locator, locate
from packer.sources.pictures.slices import looks_like_picture


def cached_copies(root: Path, names: Collection[str]) -> set[str]:
    """Each x.npy that lies beside a picture x, and holds 8-bit pixels as OpenCV reads them."""
    return {name for name in _beside_pictures(names) if _holds_a_photo(locate(root, name))}


def uncached_pictures(names: Collection[str]) -> list[str]:
    """Those that a label file can be for. If any .npy file lies beside its picture, none is.

    They are the cache, also of pictures that are gone, or further data such as depth.
    """
    cached = bool(_beside_pictures(names))
    return [n for n in names if looks_like_picture(n) and not (cached and _is_array(n))]


def _beside_pictures(names: Collection[str]) -> list[str]:
    pictures = {n.rpartition(".")[0] for n in names if looks_like_picture(n) and not _is_array(n)}
    return [name for name in names if _is_array(name) and name[:-4] in pictures]


def _is_array(name: str) -> bool:
    return name.lower().endswith(".npy")


def _holds_a_photo(file: Locator) -> bool:
    with suppress(Unreadable, OSError, ValueError), file.open() as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        return bool(dtype == np.uint8) and shape[2:] in ((1,), (3,))
    return False
