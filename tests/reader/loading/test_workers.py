"""`Loader(workers=N)`: the same batches from any number of processes."""

import itertools
import multiprocessing
import os
import pickle
import random
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from servers import web_server
from support import build_coco, labelled, not_on_windows, python, shapes_coco
from working import SIDE, Foreign, drawing, numbered_pack, started_by

import reader
from reader.batches.device import DeviceBackend
from reader.batches.pictures import Layout


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    return numbered_pack(tmp_path_factory.mktemp("numbered"))


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    root = tmp_path_factory.mktemp("uneven")
    return build_coco(root, shapes_coco(root), normalize="imagenet")


def assert_same(batches, expected):
    for batch, twin in zip(batches, expected, strict=True):
        assert list(batch) == list(twin)
        for name, value in twin.items():
            assert type(batch[name]) is type(value)
            if isinstance(value, list):
                assert batch[name] == value
            elif isinstance(value, reader.Ragged):
                torch.testing.assert_close(list(batch[name]), list(value), atol=0, rtol=0)
            else:
                torch.testing.assert_close(batch[name], value, atol=0, rtol=0, check_stride=True)


def draws(loader):
    return torch.cat([batch["draws"] for batch in loader])


def test_draws_follow_from_seed_epoch_and_position(numbered):
    dataset = reader.Dataset(numbered, transform=drawing)
    loaders = [reader.Loader(dataset, size, True, workers=n) for n, size in enumerate([4, 5, 3])]
    epochs = [[draws(loader) for loader in loaders] for _ in range(2)]
    assert all(torch.equal(own, epoch[0]) for epoch in epochs for own in epoch)
    other = draws(reader.Loader(dataset, 4, True, seed=1, workers=0))
    assert len(torch.cat([epochs[0][0], epochs[1][0], other]).unique()) == 3 * 24 * 3
    ranks = [reader.Loader(dataset, 1, True, rank=r, world_size=2, workers=1) for r in (0, 1)]
    assert torch.equal(torch.stack(list(map(draws, ranks)), 1).flatten(0, 1), epochs[0][0])


@pytest.mark.parametrize("workers", [0, 2])
def test_the_callers_generators_are_left_alone(numbered, workers):
    def after(loader):
        random.seed(1), np.random.seed(2), torch.manual_seed(3)
        return torch.stack([drawing({})["draws"] for _ in loader])

    loader = reader.Loader(reader.Dataset(numbered, transform=drawing), 4, workers=workers)
    assert torch.equal(after(loader), after(range(6)))


@pytest.mark.parametrize("order", [{"shuffle": True}, {"sampler": [3, 3, 9, 1] * 4}])
def test_resuming_and_pickling(numbered, order):
    dataset = reader.Dataset(numbered, transform=drawing)
    loader = reader.Loader(dataset, 4, workers=2, **order)
    batches = iter(loader)
    next(batches)
    resumed = reader.Loader(dataset, 4, workers=1, **order)
    resumed.load_state_dict(loader.state_dict())
    assert_same(resumed, batches)
    assert_same(pickle.loads(pickle.dumps(loader)), loader)


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_start_methods(numbered, method):
    dataset = reader.Dataset(numbered, transform=drawing)
    dataset.counter = multiprocessing.get_context(method).Value("i")  # only a start can send it
    with started_by(method):
        assert_same(*(reader.Loader(dataset, 4, True, workers=n) for n in (1, 0)))


def unchanged(sample):
    return sample


@pytest.mark.parametrize("transform", [None, unchanged])
@pytest.mark.parametrize(
    "options", [{}, {"pad": 32, "dtype": torch.bfloat16}, {"pad": 1, "channels_last": True}]
)
def test_batches_equal_those_of_threads(uneven, transform, options):
    dataset = reader.Dataset(uneven, augment=[reader.RandomFlip()], transform=transform)
    expected = list(reader.Loader(dataset, 9, True, **options))
    for workers in (0, 2):
        assert_same(list(reader.Loader(dataset, 9, True, workers=workers, **options)), expected)


def test_triplets_are_seeded_one_by_one(tmp_path):
    def noisy(sample):
        return sample | {"image": sample["image"] + torch.rand(())}

    triplets = reader.TripletDataset(labelled(tmp_path, [0, 1] * 4, transform=noisy))
    whole, single = (list(reader.Loader(triplets, size, workers=0)) for size in (8, 1))
    assert torch.equal(whole[0]["negative"], torch.cat([one["negative"] for one in single]))


@pytest.mark.parametrize("device", ["cpu", "meta", "cuda"])
def test_batches_go_on_to_the_device(uneven, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    loader = reader.Loader(reader.Dataset(uneven), 9, device=device, pad=1, workers=1)
    if device == "cpu":
        loader._backend = DeviceBackend(Layout(pad=1), torch.device("cpu"))
    for batch, twin in zip(loader, reader.Loader(loader.dataset, 9, pad=1), strict=True):
        assert batch["image"].device.type == batch["boxes"].device.type == device
        assert device == "meta" or torch.equal(batch["image"].cpu(), twin["image"])


def corner(sample):
    return sample | {"image": sample["image"][:, :40, :40]}


@pytest.mark.parametrize("workers", [None, 1])
def test_pictures_of_one_size_are_stacked_with_pad(uneven, workers):
    dataset = reader.Dataset(uneven, ["image"], transform=corner)
    (batch,) = reader.Loader(dataset, 20, pad=1, workers=workers)
    assert torch.equal(batch["image"], torch.stack([sample["image"] for sample in dataset]))


def test_foreign_tuples_and_bare_values():
    plain = list(torch.utils.data.DataLoader([(i, str(i)) for i in range(5)], 2))
    ours = reader.Loader([(i, str(i)) for i in range(5)], 2, workers=1)
    assert [(n.tolist(), text) for n, text in ours] == [(n.tolist(), list(t)) for n, t in plain]
    assert [batch.tolist() for batch in reader.Loader(range(3), 2, workers=1)] == [[0, 1], [2]]
    one, other = (reader.Loader(Foreign(), 4, True, workers=n) for n in (0, 3))
    for (pictures, indices, drawn, _), twin in zip(one, other, strict=True):
        assert torch.equal(pictures, indices.int().view(4, 1, 1).expand(4, SIDE, SIDE))
        torch.testing.assert_close([pictures, indices, drawn], twin[:3], atol=0, rtol=0)


def test_workers_outlast_epochs_breaks_and_two_loops():
    loader, plain = (reader.Loader(Foreign(), 2, True, workers=n) for n in (2, 0))

    def loops(own):
        cut = [batch for _ in range(4) for batch in itertools.islice(own, 1)]
        return [*own, *cut, *itertools.chain(*zip(own, own, strict=True))]

    batches = loops(loader)
    torch.testing.assert_close([b[:3] for b in batches], [b[:3] for b in loops(plain)])
    pids = {batch[3][0].item() for batch in batches}
    assert len(pids) == 2
    assert os.getpid() not in pids


def slow_and_wordy(sample):
    time.sleep(0.2)
    return {"n": sample["n"], "text": "x" * 2_000_000}


def test_a_large_reply_to_a_loop_that_was_left_blocks_nothing(numbered):
    dataset = reader.Dataset(numbered, transform=slow_and_wordy)
    loader = reader.Loader(dataset, workers=1, prefetch=1)
    for _ in range(3):
        for batch in loader:
            time.sleep(0.05)  # the next batch is under way
            assert batch["n"].item() == 0
            break


def test_a_pack_at_a_url(numbered, tmp_path):
    with web_server(Path(numbered.path).parent) as server:
        remote = reader.Dataset(f"{server.url}/p", transform=drawing, cache=tmp_path)
        local = reader.Dataset(numbered, transform=drawing)
        assert_same(*(reader.Loader(d, 4, True, workers=n) for d, n in [(remote, 2), (local, 0)]))


def test_a_worker_downloads_after_its_parent_did(numbered, tmp_path):
    with web_server(Path(numbered.path).parent) as server:
        remote = reader.Dataset(f"{server.url}/p", ["n"], cache=tmp_path)
        (batch,) = torch.utils.data.DataLoader(remote, 24, num_workers=1, timeout=120)
    assert batch["n"].tolist() == list(range(24))


@not_on_windows
def test_workers_use_one_thread_after_the_parent_used_many():
    code = """
import cv2, numpy as np, torch, reader
class Blurring:
    def __len__(self): return 2
    def __getitem__(self, index):
        cv2.GaussianBlur(np.zeros((900, 900), np.uint8), (9, 9), 2), torch.ones(10**6).exp()
        return cv2.getNumThreads(), torch.get_num_threads()
torch.set_num_threads(4)
before = Blurring()[0]
print([own.tolist() for own in next(iter(reader.Loader(Blurring(), 2, workers=2)))])
assert Blurring()[0] == before == (8, 4)
"""
    assert python(code).strip() == "[[1, 1], [1, 1]]"


@not_on_windows
def test_without_shared_memory_batches_come_through_the_pipe(uneven, monkeypatch):
    """As on macOS and Windows."""
    monkeypatch.setattr("reader.batches.sharing.sys", type(sys)("sys"))
    monkeypatch.setattr("reader.batches.sharing.sys.platform", "darwin", raising=False)
    dataset, options = reader.Dataset(uneven), {"pad": 1, "channels_last": True}
    with started_by("fork"):
        assert_same(*(reader.Loader(dataset, 9, workers=n, **options) for n in (1, None)))
        stock = torch.utils.data.DataLoader(dataset, 9, num_workers=1, collate_fn=reader.collate)
        assert_same(stock, reader.Loader(dataset, 9))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"workers": -1}, "workers is a whole number"),
        ({"workers": 2, "threads": 2}, "only one"),
        ({"workers": 2, "resident": True}, "leave out workers"),
    ],
)
def test_refusals(numbered, options, words):
    with pytest.raises(ValueError, match=words):
        reader.Loader(reader.Dataset(numbered), **options)
