"""A `Loader` over torch's `ConcatDataset`."""

import pytest
import torch
from support import build_coco, same_samples, shapes_coco
from torch.utils.data import ConcatDataset, Subset

import reader
from reader.batches.device import DeviceBackend
from reader.batches.pictures import Layout

STEPS = [reader.RandomResizedCrop(24), reader.RandomFlip()]


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    root = tmp_path_factory.mktemp("other")
    return build_coco(root, shapes_coco(root, 9), normalize="minmax", storage="zstd")


def samples(loader):
    return [sample for batch in loader for sample in reader.unbatch(batch)]


@pytest.mark.parametrize("transform", [None, dict])
@pytest.mark.parametrize("steps", [[], STEPS], ids=["plain", "cropped"])
def test_each_sample_is_what_its_own_dataset_gives_there(shapes, other, steps, transform):
    fields = list(shapes.fields)
    parts = [reader.Dataset(shapes, fields, steps), reader.Dataset(other, fields, steps, transform)]
    joined = ConcatDataset([parts[0], ConcatDataset([Subset(parts[1], range(8, -1, -1))])])
    order = [(7 * i) % 29 for i in range(29)]
    options = {"seed": 3, "dtype": torch.float16, "channels_last": True}
    found = samples(reader.Loader(joined, 6, sampler=order, **options))
    alone = [
        samples(reader.Loader(parts[0], 6, sampler=[min(i, 19) for i in order], **options)),
        samples(reader.Loader(parts[1], 6, sampler=[min(28 - i, 8) for i in order], **options)),
    ]
    for position, index in enumerate(order):
        same_samples(found[position], alone[index >= 20][position])
        assert found[position]["image"].dtype == torch.float16


def test_it_is_written_once_into_reused_memory(shapes, other, monkeypatch):
    monkeypatch.setattr("reader.loading.batching.stack", None)
    joined = ConcatDataset([reader.Dataset(p, augment=STEPS) for p in (shapes, other)])
    (batch,) = reader.Loader(joined, 29, True, channels_last=True)
    assert batch["image"].is_contiguous(memory_format=torch.channels_last)
    (reseeded,) = reader.Loader(joined, 29, True, seed=1)
    assert not torch.equal(batch["image"], reseeded["image"])


@pytest.mark.parametrize("steps", [[], STEPS], ids=["plain", "cropped"])
def test_on_a_device(shapes, other, steps):
    joined = ConcatDataset([reader.Dataset(p, ["image"], steps) for p in (shapes, other)])
    host, device = (reader.Loader(joined, 8, True) for _ in range(2))
    device._backend = DeviceBackend(Layout(), torch.device("cpu"))
    for ours, theirs in zip(samples(host), samples(device), strict=True):
        torch.testing.assert_close(ours["image"], theirs["image"])


def test_parts_that_differ_in_dtype_are_stacked_as_torch_would(shapes):
    joined = ConcatDataset([reader.Dataset(shapes, normalize=own) for own in (True, False)])
    (batch,) = reader.Loader(joined, 40)
    assert torch.equal(batch["image"], torch.stack([joined[i]["image"] for i in range(40)]))
