"""Datasets and loaders pickle, within one release. Batches load in every later one too."""

import copy
import inspect
import pickle

import pytest
import released_0_1 as released
import torch
from support import ROOT, python, same_samples

import reader


@pytest.fixture(autouse=True)
def inside(monkeypatch):
    monkeypatch.chdir(ROOT / "tests/frozen/a4b7d66")


def again(value):
    return pickle.loads(pickle.dumps(value))


def test_datasets():
    for name, dataset in released.datasets().items():
        same_samples(released.epoch(name, dataset), released.epoch(name, again(dataset)))


class Indexed(reader.Dataset):
    def __init__(self, pack):
        super().__init__(pack)
        self._base, self._random, self._images = 1, 2, 3


def test_a_subclass_keeps_its_attributes():
    twin = again(Indexed("classes.pack"))
    assert (twin._base, twin._random, twin._images) == (1, 2, 3)


def test_the_source_of_public_names_is_found():
    for name in reader.__all__:
        assert f" {name}(" in inspect.getsource(getattr(reader, name))


def test_everything_else():
    dataset = reader.Dataset("classes.pack")
    others = [dataset.pack, reader.ToTVTensors(dataset), reader.PackError("x"), reader.collate]
    assert [type(again(value)) for value in others] == [type(value) for value in others]
    for sampler in (
        reader.ClassBalancedSampler(dataset, 2, 2),
        reader.AspectRatioSampler(dataset, 3),
    ):
        assert list(again(sampler)) == list(sampler)


@pytest.mark.parametrize("resident", [False, True])
def test_a_loader_goes_on_where_it_was(resident):
    dataset = reader.Dataset("coco.pack", augment=released.steps()["crop"])
    loader = reader.Loader(dataset, 3, True, seed=2, dtype=torch.float16, resident=resident)
    list(loader)
    same_samples(*(released.flattened("", own) for own in (again(loader), loader)))


def test_a_sample_keeps_what_is_ragged():
    sample = reader.Dataset("coco.pack")[1]
    for twin in again(sample), copy.deepcopy(sample), copy.copy(sample):
        same_samples(twin, sample)
        assert isinstance(reader.collate([twin, twin])["image"], reader.Ragged)


@pytest.mark.parametrize("imports", ["reader, torch", "torch, reader"])
def test_torch_load_takes_a_batch_with_its_defaults(imports, tmp_path):
    dataset = reader.Dataset("coco.pack")
    torch.save([next(iter(reader.Loader(dataset, 4))), dataset[3]], tmp_path / "saved.pt")
    code = f"""
import sys, {imports}
batch, sample = torch.load(sys.argv[1])
print(batch["boxes"].padded()[1].sum(1).tolist(), torch.equal(batch["masks"][3], sample["masks"]))
"""
    assert python(code, tmp_path / "saved.pt").strip() == "[0, 1, 2, 3] True"
