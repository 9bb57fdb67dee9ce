"""Labels from tables and folders: numbers stay numbers, and doubtful classes are said."""

import numpy as np
import pytest
from numbered import pictures
from remedies import following
from support import build, build_folder, build_pairs, cli, found, stopped

import reader


def labelled(tmp_path, cells, delimiter=",", top=None, **source):
    data = pictures(tmp_path, *(f"{n}.png" for n in range(len(cells))))
    rows = [f'{n}.png{delimiter}"{cell}"' for n, cell in enumerate(cells)]
    (tmp_path / "t.csv").write_text("\n".join([f"path{delimiter}label", *rows]), "utf-8")
    return build_folder(data, tmp_path, {"labels": tmp_path / "t.csv"} | source, **top or {})


@pytest.mark.parametrize(
    ("cells", "delimiter", "numbers"),
    [
        (["0.5", "10.25", "2.5"], ",", np.float32([0.5, 10.25, 2.5])),
        (["0,5", "10,25", "2"], ";", np.float32([0.5, 10.25, 2])),
        (["-1e-3", ".5", "3"], ",", np.float32([-0.001, 0.5, 3])),
        (["1.125", "2", "7.625"], ",", np.float32([1.125, 2, 7.625])),
        (["1.000", "2.000", "10.000"], ",", np.int64([1, 2, 10])),
        (["1.000000000000000000e+00", "1.2e1"], ",", np.int64([1, 12])),
    ],
)
def test_numbers(tmp_path, cells, delimiter, numbers):
    pack = labelled(tmp_path, cells, delimiter)
    batch = next(iter(reader.Loader(reader.Dataset(pack), 3)))["label"].numpy()
    assert (batch.tolist(), batch.dtype, found(pack)) == (numbers.tolist(), numbers.dtype, {})


@pytest.mark.parametrize(
    ("cells", "delimiter", "cause"),
    [
        (["1,000", "2,500"], ";", "may be 1.000 or 1000"),
        (["500", "1.000"], ";", "may be 1.000 or 1000"),
        (["1,2", "3"], ",", "a fraction or two labels"),
        (["16 0", "3", "7 1"], ",", "several labels"),
        (["tensor(2)", "tensor(10)"], ",", "formatted number"),
        (["1.1", "1.10", "1.2"], ",", "may be two names"),
        (["50%", "5%"], ",", "formatted number"),
        (["0.5", "1.5", "high"], ",", "most labels are numbers, but not high"),
        (["0.5", "1,5"], ";", "has a comma"),
    ],
)
def test_numbers_that_may_mean_two_things(tmp_path, cells, delimiter, cause):
    with pytest.raises(reader.PackError, match=cause):
        labelled(tmp_path, cells, delimiter)
    pack = labelled(tmp_path, cells, delimiter, classes=cells)
    assert pack.column("label").tolist() == list(range(len(cells)))


@pytest.mark.parametrize("cells", [["2E1", "3E4"], ["01", "1"], ["1", "2", "3e4", "5A1"]])
def test_names_that_look_like_numbers(tmp_path, cells):
    train = labelled(tmp_path / "a", cells)
    assert train.classes == dict(enumerate(cells))
    for label, cell in enumerate(cells):
        assert labelled(tmp_path / "b", [cell], top={"like": train.path})[0]["label"] == label


def test_an_error_cell_among_scores_is_no_label(tmp_path):
    with pytest.raises(reader.PackError, match=r"t\.csv:3: the row has no label"):
        labelled(tmp_path, ["1.5", "#DIV/0!", "2"])
    pack = labelled(tmp_path, ["1.5", "#DIV/0!", "2"], top={"on_error": "skip"})
    assert pack.column("label").tolist() == [1.5, 2]


@pytest.mark.parametrize("name", ["id", "image", "File", "path"])
@pytest.mark.parametrize("row", [0, 1])
def test_a_class_named_like_a_heading(tmp_path, name, row):
    cells = ["passport", "passport", "visa"]
    cells[row] = name
    (tmp_path / "t.csv").write_text("".join(f"{n}.png,{cell}\n" for n, cell in enumerate(cells)))
    data = pictures(tmp_path, "0.png", "1.png", "2.png")
    table = {"type": "table", "table": tmp_path / "t.csv", "root": data}
    for source in ({"type": "folder", "root": data, "labels": tmp_path / "t.csv"}, table):
        pack = build({"source": source}, tmp_path / source["type"])
        assert [pack.classes[sample["label"]] for sample in pack] == cells


@pytest.mark.parametrize(
    ("cells", "twins"),
    [
        (["cat", "CAT"], 1),
        (["dog", "dog."], 1),
        (["sea lion", "sea_lion"], 1),
        (["dog", "hot dog", "a", "A", "A+", "A-", "none"], 0),
        (["baseball", "bat", "baseball bat", "hot dog", "sea lion"], 0),
        (["+", "-", "|", "7", "x"], 0),
        (["EU", "NA", "AS"], 0),
    ],
)
def test_classes_that_need_no_stop(tmp_path, cells, twins):
    assert found(labelled(tmp_path, cells)) == ({"class_twins": twins} if twins else {})
    assert found(labelled(tmp_path, cells, classes=cells)) == {}


@pytest.mark.parametrize("both", ["cat dog", "dog;cat", "cat|dog", "['cat', 'dog']"])
def test_a_cell_of_several_classes(tmp_path, both):
    cells = ["cat", "dog", both]
    stop = stopped(labelled, tmp_path, cells)["class_combined"]
    source = {"table": tmp_path / "t.csv", "root": tmp_path / "data"} | following(stop, 0)
    pack = build({"source": source}, tmp_path / "several")
    assert [sample["label"].tolist() for sample in pack] == [[1, 0], [0, 1], [1, 1]]
    listed = labelled(tmp_path, cells, **following(stop, 1))
    accepted = labelled(tmp_path, cells, top={"accept": ["class_combined"]})
    assert listed.classes == accepted.classes == dict(enumerate(sorted(cells)))


@pytest.mark.parametrize("cell", ["NULL", "#REF!", "?", "NA"])
def test_a_cell_that_may_be_a_gap(tmp_path, cell):
    cells = ["cat", cell, "dog"]
    stop = stopped(labelled, tmp_path, cells)["class_placeholder"]
    keys = following(stop, 0)
    pack = labelled(tmp_path, cells, top={"on_error": keys.pop("on_error")}, **keys)
    assert (pack.column("path"), pack.classes) == (["0.png", "2.png"], {0: "cat", 1: "dog"})
    listed = labelled(tmp_path, cells, **following(stop, 1))
    assert listed.column("label").tolist() == [1, 0, 2]
    assert labelled(tmp_path / "val", cells, top={"like": listed.path}).classes == listed.classes


def test_classes_in_the_recipe(tmp_path):
    pack = labelled(tmp_path, ["1", "0", "1"], classes=["no", "yes", "maybe"])
    assert pack.column("label").tolist() == [1, 0, 1]
    assert pack.classes == {0: "no", 1: "yes", 2: "maybe"}
    (tmp_path / "names.txt").write_text("yes\r\nno\r\n")
    pack = labelled(tmp_path, ["no", "yes", "no"], classes=tmp_path / "names.txt")
    assert pack.column("label").tolist() == [1, 0, 1]
    assert labelled(tmp_path, ["nan", "rice"], classes=["rice", "nan"])[0]["label"] == 1
    with pytest.raises(reader.PackError, match="a list counts from 0"):
        labelled(tmp_path, ["1", "2"], classes=["no", "yes"])
    with pytest.raises(reader.PackError, match="it lacks 'noo'; did you mean 'no'"):
        labelled(tmp_path, ["noo", "yes", "no"], classes=["no", "yes"])


def test_nested_folders(tmp_path):
    data = pictures(tmp_path, "cat/a.png", "cat/more/b.png", "dog/c.png")
    stop = stopped(build_folder, data, tmp_path)["class_nested"]
    classes = {0: "cat", 1: "cat/more", 2: "dog"}
    assert build_folder(data, tmp_path, accept=["class_nested"]).classes == classes
    assert build_folder(data, tmp_path, following(stop, 1)).classes == classes
    pack = build_folder(data, tmp_path, following(stop, 0))
    assert (pack.column("label").tolist(), found(pack)) == ([0, 0, 1], {})
    cli("init", data, cwd=tmp_path)
    assert build(tmp_path / "data.yaml").classes == {0: "cat", 1: "dog"}


@pytest.mark.parametrize(
    ("layout", "splits"),
    [
        ("{split}/{label}", ["train", "val"]),
        ("set/{split}/{label}", ["train", "test"]),
        ("{label}/{split}", ["train", "test"]),
        ("{split}/{label}", ["seg_train", "seg_test"]),
        ("{split}/{label}", ["fold1", "fold2"]),
        ("{split}/{label}", ["test", "val"]),
    ],
)
def test_splits_among_the_classes(tmp_path, layout, splits):
    files = {
        layout.format(split=split, label=name) + "/a.png": (split, label)
        for split in splits
        for label, name in enumerate(["cat", "dog"])
    }
    data = pictures(tmp_path, *files)
    stops = stopped(build_folder, data, tmp_path)
    assert list(stops) == ["splits_as_classes"]
    one, every = (
        build_folder(data, tmp_path / str(n), following(stops["splits_as_classes"], n))
        for n in (0, 1)
    )
    assert [files[sample["path"]] for sample in one] == [(splits[0], 0), (splits[0], 1)]
    assert one.classes == {0: "cat", 1: "dog"}
    assert {sample["path"]: (sample["split"], sample["label"]) for sample in every} == files
    assert len(build_folder(data, tmp_path, accept=["splits_as_classes"]).classes) == 4


def test_splits_with_no_classes(tmp_path):
    data = pictures(tmp_path, "train/a.png", "val/b.png")
    stop = stopped(build_folder, data, tmp_path)["splits_as_classes"]
    pack = build_folder(data, tmp_path, following(stop, 1) | following(stop, 2))
    assert pack.column("split") == ["train", "val"] and "label" not in pack.fields


@pytest.mark.parametrize(
    "files",
    [
        ["images/a.png", "masks/a.png"],
        ["benign/a.png", "benign/a_mask.png", "malignant/b.png", "malignant/b_mask.png"],
    ],
)
def test_masks_among_the_pictures(tmp_path, files):
    data = pictures(tmp_path, *files)
    stop = stopped(build_folder, data, tmp_path)["masks_as_classes"]
    source = following(stop, 0) | {"root": data}
    pack = build({"fields": source.pop("fields"), "source": source}, tmp_path / "pairs")
    assert (pack.column("image_path"), pack.column("mask_path")) == (files[::2], files[1::2])
    assert len(build_folder(data, tmp_path, accept=["masks_as_classes"])) == len(files)


def test_pictures_in_no_class(tmp_path):
    data = pictures(tmp_path, "cover.png", "cat/a.png", "dog/b.png")
    stop = stopped(build_folder, data, tmp_path)["outside_classes"]
    pack = build_folder(data, tmp_path, following(stop, 0))
    assert (len(pack), pack.classes) == (2, {0: "cat", 1: "dog"})
    assert len(build_folder(data, tmp_path, following(stop, 1))) == 3
    assert build_folder(data, tmp_path, accept=["outside_classes"]).classes[0] == "."


@pytest.mark.parametrize(
    ("files", "code"),
    [
        (["2/a.png", "10/b.png"], "numbers_ranked"),
        (["train/a.png", "bus/b.png"], None),
        (["1/a.png", "2/b.png"], None),
        (["hot/a.png", "dog/b.png", "hot dog/c.png"], None),
        (["cat/a.png", "dog/photos/b.png"], None),
        (["vw/golf.png", "ford/gt.png", *(f"ford/{n}.png" for n in ["a", "a_gt", *"bcd"])], None),
    ],
)
def test_folders_that_are_classes(tmp_path, files, code):
    assert found(build_folder(pictures(tmp_path, *files), tmp_path)) == ({code: 1} if code else {})


def test_folders_that_count_past_nine(tmp_path):
    names = [str(n) for n in range(12)]
    data = pictures(tmp_path, *(f"{name}/a.png" for name in names))
    stop = stopped(build_folder, data, tmp_path)["numbers_reordered"]
    kept = build_folder(data, tmp_path, following(stop, 0))
    assert kept.column("label").tolist() == list(range(12))
    ranked = build_folder(data, tmp_path, following(stop, 1))
    assert ranked.column("label").tolist() == [sorted(names).index(name) for name in names]


def test_numbers_in_paths(tmp_path):
    data = pictures(tmp_path, "0.5/a.png", "0.5/b.png", "10.25/a.png", "10.25/b.png")
    pack = build_folder(data, tmp_path, {"labels": "number"})
    assert pack.column("label").tolist() == [0.5, 0.5, 10.25, 10.25]
    members = {"a": "{label}/a.png", "b": "{label}/b.png"}
    assert found(build_pairs(data, tmp_path, members)) == {"numbers_ranked": 1}
    source = {"type": "pairs", "root": data, "members": members, "labels": "number"}
    assert build({"source": source}, tmp_path / "p").column("label").tolist() == [0.5, 10.25]


def test_an_empty_class_folder(tmp_path):
    data = pictures(tmp_path, "ant/a.png", "cat/b.png")
    (data / "bee").mkdir()
    assert found(build_folder(data, tmp_path)) == {"class_folder_empty": 1}
    pack = build_folder(data, tmp_path, {"classes": ["ant", "bee", "cat"]})
    assert (pack.column("label").tolist(), found(pack)) == ([0, 2], {})


@pytest.mark.parametrize(
    "names",
    [
        ["=1+1", "cat", "dog"],
        ["-x", "@y", "+z"],
        ["2", "0", "1"],
        ["0.5", "null", "N/A"],
        ["b", "a", "c"],
    ],
)
def test_an_export_keeps_the_names(tmp_path, names):
    pack = labelled(tmp_path, ["2", "0", "1"], classes=dict(enumerate(names)))
    cli("export", pack.path, "-o", tmp_path / "export")
    cells = (tmp_path / "export/labels.csv").read_text().replace(",", "\n").split()
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
    again = build(tmp_path / "export/recipe.yaml")
    assert (again.classes, again.column("label").tolist()) == (dict(enumerate(names)), [2, 0, 1])


def test_an_export_keeps_scores(tmp_path):
    cli("export", labelled(tmp_path, ["0.1", "-2.5"]).path, "-o", tmp_path / "export")
    again = build(tmp_path / "export/recipe.yaml")
    assert again.column("label").tolist() == np.float32([0.1, -2.5]).tolist()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("path,label,Label\n0.png,a,b", "'label' and 'Label' could each be the label"),
        ('path,label\n0.png,"a\n1.png,b\n2.png,c"', "is a quote left open"),
    ],
)
def test_tables_that_would_lose_a_label(tmp_path, content, cause):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(reader.PackError, match=cause):
        build_folder(pictures(tmp_path, "0.png"), tmp_path, {"labels": tmp_path / "t.csv"})
