"""The table source on CSV and JSON lines files."""

import csv
import json

import numpy as np
import pytest
from remedies import following

from packer.sources.table import read_rows
from packer.sources.tables.column_roles import likely
from reader import PackError
from tests.support import build, finding, found, noise, save, stopped

NAMES = ["a.png", "b.png", "c.png"]


def pictures(root, names=NAMES):
    for seed, name in enumerate(names):
        save(root / name, noise(4, 5, 3, seed=seed))


def packed(root, content, name="t.csv", top=None, names=NAMES, **keys):
    pictures(root, names)
    if not isinstance(content, str):
        name, content = "t.jsonl", "\n".join(map(json.dumps, content))
    (root / name).write_bytes(content.encode())
    source = {"type": "table", "table": root / name, **keys}
    return build({"source": source, **(top or {})}, root / "out.pack")


def column(pack, name):
    return [np.asarray(sample[name]).tolist() for sample in pack]


def with_cells(root, cells, heading="x", **keys):
    rows = "".join(f'{name},"{cell}"\n' for name, cell in zip(NAMES, cells, strict=True))
    return packed(root, f"path,{heading}\n{rows}", **keys)


def test_any_headings_need_no_editing_and_rows_keep_their_order(tmp_path):
    pack = packed(
        tmp_path,
        "Tier,Foto,fold,Alter,Text\n"
        'dog,c.png,0,1.5,"one, ""two""\nthree"\ncat,a.png,1,2,x\ndog,c.png,2,3,y\ncat,b.png,0,4,\n',
        label="Tier",
    )
    assert list(pack.fields) == ["image", "label", "path", "fold", "Alter", "Text"]
    assert pack.classes == {0: "cat", 1: "dog"} and not found(pack)
    assert column(pack, "path") == ["c.png", "a.png", "c.png", "b.png"]
    assert (column(pack, "label"), column(pack, "fold")) == ([1, 0, 1, 0], [0, 1, 2, 0])
    assert column(pack, "Alter") == [1.5, 2, 3, 4]
    assert column(pack, "Text") == ['one, "two"\nthree', "x", "y", ""]
    assert np.array_equal(pack[0]["image"], noise(4, 5, 3, seed=2))


@pytest.mark.parametrize(
    "content",
    [
        'Foto;Text\r\na.png;"x, y"\r\n\r\nb.png;x, y\r\n;\r\nc.png;x, y',
        "\ufeffFoto\tText\na.png\tx, y\nb.png\tx, y\nc.png\tx, y\n",
        "Foto| Text\na.png| x, y\nb.png| x, y\nc.png| x, y\n",
        'My export,\nMade on,Monday\n\nFoto,Text\na.png,"x, y"\nb.png,"x, y"\nc.png,"x, y"\n',
    ],
)
def test_as_spreadsheets_save_it(tmp_path, content):
    pack = packed(tmp_path, content)
    assert (column(pack, "path"), column(pack, "Text")) == (NAMES, ["x, y"] * 3)


def test_tabs_need_no_quoting_and_a_cell_may_be_long(tmp_path):
    texts = ['"Hi" she said', '5" nail', "1 2 " * 50_000 + "3"]
    rows = "".join(f"{name}\t{cell}\n" for name, cell in zip(NAMES, texts, strict=True))
    assert column(packed(tmp_path, f"file\ttext\n{rows}"), "text") == texts


def test_no_header(tmp_path):
    pack = packed(tmp_path, "a.png,7\nb.png,8\nc.png,9\n", label="column_2")
    assert column(pack, "label") == [7, 8, 9]
    with pytest.raises(PackError, match="starts with the picture a; put a row of headings"):
        packed(tmp_path, "a,cat\nb,dog\nc,cat\n")


def test_ids_find_padded_names_beside_a_pandas_index(tmp_path):
    names = ["img/0002.png", "img/0001.png", "img/0000.png"]
    pack = packed(tmp_path, ",id,label\n0,2,1\n1,1,0\n2,0,1\n", names=names)
    assert (column(pack, "path"), column(pack, "column_1")) == (names, [0, 1, 2])


@pytest.mark.parametrize(
    ("cells", "dtype", "values"),
    [
        (["1", "-2", "0"], "int64", [1, -2, 0]),
        (["1", "0.1", "1e-3"], "float64", [1, 0.1, 0.001]),
        (["True", "false", "TRUE"], "bool", [True, False, True]),
        (["1.5", "inf", "-Infinity"], "float64", [1.5, np.inf, -np.inf]),
        (["007", "12", "3"], "str", None),
        (["2E1", "3E4", "5"], "str", None),
        (["-", "?", "-"], "str", None),
        (["1234567890123456", "1", "2"], "str", None),
        (["1.1", "1.10", "2"], "str", None),
        (["1,000", "2", "3"], "str", None),
        (["2024-01-02", "01/02/2024", "NA"], "str", None),
    ],
)
def test_a_columns_type(tmp_path, cells, dtype, values):
    pack = with_cells(tmp_path, cells)
    assert (pack.fields["x"].dtype, column(pack, "x")) == (dtype, values or cells)
    assert not found(pack)


def test_gaps_among_numbers_are_said(tmp_path):
    pack = with_cells(tmp_path, ["31", "", "NA"])
    np.testing.assert_equal(column(pack, "x"), [31, np.nan, np.nan])
    assert finding(pack, "column_gaps").examples == ["x: 2, from t.csv:3"]


@pytest.mark.parametrize("cell", ["#DIV/0!", "#VALUE!", "#NAME?", "#WERT!", "Err:502", "-", "?"])
def test_a_spreadsheets_error_is_a_gap(tmp_path, cell):
    rows = [{"f": name, "x": x} for name, x in zip(NAMES, [1.5, cell, 2], strict=True)]
    for pack, name in [
        (with_cells(tmp_path / "csv", ["1.5", cell, "2"], "mass"), "mass"),
        (with_cells(tmp_path / "list", ["1.5", cell, "2"], label=["x"]), "label"),
        (packed(tmp_path / "json", rows), "x"),
    ]:
        np.testing.assert_equal(np.ravel(column(pack, name)), [1.5, np.nan, 2])
        assert found(pack) == {"column_gaps": 1}


@pytest.mark.parametrize("header", ["image,class", "image,target", "image,Tier", "", "id,dx,n"])
def test_the_label_is_found_as_in_a_folders_table(tmp_path, header):
    more = ",1" * (header.count(",") - 1)
    table = packed(tmp_path, f"{header}\na.png,dog{more}\nb.png,cat{more}\nc.png,dog{more}\n")
    source = {"type": "folder", "root": tmp_path, "labels": tmp_path / "t.csv"}
    for pack in (table, build({"source": source}, tmp_path / "folder.pack")):
        assert (column(pack, "label"), pack.classes) == ([1, 0, 1], {0: "cat", 1: "dog"})
    assert column(table, (header or ",column_2").split(",")[1]) == ["dog", "cat", "dog"]


@pytest.mark.parametrize(
    ("heading", "cells", "keys"),
    [
        ("text", ["cat", "dog", "cat"], {}),
        ("split", ["train", "val", "train"], {}),
        ("alt", ["a cat on a mat", "a dog in the fog", "an ox in a box"], {}),
        ("taken", ["2024-01-02", "2024-01-03", "2024-01-02"], {}),
        ("target", NAMES, {}),
        ("class", ["", "", ""], {}),
        ("class", ["cat", "dog", "cat"], {"label": None}),
        ("class", ["cat", "dog", "cat"], {"columns": ["class"]}),
    ],
)
def test_a_column_that_is_no_label(tmp_path, heading, cells, keys):
    pack = with_cells(tmp_path, cells, heading, **keys)
    assert "label" not in pack.fields and column(pack, heading) == cells


@pytest.mark.parametrize("main", ["file_name", "input_file_name"])
def test_hugging_faces_file_name_columns(tmp_path, main):
    row = {main: "a.png", "edited_file_name": "b.png", "original_file_name": "gone.jpg"}
    pack = packed(tmp_path, [row | {"audio_file_name": "a.wav"}])
    assert [name for name, field in pack.fields.items() if field.kind == "image"] == [
        "image",
        "edited",
    ]
    for seed, name in enumerate(["image", "edited"]):
        assert np.array_equal(pack[0][name], noise(4, 5, 3, seed=seed))


@pytest.mark.parametrize(
    "columns",
    [
        {"xmin": 1, "ymin": 2, "xmax": 4, "ymax": 3},
        {"bbox": [1, 2, 3, 2]},
        {"eye_x": 3, "eye_y": 2},
    ],
)
def test_coordinates_under_a_resize(tmp_path, columns):
    rows, top = [{"file": "a.png", "label": 0, "n": 3} | columns], {"resize": [8, 10]}
    stop = stopped(packed, tmp_path, rows, top=top)["coordinates_unmoved"]
    assert stop.count == len(columns)
    pack = packed(tmp_path, rows, top=top, **following(stop, 1))
    assert list(pack.fields)[:4] == ["image", "label", "path", "n"]
    assert not columns.keys() & pack.fields.keys()
    for keys in ({}, {"resize": [4, 5]}, top | {"accept": ["coordinates_unmoved"]}):
        pack = packed(tmp_path, rows, top=keys)
        assert {name: column(pack, name)[0] for name in columns} == columns


@pytest.mark.parametrize(
    "columns", [{"x": 0.2, "y": 1}, {"x": 51200, "y": 3}, {"spacing_x": 2, "spacing_y": 2}]
)
def test_numbers_that_are_no_pixels_of_the_picture(tmp_path, columns):
    assert not found(packed(tmp_path, [{"file": "a.png"} | columns], top={"resize": [8, 10]}))


def test_json_values(tmp_path):
    cells = [
        {"n": "12", "big": 2**64, "tags": ["x"], "v": [1, 2.5], "r": [1], "o": {"a": 1}, "m": 1},
        {"n": "13", "big": 1, "tags": [], "v": [3, 4], "r": [], "m": "one"},
        {"n": "14", "big": 2, "v": [5, 6], "r": [2, 3]},
    ]
    rows = [{"file_name": name} | row for name, row in zip(NAMES, cells, strict=True)]
    pack = packed(tmp_path, rows)
    assert (column(pack, "n"), column(pack, "big")) == (["12", "13", "14"], [str(2**64), "1", "2"])
    assert (column(pack, "tags"), column(pack, "r")) == ([["x"], [], []], [[1], [], [2, 3]])
    assert column(pack, "v") == [[1, 2.5], [3, 4], [5, 6]]
    assert finding(pack, "column_unread").examples == [
        "column 'o' holds an object at t.jsonl:1",
        "column 'm' holds a number, but text at t.jsonl:2",
    ]
    assert list(packed(tmp_path, rows, columns=["v"]).fields) == ["image", "path", "v"]
    with pytest.raises(PackError, match=r"source\.columns: column 'o' holds an object"):
        packed(tmp_path, rows, columns=["o"])


def test_names_that_are_taken_or_repeated(tmp_path):
    content = "file,image,label,path,kind,kind\na.png,i,l,p,cat,big\n"
    pack = packed(tmp_path, content, names=["a.png"], label="kind")
    others = {name: pack[0][name] for name in list(pack.fields)[3:]}
    assert others == {"column_image": "i", "column_label": "l", "column_path": "p", "kind_6": "big"}
    assert finding(pack, "column_renamed").count == 3


def test_scores_and_no_label(tmp_path):
    pack = with_cells(tmp_path, ["0.5", "2", "-1"], "Label")
    assert (pack.fields["label"].dtype, column(pack, "label")) == ("float32", [0.5, 2, -1])
    assert "label" not in with_cells(tmp_path, ["", "", ""], "label", label=None).fields


def test_a_list_of_columns_keeps_the_like_packs_places(tmp_path):
    content = "path,x,y\na.png,1,0\nb.png,0.5,true\nc.png,0,\n"
    train = packed(tmp_path / "train", content, label=["y", "x"])
    assert train.classes == {0: "y", 1: "x"} and train.fields["label"].dtype == "float32"
    assert found(train) == {"column_gaps": 1}
    like = {"like": tmp_path / "train/out.pack"}
    for pack in (train, packed(tmp_path / "val", content, top=like, label=["x", "y"])):
        np.testing.assert_equal(column(pack, "label"), [[0, 1], [1, 0.5], [np.nan, 0]])
    with pytest.raises(PackError, match="no column is given for the class y"):
        packed(tmp_path / "val", content, top=like, label=["x"])


def test_several_labels_in_a_cell(tmp_path):
    train = with_cells(tmp_path / "t", ["road water", "", "farm"], label="x", separator=" ")
    assert train.classes == {0: "farm", 1: "road", 2: "water"}
    assert column(train, "label") == [[0, 1, 1], [0, 0, 0], [1, 0, 0]]
    assert "class_empty" not in [finding.code for finding in train.findings]
    rows = [{"image": "a.png", "label": ["water"]}]
    val = packed(tmp_path / "v", rows, top={"like": tmp_path / "t/out.pack"})
    assert column(val, "label") == [[0, 0, 1]] and val.classes == train.classes
    with pytest.raises(PackError, match="a vector in only one of the two packs"):
        packed(tmp_path / "v", "image,label\na.png,farm", top={"like": tmp_path / "t/out.pack"})
    numbers = with_cells(tmp_path / "n", ["3 0", "1", "0"], label="x", separator=" ")
    assert column(numbers, "label") == [[1, 0, 0, 1], [0, 1, 0, 0], [1, 0, 0, 0]]


def test_lists_that_are_vectors_already(tmp_path):
    rows = [{"image": "a.png", "label": [0, 1]}, {"image": "b.png", "label": [1, 0]}]
    pack = packed(tmp_path, rows, classes=["cat", "dog"])
    assert column(pack, "label") == [[0, 1], [1, 0]] and pack.classes == {0: "cat", 1: "dog"}


def test_like_keeps_a_columns_type(tmp_path):
    with_cells(tmp_path / "t", ["007", "1", "2"])
    val = with_cells(tmp_path / "v", ["3", "4", "5"], top={"like": tmp_path / "t/out.pack"})
    assert column(val, "x") == ["3", "4", "5"]


def test_a_column_of_masks(tmp_path):
    save(tmp_path / "m/a.png", np.ones((4, 5), np.uint8))
    top = {"fields": {"mask": {"kind": "mask"}}}
    pack = packed(tmp_path, "image,mask\na.png,m/a.png\n", top=top, names=["a.png"])
    assert column(pack, "mask") == [[[1] * 5] * 4]


def test_each_file_of_a_pattern_has_its_own_folder(tmp_path):
    for seed, folder in enumerate(["p10", "p2"]):
        save(tmp_path / folder / "a.png", noise(4, 5, 3, seed=seed))
        (tmp_path / folder / "t.csv").write_text(f"file,n\na.png,{seed}\n")
    pack = build({"source": {"type": "table", "table": tmp_path / "*/t.csv"}}, tmp_path / "o")
    assert column(pack, "n") == [1, 0]
    assert np.array_equal(pack[1]["image"], noise(4, 5, 3, seed=0))


def test_bad_rows_are_listed_or_skipped_and_shift_no_label(tmp_path):
    content = "file,label\na.png,dog\nz.png,cat\nb.png,\n,dog\nc.png,dog,extra\n"
    with pytest.raises(PackError) as raised:
        packed(tmp_path, content)
    for part in [
        "t.csv:3: column 'file': z.png: there is no such file",
        "t.csv:4: column 'label': it has no label",
        "t.csv:5: column 'file': it has no picture",
        "t.csv:6: 3 cells under 2 headings",
    ]:
        assert part in str(raised.value)
    pack = packed(tmp_path, content, top={"on_error": "skip"})
    assert (column(pack, "label"), found(pack)) == ([1], {"file_skipped": 4})
    assert len(packed(tmp_path, content, top={"limit": 1})) == 1


@pytest.mark.parametrize(
    ("name", "content", "keys", "message"),
    [
        ("t.csv", 'f,t\na.png,"x\nb.png,y\n', {}, r"t\.csv:2: .* is a quote left open"),
        ("t.csv", 'f,t\na.png,"x\nb.png,y"\n', {}, r"t\.csv:3: .* holds other rows"),
        ("t.csv", "x,y\na.png,b.png\n", {}, "'x', 'y' could each be the picture"),
        ("t.csv", "x,y\nq,r\n", {}, "no column of t.csv holds pictures"),
        ("t.csv", "f,breed\na.png,x\n", {"label": "bred"}, "did you mean 'breed'"),
        (
            "t.csv",
            "f,x\na.png,yes\n",
            {"label": ["x"]},
            r"t\.csv:2: column 'x': 'yes' is no number",
        ),
        ("t.csv", "f,label\na.png,1\nb.png,2\nc.png,?\n", {}, r"t\.csv:4: column 'label': most"),
        ("t.csv", "f,class,target\na.png,x,1\n", {}, "'class', 'target' could each be the label"),
        ("t.csv", "file,label\n", {}, "has no rows"),
        ("t.csv", "", {}, "is empty"),
        ("t.jsonl", '{"f": "a.png"}\n\n{"f": ', {}, r"t\.jsonl:3: it is not valid JSON"),
        ("t.parquet", "version https://git-lfs", {}, "cannot be read as parquet"),
        ("t.xlsx", "PK", {}, "save it as CSV"),
    ],
)
def test_bad_tables(tmp_path, name, content, keys, message):
    with pytest.raises(PackError, match=message):
        packed(tmp_path, content, name, **keys)


@pytest.mark.parametrize(
    ("content", "roles"),
    [
        ("id,breed,fold\na,x,0\nb,y,0\nc,x,1\nc,y,1\n", ("id", "breed", None, ["fold"])),
        ("f,cat,dog\na.png,0,1\nb.png,1,1\n", ("f", ("cat", "dog"), None, [])),
        ("f,labels\na.png,x y\nb.png,x\n", ("f", "labels", " ", [])),
        ("f,text\na.png,a cat\nb.png,a dog\n", ("f", None, None, ["text"])),
        ("f,label\nz.png,1\n", (None, "label", None, ["f"])),
    ],
)
def test_likely_columns(tmp_path, content, roles):
    pictures(tmp_path)
    (tmp_path / "t.csv").write_text(content)
    assert likely(read_rows(tmp_path / "t.csv", "t.csv", ()), tmp_path) == roles


@pytest.mark.parametrize(
    "name", ["metadata_csv/images/metadata.csv", "metadata_jsonl/train/metadata.jsonl"]
)
def test_real_captions(corpus, tmp_path, name):
    path = corpus / "tables" / name
    lines = path.read_text("utf-8").splitlines()
    rows = list(csv.DictReader(lines) if name.endswith("csv") else map(json.loads, lines))
    pack = build({"source": {"type": "table", "table": path}, "resize": [8, 8]}, tmp_path / "o")
    assert [{"file_name": s["path"], "text": s["text"]} for s in pack] == rows


def test_a_real_multi_label_export(corpus, tmp_path):
    path = corpus / "tables/roboflow_multilabel/_classes.csv"
    header, *rows = csv.reader(path.read_text().splitlines())
    roles = likely(read_rows(path, path.name, ()), path.parent)
    assert roles[:2] == (
        "filename",
        tuple(header[1:]),
    )
    source = {"type": "table", "table": path, "label": header[1:]}
    pack = build({"source": source, "on_error": "skip", "resize": [8, 8]}, tmp_path / "o")
    assert column(pack, "label") == [[*map(float, row[1:])] for row in rows[:25]]
    assert found(pack)["file_skipped"] == 134
