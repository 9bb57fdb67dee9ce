"""Lossy, antialiased and gray-level masks: what a build stops at, and what `packer init` writes."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import build, build_pairs, noise, save, stopped

import reader
from packer.commands.init.init import init

BLACK, WHITE, GRAY, RED, GREEN = (0, 0, 0), (255,) * 3, (128,) * 3, (255, 0, 0), (0, 200, 0)
HARD, BOX, LANCZOS = Image.NEAREST, Image.BOX, Image.LANCZOS
TWO = {"background": list(BLACK), "object": list(RED)}
pytestmark = pytest.mark.usefixtures("in_this_process")


def drawn(colours, how, size=96):
    """An ellipse, and a square if there is a third colour."""
    picture = Image.new("RGB", (400, 400), colours[0])
    ImageDraw.Draw(picture).ellipse((43, 61, 251, 222), colours[1])
    for colour in colours[2:]:
        ImageDraw.Draw(picture).rectangle((322, 322, 385, 385), colour)
    pixels = np.asarray(picture.resize((size, size), how))
    return pixels[..., 0] if (pixels == pixels[..., :1]).all() else pixels


def lay(root, mask, extension="png", folder="masks"):
    for i in range(2):
        save(root / f"data/images/{i}.png", noise(*mask.shape[:2], 3) + np.uint8(i))
        save(root / f"data/{folder}/{i}.{extension}", mask)
    return root


def by_hand(root, name="mask", folder="masks", accept=(), **keys):
    members, fields = {"image": "images", name: folder}, {name: keys} if keys else {}
    return build_pairs(root / "data", root, members, fields=fields, accept=accept)


def by_init(root):
    init(root / "data", root / "r.yaml")
    return build(root / "r.yaml")


def is_the_ellipse(mask):
    """Pixels that it partly covers may go either way."""
    covered = drawn([BLACK, WHITE], BOX, len(mask))
    sure = (covered == 0) | (covered == 255)
    return mask.max() == 1 and np.array_equal(mask[sure], covered[sure] // 255)


@pytest.mark.parametrize(("name", "folder"), [("mask", "masks"), ("gt", "gt")])
@pytest.mark.parametrize(
    ("colours", "how", "size", "extension"),
    [
        ([BLACK, WHITE], LANCZOS, 96, "jpg"),
        ([BLACK, WHITE], LANCZOS, 32, "jpg"),
        ([BLACK, WHITE, GRAY], HARD, 96, "jpg"),
        ([BLACK, RED], HARD, 96, "jpg"),
        ([WHITE, RED], LANCZOS, 96, "webp"),
        ([BLACK, RED, GREEN], LANCZOS, 96, "png"),
    ],
)
def test_inexact_masks_with_no_kind(tmp_path, name, folder, colours, how, size, extension):
    lay(tmp_path, drawn(colours, how, size), extension, folder)
    assert stopped(by_hand, tmp_path, name, folder).keys() == {"mask_as_image"}


def test_thin_lines_in_jpeg_with_no_kind(tmp_path):
    lines = np.zeros((96, 96), np.uint8)
    lines[np.isin(np.add(*np.mgrid[:96, :96]) % 21, (0, 1))] = 255
    assert stopped(by_hand, lay(tmp_path, lines, "jpg")).keys() == {"mask_as_image"}


SHADED = np.uint8(np.add(*np.mgrid[:96, :96]) + 40)
INSIDE = drawn([BLACK, WHITE], HARD) > 0


@pytest.mark.parametrize("name", ["gt", "label"])
@pytest.mark.parametrize(
    "photo",
    [
        SHADED,
        SHADED * INSIDE,
        np.where(INSIDE[..., None], noise(96, 96, 3), np.uint8(255)),
        np.uint8(noise(96, 96) // 8 + 120 * INSIDE * (noise(96, 96) / 255)),
    ],
)
def test_photos_to_restore_go_on(tmp_path, name, photo):
    assert by_hand(lay(tmp_path, photo, "jpg", name), name, name).fields[name].kind == "image"


@pytest.mark.parametrize(
    ("colours", "how", "extension"),
    [
        ([BLACK, WHITE], LANCZOS, "jpg"),
        ([BLACK, WHITE], LANCZOS, "webp"),
        ([BLACK, (100, 100, 100)], HARD, "jpg"),
        ([BLACK, RED], HARD, "jpg"),
        ([BLACK, (128, 0, 0)], HARD, "jpg"),
        ([BLACK, RED], LANCZOS, "png"),
        ([BLACK, RED], BOX, "png"),
        ([WHITE, RED], LANCZOS, "png"),
        ([(20, 40, 200), (250, 130, 0)], LANCZOS, "png"),
    ],
)
def test_init_reads_two_classes(tmp_path, colours, how, extension):
    pack = by_init(lay(tmp_path, drawn(colours, how), extension))
    assert is_the_ellipse(pack[0]["mask"])
    assert len(pack.classes) in (0, 2)


@pytest.mark.parametrize(
    ("colours", "how", "extension", "code"),
    [
        ([BLACK, WHITE, GRAY], HARD, "jpg", "mask_lossy"),
        ([BLACK, RED, GREEN], HARD, "jpg", "mask_lossy"),
        ([BLACK, WHITE, GRAY], BOX, "png", "mask_blended"),
        ([BLACK, RED, GREEN], LANCZOS, "png", "mask_blended"),
    ],
)
def test_init_does_not_join_three_classes(tmp_path, colours, how, extension, code):
    stops = stopped(by_init, lay(tmp_path, drawn(colours, how), extension))
    assert {code} <= stops.keys() <= {"mask_lossy", "mask_blended"}


@pytest.mark.parametrize("extension", ["png", "gif"])
def test_init_reads_an_antialiased_palette(tmp_path, extension):
    lay(tmp_path, mask := drawn([BLACK, WHITE], LANCZOS), extension)
    for path in (tmp_path / "data/masks").iterdir():
        Image.fromarray(mask).convert("RGB").quantize(256).save(path)
    assert np.array_equal(by_init(tmp_path)[0]["mask"], mask >= 128)


def test_antialiased_masks_of_16_bits(tmp_path):
    lay(tmp_path, mask := drawn([BLACK, WHITE], LANCZOS) * np.uint16(257))
    assert stopped(by_hand, tmp_path).keys() == {"mask_as_image"}
    assert "`threshold: 32768`" in stopped(by_hand, tmp_path, kind="mask")["mask_blended"].action
    assert np.array_equal(by_init(tmp_path)[0]["mask"], mask >= 32768)


def test_init_reads_a_halved_mask(tmp_path):
    halved = Image.fromarray(drawn([BLACK, GREEN], HARD, 192)).reduce(2)
    lay(tmp_path, mask := np.asarray(halved))
    assert np.array_equal(by_init(tmp_path)[0]["mask"], mask[..., 1] >= 101)


def test_init_does_not_lose_a_thin_third_class(tmp_path):
    mask = drawn([BLACK, RED], BOX).copy()
    mask[80] = GREEN
    assert stopped(by_init, lay(tmp_path, mask)).keys() == {"mask_blended"}


@pytest.mark.parametrize("how", [BOX, LANCZOS])
def test_antialiased_colours(tmp_path, how):
    lay(tmp_path, mask := drawn([BLACK, RED], how))
    levels, indices = np.unique(mask[..., 0], return_inverse=True)
    shades = {"colors": {f"red {level}": [level, 0, 0] for level in levels.tolist()}}
    for keys in ({}, {"colors": TWO}, shades):
        assert stopped(by_hand, tmp_path, kind="mask", **keys).keys() == {"mask_blended"}
    accepted = by_hand(tmp_path, accept=["mask_blended"], kind="mask", **shades)
    assert np.array_equal(accepted[0]["mask"], indices.reshape(96, 96))
    assert stopped(by_hand, tmp_path, kind="mask", **shades).keys() == {"mask_blended"}
    pack = by_hand(tmp_path, kind="mask", colors=TWO, threshold=128)
    assert np.array_equal(pack[0]["mask"], mask[..., 0] >= 128)
    assert list(pack.classes.values()) == list(TWO)


def test_each_way_to_read_a_red_jpeg(tmp_path):
    lay(tmp_path, drawn([BLACK, RED], HARD), "jpg")
    file = Image.open(tmp_path / "data/masks/0.jpg")
    assert "`colors`" in stopped(by_hand, tmp_path, kind="mask", colors=TWO)["mask_lossy"].action
    with pytest.raises(reader.PackError, match="keep threshold, and give the field its two colors"):
        by_hand(tmp_path, kind="mask", threshold=128)
    with pytest.raises(reader.PackError, match="threshold tells two colors apart"):
        by_hand(tmp_path, kind="mask", colors=TWO | {"other": list(GREEN)}, threshold=128)
    pack = by_hand(tmp_path, kind="mask", colors=TWO, threshold=128)
    assert np.array_equal(pack[0]["mask"], np.asarray(file)[..., 0] >= 128)
    pack = by_hand(tmp_path, kind="mask", channels="gray", threshold=40)
    assert np.array_equal(pack[0]["mask"], np.asarray(file.convert("L")) >= 40)


@pytest.mark.parametrize(
    ("levels", "classes"),
    [
        (np.uint8([0, 128, 255]), [0, 1, 2]),
        (np.uint8([0, 85, 170, 255]), [0, 1, 2, 3]),
        (np.uint16([0, 65535]), [0, 1]),
        (np.uint16([0, 32768, 65535]), [0, 1, 2]),
        (np.uint8([0, 1, 255]), [0, 1, 255]),
        (np.uint8([0, 26, 255]), [0, 26, 255]),
        (np.uint8([0, 105, 112, 255]), [0, 105, 112, 255]),
    ],
)
def test_padding_is_no_class(tmp_path, levels, classes):
    stripes = np.arange(24 * 24).reshape(24, 24) // (24 * 6) % len(levels)
    pack = by_init(lay(tmp_path, levels[stripes]))
    wanted = np.array(classes)[stripes]
    assert np.array_equal(pack[0]["mask"], wanted)
    mask = reader.Dataset(pack, augment=[reader.RandomCrop(40, pad_if_needed=True)])[0]["mask"]
    for index in {*classes} - {255}:
        assert (mask == index).sum() <= (wanted == index).sum()
    assert (mask == 255).sum() >= 40 * 40 - 24 * 24
