"""The order of calls on the CUDA path, with fakes that switch devices as torch's source does."""

import threading
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from augmenting import photo, written
from torch.utils._python_dispatch import TorchDispatchMode

import reader
from reader.batches import resident, transfer
from reader.batches.memory import Memory


class FakeCuda(threading.local):
    """A thread's current device and stream. `calls` is shared, and so are `contexts`."""

    def __init__(self, calls, contexts):
        self.calls, self.contexts, self.index, self.current = calls, contexts, 0, "training"

    def Stream(self, *_, **__):
        return self

    def synchronize(self):
        self.calls.append(("wait", "side"))

    def wait_stream(self, stream):
        self.calls.append(("side waits for", stream))

    def current_stream(self, _):
        return self.current

    @contextmanager
    def device(self, _):
        before, self.index = self.index, 1
        self.contexts.add(1)
        yield
        self.index = before  # _maybe_exchange_device, which makes no context

    @contextmanager
    def stream(self, _):
        before, self.index, self.current = (self.index, self.current), 1, "side"
        yield
        self.index, self.current = before
        self.contexts.add(self.index)  # set_stream, which does


class OnGpuOne(str):
    """A device that our code takes for CUDA, and torch for the CPU."""

    type = "cuda"


@pytest.fixture
def cuda(monkeypatch):
    cuda, to = FakeCuda([], set()), transfer.Transfer.tensor

    def copying(backend, array):
        cuda.calls.append(("copy", cuda.current))  # which waits for all work on that stream
        return to(backend, array)

    for name in ("Stream", "device", "stream", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, lambda *a, n=name, **k: getattr(cuda, n)(*a, **k))
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda _, s: cuda.calls.append(("use", s)))
    monkeypatch.setattr(transfer, "PinnedMemory", Memory)
    monkeypatch.setattr(transfer.Transfer, "tensor", copying)
    monkeypatch.setattr(resident.ResidentBackend, "_check_fit", lambda *_: None)
    monkeypatch.setattr("reader.loading.loader.checked_device", lambda _: OnGpuOne("cpu"))
    return cuda


@pytest.mark.parametrize("options", [{}, {"threads": 0}, {"workers": 1}, {"resident": True}])
def test_only_the_own_gpu_and_the_side_stream_are_used(shapes, options, cuda):
    dataset = reader.Dataset(shapes, ["image", "image_id"])
    (batch,) = reader.Loader(dataset, 20, **options)
    assert batch["image_id"].tolist() == list(range(100, 120))
    assert cuda.contexts == {1}
    assert (cuda.index, cuda.current) == (0, "training")
    assert list(dict.fromkeys(cuda.calls)) == [
        ("copy", "side"),
        ("wait", "side"),
        ("use", "training"),
    ]


def test_a_resident_transform_waits_and_hands_over_all_its_tensors(shapes, cuda):
    def nesting(sample):
        return {"views": {"both": [sample["image"], sample["image"] * 2]}}

    dataset = reader.Dataset(shapes, ["image"], transform=nesting).select([0, 1, 2])
    next(iter(reader.Loader(dataset, 3, resident=True)))
    assert cuda.calls[0] == ("side waits for", "training")
    assert cuda.calls.count(("use", "training")) == 6


class NoFloat64(TorchDispatchMode):
    """Makes torch's meta device as strict as Apple's GPUs."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        assert not (getattr(result, "is_meta", False) and result.dtype == torch.float64), function
        return result


@pytest.mark.parametrize("resident", [False, True])
def test_a_device_with_no_float64(tmp_path, resident):
    sample = {"image": photo(), "wide": photo() / 2, "numbers": np.float64([1, 2])}
    steps = [reader.RandomCrop(48, pad_if_needed=True), reader.RandomRotation(9)]
    dataset = reader.Dataset(written(tmp_path, [sample] * 2), augment=steps)
    with NoFloat64():
        (batch,) = reader.Loader(dataset, 2, device="meta", resident=resident, threads=0)
    assert (batch["numbers"].dtype, batch["wide"].dtype) == (torch.float32, torch.float32)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_graph_is_captured_beside_a_running_loader(shapes):
    batches = iter(reader.Loader(reader.Dataset(shapes, ["image"]), 2, device="cuda"))
    static, graph = next(batches)["image"].clone(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        doubled = static * 2
    for batch in batches:
        static.copy_(batch["image"])
        graph.replay()
        assert torch.equal(doubled, batch["image"] * 2)
