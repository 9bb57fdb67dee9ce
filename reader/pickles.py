"""Keeps pickles independent of where things are defined, and loads those of the first release.

A new pickle holds plain values and names only `reader.NAME`. The first release's name the modules
of that time, and hold some internal objects.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import Any, TypeVar

from reader.caching import cached

T = TypeVar("T")

_OLD_MODULES = {
    f"reader.{name}"
    for name in [
        "batch",
        "dataset",
        "files",
        "manifest",
        "pack",
        "ragged",
        "remote",
        "shared",
        "subsets",
        "superresolution",
        "triplets",
        "tv",
        "units",
    ]
}
_MOVED = {
    "Sample": "reader.batches.collation",
    "Split": "reader.datasets.subsets",
    **dict.fromkeys(["Field", "Finding", "Normalization", "Statistics"], "reader.format.manifest"),
}
# These load as bare namespaces, from which `upgraded` takes what still counts.
_GONE = ("Folder", "Remote", "SharedArray", "Through", "_class_index", "_members", "_sides")


def public(value: T) -> T:
    """Makes pickles name a class or function as `reader.NAME`, which never changes."""
    value.__module__ = "reader"
    return value


class Pickled:
    """Pickles without its `cached` attributes, which are worked out again when needed."""

    def __getstate__(self) -> dict[str, Any]:
        own = vars(self).items()
        return {k: v for k, v in own if not isinstance(getattr(type(self), k, None), cached)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgraded(state))


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """An object's state in today's form."""
    state = dict(state)
    if isinstance(folder := state.get("_folder"), SimpleNamespace):
        keys = ("location", "cache", "cache_size", "_options")
        state["_where"] = tuple(vars(folder)[key] for key in keys if key in vars(folder))
    if isinstance(indices := state.get("_indices"), SimpleNamespace):
        assign, side = indices._compute.args
        state["_rule"] = (*assign.args[1:], side)
    if state.pop("_images", None) is not None and "fields" in state:
        state["_names"] = list(state["fields"])
    if isinstance(axes := state.get("_axes"), slice):
        state["_axes"] = axes.start, axes.stop
    return {key: value for key, value in state.items() if not _is_gone(key, value)}


def _is_gone(key: str, value: Any) -> bool:
    old = ("_folder", "_index", "_indices", "_through")
    return key in ("_base", "_random") or (key in old and isinstance(value, SimpleNamespace))


def moved(name: str) -> Any:
    """What a name in one of the first release's modules stands for now."""
    if name in _GONE:
        return SimpleNamespace
    module = importlib.import_module(_MOVED.get(name, "reader"))
    if name not in _MOVED and name not in module.__all__:
        raise AttributeError(name)
    return getattr(module, name)


class _Importer:
    """Makes the old modules, and lets `torch.load` take a `Ragged` as soon as torch is imported.

    `reader` cannot import torch for that itself, since a `Pack` works without it.
    """

    _seeking = False

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name in _OLD_MODULES:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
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

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = moved


def _allow_batches() -> None:
    if hasattr(sys.modules.get("torch"), "serialization"):
        importlib.import_module("reader.batches.ragged")  # which registers its class


def install() -> None:
    sys.meta_path.insert(0, _Importer())
    _allow_batches()
