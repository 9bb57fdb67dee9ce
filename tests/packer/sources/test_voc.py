import math
import re

import numpy as np
import pytest
from support import build, finding, found, noise, save

from packer.sources.voc import is_voc
from reader import PackError


def box(*values):
    pairs = zip(["xmin", "ymin", "xmax", "ymax"], values, strict=False)
    return f"<bndbox>{''.join(f'<{tag}>{value}</{tag}>' for tag, value in pairs)}</bndbox>"


def thing(name="cat", inside=None):
    return f"<object><name>{name}</name>{box(11, 6, 30, 20) if inside is None else inside}</object>"


def make(root, name, body, picture=None, head="", encoding="utf-8"):
    save(root / "JPEGImages" / (picture or f"{name}.png"), noise(40, 60, 3, seed=ord(name[0])))
    (root / "Annotations").mkdir(exist_ok=True)
    text = f"{head}<annotation>{body}</annotation>"
    (root / f"Annotations/{name}.xml").write_bytes(text.encode(encoding))


def voc(root, source=None, output="o.pack", **keys):
    given = {"type": "voc", "annotations": root / "Annotations", "images": root / "JPEGImages"}
    return build({"source": given | (source or {})} | keys, root / output)


def test_boxes_parts_and_difficult(tmp_path):
    part = f"<part><name>head</name>{box(1, 1, 5, 5)}</part>"
    body = thing("person", f"{part}{box(0, 1, 60, 40)}<difficult>1</difficult>")
    body += thing("ox", box(5, 5, 4, 9)) + thing("cat", box(2.5, 3.25, 9.5, 8))
    make(tmp_path, "a", f"<size><width>0</width><height>0</height></size>{body}")
    pack = voc(tmp_path, {"first_label": 1})
    assert pack.classes == {1: "cat", 2: "ox", 3: "person"}
    assert pack[0]["boxes"].tolist() == [[0, 0, 60, 40], [1.5, 2.25, 9.5, 8]]
    assert pack[0]["difficult"].tolist() == [1, 0] and pack[0]["difficult"].dtype == np.int64
    assert found(pack) == {"instance_dropped": 1}
    assert finding(pack, "instance_dropped").examples == ["a.png: a.xml: object 2"]


def test_lists_and_like(tmp_path):
    for name, kind in zip("abc", ["cat", "dog", "dog"], strict=True):
        make(tmp_path, name, thing(kind))
    voc(tmp_path, output="train.pack")
    (tmp_path / "dog_val.txt").write_text("c  1\na -1\nb  0\n")
    keys = {"files": tmp_path / "dog_val.txt", "categories": ["cat", "dog"]}
    pack = voc(tmp_path, keys, like=tmp_path / "train.pack")
    assert [(s["image_id"], s["labels"].tolist()) for s in pack] == [("c", [1]), ("b", [1])]
    with pytest.raises(PackError, match="files:2: no XML file is named z"):
        voc(tmp_path, {"files": ["a", "z"]})


def test_which_picture_is_meant(tmp_path):
    make(tmp_path, "a", "<filename>gone.jpg</filename>")
    make(tmp_path, "b", "<filename>other</filename>", "other.png")
    make(tmp_path, "c", "<filename>a.png</filename>")
    make(tmp_path, "d.v1", "<filename>d.v1.jpg</filename>")
    save(tmp_path / "JPEGImages/alone.png", noise(8, 8, 3))
    pack = voc(tmp_path)
    assert [s["path"] for s in pack] == ["a.png", "other.png", "c.png", "d.v1.png"]
    assert found(pack) == {"picture_disputed": 1, "picture_unlabelled": 1}
    (tmp_path / "JPEGImages/c.png").unlink()
    with pytest.raises(PackError, match=r"c\.xml: no picture"):
        voc(tmp_path)


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8"])
def test_encodings_and_namespaces(tmp_path, encoding):
    body = thing("猫").replace("<object>", '<object xmlns="urn:x">').replace("name>", "v:name>")
    make(tmp_path, "a", body, None, f'<?xml version="1.0" encoding="{encoding}"?>', encoding)
    assert voc(tmp_path).classes == {0: "猫"}
    assert is_voc((tmp_path / "Annotations/a.xml").read_bytes()) and not is_voc(b"<svg/>")


def test_outlines(tmp_path):
    polygon = "".join(
        f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>"
        for n, (x, y) in enumerate([(10, 5), (30, 5), (30, 20), (10, 20)], 1)
    )
    turned = f"<cx>30</cx><cy>20</cy><w>30</w><h>6</h><angle>{math.pi / 4}</angle>"
    body = thing(inside=f"{box(11, 6, 30, 20)}<polygon>{polygon}</polygon><angle>30</angle>")
    make(tmp_path, "a", body + thing(inside=f"<robndbox>{turned}</robndbox>"))
    pack = voc(tmp_path)
    flat, slanted = pack[0]["masks"]
    assert flat.sum() == flat[5:20, 10:30].sum() == 300
    assert slanted[28, 38] and not slanted[12, 38]
    assert found(pack) == {"annotation_unread": 1}


@pytest.mark.parametrize(
    "head, body, message",
    [
        ('<!DOCTYPE a [\n<!ENTITY e "cat">]>', thing("&e;"), "b.xml:2: it has the entity e"),
        ("", "\n<object>", "b.xml:2: not valid XML"),
        ("", thing() + thing(inside=box(1, 2, 3)), "b.xml: object 2: <ymax> in <bndbox> is miss"),
        ("", thing(inside=""), "b.xml: object 1: it has no <bndbox>"),
        ("", f"<objects>{thing()}</objects>", "b.xml: no <object> lies right under"),
        ("", "<size><width>9</width><height>9</height></size>", "b.xml: it is 60 wide"),
    ],
)
def test_bad_files(tmp_path, head, body, message):
    make(tmp_path, "a", thing())
    make(tmp_path, "b", body, head=head)
    with pytest.raises(PackError, match=message):
        voc(tmp_path)
    pack = voc(tmp_path, on_error="skip")
    assert len(pack) == 1 and found(pack) == {"file_skipped": 1}


def test_real_set(corpus, tmp_path):
    root = corpus / "voc_xml/fridge"
    pack = voc(tmp_path, {"annotations": root / "annotations", "images": root / "images"})
    assert len(pack) == 6 and not found(pack)
    for sample in pack:
        text = (root / f"annotations/{sample['image_id']}.xml").read_text()
        numbers = np.array(re.findall(r"<[xy]m..>(\d+)", text), int).reshape(-1, 4)
        assert np.array_equal(sample["boxes"], numbers - [1, 1, 0, 0])
        assert [pack.classes[k] for k in sample["labels"]] == re.findall("<name>(.*)<", text)
