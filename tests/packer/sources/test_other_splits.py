"""A split whose classes would get other labels than in training."""

import io
import tarfile

import numpy as np
import pytest
from numbered import pictures
from remedies import following
from support import build, build_folder, finding, found, noise, stopped

from packer.sources.labels.other_splits import training_paths
from reader import PackError


@pytest.mark.parametrize(
    ("packed", "training", "unrelated"),
    [
        ("val/a", ["train/a"], ["test/a", "train_masks/a"]),
        ("seg_test/seg_test/a", ["seg_train/seg_train/a"], []),
        ("Testing/a", ["Training/a"], []),
        ("set1_valid.csv", ["set1_train.csv"], ["set2_train.csv", "set1_train.txt"]),
        ("Main/test.txt", ["Main/trainval.txt"], ["Main/cat_train.txt"]),
        ("Main/val.txt", ["Main/train.txt"], ["Main/trainval.txt"]),
        ("x-val-00.tar", ["x-train-00.tar", "x-train-01.tar"], ["y-train-00.tar"]),
        ("test-0-of-1-ab3.parquet", ["train-0-of-2-9f.parquet", "train-1-of-2-c.parquet"], []),
        ("val/00.tar", ["train/00.tar", "train/01.tar"], ["val/01.tar"]),
        ("val/00.tar", [], ["val/01.tar"]),
        ("val_2020.csv", ["train_2020.csv"], ["train_2021.csv"]),
        ("train/a", [], ["val/a"]),
        ("test/train/a", [], ["train/train/a"]),
        ("val/a", [], ["train/b"]),
        ("valset/a", ["trainset/a"], []),
        ("Testdata/a", ["Trainingdata/a"], []),
        ("eval/a", ["train/a"], []),
        ("held_out/a", ["train/a"], []),
        ("test/a", ["train_images/a"], []),
        ("test_set/a", ["train_images/a"], []),
        ("test1/a", ["train/a"], []),
        ("val_labels.csv", ["train.csv"], ["train.txt"]),
        ("test_run/val/a", ["test_run/train/a"], ["train/b"]),
        ("dogs_val/a", [], ["cats_train/a"]),
        ("contest/a", [], ["contrain/a"]),
    ],
)
def test_the_training_split_is_found_by_its_name(tmp_path, packed, training, unrelated):
    for name in (packed, *training, *unrelated):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert training_paths(tmp_path / packed) == [tmp_path / name for name in training]


def sources(root, kind, **splits):
    """For each split, given as its classes, a source of that kind with a picture of each."""
    made = {}
    for split, classes in splits.items():
        files = {f"{name}/{split}.png": name for name in classes}
        if kind in ("folders", "pattern"):
            data = pictures(root, *(f"{split}/{file}" for file in files))
            chosen = {"root": data, "pattern": f"{split}/{{label}}/*"}
            made[split] = {"type": "folder"} | (
                chosen if kind == "pattern" else {"root": data / split}
            )
            continue
        data = pictures(root, *files)
        listed, table, shard = (root / f"{split}{end}" for end in (".txt", ".csv", "-00.tar"))
        listed.write_text("\n".join(files))
        table.write_text("\n".join(["image,label", *map(",".join, files.items())]))
        with tarfile.open(shard, "w") as tar:
            for file, name in files.items():
                tar.add(data / file, f"{name}.png")
                info = tarfile.TarInfo(f"{name}.cls")
                info.size = len(name)
                tar.addfile(info, io.BytesIO(name.encode()))
        made[split] = {
            "list": {"type": "folder", "root": data, "files": listed},
            "labels": {"type": "folder", "root": data, "labels": table},
            "table": {"type": "table", "root": data, "table": table},
            "webdataset": {"type": "webdataset", "shards": shard},
        }[kind]
    return made


@pytest.mark.parametrize("kind", ["folders", "pattern", "list", "labels", "table", "webdataset"])
def test_a_split_that_lacks_a_class(tmp_path, kind):
    made = sources(tmp_path, kind, train=["ant", "bee", "cat"], val=["ant", "cat"], test=["ant"])
    train = build({"source": made["train"]}, tmp_path / "a")
    assert build({"source": made["test"]}, tmp_path / "b")[0]["label"] == 0
    stop = stopped(build, {"source": made["val"]}, tmp_path / "c")["classes_differ"]
    assert stop.examples[0].startswith("'cat', which would be 1 here and is 2 in ")
    assert "`like: " in stop.action
    for keys, labels in [
        ({"like": train.path}, [0, 2]),
        ({"source": made["val"] | following(stop, 1)}, [0, 2]),
        ({"accept": ["classes_differ"]}, [0, 1]),
    ]:
        pack = build({"source": made["val"]} | keys, tmp_path / "c")
        assert pack.column("label").tolist() == labels


@pytest.mark.parametrize(
    ("train", "val"), [("trainset", "valset"), ("train", "eval"), ("train_images", "test")]
)
def test_other_names_of_splits(tmp_path, train, val):
    made = sources(tmp_path, "folders", **{train: ["ant", "bee", "cat"], val: ["ant", "cat"]})
    stop = stopped(build, {"source": made[val]}, tmp_path / "a")["classes_differ"]
    pack = build({"source": made[val] | following(stop, 1)}, tmp_path / "a")
    assert pack.column("label").tolist() == [0, 2]
    assert "splits_as_classes" in stopped(build_folder, made[val]["root"].parent, tmp_path)


@pytest.mark.parametrize("val", [["Bee", "ant"], ["Ant", "Sea_Lion"]])
def test_a_class_in_another_letter_case(tmp_path, val):
    classes, labels = ["ant", "bee", "sea lion"], {"Bee": 1, "ant": 0, "Ant": 0, "Sea_Lion": 2}
    made = sources(tmp_path, "folders", train=classes, val=val)
    train = build({"source": made["train"]}, tmp_path / "a")
    stop = stopped(build, {"source": made["val"]}, tmp_path / "b")["classes_differ"]
    assert "letter case" in stop.examples[0] and following(stop, 1) == {"classes": classes}
    for keys in ({"like": train.path}, {"source": made["val"] | following(stop, 1)}):
        pack = build({"source": made["val"]} | keys, tmp_path / "b")
        assert {s["path"].split("/")[0]: s["label"] for s in pack} == {n: labels[n] for n in val}
        assert pack.classes == train.classes and finding(pack, "class_respelled").level == "note"


@pytest.mark.parametrize(("train", "val"), [(["a", "b"], ["A"]), (["AA", "Aa"], ["aa"])])
def test_letter_case_that_tells_classes_apart(tmp_path, train, val):
    data = pictures(tmp_path, "0.png", "1.png")

    def packed(name, labels, **keys):
        rows = [f"{i}.png,{label}" for i, label in enumerate(labels)]
        (table := tmp_path / f"{name}.csv").write_text("\n".join(["image,label", *rows]))
        return build_folder(data, tmp_path / name, {"labels": table}, **keys)

    with pytest.raises(PackError, match="differ only in letter case"):
        packed("two", val, like=packed("one", train).path)


def test_splits_inside_the_class_folders(tmp_path):
    folders = ["ant/train", "ant/val", "bee/train", "cat/train", "cat/val"]
    data = pictures(tmp_path, *(f"{folder}/a.png" for folder in folders))
    assert not found(build_folder(data, tmp_path / "a", {"pattern": "{label}/train/**"}))
    stops = stopped(build_folder, data, tmp_path, {"pattern": "{label}/val/**"})
    assert following(stops["classes_differ"], 1) == {"classes": ["ant", "bee", "cat"]}


@pytest.mark.parametrize("kind", ["pairs", "volumes"])
@pytest.mark.parametrize("told_by", ["root", "pattern", "inner folder", "list"])
def test_the_label_in_a_members_pattern(tmp_path, kind, told_by):
    layout = {"inner folder": "{label}/SPLIT/{n}", "list": "{label}/{n}"}
    layout = layout.get(told_by, "SPLIT/{label}/{n}")
    for split, classes in [("train", ["ant", "bee", "cat"]), ("val", ["ant", "cat"])]:
        stems = [layout.replace("SPLIT", split).format(label=c, n=c + split) for c in classes]
        for path in (tmp_path / f"{stem}_{member}.npy" for stem in stems for member in "ab"):
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, noise(*[8] * (2 if kind == "pairs" else 3)))
        (tmp_path / f"{split}.txt").write_text("\n".join(f"{stem}_a.npy" for stem in stems))

    def labels(split, **keys):
        inside = layout.replace("SPLIT/", "" if told_by == "root" else f"{split}/")
        keys |= {"files": tmp_path / f"{split}.txt"} if told_by == "list" else {}
        source = {"type": kind, "root": tmp_path / split if told_by == "root" else tmp_path}
        source["members"] = {member: f"{inside}_{member}.npy" for member in "ab"}
        return build({"source": source | keys}, tmp_path / "p").column("label").tolist()

    assert labels("train") == [0, 1, 2]
    assert labels("val", **following(stopped(labels, "val")["classes_differ"], 1)) == [0, 2]


def test_a_class_that_training_lacks(tmp_path):
    made = sources(tmp_path, "folders", train=["bee", "cat"], val=["ant", "bee", "cat"])
    assert not found(build({"source": made["train"]}, tmp_path / "a"))
    stop = stopped(build, {"source": made["val"]}, tmp_path / "b")["classes_differ"]
    assert following(stop, 1) == {"classes": ["ant", "bee", "cat"]}


@pytest.mark.parametrize(
    ("kind", "train", "val"),
    [
        ("table", ["0", "1", "2"], ["0", "2"]),
        ("folders", ["ant", "bee"], ["cat", "dog"]),
        ("folders", ["good"], ["broken", "good"]),
    ],
)
def test_splits_whose_labels_cannot_be_confused(tmp_path, kind, train, val):
    made = sources(tmp_path, kind, train=train, val=val)
    assert len(build({"source": made["val"]}, tmp_path / "a")) == 2


def test_validation_is_normalized_as_training(tmp_path):
    data = pictures(tmp_path, "one/a.png", "two/b.png")
    train = build_folder(data / "one", tmp_path / "a", normalize="unit")
    val = build_folder(data / "two", tmp_path, like=train.path)
    assert val.fields["image"].normalize == train.fields["image"].normalize and not found(val)
    stops = stopped(build_folder, data / "two", tmp_path, like=train.path, normalize="minmax")
    assert list(stops) == ["like_differs"]
