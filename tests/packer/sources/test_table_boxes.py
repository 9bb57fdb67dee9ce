"""Tables with a row for each box, and with `objects`."""

import csv
import io
import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from instance_tables import BOXES, CORNERS, SIZE, packed, pictures, values, written
from PIL import Image
from pycocotools import mask as coco_mask
from remedies import following
from support import CORPUS, build, build_coco, finding, found, noise, same_samples, stopped

import packer
import reader
from reader import PackError

XYXY = ["xmin", "ymin", "xmax", "ymax"]
ROWS = [
    ["file", "class", *XYXY],
    *([n, c, x, y, x + w, y + h] for n, c, x, y, w, h in BOXES),
    ["c"],
]


def table(headings, cells):
    return [["file", "class", *headings], *([n, c, *cells(*b)] for n, c, *b in BOXES), ["c"]]


def corners(x, y, w, h):
    return x, y, x + w, y + h


def shares(x, y, w, h):
    return x / 60, (x + w) / 60, y / 40, (y + h) / 40


@pytest.mark.parametrize(
    ("headings", "cells", "keys"),
    [
        (XYXY, corners, {}),
        (["x0", "y0", "x1", "y1"], corners, {}),
        (["bbox_x1", "bbox_y1", "bbox_x2", "bbox_y2"], corners, {}),
        (["Top", "Left", "Bottom", "Right"], lambda x, y, w, h: (y, x, y + h, x + w), {}),
        (["x", "y", "width", "height"], lambda *box: box, {}),
        (["x_center", "y_center", "w", "h"], lambda x, y, w, h: (x + w / 2, y + h / 2, w, h), {}),
        (["XMin", "XMax", "YMin", "YMax"], shares, {"box_units": "shares"}),
        (["p", "q", "r", "s"], corners, {"box_format": "xyxy"}),
        (["bbox"], lambda *box: [str([float(n) for n in box])], {}),
        (["bbox"], lambda *box: [str(np.array(box, float))], {}),
        (["bbox"], lambda *box: [f"[{', '.join(f'np.float64({n})' for n in box)}]"], {}),
        (
            ["bbox"],
            lambda *box: ["{{'x': np.int64({}), 'y': {}, 'w': {}, 'h': {}}}".format(*box)],
            {},
        ),
        (["box"], lambda *box: [" ".join(map(str, corners(*box)))], {"box_format": "xyxy"}),
        (["shape"], lambda *box: [str(dict(zip(["x", "y", "w", "h"], box, strict=True)))], {}),
    ],
)
def test_the_ways_to_write_a_box(tmp_path, headings, cells, keys):
    boxes = headings if headings[1:] else headings[0]
    pack = packed(tmp_path, table(headings, cells), boxes=boxes, **keys)
    assert values(pack, "boxes") == CORNERS
    assert values(pack, "labels") == {"a.png": [1, 0], "b.png": [0], "c.png": []}
    assert pack.classes == {0: "cat", 1: "dog"} and not found(pack)


@pytest.mark.parametrize("resize", [None, {"size": [32, 32], "fit": "crop"}])
def test_a_table_gives_what_the_same_coco_file_gives(tmp_path, resize):
    ours = packed(tmp_path, ROWS, {"resize": resize}, "t.pack", boxes=XYXY)
    coco = {
        "images": [{"id": name, "file_name": f"{name}.png"} for name in "abc"],
        "categories": [{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}],
        "annotations": [
            {"id": at // 2 + 1, "image_id": name, "category_id": int(kind == "dog"), "bbox": box}
            for at, (name, kind, *box) in enumerate(BOXES)
        ],
    }
    theirs = build_coco(tmp_path, coco, {"images": str(tmp_path)}, resize=resize)
    assert ours.fields == theirs.fields
    for one, other in zip(ours, theirs, strict=True):
        same_samples(one, other)


def test_decimal_commas(tmp_path):
    pictures(tmp_path)
    (tmp_path / "t.csv").write_text("file;x;y;w;h\na.png;1,5;2;10,25;8\n")
    source = {"type": "table", "table": tmp_path / "t.csv", "boxes": [*"xywh"]}
    pack = build({"source": source}, tmp_path / "p")
    assert values(pack, "boxes") == {"a.png": [[1.5, 2, 11.75, 10]]}
    assert pack.classes == {0: "object"}


def test_open_images(tmp_path):
    names = ["XMin", "XMax", "YMin", "YMax"]
    rows = [["ImageID", "Source", "LabelName", *names, "IsOccluded", "IsGroupOf"]]
    for (name, kind, *box), flag in zip(BOXES, [1, -1, 0], strict=True):
        rows.append([name, "xclick", f"/m/{kind}", *shares(*box), flag, flag])
    assert "not_in_pixels" in stopped(packed, tmp_path, rows, boxes=names)
    pack = packed(tmp_path, rows, boxes=names, box_units="shares")
    assert pack.classes == {0: "/m/cat", 1: "/m/dog"}
    assert values(pack, "iscrowd") == {"a.png": [1, 0], "b.png": [0]}
    assert values(pack, "IsOccluded") == {"a.png": [1, 0], "b.png": [-1]}
    assert values(pack, "Source") == {"a.png": "xclick", "b.png": "xclick"}
    assert values(pack, "image_id") == {"a.png": "a", "b.png": "b"}
    pack = packed(tmp_path, rows, boxes=names, box_units="shares", crowd="drop")
    assert values(pack, "IsOccluded") == {"a.png": [0], "b.png": [-1]}


def test_a_column_that_varies_stays_with_its_instances(tmp_path):
    rows = [
        ["file", "bbox", "reader", "score", "site"],
        ["a", "0 0 5 5", "R1", 0.5, "x"],
        ["a", "9 9 0 9", "R2", 0.25, "x"],
        ["a", "25 15 10 10", "R3", 0.75, "x"],
        ["b", "", "", "", "y"],
    ]
    pack = packed(tmp_path, rows, boxes="bbox")
    assert values(pack, "reader") == {"a.png": ["R1", "R3"], "b.png": []}
    assert values(pack, "site") == {"a.png": "x", "b.png": "y"}
    assert found(pack) == {"instance_dropped": 1}
    assert finding(pack, "column_per_instance").examples == ["reader", "score"]
    sample = reader.Dataset(tmp_path / "out.pack", augment=[reader.CenterCrop(20)])[0]
    assert (sample["reader"], sample["score"].tolist()) == (["R3"], [0.75])
    like = packed(tmp_path, rows[:2], {"like": tmp_path / "out.pack"}, "v.pack", boxes="bbox")
    assert values(like, "reader") == {"a.png": ["R1"]}
    assert "site" not in packed(tmp_path, rows, boxes="bbox", columns=["score"]).fields


def test_coordinates_in_further_columns_stop_a_resize(tmp_path):
    rows = [["file", "bbox", "nose_x", "nose_y"], ["a", "1 1 9 9", 5, 5], ["a", "2 2 9 9", 7, 7]]
    assert "coordinates_unmoved" in stopped(
        packed, tmp_path, rows, {"resize": [8, 8]}, boxes="bbox"
    )


@pytest.mark.parametrize(
    ("kinds", "keys", "labels", "classes"),
    [
        ("dog cat cat", {"first_label": 1}, [2, 1], {1: "cat", 2: "dog"}),
        ("dog cat cat", {"classes": ["ox", "dog", "cat"]}, [1, 2], {0: "ox", 1: "dog", 2: "cat"}),
        ("dog cat cat", {"categories": ["dog"]}, [0], {0: "dog"}),
        ("dog cat cat", {"labels": {"dog": 4, "cat": 4}}, [4, 4], {4: "cat+dog"}),
        ("10 2 2.0", {}, [10, 2], {2: "2", 10: "10"}),
        ("10 2 2", {"labels": "index"}, [1, 0], {0: "2", 1: "10"}),
        ("1 0 0", {"classes": ["cat", "dog"]}, [1, 0], {0: "cat", 1: "dog"}),
        ("1 0 0", {"classes": ["cat", "dog"], "first_label": 1}, [2, 1], {1: "cat", 2: "dog"}),
        ("7 3 3", {"classes": {3: "cat", 7: "dog"}}, [7, 3], {3: "cat", 7: "dog"}),
        ("dog cat cat", {"label": None}, [0, 0], {0: "object"}),
        ("dog cat cat", {"label": None, "classes": ["pet"]}, [0, 0], {0: "pet"}),
        (
            "/m/d /m/c /m/c",
            {"classes": {"/m/d": "dog", "/m/c": "cat"}},
            [0, 1],
            {0: "dog", 1: "cat"},
        ),
    ],
)
def test_labels(tmp_path, kinds, keys, labels, classes):
    body = [[row[0], kind, *row[2:]] for row, kind in zip(ROWS[1:], kinds.split(), strict=False)]
    pack = packed(tmp_path, [ROWS[0], *body], boxes=XYXY, **keys)
    assert (pack[0]["labels"].tolist(), pack.classes) == (labels, classes)


def test_a_number_that_classes_lacks_is_an_error(tmp_path):
    rows = [ROWS[0], ["a", 1, 1, 1, 9, 9], ["a", 2, 1, 1, 9, 9]]
    with pytest.raises(PackError, match="it lacks '2'; a list counts from 0"):
        packed(tmp_path, rows, boxes=XYXY, classes=["cat", "dog"])


def test_the_class_of_a_picture_with_no_instance_is_none(tmp_path):
    pack = packed(tmp_path, [*ROWS[:-1], ["c", "No finding"], ["c", "No finding"]], boxes=XYXY)
    assert pack.classes == {0: "cat", 1: "dog"} and len(pack) == 3
    assert len(packed(tmp_path, ROWS, boxes=XYXY, empty="drop")) == 2
    only = packed(tmp_path, ROWS, {"limit": 1}, boxes=XYXY, empty="drop", categories=["dog"])
    assert values(only, "boxes") == {"a.png": CORNERS["a.png"][:1]}


def test_another_split_gets_the_same_labels_or_stops(tmp_path):
    pictures(tmp_path)
    train, val = written(tmp_path / "train.csv", ROWS), written(tmp_path / "val.csv", ROWS[:2])
    source = {"type": "table", "boxes": XYXY}
    build({"source": source | {"table": train}}, tmp_path / "t.pack")
    recipe = {"source": source | {"table": val}}
    assert "classes_differ" in stopped(build, recipe, tmp_path / "v.pack")
    pack = build(recipe | {"like": tmp_path / "t.pack"}, tmp_path / "v.pack")
    assert pack[0]["labels"].tolist() == [1]


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        (["a", "cat", 1, 2, "", 9], r"t.csv:6: .*\[1, 2, , 9\] is not the four numbers"),
        (["a", "cat", 1, 2, "x", 9], "t.csv:6: .*is not the four numbers"),
        (["a", "cat", 1, 2, "inf", 9], "t.csv:6: .*is not the four numbers"),
        (["a", "", 1, 2, 8, 9], "t.csv:6: column 'class': its instance has no class"),
        (["a", "cat", 1, 2, 8, 9, 10], "t.csv:6: 7 cells under 6 headings"),
    ],
)
def test_a_damaged_row_costs_its_picture(tmp_path, row, problem):
    with pytest.raises(PackError, match=problem):
        packed(tmp_path, [*ROWS, row], boxes=XYXY)
    pack = packed(tmp_path, [*ROWS, row], {"on_error": "skip"}, boxes=XYXY)
    assert list(values(pack, "boxes")) == ["b.png", "c.png"] and found(pack) == {"file_skipped": 1}


def test_width_and_height_are_checked_if_they_are_the_pictures(tmp_path):
    def sized(size):
        return table([*XYXY, "width", "height"], lambda *box: (*corners(*box), *size(*box)))[:-1]

    with pytest.raises(PackError, match="60 wide and 40 high, but was annotated as 120 wide"):
        packed(tmp_path, sized(lambda *_: (120, 80)), boxes=XYXY)
    for size in (lambda *_: (60, 40), lambda x, y, w, h: (w, h), lambda *_: (3.5, 2)):
        assert len(packed(tmp_path, sized(size), boxes=XYXY)) == 2
    points = table(["x", "y", "width", "height"], lambda x, y, w, h: (x, y, 60, 40))
    stop = stopped(packed, tmp_path, points, boxes=points[0][2:])["boxes_picture_sized"]
    assert "x" in packed(tmp_path, points[:-1], **following(stop, 1)).fields


@pytest.mark.parametrize(
    ("size", "shape"), [((), (60, 40)), ((40, 60), (60, 40)), ((60, 40), SIZE)]
)
def test_a_photo_is_upright_unless_its_annotated_size_says_otherwise(tmp_path, size, shape):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(noise(*SIZE, 3)).save(tmp_path / "a.png", exif=exif)
    rows = [["file", "bbox", *["width", "height"][: len(size)]], ["a", "1 2 9 9", *size]]
    assert packed(tmp_path, rows, boxes="bbox")[0]["image"].shape[:2] == shape


def test_sizes_under_the_headings_of_corners_stop(tmp_path):
    rows = [["file", *XYXY], *(["a", 20 + i, 15, 10, 12] for i in range(12))]
    stop = stopped(packed, tmp_path, rows, boxes=XYXY)["boxes_as_sizes"]
    pack = packed(tmp_path, rows, boxes=XYXY, **following(stop, 0))
    assert pack[0]["boxes"][0].tolist() == [20, 15, 30, 27]


def test_an_angle_stops(tmp_path):
    rows = [["file", "bbox", "angle"], ["a", "20 15 20 10", 90]]
    assert "annotation_unread" in stopped(packed, tmp_path, rows, boxes="bbox")
    pack = packed(tmp_path, rows, boxes="bbox", box_angle="degrees")
    np.testing.assert_allclose(pack[0]["boxes"], [[25, 10, 35, 30]], atol=1e-4)
    (sample,) = packed(tmp_path, rows, boxes="bbox", box_angle="none")
    assert (sample["boxes"].tolist(), sample["angle"]) == ([[20, 15, 40, 25]], 90)


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"boxes": ["xmin", "ymin", "xmax"]}, "a list of four columns"),
        ({"boxes": [*XYXY[:3], "ymx"]}, "no column 'ymx'; did you mean"),
        ({"boxes": XYXY, "label": ["class", "xmin"]}, "an instance has one class"),
        ({"box_units": "shares"}, "add boxes or rle"),
        ({"boxes": XYXY, "rle_order": "rows"}, "go with rle"),
    ],
)
def test_wrong_keys(tmp_path, keys, problem):
    with pytest.raises(PackError, match=problem):
        packed(tmp_path, ROWS, **keys)


def test_a_changed_box_decodes_nothing_and_a_zip_gives_the_same_pack(tmp_path):
    pictures(data := tmp_path / "data")
    recipe = {"source": {"type": "table", "table": written(data / "t.csv", ROWS), "boxes": XYXY}}
    first = packer.build(recipe, tmp_path / "p", workers=0)
    shutil.make_archive(tmp_path / "z", "zip", data)
    zipped = {"source": recipe["source"] | {"table": tmp_path / "z.zip/t.csv"}}
    assert packer.build(zipped, tmp_path / "q", workers=0)["pack_id"] == first["pack_id"]
    written(data / "t.csv", [*ROWS, ["b", "dog", 1, 1, 9, 9]])
    again = packer.build(recipe, tmp_path / "p", workers=0)
    assert (again["images_decoded"], again["tables_built"]) == (0, 1)


def objects(form, numbers=False):
    rows = []
    for name in "abc":
        own = [
            {"bbox": box, "category": int(kind == "dog") if numbers else kind}
            for picture, kind, *box in BOXES
            if picture == name
        ]
        lists = {key: [one[key] for one in own] for key in ("bbox", "category")}
        rows.append({"file_name": f"{name}.png", **form(own, lists)})
    return rows


@pytest.mark.parametrize(
    ("form", "keys"),
    [
        (lambda own, lists: {"objects": lists}, {}),
        (lambda own, lists: {"objects": own}, {}),
        (lambda own, lists: {"objects": own or None}, {"label": None}),
        (lambda _, lists: {"objects": {"bbox": lists["bbox"], "label": lists["category"]}}, {}),
        (lambda _, lists: {"objects": {"bbox": lists["bbox"], "categories": lists["category"]}},
         {}),
        (lambda _, lists: {"faces": {"box": lists["bbox"], "k": lists["category"]}},
         {"boxes": "faces", "label": "k"}),
        (lambda own, lists: lists, {"boxes": "bbox"}),
    ],
)  # fmt: skip
@pytest.mark.parametrize("ending", ["jsonl", "parquet", "csv"])
def test_all_of_a_pictures_instances_in_one_row(tmp_path, form, keys, ending):
    pictures(tmp_path)
    rows, path = objects(form), tmp_path / f"t.{ending}"
    if ending == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        written(path, rows if ending == "jsonl" else [[*rows[0]], *(r.values() for r in rows)])
    pack = build({"source": {"type": "table", "table": path, **keys}}, tmp_path / "p")
    assert values(pack, "boxes") == CORNERS and not found(pack)
    assert values(pack, "labels") == {"a.png": [1, 0], "b.png": [0], "c.png": []}


def test_boxes_between_semicolons(tmp_path):
    rows = [
        ["file", "BoxesString"],
        ["a", "5 6 25 16;33 21 42 36"],
        ["b", "30 2 42 32"],
        ["c", "no_box"],
    ]
    assert (
        values(packed(tmp_path, rows, boxes="BoxesString", box_format="xyxy"), "boxes") == CORNERS
    )


NAMES = {"names": ["zebra", "ant", "ox"], "_type": "ClassLabel"}


@pytest.mark.parametrize(
    "feature",
    [
        {"feature": {"category": NAMES}, "_type": "Sequence"},
        {"category": {"feature": NAMES, "_type": "List"}},
        [{"category": NAMES}],
    ],
)
def test_class_names_in_parquet(tmp_path, feature):
    rows = objects(lambda _, lists: {"objects": lists}, numbers=True)
    for seed, row in enumerate(rows):
        Image.fromarray(noise(*SIZE, 3, seed=seed)).save(file := io.BytesIO(), "PNG")
        row |= {"image": {"bytes": file.getvalue(), "path": row.pop("file_name")}, "image_id": seed}
    metadata = {"huggingface": json.dumps({"info": {"features": {"objects": feature}}})}
    pq.write_table(pa.Table.from_pylist(rows, metadata=metadata), tmp_path / "t.parquet")
    source = {"type": "table", "table": tmp_path / "t.parquet"}
    pack = build({"source": source}, tmp_path / "p")
    assert pack.classes == dict(enumerate(NAMES["names"])) and values(pack, "boxes") == CORNERS
    assert pack[0]["labels"].tolist() == [1, 0] and pack[2]["image_id"] == 2
    pack = build({"source": source | {"classes": ["ant", "ox", "zebra"]}}, tmp_path / "p")
    assert pack[0]["labels"].tolist() == [0, 2]


def test_rows_with_the_same_bytes_are_one_picture(tmp_path):
    pictures(tmp_path)
    rows = [{"image": (tmp_path / f"{n}.png").read_bytes(), "bbox": box} for n, _, *box in BOXES]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "t.parquet")
    source = {"type": "table", "table": tmp_path / "t.parquet", "boxes": "bbox"}
    boxes = values(build({"source": source}, tmp_path / "p"), "boxes")
    assert list(boxes.values()) == [CORNERS["a.png"], CORNERS["b.png"]]


@pytest.mark.parametrize(
    "feature",
    [
        "sequence: [{name: category, dtype: {class_label: {names: {'0': 'no', '1': 007}}}}]",
        "struct: [{name: category, list: {class_label: {names: [no, 007]}}}]",
    ],
)
def test_class_names_in_the_data_set_card(tmp_path, feature):
    card = f"---\ndataset_info:\n  features:\n  - name: objects\n    {feature}\n---\n# Title\n"
    (tmp_path / "README.md").write_text(card)
    pack = packed(tmp_path / "train", objects(lambda own, _: {"objects": own}, numbers=True))
    assert pack.classes == {0: "no", 1: "007"}


def test_objects_have_the_keys_of_coco(tmp_path):
    ring = [5, 5, 30, 8, 12, 30]
    lists = {"id": [9], "bbox": [[5, 5, 25, 25]], "area": [77], "segmentation": [[ring]]}
    row = {"file_name": "a.png", "id": "p", "pose": 1, "objects": lists | {"pose": ["up"]}}
    (sample,) = packed(tmp_path, [row])
    assert (sample["annotation_id"].tolist(), sample["area"].tolist()) == ([9], [77])
    assert (sample["id"], sample["pose"], sample["objects.pose"]) == ("p", 1, ["up"])
    expected = coco_mask.decode(coco_mask.frPyObjects([ring], *SIZE))[..., 0]
    np.testing.assert_array_equal(sample["masks"][0], expected)


def test_a_split_with_no_object_at_all(tmp_path):
    rows = objects(lambda _, lists: {"objects": lists, "tags": ["farm"]})
    assert values(packed(tmp_path, rows[1:]), "tags") == {"b.png": ["farm"], "c.png": ["farm"]}
    pack = packed(tmp_path, rows[2:], {"like": tmp_path / "out.pack"}, "t.pack", label="category")
    assert values(pack, "boxes") == {"c.png": []} and pack.classes == {0: "cat"}


def test_objects_that_are_corners_stop(tmp_path):
    rows = [{"file_name": name, "objects": {"bbox": boxes}} for name, boxes in CORNERS.items()]
    stop = stopped(packed, tmp_path, rows)["boxes_as_corners"]
    assert stop.examples == ["t.jsonl:1: 33, 21, 42, 36"]
    assert values(packed(tmp_path, rows, **following(stop, 0)), "boxes") == CORNERS


def test_damaged_and_repeated_objects(tmp_path):
    rows = objects(lambda _, lists: {"objects": lists})
    again = {"file_name": "a.png", "objects": {"bbox": [[1, 1, 5, 5]], "category": ["cat"]}}
    assert "image_repeated" in stopped(packed, tmp_path, [*rows, again])
    assert len(packed(tmp_path, [*rows, again], repeated="merge")[0]["boxes"]) == 3
    rows[0]["objects"]["category"].pop()
    with pytest.raises(PackError, match=r"t.jsonl:1: .*its bbox has 2 items, but its category 1"):
        packed(tmp_path, rows)


@pytest.mark.parametrize("keys", [{"boxes": None}, {"columns": []}, {"label": "scene"}])
def test_a_recipe_can_leave_objects_out(tmp_path, keys):
    pack = packed(tmp_path, objects(lambda own, _: {"objects": own, "scene": "farm"}), **keys)
    assert "boxes" not in pack.fields and len(pack) == 3


def test_a_further_picture_stays_with_its_sample(tmp_path):
    rows = [
        ["file", "depth", "bbox"],
        ["x", "a", "1 1 9 9"],
        ["a", "b", "1 1 9 9"],
        ["a", "b", "2 2 9 9"],
    ]
    top = {"fields": {"depth": {"kind": "image"}}, "on_error": "skip"}
    (sample,) = packed(tmp_path, rows, top, image="file", boxes="bbox")
    np.testing.assert_array_equal(sample["depth"], noise(*SIZE, 3, seed=1))


@pytest.mark.skipif(not (CORPUS / "tables").is_dir(), reason="needs the corpus")
def test_real_tables(tmp_path):
    path = CORPUS / "tables/raccoon_boxes/test_labels.csv"
    expected = {}
    for row in csv.DictReader(path.read_text().splitlines()):
        expected.setdefault(f"images/{row['filename']}", []).append([int(row[n]) for n in XYXY])
    pack = build({"source": {"type": "table", "table": path, "boxes": XYXY}}, tmp_path / "a")
    assert values(pack, "boxes") == expected and pack.classes == {0: "raccoon"}
    path = CORPUS / "tables/hf_objects/metadata.jsonl"
    pack = build({"source": {"type": "table", "table": path}}, tmp_path / "b")
    for sample, line in zip(pack, path.read_text().splitlines(), strict=True):
        given = json.loads(line)["objects"]
        assert sample["boxes"].tolist() == [list(corners(*box)) for box in given["bbox"]]
        assert sample["labels"].tolist() == given["category"]
