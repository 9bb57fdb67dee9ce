"""A wrong argument's message names the cause."""

import warnings

import numpy as np
import pytest
import torch
from support import build_folder, labelled, noise, save
from torch.utils.data import ConcatDataset, Subset

import reader

SR = reader.SuperResolutionDataset


@pytest.mark.parametrize(
    ("index", "words"),
    [
        (slice(3, 6), r"not slice\(3, 6, None\).*Subset"),
        ([1, 2], "Subset"),
        (np.ones(20, bool), "Subset"),
        (torch.arange(3), "Subset"),
        (1.0, "one whole number, not 1.0"),
        ("image", r"column\('image'\)"),
    ],
)
def test_indices(shapes, index, words):
    dataset = reader.Dataset(shapes)
    for own in (shapes, dataset, reader.split(dataset, [0.5, 0.5])[0], SR(dataset, 2, 8)):
        with pytest.raises(TypeError, match=words):
            own[index]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: SR(d, scale=[2, 3, 4]), r"scale is one number or a range.*\[2, 3, 4\]"),
        (lambda d: SR(d, scale="x4"), "scale is"),
        (lambda d: SR(d, scale=(4, 2)), "scale is"),
        (lambda d: SR(d, 2, lr_size=4.5), "lr_size"),
        (lambda d: SR(d, 2, 8, queries=2.5), "queries is a whole number"),
        (lambda d: SR(d, 2, 8, repeat=0), "repeat is a whole number"),
        (lambda d: SR(d, 2, 8, transform=[len]), "transform must be callable"),
        (lambda d: reader.Loader(d, 2.0), "batch_size is a whole number"),
        (lambda d: reader.Loader(d, "8"), "batch_size is a whole number"),
        (lambda d: reader.Loader(d, threads="4"), "threads is"),
        (lambda d: reader.Loader(d, rank="0", world_size=2), "rank is"),
        (lambda d: reader.Loader(d, seed=torch.Generator()), "seed is"),
        (lambda d: reader.Loader(d, device=True + 0.5), "device is"),
        (lambda d: reader.Loader(iter(d)), "a length and indices"),
        (lambda d: list(reader.Loader(d, batch_sampler=[0, 1])), "use sampler="),
        (lambda d: list(reader.Loader(Subset(d, np.ones(20, bool)))), "not a mask"),
        (lambda d: reader.split(d, "80/20"), "fractions is a list"),
        (lambda d: reader.split(d.pack.path, [0.5, 0.5]), "split takes a dataset"),
        (lambda d: reader.split(d, [1], seed=np.random.default_rng()), "seed is"),
        (lambda d: reader.split(d, [1], by=["path"]), "has no field"),
        (lambda d: reader.ClassBalancedSampler(d, 2.5, 2), "classes is"),
        (lambda d: reader.AspectRatioSampler(d, "8"), "batch_size is"),
        (lambda d: reader.Dataset(d), "path or URL"),
        (lambda d: reader.Dataset(d.pack, reader.RandomFlip()), "augment="),
        (lambda d: reader.Normalize([0.5]), "Normalize takes a pack"),
        (lambda d: reader.Normalize(d)(d[0]["image"]), "whole sample"),
        (lambda d: d.denormalize(d[0]), "takes a tensor"),
        (lambda d: d.denormalize(d[0]["image"].permute(1, 2, 0)), r"\(\.\.\., 3, H, W\)"),
    ],
)
def test_arguments(shapes, call, words):
    with pytest.raises((TypeError, ValueError, reader.PackError), match=words):
        call(reader.Dataset(shapes))


def test_a_split_whose_parts_would_share_pictures(tmp_path):
    dataset = labelled(tmp_path, [0, 0, 1, 1])
    with pytest.raises(reader.PackError, match="split the Dataset first"):
        reader.split(reader.TripletDataset(dataset), [0.5, 0.5])


def test_joined_packs_whose_labels_disagree(tmp_path):
    def pack(name, classes):
        for i, own in enumerate(classes):
            save(tmp_path / name / f"data/{own}/a.png", noise(4, 4, seed=i))
        return reader.Dataset(build_folder(tmp_path / name / "data", tmp_path / name))

    pets, farm = pack("pets", ["cat", "dog"]), pack("farm", ["dog", "ox"])
    with pytest.raises(reader.PackError, match=r"label 0 is 'dog' in .*farm.*but 'cat'"):
        reader.Loader(ConcatDataset([pets, farm]))
    with warnings.catch_warnings(action="error"):
        reader.Loader(ConcatDataset([pets, pack("more", ["cat", "dog", "ox"])]))
