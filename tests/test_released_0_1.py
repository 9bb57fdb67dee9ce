"""What release 0.1 drew, saved and built stays valid. See released_0_1.py."""

import json

import numpy as np
import pytest
import released_0_1 as released
import torch
from support import ROOT, assert_builds_nothing, same_samples

import reader

FOLDER = ROOT / "tests/frozen/a4b7d66"


@pytest.fixture(autouse=True)
def inside(monkeypatch):
    monkeypatch.chdir(FOLDER)


def assert_frozen(found, file):
    with np.load(file) as frozen:
        for name, values in found.items():
            assert values.dtype == frozen[name].dtype, name
            np.testing.assert_array_equal(values, frozen[name], name)
        return set(frozen) - set(found)


def test_orders_splits_and_draws():
    assert not assert_frozen(released.values(), "values.npz")


def test_scaled_crops_to_the_last_tie(tmp_path):
    assert released.crop_digests(tmp_path) == json.loads((FOLDER / "crops.json").read_text())


def test_a_saved_loader_state():
    loader = released.resumable()
    loader.load_state_dict(json.loads((FOLDER / "state.json").read_text()))
    assert not assert_frozen(released.flattened("resumed", loader), "resumed.npz")


def test_a_saved_batch():
    loader = released.resumable()
    loader.set_epoch(1)
    saved = torch.load("batch.pt", weights_only=False)
    assert isinstance(saved["masks"], reader.Ragged)
    for old, new in zip(reader.unbatch(saved), reader.unbatch(next(iter(loader))), strict=True):
        same_samples(old, new)
    assert saved["boxes"].padded()[1].ndim == 2


@pytest.mark.parametrize("name", released.RECIPES)
def test_an_unchanged_recipe_decodes_nothing(name, tmp_path):
    assert_builds_nothing(FOLDER, name, tmp_path)
