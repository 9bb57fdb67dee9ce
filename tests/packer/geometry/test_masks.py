"""Masks as runs, against pycocotools."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image
from pycocotools import mask as coco_mask

from packer.geometry import masks
from packer.geometry.placement import place
from packer.recipe.keys import ResizeKeys

SIDES = st.integers(1, 12)

RESIZES = st.none() | st.builds(
    ResizeKeys, size=st.tuples(SIDES, SIDES), fit=st.sampled_from(["stretch", "pad", "crop"])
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


@pytest.mark.parametrize(
    ("ring", "box"),
    [
        ([[-10, -10], [70, -10], [70, 50], [-10, 50]], [0, 0, 60, 40]),  # around the picture
        ([[-20, -20], [50, -20], [-20, 50]], [0, 0, 30, 30]),  # over its corner
        ([[-20, 10], [10, -20], [-20, -20]], None),  # past its corner
        # A hook that goes round a corner outside the picture, and comes in at the top.
        ([[-9, 30], [-9, -9], [30, -9], [30, 10], [20, 10], [20, -4], [-4, -4], [-4, 30]],
         [20, 0, 30, 10]),
    ],
)  # fmt: skip
def test_bounds_inside(ring, box):
    assert masks.bounds_inside([np.array(ring, float)], (40, 60)) == box
