"""A pack that an earlier release built wrongly is not kept. The releases are taken from git."""

import io
import json
import shutil
import subprocess
import sys
import tarfile

import pytest
from support import ROOT, coco_recipe, finding, found, noise, one_image, recipe_file, save

import packer
import reader


def release(commit, tmp_path_factory):
    command = ["git", "-C", ROOT, "archive", commit, "packer", "reader"]
    cloned = shutil.which("git") and (ROOT / ".git").exists()
    archive = subprocess.run(command, capture_output=True) if cloned else None
    if not archive or archive.returncode:
        pytest.skip("needs git, and that release in this clone's history")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")

    def build(recipe):
        command = [sys.executable, "-m", "packer", "build", recipe, "--workers", "0", "--json"]
        done = subprocess.run(command, capture_output=True, check=True, cwd=folder)
        return reader.Pack(json.loads(done.stdout)["output"])

    return build


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    return release("a4b7d66", tmp_path_factory)


def test_only_the_tables_of_instances_read_otherwise_are_redone(tmp_path, tmp_path_factory):
    rows = {
        "plain": "0 .1 .1 .5 .1 .5 .5",
        "slanted": "0 -.5 0 .25 .75 .25 1 -.5 .25",
        "speck": "0 0 0 .01 0 .01 .01",
        "unmasked": "0 .5 .5 .5 .5",
    }
    for seed, (name, row) in enumerate(rows.items()):
        save(tmp_path / f"set/{name}.png", noise(40, 60, 3, seed=seed))
        (tmp_path / f"set/{name}.txt").write_text(row)
    keys = {"source": {"type": "yolo", "images": "set"}, "shard_size": 7200}
    old = release("462e7d7", tmp_path_factory)(recipe_file(tmp_path, keys))
    assert old[1]["boxes"].tolist() == [[0, 0, 15, 40]] and "not_in_pixels" in found(old)
    result = packer.build(recipe_file(tmp_path, keys | {"accept": ["mask_missing"]}), workers=0)
    assert (result["shards"], result["tables_built"], result["images_decoded"]) == (4, 3, 0)
    pack = reader.Pack(result["output"])
    assert pack[1]["boxes"].tolist() == [[0, 20, 15, 40]]
    assert finding(pack, "mask_missing").count == 1


def test_a_rotated_box_redoes_its_table_alone(tmp_path, first_release):
    coco = one_image(tmp_path, [{"bbox": [20, 15, 20, 10], "attributes": {"rotation": 90}}])
    save(tmp_path / "images/b.png", noise(40, 60, 3, seed=1))
    coco["images"].append(coco["images"][0] | {"id": 2, "file_name": "b.png"})
    recipe = recipe_file(tmp_path, coco_recipe(tmp_path, coco, shard_size=7200))
    assert first_release(recipe)[0]["boxes"].tolist() == [[20, 15, 40, 25]]
    result = packer.build(recipe, workers=0)
    assert (result["shards"], result["tables_built"], result["images_decoded"]) == (2, 1, 0)
    assert result["reasons"] == ["new annotations, labels or sizes in 1 shard(s)"]
    assert reader.Pack(result["output"])[0]["boxes"].tolist() == [[25, 10, 35, 30]]
    assert packer.build(recipe, workers=0)["reasons"] == ["nothing changed"]


def test_scores_and_a_file_from_another_folder(tmp_path, first_release):
    for number, name in enumerate(["dog/1.png", "dog/2.png", "dog/3.png"]):
        save(tmp_path / name, noise(4, 4, seed=number))
    (tmp_path / "t.csv").write_text("path,label\ndog/1.png,10.25\ndog/2.png,2.5\ncat/3.png,3.5")
    source = {"type": "folder", "labels": "t.csv"}
    recipe = recipe_file(tmp_path, {"source": source, "on_error": "skip"})
    assert first_release(recipe).column("label").tolist() == [0, 1, 2]
    result = packer.build(recipe, workers=0)
    assert reader.Pack(result["output"]).column("label").tolist() == [10.25, 2.5]
    assert result["reasons"][-1] == "new annotations, labels or sizes in 1 shard(s)"
