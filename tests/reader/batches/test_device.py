"""The device path. Its arithmetic runs on the CPU here; streams and pinning need a GPU."""

import threading

import pytest
import torch
from support import build_coco, build_folder, noise, save, shapes_coco

import reader
from reader.batches.device import DeviceBackend
from reader.batches.pictures import Layout

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=cuda)]
PACKS = [
    {"resize": [24, 32], "normalize": "imagenet"},
    {"normalize": "minmax"},
    {"resize": [24, 32], "normalize": "log1p", "storage": "float16"},
    {"resize": [24, 32]},
]


def assert_same_batches(loader, plain, device, tolerance=1e-5):
    for batch, expected in zip(list(loader), plain, strict=True):
        for name, values in expected.items():
            assert type(batch[name]) is type(values)
            if isinstance(values, list):
                assert batch[name] == values
                continue
            assert batch[name].device.type == device
            for got, value in zip(batch[name], values, strict=True):
                torch.testing.assert_close(got.cpu(), value, atol=tolerance, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("keys", PACKS)
def test_normalizing_on_the_device_equals_the_host(tmp_path, keys, device):
    dataset = reader.Dataset(
        build_coco(tmp_path, shapes_coco(tmp_path), **keys), augment=[reader.RandomFlip()]
    )
    loader = reader.Loader(dataset, 8, shuffle=True, device=device, channels_last=True)
    if device == "cpu":
        loader._backend = DeviceBackend(Layout(channels_last=True), torch.device("cpu"))
    assert_same_batches(loader, reader.Loader(dataset, 8, shuffle=True), device)


@cuda
def test_ragged_pins(shapes):
    assert next(iter(reader.Loader(reader.Dataset(shapes), 4)))["boxes"].pin_memory()[3].is_pinned()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_no_cuda_is_explained(shapes):
    with pytest.raises(reader.PackError, match="no CUDA device"):
        reader.Loader(reader.Dataset(shapes), device="cuda")


AUGMENTS = [
    [],
    [reader.RandomFlip(vertical=0.5)],
    [reader.RandomCrop(9)],
    [reader.RandomResizedCrop(12)],
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("keys", [*PACKS, {"dtype": "uint16", "storage": "zstd"}])
def test_resident_equals_streaming(tmp_path, keys, device):
    pack = build_coco(tmp_path, shapes_coco(tmp_path), shard_size="50kB", **keys)
    for augment in AUGMENTS:
        train, _ = reader.split(reader.Dataset(pack, augment=augment), [0.8, 0.2])
        loader = reader.Loader(train, 6, shuffle=True, device=device, resident=True)
        # A blend that lies halfway between two levels may round either way.
        one_level = 0.02 if "normalize" in keys else 1
        tolerance = one_level if augment == AUGMENTS[-1] else 1e-5
        assert_same_batches(loader, reader.Loader(train, 6, shuffle=True), device, tolerance)


def test_resident_holds_its_own_copy_and_starts_no_thread(tmp_path):
    for i in range(4):
        save(tmp_path / f"data/{i % 2}/{i}.png", noise(5, 5, seed=i))
    triplets = reader.TripletDataset(reader.Dataset(build_folder(tmp_path / "data", tmp_path)), 0)
    (expected,) = reader.Loader(triplets, 4)
    loader, threads = reader.Loader(triplets, 4, resident=True), threading.active_count()
    with open(next(tmp_path.glob("out.pack/shards/*.npy")), "r+b") as file:
        file.write(bytes(200))
    for _ in range(2):
        for batch in loader:
            assert threading.active_count() == threads
            assert torch.equal(batch["negative"], expected["negative"])
            batch["negative"].zero_()


def test_resident_checks_the_fit_first(shapes, monkeypatch):
    monkeypatch.setattr("reader.batches.resident.available_memory", lambda: 100_000)
    with pytest.raises(reader.PackError, match=r"needs .* leave out resident=True"):
        reader.Loader(reader.Dataset(shapes), resident=True)


def to_cuda(sample):
    return {"image": sample["image"].cuda()}


def test_cuda_in_a_worker_points_to_the_loader(shapes):
    loader = torch.utils.data.DataLoader(
        reader.Dataset(shapes, transform=to_cuda), num_workers=1, collate_fn=reader.collate
    )
    with pytest.raises(reader.PackError, match=r"Loader\(dataset, device=.*resident=True"):
        next(iter(loader))
