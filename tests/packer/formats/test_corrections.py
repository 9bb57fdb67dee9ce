"""A shard that an earlier release made wrongly is made again, and the build says why."""

import msgspec
import numpy as np
import pytest
import tifffile
from made_files import packed, png, write_scan
from support import noise, save, stopped

import packer
from packer import formats
from packer.corrections import CORRECTIONS
from packer.planning import planner
from packer.sources import context
from packer.sources.pictures import probing

GRAY = noise(9, 7)
NODATA = [(42113, "s", 0, "0")]


def thumbnail_first(path):
    with tifffile.TiffWriter(path) as file:
        file.write(GRAY[:3, :3], subfiletype=1, metadata=None)
        file.write(GRAY, metadata=None)


def tiff(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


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
}


@pytest.mark.parametrize("code", CASES)
def test_made_again_once(data, monkeypatch, code):
    write, keys = CASES[code]
    write(data / "a")
    if code == "png_short":
        save(data / "b.png", GRAY)
    recipe = {"source": {"type": "folder", "root": data}, "output": data.parent / "p", **keys}
    probe = formats.probe
    with monkeypatch.context() as earlier:
        earlier.setattr(formats.png, "is_short", lambda data: False)
        earlier.setattr(context, "_as_numbers", lambda header, own: header)
        earlier.setattr(planner, "_corrections", lambda *_: ())
        earlier.setattr(
            formats, "probe", lambda *given: msgspec.structs.replace(probe(*given), corrections=())
        )
        packer.build(recipe, workers=0)
    for cache in (data.parent / "p").rglob("headers-*"):
        cache.unlink()
    result = packer.build(recipe, workers=0)
    assert result["pixel_shards_built"] == 1
    assert any(CORRECTIONS[code] in reason for reason in result["reasons"])
    assert packer.build(recipe, workers=0)["reasons"] == ["nothing changed"]


def test_headers_that_an_earlier_release_remembered_are_read_again(data, monkeypatch):
    write_scan(data / "a", np.eye(4), "MR", ImageType=["ORIGINAL", "PRIMARY", "MOSAIC"])
    monkeypatch.setattr(probing, "_SETTLED_NS", -(10**9))
    with monkeypatch.context() as earlier:
        earlier.setattr(probing, "_CACHE", "headers-3.msgpack")
        earlier.setattr("packer.formats.dicom_values._is_mosaic", lambda file: False)
        packed(data)
    assert list(data.parent.rglob("headers-3.msgpack"))
    assert stopped(packed, data).keys() == {"dicom_mosaic"}
