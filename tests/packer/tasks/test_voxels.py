"""What is measured of volumes: their labelled voxels, and the constants of their normalization."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from made_volumes import MASK, blocks, build_volumes, placed, values, write_case
from support import found

import packer
import reader
from packer.output.histogram import Histogram

SHAPE = (12, 10, 7)
FIELDS = MASK | {"image": {"kind": "image"}}


def write_cases(root, dtype, seeds=(0, 1, 2)):
    """(cases, C, D, H, W), as orientation: keep returns them."""
    images = [values(*SHAPE, 2, seed=seed, dtype=dtype) * dtype([1, seed + 2]) for seed in seeds]
    for seed, image in zip(seeds, images, strict=True):
        write_case(root, seed, image, blocks(*SHAPE), placed())
    return np.array([image.T for image in images], np.float64)


def served(root, **keys):
    pack = build_volumes(root, orientation="keep", shard_size=8000, **keys)
    return pack, np.array([sample["image"] for sample in reader.Dataset(root / "out.pack")])


@pytest.mark.parametrize("storage", ["raw", "float16", "float32"])
@pytest.mark.parametrize("percentiles", [None, [2, 95.5]])
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
@pytest.mark.parametrize("over", ["volume", "foreground"])
def test_zscore(tmp_path, over, dtype, percentiles, storage):
    images, axes = write_cases(tmp_path, dtype), (2, 3, 4) if over == "volume" else (0, 2, 3, 4)
    seen = images if over == "volume" else images[:, :, blocks(*SHAPE).T > 0, None, None]
    if percentiles:
        ends = np.percentile(seen, percentiles, axes, keepdims=True)
        images, seen = images.clip(*ends), seen.clip(*ends)
    wanted = (images - seen.mean(axes, keepdims=True)) / seen.std(axes, keepdims=True)
    how = {"zscore": over} | ({"percentiles": percentiles} if percentiles else {})
    _, ours = served(tmp_path, normalize=how, storage=storage)
    np.testing.assert_allclose(ours, wanted, atol=4e-3 if storage == "float16" else 1e-5)


@pytest.mark.parametrize("storage", ["raw", "float32"])
def test_other_normalizations(tmp_path, storage):
    images = write_cases(tmp_path, np.int16)
    low, high = (end(images, (1, 2, 3, 4), keepdims=True) for end in (np.min, np.max))
    mean, std = (of(images, (0, 2, 3, 4), keepdims=True) for of in (np.mean, np.std))
    for how, wanted in [
        ({"window": [-160, 240]}, (images.clip(-160, 240) + 160) / 400),
        ("minmax", (images - low) / (high - low)),
        ("dataset", (images - mean) / std),
    ]:
        np.testing.assert_allclose(
            served(tmp_path, normalize=how, storage=storage)[1], wanted, atol=1e-5
        )


def test_a_flat_volume_beside_a_skipped_one(tmp_path):
    write_case(tmp_path, "a", np.full(SHAPE, np.nan), blocks(*SHAPE), placed())
    write_case(tmp_path, "b", np.full(SHAPE, 0.3), 0 * blocks(*SHAPE), placed())
    (sample,) = build_volumes(tmp_path, normalize={"zscore": "volume"}, on_error="skip")
    assert (sample["image_zscore"] == np.float32([[0.3, 1, -np.inf, np.inf]])).all()
    with pytest.raises(reader.PackError, match="foreground has nothing to measure"):
        build_volumes(tmp_path, normalize={"zscore": "foreground"}, on_error="skip")


def test_like_gives_the_constants_even_without_masks(tmp_path):
    how = {"zscore": "foreground", "percentiles": [1, 99]}
    write_cases(tmp_path / "train", np.int16)
    write_cases(tmp_path / "test", np.int16, [5])
    train = build_volumes(tmp_path / "train", normalize=how)
    for keys in ({}, {"normalize": how}):
        like = tmp_path / "train/out.pack"
        test = build_volumes(tmp_path / "test", {"image": "images"}, like=like, **keys)
        assert test.fields["image"].normalize == train.fields["image"].normalize and not found(test)


def test_a_histogram_of_many_floats_is_small_and_close():
    parts = [np.random.default_rng(n).gamma(2, 10.0**n, 100_000) - 5 for n in range(3)]
    total, whole = sum(map(Histogram.of, parts), Histogram()), np.concatenate(parts)
    ends = np.percentile(whole, [0.5, 99.5])
    clipped = whole.clip(*ends)
    assert len(total.values) <= 8 * 8192
    np.testing.assert_allclose(
        total.zscore([0.5, 99.5]), [clipped.mean(), clipped.std(), *ends], 2e-3
    )


def test_labelled_voxels(tmp_path):
    few, many = blocks(*SHAPE), np.zeros((30, 40, 50), np.uint8)
    few[0], many[5:, :, 10:30] = 255, 3  # every second voxel of `many` would be in even columns
    masks = [few, many, 0 * few]
    packer.write([{"image": m[..., None], "mask": m} for m in masks], tmp_path / "p", fields=FIELDS)
    tables = [pa.ipc.open_file(path).read_all() for path in (tmp_path / "p").glob("shards/*.arrow")]
    (index,) = (table for table in tables if "mask.labelled" in table.column_names)
    all_, some, none = index["mask.labelled"].to_pylist()
    assert all_ == np.flatnonzero(np.isin(few, (1, 2))).tolist() and none == []
    assert (np.flatnonzero(many).searchsorted(some) // 2 == np.arange(10_000)).all()
    assert many.ravel()[some].all() and 0.45 < np.mean(np.mod(some, 2)) < 0.55


def test_write_takes_volumes(tmp_path):
    affine, image, mask = placed((3, 2, 1), degrees=10), values(2, *SHAPE), blocks(*SHAPE)
    sample = {"image": torch.tensor(image), "mask": torch.tensor(mask), "affine": affine, "age": 7}
    packer.write([sample] * 2, tmp_path / "p", fields=FIELDS, shard_size=1)
    back = reader.Dataset(tmp_path / "p")[1]
    for name, value in (sample | {"original_affine": affine, "original_size": SHAPE}).items():
        np.testing.assert_array_equal(np.asarray(back[name]), value)
    for change, problem in [
        ({"mask": mask[1:]}, "sample 1: its volumes differ in size"),
        ({"affine": np.eye(3)}, r"sample 1: affine must be \(4, 4\)"),
        ({"image": image}, r"an array is \(D, H, W, C\)"),
        ({"image": image[0]}, "sample 1: image has 1 channel"),
    ]:
        with pytest.raises(reader.PackError, match=problem):
            packer.write([sample, sample | change], tmp_path / "p", fields=FIELDS)
