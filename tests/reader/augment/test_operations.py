"""Each operation at fixed parameters, against Pillow or a plain formula."""

import colorsys
import itertools
from collections import Counter

import numpy as np
import pytest
from augmenting import (
    LUMA,
    assert_share,
    assert_within,
    box_around,
    closest,
    images_of,
    photo,
    resized,
    rotated,
    samples_of,
    written,
)
from PIL import Image, ImageEnhance, ImageOps
from support import MEAN, STD, noise

import reader

PHOTO = photo()
PIL = Image.fromarray(PHOTO)
FILL = (250, 3, 128)


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    return written(tmp_path_factory.mktemp("photo"), [PHOTO])


def affine(*back):
    return PIL.transform(PIL.size, Image.AFFINE, back, Image.BILINEAR, fillcolor=FILL)


def about_centre(degrees, scale, shear_x, shear_y):
    angle, (x, y) = np.radians(degrees), np.tan(np.radians([shear_x, shear_y]))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    back = np.linalg.inv(scale * turn @ [[1, 0], [-y, 1]] @ [[1, -x], [0, 1]])
    centre = np.array(PIL.size) / 2
    return affine(*np.column_stack([back, centre - back @ centre]).ravel())


def hue_turned(shift):
    hsv = (colorsys.rgb_to_hsv(*pixel) for pixel in PHOTO.reshape(-1, 3).astype(float))
    return np.reshape([colorsys.hsv_to_rgb((h + shift) % 1, s, v) for h, s, v in hsv], PHOTO.shape)


def blurred(values, wide, high, sigma):
    for axis, size in enumerate((high, wide)):
        weights = np.exp(-0.5 * ((np.arange(size) - size // 2) / sigma) ** 2)
        margins = [(size // 2,) * 2 if a == axis else (0, 0) for a in range(3)]
        padded = np.pad(values, margins, "reflect")
        values = np.apply_along_axis(np.convolve, axis, padded, weights / weights.sum(), "valid")
    return values


def fixed_affine(degrees, scale=1, x=0, y=0, **keys):
    return reader.RandomAffine((degrees,) * 2, None, (scale,) * 2, (x, x, y, y), fill=FILL, **keys)


def jitter(**amounts):
    return reader.ColorJitter(**{name: (amount, amount) for name, amount in amounts.items()})


ROUNDING = 0.501
CASES = {
    "shrink": (reader.Resize((17, 23)), resized(PHOTO, 17, 23), 1),
    "enlarge": (reader.Resize((61, 99)), resized(PHOTO, 61, 99), 1),
    "stretch": (reader.Resize((90, 11)), resized(PHOTO, 90, 11), 1),
    "horizontal flip": (reader.RandomHorizontalFlip(1), PHOTO[:, ::-1], 0),
    "vertical flip": (reader.RandomVerticalFlip(1), PHOTO[::-1], 0),
    "centre with a border": (
        reader.CenterCrop((45, 50), pad_if_needed=True, fill=7),
        np.pad(PHOTO[:, 3:53], [(2, 3), (0, 0), (0, 0)], constant_values=7),
        0,
    ),
    "padding of 1": (reader.RandomCrop((46, 62), padding=3), ImageOps.expand(PIL, 3), 0),
    "padding of 2": (reader.RandomCrop((44, 58), padding=(1, 2)), ImageOps.expand(PIL, (1, 2)), 0),
    "padding of 4": (
        reader.RandomCrop((46, 60), padding=(1, 2, 3, 4), fill=FILL),
        ImageOps.expand(PIL, (1, 2, 3, 4), FILL),
        0,
    ),
    "rotation": (reader.RandomRotation((25, 25), fill=FILL), rotated(PHOTO, 25, FILL), 1),
    "half turn": (reader.RandomRotation((180, 180)), PHOTO[::-1, ::-1], 0),
    "affine turn": (fixed_affine(25), rotated(PHOTO, -25, FILL), 1),
    "affine scale": (fixed_affine(0, 0.7), about_centre(0, 0.7, 0, 0), 1),
    "affine of all": (fixed_affine(-70, 1.3, 12, -20), about_centre(-70, 1.3, 12, -20), 1),
    "affine window": (
        fixed_affine(25, size=(20, 30)),
        rotated(PHOTO, -25, FILL)[10:30, 13:43],
        1,
    ),
    "brightness": (jitter(brightness=1.4), ImageEnhance.Brightness(PIL).enhance(1.4), 1),
    "less contrast": (jitter(contrast=0.3), ImageEnhance.Contrast(PIL).enhance(0.3), 1),
    "more contrast": (jitter(contrast=1.7), ImageEnhance.Contrast(PIL).enhance(1.7), 1),
    "saturation": (jitter(saturation=1.6), ImageEnhance.Color(PIL).enhance(1.6), 1),
    "hue": (jitter(hue=0.13), hue_turned(0.13), ROUNDING),
    "hue back": (jitter(hue=-0.5), hue_turned(-0.5), ROUNDING),
    "grayscale": (reader.RandomGrayscale(1), PIL.convert("L").convert("RGB"), 1),
    "solarize": (reader.RandomSolarize(100, 1), ImageOps.solarize(PIL, 100), 0),
    "gamma": (reader.RandomGamma((0.6, 0.6)), 255 * (PHOTO / 255) ** 0.6, 0.51),
    "blur": (reader.GaussianBlur(9, 1.7), blurred(PHOTO, 9, 9, 1.7), ROUNDING),
    "oblong blur": (reader.GaussianBlur((7, 3), 2), blurred(PHOTO, 7, 3, 2), ROUNDING),
    "wide kernel": (reader.GaussianBlur(23, 1.1), blurred(PHOTO, 23, 23, 1.1), 1),  # no far tails
    "mean of noise": (reader.GaussianNoise(0.2, 0), np.minimum(PHOTO + 51.0, 255), 0),
}


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_an_operation(pack, name, resident):
    step, expected, levels = CASES[name]
    assert_within(images_of(pack, [step], resident=resident)[0], expected, levels)


def test_a_turn_is_unbiased_against_unrounded_values(pack):
    planes = (Image.fromarray(plane) for plane in PHOTO.astype(np.float32).transpose(2, 0, 1))
    exact = np.dstack([plane.rotate(25, Image.BILINEAR) for plane in planes])
    (image,) = images_of(pack, [reader.RandomRotation((25, 25))])
    assert_within(image, exact, 0.8)
    assert abs((image - exact).mean()) < 0.03


def policy_results(strength, shear, shift, degrees, factor, bits):
    """{(operation, sign): picture}."""
    results = {
        ("identity", 1): PIL,
        ("posterize", 1): ImageOps.posterize(PIL, round(8 - strength * bits)),
        ("solarize", 1): ImageOps.solarize(PIL, 255 * (1 - strength)),
        ("autocontrast", 1): ImageOps.autocontrast(PIL),
        ("equalize", 1): ImageOps.equalize(PIL),
    }
    for sign in (-1, 1):
        signed = sign * strength
        results |= {
            ("shear x", sign): affine(1, signed * shear, 0, 0, 1, 0),
            ("shear y", sign): affine(1, 0, 0, signed * shear, 1, 0),
            ("shift x", sign): affine(1, 0, int(signed * shift[0]), 0, 1, 0),
            ("shift y", sign): affine(1, 0, 0, 0, 1, int(signed * shift[1])),
            ("rotate", sign): rotated(PHOTO, signed * degrees, FILL),
        }
        for name in ("Brightness", "Color", "Contrast", "Sharpness"):
            results[name, sign] = getattr(ImageEnhance, name)(PIL).enhance(1 + signed * factor)
    return results


LEVELS = dict.fromkeys(["identity", "posterize", "solarize", "equalize", "shift x", "shift y"], 0)


@pytest.mark.parametrize("magnitude", [9, 23])
def test_the_operations_of_rand_augment(pack, magnitude):
    results = policy_results(magnitude / 30, 0.3, np.array(PIL.size) * 150 / 331, 30, 0.9, 4)
    images = images_of(pack, [reader.RandAugment(1, magnitude, fill=FILL)], [0] * 500)
    found = [closest(image, results) for image in images]
    for image, key in zip(images, found, strict=True):
        assert_within(image, results[key], LEVELS.get(key[0], 1))
    assert set(found) == set(results)
    for operation, _ in results:
        assert_share([name == operation for name, _ in found], 1 / 14)


def test_the_operations_of_trivial_augment(pack):
    results = {
        (*key, step): picture
        for step in range(5)
        for key, picture in policy_results(step / 4, 0.99, (32, 32), 135, 0.99, 6).items()
    }
    images = images_of(pack, [reader.TrivialAugmentWide(5, fill=FILL)], [0] * 500)
    found = [closest(image, results) for image in images]
    for image, key in zip(images, found, strict=True):
        assert_within(image, results[key], LEVELS.get(key[0], 1))
    assert len({name for name, _, _ in found}) == 14
    steps = Counter(step for name, _, step in found if name not in ("autocontrast", "equalize"))
    for step in (1, 2, 3, 4):
        assert_share(np.arange(500) < steps[step], 11 / 14 / 5)


@pytest.mark.parametrize(
    ("step", "wide", "tall"),
    [
        (reader.Resize(20), (20, 28), (46, 20)),
        (reader.Resize([20]), (20, 28), (46, 20)),
        (reader.Resize(20, max_size=30), (20, 28), (30, 13)),
        (reader.Resize(None, max_size=35), (25, 35), (35, 15)),
        (reader.RandomShortestSize(60), (60, 84), (140, 60)),
        (reader.RandomShortestSize([60], max_size=105), (60, 84), (105, 45)),
        (reader.ScaleJitter((28, 35), (2, 2)), (40, 56), (70, 30)),
    ],
    ids=str,
)
def test_sizes_after_a_resize(tmp_path, step, wide, tall):
    pictures = [PHOTO, photo(70, 30)]
    images = images_of(written(tmp_path, pictures), [step])
    for image, picture, size in zip(images, pictures, (wide, tall), strict=True):
        assert_within(image, resized(picture, *size), 1)


def test_sixteen_bits_have_their_own_white(tmp_path):
    values = noise(20, 30, 3, dtype=np.uint16)
    pack = written(tmp_path, [values])
    for step, expected in [
        (jitter(brightness=1.5), np.minimum(values * 1.5, 65535)),
        (reader.RandomGrayscale(1), (values @ LUMA)[..., None].repeat(3, 2)),
        (reader.RandomSolarize(30000, 1), np.where(values < 30000, values, 65535 - values)),
        (reader.RandomGamma((2, 2)), 65535 * (values / 65535) ** 2),
        (reader.GaussianNoise(-0.2, 0), np.maximum(values - 0.2 * 65535, 0)),
        (reader.GaussianBlur(5, 1), blurred(values, 5, 5, 1)),
    ]:
        assert_within(images_of(pack, [step])[0], expected, 1)


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_ct_and_hdr_values_are_not_clipped(tmp_path, dtype):
    values = (noise(20, 30, 1) * 12.0 - 1000).astype(dtype)
    pack, low, span = written(tmp_path, [values]), values.min(), np.ptp(values)
    for step, expected in [
        (jitter(brightness=3), values * 3.0),
        (jitter(contrast=2), 2.0 * values - values.mean()),
        (reader.RandomGamma((2, 2)), low + span * ((values - low) / span) ** 2),
        (reader.GaussianNoise(-500, 0), values - 500.0),
        (reader.GaussianBlur(5, 1), blurred(values, 5, 5, 1)),
        (reader.CenterCrop((22, 30), pad_if_needed=True, fill=-1024),
         np.pad(values, [(1, 1), (0, 0), (0, 0)], constant_values=-1024)),
    ]:  # fmt: skip
        assert_within(images_of(pack, [step])[0], expected, 0.51 if dtype == "int16" else 0.02)


@pytest.mark.parametrize("storage", ["raw", "float32"])
def test_colour_and_fill_come_before_the_normalization(tmp_path, storage):
    pack = written(tmp_path, [PHOTO], normalize="imagenet", storage=storage)
    steps = [reader.RandomSolarize(100, 1), reader.RandomCrop((44, 60), padding=2, fill=FILL)]
    expected = np.asarray(ImageOps.expand(ImageOps.solarize(PIL, 100), 2, FILL))
    assert_within(images_of(pack, steps)[0], (expected / 255 - MEAN) / STD, 1e-5)
    assert_within(images_of(pack, steps, normalize=False)[0], expected, 0)


@pytest.mark.parametrize(
    ("normalize", "storage"),
    list(
        itertools.product(["imagenet", "minmax", "log1p", {"window": [50, 99]}], ["raw", "float32"])
    ),
    ids=str,
)
def test_erasing_comes_after_the_normalization(tmp_path, normalize, storage):
    pack, value = written(tmp_path, [PHOTO], normalize=normalize, storage=storage), (-3, 0.25, 7)
    plain = {
        "imagenet": (PHOTO / 255 - MEAN) / STD,
        "minmax": (PHOTO - PHOTO.min()) / np.ptp(PHOTO),
        "log1p": np.log1p(PHOTO.astype(float)),
    }.get(str(normalize), (PHOTO.clip(50, 99) - 50) / 49)
    for image in images_of(pack, [reader.RandomErasing(1, value=value)], [0] * 4):
        left, top, right, bottom = box_around(image[..., 0] < -2.9)
        expected = plain.copy()
        expected[top:bottom, left:right] = value
        assert_within(image, expected, 1e-4)


def test_a_window_still_clips_what_follows_an_erasing(tmp_path):
    pack = written(tmp_path, [PHOTO], normalize={"window": [50, 99]})
    (image,) = images_of(pack, [reader.RandomErasing(1), reader.RandomRotation((30, 30))])
    assert (image.min(), image.max()) == (0, 1)


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    samples = [
        {"image": photo(seed=i), "mask": np.full((40, 56), i, np.uint8), "label": i}
        for i in range(5)
    ]
    return written(tmp_path_factory.mktemp("classes"), samples)


def test_mix_up_blends_as_its_label_says(classes):
    samples = samples_of(classes, [reader.MixUp(num_classes=7)], fields=["image", "label"])
    for i, sample in enumerate(samples):
        label, other = sample["label"], (i - 1) % 5
        assert (label.dtype, label.shape) == (np.float32, (7,))
        assert set(np.flatnonzero(label)) == {i, other}
        assert label.sum() == pytest.approx(1)
        expected = label[i] * photo(seed=i) + label[other] * photo(seed=other)
        assert_within(sample["image"], expected, ROUNDING)


def test_cut_mix_pastes_as_its_label_says(classes):
    samples = [s for seed in range(4) for s in samples_of(classes, [reader.CutMix()], seed=seed)]
    for i, sample in enumerate(samples):
        pasted = sample["mask"] != i % 5
        expected = np.where(pasted[..., None], photo(seed=(i - 1) % 5), photo(seed=i % 5))
        assert_within(sample["image"], expected, 0)
        assert_within(sample["label"], np.bincount(sample["mask"].ravel(), None, 5) / 2240, 1e-6)
        assert pasted.sum() == pasted.any(axis=0).sum() * pasted.any(axis=1).sum()


@pytest.mark.parametrize("resident", [False, True])
def test_contrast_keeps_the_mean_of_the_finite_pixels(tmp_path, resident):
    pixels = photo()[..., :1].astype(np.float32)
    pixels[:25] = np.nan
    pack = written(tmp_path, [pixels, pixels / 2], nonfinite="keep")
    step = reader.ColorJitter(contrast=(0.5, 0.5))
    expected = (pixels + np.nanmean(pixels)) / 2
    got = images_of(pack, [step], resident=resident)
    np.testing.assert_allclose(got, [expected, expected / 2], 1e-5)
