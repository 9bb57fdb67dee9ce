"""Super-resolution crops."""

import numpy as np
import pytest
import torch
from PIL import Image
from support import build_folder, noise, save

import reader


@pytest.fixture
def large(tmp_path):
    """Red and green give each pixel's row and column."""
    y, x = np.mgrid[:90, :120].astype(np.uint8)
    pixels = np.dstack([y, x, noise(90, 120)])
    save(tmp_path / "data/a.png", pixels)
    return pixels, build_folder(tmp_path / "data", tmp_path, normalize="unit")


def levels(tensor):
    return (tensor * 255).round().byte().permute(1, 2, 0).numpy()


def test_superresolution_crops(large):
    pixels, pack = large
    dataset = reader.SuperResolutionDataset(reader.Dataset(pack), (1, 4), (12, 16), repeat=30)
    (batch,) = reader.Loader(dataset, 30)
    assert batch["lr"].shape == (30, 3, 12, 16)
    assert batch["scale"].min() < 1.5 < 3.5 < batch["scale"].max() <= 4
    for sample in reader.unbatch(batch):
        hr = levels(sample["hr"])
        top, left = hr[0, 0, :2].tolist()
        assert np.array_equal(
            hr, pixels[top : top + round(12 * sample["scale"].item()), left : left + hr.shape[1]]
        )
        assert np.array_equal(
            levels(sample["lr"]), Image.fromarray(hr).resize((16, 12), Image.BICUBIC)
        )
    (batch,) = reader.Loader(
        reader.SuperResolutionDataset(reader.Dataset(pack), 3, 10, repeat=2), 2
    )
    assert batch["hr"].shape == (2, 3, 30, 30)
    with pytest.raises(reader.PackError, match="need pictures of 192x192"):
        reader.SuperResolutionDataset(reader.Dataset(pack))


def test_superresolution_queries(large):
    dataset = reader.Dataset(large[1], augment=[reader.RandomFlip()])
    options = {"lr_size": (12, 16), "queries": 100, "fixed_seed": 1}
    sample = reader.SuperResolutionDataset(dataset, **options)[0]
    hr = reader.SuperResolutionDataset(dataset, keep_hr=True, **options)[0]["hr"]
    assert sample.keys() == {"lr", "scale", "coord", "target", "cell", "hr_size"}
    assert len(sample["coord"].unique(dim=0)) == 100
    grid = sample["coord"].flip(-1)[None, None]
    theirs = torch.nn.functional.grid_sample(hr[None], grid, align_corners=False)[0, :, 0].T
    torch.testing.assert_close(sample["target"], theirs, atol=1e-4, rtol=0)
    torch.testing.assert_close(sample["cell"], (2 / torch.tensor(hr.shape[1:])).expand(100, 2))
