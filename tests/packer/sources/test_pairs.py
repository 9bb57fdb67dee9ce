"""The pairs source."""

import numpy as np
import pytest
from numbered import firsts, pictures
from support import build_pairs

import reader


def test_a_missing_partner_never_shifts_pairs(tmp_path):
    data = pictures(tmp_path, "x/1.png", "x/2.png", "x/3.png", "y/1.jpg", "y/3.jpg")
    members = {"x": "x", "y": "y"}
    with pytest.raises(reader.PackError, match=r"x/2\.png: x 2 has no y"):
        build_pairs(data, tmp_path, members)
    with pytest.raises(reader.PackError, match="equally many"):
        build_pairs(data, tmp_path, members, "sorted", on_error="skip")
    pack = build_pairs(data, tmp_path, members, on_error="skip")
    assert (firsts(pack, "x"), firsts(pack, "y"), pack.column("y_path")) == (
        [0, 2],
        [3, 4],
        ["y/1.jpg", "y/3.jpg"],
    )


@pytest.mark.parametrize("storage", ["raw", "float32"])
def test_one_range_for_a_pair(tmp_path, storage):
    np.save(tmp_path / "a_low.npy", np.float32([[0, 50]]))
    np.save(tmp_path / "a_full.npy", np.float32([[10, 30]]))
    members, normalize = {"low": "*_low.npy", "full": "*_full.npy"}, {"minmax": {"from": "full"}}
    sample = reader.Dataset(
        build_pairs(tmp_path, tmp_path, members, normalize=normalize, storage=storage)
    )[0]
    assert (sample["low"].ravel().tolist(), sample["full"].ravel().tolist()) == ([-0.5, 2], [0, 1])
    assert (sample["low_min"], sample["low_max"]) == (10, 30)
