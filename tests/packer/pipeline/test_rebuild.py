"""A rebuild does only what changed, and readers keep their version."""

import os
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import (
    cli,
    cli_json,
    coco_recipe,
    noise,
    not_on_windows,
    recipe_file,
    same_samples,
    save,
    shapes_coco,
)

import packer
import reader
from packer.output.folder import Output

KEYS = {"resize": [30, 30], "normalize": "unit", "shard_size": 12_000}


class Project:
    def __init__(self, root):
        self.root, self.coco, self.pack = root, shapes_coco(root, 40), root / "out.pack"
        self.first = self.build()

    def build(self, output=None, **keys):
        return packer.build(coco_recipe(self.root, self.coco, **KEYS | keys), output, workers=0)

    def rebuild(self, **keys):
        """Also checks that the result is what a build from nothing gives."""
        result = self.build(**keys)
        shutil.rmtree(self.root / "fresh", ignore_errors=True)
        assert result["pack_id"] == self.build(self.root / "fresh", **keys)["pack_id"]
        return result


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_nothing_changed(project):
    (project.root / "images/3.png").touch()
    shutil.rmtree(project.pack / ".packer")
    result = project.rebuild()
    assert (result["images_decoded"], result["tables_built"]) == (0, 0)
    assert result["reasons"] == ["nothing changed"]


def test_a_fixed_label(project):
    project.coco["annotations"][0]["category_id"] = 9
    result = project.rebuild()
    assert (result["images_decoded"], result["tables_built"]) == (0, 1)
    assert "annotations" in result["reasons"][0]
    assert reader.Pack(project.pack)[1]["labels"].tolist() == [9]


@pytest.mark.parametrize("as_on_windows", [False, True])
def test_a_changed_picture_with_its_old_size_and_time(project, monkeypatch, as_on_windows):
    if as_on_windows:
        monkeypatch.setattr("packer.files.locators._KNOWS_CHANGE_TIME", False)
        shutil.rmtree(project.pack / ".packer")
    path = project.root / "images/17.png"
    pixels = np.asarray(Image.open(path))
    before = save(path, pixels, format="BMP").stat()
    monkeypatch.setattr("packer.sources.pictures.probing._SETTLED_NS", 0)
    project.build()
    remembered = any(project.pack.glob(".packer/headers*"))
    assert remembered == (sys.platform != "win32" and not as_on_windows)
    save(path, ~pixels, format="BMP")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    result = project.rebuild()
    assert (result["pixel_shards_built"], result["tables_built"]) == (1, 0)


def test_a_removed_sample_spares_most_later_shards(project):
    del project.coco["images"][0]
    assert project.rebuild()["pixel_shards_built"] <= project.first["shards"] // 2


@pytest.mark.parametrize(
    ("keys", "decoded"),
    [
        ({"normalize": "dataset"}, 0),
        ({"resize": {"size": [30, 30], "filter": "bicubic"}}, 40),
        ({"resize": {"size": [30, 30], "fit": "pad"}}, 40),
        ({"channels": "gray"}, 40),
        ({"dtype": "uint16"}, 40),
        ({"storage": "float16"}, 40),
        ({"storage": {"jpeg": 50}}, 40),
    ],
)
def test_a_changed_setting(project, keys, decoded):
    result = project.rebuild(**keys)
    assert result["images_decoded"] == decoded
    assert result["reasons"][0] == f"settings changed: {next(iter(keys))}"


def test_float_storage_follows_its_normalization(project):
    project.build(storage="float32")
    assert project.rebuild(storage="float32", normalize="imagenet")["images_decoded"] == 40


@not_on_windows
def test_a_job_keeps_its_version_until_clean(project):
    dataset = reader.Dataset(project.pack)
    expected, worker = reader.Dataset(project.pack)[39], pickle.dumps(dataset)
    project.build(resize=[9, 9])
    same_samples(dataset[39], expected)
    same_samples(pickle.loads(worker)[39], expected)
    mine = [
        save(project.pack / name, noise(2, 2), format="PNG")
        for name in ("a", "shards/b.npy", "versions/c.json")
    ]
    planned = cli_json("clean", project.pack, "--dry-run")
    assert cli_json("clean", project.pack) == planned | {"dry_run": False}
    assert planned["bytes_freed"] > project.first["bytes"]
    assert all(map(Path.exists, mine))
    assert len(os.listdir(project.pack / "shards")) == cli_json("verify", project.pack)["files"] + 1
    same_samples(dataset[39], expected)  # what is mapped stays
    with pytest.raises(reader.PackError, match="rebuilt and cleaned"):
        pickle.loads(worker)[0]


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "shards/mine.npy"])
def test_what_is_not_a_pack_is_left_alone(project, name):
    mine = project.root / "mine" / name
    mine.parent.mkdir(parents=True)
    mine.write_text("{}")
    for output in (project.root / "mine", mine):
        with pytest.raises(reader.PackError, match="is not a pack"):
            project.build(output)
    cli("clean", project.root / "mine", status=1)
    assert [p for p in (project.root / "mine").rglob("*") if p.is_file()] == [mine]


def test_every_rank_can_build(tmp_path):
    recipe = recipe_file(tmp_path, coco_recipe(tmp_path, shapes_coco(tmp_path, 8)))
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(cli_json, "build", recipe, "--wait", "--workers", 0) for _ in range(3)]
    results = [call.result() for call in calls]
    assert sorted(result["images_decoded"] for result in results) == [0, 0, 8]
    assert len({result["pack_id"] for result in results}) == 1


def test_a_build_waits_for_the_lock(tmp_path):
    recipe = coco_recipe(tmp_path, shapes_coco(tmp_path, 2))
    with ThreadPoolExecutor(1) as pool:
        with Output(recipe["output"]).locked():
            waiting = pool.submit(packer.build, recipe, workers=0, wait=True)
            assert not wait([waiting], 0.5).done
        assert waiting.result()["samples"] == 2
