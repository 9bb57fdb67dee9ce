"""Masks whose values are not plain class indices."""

import nibabel
import numpy as np
import pytest
import tifffile
from made_files import as_masks, packed, png
from PIL import Image
from support import found, noise, save, stopped

import reader

DISC = (np.hypot(*np.mgrid[-32:32, -32:32]) < 20).astype(np.uint8)


def accepting(data, code, **keys):
    return packed(data, accept=[code], fields={"image": {"kind": "mask", **keys}})


@pytest.mark.parametrize("name", ["a.jpg", "a.webp", "a.avif", "a.tif"])
def test_lossy_masks(data, name):
    save(data / name, DISC * 255, compression="jpeg")
    if name == "a.webp":  # which has no gray mode
        with pytest.raises(reader.PackError, match=r"a\.webp: it is a colour picture, or lossy"):
            accepting(data, "mask_lossy")
        save(data / name, DISC * 0)
    assert stopped(as_masks, data)["mask_lossy"].examples == [name]
    save(data / name, DISC * 255, compression="jpeg")
    pack = as_masks(data, threshold=128)
    assert (np.array_equal(pack[0]["image"], DISC), found(pack)) == (True, {})


def test_lossless_webp_is_quiet(data):
    save(data / "a.webp", DISC, lossless=True)
    assert found(as_masks(data)) == {}


@pytest.mark.parametrize("kind", ["png", "gif", "bmp", "tif"])
def test_palettes(data, kind):
    def write(name, pixels, palette):
        image = Image.fromarray(pixels)
        image.putpalette(palette)
        image.save(data / f"{name}.{kind}", optimize=False)

    black, red, green = [0, 0, 0], [128, 0, 0], [0, 128, 0]
    write("a", DISC, black + red + green)
    write("b", DISC * 3, black + green + red + black)  # unused entries, and a filler in use
    assert found(as_masks(data)) == {}
    write("c", DISC * 2, black + green + red)
    assert stopped(as_masks, data)["mask_palettes_differ"].examples == [
        f"c.{kind}: #800000 is 2, but 1 in a.{kind}"
    ]
    assert np.array_equal(accepting(data, "mask_palettes_differ")[2]["image"], DISC * 2)
    pack = as_masks(data, colors={"black": black, "red": red, "green": green})
    assert np.array_equal(pack[2]["image"], DISC)


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
def test_nifti_labels_with_a_slope(data, dtype):
    labels = noise(5, 6, 1) % 3
    nibabel.Nifti1Image(labels * 1.0, np.eye(4), dtype=dtype).to_filename(data / "a.nii")
    assert (nibabel.load(data / "a.nii").get_fdata() % 1).any()
    assert np.array_equal(as_masks(data)[0]["image"], labels[..., 0].T)
    nibabel.Nifti1Image(labels / 2, np.eye(4), dtype=dtype).to_filename(data / "a.nii")
    with pytest.raises(reader.PackError, match="holds fractions"):
        as_masks(data)


def test_two_bit_gray(data):
    (data / "a.png").write_bytes(png((1, 4), [[0b00011011]], bits=2))
    pack = as_masks(data)
    assert (pack[0]["image"].tolist(), found(pack)) == ([[0, 1, 2, 3]], {})
    pack = as_masks(data, map={85: 1, 170: 2, 255: 3})
    assert (pack[0]["image"].tolist(), found(pack)) == ([[0, 1, 2, 3]], {})


def test_white_is_zero(data):
    tifffile.imwrite(data / "a.tif", DISC, photometric="miniswhite")
    assert stopped(as_masks, data).keys() == {"mask_white_is_zero"}
    assert np.array_equal(accepting(data, "mask_white_is_zero")[0]["image"], DISC)
    assert np.array_equal(as_masks(data, map={0: 0})[0]["image"], DISC)
    assert np.array_equal(as_masks(data, map={0: 1, 1: 0, 255: 0})[0]["image"], 1 - DISC)
    assert np.array_equal(packed(data)[0]["image"][..., 0], Image.open(data / "a.tif"))


def test_sixteen_bit_palette(data):
    indices, table = noise(9, 7, dtype=np.uint16), noise(3, 65536, dtype=np.uint16)
    tifffile.imwrite(data / "a.tif", indices, photometric="palette", colormap=table)
    assert np.array_equal(as_masks(data)[0]["image"], indices)
    assert np.array_equal(packed(data)[0]["image"], table.T[indices])


def test_antialiased(data):
    Image.fromarray(DISC * 255).resize((50, 50), Image.Resampling.BILINEAR).save(data / "a.png")
    assert "`threshold: 128` to the field image" in stopped(as_masks, data)["mask_blended"].action
    grays = np.asarray(Image.open(data / "a.png"))
    assert np.array_equal(accepting(data, "mask_blended")[0]["image"], grays)
    assert np.array_equal(as_masks(data, threshold=128)[0]["image"], grays >= 128)
    Image.fromarray(DISC * 255).reduce(2).save(data / "a.png")  # which has three grays
    assert stopped(as_masks, data).keys() == {"mask_blended"}
    save(data / "a.png", np.kron(noise(9, 9), np.ones((7, 7), np.uint8)))
    assert found(as_masks(data)) == {}


def test_tiny_instances_are_no_blends(data):
    ids = DISC * 100
    ids[1, 1:61:3] = np.arange(1, 21)
    save(data / "a.png", ids)
    assert np.array_equal(as_masks(data)[0]["image"], ids)


def test_masks_from_two_tools(data):
    save(data / "a.png", DISC)
    save(data / "b.png", DISC * 255)
    assert stopped(as_masks, data)["mask_codes_differ"].examples == ["b.png"]
    assert stopped(as_masks, data, threshold=128).keys() == {"mask_erased"}
    for keys in ({"map": {255: 1}}, {"threshold": 0.5}):
        assert np.array_equal([sample["image"] for sample in as_masks(data, **keys)], [DISC] * 2)
    for pack in (as_masks(data, map={255: 255}), accepting(data, "mask_codes_differ")):
        assert np.array_equal([sample["image"] for sample in pack], [DISC, DISC * 255])


def test_a_threshold_that_erases_all(data):
    np.save(data / "a.npy", DISC * 0.9)
    assert stopped(as_masks, data, threshold=128).keys() == {"mask_erased"}
    assert not accepting(data, "mask_erased", threshold=128)[0]["image"].any()
    assert np.array_equal(as_masks(data, threshold=0.5)[0]["image"], DISC)


def test_one_hot_is_refused(data):
    np.save(data / "a.npy", np.dstack([1 - DISC, DISC]))
    with pytest.raises(reader.PackError, match="2 channels differ"):
        as_masks(data)
