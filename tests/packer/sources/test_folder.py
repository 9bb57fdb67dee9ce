"""The folder source."""

import numpy as np
import pytest
from numbered import firsts, pictures
from support import build_folder, finding, found, noise, save

import reader
from packer.sources.pictures import slices


def test_order_litter_and_labels(tmp_path):
    data = pictures(
        tmp_path,
        "10/A.PNG",
        "2/10.png",
        "2/9.png",
        "2/._a.png",
        "__MACOSX/a.png",
        ".ipynb_checkpoints/a.png",
    )
    for name in (".DS_Store", "Thumbs.db", "notes.txt"):
        (data / "2" / name).write_text("x")
    pack = build_folder(data, data)  # and the pack itself lies among the pictures
    assert pack.column("path") == ["2/9.png", "2/10.png", "10/A.PNG"]
    assert (pack.column("label").tolist(), pack.classes) == ([1, 1, 0], {0: "10", 1: "2"})
    assert finding(pack, "file_ignored").examples == ["2/notes.txt"]
    assert build_folder(data, data).pack_id == pack.pack_id
    assert build_folder(data, data, {"labels": "number"}).column("label").tolist() == [2, 2, 10]
    assert "label" not in build_folder(data, data, {"labels": "none"}).fields
    assert build_folder(data, data, limit=1).classes == pack.classes


def test_pictures_that_are_not_read_are_a_warning(tmp_path):
    data = pictures(tmp_path, "a.png")
    (data / "b.CZI").write_text("ZISRAWFILE")
    assert found(build_folder(data, tmp_path)) == {"file_unread": 1}


def test_patterns_and_files(tmp_path):
    data = pictures(tmp_path, "x/cat_1.png", "x/dog_2.PNG", "y/z/cat_3.png", "other.png")
    pack = build_folder(data, tmp_path, {"pattern": "**/{label}_{n}.png"})
    assert (pack.column("n"), pack.column("label").tolist()) == (["1", "2", "3"], [0, 1, 0])
    assert firsts(build_folder(data, tmp_path, {"files": ["y\\z\\cat_3.png", "x/cat_1.png"]})) == [
        0,
        2,
    ]
    for pattern, message in [
        ("*.jpg", "no file .* matches"),
        ("{a}{b}", "touch"),
        ("{a", "braces"),
    ]:
        with pytest.raises(reader.PackError, match=message):
            build_folder(data, tmp_path, {"pattern": pattern})


def test_label_table(tmp_path):
    data, table = pictures(tmp_path, "a.png", "b.png", "c.png"), tmp_path / "labels.csv"
    table.write_text("path,label\nb.png,7\na.png,3\n")
    pack = build_folder(data, tmp_path, {"labels": table})
    assert (pack.column("label").tolist(), found(pack)) == ([3, 7], {"file_unlisted": 1})
    for rows, message in [
        ("a.png,x\na.png,y", r"csv:3: a\.png is both"),
        ("z.png,x", r"csv:2: z\.png: there is no"),
    ]:
        table.write_text(f"path,label\n{rows}")
        with pytest.raises(reader.PackError, match=message):
            build_folder(data, tmp_path, {"labels": table})


def test_like_keeps_labels_when_a_class_is_absent(tmp_path):
    data = pictures(tmp_path, "train/a/1.png", "train/b/1.png", "val/b/1.png", "test/c/1.png")
    train = build_folder(data / "train", tmp_path / "train", channels="rgb")
    val = build_folder(data / "val", tmp_path, like=train.path)
    assert (val[0]["label"], val[0]["image"].shape) == (1, (6, 6, 3))
    with pytest.raises(reader.PackError, match="no class c"):
        build_folder(data / "test", tmp_path, like=train.path)


def test_ultralytics_caches_are_passed_over(tmp_path):
    data = tmp_path / "data"
    for name in ("cat/a", "dog/b"):
        save(data / f"{name}.png", noise(6, 6, 3))
        np.save(data / f"{name}.npy", noise(6, 6, 3)[..., ::-1])
    np.save(data / "dog/c.npy", noise(6, 6, 3))
    pack = build_folder(data, tmp_path)
    assert pack.column("path") == ["cat/a.png", "dog/b.png", "dog/c.npy"]
    assert finding(pack, "cache_ignored").examples == ["cat/a.npy", "dog/b.npy"]
    assert len(build_folder(data, tmp_path, {"pattern": "*/*.npy"})) == 3
    (tmp_path / "t.csv").write_text("id,label\na,0\nb,1\n")
    pack = build_folder(data, tmp_path, {"labels": tmp_path / "t.csv"})
    assert pack.column("path") == ["cat/a.png", "dog/b.png"]


def test_a_limit_looks_at_each_name_a_few_times(tmp_path, monkeypatch):
    data = pictures(tmp_path, "z.png")
    for number in range(300):
        (data / f"{number}.txt").write_text("no picture")
    seen, dirname = [], slices.posixpath.dirname
    monkeypatch.setattr(slices.posixpath, "dirname", lambda n: seen.append(n) or dirname(n))
    assert build_folder(data, tmp_path, limit=1).column("path") == ["z.png"]
    assert 0 < seen.count("0.txt") < 5
