"""Serves packs to NumPy and PyTorch from pages that all workers share.

Names are imported on first use, so that `Pack` works without torch.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reader.augment.steps import CenterCrop, RandomCrop, RandomFlip, RandomResizedCrop
    from reader.batches.collation import collate, unbatch
    from reader.batches.ragged import Ragged
    from reader.datasets.dataset import Dataset
    from reader.datasets.subsets import split
    from reader.datasets.superresolution import SuperResolutionDataset
    from reader.datasets.triplets import ClassBalancedSampler, TripletDataset
    from reader.datasets.tv import ToTVTensors
    from reader.datasets.units import Normalize, to_original
    from reader.errors import PackError
    from reader.loading.loader import Loader
    from reader.store.pack import Pack

_MODULES = {
    "CenterCrop": "augment.steps",
    "ClassBalancedSampler": "datasets.triplets",
    "Dataset": "datasets.dataset",
    "Loader": "loading.loader",
    "Normalize": "datasets.units",
    "Pack": "store.pack",
    "PackError": "errors",
    "Ragged": "batches.ragged",
    "RandomCrop": "augment.steps",
    "RandomFlip": "augment.steps",
    "RandomResizedCrop": "augment.steps",
    "SuperResolutionDataset": "datasets.superresolution",
    "ToTVTensors": "datasets.tv",
    "TripletDataset": "datasets.triplets",
    "collate": "batches.collation",
    "split": "datasets.subsets",
    "to_original": "datasets.units",
    "unbatch": "batches.collation",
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
