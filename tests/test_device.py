"""The device path. Its arithmetic runs on the CPU here; streams and pinning need a GPU."""

import pytest
import torch
from support import build_coco, shapes_coco

import reader
from reader.device import DeviceTarget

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
        loader._maker.target = DeviceTarget(None, True, torch.device("cpu"))
    assert_same_batches(loader, reader.Loader(dataset, 8, shuffle=True), device)


@cuda
def test_ragged_pins(shapes):
    assert next(iter(reader.Loader(reader.Dataset(shapes), 4)))["boxes"].pin_memory()[3].is_pinned()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_no_cuda_is_explained(shapes):
    with pytest.raises(reader.PackError, match="no CUDA device"):
        reader.Loader(reader.Dataset(shapes), device="cuda")
