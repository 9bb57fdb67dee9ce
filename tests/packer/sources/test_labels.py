"""Labels from tables and folders: numbers stay numbers, and doubtful classes are said."""

import numpy as np
import pytest
from numbered import pictures
from support import build, build_folder, build_pairs, cli, finding, found

import reader


def labelled(tmp_path, cells, delimiter=",", **source):
    data = pictures(tmp_path, *(f"{n}.png" for n in range(len(cells))))
    rows = [f'{n}.png{delimiter}"{cell}"' for n, cell in enumerate(cells)]
    (tmp_path / "t.csv").write_text("\n".join([f"path{delimiter}label", *rows]), "utf-8")
    return build_folder(data, tmp_path, {"labels": tmp_path / "t.csv"} | source)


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


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        (["cat", "dog", "cat dog"], "class_combined"),
        (["cat", "dog", "dog;cat"], "class_combined"),
        (["cat", "cat|ox"], "class_combined"),
        (["cat", "CAT"], "class_twins"),
        (["dog", "dog."], "class_twins"),
        (["sea lion", "sea_lion"], "class_twins"),
        (["cat", "NULL"], "class_placeholder"),
        (["cat", "#REF!"], "class_placeholder"),
        (["dog", "hot dog", "a", "A", "A+", "A-", "none"], None),
    ],
)
def test_doubtful_classes(tmp_path, cells, code):
    assert found(labelled(tmp_path, cells)) == ({code: 1} if code else {})
    assert found(labelled(tmp_path, cells, classes=cells)) == {}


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
    pack = build_folder(data, tmp_path)
    assert (len(pack.classes), found(pack)) == (3, {"class_nested": 1})
    assert "labels: top" in finding(pack, "class_nested").action
    pack = build_folder(data, tmp_path, {"labels": "top"})
    assert (pack.column("label").tolist(), found(pack)) == ([0, 0, 1], {})
    cli("init", data, cwd=tmp_path)
    assert build(tmp_path / "data.yaml").classes == {0: "cat", 1: "dog"}


@pytest.mark.parametrize(
    ("files", "code"),
    [
        (["train/a.png", "val/b.png"], "splits_as_classes"),
        (["set/train/cat/a.png", "set/test/cat/b.png"], "splits_as_classes"),
        (["images/a.png", "masks/a.png"], "masks_as_classes"),
        (["seg_train/cat/a.png", "seg_test/cat/b.png"], "splits_as_classes"),
        (["fold1/cat/a.png", "fold2/cat/b.png"], "splits_as_classes"),
        (["benign/a.png", "benign/a_mask.png", "normal/b.png"], "masks_as_classes"),
        (["2/a.png", "10/b.png"], "numbers_ranked"),
        (["train/a.png", "bus/b.png"], None),
        (["1/a.png", "2/b.png"], None),
    ],
)
def test_folders_that_are_no_classes(tmp_path, files, code):
    assert found(build_folder(pictures(tmp_path, *files), tmp_path)) == ({code: 1} if code else {})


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
