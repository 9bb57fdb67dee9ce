"""An array with a value per sample that worker processes share, however they are started."""

import os
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from reader.caching import cached


class SharedArray:
    """Forked workers inherit its pages. For others it is written to a file, which they map.

    Its owner pickles that file's name. If the file has gone by then, `compute` runs again.
    """

    def __init__(self, compute: Callable[[], np.ndarray], path: str = "") -> None:
        self._compute, self._path = compute, path

    @cached
    def array(self) -> np.ndarray:
        try:
            return np.asarray(np.load(self._path, mmap_mode="r"))
        except OSError:
            return self._compute()

    def file(self) -> str:
        if not self._path:
            with (
                suppress(OSError),
                tempfile.NamedTemporaryFile(prefix="reader-", delete=False) as file,
            ):
                weakref.finalize(self, _remove, file.name, os.getpid())
                np.save(file, self.array)
                self._path = file.name
        return self._path


def _remove(path: str, owner: int) -> None:
    with suppress(OSError):
        if os.getpid() == owner:
            os.unlink(path)
