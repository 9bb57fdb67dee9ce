"""Limits on input, and on what the reader takes from the system."""

import json
import os
import resource
import shutil
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from support import ROOT, build, build_coco, cli, coco_recipe, found, one_image, python, recipe_file

import packer
import reader


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def quick(*arguments, status):
    return cli(*arguments, status=status, preexec_fn=capped, timeout=60)


def test_a_huge_picture_is_refused_from_its_header(tmp_path):
    recipe = coco_recipe(tmp_path, one_image(tmp_path, []))
    with pytest.raises(reader.PackError, match=r"40 x 60 pixels; raise limits\.pixels"):
        build(recipe | {"limits": {"pixels": 2399}})
    assert len(build(recipe | {"limits": {"pixels": 2400}})) == 1
    data = (tmp_path / "images/a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 90_000, 90_000) + data[24:29]
    (tmp_path / "images/a.png").write_bytes(
        data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    )
    assert "90,000 x 90,000" in quick("build", recipe_file(tmp_path, recipe), status=1).stderr


def test_a_huge_resize_is_refused(tmp_path):
    recipe = coco_recipe(tmp_path, one_image(tmp_path, []), resize={"short_side": 500_000})
    assert "would be resized" in quick("build", recipe_file(tmp_path, recipe), status=1).stderr


def test_polygons(tmp_path):
    rings = [[0, 0, 9e5, 9e5] * 5000], [[1, 1] * 1_000_001], [[0, 0, 1e8, 0, 5, 5]]
    recipe = coco_recipe(tmp_path, one_image(tmp_path, [{"segmentation": r} for r in rings]))
    printed = quick("build", recipe_file(tmp_path, recipe), status=0).stdout
    assert all(word in printed for word in ("polygon_length", "polygon_points", "far outside"))
    coco = one_image(tmp_path, [{"segmentation": [[5, 5, 25, 5, 25, 25, 5, 25]]}])
    assert found(build_coco(tmp_path, coco, limits={"polygon_points": 3})) == {"mask_invalid": 1}
    assert found(build_coco(tmp_path, coco, limits={"polygon_points": 4})) == {}


def test_yaml_bombs(tmp_path):
    laughs = "a0: &a0 [x, x]\n" + "".join(
        f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 30)
    )
    for text, message in [
        (laughs, "limits.aliases"),
        ("a: &a [*a]", "limits.aliases"),
        ("[" * 100_000, "limits.nesting"),
    ]:
        (tmp_path / "r.yaml").write_text(text)
        assert message in quick("build", tmp_path / "r.yaml", status=2).stderr


def test_yaml_limits_can_be_changed(tmp_path):
    source = json.dumps(coco_recipe(tmp_path, one_image(tmp_path, []))["source"])
    text = f"source: {source}\nresize: &size [4, 4]\nfields: {{image: {{resize: *size}}}}\n"
    (tmp_path / "r.yaml").write_text(text + "limits: {aliases: 2}")
    with pytest.raises(reader.PackError, match=r"limits\.aliases"):
        build(tmp_path / "r.yaml")
    (tmp_path / "r.yaml").write_text(text + "limits: {aliases: 3}")
    assert build(tmp_path / "r.yaml")[0]["image"].shape == (4, 4, 3)
    for limit, message in [(32, "nested more than 32"), (50, "like: expected")]:
        (tmp_path / "r.yaml").write_text(
            f"{text}limits: {{nesting: {limit}}}\nlike: {'[' * 40}{']' * 40}"
        )
        with pytest.raises(reader.PackError, match=message):
            build(tmp_path / "r.yaml")


def test_two_thousand_shards_and_two_hundred_kept_batches(tmp_path):
    samples = [{"image": np.full((4, 4), i, np.int16), "n": [i] * (i % 3 + 1)} for i in range(2000)]
    packer.write(samples, tmp_path / "p", fields={"image": {"kind": "image"}}, shard_size=1)
    code = """
import resource, sys, torch, reader
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
dataset = reader.Dataset(sys.argv[1])
workers = torch.utils.data.DataLoader(dataset, 10, num_workers=2, collate_fn=reader.collate)
reader.files.Folder.max_maps = 1000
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
        packer.write([{"path": f"some/long/folder/{i}.png"} for i in range(count)], tmp_path / "p")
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


def test_kernels_work_where_no_cache_can_be_written(shapes, tmp_path):
    shutil.copytree(
        ROOT / "reader", tmp_path / "reader", ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "reader/__pycache__").touch()  # a file in a folder's place stops even root
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], os.devnull)
    code = (
        "import sys, reader as r; print(r.__file__, int(r.Dataset(sys.argv[1])[3]['masks'].sum()))"
    )
    where, pixels = python(code, shapes.path, cwd=tmp_path, env=os.environ | nowhere).split()
    assert (where.startswith(str(tmp_path)), int(pixels)) == (True, shapes[3]["masks"].sum())
