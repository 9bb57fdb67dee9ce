"""A shard that an earlier release made wrongly is made again, and the build says why."""

import io
import shutil
import subprocess
import tarfile

import numpy as np
import pytest
import tifffile
from made_files import packed, png, write_scan
from support import ROOT, coco_recipe, noise, one_image, python, recipe_file, save, stopped

import packer
from packer import formats, stamps
from packer.sources.pictures import probing

GRAY = noise(9, 7)
FOLDER = {"type": "folder", "root": "data"}
NODATA = [(42113, "s", 0, "0")]


def thumbnail_first(path):
    with tifffile.TiffWriter(path) as file:
        file.write(GRAY[:3, :3], subfiletype=1, metadata=None)
        file.write(GRAY, metadata=None)


def tiff(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


def npy(pixels):
    def write(path):
        with open(path, "wb") as file:
            np.save(file, pixels)

    return write


CASES = {
    "channels_dropped": (tiff(noise(2, 9, 7), imagej=True, metadata={"axes": "CYX"}), {}),
    "dicom_units": (lambda p: write_scan(p, np.eye(4), "RTDOSE", DoseGridScaling=0.5), {}),
    "fractions_rounded": (tiff(GRAY * 0.9), {"dtype": "uint8"}),
    "mask_inverted": (
        tiff(GRAY, photometric="miniswhite"),
        {"fields": {"image": {"kind": "mask"}}, "accept": ["mask_white_is_zero"]},
    ),
    "mask_stretched": (
        lambda p: p.write_bytes(png((1, 4), [[0b00011011]], bits=2)),
        {"fields": {"image": {"kind": "mask"}}},
    ),
    "nodata_kept": (tiff(np.eye(4), extratags=NODATA), {"padding": 5}),
    "padding_not_ct": (lambda p: write_scan(p, np.eye(4), "MG", padding=0), {}),
    "png_short": (lambda p: p.write_bytes(png((9, 1), [[7]] * 4)), {"on_error": "skip"}),
    "scale_applied": (tiff(GRAY, extratags=[(42112, "s", 0, '<Item role="scale">2</Item>')]), {}),
    "tiff_colours": (tiff(noise(9, 7, 3), photometric="cielab"), {}),
    "tiff_pages": (thumbnail_first, {}),
    "uint64": (tiff(GRAY.astype(np.uint64)), {}),
    "npy_channels_dropped": (npy(noise(9, 7, 2)), {}),
    "npy_fractions_rounded": (npy(GRAY * 0.9), {"dtype": "uint8"}),
    "npy_uint64": (npy(np.full((9, 7), 2**63, np.uint64)), {"on_error": "skip"}),
}


DECODERS = {"dicom_units": "dicom", "padding_not_ct": "dicom"}


@pytest.fixture(scope="module")
def first_packs(tmp_path_factory):
    """A folder for each case, with its recipe and the pack that release 0.1 made of it."""
    command = ["git", "-C", ROOT, "archive", "a4b7d66", "packer", "reader"]
    cloned = shutil.which("git") and (ROOT / ".git").exists()
    archive = subprocess.run(command, capture_output=True) if cloned else None
    if not archive or archive.returncode:
        pytest.skip("needs git, and that release in this clone's history")
    root, recipes = tmp_path_factory.mktemp("first"), []
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(root, filter="data")
    for code, (write, keys) in CASES.items():
        (data := root / code / "data").mkdir(parents=True)
        write(data / "a")
        if "on_error" in keys:
            save(data / "b.png", GRAY)
        known = {key: value for key, value in keys.items() if key != "accept"}
        recipes.append(recipe_file(data.parent, {"source": FOLDER} | known))
    code = "import sys, packer\nfor recipe in sys.argv[1:]: packer.build(recipe, workers=0)"
    python(code, *recipes, cwd=root)
    return root


@pytest.mark.parametrize("code", CASES)
def test_made_again_once(first_packs, code):
    recipe = recipe_file(first_packs / code, {"source": FOLDER} | CASES[code][1])
    result = packer.build(recipe, workers=0)
    assert result["pixel_shards_built"] == 1
    if not code.startswith(("npy", "png", "mask_stretched")):
        decoder = f"version 2 of the {DECODERS.get(code, 'tiff')} decoder"
        assert any(decoder in reason for reason in result["reasons"])
    assert packer.build(recipe, workers=0)["reasons"] == ["nothing changed"]


def test_a_decoders_version_redoes_only_its_files(data, monkeypatch):
    save(data / "a.png", GRAY)
    np.save(data / "b.npy", GRAY.T)
    monkeypatch.setattr(probing, "_SETTLED_NS", -(10**9))
    recipe = recipe_file(data.parent, {"source": {"type": "folder", "root": data}})
    packer.build(recipe, workers=0)
    monkeypatch.setitem(stamps.DECODER_VERSIONS, "npy", 2)
    probed, probe = [], formats.probe
    monkeypatch.setattr(formats, "probe", lambda *given: probed.append(1) or probe(*given))
    result = packer.build(recipe, workers=0)
    assert (len(probed), result["images_decoded"], result["images_copied"]) == (1, 1, 1)
    assert "version 2 of the npy decoder" in result["reasons"][0]


def test_a_sources_version_redoes_only_its_tables(tmp_path, monkeypatch):
    recipe = recipe_file(tmp_path, coco_recipe(tmp_path, one_image(tmp_path, [{}])))
    packer.build(recipe, workers=0)
    monkeypatch.setitem(stamps.SOURCE_VERSIONS, "coco", 2)
    result = packer.build(recipe, workers=0)
    assert (result["tables_built"], result["images_decoded"]) == (1, 0)
    assert "version 2 of the coco source" in result["reasons"][0]


def test_headers_that_an_earlier_release_remembered_are_read_again(data, monkeypatch):
    write_scan(data / "a", np.eye(4), "MR", ImageType=["ORIGINAL", "PRIMARY", "MOSAIC"])
    monkeypatch.setattr(probing, "_SETTLED_NS", -(10**9))
    with monkeypatch.context() as earlier:
        earlier.setattr(probing, "_CACHE", "headers-3.msgpack")
        earlier.setattr("packer.formats.dicom_values._is_mosaic", lambda file: False)
        packed(data)
    assert list(data.parent.rglob("headers-3.msgpack"))
    assert stopped(packed, data).keys() == {"dicom_mosaic"}
