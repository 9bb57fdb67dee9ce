"""Names outside the code page. On Windows, pipes and text files are not UTF-8 unless told to be."""

import functools
import os

import numpy as np
import pytest
from support import build, cli, coco_recipe, noise, one_image, recipe_file, save

import packer

CAT, ESCAPED = "猫", "\\u732b"
STRICT = {
    "PYTHONIOENCODING": "cp1252",
    # A text file that is opened without an encoding is an error, unless it is OpenCV's own.
    "PYTHONWARNDEFAULTENCODING": "1",
    "PYTHONWARNINGS": "error::EncodingWarning,ignore::EncodingWarning:cv2.load_config_py3",
}


@pytest.fixture
def run(tmp_path):
    return functools.partial(cli, env=os.environ | STRICT, encoding="cp1252", cwd=tmp_path)


def test_every_command_takes_a_chinese_class(tmp_path, run, shapes):
    for seed, name in enumerate([CAT, "dog"]):
        save(tmp_path / f"{CAT}/{name}/{name}.png", noise(8, 8, 3, seed=seed))
    pack = f"{CAT}.pack"
    for arguments in [
        ["init", CAT],
        ["build", f"{CAT}.yaml"],
        ["inspect", pack, "--sample", 1],
        ["inspect", pack, "--json"],
        ["diff", pack, shapes.path],
        ["preview", pack, "-o", f"{CAT}.png"],
        ["report", pack, "-o", f"{CAT}.html"],
        ["export", pack, "-o", f"{CAT}-files"],
        ["copy", pack, f"{CAT}-copy"],
    ]:
        assert ESCAPED in run(*arguments).stdout, arguments
    run("verify", pack)
    run("clean", pack)
    assert CAT in (tmp_path / f"{CAT}.html").read_text("utf-8")
    assert CAT in build(tmp_path / f"{CAT}-files/recipe.yaml").classes.values()


def test_errors_and_findings_name_a_chinese_file(tmp_path, run):
    coco = one_image(tmp_path, [{"bbox": [1, 1, 99, 9]}], categories=[{"id": 1, "name": CAT}])
    coco["images"][0]["file_name"] = f"{CAT}.png"
    recipe = recipe_file(tmp_path, coco_recipe(tmp_path, coco))
    assert ESCAPED in run("build", recipe, status=1).stderr
    assert ESCAPED in run("build", recipe, f"--{CAT}", status=2).stderr
    (tmp_path / "images/a.png").rename(tmp_path / f"images/{CAT}.png")
    assert ESCAPED in run("build", recipe).stdout
    run("export", "out.pack", "-o", "files")
    assert build(tmp_path / "files/recipe.yaml").classes == {1: CAT}


def test_export_of_chinese_fields(tmp_path, run):
    sample = {CAT: noise(4, 4, 3), "狗": np.ones((4, 4, 3), np.float32)}
    packer.write([sample], tmp_path / "p", fields={name: {"kind": "image"} for name in sample})
    run("export", "p", "-o", "files")
    again = build(tmp_path / "files/recipe.yaml")[0]
    assert all(np.array_equal(again[name], pixels) for name, pixels in sample.items())
