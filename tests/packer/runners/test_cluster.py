import os
import subprocess
import sys
from contextlib import ExitStack

from servers import free_ports, listens, running, wait_for
from support import cli, coco_recipe, not_on_windows, recipe_file, shapes_coco

import packer
import reader
from packer.commands.look.inspection import verify
from reader.store.pack import store_of


@not_on_windows  # Dask's scheduler never finishes calibrating its clock under Wine
def test_a_cluster_build_survives_a_killed_worker(tmp_path):
    recipe = recipe_file(
        tmp_path,
        coco_recipe(
            tmp_path,
            shapes_coco(tmp_path, 120),
            resize=[400, 400],
            shard_size="2MB",
            normalize="dataset",
        ),
    )
    port, *pages = free_ports(4)
    address, dask = f"tcp://127.0.0.1:{port}", [sys.executable, "-m", "dask"]
    local = [
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", f"127.0.0.1:{page}"]
        for page in pages
    ]
    with ExitStack() as stack:
        stack.enter_context(running(*dask, "scheduler", "--port", port, *local[0], cwd=tmp_path))
        workers = [
            stack.enter_context(
                running(
                    *dask, "worker", address, "--nthreads", 1, "--no-nanny", *options, cwd=tmp_path
                )
            )
            for options in local[1:]
        ]
        wait_for(lambda: all(map(listens, [port, *pages])))
        build = subprocess.Popen(
            [sys.executable, "-m", "packer", "build", recipe, "--scheduler", address]
        )
        shards = tmp_path / "out.pack/shards"
        wait_for(lambda: build.poll() or (shards.exists() and len(os.listdir(shards)) > 20))
        workers[0].kill()
        assert not (tmp_path / "out.pack/manifest.json").exists()
        assert build.wait(120) == 0
        pack = reader.Pack(tmp_path / "out.pack")
        assert pack.pack_id == packer.build(recipe, tmp_path / "local", workers=0)["pack_id"]
        assert verify(store_of(pack))["ok"]
        picture = tmp_path / "images/5.png"
        picture.write_bytes(picture.read_bytes() + b"the same pixels")
        grown = packer.build(recipe, scheduler=address)
        assert (grown["images_decoded"], grown["images_copied"] > 0) == (1, True)
        assert grown["pack_id"] == packer.build(recipe, tmp_path / "local", workers=0)["pack_id"]
        picture.write_bytes(picture.read_bytes()[:-99])
        assert (
            "5.png: it is truncated"
            in cli("build", recipe, "--scheduler", address, status=1).stderr
        )
    impatient = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    assert (
        "cannot reach"
        in cli("build", recipe, "--scheduler", address, status=1, env=impatient).stderr
    )
