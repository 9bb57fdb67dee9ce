import threading

import pytest
import torch
from support import same_samples
from torch.utils.data import (
    BatchSampler,
    ConcatDataset,
    DistributedSampler,
    Subset,
    WeightedRandomSampler,
)

import reader


def ids(loader):
    return [i - 100 for batch in loader for i in batch["image_id"].tolist()]


@pytest.mark.parametrize("threads", [0, 1, 3])
def test_batches_equal_their_samples(shapes, threads):
    dataset = reader.Dataset(shapes)
    loader = reader.Loader(dataset, 6, shuffle=True, threads=threads)
    batches = list(loader)
    assert [len(b["path"]) for b in batches] == [6, 6, 6, 2]
    assert len(loader) == 4
    for sample in (s for b in batches for s in reader.unbatch(b)):
        same_samples(sample, dataset[sample["image_id"] - 100])


def test_order_follows_from_seed_and_epoch(shapes):
    dataset = reader.Dataset(shapes, ["image_id"])
    loader = reader.Loader(dataset, 3, shuffle=True, seed=5)
    first, second = ids(loader), ids(loader)
    assert sorted(first) == sorted(second) == list(range(20))
    assert first != second
    other = reader.Loader(dataset, 7, shuffle=True, seed=5, threads=1)
    other.set_epoch(1)
    assert ids(other) == second
    assert ids(reader.Loader(dataset, 3, shuffle=True, seed=6)) not in (first, second)
    assert ids(reader.Loader(dataset, 6, drop_last=True)) == list(range(18))


def test_what_is_kept_is_never_overwritten_and_the_rest_is_reused(shapes):
    loader = reader.Loader(reader.Dataset(shapes), 10, shuffle=True, threads=1, prefetch=1)
    kept, addresses = [], set()
    for epoch in range(30):
        for batch in loader:
            addresses.add(batch["image"].data_ptr())
            if epoch < 2:
                views = batch["image"][3, 1].numpy(), batch["image"][5], batch["masks"][9]
                kept += [(view, torch.as_tensor(view).clone()) for view in views[epoch::2]]
    assert all(torch.equal(torch.as_tensor(view), copy) for view, copy in kept)
    assert len(addresses) <= 8


def test_samplers(shapes):
    dataset = reader.Dataset(shapes, ["image_id"])
    weighted = WeightedRandomSampler([0] * 19 + [1], 5)
    assert ids(reader.Loader(dataset, 2, sampler=weighted)) == [19] * 5
    assert ids(reader.Loader(dataset, batch_sampler=BatchSampler([5, 1, 3], 2, True))) == [5, 1]
    assert ids(reader.Loader(Subset(Subset(dataset, range(4, 20, 2)), [3, 0]), 2)) == [10, 4]
    assert ids(reader.Loader(ConcatDataset([dataset, dataset]), 16)) == [*range(20)] * 2
    sampler = DistributedSampler(dataset, 2, 1)
    loader = reader.Loader(dataset, 4, sampler=sampler, rank=1, world_size=2)
    assert ids(loader) != ids(loader) == list(sampler)
    sampler.set_epoch(9)
    assert list(sampler) == ids(loader)
    with pytest.raises(IndexError, match="sample 20"):
        ids(reader.Loader(dataset, sampler=[20]))


@pytest.mark.parametrize("transform", [None, dict])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_dtype_and_layout(shapes, dtype, channels_last, transform):
    expected = torch.stack([reader.Dataset(shapes)[i]["image"] for i in range(8)])
    dataset = reader.Dataset(shapes, transform=transform)
    batch = next(iter(reader.Loader(dataset, 8, dtype=dtype, channels_last=channels_last)))
    assert torch.equal(batch["image"], expected.to(dtype))
    assert batch["image"].is_contiguous(memory_format=torch.channels_last) == channels_last
    assert batch["boxes"].dtype == torch.float32


def test_an_error_names_its_sample_and_no_thread_stays(shapes):
    def failing(sample):
        if sample["image_id"] == 113:
            raise ZeroDivisionError("bad luck")
        return sample

    before = threading.active_count()
    with pytest.raises(ZeroDivisionError, match="sample 13: bad luck"):
        list(reader.Loader(reader.Dataset(shapes, transform=failing), 4))
    assert threading.active_count() == before
    for _ in reader.Loader(reader.Dataset(shapes), 2):
        assert threading.active_count() > before
        break
    assert threading.active_count() == before


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": "yes"},
        {"shuffle": True, "sampler": [0]},
        {"batch_size": 0},
        {"dtype": torch.int8},
        {"rank": 1},
    ],
)
def test_wrong_arguments(shapes, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        reader.Loader(reader.Dataset(shapes), **options)
