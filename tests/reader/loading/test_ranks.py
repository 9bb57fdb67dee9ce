"""Many ranks, resuming, and the block shuffle."""

import json
import tracemalloc

import numpy as np
import pytest
from servers import torchrun
from support import noise, not_on_windows

import packer
import reader
from reader.kernels.draws import key_of
from reader.loading.orders import BlockOrder, Dealing, Order, ShardOrder


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """1,003 samples of 40 kB in 50 classes, sorted by class."""
    path = tmp_path_factory.mktemp("numbered")
    samples = [
        {"image": noise(200, 200, seed=i), "label": i * 50 // 1003, "n": i} for i in range(1003)
    ]
    packer.write(samples, path, fields={"image": {"kind": "image"}}, shard_size="4MB")
    return path


def ranks(dataset, world_size, batch_size, **options):
    return [
        reader.Loader(dataset, batch_size, rank=r, world_size=world_size, threads=1, **options)
        for r in range(world_size)
    ]


def numbers(loader):
    return [batch["n"].tolist() for batch in loader]


@pytest.mark.parametrize("shuffle", [False, True, "block"])
@pytest.mark.parametrize(("world_size", "batch_size"), [(4, 25), (3, 64), (5, 300)])
def test_ranks_share_an_epoch(numbered, shuffle, world_size, batch_size):
    dataset, whole = reader.Dataset(numbered, ["n"]), world_size * batch_size
    for options, count in [
        ({"even": False}, 1003),
        ({}, 1003 + max(world_size - 1003 % whole, 0) * bool(shuffle)),
        ({"drop_last": True}, 1003 // whole * whole),
    ]:
        loaders = ranks(dataset, world_size, batch_size, shuffle=shuffle, **options)
        steps = [numbers(loader) for loader in loaders]
        assert [len(own) for own in steps] == [len(loader) for loader in loaders]
        assert "even" in options or len({len(own) for own in steps}) == 1
        seen = [n for own in steps for batch in own for n in batch]
        assert (len(seen), len(set(seen))) == (count, min(count, 1003))


@pytest.mark.parametrize("sampler", [None, range(1003)])
def test_state_counts_what_was_consumed(numbered, sampler):
    dataset = reader.Dataset(numbered, ["n"])
    first, second = (
        reader.Loader(dataset, 100, not sampler, seed=seed, sampler=sampler, prefetch=5)
        for seed in (1, 2)
    )
    expected = [numbers(first), numbers(first)]
    first.set_epoch(0)
    states = [first.state_dict()] + [json.loads(json.dumps(first.state_dict())) for _ in first]
    for done, state in enumerate(states[:-1]):
        second.load_state_dict(state)
        second.set_epoch(0)
        assert (numbers(second), numbers(second)) == (expected[0][done:], expected[1])
    second.load_state_dict(states[-1])
    assert numbers(second) == expected[1]
    with pytest.raises(reader.PackError, match="saved with shuffle"):
        reader.Loader(dataset).load_state_dict(states[3])


def test_blocks_mix_classes_like_a_full_shuffle(numbered):
    dataset = reader.Dataset(numbered, ["label"])
    mixed = [
        np.mean([len(b["label"].unique()) for b in reader.Loader(dataset, 16, how)])
        for how in (True, "block")
    ]
    assert mixed[1] > 0.9 * mixed[0]


def test_a_rank_reads_runs_of_neighbours():
    order = BlockOrder(100_000, 64, 150_000, key_of(0))
    positions = np.arange(order.window)
    rows = np.sort(order(positions[positions % 64 < 16]))
    assert len(rows) / (1 + (np.diff(rows) > 1).sum()) >= 6


def test_orders_take_no_memory_per_sample():
    starts = np.arange(0, 10**10 + 1, 10**7)
    tracemalloc.start()
    for order in (
        Order(10**10, 1, key_of(0)),
        BlockOrder(10**10, 512, 3000, key_of(0)),
        ShardOrder(starts, None, Dealing(7, 4, 128), key_of(0)),
    ):
        assert len(set(order(np.arange(9 * 10**9, 9 * 10**9 + 512)).tolist())) == 512
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6


def mapped_kilobytes(path):
    total, inside = 0, False
    with open("/proc/self/smaps") as lines:
        for line in lines:
            inside = str(path) in line if "-" in line.split()[0] else inside
            total += int(line.split()[1]) if inside and line.startswith("Rss:") else 0
    return total


@not_on_windows
def test_block_shuffle_lets_go_of_pages(numbered):
    held = {}
    for how in ("block", True):
        before, loader = (
            mapped_kilobytes(numbered),
            reader.Loader(reader.Dataset(numbered), 1, how, threads=0),
        )
        held[how] = [mapped_kilobytes(numbered) - before for i, _ in enumerate(loader) if i == 990][
            -1
        ]
    assert held["block"] < 0.5 * held[True]


TRAINING = """
import json, sys, torch, torch.distributed as dist, reader
pack, folder, batch_size, stop = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 1))
dataset = reader.Dataset(pack, augment=[reader.RandomCrop(8)])
loaders = {how: reader.Loader(dataset, batch_size, how) for how in (True, "block")}
seen = {}
for how, loader in loaders.items():
    if not stop:
        loader.load_state_dict(torch.load(f"{folder}/{how}.pt"))
    seen[str(how)] = steps = []
    for batch in loader:
        model(batch["image"].flatten(1).float()).sum().backward()
        steps.append(list(zip(batch["n"].tolist(), batch["image"].flatten(1).sum(1).tolist())))
        if len(steps) == stop:
            break
    if stop and dist.get_rank() == 0:
        torch.save(loader.state_dict(), f"{folder}/{how}.pt")
for sample in dataset.pack:
    sample["image"].max()
dist.barrier()
import psutil
maps = [m for m in psutil.Process().memory_maps() if m.path.startswith(pack)]
seen["share"] = sum(m.pss for m in maps) / sum(m.rss for m in maps)
dist.barrier()
json.dump(seen, open(f"{folder}/{dist.get_world_size()}-{dist.get_rank()}.json", "w"))
dist.destroy_process_group()
"""


@not_on_windows
def test_stop_on_four_ranks_and_go_on_with_two(numbered, tmp_path):
    (tmp_path / "train.py").write_text(TRAINING)
    results = {}
    for count, batch_size, stop in [(4, 8, 11), (2, 16, 0)]:
        torchrun(tmp_path / "train.py", count, numbered, tmp_path, batch_size, stop)
        results[count] = [
            json.loads((tmp_path / f"{count}-{rank}.json").read_text()) for rank in range(count)
        ]
        assert all(own["share"] < 1.1 / count for own in results[count])
    dataset = reader.Dataset(numbered, augment=[reader.RandomCrop(8)])
    for how in (True, "block"):
        alone = [
            [[s["n"].item(), s["image"].sum().item()] for s in reader.unbatch(b)]
            for b in reader.Loader(dataset, 32, how)
        ]
        together = [
            [pair for own in step for pair in own]
            for run in results.values()
            for step in zip(*(r[str(how)] for r in run), strict=True)
        ]
        assert together == alone


@pytest.mark.parametrize("batch_size", [1, 2, 3])
def test_without_shuffle_each_sample_counts_once(batch_size):
    for size in range(1, 30):
        loaders = ranks([{"n": n} for n in range(size)], 4, batch_size)
        steps = [numbers(loader) for loader in loaders]
        assert sorted(n for rank in steps for batch in rank for n in batch) == list(range(size))
        assert [*map(len, steps)] == [*map(len, loaders)]
        assert max(len(batch) for rank in steps for batch in rank) <= batch_size
        if size >= 4 and batch_size > 1:
            assert len({*map(len, steps)}) == 1


def test_resuming_before_a_last_step_that_borrows():
    dataset = [{"n": n} for n in range(17)]
    whole = [numbers(loader) for loader in ranks(dataset, 4, 2)]
    for taken in (1, 2):
        for loader, steps in zip(ranks(dataset, 4, 2), whole, strict=True):
            list(zip(range(taken), loader, strict=False))
            loader.load_state_dict(loader.state_dict())
            assert numbers(loader) == steps[taken:]
