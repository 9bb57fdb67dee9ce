"""Probing, the tasks and the driver know a file only through its locator."""

import io
import os
from dataclasses import dataclass

import pytest
from support import coco_recipe, noise, one_image, save

import packer
from packer.errors import NotAPicture, Unreadable
from packer.files.locators import Signature, locate, read_bytes


@dataclass(frozen=True)
class InMemory:
    location: str
    data: bytes

    def signature(self):
        return Signature(len(self.data), 0, 0, 0)

    def open(self):
        return io.BytesIO(self.data)

    def view(self):
        return memoryview(self.data)


def test_files_that_live_elsewhere_give_the_same_pack(tmp_path, monkeypatch):
    segments = [{"id": 1, "category_id": 1, "bbox": [5, 5, 20, 20]}]
    coco = one_image(tmp_path, [{"file_name": "a.png", "segments_info": segments}])
    save(tmp_path / "coco/a.png", noise(40, 60) % 2)
    recipe = coco_recipe(tmp_path, coco)
    plain = packer.build(recipe, tmp_path / "plain", workers=0)

    contents = {}
    for path in (tmp_path / name for name in ("coco.json", "coco/a.png", "images/a.png")):
        contents[str(path)] = path.read_bytes()
        path.write_bytes(b"")
    monkeypatch.setattr(
        "packer.files.locators.PlainFile", lambda path: InMemory(path, contents[path])
    )
    assert packer.build(recipe, workers=0)["pack_id"] == plain["pack_id"]


def test_a_plain_file(tmp_path):
    (tmp_path / "a").write_bytes(b"abc")
    file = locate(tmp_path, "a")
    assert (file.location, file.signature().size) == (os.fspath(tmp_path / "a"), 3)
    assert read_bytes(file) == file.view() == b"abc"
    with pytest.raises(NotAPicture, match="not a regular file"):
        locate(tmp_path).signature()
    with pytest.raises(Unreadable) as missing:
        locate(tmp_path, "b").signature()
    assert missing.type is Unreadable
