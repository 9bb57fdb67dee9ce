"""Damaged packs: always a PackError, never a crash or a wrong sample."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest
from support import build, cli_json, coco_recipe, shapes_coco

import packer
import reader
from packer.commands.look.inspection import verify
from reader.store.pack import store_of

PARTS = ["table", "index", "pixels"]


@pytest.fixture
def project(tmp_path):
    recipe = coco_recipe(tmp_path, shapes_coco(tmp_path, 6), resize=[40, 40], shard_size=1)
    return recipe, Path(build(recipe).path)


def file_of(pack, part, shard):
    entry = json.loads((pack / "manifest.json").read_text())["shards"][shard][part]
    return pack / (entry["image"] if part == "pixels" else entry)["name"]


def flip(path, bit):
    data = bytearray(path.read_bytes())
    data[bit // 8] ^= 1 << bit % 8
    path.write_bytes(data)


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("damage", ["truncated", "emptied", "missing", "swapped"])
def test_found_on_first_touch_and_repaired(project, part, damage):
    recipe, pack = project
    path, pack_id = file_of(pack, part, 1), reader.Pack(pack).pack_id
    {
        "truncated": lambda: os.truncate(path, path.stat().st_size - 100),
        "emptied": lambda: os.truncate(path, 0),
        "missing": path.unlink,
        "swapped": lambda: shutil.copy(file_of(pack, part, 5), path),
    }[damage]()
    assert reader.Dataset(pack)[0]["path"] == "0.png"
    with pytest.raises(reader.PackError, match=path.name):
        reader.Pack(pack)[1]
    with pytest.raises(reader.PackError, match=f"sample 1: .*{path.name}"):
        list(reader.Loader(reader.Dataset(pack), 4))
    result = packer.build(recipe, workers=0)
    assert (result["pack_id"], result["images_decoded"]) == (pack_id, int(part == "pixels"))
    assert "repaired" in result["reasons"][0]
    assert verify(store_of(pack))["ok"]


@pytest.mark.parametrize("part", PARTS)
def test_a_flipped_bit(project, part):
    recipe, pack = project
    path = file_of(pack, part, 2)
    flip(path, path.stat().st_size * 4)
    assert [pack / p["file"] for p in cli_json("verify", pack, status=1)["problems"]] == [path]
    with pytest.raises(reader.PackError, match="checksum"):
        reader.Dataset(pack, verify=True)[2]
    packer.build(recipe, workers=0)
    assert reader.Dataset(pack, verify=True)[2]["path"] == "2.png"


def test_any_flipped_bit_of_the_manifest(project):
    recipe, pack = project
    manifest = pack / "manifest.json"
    good = manifest.read_bytes()
    for bit in random.Random(0).sample(range(len(good) * 8), 300):
        manifest.write_bytes(good)
        flip(manifest, bit)
        with pytest.raises(reader.PackError, match=r"manifest\.json"):
            reader.Pack(pack, verify=True)
    manifest.write_bytes(good.replace(b'"cat"', b'"cau"'))
    assert cli_json("verify", pack, status=1)["problems"][0]["file"] == "manifest.json"
    manifest.write_bytes(good[:99])
    assert packer.build(recipe, workers=0)["images_decoded"] == 0
    assert manifest.read_bytes() == good


@pytest.mark.parametrize(
    "name", ["../outside.arrow", "/etc/hostname", "shards/../../x.arrow", "C:\\x.arrow"]
)
def test_a_manifest_cannot_name_a_file_outside(project, name):
    manifest = project[1] / "manifest.json"
    content = json.loads(manifest.read_text())
    content["shards"][0]["table"]["name"] = name
    manifest.write_text(json.dumps(content))
    with pytest.raises(reader.PackError, match="not a valid manifest"):
        reader.Pack(project[1])


@pytest.mark.parametrize(
    "change",
    [{"dtype": "object"}, {"dtype": "float64"}, {"shape": [400, 400, 3]}, {"shape": [40, 40, 4]}],
)
def test_a_manifest_cannot_misdescribe_the_pixels(project, change):
    manifest = project[1] / "manifest.json"
    content = json.loads(manifest.read_text())
    content["fields"]["image"] |= change
    manifest.write_text(json.dumps(content))
    with pytest.raises(reader.PackError):
        reader.Dataset(project[1])[0]
