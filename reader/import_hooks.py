"""Lets `torch.load` take a saved batch, and accelerate a `Loader`, in any order of imports.

`reader` cannot import either for that itself, since a `Pack` works without them.
"""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


class _AfterImport:
    """An import hook that finds nothing itself. It only adds a step to one package's import."""

    def __init__(self, package: str, action: Callable[[], None]) -> None:
        self._package, self._action, self._seeking = package, action, False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != self._package or self._seeking:
            return None
        self._seeking = True
        try:
            spec: Any = find_spec(name)
        finally:
            self._seeking = False
        if spec and hasattr(spec.loader, "__dict__"):
            run = spec.loader.exec_module

            def run_then_act(module: ModuleType) -> None:
                run(module)
                self._action()

            spec.loader.exec_module = run_then_act
        return spec


def _allow_batches() -> None:
    if hasattr(sys.modules.get("torch"), "serialization"):
        importlib.import_module("reader.ragged")  # which registers its class


def _allow_loaders() -> None:
    importlib.import_module("reader.trainers.preparing").install()


def _after_import(package: str, action: Callable[[], None]) -> None:
    """Runs `action` now if the program has imported `package`, and else when it does."""
    sys.meta_path.insert(0, _AfterImport(package, action))
    if sys.modules.get(package):
        action()


def install() -> None:
    _after_import("torch", _allow_batches)
    _after_import("accelerate", _allow_loaders)
