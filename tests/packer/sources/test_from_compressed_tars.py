"""Builds, rebuilds, dry runs and `init` on compressed tars."""

import gzip
import json
import os
import random
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import noise, one_image, recipe_file, save, stopped

import packer
import reader
from packer.commands.clean import clean
from packer.commands.init.init import init
from packer.files import compression
from packer.files.scratch import Scratch, scratch_in
from reader import PackError

VOC = """<annotation><filename>{}.png</filename><object><name>cat</name><bndbox>
<xmin>2</xmin><ymin>2</ymin><xmax>6</xmax><ymax>7</ymax></bndbox></object></annotation>"""
MHD = "NDims = 3\nDimSize = 8 8 4\nElementType = MET_SHORT\nElementDataFile = {}.raw\n"
SOURCES = {
    "folder": {"root": "@/pets"},
    "coco": {"annotations": "@/coco.json", "images": "@/images", "panoptic": "@/coco"},
    "yolo": {"data": "@/yolo/data.yaml"},
    "voc": {"annotations": "@/voc/Annotations", "images": "@/voc/JPEGImages"},
    "table": {"table": "@/labels.csv"},
    "table parquet": {"table": "@/pets.parquet"},
    "pairs": {"root": "@/pets", "members": {"a": "cat", "b": "dog"}},
    "volumes": {"root": "@/scans", "members": {"image": "*.mhd"}},
}


def packed(root, path, shuffle=True):
    files = sorted(file for file in root.rglob("*") if file.is_file())
    if shuffle:
        random.Random(0).shuffle(files)
    with tarfile.open(path, "w:gz") as archive:
        for file in files:
            archive.add(file, file.relative_to(root).as_posix())
    return path


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    """The folder `data`, and data.tar.gz with its files in no order."""
    root = tmp_path_factory.mktemp("forms") / "data"
    names = [f"pets/{kind}/{i}.png" for kind in ("cat", "dog") for i in range(3)]
    pictures = [*names, "yolo/images/train/0.png", "voc/JPEGImages/0.png"]
    for seed, name in enumerate(pictures):
        save(root / name, noise(8, 8, 3, seed=seed))
    segments = [{"id": 1, "category_id": 1, "bbox": [5, 5, 20, 20]}]
    coco = one_image(root, [{"file_name": "a.png", "segments_info": segments}])
    save(root / "coco/a.png", noise(40, 60) % 2)
    texts = {
        "pets/README": "no picture",
        "coco.json": json.dumps(coco),
        "labels.csv": "path,label\n" + "".join(f"{name},{name[5:8]}\n" for name in names),
        "yolo/data.yaml": "train: images/train\nnames: [cat]\n",
        "yolo/labels/train/0.txt": "0 0.5 0.5 0.5 0.5\n",
        "voc/Annotations/0.xml": VOC.format(0),
        "scans/0.mhd": MHD.format(0),
    }
    for name, content in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    np.arange(256, dtype="<i2").tofile(root / "scans/0.raw")
    cells = [{"bytes": (root / name).read_bytes(), "path": name} for name in names]
    pq.write_table(pa.table({"image": cells}), root / "pets.parquet")
    packed(root, root.with_suffix(".tar.gz"))
    return root.parent


@pytest.fixture
def inflations(monkeypatch):
    """The names of the tars that this process inflates. Files count as settled at once."""
    names = []

    def counted(stream, path):
        names.append(Path(path).name)
        return compression.inflated(stream, path)

    monkeypatch.setattr("packer.files.inflating.inflated", counted)
    monkeypatch.setattr("packer.sources.pictures.probing._SETTLED_NS", 0)
    monkeypatch.setattr("packer.files.locators._KNOWS_CHANGE_TIME", True)
    return names


def recipe_of(name, place, **keys):
    written = json.dumps(SOURCES[name] | {"type": name.split()[0]})
    return {"source": json.loads(written.replace("@", place.as_posix())), **keys}


def copies_in(pack):
    return list(pack.glob(".packer/inflated*"))


def shard(path, labels, seed=0):
    root = path.with_name(f".{path.name}")
    for number, label in enumerate(labels):
        save(root / f"{seed}_{number}.png", noise(8, 8, 3, seed=10 * seed + number))
        (root / f"{seed}_{number}.cls").write_text(str(label))
    packed(root, path, shuffle=False)
    shutil.rmtree(root)
    return path


@pytest.mark.parametrize("name", SOURCES)
def test_the_pack_is_that_of_the_folder(forms, tmp_path, inflations, name):
    if name == "volumes":
        pytest.importorskip("SimpleITK")
    plain = packer.build(recipe_of(name, forms / "data"), tmp_path / "a", workers=0)
    recipe = recipe_of(name, forms / "data.tar.gz")
    assert packer.build(recipe, tmp_path / "b", workers=0)["pack_id"] == plain["pack_id"]
    assert (inflations, copies_in(tmp_path / "b")) == (["data.tar.gz"], [])
    again = packer.build(recipe, tmp_path / "b", workers=0)
    assert (again["pack_id"], again["images_decoded"]) == (plain["pack_id"], 0)
    assert len(inflations) == (2 if name == "table parquet" else 1)
    assert sorted(os.listdir(forms)) == ["data", "data.tar.gz"]


def test_workers_find_the_copy_or_make_it(forms, tmp_path, inflations):
    """A worker looks up a panoptic PNG by its path."""
    for size in (20, 30):
        keys = {"resize": [size, size]}
        plain = packer.build(recipe_of("coco", forms / "data", **keys), tmp_path / "a", workers=0)
        ours = packer.build(
            recipe_of("coco", forms / "data.tar.gz", **keys), tmp_path / "b", workers=1
        )
        assert (ours["pack_id"], ours["images_decoded"]) == (plain["pack_id"], 1)
    assert (inflations, copies_in(tmp_path / "b")) == (["data.tar.gz"], [])


def test_only_a_changed_shard_is_inflated(tmp_path, inflations):
    for number in range(3):
        shard(tmp_path / f"{number}.tgz", [0, 1], number)
    recipe = {"source": {"type": "webdataset", "shards": tmp_path / "*.tgz"}}
    packer.build(recipe, tmp_path / "p", workers=0)
    shard(tmp_path / "1.tgz", [1, 0, 2], 1)
    assert packer.build(recipe, tmp_path / "p", workers=0)["images_decoded"] == 1
    assert inflations == ["0.tgz", "1.tgz", "2.tgz", "1.tgz"]
    assert [sample["label"] for sample in reader.Pack(tmp_path / "p")] == [0, 1, 1, 0, 2, 0, 1]
    assert len(list(tmp_path.glob("p/.packer/listings*/*"))) == 3


def test_a_damaged_listing_is_made_again(tmp_path, inflations):
    recipe = {"source": {"type": "webdataset", "shards": shard(tmp_path / "0.tgz", [0, 1])}}
    first = packer.build(recipe, tmp_path / "p", workers=0)
    (listing,) = tmp_path.glob("p/.packer/listings*/*")
    data = listing.read_bytes()
    for damaged in (b"", data[:-9], data[:-1] + bytes([data[-1] ^ 1])):
        listing.write_bytes(damaged)
        assert packer.build(recipe, tmp_path / "p", workers=0)["pack_id"] == first["pack_id"]
    assert len(inflations) == 4


def test_an_archive_that_may_change_unseen_is_not_remembered(tmp_path, inflations, monkeypatch):
    monkeypatch.setattr("packer.files.locators._KNOWS_CHANGE_TIME", False)
    recipe = {"source": {"type": "webdataset", "shards": shard(tmp_path / "0.tgz", [0, 1])}}
    decoded = [packer.build(recipe, tmp_path / "p", workers=0)["images_decoded"] for _ in range(2)]
    assert (decoded, len(inflations)) == ([2, 0], 2)


def test_a_full_disk_is_never_skipped(forms, tmp_path, inflations, monkeypatch):
    recipe = recipe_of("folder", forms / "data.tar.gz", on_error="skip")
    packer.build(recipe | {"limit": 2}, tmp_path / "p", workers=0)
    monkeypatch.setattr(Scratch, "room", lambda self: 0)
    with pytest.raises(PackError, match=r"^unpacking \S*data.tar.gz needs"):
        packer.build(recipe, tmp_path / "p", workers=0)
    assert (len(reader.Pack(tmp_path / "p")), copies_in(tmp_path / "p")) == (2, [])


def test_a_message_names_the_archive(tmp_path):
    save(tmp_path / "d/a.png", noise(8, 8))
    (tmp_path / "d/coco.json").write_text("{")
    path = packed(tmp_path / "d", tmp_path / "d.tgz")
    source = {"type": "coco", "annotations": path / "coco.json", "images": path}
    with pytest.raises(PackError) as error:
        packer.build({"source": source}, tmp_path / "p", workers=0)
    assert str(error.value).startswith(f"{path / 'coco.json'} is not valid JSON")
    assert not copies_in(tmp_path / "p")


def test_a_dry_run_leaves_nothing(forms, tmp_path):
    recipe = recipe_of("folder", forms / "data.tar.gz")
    result = packer.build(recipe, tmp_path / "new/p", workers=0, dry_run=True)
    assert (result["samples"], os.listdir(tmp_path)) == (6, [])


def test_an_interrupted_build_leaves_no_copy(forms, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("packer.files.tar_copies.wait", interrupt)
    with pytest.raises(KeyboardInterrupt):
        packer.build(recipe_of("folder", forms / "data.tar.gz"), tmp_path / "p", workers=0)
    assert not copies_in(tmp_path / "p")


def test_what_a_killed_build_left_is_removed(forms, tmp_path):
    recipe, pack = recipe_of("folder", forms / "data.tar.gz"), tmp_path / "p"
    code = """
import os, sys, packer, packer.pipeline.building as building
building.plan_fields = lambda *_: os._exit(9)
packer.build(sys.argv[1], sys.argv[2], workers=0, dry_run=True)
"""
    command = [sys.executable, "-c", code, recipe_file(tmp_path, recipe), pack]
    assert subprocess.run(command).returncode == 9
    other = shutil.copytree(pack, tmp_path / "q")
    size = len(gzip.decompress((forms / "data.tar.gz").read_bytes()))
    assert clean(pack)["bytes_freed"] == size and not copies_in(pack)
    packer.build(recipe_of("folder", forms / "data"), other, workers=0)
    assert not copies_in(other)


def test_the_copies_of_a_running_command_are_kept(tmp_path):
    with scratch_in(tmp_path / "p/.packer") as running:
        (running.path / "copy").write_bytes(b"1")
        assert clean(tmp_path / "p")["bytes_freed"] == 0
        assert (running.path / "copy").exists()


def test_the_classes_of_compressed_training_shards_are_compared(tmp_path):
    for seed, (name, labels) in enumerate({"train-0": "b", "train-1": "a", "val-0": "b"}.items()):
        path = shard(tmp_path / f"{name}.tar.gz", labels, seed)
    recipe = {"source": {"type": "webdataset", "shards": path}}
    assert "classes_differ" in stopped(packer.build, recipe, tmp_path / "p", workers=0)


def test_init_names_the_recipe_after_the_archive(forms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    init(packed(forms / "data/pets", tmp_path / "pets.tar.gz"))
    assert sorted(os.listdir()) == ["pets.tar.gz", "pets.yaml"]
    packer.build("pets.yaml", workers=0)
    assert reader.Pack("pets.pack").classes == {0: "cat", 1: "dog"}


def test_init_inflates_only_the_first_shards(tmp_path, inflations, monkeypatch):
    monkeypatch.setattr("packer.commands.init.contents._MOST_INFLATED", 1)
    for seed, name in enumerate(["train-00", "train-01", "train-02", "val-00", "val-01"]):
        shard(tmp_path / f"d/{name}.tar.gz", [0, 1], seed)
    recipes = init(tmp_path / "d", tmp_path / "r.yaml")["recipes"]
    assert sorted(inflations) == ["train-00.tar.gz", "val-00.tar.gz"]
    assert [packer.build(recipe, workers=0)["samples"] for recipe in recipes] == [6, 4]


@pytest.mark.parametrize("cut", [0, 1])
def test_init_skips_a_shard_that_is_cut_short(tmp_path, cut):
    paths = [tmp_path / f"d/train-0{number}.tar.gz" for number in range(3)]
    for seed, path in enumerate(paths):
        shard(path, [0, 1], seed)
    os.truncate(paths[cut], paths[cut].stat().st_size // 2)
    (recipe,) = init(tmp_path / "d", tmp_path / "r.yaml")["recipes"]
    assert packer.build(recipe, workers=0)["samples"] == 4


def test_init_names_an_archive_that_is_empty(tmp_path):
    with pytest.raises(PackError, match=r"no pictures in .*empty\.tgz"):
        init(packed(tmp_path, tmp_path / "empty.tgz"), tmp_path / "r.yaml")
