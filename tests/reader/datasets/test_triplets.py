"""Triplets and class-balanced batches."""

import gc
import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from support import labelled, same_samples
from torch.utils.data import DataLoader

import reader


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
