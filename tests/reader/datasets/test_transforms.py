"""A transform that would normalize twice. tests/ecosystem has the cases with torchvision."""

import warnings
from functools import partial

import pytest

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
        with pytest.warns(UserWarning, match="normalize twice.*normalize=False"):
            reader.Dataset(shapes, transform=transform)
        with pytest.warns(UserWarning, match="normalize twice"):
            reader.SuperResolutionDataset(reader.Dataset(shapes), 2, 8, transform=transform)
        with warnings.catch_warnings(action="error"):
            reader.Dataset(shapes, transform=transform, normalize=False)


def test_normalizing_what_was_denormalized(shapes):
    plain, normalize = reader.Dataset(shapes), reader.Normalize(shapes)
    with warnings.catch_warnings(action="error"):
        reader.Dataset(
            shapes, transform=lambda s: normalize({"image": plain.denormalize(s["image"])})
        )
