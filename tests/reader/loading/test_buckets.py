"""`BucketSampler` and `RepeatSampler`."""

import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from support import levels_apart, noise, same_samples
from torch.utils.data import ConcatDataset, DataLoader, Subset

import packer
import reader

SIZES = [(32, 32), (24, 48), (48, 24)]
# Stored height and width: the size that it goes to, and the window as left, top, right, bottom.
SHAPES = {
    (50, 60): ((32, 32), (5, 0, 55, 50)),
    (40, 100): ((24, 48), (10, 0, 90, 40)),
    (90, 60): ((48, 24), (7, 0, 52, 90)),
    (20, 16): ((32, 32), (0, 2, 16, 18)),
    (40, 58): ((24, 48), (0, 5, 58, 34)),  # 1.45 is nearer to 1 than to 2, but loses more there
}
STORED = list(SHAPES) * 3


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    samples = [
        {"image": noise(*sides, 3, seed=n), "caption": f"picture {n}", "number": n}
        for n, sides in enumerate(STORED)
    ]
    path = tmp_path_factory.mktemp("buckets") / "pack"
    packer.write(samples, path, fields={"image": {"kind": "image"}})
    return reader.Dataset(path, normalize=False)


@pytest.fixture
def on_rank(monkeypatch):
    def place(rank, ranks):
        monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
        monkeypatch.setattr(torch.distributed, "get_rank", lambda: rank)
        monkeypatch.setattr(torch.distributed, "get_world_size", lambda: ranks)

    return place


def expected(number):
    size, window = SHAPES[STORED[number]]
    picture = Image.fromarray(noise(*STORED[number], 3, seed=number))
    return np.asarray(picture.crop(window).resize(size[::-1], Image.BILINEAR)).transpose(2, 0, 1)


def checked_numbers(loader, mirrored=False):
    batches = list(loader)
    assert len(batches) == len(loader)
    assert all(isinstance(batch["image"], torch.Tensor) for batch in batches)
    samples = [sample for batch in batches for sample in reader.unbatch(batch)]
    for sample in samples:
        picture = sample["image"].flip(-1) if mirrored else sample["image"]
        assert levels_apart(picture, expected(int(sample["number"]))) <= 1
        assert sample["caption"] == f"picture {sample['number']}"
    return [int(sample["number"]) for sample in samples]


def of_list(samples):
    return reader.collate(list(samples))


LOADERS = {
    "threads": lambda data, order: reader.Loader(data, batch_sampler=order),
    "workers": lambda data, order: reader.Loader(data, batch_sampler=order, workers=1),
    "collate": lambda data, order: reader.Loader(data, batch_sampler=order, collate_fn=of_list),
    "stock": lambda data, order: DataLoader(data, batch_sampler=order, collate_fn=reader.collate),
    "stock workers": lambda data, order: DataLoader(
        data, batch_sampler=order, collate_fn=of_list, num_workers=1
    ),
}


@pytest.mark.parametrize("kind", LOADERS)
def test_pictures_cover_their_size_before_the_steps(dataset, kind):
    chosen = [14, 3, 7, 1, 0, 12, 5, 6, 8]
    split = dataset.augmented([reader.RandomHorizontalFlip(1)]).select(chosen)
    loader = LOADERS[kind](split, reader.BucketSampler(split, 2, SIZES))
    first, second = (checked_numbers(loader, mirrored=True) for _ in range(2))
    assert sorted(first) == sorted(second) == sorted(chosen)
    assert first != second
    assert split[1]["image"].shape[1:] == STORED[3]


@pytest.mark.parametrize("kind", ["threads", "stock"])
def test_mixtures_and_transforms(dataset, kind):
    plain = reader.Dataset(dataset.pack, normalize=False)
    for data in (reader.Mixture([dataset.select(range(5)), dataset.select(range(5, 15))]), plain):
        loader = LOADERS[kind](data, reader.BucketSampler(data, 4, SIZES))
        assert sorted(checked_numbers(loader)) == list(range(15))
    plain.transform = lambda sample: sample | {"image": sample["image"].flip(-1)}
    assert sorted(checked_numbers(loader, mirrored=True)) == list(range(15))


def test_torchs_wrappers_need_a_loader(dataset):
    for data in (Subset(dataset, range(5)), ConcatDataset([dataset, dataset])):
        sampler = reader.BucketSampler(data, 4, SIZES)
        assert len(checked_numbers(LOADERS["threads"](data, sampler))) == len(data)
        with pytest.raises(reader.PackError, match="lose the sizes"):
            list(LOADERS["stock"](data, sampler))


def test_of_sizes_with_one_shape_the_nearest_in_area(dataset):
    sampler = reader.BucketSampler(dataset.select([0, 3]), 2, [(16, 16), (64, 64)])
    assert {batch[0]: batch.size for batch in sampler} == {0: (64, 64), 1: (16, 16)}


def test_ranks_have_one_size_at_each_step(dataset, on_rank):
    ranks = []
    for rank in range(2):
        on_rank(rank, 2)
        ranks.append(list(sampler := reader.BucketSampler(dataset, 2, SIZES, seed=3)))
        assert len(sampler) == len(ranks[-1]) == 2 + 2 + 1
    assert [(b.size, len(b)) for b in ranks[0]] == [(b.size, len(b)) for b in ranks[1]]
    taken = [index for batches in ranks for batch in batches for index in batch]
    assert set(taken) == set(range(15))
    assert len(taken) == 16  # the tall size has three samples


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("buckets", [False, True])
def test_resuming_from_the_first_ranks_state(dataset, on_rank, buckets, ranks):
    data = dataset.augmented([reader.RandomResizedCrop(16)])

    def loader(rank, other=False):
        on_rank(rank, ranks)
        if buckets:
            return reader.Loader(data, batch_sampler=reader.BucketSampler(data, 2, SIZES[other:]))
        return reader.Loader(data, 2, sampler=reader.RepeatSampler(data, 3 + other))

    stopped = loader(0)
    list(stopped)
    list(itertools.islice(stopped, 2))
    state = stopped.state_dict()
    whole, resumed = loader(ranks - 1), loader(ranks - 1)
    whole.set_epoch(1)
    resumed.load_state_dict(state)
    for ours, theirs in zip([*resumed, *resumed], [*whole, *whole][2:], strict=True):
        same_samples(ours, theirs)
    with pytest.raises(reader.PackError, match="saved with sampler"):
        loader(0, other=True).load_state_dict(state)


@pytest.mark.parametrize("sizes", [[], 512, (512, 768), [(512, 0)], [(1, 2, 3)]])
def test_wrong_sizes(dataset, sizes):
    with pytest.raises(ValueError, match=r"sizes.*\(height, width\)"):
        reader.BucketSampler(dataset, 2, sizes)


@pytest.mark.parametrize("ranks", [1, 3, 4])
def test_repeats_go_to_the_ranks_in_turn_with_other_draws(dataset, on_rank, ranks):
    data, shares = dataset.augmented([reader.RandomResizedCrop(16)]), []
    for rank in range(ranks):
        on_rank(rank, ranks)
        loader = reader.Loader(data, 4, sampler=reader.RepeatSampler(data))
        shares.append([sample for batch in loader for sample in reader.unbatch(batch)])
        assert len(shares[-1]) == len(loader.sampler) == -(-15 // ranks)
    samples = [sample for turn in zip(*shares, strict=True) for sample in turn][:15]
    numbers = [int(sample["number"]) for sample in samples]
    assert numbers == np.repeat(numbers[::3], 3).tolist()
    assert len(set(numbers)) == 5
    assert len({sample["image"].numpy().tobytes() for sample in samples}) == 15


def test_each_epoch_repeats_other_samples(dataset):
    sampler = reader.RepeatSampler(dataset, seed=1)
    epochs = [list(sampler) for _ in range(300)]
    counts = Counter(index for epoch in epochs for index in set(epoch))
    assert all(70 < counts[index] < 130 for index in range(15))  # 100 each, give or take 8
    assert list(reader.RepeatSampler(dataset, seed=2)) != epochs[0]
    loader = reader.Loader(dataset, 15, sampler=sampler)
    loader.sampler.set_epoch(7)
    assert next(iter(loader))["number"].tolist() == epochs[7]
