"""`packer init` settles the stops that the files decide, and shows the lines for the others."""

import json

import cv2
import nibabel
import numpy as np
import pytest
import tifffile
from support import build, noise, one_image, stopped

from packer.commands.init.examining import LOOKED_AT
from packer.commands.init.init import init
from packer.runners.pool import InProcess
from packer.sources.pictures import probing

PHOTO = noise(16, 16, 3)
SQUARE = np.zeros((16, 16), np.uint8)
SQUARE[4:12, 2:8] = 1


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    monkeypatch.setattr("packer.commands.init.init.Pool", lambda *_: InProcess())


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def lay(root, files, count=3):
    """Each name is written for each `i`."""
    for pattern, content in files.items():
        for i in range(count):
            (path := root / pattern.format(i=i)).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                path.write_text(content)
            elif path.suffix == ".npy":
                np.save(path, content)
            else:
                cv2.imwrite(str(path), content[..., ::-1] if content.shape[2:] == (3,) else content)
    return root


def packs(data):
    result = init(data, data.parent / "r.yaml")
    assert not any("WILL STOP" in note for note in result["notes"])
    assert "accept" not in (data.parent / "r.yaml").read_text()
    return [build(recipe) for recipe in result["recipes"]]


def asked(data):
    """The stops that are left to the user. The recipe must show each one's lines."""
    result = init(data, recipe := data.parent / "r.yaml")
    stops = stopped(build, recipe)
    assert sum("WILL STOP" in note for note in result["notes"]) == len(stops)
    for stop in stops.values():
        assert all(f"# {line}\n" in recipe.read_text() for line in stop.action.splitlines())
    return list(stops)


def coco(data, annotations):
    (data / "a.json").write_text(json.dumps(one_image(data, annotations)))
    return data


def test_a_voc_subset_with_the_whole_sets_lists(data):
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>4</xmax><ymax>4</ymax></bndbox>"
    xml = f"<annotation><object><name>cat</name>{box}</object></annotation>"
    lists = {"ImageSets/Main/train.txt": "0\n7\n1\n8", "ImageSets/Main/val.txt": "9\n2"}
    built = packs(lay(data, {"JPEGImages/{i}.jpg": PHOTO, "Annotations/{i}.xml": xml} | lists))
    assert [[s["path"] for s in pack] for pack in built] == [["0.jpg", "1.jpg"], ["2.jpg"]]


def test_a_voc_subset_of_masks(data):
    lists = {
        f"ImageSets/Segmentation/{s}.txt": n for s, n in [("train", "0\n7\n1"), ("val", "9\n2")]
    }
    files = {"JPEGImages/{i}.jpg": PHOTO, "SegmentationClass/{i}.png": SQUARE}
    assert [len(pack) for pack in packs(lay(data, files | lists))] == [2, 1]


@pytest.mark.parametrize(("value", "stored"), [(255, 1), (7, 7)])
def test_masks_of_0_and_255(data, value, stored):
    (pack,) = packs(lay(data, {"images/{i}.png": PHOTO, "masks/{i}.png": SQUARE * value}))
    assert np.array_equal(pack[0]["mask"], SQUARE * stored)


def test_255_beside_a_class_stays(data):
    mask = np.where(SQUARE.T, 255, SQUARE).astype(np.uint8)
    (pack,) = packs(lay(data, {"images/{i}.png": PHOTO, "masks/{i}.png": mask}))
    assert np.array_equal(pack[0]["mask"], mask)


def test_masks_coded_in_two_ways_are_asked_about(data):
    lay(data, {"images/{i}.png": PHOTO, "masks/{i}.png": SQUARE})
    lay(data, {"masks/0.png": SQUARE * 255})
    assert asked(data) == ["mask_codes_differ"]


def test_a_target_that_is_a_mask(data):
    (pack,) = packs(lay(data, {"input/{i}.png": PHOTO, "target/{i}.png": SQUARE * 2}))
    assert pack.fields["target"].kind == "mask"


@pytest.mark.parametrize("photos", [False, True])
def test_drawings_in_alpha(data, photos):
    drawing = np.dstack([PHOTO * 0, SQUARE * 255])
    files = {
        f"{split}/{name}/{name}{{i}}{name}.png": drawing
        for split in ("train", "val")
        for name in "ab"
    }
    for pack in packs(lay(data, files | {"train/b/photo.png": PHOTO} if photos else files)):
        assert pack.fields["image"].channels == (4 if photos else 1)
        assert np.array_equal(np.squeeze(pack[0]["image"][..., -1] > 0), SQUARE)


def test_no_data(data):
    heights = np.where(SQUARE, -9999, 5).astype(np.float32)
    tifffile.imwrite(data / "a.tif", heights, extratags=[(42113, "s", 0, "-9999")])
    assert np.array_equal(np.squeeze(packs(data)[0][0]["image"]), 5 - 5 * SQUARE)


@pytest.mark.parametrize(("others", "samples", "channels"), [(3, 3, 3), (20, 43, 1)])
def test_arrays_of_three_axes(data, others, samples, channels):
    lay(data, {"{i}.npy": noise(others, 24, 24), "0.npy": noise(3, 24, 24)})
    (pack,) = packs(data)
    assert (len(pack), pack.fields["image"].channels) == (samples, channels)


def test_one_array_does_not_tell(data):
    assert asked(lay(data, {"0.npy": noise(3, 24, 24)})) == ["volume_assumed"]


def test_scans_that_lie_apart_become_volumes(data):
    for name, shift in [("low", 0), ("full", 0.4)]:
        affine = np.eye(4)
        affine[2, 3] = shift
        (data / name).mkdir()
        voxels = noise(8, 8, 6).astype(np.int16) * 3
        nibabel.save(nibabel.Nifti1Image(voxels, affine), data / name / "a.nii")
    (pack,) = packs(data)
    assert (len(pack), np.squeeze(pack[0]["full"]).shape) == (1, (6, 8, 8))
    assert "member_regridded" in [finding.code for finding in pack.findings]


CODED = np.dstack([SQUARE * 0.0 + 2**15 + 256, SQUARE * 0.0 + 2**15, SQUARE * 0 + 1]).astype("u2")


def test_the_steps_of_dsec(data):
    lay(data, {"images/left/00000{i}.png": PHOTO, "flow/forward/00000{i}.png": CODED})
    assert np.unique(packs(data)[0][0]["flow"]).tolist() == [0, 2]


def test_unknown_steps_are_asked_about(data):
    assert asked(lay(data, {"rgb/{i}.png": PHOTO, "flow/{i}.png": CODED})) == ["flow_steps_unknown"]


def test_dpt_files_are_depth(data):
    lay(data, {"clean/frame_{i}.png": PHOTO})
    (data / "depth").mkdir()
    for i in range(3):
        start = b"PIEH" + np.int32([16, 16]).tobytes()
        (data / f"depth/frame_{i}.dpt").write_bytes(start + np.float32(SQUARE + 0.5).tobytes())
    (pack,) = packs(data)
    assert pack.fields["depth"].kind == "depth"
    assert np.array_equal(np.squeeze(pack[0]["depth"]), SQUARE + 0.5)


def test_cached_copies_are_no_pictures(data):
    lay(data, {f"{name}/{{i}}.{kind}": PHOTO for name in "ab" for kind in ("jpg", "npy")})
    assert "NPY" not in init(data, data.parent / "other.yaml")["guessed"]
    assert len(packs(data)[0]) == 6


def test_a_validation_split_with_fewer_classes_and_a_stray(data):
    names = ["train/a/{i}.png", "train/b/{i}.png", "val/b/{i}.png", "val/sheet.png"]
    assert packs(lay(data, dict.fromkeys(names, PHOTO)))[1].column("label").tolist() == [1, 1, 1]


def test_captions_are_no_label(data):
    rows = "".join(f'{{"file_name": "{i}.png", "text": "a {i // 4} cat"}}\n' for i in range(8))
    (lay(data, {"{i}.png": PHOTO}, 8) / "metadata.jsonl").write_text(rows)
    (pack,) = packs(data)
    assert ("label" in pack.fields, pack[7]["text"]) == (False, "a 1 cat")
    assert "label: null" in (data.parent / "r.yaml").read_text()


def test_two_columns_that_could_be_the_label(data):
    lay(data, {"{i}.png": PHOTO, "t.csv": "file,class,target\n0.png,a,1\n1.png,b,0"})
    assert "could each be the label" in init(data, data.parent / "r.yaml")["notes"][-1]


def test_combined_labels(data):
    lay(data, {"{i}.png": PHOTO, "t.csv": "file,label\n0.png,a\n1.png,b\n2.png,a+b"})
    assert [sample["label"].tolist() for sample in packs(data)[0]] == [[1, 0], [0, 1], [1, 1]]


def test_coordinates_get_no_resize(data):
    lay(
        data,
        {"0.png": PHOTO, "1.png": PHOTO[:9], "t.csv": "file,label,x,y\n0.png,a,9,5\n1.png,b,7,3"},
    )
    assert packs(data)[0][1]["image"].shape[:2] == (9, 16)


def test_yolo_with_class_masks(data):
    described = "train: images/train\nval: images/val\nmasks_dir: masks\nnames: [sky, road]\n"
    files = {"data.yaml": described + "label_mapping: {0: 0, 7: 1}"}
    for split, mask in [("train", SQUARE), ("val", SQUARE.T)]:
        files |= {f"images/{split}/{{i}}.png": PHOTO, f"masks/{split}/{{i}}.png": mask * 7}
    train, validation = packs(lay(data, files))
    assert train.classes == validation.classes == {0: "sky", 1: "road"}
    assert np.array_equal(train[0]["mask"], SQUARE)
    assert np.array_equal(validation[0]["mask"], SQUARE.T)


@pytest.mark.parametrize("points", [2, 3])
def test_yolo_poses(data, points):
    lay(data, {"images/{i}.png": PHOTO, "labels/{i}.txt": "0 .75 .75 .25 .25" + " .75 .7" * points})
    if points == 3:  # or two with a visibility
        assert asked(data) == ["rows_like_poses"]
    else:
        assert np.allclose(packs(data)[0][0]["keypoints"][0, :, :2], [[12, 11.2]] * 2)


POLYGON = {"segmentation": [[5, 5, 25, 5, 25, 25]]}


def test_a_few_instances_with_no_mask(data):
    (pack,) = packs(coco(data, [POLYGON, POLYGON, {}]))
    assert pack[0]["masks"][2].sum() == 20 * 20


def test_a_few_instances_with_a_mask(data):
    assert "masks" not in packs(coco(data, [POLYGON, {}, {}]))[0].fields


def test_ignored_instances(data):
    assert packs(coco(data, [{}, {"ignore": 1}]))[0][0]["iscrowd"].tolist() == [0, 1]


@pytest.mark.parametrize(
    "written",
    [
        {"bbox": [30, 20, 54, 36], "area": 24 * 16},
        {"bbox": [30, 20, 54, 36], "segmentation": [[30, 20, 54, 20, 54, 36]]},
        {"bbox": [42, 28, 24, 16], "segmentation": [[30, 20, 54, 20, 54, 36]]},
        {"bbox": [0.7, 0.7, 0.4, 0.4]},
    ],
)
def test_box_formats_that_the_file_decides(data, written):
    assert np.allclose(packs(coco(data, [written] * 3))[0][0]["boxes"], [30, 20, 54, 36])


@pytest.mark.parametrize(
    ("box", "code"),
    [([30, 20, 54, 36], "boxes_as_corners"), ([0.5, 0.5, 0.2, 0.2], "not_in_pixels")],
)
def test_box_formats_that_it_leaves_open(data, box, code):
    assert asked(coco(data, [{"bbox": box}] * 3)) == [code]


def test_a_large_set_is_tried_in_part(data, monkeypatch):
    lay(data, {"images/{i}.png": PHOTO, "masks/{i}.png": SQUARE}, LOOKED_AT + 30)
    probe, read = probing._probe_files, []
    monkeypatch.setattr(probing, "_probe_files", lambda *a: read.extend(a[-2]) or probe(*a))
    init(data, data.parent / "r.yaml")
    assert len(read) == 2 * LOOKED_AT
    assert "on_error" not in (data.parent / "r.yaml").read_text()


def test_masks_beside_the_pictures_of_classes(data):
    """Pairs would lose the class that has no masks."""
    lay(data, {"a/a{i}.png": PHOTO, "a/a{i}_mask.png": SQUARE, "b/b{i}.png": PHOTO})
    assert asked(data) == ["masks_as_classes"]


def test_masks_with_blended_edges(data):
    disc = cv2.circle(np.zeros((200, 200), np.uint8), (100, 100), 60, 255, -1, cv2.LINE_AA)
    (pack,) = packs(lay(data, {"images/{i}.png": noise(200, 200, 3), "masks/{i}.png": disc}))
    assert np.array_equal(pack[0]["mask"], disc >= 128)


def test_a_column_of_depth_maps(data):
    table = "file_name,depth_file_name\n0.png,d0.png\n1.png,d1.png"
    files = {"{i}.png": PHOTO, "d{i}.png": noise(16, 16, dtype=np.uint16), "metadata.csv": table}
    assert packs(lay(data, files, 2))[0].fields["depth"].kind == "depth"


def test_volumes_that_do_not_say_where_they_lie(data):
    voxels = noise(16, 16, 6).astype(np.int16) * 3
    for folder, values in [("imagesTr", voxels), ("labelsTr", np.dstack([SQUARE] * 6))]:
        (data / folder).mkdir()
        for name, affine in [("a", np.eye(4)), ("b", None)]:
            nibabel.save(nibabel.Nifti1Image(values, affine), data / folder / f"{name}.nii")
    (pack,) = packs(data)
    assert np.array_equal(pack[0]["mask"], pack[1]["mask"])
