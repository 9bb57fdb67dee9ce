"""The `where` key of tables."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from instance_tables import packed, pictures, values, written
from support import build

import packer
from reader import PackError

ROWS = [
    ["file", "label", "split", "fold", "is_valid", "code", "letter"],
    ["a", "cat", "Train.", "0", "False", "01", "x"],
    ["b", "dog", "train", "1.0", "FALSE", "1", "X"],
    ["c", "ox", "val", "", "True", "2", "x"],
]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ({"split": "train"}, "ab"),
        ({"Split": ["val", "train"]}, "abc"),
        ({"fold": 1}, "b"),
        ({"fold": ["0", None]}, "ac"),
        ({"is_valid": False}, "ab"),
        ({"is_valid": 1}, "c"),
        ({"code": "01"}, "a"),
        ({"code": 1}, "b"),
        ({"letter": "x", "split": "train"}, "a"),
    ],
)
def test_values_are_compared_by_what_they_mean(tmp_path, where, kept):
    pack = packed(tmp_path, ROWS, where=where)
    assert values(pack, "label") == {f"{name}.png": "abc".index(name) for name in kept}
    assert pack.classes == {0: "cat", 1: "dog", 2: "ox"}


@pytest.mark.parametrize(
    ("where", "problem"),
    [
        ({"splt": "val"}, "no column 'splt'; did you mean"),
        ({"split": ["train", "test"]}, "no row has 'test' in the column 'split'; it has 'Train.'"),
        ({"split": "val", "fold": 0}, "has all of these values at once"),
        ({"split": []}, "value or list of values"),
    ],
)
def test_a_condition_that_nothing_meets_is_an_error(tmp_path, where, problem):
    with pytest.raises(PackError, match=problem):
        packed(tmp_path, ROWS, where=where)


def test_a_condition_on_the_label_narrows_the_classes(tmp_path):
    pack = packed(tmp_path, ROWS, where={"label": ["dog", "ox"], "split": "val"})
    assert pack.classes == {0: "dog", 1: "ox"} and values(pack, "label") == {"c.png": 1}


def test_other_rows_need_no_picture_or_label(tmp_path):
    rows = [*ROWS, ["gone", "", "test"], ["gone", "?", "test"]]
    assert packed(tmp_path, rows, where={"split": "val"}).classes == {0: "cat", 1: "dog", 2: "ox"}


def test_vectors_have_the_same_places_in_each_split(tmp_path):
    rows = [
        ["file", "label", "split"],
        ["a", "0 3", "train"],
        ["b", "1", "val"],
        ["c", "2", "train"],
    ]
    pack = packed(tmp_path, rows, where={"split": "val"}, separator=" ")
    assert values(pack, "label") == {"b.png": [0, 1, 0, 0]}


def test_a_row_that_cannot_be_read_is_not_passed_over(tmp_path):
    pictures(tmp_path)
    (tmp_path / "t.jsonl").write_text('{"file": "a.png", "split": "val"}\n{"file": "b.png", "spl')
    source = {"type": "table", "table": tmp_path / "t.jsonl", "where": {"split": "val"}}
    with pytest.raises(PackError, match=r"t\.jsonl:2: it is not valid JSON"):
        build({"source": source}, tmp_path / "p")


@pytest.mark.parametrize("where", [{"part": "val"}, {"part": 1}, {"score": 0.1}, {"tags": "red"}])
def test_parquet(tmp_path, where):
    pictures(tmp_path)
    columns = {
        "file": ["a.png", "b.png"],
        "part": [0, 1],
        "score": pa.array([0.2, 0.1], pa.float32()),
        "tags": [["blue"], ["big", "red"]],
    }
    features = {"part": {"_type": "ClassLabel", "names": ["train", "val"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(columns, metadata=metadata), tmp_path / "t.parquet")
    source = {"type": "table", "table": tmp_path / "t.parquet", "where": where}
    assert [sample["path"] for sample in build({"source": source}, tmp_path / "p")] == ["b.png"]


def test_instances_have_the_labels_of_the_whole_table(tmp_path):
    rows = [[*row[:3], "bbox" if row[0] == "file" else "1 1 9 9"] for row in ROWS]
    rows.append(["a", "cat", "train", "damaged"])
    pack = packed(tmp_path, rows, boxes="bbox", where={"split": "val"})
    assert values(pack, "labels") == {"c.png": [2]}


def test_one_split_does_not_replace_the_pack_of_another(tmp_path):
    pictures(tmp_path)
    source = {"type": "table", "table": written(tmp_path / "t.csv", ROWS)}
    packer.build({"source": source | {"where": {"split": "train"}}}, tmp_path / "p", workers=0)
    with pytest.raises(PackError, match="It is left as it is"):
        packer.build({"source": source | {"where": {"split": "val"}}}, tmp_path / "p", workers=0)
