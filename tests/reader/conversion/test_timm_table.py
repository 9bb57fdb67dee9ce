"""Each entry of timm's table against timm."""

import random

import numpy as np
import pytest
import torch
from augmenting import assert_within
from converting import assert_drawn_alike, levels, ours, theirs
from PIL import Image
from support import STD, build_folder
from timm.data import auto_augment, create_transform, transforms
from timm.data.random_erasing import RandomErasing
from torchvision.transforms import Compose

import reader
from reader.conversion import Unconvertible

LEVEL = 1 / 255 / STD.min()
BLURS = {"GaussianBlur", "GaussianBlurRand"}


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)
    np.random.seed(0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"interpolation": "bicubic", "crop_pct": 0.95},
        {"crop_mode": "squash"},
        {"crop_mode": "border", "crop_pct": 1.0, "interpolation": "bicubic"},
        {"input_size": (3, 20, 36)},
        {"crop_border_pixels": 3},
        {"is_training": True, "no_aug": True},
        {"mean": (0.5,) * 3, "std": (0.5,) * 3},
        {"normalize": False},
    ],
)
def test_evaluation(one_photo, options):
    pipeline = create_transform(**{"input_size": 24} | options)
    tolerance = 1.01 * LEVEL if options.get("normalize", True) else 1
    assert_within(ours(one_photo, pipeline, 1), theirs(pipeline, 1), tolerance)


def test_evaluation_on_real_photos(corpus, tmp_path):
    root = corpus / "coco/tiny_coco"
    pack = build_folder(root, tmp_path, {"pattern": "val2017/*.jpg"}, channels="rgb")
    pipeline = create_transform(224, interpolation="bicubic", crop_pct=0.95)
    assert len(pack) == 50
    for sample in reader.Dataset(pack, augment=pipeline):
        expected = pipeline(Image.open(root / sample["path"]).convert("RGB"))
        assert_within(*(levels(x).T * STD * 255 for x in (sample["image"], expected)), 2.001)


@pytest.mark.parametrize(
    "step",
    [
        transforms.CenterCropOrPad((45, 31), padding_mode="reflect"),
        transforms.CenterCropOrPad(59, fill=(1, 2, 3)),
        transforms.ToTensor(),
    ],
)
def test_steps_with_fixed_parameters(one_photo, step):
    assert_within(ours(one_photo, step, 1), theirs(step, 1), 0)


@pytest.mark.parametrize("name", sorted(auto_augment.NAME_TO_OP.keys() - BLURS))
@pytest.mark.parametrize(("magnitude", "resample"), [(3, Image.BILINEAR), (14, Image.BICUBIC)])
def test_each_operation(one_photo, name, magnitude, resample):
    """Some go either way by chance, so each result must be one of timm's, and the reverse."""
    given = {"translate_const": 11, "img_mean": (124, 116, 104), "interpolation": resample}
    op = auto_augment.AugmentOp(name, 1, magnitude, given | {"magnitude_max": 13})
    got, expected = np.array(ours(one_photo, op, 12)), np.array(theirs(op, 12))
    apart = np.abs(got[:, None] - expected).max(axis=(2, 3, 4))
    assert max(apart.min(axis=0).max(), apart.min(axis=1).max()) <= 2


@pytest.mark.parametrize("spread", [2, float("inf")])
def test_the_noise_of_a_magnitude(one_photo, spread):
    op = auto_augment.AugmentOp("Brightness", 0.8, 3, {"magnitude_std": spread})
    assert_drawn_alike(one_photo, op)


def test_a_move_chooses_its_interpolation(one_photo):
    op = auto_augment.AugmentOp("Rotate", 1, 5, {"img_mean": (0, 0, 0)})
    got = np.unique(ours(one_photo, op, 40), axis=0)
    expected = np.unique(theirs(op, 40), axis=0)
    assert len(got) == len(expected) == 4
    assert np.abs(got[:, None] - expected).max(axis=(2, 3, 4)).min(axis=0).max() <= 2


def test_a_policy_takes_one_pair_in_its_order(one_photo):
    pairs = [("Invert", 1, 0), ("Solarize", 0.5, 4)], [("SolarizeAdd", 0.5, 5), ("Posterize", 1, 6)]
    policy = auto_augment.AutoAugment([[auto_augment.AugmentOp(*op) for op in p] for p in pairs])
    results = ours(one_photo, policy, 60), theirs(policy, 60)
    got, expected = (np.unique(images, axis=0) for images in results)
    assert len(expected) == 4
    assert_within(got, expected, 0)


def test_weighted_operations_are_not_drawn_twice(one_photo):
    weights = {"Invert": 20, "Posterize": 1, "Brightness": 3}
    assert_drawn_alike(one_photo, auto_augment.rand_augment_transform("rand-m3-p1", None, weights))


@pytest.mark.parametrize(
    "options",
    [
        {"interpolation": "random", "color_jitter_prob": 0.8, "grayscale_prob": 0.2},
        {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic"},
        {"auto_augment": "rand-m7-n3-p0.8-mstd101", "vflip": 0.5},
        {"auto_augment": "original-mstd0.5", "scale": (0.9, 1)},
        {"auto_augment": "v0r", "scale": (0.9, 1)},
        {"train_crop_mode": "rkrc", "scale": (1, 2), "color_jitter": None},
        {"train_crop_mode": "rkrr", "color_jitter": None},
    ],
)
def test_training(one_photo, options):
    assert_drawn_alike(one_photo, create_transform(32, True, normalize=False, **options))


def test_the_sizes_of_a_random_resize(one_photo):
    chances = {"random_scale_prob": 0.7, "random_aspect_prob": 0.4, "longest": 0.3}
    ranges = {"random_scale_range": (0.5, 0.8), "random_aspect_range": (1.5, 3)}
    assert_drawn_alike(one_photo, transforms.ResizeKeepRatio((30, 20), **chances, **ranges))


@pytest.mark.parametrize(
    ("mode", "counts"), [("const", (1, 1)), ("pixel", (1, 3)), ("rand", (1, 2)), ("", (4, 4))]
)
def test_erasing(one_photo, mode, counts):
    erasing = RandomErasing(0.8, 0.2, 0.5, 0.5, None, mode, *counts, device="cpu")
    pipeline = Compose([create_transform(32, crop_pct=1.25), erasing])
    assert_drawn_alike(one_photo, pipeline, slack=0.01)


def test_deit(one_photo):
    options = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
    pipeline = create_transform(32, True, interpolation="bicubic", **options)
    assert reader.Dataset(one_photo, augment=pipeline)[0]["image"].dtype == torch.float32
    assert_drawn_alike(one_photo, pipeline, slack=1.5 * LEVEL)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"auto_augment": "augmix-m5"}, "AugMixAugment has no equal"),
        ({"auto_augment": "3a"}, "AugmentOp has the operation GaussianBlurRand"),
        ({"interpolation": "lanczos"}, "RandomResizedCropAndInterpolation .*interpolation"),
    ],
)
def test_refusals(one_photo, options, words):
    with pytest.raises(Unconvertible, match=words):
        reader.Dataset(one_photo, augment=create_transform(32, True, **options))
