import math
import re

import numpy as np
import pytest
from support import build, finding, found, noise, save, stopped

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
    body += thing("ox", box(61, 5, 70, 9)) + thing("cat", box(2.5, 3.25, 9.5, 8))
    make(tmp_path, "a", f"<size><width>0</width><height>0</height></size>{body}")
    pack = voc(tmp_path, {"first_label": 1})
    assert pack.classes == {1: "cat", 2: "ox", 3: "person"}
    assert pack[0]["boxes"].tolist() == [[0, 0, 60, 40], [1.5, 2.25, 9.5, 8]]
    assert pack[0]["difficult"].tolist() == [1, 0] and pack[0]["difficult"].dtype == np.int64
    assert found(pack) == {"instance_dropped": 1}
    assert finding(pack, "instance_dropped").examples == ["a.png: a.xml: object 2"]


def test_deleted_objects(tmp_path):
    body = thing("ant", f"<deleted>1</deleted>{box(1, 1, 5, 5)}") + thing(
        "", "<deleted>1</deleted>"
    )
    make(tmp_path, "a", body + thing("cat", f"<deleted>0</deleted>{box(11, 6, 30, 20)}"))
    pack = voc(tmp_path)
    assert pack.classes == {0: "cat"} and pack[0]["boxes"].tolist() == [[10, 5, 30, 20]]
    assert finding(pack, "label_excluded").count == 2 and not found(pack)


def test_classes_in_another_letter_case(tmp_path):
    make(tmp_path, "a", thing("Dog"))
    listed = voc(tmp_path, {"classes": ["cat", "dog"]}, "train.pack")
    for pack in (listed, voc(tmp_path, like=listed.path)):
        assert pack.classes == {0: "cat", 1: "dog"} and pack[0]["labels"].tolist() == [1]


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
    assert found(pack) == {"picture_unlabelled": 1}
    (tmp_path / "JPEGImages/c.png").unlink()
    with pytest.raises(PackError, match=r"c\.xml: no picture"):
        voc(tmp_path)


def test_files_that_name_each_others_pictures(tmp_path):
    make(tmp_path, "a", f"<filename>b.png</filename>{thing('cat')}")
    make(tmp_path, "b", f"<filename>a.png</filename>{thing('dog')}")
    assert stopped(voc, tmp_path)["picture_disputed"].examples[0] == "a.xml names b.png"
    for keys, paths in [
        ({"source": {"picture": "named"}}, ["b.png", "a.png"]),
        ({"source": {"picture": "namesake"}}, ["a.png", "b.png"]),
        ({"accept": ["picture_disputed"]}, ["a.png", "b.png"]),
    ]:
        assert list(voc(tmp_path, **keys).column("path")) == paths


def test_files_that_name_one_picture(tmp_path):
    for name, kind in [("a", "cat"), ("b", "dog")]:
        make(tmp_path, name, f"<filename>x.png</filename>{thing(kind)}", "x.png")
    assert stopped(voc, tmp_path).keys() == {"image_repeated"}
    assert [s["labels"].tolist() for s in voc(tmp_path, {"repeated": "merge"})] == [[0, 1]]


def test_the_cache_of_ultralytics_is_passed_over(tmp_path):
    make(tmp_path, "a", thing())
    np.save(tmp_path / "JPEGImages/a.npy", noise(40, 60, 3))
    pack = voc(tmp_path)
    assert list(pack.column("path")) == ["a.png"] and not found(pack)


def test_a_subset_with_the_whole_sets_list(tmp_path):
    for name in "abc":
        make(tmp_path, name, thing())
    (tmp_path / "JPEGImages/b.png").unlink()
    (tmp_path / "all.txt").write_text("a\nb\nz\nc\n")
    keys = {"files": tmp_path / "all.txt"}
    pack = voc(tmp_path, keys)
    assert list(pack.column("image_id")) == ["a", "c"] and found(pack) == {"picture_absent": 2}
    save(tmp_path / "JPEGImages/z.png", noise(4, 4))
    with pytest.raises(PackError, match=r"all\.txt:3: no XML file is named z"):
        voc(tmp_path, keys)


@pytest.mark.parametrize("by_list", [True, False])
def test_a_split_that_lacks_a_class(tmp_path, by_list):
    for split, kinds in [("train", ["cat", "dog"]), ("val", ["dog"])]:
        make(tmp_path if by_list else tmp_path / split, split, "".join(map(thing, kinds)))
        (tmp_path / f"{split}.txt").write_text(split)

    def packed(split, source=None, **keys):
        listed = {"files": tmp_path / f"{split}.txt"} if by_list else {}
        root = tmp_path if by_list else tmp_path / split
        return voc(root, listed | (source or {}), f"{split}.pack", **keys)

    train = packed("train")
    assert '`classes: ["cat", "dog"]`' in stopped(packed, "val")["classes_differ"].action
    for keys in ({"like": train.path}, {"source": {"classes": ["cat", "dog"]}}):
        val = packed("val", **keys)
        assert (val.classes, val[0]["labels"].tolist()) == (train.classes, [1])
    assert packed("val", {"labels": {"dog": 7}})[0]["labels"].tolist() == [7]
    assert packed("val", accept=["classes_differ"])[0]["labels"].tolist() == [0]


def test_splits_with_numbers_for_names(tmp_path):
    for split, kinds in [("train", ["1", "2", "10"]), ("val", ["1", "2"]), ("test", ["1", "10"])]:
        make(tmp_path / split, split, "".join(map(thing, kinds)))
    assert voc(tmp_path / "val")[0]["labels"].tolist() == [0, 1]
    stop = stopped(voc, tmp_path / "test")["classes_differ"]
    assert stop.examples[0].startswith("'10', which would be 1 here and is 2 in ")
    assert '`classes: ["1", "2", "10"]`' in stop.action


def test_a_turned_box_in_shares(tmp_path):
    size = "<size><width>60</width><height>40</height></size>"
    make(tmp_path, "a", size + thing("cat", box(0.25, 0.375, 0.75, 0.625) + "<angle>90</angle>"))
    pack = voc(tmp_path, {"box_units": "shares", "box_angle": "degrees"})
    assert pack[0]["boxes"][0] == pytest.approx([25, 5, 35, 35])


def test_listed_classes(tmp_path):
    make(tmp_path, "a", thing("cat") + thing("dog"))
    pack = voc(tmp_path, {"classes": ["dog", "ox", "cat"], "first_label": 1})
    assert (pack.classes, pack[0]["labels"].tolist()) == ({1: "dog", 2: "ox", 3: "cat"}, [3, 1])
    assert voc(tmp_path, {"classes": {5: "dog"}, "categories": ["dog"]})[0]["labels"] == [5]
    with pytest.raises(PackError, match="it lacks cat"):
        voc(tmp_path, {"classes": ["dog"]})


def attribute(name, value):
    pair = f"<name>{name}</name><value>{value}</value>"
    return f"<attributes><attribute>{pair}</attribute></attributes>"


@pytest.mark.parametrize(
    ("inside", "corners"),
    [
        (box(21, 16, 40, 25) + attribute("rotation", "90.0"), [25, 10, 35, 30]),
        (box(21, 16, 40, 25) + attribute("rotation", "0.0"), [20, 15, 40, 25]),
        (box(21, 16, 40, 25) + attribute("angle", "45"), [20, 15, 40, 25]),
        (box(40, 16, 21, 25), [20, 15, 40, 25]),
        (box(40, 25, 21, 16), [20, 15, 40, 25]),
        (box("21,5", "5,250", "40,0", 25), [20.5, 4.25, 40, 25]),
    ],
)
def test_boxes_with_one_reading(tmp_path, inside, corners):
    make(tmp_path, "a", thing(inside=inside))
    pack = voc(tmp_path)
    assert (pack[0]["boxes"].tolist(), found(pack)) == ([corners], {})


@pytest.mark.parametrize(
    ("inside", "code", "source", "corners"),
    [
        (box(21, 16, 40, 25) + "<angle>90</angle>", "annotation_unread",
         {"box_angle": "degrees"}, [25, 10, 35, 30]),
        (box(21, 16, 40, 25) + "<angle>90</angle>", "annotation_unread",
         {"box_angle": "none"}, [20, 15, 40, 25]),
        (box(0.25, 0.25, 0.75, 0.5), "not_in_pixels", {"box_units": "shares"}, [15, 10, 45, 20]),
        (box(30, 20, 10, 5), "boxes_as_sizes", {"box_format": "xywh"}, [30, 20, 40, 25]),
        (box(30, 20, 10, 5), "boxes_as_sizes", {"box_format": "xyxy"}, [9, 4, 30, 20]),
        (box(21, 16, 40, 25) + "<segm>1 2 3</segm>", "label_unread", {"masks": "none"},
         [20, 15, 40, 25]),
    ],
)  # fmt: skip
def test_boxes_with_two_readings(tmp_path, inside, code, source, corners):
    size = "<size><width>60</width><height>40</height></size>"
    make(tmp_path, "a", size + thing(inside=inside) * 10)
    assert stopped(voc, tmp_path).keys() == {code}
    assert voc(tmp_path, source)[0]["boxes"].tolist() == [corners] * 10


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
    body = thing(inside=f"{box(11, 6, 30, 20)}<polygon>{polygon}</polygon>")
    make(tmp_path, "a", body + thing(inside=f"<robndbox>{turned}</robndbox>"))
    pack = voc(tmp_path)
    flat, slanted = pack[0]["masks"]
    assert flat.sum() == flat[5:20, 10:30].sum() == 300
    assert slanted[28, 38] and not slanted[12, 38]
    assert not found(pack)


@pytest.mark.parametrize(
    "head, body, message",
    [
        ('<!DOCTYPE a [\n<!ENTITY e "cat">]>', thing("&e;"), "b.xml:2: it has the entity e"),
        ("", "\n<object>", "b.xml:2: not valid XML"),
        ("", thing() + thing(inside=box(1, 2, 3)), "b.xml: object 2: <ymax> in <bndbox> is miss"),
        ("", thing(inside=box(1, 2, "1,030", 9)), "b.xml: 1,030 may be 1030 or 1.030"),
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
