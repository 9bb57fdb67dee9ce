"""Pictures that were resized after they were annotated."""

import numpy as np
import pytest
from instance_tables import BOXES, CORNERS, blob, packed, pictures, runs, values
from PIL import Image
from support import build, build_coco, found, one_image, stopped

from reader import PackError

LARGER = [
    ["file", "bbox", "width", "height"],
    *([n, [5 * x, 3 * y, 5 * w, 3 * h], 300, 120] for n, _, x, y, w, h in BOXES),
]


def test_boxes_of_larger_pictures_stop_until_their_size_is_given(tmp_path):
    stop = stopped(packed, tmp_path, [row[:2] for row in LARGER], boxes="bbox")["boxes_outside"]
    assert stop.examples[0].startswith("a.png: annotation 1 reaches x 125, y 48 in a picture 60")
    with pytest.raises(PackError, match="add resized: stretched"):
        packed(tmp_path, LARGER, boxes="bbox")
    pack = packed(tmp_path, LARGER, boxes="bbox", resized="stretched")
    assert values(pack, "boxes") == {name: CORNERS[name] for name in ("a.png", "b.png")}


def test_stray_boxes_do_not_stop(tmp_path):
    rows = [["file", "bbox"], *([n, [x, 1, 9, 9]] for n in "abc" for x in [*range(6), 99])]
    assert found(packed(tmp_path, rows, boxes="bbox")) == {"instance_dropped": 3}


def test_voc(tmp_path):
    pictures(tmp_path)

    def voc(size, **keys):
        for name in "abc":
            box = "<xmin>101</xmin><ymin>41</ymin><xmax>120</xmax><ymax>60</ymax>"
            text = f"{size}<object><name>cat</name><bndbox>{box}</bndbox></object>"
            (tmp_path / f"{name}.xml").write_text(f"<annotation>{text}</annotation>")
        return build({"source": {"type": "voc", "annotations": tmp_path, **keys}}, tmp_path / "p")

    assert stopped(voc, "").keys() == {"boxes_outside"}
    pack = voc("<size><width>120</width><height>80</height></size>", resized="stretched")
    assert pack[0]["boxes"].tolist() == [[50, 20, 60, 30]]


def test_polygons_keypoints_and_areas_move_but_a_turned_picture_is_an_error(tmp_path):
    ring, point = [20, 20, 60, 20, 60, 40, 20, 40], [30, 24, 2]
    item = {"bbox": [20, 20, 40, 20], "segmentation": [ring], "keypoints": point, "area": 800}
    coco = one_image(tmp_path, [item])
    coco["images"][0] |= {"width": 120, "height": 160}
    (sample,) = build_coco(tmp_path, coco, {"resized": "stretched"})
    assert sample["masks"][0, 5:10, 10:30].sum() == sample["masks"].sum() == sample["area"] == 100
    assert sample["keypoints"].tolist() == [[[15, 6, 2]]]
    coco["images"][0] |= {"width": 40, "height": 60}
    with pytest.raises(PackError, match="annotated as 40 wide and 60 high\n"):
        build_coco(tmp_path, coco, {"resized": "stretched"})


def test_runs_of_smaller_pictures_stop_until_their_size_is_given(tmp_path):
    pictures(tmp_path, size=(120, 120))
    masks = [blob((40, 40), 15, 12, 8, 9), blob((40, 40), 25, 25, 9, 6)]
    rows = [["id", "rle", "width", "height"]]
    rows += [[name, runs(mask), 40, 40] for name, mask in zip("ab", masks, strict=True)]
    stop = stopped(packed, tmp_path, [row[:2] for row in rows], rle="rle")["runs_resized"]
    assert abs(int(stop.examples[0].split()[-2]) - 40) <= 1
    pack = packed(tmp_path, rows, rle="rle", resized="stretched")
    for sample, mask in zip(pack, masks, strict=True):
        larger = mask.repeat(3, 0).repeat(3, 1)
        np.testing.assert_array_equal(sample["masks"][0], larger)
        assert sample["boxes"].tolist() == [list(Image.fromarray(larger).getbbox())]
