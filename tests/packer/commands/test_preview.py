"""The contact sheet."""

import numpy as np
import pytest
from make_example_data import write_slice
from PIL import Image
from support import (
    build_coco,
    build_folder,
    cli_json,
    noise,
    one_image,
)

from packer.commands.look import tones
from packer.commands.look.drawing import tile_of
from reader.store.pack import store_of


def test_overlays_lie_where_the_annotations_do(tmp_path):
    annotation = {
        "bbox": [10, 20, 30, 15],
        "segmentation": [[10, 20, 40, 20, 40, 35, 10, 35]],
        "keypoints": [50, 10, 2],
    }
    pack = build_coco(
        tmp_path, one_image(tmp_path, [annotation]), normalize="imagenet", storage="float16"
    )
    tile = tile_of(store_of(pack), 0, 120)
    assert np.array_equal(np.asarray(tile.picture)[::2, ::2], noise(40, 60, 3))
    assert tile.layers["masks"].getbbox() == (20, 40, 80, 70)
    assert tile.layers["boxes"].getbbox() == (20, 27, 81, 71)  # with its name above it
    assert tile.layers["keypoints"].getbbox() == (98, 18, 103, 23)


def test_preview_command(shapes, tmp_path):
    sheet = tmp_path / "sheet.png"
    assert cli_json("preview", shapes.path, "-o", sheet, "--sample", 3, "--sample", -1)[
        "samples"
    ] == [3, 19]
    assert Image.open(sheet).width > 2 * 320
    assert len(cli_json("preview", shapes.path, "-o", sheet)["samples"]) == 12


@pytest.mark.parametrize(
    ("photometric", "levels"), [("MONOCHROME2", [0, 128, 255]), ("MONOCHROME1", [255, 170, 0])]
)
def test_ct_is_windowed_and_the_right_way_round(tmp_path, photometric, levels):
    write_slice(
        tmp_path / "d/a.dcm",
        np.array([[-1000, 40, 2120, 2120]]),
        "s",
        0,
        PhotometricInterpretation=photometric,
    )
    pack = build_folder(tmp_path / "d", tmp_path)
    assert tones.shown(pack[0]["image"], pack.fields["image"])[0, :3, 0].tolist() == levels
