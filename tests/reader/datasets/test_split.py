"""Dividing a dataset."""

import pytest
from support import labelled

import reader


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
