"""Serves packs to NumPy and PyTorch from pages that all workers share.

Names are imported on first use, so that `Pack` works without torch.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reader.augment import CenterCrop, RandomCrop, RandomFlip, RandomResizedCrop
    from reader.batch import collate, unbatch
    from reader.dataset import Dataset
    from reader.errors import PackError
    from reader.loader import Loader
    from reader.pack import Pack
    from reader.ragged import Ragged
    from reader.subsets import split
    from reader.superresolution import SuperResolutionDataset
    from reader.triplets import ClassBalancedSampler, TripletDataset
    from reader.tv import ToTVTensors
    from reader.units import Normalize, to_original

_MODULES = {
    "CenterCrop": "augment",
    "ClassBalancedSampler": "triplets",
    "Dataset": "dataset",
    "Loader": "loader",
    "Normalize": "units",
    "Pack": "pack",
    "PackError": "errors",
    "Ragged": "ragged",
    "RandomCrop": "augment",
    "RandomFlip": "augment",
    "RandomResizedCrop": "augment",
    "SuperResolutionDataset": "superresolution",
    "ToTVTensors": "tv",
    "TripletDataset": "triplets",
    "collate": "batch",
    "split": "subsets",
    "to_original": "units",
    "unbatch": "batch",
}

__all__ = [
    "CenterCrop",
    "ClassBalancedSampler",
    "Dataset",
    "Loader",
    "Normalize",
    "Pack",
    "PackError",
    "Ragged",
    "RandomCrop",
    "RandomFlip",
    "RandomResizedCrop",
    "SuperResolutionDataset",
    "ToTVTensors",
    "TripletDataset",
    "collate",
    "split",
    "to_original",
    "unbatch",
]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'reader' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"reader.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
