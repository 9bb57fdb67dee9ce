"""Lets `torch.load` take a saved batch with its defaults, whichever of the two is imported first.

`reader` cannot import torch for that itself, since a `Pack` works without it.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


class _AfterTorch:
    """An import hook that finds nothing itself. It only adds a step to torch's import."""

    _seeking = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "torch" or self._seeking:
            return None
        self._seeking = True
        try:
            spec: Any = find_spec(name)
        finally:
            self._seeking = False
        if spec and hasattr(spec.loader, "__dict__"):
            run = spec.loader.exec_module

            def run_then_allow(module: ModuleType) -> None:
                run(module)
                _allow_batches()

            spec.loader.exec_module = run_then_allow
        return spec


def _allow_batches() -> None:
    if hasattr(sys.modules.get("torch"), "serialization"):
        importlib.import_module("reader.ragged")  # which registers its class


def install() -> None:
    sys.meta_path.insert(0, _AfterTorch())
    _allow_batches()
