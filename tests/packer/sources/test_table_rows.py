"""Rows of a table of instances that are missing, repeated, divided or not what they seem."""

import pytest
from instance_tables import BOXES, CORNERS, packed, pictures, runs, values, written
from remedies import following
from support import build, finding, found, noise, stopped

from reader import PackError

ROWS = [["file", "class", "bbox"], *([name, kind, box] for name, kind, *box in BOXES)]
BOXED = {name: CORNERS[name] for name in ("a.png", "b.png")}
SKIP = {"on_error": "skip"}


def with_column(heading, cells):
    return [[*row, cell] for row, cell in zip(ROWS, [heading, *cells], strict=True)]


def test_few_centres_that_leave_the_picture_stop(tmp_path):
    centres = [[x, y, 8, 8] for x in range(8, 57, 4) for y in (8, 14, 20, 26, 30)]
    rows = [["file", "bbox"], *(["a", box] for box in centres)]
    stop = stopped(packed, tmp_path, rows, boxes="bbox")["boxes_as_corners"]
    (sample,) = packed(tmp_path, rows, boxes="bbox", **following(stop, 1))
    assert sample["boxes"].tolist() == [[x - 4, y - 4, x + 4, y + 4] for x, y, *_ in centres]
    assert found(packed(tmp_path, [*rows, ["a", "0 9 8 8"]], boxes="bbox")) == {"box_clipped": 5}


@pytest.mark.parametrize(
    ("heading", "cells"),
    [("split", ["train", "val", ""]), ("kfold", [0, 0, 1]), ("use", ["train", "train", "test"])],
)
def test_a_picture_in_two_splits_stops(tmp_path, heading, cells):
    rows, where = with_column(heading, cells), {heading: cells[0]}
    stop = stopped(packed, tmp_path, rows, boxes="bbox", where=where)["picture_divided"]
    assert stop.examples == [f"t.csv:4, whose {heading} is '{cells[2]}'"]


def test_an_annotator_may_be_chosen_and_splits_may_have_namesakes(tmp_path):
    first = {"a.png": CORNERS["a.png"][:1]}
    pictures(tmp_path / "train")
    pictures(tmp_path / "val")
    for heading, cells in [("reader", "R1 R2 R2"), ("split", "train val val")]:
        rows = with_column(heading, cells.split())
        pack = packed(tmp_path / "train", rows, boxes="bbox", where={heading: rows[1][-1]})
        assert values(pack, "boxes") == first


def test_a_row_that_gives_another_size_is_an_error(tmp_path):
    rows = [[*row, 60] for row in with_column("height", [40, 40, 41])]
    rows[0][-1] = "width"
    with pytest.raises(PackError, match=r"t.csv:4: .*t.csv:2 gives this picture another size"):
        packed(tmp_path, rows, boxes="bbox")
    assert values(packed(tmp_path, rows, SKIP, boxes="bbox"), "height") == {"b.png": 40}


@pytest.mark.parametrize(
    ("row", "left"), [(["a", "cat", ""], "b"), (["a", "ca"], "b"), (["c", "cat"], "ab")]
)
def test_a_row_that_lost_its_box(tmp_path, row, left):
    rows = [*ROWS, row]
    stop = stopped(packed, tmp_path, rows, boxes="bbox")["box_missing"]
    assert stop.examples == ["t.csv:5"]
    pack = packed(tmp_path, rows, following(stop, 0), boxes="bbox")
    assert values(pack, "boxes") == {f"{name}.png": CORNERS[f"{name}.png"] for name in left}
    pack = packed(tmp_path, rows, SKIP | {"accept": ["box_missing"]}, boxes="bbox")
    assert values(pack, "boxes").items() >= BOXED.items()


def test_rows_that_say_what_is_absent(tmp_path):
    for more in ([["c", "cat", ""], ["a", "", ""]], [["c", "No finding", "0 0 1 1"]]):
        pack = packed(tmp_path, [*ROWS, *more], boxes="bbox")
        assert values(pack, "boxes") == CORNERS and pack.classes == {0: "cat", 1: "dog"}
    assert packed(tmp_path, [*ROWS, ["b", "cat", "0 0 1 1"]], boxes="bbox")[1]["area"][1] == 1
    kinds = {"a": "cat", "b": "dog", "c": "ox"}
    every = [[n, kind, "1 1 9 9" * (kinds[n] == kind)] for n in kinds for kind in kinds.values()]
    labels = values(packed(tmp_path, [ROWS[0], *every], boxes="bbox"), "labels")
    assert labels == {"a.png": [0], "b.png": [1], "c.png": [2]}


def test_repeated_rows(tmp_path):
    rows = [["", *ROWS[0]], *([at, *row] for at, row in enumerate(ROWS[1:] * 2))]
    pack = packed(tmp_path, rows, image="file", boxes="bbox")
    assert values(pack, "boxes") == BOXED and found(pack) == {"row_repeated": 3}
    assert len(packed(tmp_path, rows, image="file", boxes="bbox", repeated="keep")[0]["area"]) == 4
    readers = [["file", "bbox", "reader"], ["a", "1 1 9 9", "R1"], ["a", "1 1 9 9", "R2"]]
    assert len(packed(tmp_path, readers, output="r.pack", boxes="bbox")[0]["area"]) == 2


def test_an_instance_with_no_picture_costs_the_picture_above(tmp_path):
    rows = [*ROWS[:2], ["", *ROWS[3][1:]], ROWS[2]]
    with pytest.raises(PackError, match=r"t.csv:3: .*merged cells"):
        packed(tmp_path, rows, boxes="bbox")
    assert list(values(packed(tmp_path, rows, SKIP, boxes="bbox"), "boxes")) == ["b.png"]


def test_instances_that_the_recipe_does_not_name_are_pointed_out(tmp_path):
    assert 'add boxes: "bbox"' in finding(packed(tmp_path, ROWS), "instances_unread").examples[0]
    assert not found(packed(tmp_path, ROWS[:3]))
    assert "instances_unread" not in found(packed(tmp_path, ROWS, boxes=None))
    pack = packed(tmp_path, [["file", "rle"], ["a", runs(noise(40, 60) < 9)]], output="r.pack")
    assert 'add rle: "rle"' in finding(pack, "instances_unread").examples[0]


def test_pictures_with_no_row(tmp_path):
    pictures(tmp_path)
    pictures(tmp_path / "test", "d")
    assert values(packed(tmp_path, ROWS, boxes="bbox"), "boxes") == BOXED
    keys = {"boxes": "bbox", "unlabelled": "background"}
    assert values(packed(tmp_path, ROWS, **keys), "boxes") == CORNERS
    with pytest.raises(PackError, match=r"c\.png has no row, and where takes only some"):
        packed(tmp_path, with_column("fold", [0, 1, 0]), where={"fold": 0}, **keys)


@pytest.mark.parametrize(
    ("cells", "listed", "keys", "classes"),
    [
        ("dog cat cat", "dog,1\nox,0\ncat,2", {}, {0: "ox", 1: "dog", 2: "cat"}),
        ("dog cat cat", "name,id\ndog,0\ncat,1", {"first_label": 1}, {1: "dog", 2: "cat"}),
        ("7 3 3", "id,name\n3,cat\n7,dog", {}, {3: "cat", 7: "dog"}),
        ("/m/d /m/c /m/c", "/m/d,dog\n/m/c,cat", {"categories": ["cat", "dog"]},
         {0: "dog", 1: "cat"}),
        ("d c c", "LabelName,DisplayName\nd,dog\nc,cat\nx,ox\ny,ox", {},
         {0: "dog", 1: "cat", 2: "ox (x)", 3: "ox (y)"}),
    ],
)  # fmt: skip
def test_classes_in_two_columns(tmp_path, cells, listed, keys, classes):
    (tmp_path / "classes.csv").write_text(listed)
    rows = with_column("label", cells.split())
    pack = packed(tmp_path, rows, boxes="bbox", classes=tmp_path / "classes.csv", **keys)
    assert pack.classes == classes
    assert [classes[label] for label in pack[0]["labels"]] == ["dog", "cat"]


def test_a_class_that_training_lacks(tmp_path):
    packed(tmp_path, ROWS, boxes="bbox")
    val = written(tmp_path / "v.csv", [ROWS[0], ["c", "dog", "1 1 9 9"], ["c", "ox", "2 2 9 9"]])
    source = {"type": "table", "table": val, "boxes": "bbox"}
    recipe = {"source": source, "like": tmp_path / "out.pack"}
    with pytest.raises(PackError, match=r'`categories: \["dog"\]`.*\n.*\["cat", "dog", "ox"\]'):
        build(recipe, tmp_path / "v.pack")
    source["categories"] = ["dog"]
    assert build(recipe, tmp_path / "v.pack")[0]["labels"].tolist() == [1]
