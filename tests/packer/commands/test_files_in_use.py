"""Windows refuses to delete or replace a file that is open or mapped. Wine allows it if mapped."""

import errno
import os
import shutil
from pathlib import Path

import psutil
import pytest
from support import coco_recipe, same_samples, shapes_coco

import packer
import reader
from packer.commands.clean import clean
from packer.commands.copy import copy
from packer.commands.export.export import export
from packer.commands.look.inspection import verify
from reader.store.pack import store_of


@pytest.fixture(autouse=True)
def rule_of_windows(monkeypatch):
    """It holds for the files that this process really has in use, whether by design or not."""

    def guarded(function, place):
        def call(*paths, **options):
            process, name = psutil.Process(), os.path.basename(paths[place])
            # Wine guards open files itself, and can take a minute to list them.
            opened = [] if psutil.WINDOWS else process.open_files()
            for entry in [*process.memory_maps(), *opened]:
                same = options or Path(entry.path) == Path(paths[place])  # rmtree gives a dir_fd
                if os.path.basename(entry.path) == name and same:
                    raise PermissionError(errno.EACCES, "Access is denied", str(paths[0]))
            return function(*paths, **options)

        return call

    monkeypatch.setattr(os, "unlink", guarded(os.unlink, 0))
    monkeypatch.setattr(os, "replace", guarded(os.replace, 1))


@pytest.fixture
def recipe(tmp_path):
    recipe = coco_recipe(tmp_path, shapes_coco(tmp_path, 6), resize=[30, 30], shard_size=6000)
    packer.build(recipe, workers=0)
    return recipe


def reading(pack, **options):
    """A job that has mapped the first shard."""
    job = reader.Pack(pack, **options)
    job[0]
    return job


def first_shard(pack):
    shard = store_of(pack).manifest.shards[0]
    return shard.index.name, shard.pixels["image"].name


def damage(path):
    with open(path, "r+b") as file:
        file.seek(200)
        file.write(b"damage")


def whole(pack):
    return verify(store_of(pack))["ok"]


def test_clean_frees_the_rest_and_names_what_is_in_use(recipe):
    pack = recipe["output"]
    job = reading(pack)
    packer.build(recipe | {"resize": [9, 9]}, workers=0)
    planned = clean(pack, dry_run=True)["removed"]
    with pytest.raises(reader.PackError, match=r"shards.*end the programs.*packer clean again"):
        clean(pack)
    assert whole(pack)
    del job
    assert (len(clean(pack)["removed"]), len(planned) > 3) == (3, True)
    assert not any(Path(pack, name).exists() for name in planned)


def test_a_rebuild_keeps_a_whole_file_that_is_in_use(recipe):
    pack = recipe["output"]
    job = reading(pack)
    damage(Path(pack, first_shard(pack)[1]))
    del job
    index = Path(pack, first_shard(pack)[0])
    with index.open("rb"):  # repairing the pixels writes their index again, with the same bytes
        assert packer.build(recipe, workers=0)["pixel_shards_built"] == 1
    assert whole(pack)


@pytest.mark.parametrize("command", ["build", "copy"])
def test_mending_a_file_that_is_in_use(recipe, tmp_path, command):
    pack = recipe["output"]
    good = shutil.copytree(pack, tmp_path / "good")
    repair = {"build": lambda: packer.build(recipe, workers=0), "copy": lambda: copy(good, pack)}
    name = first_shard(pack)[1]
    damage(Path(pack, name))
    job = reading(pack, verify=False)
    with pytest.raises(reader.PackError, match=rf"{Path(name).name}.*end the programs.*again"):
        repair[command]()
    assert [problem["file"] for problem in verify(store_of(pack))["problems"]] == [name]
    assert not list(Path(pack).glob(".packer/drafts/*"))
    del job
    repair[command]()
    assert whole(pack)


def test_publishing_waits_for_a_reader_of_the_manifest(recipe, monkeypatch):
    pack, smaller = recipe["output"], recipe | {"resize": [9, 9]}
    earlier = reader.Pack(pack).pack_id
    with open(Path(pack, "manifest.json"), "rb") as manifest:
        with pytest.raises(reader.PackError, match=r"manifest\.json.*end the programs"):
            packer.build(smaller, workers=0)
        assert (reader.Pack(pack).pack_id, whole(pack)) == (earlier, True)
        monkeypatch.setattr("time.sleep", lambda _: manifest.close())
        built = packer.build(smaller, workers=0)
    assert (built["images_decoded"], built["pack_id"]) == (0, reader.Pack(pack).pack_id)


def test_a_failed_export_leaves_nothing(recipe, tmp_path):
    damage(Path(recipe["output"], first_shard(recipe["output"])[1]))
    with pytest.raises(reader.PackError, match="checksum"):
        export(store_of(recipe["output"], verify=True), tmp_path / "files")
    assert not os.listdir(tmp_path / "files")


@pytest.fixture
def url(recipe, tmp_path):
    url = f"memory://{tmp_path.name}"
    copy(recipe["output"], url)
    return url


def test_a_damaged_file_in_the_cache_is_fetched_again(recipe, url, tmp_path):
    options = {"cache": tmp_path / "cache", "verify": True}
    job = reading(url, **options)
    damage(tmp_path / "cache" / first_shard(url)[1])
    with pytest.raises(reader.PackError, match=r"damaged.*end the programs"):
        reading(url, **options)
    del job
    same_samples(reading(url, **options)[0], reader.Pack(recipe["output"])[0])


def test_a_full_cache_spares_what_is_in_use(recipe, url, tmp_path):
    remote = reader.Pack(url, cache=tmp_path / "cache", cache_size=15_000)
    local, view = reader.Pack(recipe["output"]), remote[0]["image"]
    for got, expected in zip(remote, local, strict=True):
        same_samples(got, expected)
    assert (tmp_path / "cache" / first_shard(url)[1]).exists()
    assert len(os.listdir(tmp_path / "cache/shards")) < len(store_of(url).manifest.files)
    assert (view == local[0]["image"]).all()
