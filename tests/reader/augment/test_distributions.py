"""What the steps draw, against NumPy's draws from the formulas."""

import numpy as np
import pytest
from augmenting import (
    affine_draws,
    assert_distributed_alike,
    assert_share,
    batch_of,
    box_around,
    images_of,
    photo,
    rows_of,
    written,
)

import reader

COUNT = 2000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    """A pixel's red is its row plus 1, and its green is its column plus 1."""
    y, x = np.mgrid[1:21, 1:31].astype(np.uint8)
    return written(tmp_path_factory.mktemp("places"), [np.stack([y, x, 0 * x + 200], -1)])


@pytest.mark.parametrize(
    ("step", "tops", "lefts"),
    [
        (reader.RandomCrop((16, 20)), (0, 4), (0, 10)),
        (reader.RandomCrop((20, 30), padding=(1, 2, 3, 4)), (-2, 4), (-1, 3)),
        (reader.RandomCrop((24, 28), pad_if_needed=True), (-4, 0), (0, 2)),
        (reader.RandomCrop((26, 30), padding=1, pad_if_needed=True), (-5, -1), (-1, 1)),
    ],
    ids=str,
)
def test_a_crop_lies_anywhere(places, rng, step, tops, lefts):
    corners = rows_of(places, [step])["image"][:, :2, 10, 10].numpy().astype(int) - 11
    for ours, (low, high) in zip(corners.T, (tops, lefts), strict=True):
        assert set(ours) == set(range(low, high + 1))
        assert_distributed_alike(ours, rng.integers(low, high + 1, COUNT))
    assert abs(np.corrcoef(corners.T)[0, 1]) < 0.1


def test_angles_scales_and_shifts(tmp_path, rng):
    step = reader.RandomAffine((-10, 50), (0.2, 0.1), (0.5, 1.5))
    a, _, c, _, x, y = affine_draws(tmp_path, step).T
    drawn = [np.degrees(np.arctan2(c, a)), np.hypot(a, c), x, y]
    assert_distributed_alike(drawn[0], rng.uniform(-10, 50, COUNT))
    assert_distributed_alike(drawn[1], rng.uniform(0.5, 1.5, COUNT))
    assert_distributed_alike(x, rng.uniform(-11.2, 11.2, COUNT).round())
    assert_distributed_alike(y, rng.uniform(-4, 4, COUNT).round())
    assert np.abs(np.corrcoef(drawn) - np.eye(4)).max() < 0.1
    _, b, c, *_ = affine_draws(tmp_path, reader.RandomAffine(0, shear=(0, 30, -20, 5))).T
    assert_distributed_alike(-np.degrees(np.arctan(b)), rng.uniform(0, 30, COUNT))
    assert_distributed_alike(-np.degrees(np.arctan(c)), rng.uniform(-20, 5, COUNT))
    a, b, *_ = affine_draws(tmp_path, reader.RandomRotation((-10, 50))).T
    assert_distributed_alike(np.degrees(np.arctan2(b, a)), rng.uniform(-10, 50, COUNT))


def test_sizes(places, rng):
    widths = rows_of(places, [reader.ScaleJitter((30, 30), (0.3, 2))])["image"].shapes[:, 2]
    assert_distributed_alike(widths, (30 * rng.uniform(0.3, 2, COUNT)).astype(int))
    heights = rows_of(places, [reader.RandomShortestSize([10, 20, 40])])["image"].shapes[:, 1]
    for height in (10, 20, 40):
        assert_share(heights == height, 1 / 3)


def test_colour_amounts(tmp_path, rng):
    pack = written(tmp_path, [np.float32([[[0.5, 0.25, 0.25], [0, 0, 0], [1, 1, 1]]])])

    def after(step):
        return rows_of(pack, [step])["image"][:, :, 0].numpy().T  # pixel, channel, draw

    white = after(reader.ColorJitter(brightness=1.5))[2, 0]
    assert_distributed_alike(white, rng.uniform(0, 2.5, COUNT))
    _, black, white = after(reader.ColorJitter(contrast=0.4))[:, 0]
    assert_distributed_alike(white - black, rng.uniform(0.6, 1.4, COUNT))
    red, green, _ = after(reader.ColorJitter(saturation=(0.2, 3)))[0]
    assert_distributed_alike(4 * (red - green), rng.uniform(0.2, 3, COUNT))
    _, green, blue = after(reader.ColorJitter(hue=0.1))[0]
    assert_distributed_alike(4 * (green - blue) / 6, rng.uniform(-0.1, 0.1, COUNT))
    red = after(reader.RandomGamma())[0, 0]
    assert_distributed_alike(-np.log2(red), rng.uniform(0.7, 1.5, COUNT))


def test_colour_jitter_takes_either_order(tmp_path):
    pack = written(tmp_path, [np.uint8([[0, 200]])])
    dark = rows_of(pack, [reader.ColorJitter((2, 2), (0, 0))])["image"][:, 0, 0, 0].numpy()
    assert set(dark) == {128, 200}
    assert_share(dark == 200, 0.5)


def test_the_sigma_of_a_blur(tmp_path, rng):
    pack = written(tmp_path, [np.float32([[0, 0, 1, 0, 0]])])
    row = rows_of(pack, [reader.GaussianBlur((3, 1), (0.3, 2))])["image"][:, 0, 0].numpy()
    sigma = np.sqrt(0.5 / np.log(row[:, 2] / row[:, 1]))
    assert_distributed_alike(sigma, rng.uniform(0.3, 2, COUNT))


@pytest.mark.parametrize(
    ("step", "mean", "sigma"),
    [
        (reader.GaussianNoise(0.1, 0.5, clip=False), 0.1, 0.5),
        (reader.RandomErasing(1, (0.8, 0.8), (1, 1), "random"), 0, 1),
    ],
)
def test_noise_is_normal_and_independent(tmp_path, rng, step, mean, sigma):
    pack = written(tmp_path, [np.zeros((64, 64, 3), np.uint8)], normalize="unit")
    values = np.array(images_of(pack, [step], [0] * 4))[:, 8:56, 8:56]
    assert_distributed_alike(values.ravel(), rng.normal(mean, sigma, values.size))
    for axis in range(4):
        assert abs(np.corrcoef(values.ravel(), np.roll(values, 1, axis).ravel())[0, 1]) < 0.03


def test_erased_rectangles(places, rng):
    images = images_of(places, [reader.RandomErasing(1, ratio=(0.3, 1.5))], [0] * COUNT)
    left, top, right, bottom = np.array([box_around(image[..., 2] == 0) for image in images]).T
    area, ratio = (
        600 * rng.uniform(0.02, 0.33, COUNT),
        np.exp(rng.uniform(*np.log([0.3, 1.5]), COUNT)),
    )
    high, wide = np.sqrt([area * ratio, area / ratio]).round().astype(int)
    assert_distributed_alike(bottom - top, high)
    assert_distributed_alike(right - left, wide)
    assert_distributed_alike(top, rng.integers(0, 21 - high))
    assert_distributed_alike(left, rng.integers(0, 31 - wide))


@pytest.mark.parametrize(
    ("step", "chance"),
    [
        (reader.RandomHorizontalFlip(), 0.5),
        (reader.RandomVerticalFlip(0.2), 0.2),
        (reader.RandomGrayscale(), 0.1),
        (reader.RandomSolarize(128), 0.5),
        (reader.RandomErasing(0.3), 0.3),
        (reader.RandomRot90(0.4), 0.3),
        (reader.Mosaic(4, 0.7), 0.7),
        (reader.RandomApply([reader.RandomFlip(0.5)], 0.6), 0.3),
        (reader.RandomChoice([reader.RandomFlip(1), reader.RandomFlip(0)], [1, 3]), 0.25),
    ],
    ids=str,
)
def test_chances(tmp_path, step, chance):
    images = images_of(written(tmp_path, [plain := photo(12, 12)]), [step], [0] * COUNT)
    assert_share([not np.array_equal(image, plain) for image in images], chance)


@pytest.mark.parametrize("alpha", [0.4, 2])
def test_the_shares_of_a_mix(tmp_path, rng, alpha):
    pack = written(tmp_path, [{"image": photo(20, 30), "label": i} for i in range(2)] * COUNT)
    labels = batch_of(pack, [reader.MixUp(alpha)])["label"]
    assert_distributed_alike(labels[::2, 1], rng.beta(alpha, alpha, COUNT))
    labels = batch_of(pack, [reader.CutMix(alpha)])["label"]
    size = np.array([20, 30])
    half = (np.sqrt(rng.beta(alpha, alpha, (COUNT, 1))) / 2 * size).astype(int)
    centre = rng.integers(0, size, (COUNT, 2))
    area = (np.minimum(centre + half, size) - np.maximum(centre - half, 0)).prod(axis=1)
    assert_distributed_alike((600 * labels[::2, 1]).round(), area)
