"""The webdataset source."""

import gzip
import io
import json
import tarfile

import numpy as np
import pytest
from PIL import Image

from reader import PackError
from tests.support import build, finding, found, noise


def encoded(pixels, kind="png"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


PNG, BMP = encoded(noise(4, 5, 3)), encoded(noise(4, 5, 3, seed=1), "bmp")
MASK = encoded(np.full((4, 5), 2, np.uint8))


def shard(path, members):
    with tarfile.open(path, "w") as tar:
        for name, content in members.items() if isinstance(members, dict) else members:
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return path


def packed(root, members, top=None, **keys):
    source = {"type": "webdataset", "shards": shard(root / "s.tar", members), **keys}
    return build({"source": source, **(top or {})}, root / "out.pack")


def test_members_become_fields(tmp_path):
    members = {
        "__meta__/x.json": {},
        "README": b"",
        "v1.0/b.PNG": PNG,
        "v1.0/._b.png": b"litter",
        "v1.0/b.cls": b"3\n",
        "v1.0/b.seg.png": MASK,
        "v1.0/b.txt": b"007",
        "v1.0/b.json": {"key": "v1.0/b", "age": 4, "txt": "inner"},
        "v1.0/b.pyd": b"never loaded",
        "a.json": {"age": 5, "txt": "other"},
        "a.pyd": b"",
        "a.txt": "né".encode(),
        "a.seg.png": MASK,
        "a.cls": 1,
        "a.bmp": BMP,
    }
    pack = packed(tmp_path, members, {"fields": {"seg": {"kind": "mask"}}})
    names = ["key", "path", "label", "txt", "age", "json.txt"]
    assert [[sample[name] for name in names] for sample in pack] == [
        ["v1.0/b", "v1.0/b.PNG", 3, "007", 4, "inner"],
        ["a", "a.bmp", 1, "né", 5, "other"],
    ]
    assert np.array_equal(pack[1]["image"], noise(4, 5, 3, seed=1))
    assert pack[0]["seg"].tolist() == [[2] * 5] * 4
    assert found(pack) == {"column_unread": 1}


def test_the_recipe_chooses_by_extension_or_json_key(tmp_path):
    members = {"a.left.png": PNG, "a.right.bmp": BMP, "a.json": {"kind": "dog", "n": 1}}
    with pytest.raises(PackError, match="'left', 'right' could each be the picture"):
        packed(tmp_path, members)
    keys = {"image": "right.bmp", "columns": ["left.png"], "classes": ["cat", "dog"]}
    pack = packed(tmp_path, members, label="kind", **keys)
    assert list(pack.fields) == ["image", "left", "label", "path"]
    assert (pack[0]["path"], pack[0]["label"]) == ("a.right.bmp", 1)


@pytest.mark.parametrize(
    ("written", "labels"),
    [
        ("s-{08..10}.tar", [8, 9, 10]),
        ("s-{10,08}.tar", [10, 8]),
        ("s-*.tar", [8, 9, 10]),
        (["s-09.tar", "s-08.tar"], [9, 8]),
    ],
)
def test_naming_shards(tmp_path, monkeypatch, written, labels):
    monkeypatch.chdir(tmp_path)
    for number in (8, 9, 10):
        shard(tmp_path / f"s-{number:02}.tar", {"same.png": PNG, "same.cls": number})
    pack = build({"source": {"type": "webdataset", "shards": written}}, tmp_path / "o")
    assert [sample["label"] for sample in pack] == labels
    with pytest.raises(PackError, match=r"there is no file .*s-11\.tar"):
        build({"source": {"type": "webdataset", "shards": "s-{08..11}.tar"}}, tmp_path / "o")


def test_braces_are_counted_before_they_are_listed(tmp_path):
    with pytest.raises(PackError, match="the braces name over 1,000,000 files"):
        build({"source": {"type": "webdataset", "shards": "{0..999999999999}.tar"}}, tmp_path / "o")


def test_an_array_is_a_picture_only_alone_or_when_named(tmp_path):
    np.save(file := io.BytesIO(), np.float32([[1, 2], [3, 4]]))
    members = {"a.png": PNG, "a.depth.npy": file.getvalue()}
    assert found(packed(tmp_path, members)) == {"column_unread": 1}
    named = {"fields": {"depth": {"kind": "depth"}}}
    assert packed(tmp_path, members, named)[0]["depth"].sum() == 10
    assert packed(tmp_path, {"a.npy": file.getvalue()})[0]["image"].sum() == 10


def test_bad_samples_are_said(tmp_path):
    members = [
        *{"a.png": PNG, "a.cls": 0, "a.json": {}}.items(),
        *{"b.png": PNG, "b.cls": 0}.items(),
        *{"c.png": PNG, "c.cls": 0, "c.json": b"{"}.items(),
        *[("d.png", PNG), ("d.png", PNG)],
    ]
    pack = packed(tmp_path, members, {"on_error": "skip"})
    starts = ["b: it has no member for json", "c: c.json: it is not valid JSON", "d: two of its"]
    for example, start in zip(finding(pack, "file_skipped").examples, starts, strict=True):
        assert example.startswith(f"s.tar: sample {start}")
    assert len(pack) == 1 and len(packed(tmp_path, members[:5], columns=[])) == 2


def test_a_real_compressed_shard(corpus, tmp_path):
    path = corpus / "archives/webdataset_tgz/sample.tgz"
    pack = build({"source": {"type": "webdataset", "shards": path}}, tmp_path / "o")
    with tarfile.open(path) as tar:
        labels = [(m.name[:-4], int(tar.extractfile(m).read())) for m in tar if ".cls" in m.name]
    assert [(sample["key"], sample["label"]) for sample in pack] == labels and len(pack) == 90


@pytest.mark.parametrize("damage", ["cut plain", "cut", "crc", "empty"])
def test_a_damaged_shard_is_named_or_skipped(tmp_path, damage):
    for number in range(3):
        path = shard(tmp_path / f"{number}.tar", {f"{number}.png": PNG, f"{number}.cls": number})
        if damage != "cut plain":
            path.write_bytes(gzip.compress(path.read_bytes()))
    data = (path := tmp_path / "1.tar").read_bytes()
    damaged = {"cut plain": data[:1100], "cut": data[:-20], "crc": data[:-8] + b"1234" + data[-4:]}
    path.write_bytes(damaged.get(damage, b""))
    source = {"type": "webdataset", "shards": tmp_path / "*.tar"}
    with pytest.raises(PackError, match=r"1.tar: it is .*get the archive again\n.*on_error: skip"):
        build({"source": source}, tmp_path / "o")
    pack = build({"source": source, "on_error": "skip"}, tmp_path / "o")
    assert [sample["key"] for sample in pack] == ["0", "2"]
    assert [one[:6] for one in finding(pack, "file_skipped").examples] == ["1.tar:"]
    with pytest.raises(PackError, match=r"1.tar: it is .*\nNo sample is left"):
        build({"source": source | {"shards": path}, "on_error": "skip"}, tmp_path / "p")


def with_keys(keys):
    return {
        f"{key}.{extension}": content
        for label, key in enumerate(keys)
        for extension, content in {"png": PNG, "cls": label, "seg.png": MASK}.items()
    }


@pytest.mark.parametrize(
    "keys",
    [
        ["22.05", "22.06"],
        ["22.05", "22.06", "23.01", "24.02"],
        ["1.0", "2.0"],
        ["a_jpg.rf.c3", "b_jpg.rf.d4", "c"],
        ["22", "22.5", "23"],
    ],
)
def test_keys_with_dots(tmp_path, keys):
    pack = packed(tmp_path, with_keys(keys), {"fields": {"seg": {"kind": "mask"}}})
    assert [(sample["key"], sample["label"]) for sample in pack] == [
        (key, label) for label, key in enumerate(keys)
    ]


def test_dots_that_may_part_keys_or_views(tmp_path):
    keys = ["a.0", "a.1", "b.0", "b.1"]
    members = {name: content for name, content in with_keys(keys).items() if "seg" not in name}
    with pytest.raises(PackError, match=r"a\.0\.png have several dots.*key_end: last_dot"):
        packed(tmp_path, members)
    assert packed(tmp_path, members, key_end="last_dot").column("key") == keys
    for first in ({"key_end": "first_dot"}, {}):
        assert packed(tmp_path, members, image="0.png", **first).column("key") == ["a", "b"]
