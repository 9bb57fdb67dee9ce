"""Tags, crowds, legends, `--class`, and a model's predictions on the contact sheet."""

import itertools

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from support import (
    build,
    build_coco,
    build_folder,
    build_pairs,
    cli,
    cli_json,
    noise,
    one_image,
    save,
)

import packer
import reader
from packer.commands.look import scenes, tags, tones
from packer.commands.look.drawing import draw_tile, tile_of
from packer.commands.look.preview import write_sheet
from reader.store.pack import store_of


def test_tags_lie_apart_and_within_the_picture():
    rng, placed = np.random.default_rng(0), tags.Tags((120, 90))
    covered = np.zeros((130, 160), int)
    for number in range(60):
        x, y = rng.integers(0, 115), rng.integers(0, 85)
        layer = Image.new("RGBA", (160, 130))
        name = "a very long name of a class, " * (number % 9 == 8) + "gjW"
        placed.put(ImageDraw.Draw(layer), (x, y, x + 4, y + 4), name, (255, 0, 0))
        covered += np.asarray(layer)[..., 3] > 0
    assert len(placed.taken) > 8 and covered.max() == 1
    assert not covered[90:].any() and not covered[:, 120:].any()


def test_every_tag_has_wcags_contrast():
    def luminance(colour):
        c = np.divide(colour, 255)
        return np.where(c <= 0.04045, c / 12.92, ((c + 0.055) / 1.055) ** 2.4) @ [
            0.2126,
            0.7152,
            0.0722,
        ]

    for colour in map(tones.colour, range(300)):
        dark, light = sorted([luminance(tags.ink(colour)), luminance(tags.ground(colour))])
        assert (light + 0.05) / (dark + 0.05) >= 4.5
    assert tags.ink((110, 63, 255)) == (255, 255, 255)


def test_classes_with_no_room_for_a_tag_are_in_the_legend(tmp_path):
    categories = [{"id": i, "name": f"class number {i}"} for i in range(1, 8)]
    coco = one_image(tmp_path, [{"category_id": i} for i in range(1, 8)], categories=categories)
    store = store_of(build_coco(tmp_path, coco))
    assert [e.name for e in tile_of(store, 0, 120).legend] == [
        f"class number {i}" for i in (4, 5, 6, 7)
    ]
    last = store.value("labels", 0)[-1].item()
    assert "class number 7" not in [e.name for e in tile_of(store, 0, 120, None, {last}).legend]


@pytest.mark.parametrize("crowd", [0, 1])
def test_a_crowd_is_dashed_and_hatched(tmp_path, crowd):
    annotation = {"bbox": [10, 20, 30, 15], "segmentation": [[10, 20, 40, 20, 40, 35, 10, 35]]}
    pack = build_coco(tmp_path, one_image(tmp_path, [annotation | {"iscrowd": crowd}]))
    (shown,) = scenes.of_batch(next(iter(reader.Loader(reader.Dataset(pack), threads=0))))
    for tile in (tile_of(store_of(pack), 0, 120), draw_tile(shown.scene, 0, "", 120)):
        mask, box = (np.asarray(tile.layers[kind])[..., 3] > 0 for kind in ("masks", "boxes"))
        assert mask[40:70, 20:80].mean() == pytest.approx(1 / 3 if crowd else 1)
        assert box[70, 20:80].mean() == pytest.approx(0.5 if crowd else 1, abs=0.05)


def masked(root, **keys):
    for name, values in {"a": [0, 1], "b": [0, 2, 255], "c": [0, 3]}.items():
        save(root / f"d/x/{name}.png", noise(12, 12, 3))
        save(root / f"d/y/{name}.png", np.resize(np.uint8(values), (12, 12)))
    fields = {"mask": {"kind": "mask", **keys}}
    return build_pairs(root / "d", root, {"image": "x", "mask": "y"}, fields=fields)


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ({}, ["2", "ignored"]),
        ({"classes": ["void", "road", "Sky", "car"]}, ["void", "Sky", "ignored"]),
    ],
)
def test_a_mask_has_a_legend(tmp_path, keys, names):
    pack = masked(tmp_path, **keys)
    (shown,) = scenes.of_dataset(reader.Dataset(pack), [1])
    for tile in (tile_of(store_of(pack), 1, 120), draw_tile(shown.scene, 1, "", 120)):
        assert [entry.name for entry in tile.legend] == names
        assert [e.colour for e in tile.legend[-2:]] == [
            tile.picture.getpixel((x, 0)) for x in (137, 147)
        ]
    write_sheet(store_of(pack), tmp_path / "s.png", [1], size=120)
    below = np.asarray(Image.open(tmp_path / "s.png"))[26 + 120 :]
    assert (below == tile.legend[-2].colour).all(axis=2).any()


def chosen(pack, root, *classes):
    return write_sheet(store_of(pack), root / "s.png", classes=classes, size=32)["samples"]


def test_class_chooses_by_instances(shapes, tmp_path):
    output = ["-o", tmp_path / "s.png"]
    assert cli_json("preview", shapes.path, *output, "--class", "ox")["samples"] == [
        3,
        7,
        11,
        15,
        19,
    ]
    dog = next(str(label) for label, name in shapes.classes.items() if name == "dog")
    assert chosen(shapes, tmp_path, dog) == [i for i in range(20) if i % 4 > 1]
    assert len(chosen(shapes, tmp_path, "cat", "ox")) == 12
    assert "did you mean 'dog'" in cli("preview", shapes.path, "--class", "dgo", status=2).stderr
    with pytest.raises(reader.PackError, match="no class '77'; the classes are cat"):
        chosen(shapes, tmp_path, "77")


def test_class_chooses_by_masks(tmp_path):
    pack = masked(tmp_path, classes=["void", "road", "Sky", "car", "bus"])
    assert chosen(pack, tmp_path, "road") == [0]
    assert chosen(pack, tmp_path, "sky", "3") == [1, 2]
    assert chosen(pack, tmp_path, "255") == [1]
    with pytest.raises(reader.PackError, match=r"no sample .* holds 'bus'"):
        chosen(pack, tmp_path, "bus")


def test_class_chooses_by_labels(tmp_path):
    for number, name in enumerate(["1", "cat", "cat", "dog"]):
        save(tmp_path / f"d/{name}/{number}.png", noise(8, 8, 3))
    pack = build_folder(tmp_path / "d", tmp_path)
    assert [chosen(pack, tmp_path, word) for word in ("cat", "1", "2")] == [[1, 2], [0], [3]]


def test_class_chooses_among_several_labels(tmp_path):
    for name in "abc":
        save(tmp_path / f"{name}.png", noise(8, 8, 3))
    (tmp_path / "t.csv").write_text("image,cat,dog\na.png,1,0\nb.png,1,1\nc.png,0,1\n")
    source = {"type": "table", "table": tmp_path / "t.csv", "label": ["cat", "dog"]}
    assert chosen(build({"source": source}, tmp_path / "p"), tmp_path, "dog") == [1, 2]


IMAGES = torch.from_numpy(noise(2, 3, 40, 64))
BOXES = [torch.tensor([[4.0, 16, 30, 36], [36, 18, 60, 30]]), torch.tensor([[8.0, 20, 20, 32]])]
LABELS, SCORES = (
    [torch.tensor([2, 1]), torch.tensor([3])],
    [torch.tensor([1, 0.5]), torch.tensor([0.75])],
)
MASKS = [torch.from_numpy(noise(n, 40, 64, seed=n) > 200) for n in (2, 1)]


def same_sheet(first, second):
    return np.array_equal(*(packer.preview({"image": IMAGES} | keys) for keys in (first, second)))


@pytest.mark.parametrize(("padded", "logits"), list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_predicted_instances(padded, logits, dtype):
    plain = {"boxes": BOXES, "labels": LABELS, "scores": SCORES, "masks": MASKS}
    soft = [(m * 3.25 - 3 if logits else m * 0.25 + 0.375)[:, None] for m in MASKS]
    given = {
        key: [
            v if key == "labels" else v.to(dtype).requires_grad_() for v in map(torch.clone, values)
        ]
        for key, values in (plain | {"masks": soft}).items()
    }
    if padded:
        given = {k: torch.nn.utils.rnn.pad_sequence(v, batch_first=True) for k, v in given.items()}
    assert same_sheet(given, plain)
    assert not same_sheet(given, plain | {"scores": [s / 2 for s in SCORES]})
    alone = [{"image": IMAGES[0]} | {k: v[0] for k, v in keys.items()} for keys in (given, plain)]
    assert np.array_equal(*map(packer.preview, alone))


def test_predicted_boxes_do_not_take_the_names_of_the_true_ones():
    truth = {"labels": [torch.tensor([5, 6])] * 2, "iscrowd": [torch.tensor([1, 1])] * 2}
    assert same_sheet(truth | {"boxes": BOXES}, {"boxes": BOXES})
    none = [BOXES[0], torch.empty(0)]
    assert same_sheet({"boxes": none}, {"boxes": [BOXES[0], BOXES[1] * torch.nan]})
    assert not same_sheet({"boxes": none}, {})
    with pytest.raises(reader.PackError, match="not from 0 to 1"):
        packer.preview({"image": IMAGES, "boxes": [boxes / 64 for boxes in BOXES]})


@pytest.mark.parametrize("classes", [1, 2, 3, 21])
@pytest.mark.parametrize("sides", [(40, 64), (10, 16), (6, 40, 64)])
def test_predicted_class_masks(classes, sides):
    logits = torch.randn(2, classes, *sides, generator=torch.Generator().manual_seed(0)).half()
    indices = logits.argmax(1) if classes > 1 else (logits[:, 0] > 0).long()
    image = {"image": torch.from_numpy(noise(2, 1, *sides)).float()} if len(sides) == 3 else {}
    assert same_sheet(image | {"mask": logits.requires_grad_()}, image | {"mask": indices})


def test_predicted_labels():
    (shown, _) = scenes.of_batch({"image": IMAGES, "label": torch.tensor([[1.0, 3]] * 2).log()})
    assert shown.title == "[1: 75% + 0: 25%] "
