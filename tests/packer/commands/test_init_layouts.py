"""`packer init` on the forms in which data sets arrive, with their splits and in archives."""

import base64
import io
import json
import shutil
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from support import build, build_pairs, found, noise, save

import reader
from packer.commands.init.init import init
from packer.runners.pool import InProcess

COLOURS = np.uint8([[0, 0, 0], [128, 64, 128], [70, 70, 70]])


def png(seed):
    Image.fromarray(noise(8, 8, 3, seed=seed)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def mask(classes):
    indices = np.arange(64).reshape(8, 8) // 8 % classes
    Image.fromarray(COLOURS[indices]).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def voc(name):
    box = "<xmin>1</xmin><ymin>1</ymin><xmax>4</xmax><ymax>4</ymax>"
    return f"<annotation><object><name>{name}</name><bndbox>{box}</bndbox></object></annotation>"


def labelme(name):
    shape = {"label": name, "shape_type": "rectangle", "points": [[1, 1], [4, 4]]}
    return json.dumps({"shapes": [shape]})


def parquet(rows):
    cells = [{"image": {"bytes": png(i), "path": None}, "label": NAMES[i]} for i in rows]
    pq.write_table(pa.Table.from_pylist(cells), file := io.BytesIO())
    return file.getvalue()


def shard(rows):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for i in rows:
            for name, data in [(f"{i}.cls", b"%d" % (i % 2)), (f"{i}.png", png(i))]:
                (info := tarfile.TarInfo(name)).size = len(data)
                archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


# Three samples to train on, and one to validate with.
NAMES, SPLITS = ["cat", "dog", "cat", "dog"], ["train", "train", "train", "val"]
ROWS = list(zip(range(4), NAMES, SPLITS, strict=True))


def each(path, content=lambda i, name: png(i)):
    return {path.format(i=i, name=n, split=s): content(i, n) for i, n, s in ROWS}


def table(split, line):
    return "\n".join(line.format(i=i, name=name) for i, name, part in ROWS if part == split)


YOLO = each("labels/{split}/{i}.txt", lambda i, name: f"{i % 2} .5 .5 .2 .2")
LAYOUTS = {
    "yolo": {
        **each("images/{split}/{i}.png"),
        **YOLO,
        "data.yaml": "path: /content/x\ntrain: images/train\nval: images/val\nnames: [cat, dog]",
    },
    "yolo with no data file": each("images/{split}/{i}.png") | YOLO | {"classes.txt": "cat\ndog"},
    "voc": {
        **each("VOC/JPEGImages/{i}.png"),
        **each("VOC/SegmentationClass/{i}.png"),
        **each("VOC/Annotations/{i}.xml", lambda i, name: voc(name)),
        "VOC/ImageSets/Main/train.txt": "0\n1\n2",
        "VOC/ImageSets/Main/val.txt": "3",
    },
    "voc in splits": each("{split}/{i}.png") | each("{split}/{i}.xml", lambda i, name: voc(name)),
    "labelme": each("{split}/{i}.png") | each("{split}/{i}.json", lambda i, name: labelme(name)),
    "csv": {
        **each("{split}_images/p{i}.png"),
        "train.csv": "id,breed\n" + table("train", "p{i},{name}"),
        "val.csv": "id,breed\n" + table("val", "p{i},{name}"),
        "sample_submission.csv": "id,breed\np3,cat",
    },
    "metadata": each("{split}/{i}.png")
    | {f"{s}/metadata.csv": "file_name,label\n" + table(s, "{i}.png,{name}") for s in SPLITS},
    "parquet": {
        "data/train-00000-of-00002.parquet": parquet([0, 1]),
        "data/train-00001-of-00002.parquet": parquet([2]),
        "data/validation-00000-of-00001.parquet": parquet([3]),
    },
    "webdataset": {
        "train-00.tar": shard([0, 1]),
        "train-01.tar": shard([2]),
        "val-00.tar": shard([3]),
    },
    "classes": each("set/seg_{split}/{name}/{i}.png") | {"set/LICENSE": "free"},
    "splits in classes": each("{name}/{split}/{i}.png"),
    "colour masks": {
        **each("images/{split}/{i}.png"),
        **each("masks/{split}/{i}.png", lambda i, name: mask(2 + (i == 3))),
        "class_dict.csv": "name,r,g,b\nvoid,0,0,0\ncat,128,64,128\ndog,70,70,70\n",
    },
}


def laid_out(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def packs(path, tmp_path):
    return [build(recipe) for recipe in init(path, tmp_path / "out/r.yaml")["recipes"]]


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    """Starting workers would take most of the time. test_init.py has them."""
    monkeypatch.setattr("packer.commands.init.init.Pool", lambda *_: InProcess())


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_with_their_splits(tmp_path, layout, zipped):
    path = laid_out(tmp_path / "data", LAYOUTS[layout])
    if zipped:
        path = shutil.make_archive(tmp_path / "data", "zip", tmp_path, "data")
        shutil.rmtree(tmp_path / "data")
    if zipped and layout == "webdataset":
        with pytest.raises(reader.PackError, match="unzip"):
            packs(path, tmp_path)
        return
    train, validation = packs(path, tmp_path)
    assert (len(train), len(validation), found(train), found(validation)) == (3, 1, {}, {})
    assert train.classes == validation.classes
    last = validation[0]
    if layout == "colour masks":
        assert [train.classes[index] for index in last["mask"][:3, 0]] == ["void", "cat", "dog"]
    else:
        (label,) = np.ravel(last.get("label", last.get("labels")))
        assert train.classes[label] == ("1" if layout == "webdataset" else "dog")


@pytest.mark.parametrize(
    "files",
    [
        each("{split}/{i}.png"),
        each("images/{i}.png") | each("extra/x{i}.png"),
        each("test/{i}.png"),
    ],
)
def test_splits_and_layout_folders_are_no_classes(tmp_path, files):
    assert "label" not in packs(laid_out(tmp_path / "data", files), tmp_path)[0].fields


@pytest.mark.parametrize(
    ("photos", "masks"), [("a/{i}", "b/{i}"), ("train/{i}", "train_labels/{i}_L")]
)
def test_masks_by_their_colours_or_their_name(tmp_path, photos, masks):
    files = each(f"{photos}.png") | each(f"{masks}.png", lambda i, name: mask(3))
    (pack,) = packs(laid_out(tmp_path / "data", files), tmp_path)
    assert sorted(pack.classes.values()) == ["color_000000", "color_464646", "color_804080"]
    assert pack.classes[pack[0]["mask"][1, 0]] == "color_804080"


def test_two_classes_in_jpeg(tmp_path):
    laid_out(tmp_path / "data", each("images/{i}.png"))
    for i in range(4):
        save(tmp_path / f"data/masks/{i}.jpg", np.uint8(255 * np.tri(8)), quality=90)
    assert np.array_equal(packs(tmp_path / "data", tmp_path)[0][0]["mask"], np.tri(8))


@pytest.mark.parametrize(
    "files",
    [
        each("{name}/{i}.json", lambda i, name: '{"objects": []}'),
        {"via.json": json.dumps({f"{i}.png": {"regions": []} for i in range(4)})},
    ],
)
def test_annotations_that_cannot_be_used(tmp_path, files):
    pictures = each("{name}/{i}.png" if len(files) > 1 else "{i}.png")
    with pytest.raises(reader.PackError, match=r"\.json.* may annotate the pictures"):
        init(laid_out(tmp_path / "data", pictures | files), tmp_path / "r.yaml")
    assert not (tmp_path / "r.yaml").exists()


def test_a_list_beside_class_folders_is_said(tmp_path):
    files = each("{name}/{i}.png") | {"boxes.txt": table("train", "{i}.png 1 2 3 4")}
    result = init(laid_out(tmp_path / "data", files), tmp_path / "r.yaml")
    assert "NOT used: boxes.txt" in result["notes"][0]


@pytest.mark.parametrize(
    ("folder", "samples", "field"),
    [
        ("yolo/coco8", [4, 4], "boxes"),
        ("yolo/coco8_seg", [4, 4], "masks"),
        ("yolo/coco8_pose", [4, 4], "keypoints"),
        ("yolo/dota8_obb", [4, 4], "masks"),
        ("voc_xml/fridge", [6], "difficult"),
        ("labelme/instance", [3], "masks"),
        ("labelme/primitives", [1], "masks"),
        ("archives/coco8_pose_zip", [4, 4], "keypoints"),
        ("archives/imagenet10_zip/imagenet10.zip", [11, 11], "label"),
        ("tables/parquet_sprites", [49], "text"),
        ("tables/metadata_csv", [24], "text"),
        ("tables/metadata_jsonl", [9], "path"),
        ("tables/roboflow_multilabel", [25], "label"),
        ("tables/hf_objects", [68], "image"),
        ("tables/tract_rle", [18], "image"),
        ("colour_masks/blood_smear", [20], "mask"),
        ("archives/webdataset_tgz", [90], "label"),
    ],
)
def test_real_sets(corpus, tmp_path, folder, samples, field):
    built = packs(corpus / folder, tmp_path)
    assert ([len(pack) for pack in built], field in built[0].fields) == (samples, True)
    assert field != "mask" or built[0].classes == {0: "Smear", 1: "WBC"}


def masks_at(photos, masks):
    return each(photos) | each(masks, lambda i, name: mask(2))


HELD_OUT = {
    "SegNet": masks_at("{split}/{i}.png", "{split}annot/{i}.png"),
    "Cityscapes": {
        name.replace("3_19", "3_20"): content
        for name, content in masks_at(
            "img/{split}/{i}_19_left.png", "gt/{split}/{i}_19_ids.png"
        ).items()
    },
    "suffixes": masks_at("{split}/p ({i}).png", "{split}/p ({i})_mask.png"),
    "ImageSets": masks_at("JPEGImages/{i}.png", "SegmentationClass/{i}.png")
    | {"ImageSets/Segmentation/train.txt": "0\n1\n2", "ImageSets/Segmentation/val.txt": "3"},
    "Darknet": each("obj/{i}.png")
    | each("obj/{i}.txt", lambda i, name: "0 .5 .5 .2 .2")
    | {"train.txt": table("train", "data/obj/{i}.png"), "valid.txt": "data/obj/3.png"},
    "DIV2K": each("{split}_HR/{i}.png")
    | each("{split}_LR/X2/{i}x2.png")
    | each("{split}_LR/X3/{i}x3.png"),
    "embedded": each(
        "{split}/{i}.json",
        lambda i, name: (
            labelme(name)[:-1] + f', "imageData": "{base64.b64encode(png(i)).decode()}"}}'
        ),
    ),
}


@pytest.mark.parametrize("layout", HELD_OUT)
def test_held_out_pictures_stay_out(tmp_path, layout):
    built = packs(laid_out(tmp_path / "data", HELD_OUT[layout]), tmp_path)
    assert [len(pack) for pack in built] == [3, 1]
    assert "file_skipped" not in found(built[0])


def test_tables_of_other_kinds(tmp_path):
    cells = [{"image": png(i), "label": {"bytes": mask(2), "path": "m.png"}} for i in range(2)]
    pq.write_table(pa.Table.from_pylist(cells), tmp_path / "train.parquet")
    (pack,) = packs(tmp_path / "train.parquet", tmp_path)
    assert pack[0]["label"][:2, 0].tolist() == [0, 1]
    files = each("{i}.png") | {"a.csv": "filename,xmin,ymin\n" + table("train", "{i}.png,1,2")}
    (tmp_path / "other").mkdir()
    (pack,) = packs(laid_out(tmp_path / "other/points", files), tmp_path / "other")
    assert (pack[0]["xmin"], pack[0]["ymin"]) == (1, 2) and "boxes" not in pack.fields


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


FRACTIONS = np.arange(128, dtype=np.float32).reshape(2, 8, 8) / 4
VIEWS = each("left/{i}.png") | each("right/{i}.png")


@pytest.mark.parametrize(
    ("path", "data"),
    [
        ("gt/{i}.pfm", b"Pf\n8 8\n-1.0\n" + FRACTIONS[0, ::-1].astype("<f4").tobytes()),
        ("out/{i}.pfm", b"Pf\n8 8\n-1.0\n" + np.ones(64, "<f4").tobytes()),
        ("ground_truth/{i}.npy", npy(FRACTIONS[0])),
    ],
    ids=["pfm", "whole", "npy"],
)
def test_disparities_that_are_not_named_so(tmp_path, path, data):
    (pack,) = packs(laid_out(tmp_path / "data", VIEWS | each(path, lambda *_: data)), tmp_path)
    assert len(pack) == 4 and pack.fields["disparity"].kind == "disparity"
    assert (pack[1]["image_path"], pack[1]["image2_path"]) == ("left/1.png", "right/1.png")
    assert (np.squeeze(pack[1]["disparity"]) == (1 if "out" in path else FRACTIONS[0])).all()


def test_folders_beside_a_ground_truth_are_no_classes(tmp_path):
    (pack,) = packs(laid_out(tmp_path / "a/data", VIEWS | each("gt/{i}.png")), tmp_path / "a")
    assert len(pack) == 4 and {"left", "right", "gt"} < set(pack.fields) and not pack.classes
    (pack,) = packs(laid_out(tmp_path / "b/data", VIEWS), tmp_path / "b")
    assert pack.classes == {0: "left", 1: "right"}


@pytest.mark.parametrize("flow", [FRACTIONS, FRACTIONS[None]], ids=["alone", "batch"])
def test_flow_with_its_channels_first(tmp_path, flow):
    files = each("left/{i}.png") | each("flow/{i}.npy", lambda *_: npy(flow))
    (pack,) = packs(data := laid_out(tmp_path / "data", files), tmp_path)
    fields = {"flow": {"kind": "flow", "channels": "all"}}
    asked = build_pairs(data, tmp_path, {"image": "left", "flow": "flow"}, fields=fields)
    for one in (pack, asked):
        assert len(one) == 4 and one.fields["flow"].kind == "flow" and not found(one)
        assert np.array_equal(one[0]["flow"], FRACTIONS.transpose(1, 2, 0))


def test_depth_with_its_channel_first(tmp_path):
    files = each("left/{i}.png") | each("depth/{i}.npy", lambda *_: npy(FRACTIONS[1:]))
    (pack,) = packs(laid_out(tmp_path / "data", files), tmp_path)
    assert len(pack) == 4 and np.array_equal(np.squeeze(pack[0]["depth"]), FRACTIONS[1])


@pytest.mark.parametrize(
    ("heading", "labelled"),
    [("patient_id", False), ("StudyInstanceUID", False), ("Video No", False), ("person_id", True)],
)
def test_where_a_picture_is_from_is_no_label(tmp_path, heading, labelled):
    rows = f"image,{heading}\n0.png,1\n1.png,1\n2.png,2\n3.png,3"
    data = laid_out(tmp_path / "data", each("{i}.png") | {"t.csv": rows})
    plain = build({"source": {"type": "table", "table": data / "t.csv"}}, tmp_path / "p")
    for pack in (plain, *packs(data, tmp_path)):
        assert ("label" in pack.fields) == labelled
        assert pack.column("label" if labelled else heading).tolist() == [1, 1, 2, 3]


CP1252 = {"train.csv": "image,label\n0.png,caf\xe9\n1.png,tea\n2.png,tea".encode("cp1252")}


@pytest.mark.parametrize(
    ("others", "given"), [({}, ""), ({}, "train.csv"), ({"val.csv": "image,label\n3.png,tea"}, "")]
)
def test_a_table_in_another_encoding(tmp_path, others, given):
    data = laid_out(tmp_path / "data", each("images/{i}.png") | CP1252 | others)
    with pytest.raises(reader.PackError, match=r"train\.csv:2: this is not UTF-8"):
        init(data / given, tmp_path / "r.yaml")


def test_such_a_table_beside_class_folders(tmp_path):
    data = laid_out(tmp_path / "data", each("{name}/{i}.png") | CP1252)
    assert any("not UTF-8" in note for note in init(data, tmp_path / "r.yaml")["notes"])
