"""Steps on `log1p` fields work on the light itself, and leave it a logarithm."""

import numpy as np
import pytest
from augmenting import images_of, written
from PIL import Image

import reader

LIGHT = np.full((32, 32, 3), 0.05, np.float32)
LIGHT[5::9, 4::7] = 3000


def through(pixels, side, filter):
    planes = [Image.fromarray(pixels[..., c]).resize((side, side), filter) for c in range(3)]
    return np.dstack(planes)


@pytest.mark.parametrize("storage", ["raw", "zstd", "float32"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int16"])
def test_bicubic_undershoot_stops_at_black(tmp_path, storage, dtype):
    pixels = LIGHT.astype(dtype)
    pack = written(tmp_path, [pixels], normalize="log1p", storage=storage)
    sample = reader.SuperResolutionDataset(reader.Dataset(pack), 2, None)[0]
    expected = through(pixels.astype(np.float32), 16, Image.BICUBIC)
    assert expected.min() < -1
    got = np.expm1(sample["lr"].permute(1, 2, 0).numpy())
    np.testing.assert_allclose(got, expected.clip(0), 2e-3, 0.51 if dtype == "int16" else 1e-3)


@pytest.mark.parametrize("dtype", ["uint16", "int16", "int8"])
def test_bicubic_overshoot_does_not_wrap(tmp_path, dtype):
    limits = np.iinfo(dtype)
    pixels = np.full((32, 32, 3), limits.min, dtype)
    pixels[:, 16:] = limits.max
    sample = reader.SuperResolutionDataset(reader.Dataset(written(tmp_path, [pixels])), 2, None)[0]
    expected = through(pixels.astype(np.float32), 16, Image.BICUBIC).clip(limits.min, limits.max)
    np.testing.assert_allclose(sample["lr"].permute(1, 2, 0), expected, atol=0.5)


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize("storage", ["raw", "float32"])
def test_a_scaled_crop_blends_light(tmp_path, storage, resident):
    pack = written(tmp_path, [LIGHT], normalize="log1p", storage=storage)
    (image,) = images_of(pack, [reader.RandomResizedCrop(12, (1, 1), (1, 1))], resident=resident)
    np.testing.assert_allclose(image, np.log1p(through(LIGHT, 12, Image.BILINEAR)), atol=1e-3)
    steps = [reader.RandomResizedCrop(12), reader.RandomFlip(), reader.RandomRotation(20)]
    raw = written(tmp_path, [LIGHT], normalize="log1p")
    got, expected = (images_of(one, steps, [0] * 8, resident=resident) for one in (pack, raw))
    np.testing.assert_allclose(got, expected, atol=1e-3)


@pytest.mark.parametrize("resident", [False, True])
def test_contrast_and_noise_stop_at_black(tmp_path, resident):
    gray = LIGHT[..., :1]
    pack = written(tmp_path, [gray], normalize="log1p")
    (image,) = images_of(pack, [reader.ColorJitter(contrast=(2, 2))], resident=resident)
    np.testing.assert_allclose(image, np.log1p((2 * gray - gray.mean()).clip(0)), atol=1e-3)
    for logs in (pack, written(tmp_path, [np.uint8(gray > 1)], normalize="log1p")):
        (image,) = images_of(logs, [reader.GaussianNoise(0, 1, clip=False)], resident=resident)
        assert image.min() == 0


def test_a_fill_with_no_logarithm(tmp_path):
    pack = written(tmp_path, [LIGHT], normalize="log1p")
    with pytest.raises(reader.PackError, match=r"RandomRotation has the fill .* log1p"):
        reader.Dataset(pack, augment=reader.RandomRotation(9, fill=-1))
