"""Tables with run lengths."""

import csv

import numpy as np
import pytest
from instance_tables import SIZE, blob, packed, pictures, runs, values
from PIL import Image
from pycocotools import mask as coco_mask
from remedies import following
from support import CORPUS, build, finding, found, noise, save, stopped

from reader import PackError

MASKS = [blob(SIZE, 15, 12, 8, 9), blob(SIZE, 42, 25, 6, 11), blob(SIZE, 30, 20, 12, 7)]


def table(masks=MASKS, empty="", **how):
    cells = [runs(mask, **how) for mask in masks]
    return [["id", "rle"], ["a", cells[0]], ["b", cells[1]], ["a", cells[2]], ["c", empty]]


def assert_masks(pack, masks=MASKS):
    ours = [*pack[0]["masks"], *pack[1]["masks"], *pack[2]["masks"]]
    np.testing.assert_array_equal(ours, [masks[0], masks[2], masks[1]])


@pytest.mark.parametrize(
    ("how", "keys"),
    [
        ({}, {}),
        ({"empty": " -1", "relative": True}, {}),
        ({"empty": "1 0", "first": 0}, {"rle_starts": "from_0"}),
        ({"empty": "nan", "order": "C"}, {"rle_order": "rows"}),
    ],
)
def test_masks_boxes_and_areas(tmp_path, how, keys):
    pack = packed(tmp_path, table(**how), rle="rle", **keys)
    assert_masks(pack)
    encoded = coco_mask.encode(np.asfortranarray(MASKS[1], np.uint8))
    x, y, width, height = coco_mask.toBbox(encoded)
    assert pack[1]["boxes"].tolist() == [[x, y, x + width, y + height]]
    assert pack[1]["area"].tolist() == [coco_mask.area(encoded)] and not found(pack)


@pytest.mark.parametrize("order", ["columns", "rows"])
def test_any_mask_comes_back(tmp_path, order):
    masks = [*(noise(7, 5, seed=seed) < 8 * seed for seed in range(2, 32)), np.ones((7, 5), bool)]
    masks = [mask for mask in masks if mask.any()]
    pictures(tmp_path, "a", (7, 5))
    rows = [
        ["id", "rle"],
        *(["a", runs(mask, "F" if order == "columns" else "C")] for mask in masks),
    ]
    (sample,) = packed(tmp_path, rows, rle="rle", rle_order=order)
    np.testing.assert_array_equal(sample["masks"], masks)
    expected = [list(Image.fromarray(mask).getbbox()) for mask in masks]
    assert sample["boxes"].tolist() == expected


def test_runs_may_be_out_of_order_touch_and_overlap(tmp_path):
    (sample,) = packed(tmp_path, [["id", "rle"], ["a", "2000 5 1001 3 1004 2 2002 9"]], rle="rle")
    flat = sample["masks"][0].ravel("F")
    assert np.flatnonzero(flat).tolist() == [*range(1000, 1005), *range(1999, 2010)]


def test_runs_that_go_backwards_and_would_fit_one_after_another_stop(tmp_path):
    rows = [["id", "rle"], ["a", "100 2 30 1"]]
    stop = stopped(packed, tmp_path, rows, rle="rle")["runs_unordered"]
    for remedy, pixels in enumerate([[100, 101, 132], [29, 99, 100]]):
        (sample,) = packed(tmp_path, rows, rle="rle", **following(stop, remedy))
        assert np.flatnonzero(sample["masks"][0].ravel("F")).tolist() == pixels


def test_masks_move_with_a_resize(tmp_path):
    pack = packed(tmp_path, table(), {"resize": [80, 120]}, rle="rle")
    assert_masks(pack, [mask.repeat(2, 0).repeat(2, 1) for mask in MASKS])


@pytest.mark.parametrize(("order", "keys"), [("C", {}), ("F", {"rle_order": "rows"})])
def test_the_wrong_order_stops(tmp_path, order, keys):
    stop = stopped(packed, tmp_path, table(order=order), rle="rle", **keys)["runs_crosswise"]
    assert_masks(packed(tmp_path, table(order=order), rle="rle", **following(stop, 0)))


def test_square_pictures_show_the_order_by_their_edges(tmp_path):
    size = 64, 64
    masks = [blob(size, 45, 14, 9, 7), blob(size, 14, 44, 7, 12), blob(size, 50, 40, 6, 9)]
    for seed, (name, shown) in enumerate({"a": masks[0] | masks[2], "b": masks[1], "c": 0}.items()):
        save(tmp_path / f"{name}.png", np.uint8(noise(*size, seed=seed) // 4 + 120 * shown))
    assert_masks(packed(tmp_path, table(masks), rle="rle"), masks)
    stop = stopped(packed, tmp_path, table(masks, order="C"), rle="rle")["runs_mirrored"]
    assert_masks(packed(tmp_path, table(masks, order="C"), rle="rle", **following(stop, 0)), masks)
    pictures(tmp_path, size=size)  # which show nothing
    assert_masks(packed(tmp_path, table(masks), rle="rle"), masks)


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ("2399 3", "a run ends at pixel 2,401, but the picture has 2,400"),
        ("0 3", "a run starts at 0; .* rle_starts: from_0"),
        (
            "5 3 20",
            "'5 3 20' is not pairs of a start and a length: it has an odd count of numbers, 3",
        ),
        ("5 -3", "'5 -3' is not pairs"),
        (f"5 {10**30}", "'5 10*' is not pairs"),
    ],
)
def test_damaged_runs_cost_their_picture(tmp_path, cell, problem):
    rows = [*table(), ["b", cell]]
    with pytest.raises(PackError, match=f"t.csv:6: column 'rle': {problem}"):
        packed(tmp_path, rows, rle="rle")
    pack = packed(tmp_path, rows, {"on_error": "skip"}, rle="rle")
    assert list(values(pack, "area")) == ["a.png", "c.png"]


def test_a_class_after_the_pictures_name_and_classes_with_empty_cells(tmp_path):
    rows = [["Image_Label", "EncodedPixels"], ["a.png_Fish", ""], ["a.png_Sugar", runs(MASKS[0])]]
    pack = packed(tmp_path, [*rows, ["b.png_Fish", ""], ["b.png_Sugar", ""]], rle="EncodedPixels")
    assert values(pack, "labels") == {"a.png": [1], "b.png": []}
    assert pack.classes == {0: "Fish", 1: "Sugar"}


def test_boxes_beside_runs(tmp_path):
    rows = [["id", "rle", "bbox"], ["a", runs(MASKS[0]), "6 2 19 20"], ["a", "", "40 5 9 9"]]
    stop = stopped(packed, tmp_path, rows, rle="rle", boxes="bbox")["mask_missing"]
    (sample,) = packed(tmp_path, rows, rle="rle", boxes="bbox", **following(stop, 1))
    assert sample["boxes"].tolist() == [[6, 2, 25, 22], [40, 5, 49, 14]]
    assert sample["masks"].sum(axis=(1, 2)).tolist() == [MASKS[0].sum(), 81]


def test_an_id_may_be_a_folder_and_the_start_of_a_name(tmp_path):
    names = ["c1/c1_d0/scans/s_01_60_40", "c1/c1_d2/scans/s_01_60_40", "c1/c1_d2/scans/s_010_60_40"]
    pictures(tmp_path, names)
    rows = [["id", "rle"], ["c1_d2_s_01", "5 3"], ["c1_d0_s_01", ""]]
    pack = packed(tmp_path, rows, rle="rle")
    assert list(values(pack, "area")) == [f"{names[1]}.png", f"{names[0]}.png"]
    assert finding(pack, "found_by_name").count == 2
    with pytest.raises(PackError, match="several files fit this id"):
        packed(tmp_path, [*rows, ["c1_s_01", ""]], rle="rle")


@pytest.mark.skipif(not (CORPUS / "tables").is_dir(), reason="needs the corpus")
def test_a_real_table(tmp_path):
    path = CORPUS / "tables/tract_rle/train.csv"
    source = {
        "type": "table",
        "table": path,
        "image": "id",
        "rle": "segmentation",
        "label": "class",
    }
    assert "runs_crosswise" in stopped(build, {"source": source}, tmp_path / "p")
    rows = list(csv.DictReader(path.read_text().splitlines()))
    square = {"where": {"id": [row["id"] for row in rows if row["id"].startswith("case33")]}}
    assert "runs_mirrored" in stopped(build, {"source": source | square}, tmp_path / "p")
    pack = build({"source": source | {"rle_order": "rows"}}, tmp_path / "p")
    assert len(pack) == 18
    for sample in pack:
        own = [row for row in rows if row["id"] == sample["image_id"] and row["segmentation"]]
        assert [pack.classes[label] for label in sample["labels"]] == [row["class"] for row in own]
        assert [runs(mask, "C") for mask in sample["masks"]] == [r["segmentation"] for r in own]
        folder, _, start = sample["image_id"].partition("_slice")
        assert f"/{folder}/scans/slice{start}_" in sample["path"]
