"""`Loader` against tests/twin.py, which applies the steps one by one, on seeded random lists."""

import random
from typing import NamedTuple

import cv2
import numpy as np
import pytest
import twin
from augmenting import photo, scene, written
from test_released_0_2 import STEPS

import reader

SHAPES = [(41, 53, 3), (49, 37, 2), (35, 47, 0), (43, 43, 3), (39, 59, 1)]
INSTANCES = ["boxes", "keypoints", "labels"]
KINDS = {
    "instances": ["image", "mask", "masks", *INSTANCES],
    "boxes": ["image", "mask", *INSTANCES],
    "classes": ["image", "mask", "label"],
}
FILL = (250, 3, 128)


class Call(NamedTuple):
    """A step that `reader` and `twin` can each make."""

    name: str
    arguments: tuple
    options: dict

    def __repr__(self):
        options = [f"{name}={value!r}" for name, value in self.options.items()]
        return f"{self.name}({', '.join([*map(repr, self.arguments), *options])})"


def call(name, *arguments, **options):
    return Call(name, arguments, options)


def made(library, value):
    if isinstance(value, Call):
        options = {name: made(library, option) for name, option in value.options.items()}
        return getattr(library, value.name)(*made(library, list(value.arguments)), **options)
    return [made(library, one) for one in value] if isinstance(value, list) else value


def size(rng):
    return rng.randint(28, 52), rng.randint(28, 52)


def unblended(rng):
    padding, found = rng.choice([0, 3, (1, 4), (1, 2, 3, 4)]), rng.choice([0, 0.7])
    return [
        call("RandomFlip", 0.4, 0.6),
        call("RandomHorizontalFlip"),
        call("RandomVerticalFlip", 0.7),
        call("RandomRot90", 0.8),
        call("RandomCrop", size(rng), padding=padding, pad_if_needed=True, foreground=found),
        call("CenterCrop", size(rng), pad_if_needed=True, fill=FILL),
        call("RandomErasing", 0.7, value=(9, 99, 199)),
    ]


def resizes(rng):
    return [
        call("RandomResizedCrop", size(rng), *rng.choice([[(0.4, 1)], [(0.9, 1), (1.5, 2)]])),
        call("Resize", *rng.choice([[size(rng)], [33], [40, 50], [None, 55]])),
        call("RandomShortestSize", [29, 36, 45], rng.choice([None, 56])),
        call("ScaleJitter", size(rng), (0.8, 1.5)),
    ]


def turns(rng):
    shear, window = rng.choice([(0, 0, 0, 0), (-15, 5, -5, 20)]), rng.choice([None, size(rng)])
    return [
        call("RandomRotation", 180, fill=FILL),
        call("RandomAffine", rng.choice([0, 40]), (0.1, 0.2), (0.8, 1.25), shear, size=window),
    ]


def colours(rng):
    return [
        call("ColorJitter", *(rng.choice([0, most]) for most in (0.3, 0.4, 0.5)), 0.1),
        call("ColorJitter", 0.3, 0.3),
        call("RandomGrayscale", 0.5),
        call("RandomGamma"),
        call("GaussianNoise", 0.02, 0.03),
    ]


def blurs(rng):
    return [call("GaussianBlur", rng.choice([(3, 3), (7, 5)]))]


def steep(rng):
    """These would magnify an earlier rounding, or leave the range of 8 bits."""
    return [
        call("RandomSolarize", 140),
        call("GaussianNoise", -0.1, 0.2, False),
        call("RandomErasing", 0.8, value="random"),
    ]


def policies(rng):
    return [
        call("TrivialAugmentWide", rng.choice([31, 8]), fill=FILL),
        call("RandAugment", 1, rng.randint(0, 30)),
    ]


def some(rng, groups, most, extra=()):
    """Up to `most` steps, of which some are left to chance."""

    def one():
        return rng.choice([*extra, *(step for group in groups for step in group(rng))])

    steps = []
    while (room := most - len(steps)) > 0 and rng.random() < 0.85:
        steps += rng.choice([
            [one()],
            [one()],
            [call("RandomApply", [one() for _ in range(min(room, 2))], 0.6)],
            [call("RandomChoice", [one(), one(), one()], rng.choice([None, (3, 1, 2)]))],
        ])  # fmt: skip
    return steps


def joins(rng, kind):
    """The steps that suit a kind of pack."""
    mosaic = call("Mosaic", (rng.randint(20, 30), rng.randint(20, 30)), rng.choice([0.6, 1]))
    return [] if kind == "classes" else [mosaic, call("CleanInstances", 2.5, rng.choice([0, 0.55]))]


def mixed(rng, *names):
    mixes = [call(name, rng.choice([0.4, 1, 3])) for name in names]
    mix = rng.choice([*mixes, call("RandomChoice", mixes), call("RandomApply", mixes[:1])])
    return [call("RandomCrop", size(rng), pad_if_needed=True), mix]


# Each of these gives a kind of pack, a list of steps, and the fields to leave out.


def without_rounding(rng):
    kind = rng.choice(list(KINDS))
    extra = [*joins(rng, kind), call("RandomSolarize", 140)]
    mix = mixed(rng, "CutMix") if kind == "classes" else []
    return kind, some(rng, [unblended], 4, extra) + mix + some(rng, [unblended], 2, extra), []


def with_one_rounding(rng):
    kind = rng.choice(list(KINDS))
    group = rng.choice([resizes, resizes, turns, policies, policies, steep, colours, blurs])
    before, after = (some(rng, [unblended], 2, joins(rng, kind)) for _ in range(2))
    return kind, [*before, rng.choice(group(rng)), *after], []


def with_one_colour_pass(rng):
    return "classes", some(rng, [unblended], 1) + some(rng, [colours], 4), []


def with_mix_up(rng):
    kind = rng.choice(list(KINDS))
    mix = mixed(rng, "MixUp", *["CutMix"] * (kind == "classes"))
    before, after = (some(rng, [unblended], 2, joins(rng, kind)) for _ in range(2))
    return kind, before + mix + after, ["mask"]


def with_views(rng):
    views = {
        name: [*some(rng, [unblended], 2), rng.choice(group(rng))]
        for name, group in [("a", resizes), ("b", colours)]
    }
    steps = [*some(rng, [unblended], 1), call("Views", **views), *some(rng, [unblended], 1)]
    return "classes", steps, ["mask"]


def with_many_roundings(rng):
    """A box that is fitted to a mask would be as inexact as the mask's edge, so none is."""
    kind = rng.choice(list(KINDS))
    groups, extra = [unblended, resizes, resizes, colours, blurs], joins(rng, kind)
    if kind == "instances":
        return kind, some(rng, groups, 5, extra[:1]), []
    mix = mixed(rng, "CutMix") if kind == "classes" else []
    before, after = (some(rng, [*groups, turns, turns], most, extra) for most in (3, 2))
    return kind, before + mix + after, []


def with_a_policy_of_three(rng):
    return "boxes", [call("RandAugment", 3, rng.randint(3, 12), fill=FILL)], []


# The number of lists, and by how many levels a pixel may be off. The twin does not round, so a
# rounding alone is half a level. None is for lists in which folding skips a blur or a rounding.
FAMILIES = {
    without_rounding: (60, 0),
    with_one_rounding: (150, 1),
    with_one_colour_pass: (15, 1),
    with_mix_up: (25, 1),
    with_views: (10, 1),
    with_many_roundings: (80, None),
    with_a_policy_of_three: (10, None),
}


@pytest.fixture(scope="module")
def packs(tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("twin"), {}
    for kind, names in KINDS.items():
        every = [
            scene(i, *shape) | {"image": photo(*shape[:2], i), "label": i}
            for i, shape in enumerate(SHAPES)
        ]
        stored = [{name: sample[name] for name in names} for sample in every]
        sides = {"keypoints": {"kind": "keypoints", "flip_pairs": [[0, 1]]}}
        found[kind] = stored, written(folder, stored, sides if "keypoints" in names else {})
    return found


def assert_image(found, sample, levels):
    """Each of the twin's resamplings blurs once more. A shift by a pixel gives about 14 levels."""
    found, wanted = found.permute(1, 2, 0).numpy(), sample.image.clip(0, 255)
    assert (found.dtype, found.shape) == (np.uint8, wanted.shape)
    if levels is None:
        assert np.median(abs(found - wanted)) <= 4
    else:
        assert abs(found - wanted)[~sample.seams].max() <= levels


def assert_mask(found, wanted, sample, levels):
    """Each of the twin's resamplings moves an edge by up to half a pixel, which may be enlarged."""
    assert found.shape == wanted.shape
    if levels is None:
        low, high = (f(np.uint8(wanted), np.ones((5, 5))) for f in (cv2.erode, cv2.dilate))
        assert np.mean((found < low) | (found > high)) <= 0.01
    else:
        np.testing.assert_array_equal(found[~sample.ties], wanted[~sample.ties])


def assert_annotations(found, sample, levels):
    found, instances = (
        {name: np.asarray(values) for name, values in found.items()},
        sample.instances,
    )
    if "mask" in found:
        assert_mask(found["mask"], sample.mask, sample, levels)
    if "label" in found:
        label = found["label"]
        shares = label if label.ndim else np.eye(len(SHAPES))[label]
        np.testing.assert_allclose(shares, sample.shares, atol=1e-6)
        return
    assert found["labels"].tolist() == [one.label for one in instances]
    for n, one in enumerate(instances):
        np.testing.assert_allclose(found["keypoints"][n], one.keypoints, atol=1e-4)
        tied = False
        if one.mask is not None:
            assert_mask(found["masks"][n], one.mask, sample, levels)
            tied = levels is not None and (found["masks"][n] != one.mask).any()
        np.testing.assert_allclose(found["boxes"][n], one.box, atol=1e-4 + tied)


def compare(packs, family, seed):
    kind, steps, left_out = family(random.Random(seed))
    print(f"seed {seed}, {kind}: {steps}")
    (stored, pack), levels, sampled = packs[kind], FAMILIES[family][1], seed % 3 == 0
    fields = [name for name in KINDS[kind] if name not in left_out]
    dataset = reader.Dataset(pack, fields, made(reader, steps))
    sampler, stored = (range(len(pack))[::-1], stored[::-1]) if sampled else (None, stored)
    (batch,) = reader.Loader(dataset, len(pack), sampler=sampler, seed=seed, threads=0)
    for view in ["a", "b"] if family is with_views else ["image"]:
        samples = twin.augmented(stored, made(twin, steps), seed, sampled, view)
        for found, sample in zip(reader.unbatch(batch), samples, strict=True):
            assert_image(found[view], sample, levels)
            assert_annotations(found, sample, levels)


@pytest.mark.parametrize("family", FAMILIES)
def test_lists(packs, family):
    for seed in range(FAMILIES[family][0]):
        compare(packs, family, seed)


def test_the_lists_have_every_step():
    lists = [make(random.Random(n)) for make, (count, _) in FAMILIES.items() for n in range(count)]
    assert [name for name in STEPS.split() if str(lists).count(f"{name}(") < 10] == []
