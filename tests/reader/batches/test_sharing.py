"""The buffers in which workers hand over batches: used again, but never while a batch is kept."""

import copy
import gc
import multiprocessing
import os
import sys

import psutil
import pytest
import torch
from bench_common import memory_mb
from torch.utils.data import DataLoader
from working import SIDE, as_views, buffer_of, buffers, drawing, numbered_pack, until

import reader

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shares buffers")


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    return numbered_pack(tmp_path_factory.mktemp("numbered"), 120)


def ours(dataset):
    return reader.Loader(dataset, 4, True, workers=2)


def stock(dataset, **options):
    options = {"collate_fn": reader.collate, "num_workers": 2} | options
    return DataLoader(dataset, 4, True, **options)


def persistent(dataset):
    return stock(dataset, persistent_workers=True)


def assert_whole(values, numbers):
    assert (torch.as_tensor(values).reshape(4, -1) == numbers[:, None]).all()


@pytest.mark.parametrize("transform", [None, drawing])
@pytest.mark.parametrize("make", [ours, stock, persistent])
def test_buffers_are_used_again_but_not_under_a_view(numbered, make, transform):
    loader, kept, used = make(reader.Dataset(numbered, transform=transform)), [], set()
    views = [lambda x: x, lambda x: x[:, 0, 3], lambda x: x.numpy()[..., ::2]]
    for _ in range(3):
        for step, batch in enumerate(loader):
            assert_whole(batch["image"], batch["n"])
            used.add(buffer_of(batch["image"]))
            if step < 3:
                kept.append((views[step](batch["image"]), batch["n"]))
    assert len(used) < 50  # of 90 batches
    del loader, batch
    until(lambda: len(used & buffers().keys()) == len(kept))
    for pair in kept:
        assert_whole(*pair)
    del pair, kept[:]
    assert not used & buffers().keys()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_collate_fn_may_return_views(numbered, method):
    options = {"collate_fn": as_views, "multiprocessing_context": method, "num_workers": 1}
    kept = []
    for step, (rest, row, numbers) in enumerate(stock(reader.Dataset(numbered), **options)):
        assert (rest.shape, row.shape) == ((4, SIDE - 1, SIDE), (4, 1, SIDE))
        assert buffer_of(rest) == buffer_of(row)
        kept += [((rest, row)[step % 2], numbers)] if step % 3 == 0 else []
    for pair in kept:
        assert_whole(*pair)


def test_a_collate_fn_may_copy_repeat_and_send_a_batch(numbered):
    first, side = [], multiprocessing.Queue()

    def collate(samples):
        batch = reader.collate(samples)
        first.append(first[0] if first else batch)
        side.put(batch)
        return copy.deepcopy(batch), copy.copy(batch), first[0]

    options = {"collate_fn": collate, "multiprocessing_context": "fork", "num_workers": 1}
    loader = stock(reader.Dataset(numbered), persistent_workers=True, **options)
    kept = [[*batches, side.get()] for batches in loader][::4]
    for batch in (batch for batches in kept for batch in batches):
        assert_whole(batch["image"], batch["n"])


@pytest.mark.parametrize("real", [False, True])
def test_pinning(numbered, real, monkeypatch):
    if real and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    if not real:  # torch's pinning thread runs, and copies to plain memory
        monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
        monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda: torch.device("cuda"))
        monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 0)
        monkeypatch.setattr(torch.accelerator, "set_device_index", lambda _: None)
        monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor, *_: tensor.clone())
    for batch in list(stock(reader.Dataset(numbered), pin_memory=True)):
        assert_whole(batch["image"], batch["n"])
        assert not any(batch["image"].data_ptr() in span for span in buffers().values())


def test_a_forked_child_keeps_its_batch(numbered):
    loader, (go, say) = ours(reader.Dataset(numbered)), os.pipe()
    batch = next(iter(loader))
    if not (child := os.fork()):
        os.read(go, 1)
        os._exit(int((batch["n"].numpy() != batch["image"].numpy().T).any()))
    del batch
    list(loader)
    os.write(say, b"!")
    assert os.waitpid(child, 0)[1] == 0


def test_kept_batches_hold_no_descriptors_and_memory_comes_back(numbered):
    gc.collect()
    others, before = multiprocessing.active_children(), buffers().keys()
    loader = reader.Loader(reader.Dataset(numbered, transform=drawing), 4, workers=1)
    next(iter(loader))
    (worker,) = (own.pid for own in multiprocessing.active_children() if own not in others)
    processes = psutil.Process(), psutil.Process(worker)
    descriptors = [process.num_fds() for process in processes]
    kept = [*loader, *loader]
    assert len(buffers().keys() - before) >= 60
    assert all(p.num_fds() < count + 8 for p, count in zip(processes, descriptors, strict=True))
    del kept
    readings = [sum(1 for _ in loader) and memory_mb(worker) for _ in range(12)]
    assert len(buffers(worker).keys() - before) < 12
    assert len(buffers().keys() - before) < 12
    assert readings[-1] - readings[1] < 4  # 44 MB went through
