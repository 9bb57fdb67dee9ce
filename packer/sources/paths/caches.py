"""The copies of photos that Ultralytics leaves beside them when it trains with cache="disk"."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np

from packer.errors import Unreadable
from packer.files.locators import Locator, locate

_PHOTOS = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")


def cached_copies(root: Path, names: Collection[str]) -> set[str]:
    """Each x.npy that lies beside a photo x, and holds 8-bit pixels as OpenCV reads them."""
    photos = {name.rpartition(".")[0] for name in names if name.lower().endswith(_PHOTOS)}
    beside = (name for name in names if name.endswith(".npy") and name[:-4] in photos)
    return {name for name in beside if _holds_a_photo(locate(root, name))}


def _holds_a_photo(file: Locator) -> bool:
    with suppress(Unreadable, OSError, ValueError), file.open() as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        return bool(dtype == np.uint8) and shape[2:] in ((1,), (3,))
    return False
