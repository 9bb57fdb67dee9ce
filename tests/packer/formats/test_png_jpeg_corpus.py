"""Real PNG and JPEG files against their reference libraries."""

import cv2
import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps
from support import build_folder, by_path, finding

import reader


def test_pngsuite(corpus, tmp_path):
    root = corpus / "png/pngsuite"
    pack = build_folder(root, tmp_path)
    assert (len(pack), pack.fields["image"].dtype) == (161, "uint16")
    assert finding(pack, "dtype_widened").count == sum(
        p.read_bytes()[24] < 16 for p in root.iterdir()
    )
    for name, pixels in by_path(pack).items():
        theirs = cv2.imread(str(root / name), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
        assert np.array_equal(pixels, theirs * np.uint16(257 if theirs.itemsize == 1 else 1)), name


def test_pngsuite_alpha(corpus, tmp_path):
    root = corpus / "png/pngsuite"
    for name, pixels in by_path(build_folder(root, tmp_path, channels="rgba")).items():
        theirs = np.atleast_3d(imagecodecs.png_decode((root / name).read_bytes()))
        theirs = theirs * np.uint16(257 if theirs.itemsize == 1 else 1)
        assert (
            pixels[..., 3] == (theirs[..., -1] if theirs.shape[2] in (2, 4) else 65535)
        ).all(), name


@pytest.mark.parametrize("storage", ["raw", "zstd", "jpeg"])
@pytest.mark.parametrize(("folder", "count"), [("jpeg", 25), ("classes/hymenoptera", 34)])
def test_photos_equal_pillow(corpus, tmp_path, folder, count, storage):
    pack = build_folder(corpus / folder, tmp_path, {"labels": "none"}, storage=storage)
    assert len(pack) == count
    for sample, tensors in zip(pack, reader.Dataset(pack), strict=True):
        theirs = np.asarray(
            ImageOps.exif_transpose(Image.open(corpus / folder / sample["path"])).convert("RGB")
        )
        assert np.array_equal(sample["image"], tensors["image"].permute(1, 2, 0))
        if storage != "jpeg" or ("bees" in sample["path"]):  # those keep their own bytes
            assert np.array_equal(sample["image"], theirs), sample["path"]
        else:
            assert np.abs(sample["image"].astype(int) - theirs).mean() < 12, sample["path"]
