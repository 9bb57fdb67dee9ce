"""An array with a value per sample that worker processes share, however they are started."""

import os
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np


class SharedArray:
    """Forked workers inherit its pages. For others it is written to a file, which they map.

    It pickles as that file's name and `compute`, which runs again if the file has gone.
    """

    def __init__(self, compute: Callable[[], np.ndarray], known: np.ndarray | None = None) -> None:
        self._compute, self._path = compute, ""
        self.array = compute() if known is None else known

    @cached_property
    def array(self) -> np.ndarray:
        try:
            return np.asarray(np.load(self._path, mmap_mode="r"))
        except OSError:
            return self._compute()

    def __getstate__(self) -> dict[str, Any]:
        if not self._path:
            with (
                suppress(OSError),
                tempfile.NamedTemporaryFile(prefix="reader-", delete=False) as file,
            ):
                weakref.finalize(self, _remove, file.name, os.getpid())
                np.save(file, self.array)
                self._path = file.name
        return {"_compute": self._compute, "_path": self._path}


def _remove(path: str, owner: int) -> None:
    with suppress(OSError):
        if os.getpid() == owner:
            os.unlink(path)
