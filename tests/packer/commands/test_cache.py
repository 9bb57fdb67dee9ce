"""The user's cache: when an image folder is packed again, what is kept, and `packer cache`."""

import gc
import json
import os
import pickle
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner
from support import noise, not_on_windows, save

import packer
import reader
from packer.cli import main
from packer.files.locators import PlainFile
from packer.formats import pillow_rgb
from packer.output import shard_files
from packer.sources.pictures import probing
from reader.store.cache_folder import cache_folder


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PACKER_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def root(tmp_path):
    for n in range(6):
        save(tmp_path / f"data/{n % 2}/{n}.png", noise(20, 30, 3, seed=n))
    return tmp_path / "data"


@pytest.fixture
def work(monkeypatch):
    """Counts the files that are read, decoded and verified since it was last called."""
    counts = dict.fromkeys(["open", "decode", "checksum_of"], 0)

    def count(owner, name):
        function = getattr(owner, name)

        def counted(*arguments):
            counts[name] += 1
            return function(*arguments)

        monkeypatch.setattr(owner, name, counted)

    def take():
        taken = tuple(counts.values())
        counts.update(dict.fromkeys(counts, 0))
        return taken

    for owner, name in zip([PlainFile, pillow_rgb, shard_files], list(counts), strict=True):
        count(owner, name)
    return take


def command(*arguments):
    result = CliRunner().invoke(main, ["cache", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    return json.loads(result.output) if "--json" in arguments else result.output


def assert_current(dataset):
    for (image, _), (path, _) in zip(dataset, dataset.samples, strict=True):
        np.testing.assert_array_equal(image, pillow_rgb.load(path))


def pixel_files(cache):
    return sorted(cache.glob("folders/*/*/shards/*.npy"))


def test_its_place(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE", "XDG_CACHE_HOME", "PACKER_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / name.replace("USERPROFILE", "HOME")))
    assert cache_folder(tmp_path / "given") == tmp_path / "given"
    assert cache_folder() == tmp_path / "PACKER_CACHE"
    monkeypatch.delenv("PACKER_CACHE")
    assert cache_folder() == tmp_path / "XDG_CACHE_HOME/dataset-packer"
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert cache_folder() == tmp_path / "HOME/.cache/dataset-packer"


def test_it_cannot_lie_among_the_pictures(root):
    with pytest.raises(reader.PackError, match="name a folder outside it"):
        packer.ImageFolder(root, cache=root / "cache")


def test_one_that_cannot_be_written(root, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(reader.PackError, match=r"cannot write the cache .* PACKER_CACHE"):
        packer.ImageFolder(root, cache=tmp_path / "file")


@not_on_windows
def test_only_what_has_changed_is_read(root, work, monkeypatch):
    monkeypatch.setattr(probing, "_SETTLED_NS", 0)
    (root / "0/broken.png").write_bytes(b"no picture")
    packer.ImageFolder(root)
    assert work()[1] == 6
    monkeypatch.chdir(root.parent)
    packer.ImageFolder("data")
    packer.ImageFolder(root, is_valid_file=lambda path: "4.png" not in path)
    assert work() == (0, 0, 0)
    (root / "0/broken.png").unlink()
    before = os.stat(root / "0/2.png")
    save(root / "0/2.png", noise(20, 30, 3, seed=9))
    os.utime(root / "0/2.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    save(root / "0/3.png", noise(9, 9, 3))
    (root / "1/1.png").rename(root / "0/1.png")
    dataset = packer.ImageFolder(root)
    assert work()[1] == 2
    assert dataset.targets == [0, 0, 0, 0, 0, 1, 1]
    assert_current(dataset)
    (root / "0/4.png").unlink()
    assert_current(packer.ImageFolder(root))
    assert work()[1] == 0
    assert command("--json")["folders"][0]["samples"] == 6


def test_new_files_are_compared_by_content_and_two_choices_share_a_pack(root, work):
    def open_both():
        for wanted in ("0123", "45"):
            yield packer.ImageFolder(root, is_valid_file=lambda p, w=wanted: Path(p).stem in w)

    first = list(open_both())
    assert work()[1] == 6
    second = list(open_both())
    assert work()[1:] == (0, 0)
    for dataset in first + second:
        assert_current(dataset)


def test_an_old_version_stays_only_while_it_is_read(root, cache):
    original = packer.ImageFolder(root)
    old = pickle.loads(pickle.dumps(original))
    del original
    save(root / "0/0.png", noise(5, 5, 3))
    assert_current(packer.ImageFolder(root))
    assert len(pixel_files(cache)) == 2
    np.testing.assert_array_equal(old[0][0], noise(20, 30, 3))
    del old
    assert_current(packer.ImageFolder(root))
    assert len(pixel_files(cache)) == 1


def test_a_folder_goes_after_a_month_unused(root, tmp_path, cache):
    recent, new = (shutil.copytree(root, tmp_path / name) for name in ("recent", "new"))
    packer.ImageFolder(root)
    os.utime(next(cache.glob("folders/*")), (time.time() - 31 * 86400,) * 2)
    packer.ImageFolder(recent)
    packer.ImageFolder(new)
    assert {one["root"] for one in command("--json")["folders"]} == {str(recent), str(new)}


def test_a_damaged_cache_is_made_again(root, cache):
    packer.ImageFolder(root)
    os.truncate(pixel_files(cache)[0], 200)
    assert_current(packer.ImageFolder(root))
    os.truncate(next(cache.glob("folders/*/record*")), 20)
    assert_current(packer.ImageFolder(root))


def test_ranks_build_once(root, work):
    with ThreadPoolExecutor(4) as ranks:
        opened = list(ranks.map(packer.ImageFolder, [root] * 4))
    assert work()[1] == 6
    for dataset in opened:
        assert_current(dataset)


def test_a_small_disk_gets_jpegs_and_a_full_one_nothing(tmp_path, cache, monkeypatch):
    def leave(free):
        disk = SimpleNamespace(total=10**9, free=5 * 10**7 + free)
        monkeypatch.setattr(shutil, "disk_usage", lambda path: disk)

    for n in range(4):
        save(tmp_path / f"data/a/{n}.jpg", np.full((200, 200, 3), n, np.uint8))
    leave(1000)
    with pytest.raises(reader.PackError, match=r"50 MB are to stay free.*packer cache --clean"):
        packer.ImageFolder(tmp_path / "data")
    assert not pixel_files(cache)
    leave(100_000)
    assert_current(packer.ImageFolder(tmp_path / "data"))
    assert command("--json")["folders"][0]["storages"] == ["jpeg"]


def test_the_command_lists_and_cleans(root, tmp_path, cache):
    assert command().endswith("holds nothing\n")
    other = shutil.copytree(root, tmp_path / "other")
    dataset = packer.ImageFolder(root)
    packer.ImageFolder(other)
    (cache / "shards").mkdir()
    shard = Path(shutil.copy(pixel_files(cache)[0], cache / "shards"))  # as if from a URL
    notes = cache / "shards/notes.txt"
    notes.write_text("not ours")
    listed = command("--json")
    assert (listed["url_files"], listed["url_bytes"]) == (1, shard.stat().st_size)
    described = {one["root"]: (one["samples"], one["in_use"]) for one in listed["folders"]}
    assert described == {str(root): (6, True), str(other): (6, False)}
    assert all(words in command() for words in (str(root), "6 pictures", "in use", "Packs at URLs"))
    assert command(other, "--clean", "--json")["bytes_freed"] > 6 * 20 * 30 * 3
    assert shard.exists()
    assert [one["root"] for one in command("--clean", "--json")["folders"]] == [str(root)]
    assert not shard.exists()
    assert_current(dataset)
    del dataset
    gc.collect()
    assert command("--clean", "--cache", cache).endswith("holds nothing\n")
    assert notes.exists()
    assert not pixel_files(cache)


def test_cleaning_spares_a_pack_that_was_named_as_the_cache(root, cache):
    packer.ImageFolder(root)
    (pixels,) = pixel_files(cache)
    assert command("--clean", "--cache", pixels.parents[1], "--json")["bytes_freed"] == 0
    assert pixels.exists()
