"""What is written comes back."""

import tempfile

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support import levels_apart, noise

import packer
import reader

SIDES = st.integers(1, 12)

PIXELS = [
    "uint8",
    "int8",
    "uint16",
    "int16",
    "uint32",
    "int32",
    "int64",
    "float16",
    "float32",
    "float64",
]


def round_trip(values, field):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # the views map it
        packer.write(
            [{"x": value} for value in values], folder, fields={"x": field}, shard_size=300
        )
        dataset = reader.Dataset(folder)
        (batch,) = reader.Loader(dataset, len(values), threads=0)
        return [sample["x"] for sample in dataset.pack], [tensor.numpy() for tensor in batch["x"]]


@pytest.mark.parametrize("dtype", PIXELS)
@settings(max_examples=15)
@given(st.data(), st.sampled_from([1, 3, 4]), st.sampled_from(["raw", "zstd"]))
def test_pixels_round_trip(dtype, data, channels, storage):
    shapes = st.tuples(SIDES, SIDES, st.just(channels))
    pictures = data.draw(st.lists(arrays.arrays(dtype, shapes), min_size=1, max_size=4))
    views, tensors = round_trip(
        pictures, {"kind": "image", "storage": storage, "nonfinite": "keep"}
    )
    for picture, view, tensor in zip(pictures, views, tensors, strict=True):
        np.testing.assert_array_equal(view, picture, strict=True)
        np.testing.assert_array_equal(tensor, picture.transpose(2, 0, 1))


@settings(max_examples=30)
@given(
    st.sampled_from(["float16", "float32", "jpeg"]),
    st.sampled_from([1, 3]),
    st.lists(st.tuples(SIDES, SIDES, st.integers(0, 255)), min_size=1, max_size=4),
)
def test_rounding_storages_round_trip(storage, channels, described):
    pictures = [np.full((h, w, channels), value, np.uint8) for h, w, value in described]
    _, tensors = round_trip(pictures, {"kind": "image", "storage": storage, "normalize": "unit"})
    for picture, tensor in zip(pictures, tensors, strict=True):
        error = {"float16": 0.13, "float32": 1e-4, "jpeg": 1.001}[storage]
        assert levels_apart(tensor * 255, picture.transpose(2, 0, 1)) <= error


@settings(max_examples=80)
@given(st.data(), st.sampled_from([*PIXELS, "bool", "uint64"]), st.integers(0, 3))
def test_arrays_round_trip(data, dtype, axes):
    shapes = arrays.array_shapes(min_dims=axes, max_dims=axes, min_side=0, max_side=3)
    values = data.draw(st.lists(arrays.arrays(dtype, shapes), min_size=1, max_size=5))
    for got in round_trip(values, {}):
        for ours, theirs in zip(got, values, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


def test_every_half_converts_as_in_torch(tmp_path):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(256, 256)
    floats = noise(256, 256, dtype=np.uint32).view(np.float32)
    field = {"kind": "image", "nonfinite": "keep", "normalize": {"mean": 0, "std": 1}}
    packer.write([{"h": halves, "f": floats}], tmp_path, fields={"h": field, "f": field})
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        (batch,) = reader.Loader(reader.Dataset(tmp_path), dtype=dtype)
        for name, values in [("h", halves), ("f", floats)]:
            torch.testing.assert_close(
                batch[name][0, 0], torch.tensor(values).to(dtype), rtol=0, atol=0, equal_nan=True
            )
