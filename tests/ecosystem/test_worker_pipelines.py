"""Real albumentations and torchvision pipelines repeat with any number of workers."""

import os
import re

import numpy as np
import pytest
import torch
from support import MEAN, ROOT, STD, build_coco, build_folder, noise, save, shapes_coco
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import reader

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks PyPI


@pytest.fixture
def folder(tmp_path):
    """Twelve copies of two pictures of different sizes, so that only the draws tell them apart."""
    for i in range(12):
        save(tmp_path / f"data/{i % 2}/{i}.png", noise(60 + i % 2, 80, 3))
    return tmp_path / "data"


def repeated(dataset, values, **options):
    """Two epochs' values, having checked them against other numbers of workers, and resuming."""
    loaders = [reader.Loader(dataset, 4, True, workers=n, **options) for n in (0, 1, 3, 2)]
    runs = [[values(batch) for _ in range(2) for batch in loader] for loader in loaders[:3]]
    loaders[0].set_epoch(1)
    next(iter(loaders[0]))
    loaders[3].load_state_dict(loaders[0].state_dict())
    rest = [values(batch) for batch in loaders[3]]
    assert rest
    for run in (*runs[1:], rest):
        torch.testing.assert_close(run, runs[0][-len(run) :], atol=0, rtol=0)
    return runs[0]


def example_in(section):
    page, names = (ROOT / "docs/ecosystem.md").read_text(), {}
    exec(re.search(rf"(?s)## {section}.*?```py\n(.*?)```", page)[1], names)
    return names


def test_the_torchvision_example_of_the_docs(examples, monkeypatch):
    monkeypatch.chdir(examples)
    sample = example_in("transforms.v2")["dataset"][0]
    assert sample["image"].dtype == torch.float32
    assert sample["image"].shape[1:] == sample["masks"].shape[1:] != (640, 800)


def test_the_albumentations_example_of_the_docs(folder, tmp_path, monkeypatch):
    os.rename(build_folder(folder, tmp_path).path, tmp_path / "classes.pack")
    monkeypatch.chdir(tmp_path)
    names = example_in("albumentations")
    assert next(iter(names["loader"]))["image"].shape == (12, 3, 224, 224)
    images = torch.cat(repeated(names["dataset"], lambda batch: batch["image"], pad=1))
    assert len(images.sum((1, 2, 3)).unique()) == 24


def test_albumentations_alone_gives_the_same_values(folder, tmp_path):
    import albumentations as A

    pipeline = A.Compose([A.Resize(32, 32), A.HorizontalFlip(p=1), A.Normalize()])

    def transform(sample):
        return pipeline(image=sample["image"].permute(1, 2, 0).contiguous().numpy())

    dataset = reader.Dataset(build_folder(folder, tmp_path), transform=transform)
    (batch,) = reader.Loader(dataset, 12, workers=2, pad=1)
    expected = [pipeline(image=noise(60 + i // 6, 80, 3))["image"] for i in range(12)]
    np.testing.assert_array_equal(batch["image"], expected)


def test_torchvision_with_boxes_and_masks(tmp_path):
    pack = build_coco(tmp_path, shapes_coco(tmp_path), normalize="imagenet")
    steps = [v2.RandomResizedCrop(48), v2.RandomHorizontalFlip(), v2.ColorJitter(0.4, 0.4)]
    transform = v2.Compose([reader.ToTVTensors(pack), *steps, reader.Normalize(pack)])
    dataset = reader.Dataset(pack, ["image", "boxes", "masks"], None, transform, False)
    batches = repeated(dataset, lambda b: [b["image"], *b["boxes"], *b["masks"]], pad=1)
    assert batches[0][0].shape == (4, 3, 48, 48)


def test_an_image_folder(folder):
    steps = [v2.RandomResizedCrop(64), v2.TrivialAugmentWide(), v2.ToImage()]
    steps += [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN.tolist(), STD.tolist())]
    batches = repeated(ImageFolder(folder, v2.Compose(steps)), list)
    images, labels = (torch.cat(parts) for parts in zip(*batches, strict=True))
    assert len(images.sum((1, 2, 3)).unique()) == 24
    assert labels.bincount().tolist() == [12, 12]
