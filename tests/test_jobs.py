"""Triplets, class-balanced batches, super-resolution and split."""

import gc
import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from support import build_folder, noise, same_samples, save
from torch.utils.data import DataLoader

import packer
import reader


def labelled(path, labels, **options):
    """Sample i's one pixel is i."""
    samples = [
        {"image": np.int32([[i]]), "label": n, "group": f"g{i // 5}"} for i, n in enumerate(labels)
    ]
    packer.write(samples, path / "p", fields={"image": {"kind": "image"}})
    return reader.Dataset(path / "p", **options)


def test_triplets_cover_exactly_the_valid_ones(tmp_path):
    labels = [5, 9, 5, 2, 9, 5]
    triplets = reader.TripletDataset(labelled(tmp_path, labels))
    batch = next(iter(reader.Loader(triplets, 6000, sampler=[*range(5)] * 1200)))
    roles = ("anchor", "positive", "negative")
    drawn = Counter(zip(*(batch[f"{role}_index"].tolist() for role in roles), strict=True))
    every = np.ndindex(6, 6, 6)
    assert drawn.keys() == {
        (a, p, n) for a, p, n in every if a != p and labels[a] == labels[p] != labels[n]
    }
    assert min(drawn.values()) > 150  # 200 or 300 are expected
    for role in roles:
        assert torch.equal(batch[role].ravel().long(), batch[f"{role}_index"])
        assert torch.equal(batch[f"{role}_label"], torch.tensor(labels)[batch[f"{role}_index"]])


@pytest.mark.parametrize(
    ("labels", "message"), [([0, 1, 2], "no positive"), ([0, 0, 0], "no negative")]
)
def test_no_triplet_exists(tmp_path, labels, message):
    with pytest.raises(reader.PackError, match=message):
        reader.TripletDataset(labelled(tmp_path, labels))


def test_fresh_or_fixed_draws_and_transform(tmp_path):
    dataset = labelled(tmp_path, [0, 1] * 20, transform=lambda s: s | {"image": -s["image"]})
    for seed, same in [(None, False), (3, True)]:
        loader = reader.Loader(reader.TripletDataset(dataset, fixed_seed=seed), 40)
        (first,), (second,) = loader, loader
        assert torch.equal(first["negative_index"], second["negative_index"]) == same
        assert torch.equal(first["positive"].ravel().long(), -first["positive_index"])


def test_triplets_of_a_split_pickle_small_and_work_under_spawn(tmp_path):
    train, _ = reader.split(labelled(tmp_path, [*range(50)] * 60), [0.5, 0.5])
    triplets = reader.TripletDataset(train, fixed_seed=0)
    data, expected = pickle.dumps(triplets), triplets[7]
    assert len(data) < 10_000
    loader = DataLoader(
        triplets, 8, num_workers=1, multiprocessing_context="spawn", collate_fn=reader.collate
    )
    same_samples(reader.unbatch(next(iter(loader)))[7], expected)
    assert expected["negative"].item() == train.indices[expected["negative_index"]]
    del train, _, triplets, loader
    gc.collect()
    same_samples(pickle.loads(data)[7], expected)


def test_class_balanced_batches(tmp_path):
    dataset = labelled(tmp_path, [0] * 30 + [1] * 8 + [2] * 2 + [3] * 7 + [4])
    loader = reader.Loader(dataset, batch_sampler=reader.ClassBalancedSampler(dataset, 3, 4))
    batches = [batch for _ in range(5) for batch in loader]
    assert len({str(batch["image"].ravel()) for batch in batches}) == 20
    for batch in batches:
        counts = Counter(batch["label"].tolist())
        assert sorted(counts.values()) == [4, 4, 4]
        assert len(batch["image"].unique()) == 12 - 2 * (2 in counts)
    assert set(torch.cat([batch["label"] for batch in batches]).tolist()) == {0, 1, 2, 3}
    with pytest.raises(reader.PackError, match="needs 5 classes"):
        reader.ClassBalancedSampler(dataset, 5, 2)


def test_split(tmp_path):
    dataset = labelled(tmp_path, [0] * 50)
    parts = reader.split(dataset, [0.6, 0.3, 0.1])
    assert [len(part) for part in parts] == [30, 15, 5]
    assert sorted(s["image"].item() for part in parts for s in part) == list(range(50))
    assert reader.split(dataset, [30, 15, 5])[1].indices.tolist() == parts[1].indices.tolist()
    assert (
        reader.split(dataset, [30, 15, 5], seed=1)[1].indices.tolist() != parts[1].indices.tolist()
    )
    train, val = reader.split(dataset, [0.99, 0.01], by="group")
    assert (len(val), set(train.column("group")) & set(val.column("group"))) == (5, set())
    with pytest.raises(reader.PackError, match="cannot be split"):
        reader.split(dataset, [0.5, 0.5], by="label")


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
