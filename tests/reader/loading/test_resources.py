"""What the reader takes from the system: descriptors, maps and memory."""

import subprocess
import sys

import numpy as np
import pytest
from support import build_coco, not_on_windows, one_image, python

import packer

pytestmark = not_on_windows


def test_two_thousand_shards_and_two_hundred_kept_batches(tmp_path):
    samples = [{"image": np.full((4, 4), i, np.int16), "n": [i] * (i % 3 + 1)} for i in range(2000)]
    packer.write(samples, tmp_path / "p", fields={"image": {"kind": "image"}}, shard_size=1)
    code = """
import resource, sys, torch, reader
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
dataset = reader.Dataset(sys.argv[1])
workers = torch.utils.data.DataLoader(dataset, 10, num_workers=2, collate_fn=reader.collate)
reader.store.folder.Folder.max_maps = 1000
for loader in reader.Loader(dataset, 10, shuffle=True), workers:
    kept = list(loader)
    print(len(kept), sum(int(batch["image"][:, 0, 0, 0].sum()) for batch in kept))
print(open("/proc/self/maps").read().count("/shards/") < 1200)
"""
    assert python(code, tmp_path / "p").split() == ["200", "1999000"] * 2 + ["True"]


def test_a_workers_memory_does_not_depend_on_the_number_of_paths(tmp_path):
    code = """
import sys, torch, reader
def anonymous(samples):
    reader.collate(samples)
    return next(int(l.split()[1]) for l in open("/proc/self/smaps_rollup") if "Pss_Anon" in l)
dataset = reader.Dataset(sys.argv[1])
loader = torch.utils.data.DataLoader(dataset, 500, num_workers=8, collate_fn=anonymous)
print(sorted(loader)[len(loader) // 2])
"""
    kilobytes = []
    for count in (40_000, 400_000):
        packer.write(
            [{"path": f"some/long/folder/{i}.png"} for i in range(count)],
            tmp_path / "p",
            overwrite=True,
        )
        kilobytes.append(int(python(code, tmp_path / "p")))
    assert abs(kilobytes[1] - kilobytes[0]) < 10_000


def isolated(setup, code, *arguments):
    """Run Python in a mount namespace of its own, after a shell command that sets it up."""
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("this user may not make a mount namespace")
    command = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        f'{setup} && exec "$@"',
        "-",
        sys.executable,
        "-c",
        code,
    ]
    return subprocess.run([*command, *arguments], capture_output=True, text=True)


def test_loader_needs_no_shared_memory(tmp_path):
    pack = build_coco(tmp_path, one_image(tmp_path, []), resize=[640, 800], normalize="imagenet")
    code = """
import sys, reader
for batch in reader.Loader(reader.Dataset(sys.argv[1]), 13, sampler=[0] * 13):
    print(batch["image"].nbytes)
"""
    done = isolated("mount -t tmpfs -o size=64m tmpfs /dev/shm", code, pack.path)
    assert int(done.stdout) > 77e6, done.stderr


def test_workers_need_no_room_in_dev_shm(tmp_path):
    pack = build_coco(tmp_path, one_image(tmp_path, []), resize=[640, 800], normalize="imagenet")
    code = """
import os, sys, reader
dataset = reader.Dataset(sys.argv[1], transform=lambda sample: sample | {"in": [sample["image"]]})
for batch in reader.Loader(dataset, 2, sampler=[0] * 4, workers=2):
    print(batch["image"].nbytes + batch["in"][0][0].nbytes, *os.listdir("/dev/shm"))
"""
    full = "mount -t tmpfs -o size=4k tmpfs /dev/shm && echo > /dev/shm/full"
    done = isolated(full, code, pack.path)
    assert done.stdout.split() == [str(3 * 3 * 640 * 800 * 4), "full"] * 2, done.stderr
