"""`interpolation=`, against Pillow."""

import numpy as np
import pytest
from augmenting import assert_same_batch, assert_within, batch_of, images_of, photo, scene, written
from PIL import Image
from support import noise
from torchvision.transforms import InterpolationMode

import reader

FILTERS = {"bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC, "nearest": Image.NEAREST}
HARSH = noise(61, 83, 3) // 128 * 255  # where a cubic's overshoot is clipped, it shows most


def pillow(pixels):
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("storage", ["raw", "float32"])
def test_a_resize_and_a_crop(tmp_path, name, channels, storage):
    pack = written(tmp_path, [HARSH[..., :channels]], storage=storage, normalize="unit")
    for height, width in [(23, 31), (131, 97), (61, 17), (3, 3)]:
        whole = np.atleast_3d(pillow(HARSH[..., :channels]).resize((width, height), FILTERS[name]))
        steps = [reader.Resize((height, width), interpolation=name)]
        assert_within(images_of(pack, steps)[0] * 255, whole, 1.001)
        steps += [reader.CenterCrop((height - 2, width - 2))]
        assert_within(images_of(pack, steps)[0] * 255, whole[1:-1, 1:-1], 1.001)


@pytest.mark.parametrize("name", FILTERS)
def test_a_resized_crop_sees_only_its_window(tmp_path, name):
    step = reader.RandomResizedCrop(39, (1, 1), (1, 1), interpolation=name)
    (image,) = images_of(written(tmp_path, [HARSH]), [step])
    assert_within(image, pillow(HARSH[:, 11:72]).resize((39, 39), FILTERS[name]), 1)


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("channels", [1, 3])
def test_a_turn_after_a_resize(tmp_path, name, channels):
    """The two are of different kinds, so each takes a resampling of its own."""
    first = "nearest" if name == "bilinear" else "bicubic"
    steps = [
        reader.Resize((97, 131), interpolation=first),
        reader.RandomRotation((17, 17), fill=9, interpolation=name),
    ]
    pack = written(tmp_path, [photo(61, 83)[..., :channels]])
    (image,), (larger,) = images_of(pack, steps), images_of(pack, steps[:1])
    turned = pillow(larger).rotate(17, FILTERS[name], fillcolor=(9,) * channels)
    apart = np.abs(image.astype(int) - np.atleast_3d(turned))
    assert (apart > 1).mean() <= (0.005 if name == "nearest" else 0)  # Pillow's has 16 bits


@pytest.mark.parametrize("name", ["bicubic", "nearest"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_on_a_device(tmp_path, name, dtype):
    pack = written(tmp_path, [HARSH.astype(dtype) * (257 if dtype == np.uint16 else 1)] * 2)
    for step in [
        reader.RandomResizedCrop(30, interpolation=name),
        reader.RandomAffine(30, (0.1, 0.1), (0.7, 1.3), interpolation=name),
    ]:
        host, resident = (batch_of(pack, [step], resident=on) for on in (False, True))
        assert_same_batch(resident, host, 2 if dtype == np.uint16 else 1)


def test_masks_stay_nearest_and_logarithms_finite(tmp_path):
    pack = written(tmp_path, [scene(0, 40, 52)])
    cubic, linear = (
        batch_of(pack, reader.Resize(70, interpolation=n)) for n in ("bicubic", "bilinear")
    )
    assert cubic["mask"].equal(linear["mask"]) and cubic["masks"][0].equal(linear["masks"][0])
    hdr = written(tmp_path, [HARSH.astype(np.float32) * 9], normalize="log1p")
    assert batch_of(hdr, reader.Resize(99, interpolation="bicubic"))["image"].min() == 0


def test_other_libraries_names():
    for given in (InterpolationMode.BICUBIC, Image.Resampling.BICUBIC, 3):
        assert reader.Resize(8, interpolation=given).interpolation == "bicubic"
    assert (
        reader.Resize(8, interpolation=InterpolationMode.NEAREST_EXACT).interpolation == "nearest"
    )
    with pytest.raises(ValueError, match='"bilinear", "bicubic" or "nearest"'):
        reader.Resize(8, interpolation=InterpolationMode.LANCZOS)
