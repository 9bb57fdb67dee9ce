"""Writing a pack as ordinary files."""

import json
import shutil

import numpy as np
import pytest
from make_example_data import write_exr, write_slice
from PIL import Image
from pycocotools.coco import COCO
from support import (
    build,
    build_coco,
    build_folder,
    build_pairs,
    cli,
    noise,
    same_samples,
    save,
    shapes_coco,
)

import packer
import reader
from packer.commands.export.export import export
from packer.commands.look.diff import diff
from reader.store.pack import store_of


def assert_packs_again(pack, folder, names):
    again = build(export(store_of(pack), folder)["recipe"])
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
    assert (
        diff(store_of(pack), store_of(reader.Pack(tmp_path / "3/recipe.pack")))["samples"]["both"]
        == 4
    )


def test_export_passes_no_damage_on(shapes, tmp_path):
    pack = shutil.copytree(shapes.path, tmp_path / "p")
    with open(pack / store_of(shapes).manifest.shards[-1].pixels["image"].name, "r+b") as file:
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
    again = build(export(store_of(tmp_path / "p"), out)["recipe"], tmp_path / "p2")
    assert [s["image"].tolist() for s in again] == [
        s["../i"].tolist() for s in reader.Pack(tmp_path / "p")
    ]
    assert [out in path.parents for path in tmp_path.rglob("*.png")] == [True] * 8
    assert "=" not in (out / "labels.csv").read_text()
    assert [
        json.loads(line)["path"] for line in (out / "samples.jsonl").read_text().splitlines()
    ] == paths
