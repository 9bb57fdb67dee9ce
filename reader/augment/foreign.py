"""Tells other libraries' steps by the modules of their classes, so that none is imported."""

from collections.abc import Iterable
from typing import Any

import torch

CONVERTED = "torchvision", "timm", "albumentations"


def package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def library_class(step: object) -> type | None:
    """Its class, or the nearest base of that, in a library that `reader.conversion` knows."""
    kinds = type(step).__mro__
    return next((k for k in kinds if package_of(k) in CONVERTED or k is torch.nn.Sequential), None)


def listed(pipeline: object) -> list[Any]:
    """Nothing, one step or several, as a list. Another library's container is one step."""
    if isinstance(pipeline, Iterable) and not library_class(pipeline):
        return list(pipeline)
    return [] if pipeline is None else [pipeline]
