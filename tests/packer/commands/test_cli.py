import os
import shutil

import pytest
from support import WINDOWS, cli, cli_json, coco_recipe, one_image, recipe_file, shapes_coco

import packer
import reader


def test_build_inspect_verify(tmp_path):
    recipe = recipe_file(tmp_path, coco_recipe(tmp_path, shapes_coco(tmp_path), resize=[200, 200]))
    pack = tmp_path / "other.pack"
    estimate = cli_json("build", recipe, "-o", pack, "--dry-run")
    assert not pack.exists()
    built = cli_json("build", recipe, "-o", pack, "--strict")
    assert (built["samples"], built["images_decoded"]) == (20, 20)
    assert estimate["estimated_bytes"] == pytest.approx(built["bytes"], rel=0.05)
    seen = cli_json("inspect", pack, "--sample", 2, "--shard", 0)
    assert seen["bytes"] == sum(file.stat().st_size for file in pack.glob("shards/*"))
    assert (seen["format_version"], seen["pack_id"]) == (1, built["pack_id"])
    assert seen["class_counts"] == {"3": 15, "7": 10, "9": 5}
    assert (seen["sample"]["labels"], seen["shard"]["rows"]) == ([3, 7], 20)
    assert "200x200x3" in cli("inspect", pack).stdout
    assert cli_json("verify", pack)["ok"]


def test_exit_codes(tmp_path, shapes):
    assert "not a pack" in cli("inspect", tmp_path, status=1).stderr
    assert "no sample 20" in cli("inspect", shapes.path, "--sample", 20, status=2).stderr
    assert "cannot read the recipe" in cli_json("build", tmp_path / "no.yaml", status=2)["error"]


def test_strict_publishes_nothing(tmp_path):
    recipe = recipe_file(
        tmp_path, coco_recipe(tmp_path, one_image(tmp_path, [{"bbox": [1, 1, 99, 9]}]))
    )
    assert cli_json("build", recipe, "--strict", status=1)["findings"][0]["code"] == "box_clipped"
    assert not (tmp_path / "out.pack/manifest.json").exists()
    assert "box_clipped" in cli("build", recipe).stdout


def test_too_small_a_disk_is_refused_before_decoding(tmp_path):
    count = shutil.disk_usage(tmp_path).free // (3 * 20000**2) + 2
    coco = one_image(tmp_path, [])
    coco["images"] = [coco["images"][0] | {"id": i} for i in range(count)]
    with pytest.raises(reader.PackError, match=r"needs about .* free"):
        packer.build(coco_recipe(tmp_path, coco, resize=[20000, 20000]), workers=0)
    assert not os.listdir(tmp_path / "out.pack/shards")


def test_names_cannot_drive_the_terminal(tmp_path):
    coco = one_image(tmp_path, [{}], categories=[{"id": 1, "name": "\x1b[2J[bold]x"}])
    output = packer.build(coco_recipe(tmp_path, coco), workers=0)["output"]
    assert "\\x1b[2J[bold]x" in cli("inspect", output).stdout


def test_bench(shapes):
    result = cli_json("bench", shapes.path, "--seconds", 0.1)
    if WINDOWS:  # it can neither drop a file's pages nor tell private memory from shared
        assert result["cold_samples_per_second"] is result["shared_bytes"] is None
        assert min(result["warm_samples_per_second"], result["rss_bytes"]) > 0
        return
    assert min(result["cold_samples_per_second"], result["warm_samples_per_second"]) > 0
    assert (
        20 * 48 * 64 * 3
        <= result["shared_bytes"]
        < 10**6
        < result["private_bytes"]
        < result["rss_bytes"]
    )
