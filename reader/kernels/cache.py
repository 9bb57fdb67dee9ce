"""Keeps compiled kernels on disk, in place of Numba's own cache.

Numba's notices no change to a helper in another file, and after a failed write it can hand out the
code of another signature. Here each kernel and signature has one file, named by a hash of all that
its code depends on. A file that is missing, damaged or another's is a miss.
"""

import logging
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import xxhash
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

# Kernels import nothing from the rest of reader, so these files are all of their source.
_SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
_VERSIONS = sys.version, numba.__version__, llvmlite.__version__, np.__version__
_RELEASE = xxhash.xxh3_128_hexdigest(repr(_VERSIONS).encode() + b"\0".join(_SOURCES))
_CHECK_BYTES = 16


class KernelCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        inputs = repr((_RELEASE, self._name, str(signature), codegen.magic_tuple()))
        name = f"{self._name.rpartition('.')[2]}-{xxhash.xxh3_128_hexdigest(inputs.encode())}"
        return folder / f"{name}.kernel" if (folder := _folder()) else None

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that finished code needs; Numba's own loads its compiler
        with suppress(Exception):
            if path := self._path(signature, context.codegen()):
                data = path.read_bytes()
                check, code = data[:_CHECK_BYTES], data[_CHECK_BYTES:]
                if check == _check(path, code):
                    return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        _announce()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        path = self._path(signature, compiled.codegen)
        if path is None or compiled.library.has_dynamic_globals:  # addresses of this process
            return
        draft = path.with_name(f"{uuid.uuid4().hex}.draft")
        with suppress(Exception):
            try:
                code = serialize.dumps(compiled._reduce())
                draft.write_bytes(_check(path, code) + code)
                os.replace(draft, path)
            finally:
                draft.unlink(missing_ok=True)


def _check(path: Path, code: bytes) -> bytes:
    return xxhash.xxh3_128_digest(path.name.encode() + code)


@cache
def _folder() -> Path | None:
    """Numba's choice: under NUMBA_CACHE_DIR, beside this file, or in the user's cache folder."""
    with suppress(RuntimeError, OSError):  # none can be written
        return Path(caching.FunctionCache(_check).cache_path) if _SOURCES else None
    return None


@cache
def _announce() -> None:
    later = "later runs load them" if _folder() else "set NUMBA_CACHE_DIR to keep them"
    logging.getLogger("reader").warning(
        "reader is compiling its kernels, which takes some seconds; %s", later
    )
