"""A build from an archive gives what a build from the unpacked folder gives."""

import json
import shutil
import zipfile

import pytest
from support import build_folder, finding, found, noise, one_image, save

import packer
from reader import PackError

SOURCES = {
    "folder": {"root": "@/pets"},
    "folder whole": {"root": "@", "labels": "top"},
    "folder of one": {"root": "@/pets/cat/0.png"},
    "folder pattern": {"root": "@", "pattern": "pets/{label}/*.png"},
    "folder files": {"root": "@/pets", "files": "@/files.txt", "labels": "@/labels.csv"},
    "triplets": {"root": "@", "table": "@/triplets.csv"},
    "pairs": {"root": "@/pets", "members": {"a": "cat", "b": "dog/*.png"}},
    "coco": {"annotations": "@/coco.json", "images": "@/images", "panoptic": "@/coco"},
    "coco beside its PNGs": {"annotations": "@/coco.json", "images": "@/images"},
    "pairs of files": {"root": "@/pets", "members": {"a": "cat/0.png", "b": "dog/0.png"}},
}


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    """The folder `data`, with data.zip, data.tar and data.tar.gz."""
    root = tmp_path_factory.mktemp("forms") / "data"
    for i in range(6):
        save(root / f"pets/{['cat', 'dog'][i % 2]}/{i // 2}.png", noise(8, 8, 3, seed=i))
    (root / "pets/empty").mkdir()
    (root / "files.txt").write_text("cat/0.png\n/elsewhere/dog/1.png\n")
    (root / "labels.csv").write_text("path,label\ncat/0.png,a\ndog/1.png,b\n")
    (root / "triplets.csv").write_text("anchor,positive,negative\ncat/0.png,cat/1.png,dog/0.png\n")
    segments = [{"id": 1, "category_id": 1, "bbox": [5, 5, 20, 20]}]
    coco = one_image(root, [{"file_name": "a.png", "segments_info": segments}])
    (root / "coco.json").write_text(json.dumps(coco))
    save(root / "coco/a.png", noise(40, 60) % 2)
    for kind in ("zip", "tar", "gztar"):
        shutil.make_archive(root, kind, root)
    return root.parent


def built(source, output, workers=0, **keys):
    return packer.build({"source": {"type": "folder"} | source, **keys}, output, workers=workers)


@pytest.mark.parametrize("name", SOURCES)
def test_the_pack_is_the_same(forms, tmp_path, monkeypatch, name):
    monkeypatch.chdir(forms)
    written, ids = json.dumps(SOURCES[name] | {"type": name.split()[0]}), set()
    for form in ("data", "data.zip", "data.tar", "data.tar.gz"):
        text = written.replace("@", form)
        ids.add(built(json.loads(text), tmp_path / form)["pack_id"])
    assert len(ids) == 1


def test_a_pattern_leads_into_an_archive(forms, tmp_path):
    pack = build_folder(forms, tmp_path, {"pattern": "data.tar/pets/{label}/0.png"})
    assert [(sample["path"], sample["label"]) for sample in pack] == [
        ("data.tar/pets/cat/0.png", 0),
        ("data.tar/pets/dog/0.png", 1),
    ]


def test_each_member_of_a_pair_may_be_an_archive(forms, tmp_path):
    for name in ("cat", "dog"):
        shutil.make_archive(tmp_path / name, "zip", forms / "data/pets" / name)
    source = {"type": "pairs", "root": tmp_path, "members": {"a": "cat.zip", "b": "dog.zip"}}
    assert built(source, tmp_path / "p")["samples"] == 3


def test_the_recipe_limits_what_a_member_unpacks_to(forms, tmp_path):
    with pytest.raises(PackError, match=r"raise limits.unpacked_bytes \(now 50\)"):
        build_folder(forms / "data.zip/pets", tmp_path, limits={"unpacked_bytes": 50})


def test_workers_read_members(forms, tmp_path):
    plain = built({"root": forms / "data/pets"}, tmp_path / "a")
    assert (
        built({"root": forms / "data.zip/pets"}, tmp_path / "b", 1)["pack_id"] == plain["pack_id"]
    )


@pytest.mark.parametrize("form", ["data.zip", "data.tar", "data.tar.gz"])
def test_a_rebuild_reads_only_what_it_lacks(forms, tmp_path, monkeypatch, form):
    monkeypatch.setattr("packer.sources.pictures.probing._SETTLED_NS", 0)
    monkeypatch.setattr("packer.files.locators._KNOWS_CHANGE_TIME", True)
    source = {"root": forms / form / "pets"}
    first = built(source, tmp_path / "p", shard_size=400)
    max((tmp_path / "p/shards").glob("*"), key=lambda path: path.suffix != ".arrow").unlink()
    assert 0 < built(source, tmp_path / "p", shard_size=400)["images_decoded"] < 6
    monkeypatch.delattr("packer.files.locators.Member.open")
    again = built(source, tmp_path / "p", shard_size=400)
    assert (again["pack_id"], again["images_decoded"]) == (first["pack_id"], 0)


def test_a_replaced_archive_is_read_anew(forms, tmp_path):
    for folder, count in [("pets", 6), ("pets/cat", 3)]:
        path = shutil.make_archive(tmp_path / "a", "zip", forms / "data" / folder)
        assert built({"root": path}, tmp_path / "p")["samples"] == count


def test_an_archive_among_the_files_is_a_warning(forms, tmp_path):
    save(tmp_path / "d/a.png", noise(8, 8))
    shutil.copy(forms / "data.zip", tmp_path / "d/more.ZIP")
    pack = build_folder(tmp_path / "d", tmp_path)
    assert (len(pack), found(pack)) == (1, {"file_unread": 1})


def test_a_wrong_path_inside_gets_advice(forms, tmp_path):
    with pytest.raises(PackError, match=r"no folder .*data.zip.pet; did you mean .?pets"):
        build_folder(forms / "data.zip/pet", tmp_path)
    with pytest.raises(PackError, match=r"files\.txt is not a folder"):
        built(
            {"type": "triplets", "root": forms / "data.tar/files.txt", "table": "x"}, tmp_path / "p"
        )


def test_a_damaged_member_is_named_or_skipped(forms, tmp_path):
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("0.png", "1.png"):
            archive.write(forms / "data/pets/cat" / name, name)
        archive.writestr("list.txt", "0.png\n\n\n")
    path.write_bytes(path.read_bytes().replace(b"IEND", b"IENd", 1).replace(b"\n\n\n", b"   "))
    with pytest.raises(PackError, match=r"a.zip.0.png is damaged \(its CRC"):
        build_folder(path, tmp_path)
    with pytest.raises(PackError, match=r"^\S*a.zip.list.txt is damaged \(its CRC"):
        build_folder(path, tmp_path, {"files": path / "list.txt"})
    pack = build_folder(path, tmp_path, {"pattern": "*.png"}, on_error="skip")
    assert [sample["path"] for sample in pack] == ["1.png"]
    assert finding(pack, "file_skipped").count == 1


@pytest.mark.parametrize(
    ("name", "folder"),
    [("imagenet10_zip/imagenet10.zip", "train"), ("coco8_pose_zip/coco8-pose.zip", "coco8-pose")],
)
def test_real_zips(corpus, tmp_path, name, folder):
    path = corpus / "archives" / name
    shutil.unpack_archive(path, tmp_path / "d")
    plain = built({"root": tmp_path / "d" / folder, "labels": "top"}, tmp_path / "a")
    packed = built({"root": path / folder, "labels": "top"}, tmp_path / "b")
    assert packed["pack_id"] == plain["pack_id"]
