"""The channels and the dtype that a file's pixels are stored with."""

import cv2
import numpy as np
import pytest
from made_files import packed
from PIL import Image
from support import finding, found, noise, save, stopped

import reader


@pytest.mark.parametrize("channels", [1, 3])
def test_sixteen_bits_arrive(data, channels):
    pixels = noise(9, 7, channels, dtype=np.uint16)
    cv2.imwrite(str(data / "a.png"), pixels[..., ::-1])
    assert np.array_equal(reader.Dataset(packed(data))[0]["image"].permute(1, 2, 0), pixels)
    unit = reader.Dataset(packed(data, normalize="unit"))[0]["image"].permute(1, 2, 0)
    np.testing.assert_allclose(unit, pixels / 65535, atol=1e-6)
    assert np.array_equal(packed(data, dtype="uint8")[0]["image"], np.rint(pixels / 257))


def test_channels(data):
    for i in range(5):
        save(data / f"{i}.png", noise(4, 4, seed=i))
    assert packed(data).fields["image"].channels == 1
    assert packed(data, normalize="imagenet").fields["image"].channels == 3
    colour = Image.open(save(data / "9.png", noise(4, 4, 4)))
    assert finding(packed(data), "channels_decided").examples == ["9.png"]
    for channels, mode in [("auto", "RGB"), ("gray", "L"), ("rgba", "RGBA")]:
        assert np.array_equal(
            packed(data, channels=channels)[5]["image"].squeeze(), colour.convert(mode)
        )


def test_integers_with_floats_need_a_dtype(data):
    save(data / "a.png", noise(4, 4))
    np.save(data / "b.npy", np.full((4, 4), 1e6, np.float32))
    with pytest.raises(reader.PackError, match=r"a\.png holds uint8.*set dtype"):
        packed(data)
    with pytest.raises(reader.PackError, match=r"b\.npy.*overflow float16"):
        packed(data, dtype="float16")
    assert np.array_equal(packed(data, dtype="float32")[0]["image"][..., 0], noise(4, 4))


def test_palette_mask_keeps_its_indices(data):
    mask = Image.fromarray(np.array([[0, 1, 255]] * 3, np.uint8))
    mask.putpalette(noise(768).tolist())
    mask.save(data / "m.png")
    keys = {"fields": {"image": {"kind": "mask"}}, "normalize": "imagenet", "storage": "jpeg"}
    sample = reader.Dataset(packed(data, resize={"size": [8, 6], "fit": "pad"}, **keys))[0]
    assert sample["image"].tolist() == [[0, 0, 1, 1, 255, 255]] * 6 + [[255] * 6] * 2
    assert sample["valid_size"].tolist() == [6, 6]
    save(data / "m.png", noise(3, 3, 3))
    with pytest.raises(reader.PackError, match="colour picture"):
        packed(data, **keys)


def test_rounding_that_shows_stops(data):
    np.save(data / "a.npy", noise(9, 7) / 255)
    assert stopped(packed, data, dtype="uint8").keys() == {"dtype_coarse"}
    rounded = packed(data, dtype="uint8", accept=["dtype_coarse"])[0]["image"]
    assert np.array_equal(rounded[..., 0], noise(9, 7) > 127)
    np.save(data / "a.npy", noise(9, 7) + 30000.0)
    assert found(packed(data, dtype="int16")) == {}
    assert stopped(packed, data, storage="float16").keys() == {"float16_coarse"}


def test_uint64_does_not_wrap(data):
    np.save(data / "a.npy", np.full((4, 4), 2**63, np.uint64))
    with pytest.raises(reader.PackError, match="overflow int64"):
        packed(data)
