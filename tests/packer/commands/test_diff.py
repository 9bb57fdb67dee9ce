"""Comparing two packs."""

import shutil

from support import (
    build_coco,
    cli,
    cli_json,
    save,
    shapes_coco,
)

import reader
from packer.commands.look.diff import diff
from reader.store.pack import store_of


def test_diff(tmp_path):
    coco = shapes_coco(tmp_path, 6)
    a = reader.Pack(shutil.copytree(build_coco(tmp_path, coco).path, tmp_path / "a"))
    assert "identical" in cli("diff", a.path, tmp_path / "out.pack").stdout
    coco["annotations"][1]["category_id"], coco["categories"][0]["name"] = 9, "wolf"
    save(tmp_path / "images/4.png", ~a[4]["image"])
    b = build_coco(tmp_path, coco | {"images": coco["images"][1:]}, normalize="unit")
    result = cli_json("diff", a.path, b.path)
    assert (result["both"], result["only_a"], result["only_b"]) == (
        [[1, 0], [2, 1], [3, 2], [5, 4]],
        [0, 4],
        [3],
    )
    assert result["changed"] == [{"a": 2, "b": 1, "fields": ["labels"]}]
    assert (result["classes"], result["settings"]) == (
        {"7": {"a": "dog", "b": "wolf"}},
        {"normalize": {"a": None, "b": "unit"}},
    )
    assert "image.normalize" in cli("diff", a.path, b.path).stdout
    assert (
        diff(store_of(a), store_of(build_coco(tmp_path, coco, resize=[9, 9])))["changed_fields"][
            "image"
        ]
        == 5
    )
