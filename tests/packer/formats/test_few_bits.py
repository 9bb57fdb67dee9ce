"""Gray files of 2 or 4 bits: an image is scaled to 0..255, and a mask keeps its numbers."""

import numpy as np
import pytest
import tifffile
from made_files import as_masks, packed, png
from PIL import Image


@pytest.fixture(params=["png2", "png4", "tif2", "tif4"])
def step(request, data):
    """Writes one row of 0, 1, 2, 3, and gives the factor by which a viewer shows it."""
    bits = int(request.param[3])
    if "png" in request.param:
        row = [0b00011011] if bits == 2 else [0x01, 0x23]
        (data / "a.png").write_bytes(png((1, 4), [row], bits=bits))
    else:
        tifffile.imwrite(data / "a.tif", np.arange(4, dtype=np.uint8)[None], bitspersample=bits)
    return 255 // (2**bits - 1)


def test_an_image_is_scaled(data, step):
    assert packed(data)[0]["image"].ravel().tolist() == [0, step, 2 * step, 3 * step]


def test_a_mask_keeps_its_numbers(data, step):
    assert as_masks(data)[0]["image"].tolist() == [[0, 1, 2, 3]]
    assert as_masks(data, map={3: 255})[0]["image"].tolist() == [[0, 1, 2, 255]]
    assert as_masks(data, threshold=2)[0]["image"].tolist() == [[0, 0, 1, 1]]


def test_a_recipe_may_name_the_values_as_shown(data, step):
    shown = {step: 7, 2 * step: 8, 3 * step: 9}
    assert as_masks(data, map=shown)[0]["image"].tolist() == [[0, 7, 8, 9]]
    assert as_masks(data, threshold=2 * step)[0]["image"].tolist() == [[0, 0, 1, 1]]


@pytest.mark.parametrize("name", ["b.png", "b.tif"])
def test_one_bit_beside_them(data, step, name):
    Image.fromarray(np.array([[False, True, True, False]])).save(data / name)
    assert as_masks(data)[1]["image"].tolist() == [[0, 1, 1, 0]]
    assert packed(data)[1]["image"].ravel().tolist() == [0, 255, 255, 0]
    assert as_masks(data, threshold=128)[1]["image"].tolist() == [[0, 1, 1, 0]]
    for other in data.glob("a.*"):
        other.unlink()
    assert as_masks(data)[0]["image"].tolist() == [[0, 255, 255, 0]]
