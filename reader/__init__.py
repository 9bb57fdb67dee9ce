"""Serves packs to NumPy and PyTorch from pages that all workers share.

    dataset = reader.Dataset("photos.pack", augment=[reader.RandomResizedCrop(224)])
    for batch in reader.Loader(dataset, batch_size=64, shuffle=True):
        images, labels = batch["image"], batch["label"]

Names are imported on first use, so that `Pack` works without torch.
"""

import importlib
from typing import TYPE_CHECKING

from reader import import_hooks
from reader.errors import PORTING

if TYPE_CHECKING:
    from reader.augment.borders import Pad, RandomZoomOut
    from reader.augment.colours import (
        ColorJitter,
        GaussianBlur,
        GaussianNoise,
        RandomErasing,
        RandomGamma,
        RandomGrayscale,
        RandomSolarize,
    )
    from reader.augment.containers import RandomApply, RandomChoice, Views
    from reader.augment.crops import CenterCrop, RandomCrop, RandomIoUCrop, RandomResizedCrop
    from reader.augment.distortions import ElasticTransform, RandomPerspective
    from reader.augment.mixing import CleanInstances, CutMix, MixUp, Mosaic
    from reader.augment.pasting import CopyPaste
    from reader.augment.policies import AutoAugment, RandAugment, TrivialAugmentWide
    from reader.augment.resizes import RandomShortestSize, Resize, ScaleJitter
    from reader.augment.tones import (
        Grayscale,
        RandomAdjustSharpness,
        RandomAutocontrast,
        RandomEqualize,
        RandomInvert,
        RandomPhotometricDistort,
        RandomPosterize,
    )
    from reader.augment.turns import (
        RandomAffine,
        RandomFlip,
        RandomHorizontalFlip,
        RandomRot90,
        RandomRotation,
        RandomVerticalFlip,
    )
    from reader.batches.collation import collate, unbatch
    from reader.datasets.clips import ClipDataset
    from reader.datasets.dataset import Dataset
    from reader.datasets.mixture import Mixture
    from reader.datasets.original import to_original
    from reader.datasets.splitting import split
    from reader.datasets.superresolution import SuperResolutionDataset
    from reader.datasets.triplets import TripletDataset
    from reader.datasets.tv import ToTVTensors
    from reader.datasets.units import Normalize
    from reader.errors import PackError
    from reader.loading.buckets import BucketSampler
    from reader.loading.loader import Loader
    from reader.loading.samplers import AspectRatioSampler, ClassBalancedSampler, RepeatSampler
    from reader.ragged import Ragged
    from reader.store.pack import Pack
    from reader.trainers.hf_trainer import prepare_trainer
    from reader.trainers.yolo_trainer import ultralytics_trainer

__all__ = [
    "AspectRatioSampler", "AutoAugment", "BucketSampler", "CenterCrop", "ClassBalancedSampler",
    "CleanInstances", "ClipDataset", "ColorJitter", "CopyPaste", "CutMix", "Dataset",
    "ElasticTransform", "GaussianBlur", "GaussianNoise", "Grayscale", "Loader", "MixUp", "Mixture",
    "Mosaic", "Normalize", "Pack", "PackError", "Pad", "Ragged", "RandAugment",
    "RandomAdjustSharpness", "RandomAffine", "RandomApply", "RandomAutocontrast", "RandomChoice",
    "RandomCrop", "RandomEqualize", "RandomErasing", "RandomFlip", "RandomGamma", "RandomGrayscale",
    "RandomHorizontalFlip", "RandomInvert", "RandomIoUCrop", "RandomPerspective",
    "RandomPhotometricDistort", "RandomPosterize", "RandomResizedCrop", "RandomRot90",
    "RandomRotation", "RandomShortestSize", "RandomSolarize", "RandomVerticalFlip", "RandomZoomOut",
    "RepeatSampler", "Resize", "ScaleJitter", "SuperResolutionDataset", "ToTVTensors",
    "TripletDataset", "TrivialAugmentWide", "Views", "collate", "prepare_trainer", "split",
    "to_original", "ultralytics_trainer", "unbatch",
]  # fmt: skip
_MODULES = {
    "augment.colours": "ColorJitter GaussianBlur GaussianNoise RandomErasing RandomGamma "
    "RandomGrayscale RandomSolarize",
    "augment.tones": "Grayscale RandomAdjustSharpness RandomAutocontrast RandomEqualize "
    "RandomInvert RandomPhotometricDistort RandomPosterize",
    "augment.borders": "Pad RandomZoomOut",
    "augment.distortions": "ElasticTransform RandomPerspective",
    "augment.pasting": "CopyPaste",
    "loading.buckets": "BucketSampler",
    "augment.containers": "RandomApply RandomChoice Views",
    "augment.crops": "CenterCrop RandomCrop RandomIoUCrop RandomResizedCrop",
    "augment.mixing": "CleanInstances CutMix MixUp Mosaic",
    "augment.policies": "AutoAugment RandAugment TrivialAugmentWide",
    "augment.resizes": "RandomShortestSize Resize ScaleJitter",
    "augment.turns": "RandomAffine RandomFlip RandomHorizontalFlip RandomRot90 "
    "RandomRotation RandomVerticalFlip",
    "batches.collation": "collate unbatch",
    "datasets.clips": "ClipDataset",
    "datasets.dataset": "Dataset",
    "datasets.mixture": "Mixture",
    "datasets.original": "to_original",
    "datasets.splitting": "split",
    "datasets.superresolution": "SuperResolutionDataset",
    "datasets.triplets": "TripletDataset",
    "datasets.tv": "ToTVTensors",
    "datasets.units": "Normalize",
    "errors": "PackError",
    "trainers.hf_trainer": "prepare_trainer",
    "trainers.yolo_trainer": "ultralytics_trainer",
    "loading.loader": "Loader",
    "loading.samplers": "AspectRatioSampler ClassBalancedSampler RepeatSampler",
    "ragged": "Ragged",
    "store.pack": "Pack",
}
_TORCHVISION = ("AugMix", "Compose", "Interpolation", "Random", "Sanitize", "To")

import_hooks.install()


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names.split():
            value = globals()[name] = getattr(importlib.import_module(f"reader.{module}"), name)
            return value
    advice = f"; {PORTING}" if name.startswith(_TORCHVISION) else ""
    raise AttributeError(f"module 'reader' has no attribute {name!r}{advice}")


def __dir__() -> list[str]:
    return __all__
