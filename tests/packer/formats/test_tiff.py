"""TIFF files made here."""

import numpy as np
import pytest
import tifffile
from made_files import HU, packed
from PIL import Image
from support import noise


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_imagej_calibration(data, dtype):
    stack = np.stack([HU, HU + 1])
    metadata = {"cf": 0, "c0": -32768.0, "c1": 1.0, "axes": "ZYX"}
    tifffile.imwrite(data / "a.tif", (stack + 32768).astype(dtype), imagej=True, metadata=metadata)
    pack = packed(data)
    assert (pack.fields["image"].dtype, pack.column("slice").tolist()) == ("int16", [0, 1])
    assert np.array_equal([s["image"][..., 0] for s in pack], stack)


@pytest.mark.parametrize("mode", ["1", "P", "CMYK", "RGBA", "I;16", "F"])
def test_tiff_modes(data, mode):
    image = Image.fromarray(
        noise(9, 7, 3) if mode in ("P", "CMYK", "RGBA") else noise(9, 7)
    ).convert(mode)
    image.save(data / "a.tif", compression="tiff_lzw")
    expected = image if mode in ("I;16", "F") else image.convert("L" if mode == "1" else "RGB")
    assert np.array_equal(packed(data)[0]["image"].squeeze(), expected)
