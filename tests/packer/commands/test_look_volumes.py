"""inspect, preview, report, verify, diff, export, copy and bench on packs of volumes."""

import tracemalloc

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from made_volumes import MASK, blocks, build_volumes, expected, placed, values, write_case
from support import build, cli, cli_json, levels_apart

import packer
import reader
from packer.commands import display, display_diff
from packer.commands.bench import bench
from packer.commands.copy import copy
from packer.commands.export.export import export
from packer.commands.look import inspection, scenes
from packer.commands.look.diff import diff
from packer.commands.look.drawing import draw_tile, tile_of
from packer.commands.report.report import report
from packer.errors import RecipeError
from reader.store.pack import store_of

FOREGROUND = {"zscore": "foreground", "percentiles": [1, 99]}
SPOT = 9, 3, 2  # i, j, k of a scan in RAS, 12 x 16 x 6 voxels of 1 x 1 x 2 mm
SCAN = np.random.default_rng(0).integers(-1000, 300, (12, 16, 6)).astype(np.int16)
# As a radiologist sees them: the front or the head on top, and the left or the back to the right.
PLANES = SCAN[::-1, ::-1, 2].T, SCAN[::-1, 3, ::-1].T, SCAN[9, ::-1, ::-1].T


def spotted(root, scan=SCAN, spacing=(1, 1, 2), origin=(5, 6, 7), **keys):
    mask = np.zeros(SCAN.shape, np.uint8)
    mask[SPOT] = 1
    write_case(root, "a", scan, mask, placed(spacing, origin))
    return build_volumes(root, **keys)


def two_cases(root, dtype=np.int16, channels=(), /, **keys):
    for n, (shape, spacing) in enumerate([((10, 12, 6), (1, 1, 2)), ((40, 9, 8), (0.5, 1, 4))]):
        image = np.abs(values(*shape, *channels, seed=n)).clip(0, 255 if dtype == "u1" else None)
        write_case(
            root, f"c{n}", image.astype(dtype), blocks(*shape), placed(spacing, (n, 2, 3), 20)
        )
    return build_volumes(root, **keys)


def assert_upright(tile):
    """At a side of 160, a mm is 10 pixels. The row of tags and the letters are passed over."""
    assert tile.picture.size == (120 + 2 + 120 + 2 + 160, 160)
    gray, tint = np.asarray(tile.picture)[..., 0], np.asarray(tile.layers["masks"])[..., 3]
    spots = [(12, 2), (3, 2), (3, 12)]
    for plane, left, tall, spot in zip(PLANES, (0, 122, 244), (10, 20, 20), spots, strict=True):
        voxels = np.s_[2 : len(plane) * tall : tall, left + 2 : left + 10 * plane.shape[1] : 10]
        soft_tissue = ((plane + 160) / 400).clip(0, 1) * 255
        assert levels_apart(gray[voxels][2:-1, :-2], soft_tissue[2:-1, :-2]) <= 1
        assert np.argwhere(tint[voxels]).tolist() == [list(spot)]


@pytest.mark.parametrize("keys", [
    {}, {"orientation": "keep", "storage": "zstd"}, {"orientation": "LIA", "storage": "tiles"},
    {"orientation": "PRS", "storage": "float32", "normalize": {"zscore": "volume"}},
])  # fmt: skip
def test_three_upright_planes_through_the_mask_in_true_proportions(tmp_path, keys):
    assert_upright(tile_of(store_of(spotted(tmp_path, **keys)), 0, 160))


def test_a_dataset_a_batch_and_a_sample_show_the_same_planes(tmp_path):
    pack = spotted(tmp_path, orientation="LIA", normalize={"zscore": "volume"})
    plain = reader.Dataset(pack, normalize=False)
    (batch,) = reader.Loader(plain, 1, threads=0)
    given = [batch, plain[0], pack[0], batch | {"mask": batch["mask"][:, None].float()}]
    datasets = [reader.Dataset(pack), reader.Mixture([reader.Dataset(pack)]), [plain[0]]]
    for (shown,) in [*map(scenes.of_batch, given), *(scenes.of_dataset(d, [0]) for d in datasets)]:
        assert [view.edges for view in shown.scene.views] == ["AL", "SL", "SP"]
        assert_upright(draw_tile(shown.scene, 0, "", 160))
    for keys in (["image", "mask"], ["image"]):  # cubes, for want of an affine
        (shown,) = scenes.of_batch({key: batch[key] for key in keys})
        assert [view.extent for view in shown.scene.views] == [(6, 16), (12, 16), (12, 6)]


def test_a_datasets_flips_show_and_the_letters_follow(tmp_path):
    dataset = reader.Dataset(spotted(tmp_path), augment=[reader.RandomHorizontalFlip(1)])
    axial = scenes.of_dataset(dataset, [0])[0].scene.views[0]
    assert np.array_equal(axial.sample["image"][..., 0], PLANES[0][:, ::-1])
    assert (axial.tag, axial.edges) == ("axial d=2", "AR")


def test_planes_go_through_the_larger_of_two_parts_and_mr_has_its_own_range(tmp_path):
    image, mask = np.zeros((40, 12, 12, 2), np.int16), np.zeros((40, 12, 12), np.uint8)
    image[:, :, :6] = 3000, 30
    image[:, :, 6:9] = 1500, 15
    mask[2:9, 2:7, 3:6], mask[30:35, 2:7, 3:6] = 1, 1
    write_case(tmp_path, "a", image, mask, placed())
    store = store_of(build_volumes(tmp_path))
    tile = tile_of(store, 0, 400)
    assert [sample["mask"].sum() for sample in tile.samples] == [12 * 5, 12 * 3, 5 * 3]
    assert tile.samples[2]["mask"].shape == (12, 12)
    for top in (0, 122):  # a row for each channel
        coronal = np.asarray(tile.picture)[top + 15 : top + 100 : 30, 402 + 100, 0]
        assert levels_apart(coronal, [0, 127.5, 255]) <= 1


def test_a_stack_that_lies_nowhere_is_shown_as_it_is_stored(tmp_path):
    np.save(tmp_path / "a.npy", stack := values(7, 20, 30))
    pack = build_volumes(tmp_path, {"image": "{case}.npy"})
    assert np.array_equal(tile_of(store_of(pack), 0, 64).samples[0]["image"][..., 0], stack[3])
    assert inspection.overview(store_of(pack))["volumes"]["orientations"] == {"unknown": 1}


@pytest.mark.parametrize("storage", ["raw", "tiles"])
def test_a_preview_holds_less_than_one_volume(tmp_path, storage):
    write_case(tmp_path, "a", np.ones([160] * 3, np.float32), blocks(160, 160, 160), placed())
    store = store_of(build_volumes(tmp_path, storage=storage))
    tracemalloc.start()
    tile_of(store, 0, 64)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 160**3 * 4 / 2


def test_inspect_and_report(tmp_path):
    fields = {"mask": MASK["mask"] | {"classes": ["air", "liver", "tumour"]}}
    pack = two_cases(
        tmp_path, fields=fields, normalize={"zscore": "volume", "percentiles": [1, 99]}
    )
    result = cli_json("inspect", pack.path, "--sample", 1)
    assert result["volumes"] == {
        "size": {"min": [6, 9, 10], "median": [7, 10.5, 25], "max": [8, 12, 40]},
        "spacing": {"min": [2, 1, 0.5], "median": [3, 1, 0.75], "max": [4, 1, 1]},
        "orientations": {"SPL": 2},
    }
    assert result["sample"]["image"]["spacing"] == [4, 1, 0.5]
    assert result["sample"]["mask"]["voxels"] == {"0": 40 * 9 * 8 - 87, "1": 60, "2": 27}
    text = " ".join(" ".join(display.overview(inspection.overview(store_of(pack)))).split())
    assert "of each volume itself, clipped to its percentiles 1 and 99" in text
    assert "spacing in mm 2 x 1 x 0.5 to 4 x 1 x 1" in text
    assert "and voxels of the most common" in text
    assert "2 tumour 54" in text
    report(store_of(pack), str(tmp_path / "r.html"))
    page = (tmp_path / "r.html").read_text()
    assert page.count('<img class="masks"') == 8  # on two tiles, and on their three planes
    assert all(words in page for words in ["SPL (2)", "Stored depths", "Spacings along D"])


def test_verify_copy_and_bench(tmp_path):
    pack = two_cases(tmp_path, storage="tiles")
    copy(pack.path, str(tmp_path / "copy"))
    store = store_of(tmp_path / "copy")
    assert inspection.verify(store)["ok"]
    assert bench(store.path, 2, 0, 0.01)["crop"] == [6, 12, 10]
    assert bench(store.path, 2, 0, 0.01, "4x5x6")["crop"] == [4, 5, 6]
    with pytest.raises(RecipeError, match="such as 64x64x64"):
        bench(store.path, 2, 0, 0.01, "4x5")
    copy(pack.path, str(tmp_path / "damaged"))
    name = store.manifest.shards[0].pixels["image"].name
    data = bytearray((tmp_path / "damaged" / name).read_bytes())
    data[136:144] = bytes(8)  # where the first tile ends
    (tmp_path / "damaged" / name).write_bytes(data)
    assert [p["file"] for p in inspection.verify(store_of(tmp_path / "damaged"))["problems"]] == [
        name
    ]
    assert (
        "damaged" in cli("preview", tmp_path / "damaged", "-o", tmp_path / "p.png", status=1).stderr
    )


def test_diff_tells_voxels_from_geometry(tmp_path):
    first, edited = store_of(spotted(tmp_path / "a")), SCAN.copy()
    edited[1, 2, 3] += 1

    def against(name, **keys):
        result = diff(first, store_of(spotted(tmp_path / name, **keys)))
        return result, " ".join(" ".join(display_diff.compared(result)).split())

    result, _ = against("tiles", storage="tiles")
    assert (result["both"], result["changed"], result["replaced"]) == ([[0, 0]], [], [])
    result, text = against("edited", scan=edited)
    assert result["replaced"] == [{"a": 0, "b": 0, "fields": ["image"], "geometry": {}}]
    assert "with other values, such as a (image in 1)" in text
    (pair,) = against("moved", origin=(5, 6, 7.5))[0]["changed"]
    assert pair["fields"] == ["affine", "original_affine"]
    assert pair["geometry"] == {"origin": {"a": [16, 21, 7], "b": [16, 21, 7.5]}}
    assert "spacing [2, 1, 1] -> [3, 1, 1]" in against("thicker", spacing=(1, 1, 3))[1]


@pytest.mark.parametrize(("dtype", "channels", "keys"), [
    ("i2", (), {"spacing": [3, 1, 1], "normalize": FOREGROUND}),
    ("u1", (3,), {"orientation": "keep", "normalize": "dataset", "storage": "tiles"}),
    ("f4", (2,), {"orientation": "LIA", "dtype": "float16", "normalize": {"zscore": "volume"}}),
    ("i2", (), {"storage": "float32", "normalize": "minmax"}),
])  # fmt: skip
def test_export_is_nifti_in_its_place_and_packs_again(tmp_path, dtype, channels, keys):
    pack = two_cases(tmp_path, dtype, channels, **keys)
    again = build(export(store_of(pack), str(tmp_path / "out"))["recipe"], tmp_path / "again")
    for name in ("image", "mask"):
        for key in ("kind", "dtype", "shape"):
            assert getattr(again.fields[name], key) == getattr(pack.fields[name], key)
    for ours, theirs in zip(reader.Dataset(pack), reader.Dataset(again), strict=True):
        for name in ("image", "mask", "affine"):
            torch.testing.assert_close(theirs[name], ours[name], rtol=1e-5, atol=1e-5)
    if "storage" not in keys:
        result = diff(store_of(pack), store_of(again))
        assert result["both"] == [[0, 0], [1, 1]]
        assert not result["changed_fields"].keys() & {"image", "mask", "affine"}
    for sample in again:
        file = nibabel.load(tmp_path / f"out/image/{sample['key']}.nii.gz")
        source = tmp_path / f"masks/{sample['key']}.nii.gz"
        assert np.array_equal(file.get_fdata().swapaxes(0, 2), sample["image"].squeeze())
        mask = sitk.ReadImage(str(tmp_path / f"out/mask/{sample['key']}.nii.gz"))
        assert np.array_equal(expected(mask, sample, nearest=True), sample["mask"])
        if "spacing" not in keys:
            ours, theirs = map(nibabel.as_closest_canonical, (file, nibabel.load(source)))
            assert np.allclose(ours.affine, theirs.affine, atol=1e-4)
            assert np.array_equal(expected(source, sample, nearest=True), sample["mask"])


def test_lone_masks_are_shown_and_exported(tmp_path):
    spotted(tmp_path)
    pack = build_volumes(tmp_path, {"mask": "masks/{case}.nii.gz"}, tmp_path / "masks.pack")
    for data in (pack, reader.Dataset(pack), reader.Dataset(pack)[0]):
        assert packer.preview(data).size == (240 + 2 + 240 + 2 + 320 + 16, 320 + 34 + 14)
    again = build(export(store_of(pack), str(tmp_path / "out"))["recipe"], tmp_path / "again")
    assert np.array_equal(again[0]["mask"], pack[0]["mask"])
