"""Limits on what a build takes in."""

import json
import struct
import zlib

import pytest
from support import (
    WINDOWS,
    build,
    build_coco,
    cli,
    coco_recipe,
    found,
    one_image,
    recipe_file,
    stopped,
)

import reader


def capped():
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def quick(*arguments, status):
    return cli(*arguments, status=status, preexec_fn=None if WINDOWS else capped, timeout=60)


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
    printed = quick("build", recipe_file(tmp_path, recipe), status=1).stderr
    assert all(word in printed for word in ("mask_invalid", "polygon_length", "polygon_points"))
    (stop,) = stopped(build, recipe).values()
    assert stop.count == 3 and "far outside" in stop.examples[2]
    coco = one_image(tmp_path, [{"segmentation": [[5, 5, 25, 5, 25, 25, 5, 25]]}])
    assert "mask_invalid" in stopped(build_coco, tmp_path, coco, limits={"polygon_points": 3})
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
