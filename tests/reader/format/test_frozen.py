"""Packs of every released format version still open, whole. Never build these again.

In version 1, picture i of each is the 4x6 gray `ramp(i)`, or that ramp as stated below.
"""

import numpy as np
import pytest
from support import ROOT, levels_apart

import reader
from packer.commands.look.inspection import verify
from reader.store.pack import store_of

FROZEN = ROOT / "tests/frozen"


def ramp(i):
    return np.arange(24).reshape(1, 4, 6) * 5 + 20 * i


@pytest.mark.parametrize("path", sorted(FROZEN.glob("*/*.pack")), ids=lambda path: path.name)
def test_every_file_is_whole(path):
    assert verify(store_of(path))["ok"]


def test_coco():
    dataset = reader.Dataset(FROZEN / "v1/coco.pack")
    empty, sample = dataset
    assert levels_apart(sample["image"], (ramp(1) / 255 - 0.5) / 0.25) < 1e-5
    assert (sample["boxes"].tolist(), sample["keypoints"].tolist()) == (
        [[1, 1, 4, 3]],
        [[[2, 2, 2]]],
    )
    assert np.array_equal(sample["masks"][0], np.pad(np.ones((2, 3)), [(1, 1), (1, 2)]))
    assert (sample["captions"], sample["path"], sample["image_id"]) == (["é"], "1.png", 11)
    assert (dataset.classes[int(sample["labels"])], empty["masks"].shape) == ("cat", (0, 4, 6))


def test_triplets():
    (sample,) = reader.Dataset(FROZEN / "v1/triplets.pack")
    assert np.array_equal(
        [sample[role] for role in ("anchor", "positive", "negative")], [ramp(1), ramp(1), ramp(0)]
    )


def test_every_storage_and_normalization():
    for i, sample in enumerate(reader.Dataset(FROZEN / "v1/storages.pack")):
        assert np.array_equal(sample["zstd"], ramp(i) - 1000)
        assert np.array_equal(sample["mask"], ramp(i)[0])
        assert levels_apart(sample["jpeg"], ramp(i)) <= 2
        assert levels_apart(sample["half"], ramp(0) / 115) < 1e-3
        assert levels_apart(sample["single"], np.log1p(ramp(i))) < 1e-5
        assert levels_apart(sample["window"], (ramp(i) / 100).clip(0, 1)) < 1e-6
        assert (sample["flat"].tolist(), sample["flag"], sample["half_min"]) == (
            [[i]] * (i + 1),
            i,
            20 * i,
        )
    assert i == 1


def test_volumes():
    voxels = np.arange(480).reshape(1, 3, 4, 40)
    dataset = reader.Dataset(FROZEN / "v2/volumes.pack")
    (sample,), labelled = dataset, np.arange(470, 480)
    assert levels_apart(sample["scan"], (voxels - voxels.mean()) / voxels.std()) < 1e-5
    assert levels_apart(sample["ct"], (voxels.clip(470) - labelled.mean()) / labelled.std()) < 1e-5
    assert np.array_equal(sample["mask"], voxels[0] >= 470)
    assert (sample["affine"].numpy() @ [1, 2, 4, 1]).tolist() == [8, 18, 32, 1]
    assert dataset.augmented(reader.RandomCrop((1, 1, 1), foreground=1))[0]["mask"].item() == 1


def test_flow_depth_and_tiles():
    (sample,), pixels = reader.Dataset(FROZEN / "v2/dense.pack"), np.arange(260).reshape(1, 2, 130)
    assert np.array_equal(sample["image"], pixels % 256)
    assert np.array_equal(sample["depth"], pixels * 100)
    flow = np.where(pixels, np.concatenate([pixels, -pixels]) / 4, np.nan)
    assert np.array_equal(sample["flow"], flow, equal_nan=True)


def test_disparity():
    dataset = reader.Dataset(FROZEN / "v3/disparity.pack")
    (sample,) = dataset
    assert np.array_equal([sample["left"], sample["right"]], [ramp(0), ramp(1)])
    assert np.array_equal(sample["disparity"], ramp(0) / 4)
    wide = dataset.augmented(reader.Resize((4, 12)))[0]
    assert np.array_equal(wide["disparity"], ramp(0).repeat(2, axis=2) / 2)


def test_compact():
    """A block spans at most 115 levels in 15 steps, so a value is within 4 levels."""
    path = FROZEN / "v3/compact.pack"
    for i, (sample, plain) in enumerate(zip(reader.Dataset(path), reader.Pack(path), strict=True)):
        assert levels_apart(sample["gray"], ramp(i)) <= 4
        assert levels_apart(sample["rgb"], [*ramp(i), *255 - ramp(i), *0 * ramp(i) + i]) <= 4
        assert np.array_equal(sample["rgb"].permute(1, 2, 0), plain["rgb"])
        assert np.array_equal(sample["mask"], ramp(i)[0])
    assert i == 1
