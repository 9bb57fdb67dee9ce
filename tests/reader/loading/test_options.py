"""`Loader` with the arguments of torch's `DataLoader`, which is the reference."""

import contextlib
import inspect
import multiprocessing
import os
import time

import pytest
import torch
from support import same_samples
from torch.utils.data import DataLoader, DistributedSampler, default_collate, get_worker_info

import reader


class Numbers:
    offset = 0

    def __len__(self):
        return 7

    def __getitem__(self, index):
        return torch.full((20_000,), index + self.offset), {"name": str(index), "half": index / 2}


def note_process(sample):
    return sample | {"process": os.getpid()}


def columns(samples):
    return tuple(zip(*samples, strict=True))


def shift(number):
    info = get_worker_info()
    assert (info.id, info.num_workers, info.seed) == (number, 2, torch.initial_seed())
    info.dataset.offset = 50


def ids(loader):
    return [i - 100 for batch in loader for i in batch["image_id"].tolist()]


def test_every_default_of_a_data_loader_can_be_passed(shapes):
    defaults = {k: v.default for k, v in inspect.signature(DataLoader).parameters.items()}
    loader = reader.Loader(**defaults | {"dataset": reader.Dataset(shapes, ["image_id"])})
    assert ids(loader) == list(range(20))
    assert loader.threads


def test_num_workers_gives_processes_only_to_python_code(shapes):
    options = {"num_workers": 2, "pin_memory": True, "prefetch_factor": 3, "in_order": False}
    for function in (None, reader.collate, default_collate):
        plain = reader.Dataset(shapes, ["image", "image_id"])
        loader = reader.Loader(plain, 8, collate_fn=function, **options)
        assert (loader.workers, loader.num_workers, loader.batch_size) == (None, 2, 8)
        for ours, theirs in zip(loader, DataLoader(plain, 8), strict=True):
            same_samples(ours, theirs)
    loader = reader.Loader(reader.Dataset(shapes, transform=note_process), 2, **options)
    assert len({int(batch["process"][0]) for batch in loader} - {os.getpid()}) == 2
    assert loader.prefetch == 7


@pytest.mark.parametrize("persistent", [None, True])
def test_a_change_reaches_the_workers_unless_they_persist(persistent):
    before, dataset = set(multiprocessing.active_children()), Numbers()
    loader = reader.Loader(dataset, 7, num_workers=1, persistent_workers=persistent)
    (first,) = loader
    assert len(set(multiprocessing.active_children()) - before) == bool(persistent)
    dataset.offset = 10
    (second,) = loader
    assert (first[0][3, 0], second[0][3, 0]) == (3, 3 if persistent else 13)


@pytest.mark.parametrize("num_workers", [None, 0, 2])
@pytest.mark.parametrize(
    ("batch_size", "function"), [(3, columns), (3, default_collate), (None, None), (None, len)]
)
def test_collate_fn_gets_what_a_data_loader_gives_it(batch_size, function, num_workers):
    ours = reader.Loader(Numbers(), batch_size, collate_fn=function, num_workers=num_workers)
    theirs = DataLoader(Numbers(), batch_size, collate_fn=function)
    assert (len(ours), ours.batch_size) == (len(theirs), theirs.batch_size)
    assert repr(list(ours)) == repr(list(theirs))


def test_collate_fn_gets_the_samples_of_the_seeded_batch(shapes):
    dataset = reader.Dataset(shapes, augment=[reader.RandomResizedCrop(96)])
    lists = list(reader.Loader(dataset, 6, True, collate_fn=list, num_workers=1))
    for samples, batch in zip(lists, reader.Loader(dataset, 6, True), strict=True):
        for ours, expected in zip(samples, reader.unbatch(batch), strict=True):
            same_samples(ours, expected)


def test_worker_init_fn_prepares_each_worker():
    loader = reader.Loader(Numbers(), num_workers=2, worker_init_fn=shift)
    assert [int(values[0, 0]) for values, _ in loader] == list(range(50, 57))
    with pytest.raises(AssertionError, match="in shift"):
        list(reader.Loader(Numbers(), num_workers=1, worker_init_fn=shift))


def test_the_context_starts_the_workers():
    for context in ("spawn", multiprocessing.get_context("spawn")):
        options = {"num_workers": 1, "multiprocessing_context": context}
        with pytest.raises(reader.PackError, match="cannot be sent to a worker"):
            list(reader.Loader(Numbers(), collate_fn=lambda samples: samples, **options))


def stall(samples):
    time.sleep(600)


def test_a_timeout_ends_the_workers():
    before = set(multiprocessing.active_children())
    loader = reader.Loader(Numbers(), workers=1, collate_fn=stall, timeout=0.1)
    with pytest.raises(reader.PackError, match=r"no batch came within 0\.1 seconds"):
        list(loader)
    assert set(multiprocessing.active_children()) <= before


def test_the_generator_gives_the_order(shapes):
    dataset = reader.Dataset(shapes, ["image_id"])
    orders = [
        ids(reader.Loader(dataset, 4, True, generator=torch.Generator().manual_seed(seed)))
        for seed in (1, 1, 2)
    ]
    assert orders[0] == orders[1] != orders[2]


def test_pin_memory_pins_every_tensor_where_there_is_a_gpu(shapes, monkeypatch):
    pinned, gpus = [], []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device", lambda d: contextlib.nullcontext(gpus.append(d)))
    monkeypatch.setattr(
        torch.Tensor, "pin_memory", lambda t: pinned.append(t.clone()) or pinned[-1]
    )
    dataset = reader.Dataset(shapes, ["image", "boxes", "path"])
    (batch,) = reader.Loader(dataset, 20, pin_memory=True, pin_memory_device="cuda:1")
    assert {id(batch["image"]), id(batch["boxes"].values)} == set(map(id, pinned))
    assert gpus == [torch.device("cuda:1")]


def test_the_sampler_attribute(shapes):
    dataset = reader.Dataset(shapes, ["image_id"])
    loader, other = (reader.Loader(dataset, 3, True, rank=1, world_size=2) for _ in range(2))
    loader.sampler.set_epoch(4)
    other.set_epoch(4)
    assert len(loader.sampler) == 10
    assert list(loader.sampler) == ids(loader) == ids(other)
    given = DistributedSampler(dataset, 2, 1)
    assert reader.Loader(dataset, sampler=given).sampler is given
    assert reader.Loader(dataset, batch_sampler=[[0, 1]]).batch_size is None


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"num_workers": 2, "threads": 2}, "pass only one"),
        ({"num_workers": -1}, "num_workers is a whole number"),
        ({"collate_fn": list, "pad": 32}, "leave out collate_fn, or pad"),
        ({"batch_size": None, "device": "meta"}, "leave out batch_size=None, or device"),
        ({"prefetch": 2, "prefetch_factor": 2}, "pass only one"),
        ({"generator": torch.Generator(), "seed": 3}, "pass only one"),
        ({"generator": torch.Generator(), "shuffle": True, "rank": 0, "world_size": 2}, "seed=N"),
        ({"pin_memory_device": "xpu"}, "write device='xpu'"),
        ({"timeout": -1}, "timeout is a number"),
        ({"multiprocessing_context": "thread"}, "multiprocessing_context is a context"),
    ],
)
def test_refusals(shapes, options, advice):
    with pytest.raises(ValueError, match=advice):
        reader.Loader(reader.Dataset(shapes), **options)


@pytest.mark.parametrize("workers", [None, 1])
def test_a_dataset_that_changes_its_length(workers):
    subset = torch.utils.data.Subset(range(20), list(range(6)))
    loader = reader.Loader(subset, 4, workers=workers)
    for count in (6, 13, 3):
        subset.indices = list(range(count))
        expected = [batch.tolist() for batch in DataLoader(subset, 4)]
        assert len(loader) == len(expected)
        assert [batch.tolist() for batch in loader] == expected
