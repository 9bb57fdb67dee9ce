"""Builds that are killed, starved or run twice, with real processes."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from servers import wait_for
from support import (
    ROOT,
    cli,
    cli_json,
    coco_recipe,
    finding,
    not_on_windows,
    recipe_file,
    shapes_coco,
)

import packer
import reader
from packer.commands.look.inspection import verify
from reader.store.pack import store_of


@pytest.fixture
def project(tmp_path):
    """A recipe of many shards, whose output holds an earlier version."""
    recipe = coco_recipe(tmp_path, shapes_coco(tmp_path, 60), resize=[300, 300], shard_size="1MB")
    earlier = packer.build(recipe | {"resize": [8, 8]}, workers=0)
    return recipe_file(tmp_path, recipe), Path(earlier["output"]), earlier["pack_id"]


def start(recipe, *options, **more):
    command = [sys.executable, "-m", "packer", "build", recipe, "--workers", "2", *options]
    return psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **more)


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def written(pack):
    return len(os.listdir(pack / "shards"))


def whole(pack):
    return verify(store_of(pack))["ok"]


@pytest.fixture
def hooked(tmp_path):
    """An environment whose PNG decoder runs some code when it meets the picture 7.png."""

    def environment(code):
        (tmp_path / "hook").mkdir()
        (tmp_path / "hook/sitecustomize.py").write_text(f"""
import faulthandler, os, pathlib, time
from packer.formats import pillow
decode, cursed = pillow.decode, pathlib.Path({str(tmp_path / "images/7.png")!r}).read_bytes()
def hooked(data, *rest):
    if data == cursed:
        {code}
    return decode(data, *rest)
pillow.decode = hooked
""")
        return os.environ | {"PYTHONPATH": f"{tmp_path / 'hook'}{os.pathsep}{ROOT}"}

    return environment


@pytest.mark.parametrize("half", [0, 1])
def test_killed_at_fifty_moments(project, tmp_path, half):
    recipe, pack, earlier = project
    unbroken = packer.build(recipe, tmp_path / "unbroken", workers=0)
    before, total = written(pack), written(tmp_path / "unbroken")
    shutil.copytree(pack, tmp_path / "earlier")
    resumed = 0
    for seed in range(half, 50, 2):
        shutil.rmtree(pack)
        shutil.copytree(tmp_path / "earlier", pack)
        draws = random.Random(seed)
        files, build = before + draws.randint(-5, total), start(recipe)
        wait_for(lambda files=files: written(pack) >= files)
        time.sleep(draws.uniform(0, 0.005 if files > before else 0.5))
        workers = build.children()
        build.kill()
        build.communicate()
        wait_for(lambda workers=workers: all(map(gone, workers)), 10)
        assert reader.Pack(pack).pack_id in (earlier, unbroken["pack_id"])
        assert whole(pack)
        again = packer.build(recipe, workers=0)
        assert again["pack_id"] == unbroken["pack_id"]
        assert whole(pack)
        resumed += 0 < again["images_decoded"] < 60
    assert resumed >= 5


@not_on_windows
def test_ctrl_c_and_a_second_build(project, hooked, tmp_path):
    recipe, pack, earlier = project
    stall = f"pathlib.Path({str(tmp_path / 'there')!r}).touch(); time.sleep(600)"
    build = start(recipe, env=hooked(stall), start_new_session=True)
    wait_for((tmp_path / "there").exists)
    assert "another build" in cli("build", recipe, status=1).stderr
    assert "another build" in cli("clean", pack, status=1).stderr
    workers = build.children()
    os.killpg(build.pid, signal.SIGINT)
    _, errors = build.communicate(timeout=20)
    assert (build.returncode, "interrupted" in errors, "Traceback" in errors) == (130, True, False)
    assert len(workers) == 2
    assert all(map(gone, workers))
    assert reader.Pack(pack).pack_id == earlier


def test_a_dead_worker_is_replaced(project, hooked, tmp_path):
    recipe, pack, _ = project
    mark = f"pathlib.Path({str(tmp_path / 'died')!r})"
    env = hooked(f"{mark}.exists() or ({mark}.touch(), os.kill(os.getpid(), 9))")
    built = cli_json("build", recipe, env=env)
    assert (tmp_path / "died").exists()
    assert built["pack_id"] == packer.build(recipe, tmp_path / "unbroken", workers=0)["pack_id"]
    assert whole(pack)


def test_a_decoder_that_crashes_is_named(project, hooked):
    recipe, pack, earlier = project
    env = hooked("faulthandler._sigsegv()")
    assert "7.png: it crashed its decoder" in cli("build", recipe, env=env, status=1).stderr
    assert reader.Pack(pack).pack_id == earlier
    recipe.write_text(json.dumps(json.loads(recipe.read_text()) | {"on_error": "skip"}))
    assert cli_json("build", recipe, env=env)["samples"] == 59
    assert finding(reader.Pack(pack), "file_skipped").examples[0].startswith("7.png: it crashed")


def test_a_decoder_that_hangs_is_named(project, hooked):
    recipe, _, _ = project
    recipe.write_text(
        json.dumps(json.loads(recipe.read_text()) | {"limits": {"seconds_per_file": 4}})
    )
    errors = cli("build", recipe, env=hooked("time.sleep(600)"), status=1).stderr
    assert "7.png took more than 4 seconds" in errors


@not_on_windows
def test_a_write_that_fails(project):
    import resource

    recipe, pack, earlier = project
    errors = cli(
        "build",
        recipe,
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000,) * 2),
    ).stderr
    assert "cannot write" in errors
    assert (reader.Pack(pack).pack_id, whole(pack)) == (earlier, True)
    assert not list(pack.glob(".packer/drafts/*"))


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", disk]).returncode:
        pytest.skip("this user may not mount a filesystem")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@not_on_windows
def test_the_disk_fills_up_and_then_turns_read_only(project, small_disk, hooked):
    recipe, pack, earlier = project
    pack = shutil.copytree(pack, small_disk / "pack")
    env = hooked(f"open({str(small_disk / 'filler')!r}, 'ab').write(bytes(15_000_000))")
    assert "No space left" in cli("build", recipe, "-o", pack, env=env, status=1).stderr
    assert (reader.Pack(pack).pack_id, whole(pack)) == (earlier, True)
    (small_disk / "filler").unlink()
    assert cli_json("build", recipe, "-o", pack)["images_decoded"] < 60
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    assert sum(len(b["path"]) for b in reader.Loader(reader.Dataset(pack), 8)) == 60
    assert cli_json("verify", pack)["ok"]
    assert "Read-only" in cli("build", recipe, "-o", pack, status=1).stderr
