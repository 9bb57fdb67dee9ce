"""Seeded property tests."""

import tempfile

import fuzz
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image
from pycocotools import mask as coco_mask
from support import levels_apart, noise

import packer
import reader
from packer import masks
from packer.placement import place
from packer.recipe import Resize
from reader.draws import permute
from reader.geometry import Warp, move_boxes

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
    with tempfile.TemporaryDirectory() as folder:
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


RESIZES = st.none() | st.builds(
    Resize, size=st.tuples(SIDES, SIDES), fit=st.sampled_from(["stretch", "pad", "crop"])
)


def expanded(runs, size):
    return np.repeat(np.arange(len(runs)) % 2, runs).reshape(size)


@settings(max_examples=300)
@given(arrays.arrays(bool, st.tuples(st.integers(1, 3), SIDES, SIDES), fill=st.nothing()), RESIZES)
def test_rle_against_pycocotools_and_pillow(dense, resize):
    texts = [coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"] for mask in dense]
    placement = place(dense.shape[1:], resize)
    for mask, runs in zip(
        dense, masks.runs_of([masks.Rle(c) for c in masks.counts_of(texts)], placement), strict=True
    ):
        (top, left), (height, width) = placement.corner, placement.size
        scaled = Image.fromarray(mask).resize(placement.scaled[::-1], Image.NEAREST)
        assert np.array_equal(
            expanded(runs, placement.size), scaled.crop((left, top, left + width, top + height))
        )


@settings(max_examples=200)
@given(
    st.lists(
        arrays.arrays(
            float,
            st.tuples(st.integers(3, 7), st.just(2)),
            elements=st.floats(-40, 400),
            fill=st.nothing(),
        ),
        min_size=1,
        max_size=3,
    ),
    st.integers(1, 300),
    st.integers(1, 300),
)
def test_polygons_against_pycocotools(rings, height, width):
    theirs = coco_mask.decode(
        coco_mask.merge(coco_mask.frPyObjects([r.ravel().tolist() for r in rings], height, width))
    )
    for runs in masks.runs_of([masks.Polygons(rings)] * 2, place((height, width), None)):
        assert np.array_equal(expanded(runs, (height, width)), theirs)


@settings(max_examples=200)
@given(st.data())
def test_joined_warps_equal_steps_on_a_grid(data):
    grid = np.arange(144).reshape(12, 12)
    warp, plain = Warp.identity(np.array([[12, 12]])), grid
    for _ in range(3):
        size = np.array([data.draw(st.integers(1, side)) for side in plain.shape])
        corner = np.array([data.draw(st.integers(0, slack)) for slack in plain.shape - size])
        flip = np.array([data.draw(st.booleans()) for _ in range(2)])
        warp = warp.crop(corner, size, size)
        warp = warp._replace(flip=warp.flip ^ flip)
        plain = np.flip(
            plain[corner[0] :, corner[1] :][: size[0], : size[1]], tuple(np.flatnonzero(flip))
        )
    y, x = np.divmod(grid.ravel(), 12)
    boxes, kept = move_boxes(np.column_stack([x, y, x + 1, y + 1]), *warp.affine(), warp.size)
    assert np.flatnonzero(kept).tolist() == sorted(plain.ravel())
    assert plain[boxes[kept, 1].astype(int), boxes[kept, 0].astype(int)].tolist() == sorted(
        plain.ravel()
    )


@given(st.integers(1, 20_000), st.integers(0, 2**64 - 1))
def test_a_shuffle_is_a_permutation(size, key):
    assert np.array_equal(np.sort(permute(np.arange(size), size, np.uint64(key))), np.arange(size))


def test_a_shuffle_is_even():
    firsts = [permute(np.arange(2), 10, np.uint64(key)) @ [10, 1] for key in range(18_000)]
    counts = np.unique(firsts, return_counts=True)[1]
    assert (len(counts), counts.min() > 140, counts.max() < 260) == (90, True, True)


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_a_short_fuzz(target, tmp_path):
    outcomes = fuzz.run(target, 150, 0, tmp_path)
    assert outcomes["refused"] > 0
    assert outcomes["accepted"] > 0
