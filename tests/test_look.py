"""Lint, preview, report, diff, export and summaries."""

import json
import shutil

import numpy as np
import pytest
from make_example_data import write_exr, write_slice
from PIL import Image
from playwright.sync_api import sync_playwright
from pycocotools.coco import COCO
from servers import needed
from support import (
    build,
    build_coco,
    build_folder,
    build_pairs,
    cli,
    cli_json,
    finding,
    found,
    noise,
    one_image,
    same_samples,
    save,
    shapes_coco,
)

import packer
import reader
from packer.look import tones
from packer.look.diff import diff
from packer.look.drawing import tile_of
from packer.look.export import export
from packer.look.report import report

NASTY = '<img src=x onerror="document.title=1">$title</pre>'


def test_lint_of_class_folders(tmp_path):
    for name, seed in [("a/1.png", 0), ("a/2.bmp", 0), ("b/3.png", 0), ("b/4.png", 1)]:
        save(tmp_path / "train" / name, noise(9, 9, 3, seed=seed))
    for name, colour in [("a/5.png", 0), ("b/6.png", (9, 200, 77))]:
        save(tmp_path / "train" / name, np.full((9, 9, 3), colour, np.uint8))
    train = build_folder(tmp_path / "train", tmp_path / "t", resize=[5, 5])
    assert finding(train, "duplicate").examples == [
        "a/2.bmp: same as a/1.png",
        "b/3.png: same as a/1.png",
    ]
    assert finding(train, "label_conflict").examples == ["b/3.png: b, but a/1.png is a"]
    assert (finding(train, "blank").samples, finding(train, "class_rare").examples) == (
        [2, 5],
        ["a: 3", "b: 3"],
    )
    for seed in (1, 2):
        save(tmp_path / f"val/b/{seed}.png", noise(9, 9, 3, seed=seed))
    val = build_folder(tmp_path / "val", tmp_path / "v", resize=[7, 7], like=train.path)
    assert (finding(val, "leak").examples, finding(val, "class_empty").examples) == (
        ["b/1.png"],
        ["a"],
    )


def test_lint_of_pairs_and_boxes(tmp_path):
    for name, size, seed in [
        ("1", (4, 4), 0),
        ("2", (4, 5), 1),
        ("3", (8, 8), 1),
        ("4", (4, 4), 9),
    ]:
        save(tmp_path / f"x/{name}.png", noise(4, 4, seed=seed * int(name) % 7))
        save(tmp_path / f"y/{name}.png", noise(*size, seed=seed))
    pack = build_pairs(tmp_path, tmp_path, {"x": "x", "y": "y"}, resize=[4, 4])
    assert [
        finding(pack, f"pair_{code}").samples for code in ("identical", "unequal", "scaled")
    ] == [[0], [1], [2]]
    rings = [[5, 5, 25, 5, 25, 25]], [[35, 5, 55, 5, 55, 25]]
    pack = build_coco(tmp_path, one_image(tmp_path, [{"segmentation": ring} for ring in rings]))
    assert (finding(pack, "box_off_mask").examples, len(found(pack))) == (
        ["a.png: annotation 2"],
        1,
    )


def test_overlays_lie_where_the_annotations_do(tmp_path):
    annotation = {
        "bbox": [10, 20, 30, 15],
        "segmentation": [[10, 20, 40, 20, 40, 35, 10, 35]],
        "keypoints": [50, 10, 2],
    }
    pack = build_coco(
        tmp_path, one_image(tmp_path, [annotation]), normalize="imagenet", storage="float16"
    )
    tile = tile_of(pack, 0, 120)
    assert np.array_equal(np.asarray(tile.picture)[::2, ::2], noise(40, 60, 3))
    assert tile.layers["masks"].getbbox() == (20, 40, 80, 70)
    assert tile.layers["boxes"].getbbox() == (20, 27, 81, 71)  # with its name above it
    assert tile.layers["keypoints"].getbbox() == (98, 18, 103, 23)


def test_preview_command(shapes, tmp_path):
    sheet = tmp_path / "sheet.png"
    assert cli_json("preview", shapes.path, "-o", sheet, "--sample", 3, "--sample", -1)[
        "samples"
    ] == [3, 19]
    assert Image.open(sheet).width > 2 * 320
    assert len(cli_json("preview", shapes.path, "-o", sheet)["samples"]) == 12


@pytest.mark.parametrize(
    ("photometric", "levels"), [("MONOCHROME2", [0, 128, 255]), ("MONOCHROME1", [255, 170, 0])]
)
def test_ct_is_windowed_and_the_right_way_round(tmp_path, photometric, levels):
    write_slice(
        tmp_path / "d/a.dcm",
        np.array([[-1000, 40, 2120, 2120]]),
        "s",
        0,
        PhotometricInterpretation=photometric,
    )
    pack = build_folder(tmp_path / "d", tmp_path)
    assert tones.shown(pack[0]["image"], pack.fields["image"])[0, :3, 0].tolist() == levels


def test_report_in_a_browser(tmp_path):
    coco = shapes_coco(tmp_path)
    coco["categories"][0]["name"] = NASTY
    coco["annotations"][0]["bbox"][2] = 500
    coco["annotations"].append({"id": 0, "image_id": 100, "caption": NASTY})
    cli("report", build_coco(tmp_path, coco).path, "-o", tmp_path / "r.html")
    quiet = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=needed(shutil.which("chromium"), "Chromium"), args=quiet
        )
        page, events = browser.new_page(offline=True), []
        page.on("request", lambda request: events.append(request.url.partition(":")[0]))
        page.on("pageerror", events.append)
        page.goto((tmp_path / "r.html").as_uri())
        cards = page.locator("figure:visible")
        assert (cards.count(), page.title()) == (20, "out.pack")
        assert NASTY in page.locator("#sample-0").inner_text()
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        page.select_option("[name=label]", label=NASTY)
        assert cards.count() == 10
        page.select_option("[name=label]", "")
        page.select_option("[name=finding]", "box_clipped")
        assert cards.get_attribute("id") == "sample-1"
        page.uncheck("[name=masks]")
        assert [page.locator(f"img.{layer}:visible").count() for layer in ("masks", "boxes")] == [
            0,
            1,
        ]
        assert set(events) <= {"file", "data"}


def test_report_size_is_bounded(tmp_path):
    sizes = []
    for count in (400, 12_000):
        samples = [{"image": noise(2, 2, seed=i), "label": i // 2} for i in range(count)]
        packer.write(samples, tmp_path / "p", fields={"image": {"kind": "image"}})
        sizes.append(report(reader.Pack(tmp_path / "p"), tmp_path / "r.html")["bytes"])
    assert sizes[1] < 1.2 * sizes[0]


def test_diff(tmp_path):
    coco = shapes_coco(tmp_path, 6)
    a = reader.Pack(shutil.copytree(build_coco(tmp_path, coco).path, tmp_path / "a"))
    assert "identical" in cli("diff", a.path, tmp_path / "out.pack").stdout
    coco["annotations"][1]["category_id"], coco["categories"][0]["name"] = 9, "wolf"
    save(tmp_path / "images/4.png", ~a[4]["image"])
    b = build_coco(tmp_path, coco | {"images": coco["images"][1:]}, normalize="unit")
    result = cli_json("diff", a.path, b.path)
    assert (result["both"], result["only_a"], result["only_b"]) == (
        [[1, 0], [2, 1], [3, 2], [5, 4]],
        [0, 4],
        [3],
    )
    assert result["changed"] == [{"a": 2, "b": 1, "fields": ["labels"]}]
    assert (result["classes"], result["settings"]) == (
        {"7": {"a": "dog", "b": "wolf"}},
        {"normalize": {"a": None, "b": "unit"}},
    )
    assert "image.normalize" in cli("diff", a.path, b.path).stdout
    assert diff(a, build_coco(tmp_path, coco, resize=[9, 9]))["changed_fields"]["image"] == 5


def assert_packs_again(pack, folder, names):
    again = build(export(pack, folder)["recipe"])
    assert again.classes == pack.classes
    for ours, theirs in zip(reader.Dataset(again, names), reader.Dataset(pack, names), strict=True):
        same_samples(ours, theirs)


@pytest.mark.parametrize("fit", ["stretch", "pad"])
def test_export_coco(tmp_path, fit):
    coco = shapes_coco(tmp_path)
    coco["annotations"].append({"id": 1, "image_id": 100, "caption": "é"})
    pack = build_coco(tmp_path, coco, resize={"size": [50, 70], "fit": fit}, normalize="imagenet")
    moved = {"original_size", "resize_scale", "area"}
    assert_packs_again(pack, tmp_path / "e", pack.fields.keys() - moved)
    theirs = COCO(tmp_path / "e/annotations.json")
    height, width = pack[3]["valid_size"]
    for annotation, mask in zip(theirs.imgToAnns[103], pack[3]["masks"], strict=True):
        assert np.array_equal(theirs.annToMask(annotation), mask[:height, :width])
        assert annotation["area"] == pytest.approx(np.prod(annotation["bbox"][2:]), rel=1e-4)
    assert "not an empty folder" in cli("export", pack.path, "-o", tmp_path / "e", status=1).stderr


def test_export_of_the_other_sources(tmp_path):
    for i in range(4):
        write_exr(tmp_path / f"exr/{'ab'[i % 2]}/{i}.exr", noise(5, 6, 3, seed=i) / 7)
        write_slice(tmp_path / f"ct/{i}.dcm", noise(5, 6, seed=i).astype(int) - 900, "s", -i)
        save(tmp_path / f"mask/{i}.png", noise(5, 6, seed=i))
    (tmp_path / "t.csv").write_text("a/0.exr,a/2.exr,b/1.exr\nb/1.exr,b/3.exr,a/0.exr")
    triplets = {"type": "triplets", "root": tmp_path / "exr", "table": tmp_path / "t.csv"}
    assert_packs_again(
        build({"source": triplets}, tmp_path / "t"), tmp_path / "1", ["anchor", "negative"]
    )
    pack = build_folder(tmp_path / "exr", tmp_path, channels=["B", "R"], normalize="log1p")
    assert_packs_again(pack, tmp_path / "2", None)
    pack = build_pairs(
        tmp_path,
        tmp_path,
        {"ct": "ct", "m": "mask"},
        normalize="minmax",
        fields={"m": {"kind": "mask"}},
    )
    assert_packs_again(pack, tmp_path / "3", ["ct", "m", "ct_max"])
    assert diff(pack, reader.Pack(tmp_path / "3/recipe.pack"))["samples"]["both"] == 4


def test_export_passes_no_damage_on(shapes, tmp_path):
    pack = shutil.copytree(shapes.path, tmp_path / "p")
    with open(pack / shapes._manifest.shards[-1].pixels["image"].name, "r+b") as file:
        file.seek(999)
        file.write(b"damage")
    assert "checksum" in cli("export", pack, "-o", tmp_path / "e", status=1).stderr
    assert not list((tmp_path / "e").iterdir())


def test_export_stays_in_its_folder(tmp_path):
    paths = [
        "../../x.png",
        str(tmp_path / "y.png"),
        "C:\\z.png",
        "..",
        "=cmd()",
        "nul.png",
        "a.png",
        "A.jpg",
    ]
    samples = [
        {"../i": Image.fromarray(noise(3, 3, seed=i)), "path": p, "label": i % 2}
        for i, p in enumerate(paths)
    ]
    packer.write(samples, tmp_path / "p", classes=["=1+1", "b"])
    out = tmp_path / "deep/down/e"
    again = build(export(reader.Pack(tmp_path / "p"), out)["recipe"], tmp_path / "p2")
    assert [s["image"].tolist() for s in again] == [
        s["../i"].tolist() for s in reader.Pack(tmp_path / "p")
    ]
    assert [out in path.parents for path in tmp_path.rglob("*.png")] == [True] * 8
    assert "=" not in (out / "labels.csv").read_text()
    assert [
        json.loads(line)["path"] for line in (out / "samples.jsonl").read_text().splitlines()
    ] == paths


def test_summaries(shapes, tmp_path):
    assert all(words in repr(shapes) for words in ("20 samples", "3 classes", "48x64x3"))
    train, _ = reader.split(reader.Dataset(shapes, augment=[reader.RandomFlip()]), [0.5, 0.5])
    assert all(words in repr(train) for words in ("10 samples", "RandomFlip(p=0.5", "boxes"))
    packer.write([{NASTY: 1}], tmp_path)
    assert "&lt;img" in reader.Dataset(tmp_path)._repr_html_()
