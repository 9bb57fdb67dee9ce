"""Masks, flows, depths and disparities that a recipe declares as something else, or not fully."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image
from support import build, build_pairs, finding, noise, save, stopped

import packer
import reader
from packer.commands.export.export import export
from packer.commands.look.diff import diff
from packer.commands.look.drawing import tile_of
from packer.commands.report.report import report
from reader.store.pack import store_of

PHOTO = noise(32, 48, 3)
CLASSES = np.kron(noise(4, 6) % 5, np.ones((8, 8), np.uint8))
FLOW = np.float32(noise(32, 48, 2)) / 8 - 16
DISPARITY = np.float32(noise(32, 48)) / 4


def beside(root, name, pixels, folder=None, settings=None, file="a.png", **keys):
    """A pack of a photo and one more field."""
    save(root / "image/a.png", PHOTO)
    (path := root / (folder or name) / file).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(pixels, Image.Image):
        pixels.save(path)
    else:
        cv2.imwrite(str(path), np.atleast_3d(pixels)[..., ::-1])
    members = {"image": "image", name: folder or name}
    return build_pairs(root, root, members, fields={name: settings} if settings else {}, **keys)


@pytest.mark.parametrize(
    ("name", "folder", "pixels"),
    [
        ("annotation", None, CLASSES),
        ("segmentation", None, noise(32, 48) % 21),
        ("road_mask", None, np.sign(CLASSES) * 255),
        ("label_map", None, CLASSES * np.uint16(1000)),
        ("gt", None, np.dstack([CLASSES] * 3)),
        ("second", "SegmentationClass", CLASSES),
    ],
)
def test_a_mask_by_another_name(tmp_path, name, folder, pixels):
    stop = stopped(beside, tmp_path, name, pixels, folder)["mask_as_image"]
    assert f"`fields: {{{name}: {{kind: mask}}}}`" in stop.action
    mask = beside(tmp_path, name, pixels, folder, {"kind": "mask"})[0][name]
    assert np.array_equal(mask, np.atleast_3d(pixels)[..., 0])
    for keys in ({"settings": {"kind": "image"}}, {"accept": "mask_as_image"}):
        image = beside(tmp_path, name, pixels, folder, **keys)[0][name]
        assert np.array_equal(image, np.atleast_3d(pixels))


def test_masks_in_colour_in_a_palette_or_in_jpeg(tmp_path):
    colours = noise(5, 3)[CLASSES]
    assert stopped(beside, tmp_path / "a", "labels", colours).keys() == {"mask_as_image"}
    paletted = Image.fromarray(colours).quantize(5)
    assert stopped(beside, tmp_path / "b", "other", paletted).keys() == {"palette_as_image"}
    white = np.sign(CLASSES) * 255
    assert stopped(beside, tmp_path / "c", "mask", white, file="a.jpg").keys() == {"mask_as_image"}


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("masked_face", PHOTO),
        ("face_mask", PHOTO * (CLASSES > 1)[..., None]),
        ("gt", PHOTO),
        ("label", PHOTO[..., 0]),
        ("gt", Image.fromarray(PHOTO).quantize(256)),
        ("depth", PHOTO),
        ("flow", PHOTO),
    ],
)
def test_a_picture_under_such_a_name_goes_on(tmp_path, name, pixels):
    assert beside(tmp_path, name, pixels, resize=[16, 24]).fields[name].kind == "image"


def test_a_column_of_masks_that_are_nearly_all_empty(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    def cell(pixels):
        Image.fromarray(pixels).save(file := io.BytesIO(), "png")
        return {"bytes": file.getvalue(), "path": None}

    masks = [cell(CLASSES * (row == 51)) for row in range(70)]
    table = pa.table({"image": [cell(PHOTO)] * 70, "annotation": masks})
    pq.write_table(table, tmp_path / "t.parquet")
    recipe = {"source": {"type": "table", "table": tmp_path / "t.parquet"}}
    assert stopped(build, recipe, tmp_path / "p").keys() == {"mask_as_image"}


def coded(steps, valid=1):
    return np.dstack([FLOW * steps + 2**15, np.full(FLOW.shape[:2], valid)]).astype(np.uint16)


def test_the_steps_of_a_16_bit_flow(tmp_path):
    def flow(folder, steps, accept=(), **settings):
        settings = {"kind": "flow", **settings}
        return beside(tmp_path, "flow", coded(steps), folder, settings, accept=accept)[0]["flow"]

    assert stopped(flow, "forward", 128).keys() == {"flow_steps_unknown"}
    assert np.array_equal(flow("forward", 128, steps_per_pixel=128), FLOW)
    assert np.array_equal(flow("forward", 128, "flow_steps_unknown"), FLOW * 2)
    assert np.array_equal(flow("forward", 64, steps_per_pixel=64), FLOW)
    assert np.array_equal(flow("training/flow_occ", 64), FLOW)


def test_a_flow_with_no_valid_vector(tmp_path):
    def flow(pixels, accept=(), **settings):
        settings = {"kind": "flow", **settings}
        return beside(tmp_path, "flow", pixels, "flow_noc", settings, accept=accept)[0]["flow"]

    assert stopped(flow, coded(64, 0)).keys() == {"flow_all_invalid"}
    assert np.array_equal(flow(coded(64, 0), all_valid=True), FLOW)
    assert np.isnan(flow(coded(64, 0), "flow_all_invalid")).all()
    cv2.imwrite(str(tmp_path / "flow_noc/b.png"), coded(64)[..., ::-1])
    save(tmp_path / "image/b.png", PHOTO)
    assert np.isnan(flow(coded(64) * 0)).all()  # a frame without ground truth


@pytest.mark.parametrize("kind", ["flow", "depth", "disparity"])
def test_dense_fields_with_no_kind(tmp_path, kind):
    pixels = coded(64) if kind == "flow" else np.uint16(DISPARITY * 256)
    stop = stopped(beside, tmp_path, f"left_{kind}", pixels)["dense_as_image"]
    assert f"{{kind: {kind}}}" in stop.action
    pack = beside(tmp_path, f"left_{kind}", pixels, settings={"kind": "image"})
    assert np.array_equal(pack[0][f"left_{kind}"], np.atleast_3d(pixels))


@pytest.mark.parametrize(("name", "folder"), [("disp", "maps"), ("depth", "disp_occ_0")])
def test_a_disparity_scales_with_the_width(tmp_path, name, folder):
    pixels, resize = np.uint16(DISPARITY * 256), {"resize": [32, 24]}
    nearest = np.asarray(Image.fromarray(DISPARITY).resize((24, 32), Image.NEAREST))[..., None]

    def values(settings, **keys):
        return beside(tmp_path, name, pixels, folder, settings, **resize, **keys)[0][name]

    assert stopped(values, {"kind": "depth"}).keys() == {"disparity_as_depth"}
    assert np.array_equal(values({"kind": "depth"}, accept="disparity_as_depth"), nearest * 256)
    assert np.array_equal(values({"kind": "disparity"}, normalize="unit"), nearest * 128)
    assert np.array_equal(values({"kind": "disparity", "steps_per_pixel": 256}), nearest / 2)


def test_a_disparity_in_each_command(tmp_path):
    values = DISPARITY.copy()
    values[0, :3] = 0, np.inf, np.nan
    resize = {"resize": {"size": [70, 96], "fit": "pad"}}
    fields = {"image": {"kind": "image", **resize}, "shift": {"kind": "disparity", **resize}}
    packer.write([{"image": PHOTO, "shift": values}], tmp_path / "p", fields=fields)
    pack = reader.Pack(tmp_path / "p")
    wanted = np.pad(values.repeat(2, 0).repeat(2, 1) * 2, [(0, 6), (0, 0)])[..., None]
    np.testing.assert_array_equal(pack[0]["shift"], wanted)
    assert finding(pack, "unknown_kept").level == "note"
    store = store_of(pack)
    packer.write(pack, tmp_path / "copy")
    exported = build(export(store, tmp_path / "export")["recipe"])
    for other in (reader.Pack(tmp_path / "copy"), exported):
        assert other.fields["shift"].kind == "disparity"
        np.testing.assert_array_equal(other[0]["shift"], wanted)
    assert "shift" not in diff(store, store_of(exported))["fields"]
    assert not np.asarray(tile_of(store, 0, 96).picture)[:2, 98:104].any()  # holes are black
    report(store, tmp_path / "report.html")
    assert "Values of shift" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "disparity", "normalize": "minmax"}, "never normalized"),
        ({"kind": "disparity", "dtype": "uint16"}, "holds floats"),
        ({"kind": "depth", "steps_per_pixel": 2}, "goes with kind: flow or disparity"),
    ],
)
def test_keys_that_do_not_suit(tmp_path, settings, message):
    with pytest.raises(reader.PackError, match=message):
        beside(tmp_path, "other", CLASSES, settings=settings)


@pytest.mark.parametrize(
    "normalize", ["imagenet", "unit", "minmax", "log1p", {"window": [9, 99]}, "dataset"]
)
def test_like_gives_its_normalization(tmp_path, normalize):
    train = beside(tmp_path / "train", "other", PHOTO, normalize=normalize)
    val = beside(tmp_path / "val", "other", PHOTO, like=train.path)
    assert np.array_equal(reader.Dataset(val)[0]["image"], reader.Dataset(train)[0]["image"])
    stops = stopped(beside, tmp_path / "val", "other", PHOTO, like=train.path, normalize=None)
    assert stops.keys() == {"like_differs"}
