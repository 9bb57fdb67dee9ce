"""Middlebury's .flo, against OpenCV."""

import struct

import cv2
import numpy as np
import pytest
from made_files import packed

from packer import formats
from packer.errors import Unreadable
from packer.formats.interface import DecodeRequest
from reader import PackError


def check(path):
    data, expected = path.read_bytes(), cv2.readOpticalFlow(str(path))
    header = formats.probe(data, 10**6)
    assert (*header.size, header.channels, header.dtype) == (*expected.shape, "float32")
    assert np.array_equal(formats.decode(data, DecodeRequest(), print)(0), expected)


def test_what_opencv_writes(data):
    flow = np.random.default_rng(0).normal(size=(5, 7, 2)).astype(np.float32)
    cv2.writeOpticalFlow(str(data / "a.flo"), flow)
    check(data / "a.flo")


@pytest.mark.parametrize(
    ("sides", "count"), [((7, 5), 69), ((7, 5), 71), ((-7, -5), 70), ((0, 5), 0)]
)
def test_sides_must_fit_the_bytes(sides, count):
    with pytest.raises(Unreadable, match=r"damaged|no pixels"):
        formats.probe(b"PIEH" + struct.pack("<ii", *sides) + bytes(4 * count), 10**6)


def test_sintel_depth(data):
    depth = np.random.default_rng(0).uniform(1, 9, (5, 7)).astype("<f4")
    (data / "a.dpt").write_bytes(struct.pack("<fii", 202021.25, 7, 5) + depth.tobytes())
    stored = packed(data, fields={"image": {"kind": "depth"}})[0]["image"]
    assert np.array_equal(stored[..., 0], depth)
    with pytest.raises(PackError, match="half a flow"):
        packed(data, fields={"image": {"kind": "flow"}})


def test_real_flow(corpus):
    paths = list(corpus.glob("dense/*/*.flo"))
    assert len(paths) >= 3
    for path in paths:
        check(path)
