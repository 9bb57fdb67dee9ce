"""What release 0.2.0 drew, saved and built stays valid. See released_0_2.py."""

import inspect
import json

import numpy as np
import pytest
import released_0_2 as released
import torch
from support import ROOT, assert_builds_nothing, levels_apart

import reader

FOLDER = ROOT / "tests/frozen/462e7d7"
PICTURES = {"image", "low", "high", "a", "b", "anchor", "positive", "negative", "lr", "target"}
STEPS = """CenterCrop CleanInstances ColorJitter CutMix GaussianBlur GaussianNoise MixUp Mosaic
RandAugment RandomAffine RandomApply RandomChoice RandomCrop RandomErasing RandomFlip RandomGamma
RandomGrayscale RandomHorizontalFlip RandomResizedCrop RandomRot90 RandomRotation RandomShortestSize
RandomSolarize RandomVerticalFlip Resize ScaleJitter TrivialAugmentWide Views"""


@pytest.fixture(autouse=True)
def inside(monkeypatch):
    monkeypatch.chdir(FOLDER)


def saved(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def assert_frozen(name, found):
    """Whole numbers are exact, but for pictures, where one value in fifty may be a level off."""
    with np.load("values.npz") as file:
        frozen = {key.split("/")[1]: file[key] for key in file if key.split("/")[0] == name}
    assert found.keys() == frozen.keys(), name
    for key, values in found.items():
        wanted, where = frozen[key], f"{name}: {key}"
        assert (values.dtype, values.shape) == (wanted.dtype, wanted.shape), where
        if key in PICTURES:
            level = 1 if np.ptp(wanted) > 10 else np.ptp(wanted) / 200  # normalized or not
            assert levels_apart(values, wanted) <= level, where
            assert np.mean(~np.isclose(values, wanted, 1e-4, 1e-4)) <= 0.02, where
        elif wanted.dtype.kind == "f":
            np.testing.assert_allclose(values, wanted, 1e-5, 1e-4, err_msg=where)
        else:
            np.testing.assert_array_equal(values, wanted, where)


def test_every_step_is_frozen():
    lists = [steps for named in released.lists().values() for steps in named.values()]
    assert {type(step).__name__ for steps in lists for step in steps} == set(STEPS.split())
    assert all(inspect.isclass(getattr(reader, name)) for name in STEPS.split())


def test_draws():
    for name, dataset in released.drawn().items():
        assert_frozen(name, released.epoch(dataset))


def test_orders():
    assert released.orders() == saved("orders")


def test_the_changelog_rebuilds_its_splits():
    assert released.splits() == saved("splits")


def test_saved_loader_states():
    for name, loader in released.resumable().items():
        loader.load_state_dict(saved("states")[name])
        assert_frozen(f"resumed {name}", released.flattened(loader))


def test_a_saved_batch():
    loader = released.resumable()["coco"]
    loader.set_epoch(1)
    old, new = torch.load("batch.pt"), next(iter(loader))
    assert isinstance(old["batch"]["masks"], reader.Ragged)
    assert old["batch"]["path"] == new["path"]
    for key, values in released.flattened([old["batch"]]).items():
        np.testing.assert_allclose(released.flattened([new])[key], values, atol=1, err_msg=key)
    assert isinstance(reader.collate([old["sample"]] * 2)["image"], reader.Ragged)


@pytest.mark.parametrize(
    ("name", "made"), [("pictures", released.stored_pictures), ("scans", released.stored_volumes)]
)
def test_each_kind_in_each_storage(name, made):
    dataset = reader.Dataset(f"{name}.pack", verify=True)
    assert json.loads((FOLDER / f"{name}.pack/manifest.json").read_text())["format_version"] == 2
    for i in range(2):
        sample = dataset[i]
        for key, wanted in made(i).items():
            found = sample[key]
            if isinstance(found, str | list):
                assert found == wanted
            elif key.startswith(("image", "flow", "depth")):
                pixels = np.moveaxis(found.numpy(), 0, -1).reshape(wanted.shape)
                assert levels_apart(pixels, wanted) <= 4 * (key == "image jpeg"), key
            else:
                np.testing.assert_array_equal(found, wanted, key)


def test_added_columns():
    assert reader.Dataset("scored.pack").column("score").tolist() == [i / 2 for i in range(16)]


@pytest.mark.parametrize("name", released.RECIPES)
def test_an_unchanged_recipe_decodes_nothing(name, tmp_path):
    assert_builds_nothing(FOLDER, name, tmp_path)
