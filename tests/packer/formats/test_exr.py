"""EXR files made here."""

import sys

import numpy as np
import OpenEXR
import pytest
from made_files import packed
from make_example_data import write_exr

import reader


def test_exr_window(data):
    header = {
        "dataWindow": (np.int32([-1, 2]), np.int32([1, 3])),
        "displayWindow": (np.int32([0, 0]), np.int32([3, 3])),
    }
    OpenEXR.File(header, {"Y": np.float16([[1, 2, 3], [4, 5, 6]])}).write(str(data / "a.exr"))
    assert packed(data)[0]["image"][..., 0].tolist() == [
        [0] * 4,
        [0] * 4,
        [2, 3, 0, 0],
        [5, 6, 0, 0],
    ]


def test_nan_does_not_spread(data):
    pixels = np.ones((8, 8, 3))
    pixels[3, 3] = np.nan
    write_exr(data / "a.exr", pixels)
    with pytest.raises(reader.PackError, match=r"a\.exr: 3 values.*nonfinite"):
        packed(data)
    assert (packed(data, nonfinite=1, resize=[3, 3])[0]["image"] == 1).all()


def test_a_missing_extra_gives_its_command(data, monkeypatch):
    write_exr(data / "a.exr", np.ones((2, 2, 3)))
    monkeypatch.delitem(sys.modules, "packer.formats.exr", raising=False)
    monkeypatch.setitem(sys.modules, "OpenEXR", None)
    with pytest.raises(reader.PackError, match=r'a\.exr: .*pip install "\.\[exr\]"'):
        packed(data, on_error="skip")
