"""A transform that would normalize twice. test_transform_order.py has torchvision's cases."""

from functools import partial

import pytest
from support import levels_apart

import reader


class Chain:
    def __init__(self, *steps):
        self.steps = steps

    def __call__(self, sample):
        for step in self.steps:
            sample = step(sample)
        return sample


def test_normalize_within_a_users_code(shapes):
    normalize = reader.Normalize(shapes)
    for transform in (Chain(dict, Chain(normalize)), lambda s: normalize(s), partial(normalize)):
        with pytest.raises(reader.PackError, match=r"twice.*normalize=False"):
            reader.Dataset(shapes, transform=transform)[0]
        reader.Dataset(shapes, transform=transform, normalize=False)[0]
    with pytest.raises(ValueError, match=r"normalize twice.*normalize=False"):
        reader.Dataset(shapes, transform=normalize)


def test_normalizing_what_was_denormalized(shapes):
    plain, normalize = reader.Dataset(shapes), reader.Normalize(shapes)
    twice = reader.Dataset(
        shapes, transform=lambda s: normalize({"image": plain.denormalize(s["image"])})
    )
    assert levels_apart(twice[0]["image"], plain[0]["image"]) < 1e-5
