"""`shuffle="shards"`: each rank takes its own shards."""

import json
from collections import Counter

import numpy as np
import pytest
from servers import web_server
from support import noise

import packer
import reader

COUNT = 401


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    """About 20 shards."""
    samples = [{"image": noise(32, 32, 1, seed=i), "id": i} for i in range(COUNT)]
    path = tmp_path_factory.mktemp("shards") / "p"
    packer.write(samples, path, fields={"image": {"kind": "image"}}, shard_size=20_000)
    return path


def ranks(datasets, batch_size=5, **options):
    return [
        reader.Loader(own, batch_size, "shards", rank=rank, world_size=len(datasets), **options)
        for rank, own in enumerate(datasets)
    ]


def steps(loader):
    return [batch["id"].tolist() for batch in loader]


def flat(lists):
    return [item for own in lists for item in own]


@pytest.mark.parametrize("cache_size", ["1GB", "150kB"])
def test_four_machines_fetch_the_pack_about_once(pack, tmp_path, cache_size):
    with web_server(pack.parent) as server:
        url = f"{server.url}/p"
        loaders = ranks(
            [reader.Dataset(url, cache=tmp_path / str(r), cache_size=cache_size) for r in range(4)]
        )
        taken = [steps(loader) for loader in loaders]
    sent = sum((pack.parent / path[1:]).stat().st_size for path in server.paths if "shards" in path)
    assert 1 <= sent / sum(file.stat().st_size for file in (pack / "shards").iterdir()) <= 1.2
    assert [len(own) for own in taken] == [len(loader) for loader in loaders] == [21] * 4
    seen = Counter(flat(flat(taken)))
    assert (len(seen), seen.total()) == (COUNT, COUNT + 3)  # three ranks repeat one at the end


@pytest.mark.parametrize("kind", ["whole", "selection", "mixture"])
@pytest.mark.parametrize(("world", "batch_size"), [(1, 7), (3, 4), (4, 150)])
def test_each_sample_once_in_a_new_order(pack, kind, world, batch_size):
    dataset, wanted = reader.Dataset(pack), list(range(COUNT))
    if kind != "whole":
        wanted = np.random.default_rng(0).integers(0, COUNT, 200).tolist()
        halves = [dataset.select(wanted[:70]), dataset.select(wanted[70:])]
        dataset = dataset.select(wanted) if kind == "selection" else reader.Mixture(halves)
    loaders = ranks([dataset] * world, batch_size, even=False)
    first, second = ([flat(steps(loader)) for loader in loaders] for _ in range(2))
    assert sorted(flat(first)) == sorted(flat(second)) == sorted(wanted)
    assert first[0] != second[0] and (world == 1 or set(first[0]) != set(second[0]))
    assert np.mean(np.abs(np.diff(first[0])) == 1) < 0.2
    assert sum(len({i // 20 for i in own}) for own in first) <= 21 + world - 1


@pytest.mark.parametrize(("world", "batch_size"), [(4, 5), (2, 10), (3, 2)])
def test_resuming(pack, world, batch_size):
    dataset = reader.Dataset(pack)
    whole = [steps(loader) for loader in ranks([dataset] * 4, even=False)]
    (loader, *_) = ranks([dataset] * 4, even=False)
    for _ in zip(range(6), loader, strict=False):
        state = json.loads(json.dumps(loader.state_dict()))
    resumed = ranks([dataset] * world, batch_size, even=False)
    for loader in resumed:
        loader.load_state_dict(state)
        assert loader.state_dict() == state
    rest = [steps(loader) for loader in resumed]
    assert sorted(flat(flat(rest))) == sorted(flat(flat(own[6:] for own in whole)))
    assert world != 4 or rest == [own[6:] for own in whole]
    fresh = ranks([dataset] * world, batch_size, even=False)[0]
    fresh.set_epoch(1)
    assert steps(resumed[0]) == steps(fresh)


def test_it_needs_to_know_the_shards():
    with pytest.raises(TypeError, match=r'shuffle="shards" takes a reader\.Dataset'):
        reader.Loader([{"id": 0}], shuffle="shards")


def test_each_rank_has_its_share_of_a_weighted_mixture(pack, tmp_path):
    samples = [{"image": noise(32, 32, 1, seed=i), "id": 1000 + i} for i in range(COUNT)]
    packer.write(samples, tmp_path / "q", fields={"image": {"kind": "image"}}, shard_size=20_000)
    parts = [reader.Dataset(pack), reader.Dataset(tmp_path / "q")]
    loaders = ranks([reader.Mixture(parts, [1, 3], length=300)] * 4)
    for _ in range(3):
        taken = [flat(steps(loader)) for loader in loaders]
        assert len(set(flat(taken))) == 300
        assert sum(len({i // 20 for i in own}) for own in taken) <= 42 + 3
        assert all(0.6 < np.mean(np.array(own) >= 1000) < 0.9 for own in taken)
