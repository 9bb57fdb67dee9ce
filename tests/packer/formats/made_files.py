"""Packs of the files that a test has put in its `data` folder."""

import numpy as np
from support import build_folder, noise

HU = noise(8, 10, dtype=np.uint16).astype(np.int64) % 3000 - 1000


def packed(data, **keys):
    return build_folder(data, data.parent, **keys)
