"""A command replaces only a file that it wrote itself."""

import os
import re

import nibabel
import numpy as np
import pytest
from click.testing import CliRunner
from made_volumes import blocks, build_volumes, placed, values, write_case
from PIL import Image
from support import build_folder, noise, save

import packer
from packer.cli import main
from packer.errors import Occupied


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.png", "b.png"):
        save(tmp_path / "in" / name, noise(40, 40, 3))
    build_folder(tmp_path / "in", tmp_path)

    def run(command, output, *options):
        return CliRunner().invoke(main, [command, "out.pack", "-o", output, *options]).exit_code

    return run


@pytest.mark.parametrize(
    ("command", "output", "mine"),
    [
        ("preview", "x.png", "in/a.png"),
        ("preview", "x.JPG", "new/../in/a.png"),
        ("duplicates", "x.jpg", "in/b.png"),
        ("report", "x.html", "out.pack/manifest.json"),
    ],
)
def test_each_command(run, tmp_path, command, output, mine):
    (tmp_path / output).touch()
    assert [run(command, output) for _ in range(2)] == [0, 0]
    if command != "report":
        with Image.open(output) as picture:
            picture.verify()
    before = (path := tmp_path / os.path.normpath(mine)).read_bytes()
    assert run(command, mine) == 1 and path.read_bytes() == before
    assert run(command, mine, "--overwrite") == 0 and path.read_bytes() != before


def test_the_output_of_another_command_or_an_edited_one(run):
    assert (run("duplicates", "x.jpg"), run("preview", "x.jpg")) == (0, 1)
    packer.preview("out.pack", "x.jpg", overwrite=True)
    assert run("preview", "x.jpg") == 0
    with Image.open("x.jpg") as picture:
        picture.rotate(180).save("x.jpg", comment=picture.info["comment"])
    with pytest.raises(Occupied):
        packer.preview("out.pack", "x.jpg")


def test_a_report_of_an_earlier_release(run, tmp_path):
    run("report", "x.html")
    page = tmp_path / "x.html"
    page.write_bytes(re.sub(b'<meta name="generator".*\n', b"", page.read_bytes(), count=1))
    assert run("report", "x.html") == 0
    page.write_text('<!doctype html>\n<html lang="en">\n<title>Mine</title>')
    assert run("report", "x.html") == 1


@pytest.mark.parametrize("name", ["new.nii", "new.nii.gz"])
def test_a_prediction_replaces_only_a_prediction(tmp_path, name):
    write_case(tmp_path, "a", values(10, 9, 8), blocks(10, 9, 8), placed())
    sample, path = build_volumes(tmp_path)[0], tmp_path / name
    for value in (1, 2):
        packer.save_volume(np.full(sample["mask"].shape, value), sample, path)
    saved = nibabel.load(path, mmap=False)
    corrected = np.asarray(saved.dataobj).copy()
    assert (corrected == 2).all()
    corrected[1, 1, 1] = 0
    nibabel.Nifti1Image(corrected, saved.affine, saved.header).to_filename(path)
    for mine in (path, tmp_path / "images/a.nii.gz", tmp_path / "masks/a.nii.gz"):
        before = mine.read_bytes()
        with pytest.raises(Occupied):
            packer.save_volume(sample["mask"], sample, mine)
        assert mine.read_bytes() == before
    packer.save_volume(sample["mask"], sample, path, overwrite=True)
    assert np.array_equal(nibabel.load(path).dataobj, blocks(10, 9, 8))
