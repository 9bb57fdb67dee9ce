"""A file is known by its content, and a damaged one is refused, in every format."""

import nibabel
import numpy as np
import pytest
from made_files import packed
from make_example_data import write_exr, write_slice
from PIL import Image
from support import finding, noise, save

import reader


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "BMP", "GIF", "TIFF"])
def test_known_by_content(data, kind):
    path = save(data / "a.jpg", noise(9, 7, 3), format=kind, lossless=True)
    assert np.array_equal(packed(data)[0]["image"], Image.open(path).convert("RGB"))


@pytest.mark.parametrize(
    "kind", ["PNG", "WEBP", "BMP", "GIF", "TIFF", "JPEG", "EXR", "DCM", "NII", "NPY"]
)
def test_half_a_file_stops_the_build(data, kind):
    path, pixels = data / f"a.{kind.lower()}", noise(64, 64, 3)
    writers = {
        "EXR": lambda: write_exr(path, pixels),
        "DCM": lambda: write_slice(path, pixels[..., 0].astype(int), "s", 0),
        "NII": lambda: nibabel.Nifti1Image(pixels, np.eye(4)).to_filename(path),
        "NPY": lambda: np.save(path, pixels),
    }
    writers.get(kind, lambda: save(path, pixels))()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    save(data / "b.png", pixels)
    with pytest.raises(reader.PackError, match=rf"{path.name}: it is truncated"):
        packed(data, dtype="float32")
    pack = packed(data, on_error="skip", dtype="float32")
    assert pack.column("path") == ["b.png"]
    assert finding(pack, "file_skipped").examples[0].startswith(path.name)
