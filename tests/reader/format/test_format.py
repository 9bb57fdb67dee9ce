"""The format as docs/format.md gives it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support import build_coco, coco_recipe, python, shapes_coco

import packer
import reader


@pytest.mark.parametrize("resize", [None, [48, 64]])
def test_numpy_and_pyarrow_alone_read_a_pack(tmp_path, resize):
    pack = build_coco(tmp_path, shapes_coco(tmp_path), resize=resize, shard_size="60kB")
    root, samples = Path(pack.path), iter(pack)
    shards = json.loads((root / "manifest.json").read_text())["shards"]
    assert len(shards) > 2
    for shard in shards:
        table, index = (
            pa.ipc.open_file(root / shard[p]["name"]).read_all() for p in ("table", "index")
        )
        data = np.load(root / shard["pixels"]["image"]["name"], mmap_mode="r", allow_pickle=False)
        assert not resize or data.shape == (shard["rows"], 48, 64, 3)
        for row, extent in zip(table.to_pylist(), index["image.extent"].to_pylist(), strict=True):
            start, size, height, width = extent
            sample = next(samples)
            assert np.array_equal(
                data.reshape(-1)[start : start + size].reshape(height, width, 3), sample["image"]
            )
            assert (row["path"], row["boxes"]) == (sample["path"], sample["boxes"].tolist())
            for runs, mask in zip(row["masks"], sample["masks"], strict=True):
                assert np.array_equal(np.repeat(np.arange(len(runs)) % 2, runs), mask.ravel())
    assert next(samples, None) is None


def test_newer_version_is_refused(shapes, tmp_path):
    path = Path(shutil.copytree(shapes.path, tmp_path / "pack"))
    (path / "manifest.json").write_text('{"format_version": 99, "shards": "something new"}')
    with pytest.raises(reader.PackError, match=r"format version 99.*upgrade"):
        reader.Pack(path)


def test_same_input_gives_the_same_bytes_anywhere(tmp_path):
    contents = []
    for workers in (0, 3):
        root = tmp_path / f"in {workers}"
        recipe = coco_recipe(root, shapes_coco(root), shard_size="40kB", normalize="dataset")
        pack = Path(packer.build(recipe, workers=workers)["output"])
        contents.append(
            {p.name: p.read_bytes() for p in [pack / "manifest.json", *pack.glob("shards/*")]}
        )
    assert contents[0] == contents[1]
    assert str(tmp_path).encode() not in b"".join(contents[0].values())


def test_pack_and_inspect_need_no_torch(shapes):
    code = """
import sys, reader, packer.cli
reader.Pack(sys.argv[1])[3]
try:
    packer.cli.main(["inspect", sys.argv[1], "--sample", "3"])
except SystemExit as stop:
    assert not stop.code and not {"torch", "cv2", "numba"} & sys.modules.keys()
"""
    assert "3.png" in python(code, shapes.path)
