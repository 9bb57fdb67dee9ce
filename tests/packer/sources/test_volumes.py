"""Which files become which cases, and what a recipe for volumes may say."""

import numpy as np
import pytest
from made_volumes import (
    blocks,
    build_volumes,
    directions,
    expected,
    placed,
    values,
    write_case,
)  # fmt: skip

SHAPE = (12, 10, 7)


@pytest.fixture
def root(tmp_path):
    for seed, case in enumerate(["a", "b", "c"]):
        image = values(*SHAPE, seed=seed, dtype=np.int16)
        write_case(tmp_path / "data", case, image, blocks(*SHAPE), placed((1, 2, 3), (5, 6, seed)))
    return tmp_path / "data"


@pytest.mark.parametrize("storage", ["raw", "zstd", "tiles"])
def test_a_case_is_a_sample(root, storage):
    pack = build_volumes(root, storage=storage)
    assert list(pack.fields) == [
        "image", "mask", "image_path", "mask_path", "key", "case",
        "affine", "original_affine", "original_size",
    ]  # fmt: skip
    assert (pack.fields["image"].shape, pack.fields["mask"].shape) == ((7, 10, 12, 1), (7, 10, 12))
    assert not pack.findings
    for case, sample in zip("abc", pack, strict=True):
        assert (sample["case"], sample["image_path"]) == (case, f"images/{case}.nii.gz")
        assert directions(sample) == "SPL"
        assert (sample["image"][..., 0] == expected(root / sample["image_path"], sample)).all()
        assert (sample["mask"] == expected(root / sample["mask_path"], sample, True)).all()
    assert sample["original_size"].tolist() == [7, 10, 12]
    assert (sample["original_affine"] == placed((1, 2, 3), (5, 6, 2))[:, [2, 1, 0, 3]]).all()
