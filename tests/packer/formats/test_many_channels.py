"""Every channel that is not declared as alpha is kept, and alpha that matters is said."""

import numpy as np
import OpenEXR
import pytest
import tifffile
import torch
from made_files import as_masks, packed
from PIL import Image
from support import build_folder, cli, finding, found, noise, save, stopped

import packer
import reader

WRITERS = {
    "npy": lambda path, x: np.save(path / "a.npy", x),
    "imagej": lambda path, x: tifffile.imwrite(
        path / "a.tif", np.moveaxis(x, 2, 0), imagej=True, metadata={"axes": "CYX"}
    ),
    "ome": lambda path, x: tifffile.imwrite(
        path / "a.ome.tif", np.moveaxis(x, 2, 0), photometric="minisblack", metadata={"axes": "CYX"}
    ),
    "samples": lambda path, x: tifffile.imwrite(
        path / "a.tif", x, photometric="minisblack", planarconfig="contig"
    ),
}
DRAWING = np.dstack([np.zeros((9, 7, 3), np.uint8), np.eye(9, 7, dtype=np.uint8) * 255])


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("kind", WRITERS)
def test_channels_are_kept(data, kind, count):
    pixels = noise(9, 7, count)
    WRITERS[kind](data, pixels)
    pack = packed(data)
    assert (np.array_equal(pack[0]["image"], pixels), found(pack)) == (True, {})
    other = build_folder(data, data.parent / "other", like=pack.path)
    assert np.array_equal(other[0]["image"], pixels)
    with pytest.raises(reader.PackError, match=f"has {count} channel"):
        packed(data, normalize="imagenet")
    gray = pixels[..., 0] if count == 2 else Image.fromarray(pixels).convert("L")
    assert np.array_equal(packed(data, channels="gray")[0]["image"][..., 0], gray)


def test_only_the_declared_sample_is_alpha(data):
    pixels = noise(9, 7, 5)
    tifffile.imwrite(data / "a.tif", pixels, photometric="rgb", extrasamples=[2, 0])
    assert np.array_equal(packed(data)[0]["image"], pixels[..., [0, 1, 2, 4]])
    assert found(packed(data)) == {"alpha_unused": 1}
    assert np.array_equal(packed(data, channels="all")[0]["image"], pixels[..., [0, 1, 2, 4, 3]])


def test_unlike_counts_are_refused(data):
    np.save(data / "a.npy", noise(9, 7, 3))
    train = build_folder(data, data.parent / "train")
    np.save(data / "b.npy", noise(9, 7, 2))
    with pytest.raises(reader.PackError, match=r"b\.npy has 2; a\.npy has 3"):
        packed(data)
    (data / "a.npy").unlink()
    with pytest.raises(reader.PackError, match="the like pack has 3"):
        packed(data, like=train.path)


@pytest.mark.parametrize(
    ("name", "shape", "axis"),
    [
        ("a.npy", (9, 7, 5), 2),
        ("a.npy", (2, 9, 7), 0),
        ("a.tif", (9, 7, 2), 2),
        ("a.npy", (3, 9, 7), 0),
    ],
)
def test_unnamed_axes(data, name, shape, axis):
    pixels = noise(*shape)
    (np.save if name == "a.npy" else tifffile.imwrite)(data / name, pixels)
    code = "volume_assumed" if shape[0] == 3 else "axes_assumed"
    assert "`fields: {image: {channels: all}}`" in stopped(packed, data)[code].action
    assert len(packed(data, accept=[code])) == shape[0]
    assert found(slices := packed(data, fields={"image": {"channels": "gray"}})) == {}
    assert len(build_folder(data, data.parent / "val", like=slices.path)) == shape[0]
    assert np.array_equal([sample["image"][..., 0] for sample in slices], pixels)
    pack = packed(data, channels="all")
    assert (len(pack), found(pack)) == (1, {})
    for each in (pack, build_folder(data, data.parent / "other", like=pack.path)):
        assert np.array_equal(each[0]["image"], np.moveaxis(pixels, axis, 2))


def test_all_of_an_exr(data):
    planes = {name: noise(9, 7, seed=i).astype(np.float32) for i, name in enumerate("RGBAZ")}
    OpenEXR.File({}, dict(planes)).write(str(data / "a.exr"))
    assert finding(packed(data), "channels_unused").examples == ["a.exr: 1 of 5"]
    pack = packed(data, channels="all")
    assert pack.fields["image"].channel_names == tuple("RGBAZ")
    assert np.array_equal(pack[0]["image"], np.dstack(list(planes.values())))


@pytest.mark.parametrize("kind", ["png", "webp", "tif", "gif", "exr", "trns", "avif"])
def test_a_drawing_in_alpha_is_said(data, kind):
    if kind == "exr":
        OpenEXR.File({}, {"RGBA": (DRAWING / 255).astype("f2")}).write(str(data / "a.exr"))
    elif kind in ("gif", "trns"):
        image = Image.fromarray(DRAWING[..., 3] // 255)
        image.putpalette([0, 0, 0, 0, 0, 1])
        image.save(data / ("a.gif" if kind == "gif" else "a.png"), transparency=0)
    else:
        save(data / f"a.{kind}", DRAWING, lossless=True, quality=100)
    assert stopped(packed, data).keys() == {"alpha_dropped"}
    assert packed(data, accept=["alpha_dropped"])[0]["image"].max() <= 1
    assert found(packed(data, channels="rgb")) == {}
    for channels in ("rgba", "all", "alpha"):
        pack = packed(data, channels=channels)
        assert (np.array_equal(pack[0]["image"][..., -1] > 0, np.eye(9, 7)), found(pack)) == (1, {})


@pytest.mark.parametrize("kind", ["photo", "cut-out", "dark", "shadow", "page"])
def test_ordinary_transparency_does_not_stop(data, kind):
    radius = np.hypot(*np.mgrid[-32:32, -32:32])
    disc, alpha = (radius < 20)[..., None], np.where(radius < 20, 255, 0)
    colours = noise(64, 64, 3)
    if kind in ("cut-out", "dark"):
        colours = colours // (32 if kind == "dark" else 1) * disc
    elif kind == "shadow":
        colours, alpha = (
            disc * [200, 0, 0],
            np.maximum(alpha, (30 - radius).clip(0) * 12).clip(0, 255),
        )
    elif kind == "page":  # white with one line, and round corners
        colours, alpha = np.full((64, 64, 3), 255), np.where(radius < 42, 255, 0)
        colours[30, 10:50] = 0
    save(data / "a.png", np.dstack([colours, alpha]).astype(np.uint8))
    pack = packed(data)
    assert (np.array_equal(pack[0]["image"], colours), found(pack)) == (True, {"alpha_unused": 1})


def test_a_stray_drawing_among_photos(data):
    save(data / "drawing.png", DRAWING)
    for number in range(99):
        save(data / f"{number}.png", noise(3, 3, 3, seed=number))
    assert stopped(packed, data).keys() == {"alpha_dropped"}
    save(data / "one more.png", noise(3, 3, 3))
    assert finding(packed(data), "alpha_unused").examples == ["drawing.png"]


def test_alpha_that_shows_nothing_is_quiet(data):
    save(data / "a.png", np.dstack([noise(9, 7, 3), 255 - np.eye(9, 7, dtype=np.uint8)]))
    assert found(packed(data)) == {}
    (data / "a.png").unlink()
    cut_out = (noise(9, 7, 1) | np.ones(4, np.uint8)) * np.eye(9, 7)[..., None] / 255
    OpenEXR.File({}, {"RGBA": cut_out.astype("f2")}).write(str(data / "a.exr"))
    assert found(packed(data)) == {}


def test_gray_with_alpha(data):
    save(data / "a.png", pixels := noise(9, 7, 2))
    pack = packed(data, channels="all")
    for each in (pack, build_folder(data, data.parent / "other", like=pack.path)):
        assert np.array_equal(each[0]["image"], pixels)


def test_classes_in_alpha(data):
    save(data / "a.png", DRAWING)
    assert stopped(as_masks, data).keys() == {"mask_in_alpha"}
    assert np.array_equal(as_masks(data, channels="gray")[0]["image"], DRAWING[..., 0])
    pack = as_masks(data, channels="alpha")
    assert (np.array_equal(pack[0]["image"], DRAWING[..., 3]), found(pack)) == (True, {})
    save(data / "a.png", np.eye(9, 7, dtype=np.uint8), transparency=0)
    assert found(as_masks(data)) == {}


@pytest.mark.parametrize("count", [2, 4, 6])
def test_write_export_and_preview(tmp_path, count):
    pixels = noise(count, 9, 7)
    samples = [{"image": torch.from_numpy(pixels)}]
    packer.write(samples, tmp_path / "p", fields={"image": {"kind": "image"}})
    assert np.array_equal(reader.Dataset(tmp_path / "p")[0]["image"], pixels)
    if count != 4:
        cli("preview", tmp_path / "p", "-o", tmp_path / "preview.png")
        cli("report", tmp_path / "p", "-o", tmp_path / "report.html")
        cli("export", tmp_path / "p", "-o", tmp_path / "e")
        again = packer.build(next((tmp_path / "e").glob("*.yaml")), tmp_path / "q", workers=0)
        assert np.array_equal(reader.Dataset(again["output"])[0]["image"], pixels)
    with pytest.raises(reader.PackError, match="sample 1: image has 3 channel"):
        samples.append({"image": noise(9, 7, 3)})
        packer.write(samples, tmp_path / "r", fields={"image": {"kind": "image"}})


def test_write_stops_for_a_drawing_in_alpha(tmp_path):
    samples = [{"image": Image.fromarray(DRAWING[..., 2:])}]
    assert stopped(packer.write, samples, tmp_path / "p").keys() == {"alpha_dropped"}
