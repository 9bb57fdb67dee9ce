"""A state that is loaded into another loader gives the rest of its epoch, or is refused."""

import itertools
import json

import numpy as np
import pytest
import torch
from support import labelled
from torch.utils.data import (
    BatchSampler,
    DistributedSampler,
    RandomSampler,
    Subset,
    WeightedRandomSampler,
)

import reader


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return labelled(tmp_path_factory.mktemp("numbers"), range(96))


def numbers(batches):
    return [n for batch in batches for n in batch["image"].flatten().tolist()]


def stopped(loader, steps):
    seen = numbers(itertools.islice(loader, steps))
    return seen, json.loads(json.dumps(loader.state_dict()))


def distributed(dataset, ranks, batch_size, rank=0, **options):
    sampler = DistributedSampler(dataset, ranks, rank, **options)
    return reader.Loader(dataset, batch_size, sampler=sampler)


def test_a_distributed_sampler(dataset):
    (_, state), (seen, other) = (stopped(distributed(dataset, 2, 8, r), 3) for r in (0, 1))
    assert state == other
    resumed = distributed(dataset, 2, 5, rank=1)
    resumed.load_state_dict(state)
    assert seen + numbers(resumed) == list(DistributedSampler(dataset, 2, 1))
    with pytest.raises(reader.PackError, match="ranks 2, and the loader has 4"):
        distributed(dataset, 4, 4).load_state_dict(state)
    for options in ({"seed": 1}, {"shuffle": False}):
        with pytest.raises(reader.PackError, match="saved with sampler"):
            distributed(dataset, 2, 8, **options).load_state_dict(state)


def test_between_epochs_the_ranks_may_change(dataset):
    first, second = distributed(dataset, 2, 8), distributed(dataset, 4, 4)
    second.load_state_dict(stopped(first, 6)[1])
    expected = DistributedSampler(dataset, 4, 0)
    expected.set_epoch(1)
    assert numbers(second) == list(expected)


def test_a_samplers_state_from_the_first_release(dataset):
    state = {"epoch": 0, "position": 24, "seed": 0, "samples": 96, "shuffle": "sampler"}
    loader = distributed(dataset, 2, 8)
    with pytest.warns(UserWarning, match="how many ranks"):
        loader.load_state_dict(state)
    assert numbers(loader) == list(DistributedSampler(dataset, 2, 0))[24:]
    with pytest.raises(reader.PackError, match="gives only 24"):
        distributed(dataset, 4, 4).load_state_dict(state)


@pytest.mark.parametrize("threads", [0, 2])
def test_uneven_ranks_have_one_state(dataset, threads):
    options = {"world_size": 5, "even": False, "threads": threads}
    loaders = [reader.Loader(dataset, 19, True, rank=r, **options) for r in range(5)]
    seen, states = zip(*(stopped(loader, 1) for loader in loaders), strict=True)
    assert all(state == states[0] for state in states)
    resumed = reader.Loader(dataset, 8, True)
    resumed.load_state_dict(states[4])
    assert sorted(itertools.chain(*seen, numbers(resumed))) == list(range(96))


@pytest.mark.parametrize("size", [5, 8, 40])
def test_another_batch_size_repeats_nothing(dataset, size):
    order = list(range(95, -1, -1))
    seen, state = stopped(reader.Loader(dataset, 8, sampler=order), 3)
    for resumed in (
        reader.Loader(dataset, size, sampler=order),
        reader.Loader(dataset, batch_sampler=BatchSampler(order, size, False)),
    ):
        resumed.load_state_dict(state)
        more, later = stopped(resumed, 1)
        resumed.load_state_dict(later)
        assert seen + more + numbers(resumed) == order


def test_a_sampler_must_repeat_its_order(dataset):
    def loader(seed):
        sampler = RandomSampler(dataset, generator=torch.Generator().manual_seed(seed))
        return reader.Loader(dataset, 8, sampler=sampler)

    (seen, state), same, other = stopped(loader(0), 3), loader(0), loader(1)
    same.load_state_dict(state)
    assert sorted(seen + numbers(same)) == list(range(96))
    other.load_state_dict(state)
    with pytest.raises(reader.PackError, match="another order"):
        numbers(other)
    weighted = reader.Loader(dataset, 8, sampler=WeightedRandomSampler([1] * 96, 96))
    weighted.load_state_dict(stopped(weighted, 3)[1])
    assert len(numbers(weighted)) == 72


def test_other_data_of_the_same_length(dataset, tmp_path):
    for first, second in [
        reader.split(dataset, [48, 48]),
        (dataset, labelled(tmp_path, [0] * 96)),
    ]:
        state = stopped(reader.Loader(first, 8, True), 2)[1]
        with pytest.raises(reader.PackError, match="another pack"):
            reader.Loader(second, 8, True).load_state_dict(state)


def test_a_subset_that_differs_in_one_sample(dataset):
    rows = [*range(96)] * 4
    state = stopped(reader.Loader(dataset.select(rows), 8, True), 2)[1]
    reader.Loader(Subset(dataset, rows), 8, True).load_state_dict(state)
    with pytest.raises(reader.PackError, match="another subset"):
        reader.Loader(dataset.select([0, 0, *rows[2:]]), 8, True).load_state_dict(state)


def test_equal_seeds_give_one_order(dataset):
    seeds = 1, 1.0, torch.tensor(1), torch.tensor([1.0]), np.float32(1)
    assert len({(*numbers(reader.Loader(dataset, 8, True, seed=seed)),) for seed in seeds}) == 1
    with pytest.raises(TypeError, match="seed is a whole number"):
        reader.Loader(dataset, seed=None)


@pytest.mark.parametrize("seed", [7.5, "run"])
def test_a_seed_that_is_no_whole_number(dataset, seed):
    seen, state = stopped(reader.Loader(dataset, 8, True, seed=seed), 3)
    resumed = reader.Loader(dataset, 8, True)
    resumed.load_state_dict(state)
    assert sorted(seen + numbers(resumed)) == list(range(96))
