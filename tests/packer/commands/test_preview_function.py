"""`packer.preview` of packs, datasets, batches and samples."""

import numpy as np
import pytest
import torch
from make_example_data import write_slice
from PIL import Image
from support import build_coco, build_folder, build_pairs, cli, noise, one_image, python, save

import packer
import reader
from packer.commands.look import scenes
from packer.commands.look.drawing import draw_tile

PIXELS = noise(40, 64, 3)


def first_batch(dataset, size=1, **options):
    return next(iter(reader.Loader(dataset, size, threads=0, **options)))


def first_panel(sheet, height=40, width=64):
    """The sheet shows a side of 64 five times as large, at 8, 26."""
    return np.asarray(sheet)[26:, 8:][: 5 * height : 5, : 5 * width : 5].astype(int)


def one_picture(root, pixels=PIXELS, **keys):
    save(root / "d/cat/a.png", pixels)
    return build_folder(root / "d", root, **keys)


def test_a_pack_gives_the_commands_sheet_without_torch(shapes, tmp_path):
    cli("preview", shapes.path, "-o", tmp_path / "command.png")
    code = "import sys, packer; packer.preview(*sys.argv[1:]); print('torch' in sys.modules)"
    assert python(code, shapes.path, tmp_path / "new/own.png").strip() == "False"
    for sheet in (packer.preview(shapes), Image.open(tmp_path / "new/own.png")):
        assert np.array_equal(sheet, Image.open(tmp_path / "command.png"))


FORMS = {
    "dataset": lambda dataset: dataset,
    "sample": lambda dataset: dataset[0],
    "batch": first_batch,
    "bfloat16": lambda dataset: first_batch(dataset, dtype=torch.bfloat16, channels_last=True),
    "list": lambda dataset: {"image": [dataset[0]["image"]]},
    "foreign": lambda dataset: [dataset[0]],
    "transform": lambda dataset: reader.Dataset(dataset.pack, transform=dict),
    "arrays": lambda dataset: dataset.pack[0],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("normalize", [None, "unit", "imagenet", {"mean": 0.5, "std": 0.5}])
def test_colours_are_the_files(tmp_path, form, normalize):
    dataset = reader.Dataset(one_picture(tmp_path, normalize=normalize))
    shown = first_panel(packer.preview(FORMS[form](dataset)))
    assert np.abs(shown - PIXELS).max() <= (form == "bfloat16")


def test_a_dull_picture_is_not_taken_for_another_normalization(tmp_path):
    dull = 125 + PIXELS // 10  # from 0 to 1 after ImageNet's
    batch = first_batch(reader.Dataset(one_picture(tmp_path, dull, normalize="imagenet")))
    assert 0 < batch["image"].min() < batch["image"].max() < 1
    assert np.array_equal(first_panel(packer.preview(batch)), dull)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("storage", ["raw", "float32"])
def test_a_dataset_undoes_any_normalization(tmp_path, normalize, storage):
    pack = one_picture(tmp_path, normalize={"mean": [0.1, 0.9, 0.3], "std": 7}, storage=storage)
    shown = first_panel(packer.preview(reader.Dataset(pack, normalize=normalize)))
    assert np.array_equal(shown, PIXELS)


def test_ct_is_shown_in_hounsfield_units(tmp_path):
    write_slice(tmp_path / "d/a.dcm", np.tile([-1000, -60, 140, 900], (40, 16)), "s", 0)
    pack = build_folder(tmp_path / "d", tmp_path, normalize="minmax")
    for data in (reader.Dataset(pack), first_batch(reader.Dataset(pack, normalize=False))):
        assert first_panel(packer.preview(data))[0, :4, 0].tolist() == [0, 64, 191, 255]
    no_range = reader.Dataset(pack, ["image"])
    assert first_panel(packer.preview(no_range))[0, :4, 0].tolist() == [0, 126, 153, 255]


@pytest.mark.parametrize("form", ["dataset", "batch", "sample", "padded"])
def test_overlays_follow_the_steps(tmp_path, form):
    polygon = [10, 20, 40, 20, 40, 35, 10, 35]
    annotation = {"bbox": [10, 20, 30, 15], "segmentation": [polygon], "keypoints": [50, 10, 2]}
    pack = build_coco(tmp_path, one_image(tmp_path, [annotation]), normalize="imagenet")
    dataset = reader.Dataset(pack, augment=[reader.RandomFlip(1)])
    if form == "dataset":
        (shown,) = scenes.of_dataset(dataset, [0])
    else:
        batch = first_batch(dataset, pad=32 if form == "padded" else None)
        (shown,) = scenes.of_batch(reader.unbatch(batch)[0] if form == "sample" else batch)
    tile = draw_tile(shown.scene, 0, "", 128 if form == "padded" else 120)
    assert np.array_equal(np.asarray(tile.picture)[:80:2, :120:2], noise(40, 60, 3)[:, ::-1])
    assert tile.layers["masks"].getbbox() == (40, 40, 100, 70)
    assert tile.layers["boxes"].getbbox() == (40, 27, 101, 71)  # with its name above it
    assert tile.layers["keypoints"].getbbox() == (18, 18, 23, 23)


def test_padded_instances_are_left_out(shapes):
    batch = first_batch(reader.Dataset(shapes), 4)
    padded = {k: v.padded()[0] if isinstance(v, reader.Ragged) else v for k, v in batch.items()}
    assert np.array_equal(packer.preview(padded), packer.preview(batch))


def test_class_masks_tint_their_picture(tmp_path):
    mask = np.zeros((40, 64), np.uint8)
    mask[5:15, 30:50] = 2
    save(tmp_path / "d/x/a.png", PIXELS)
    save(tmp_path / "d/y/a.png", mask)
    members, fields = {"photo": "x", "truth": "y"}, {"truth": {"kind": "mask"}}
    dataset = reader.Dataset(build_pairs(tmp_path / "d", tmp_path, members, fields=fields))
    batch = first_batch(dataset)
    for data in (dataset, batch, dataset[0]):
        changed = (first_panel(packer.preview(data), 36) != PIXELS[:36]).any(axis=2)
        assert np.array_equal(changed, mask[:36] > 0)
    assert np.array_equal(first_panel(packer.preview({"truth": batch["truth"]})).any(2), mask > 0)


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    root = tmp_path_factory.mktemp("pets")
    for number in range(4):
        save(root / f"d/{['cat', 'dog'][number // 2]}/{number}.png", PIXELS)
    return reader.Dataset(build_folder(root / "d", root, normalize="imagenet"))


def test_captions(pets):
    assert scenes.of_dataset(pets, [2])[0].title == "[dog] dog/2.png"
    assert scenes.of_dataset(reader.TripletDataset(pets), [0])[0].title == "[cat, cat, dog] "
    named = [{"image": PIXELS, "label": "fox"}]
    assert scenes.of_dataset(named, [0])[0].title == "[fox] "
    for one in scenes.of_dataset(pets.augmented([reader.MixUp(50)]), [0, 3]):
        assert "cat: " in one.title and "dog: " in one.title
    batch = first_batch(pets) | {"label": torch.tensor([[0.25, 0, 0.75]])}
    assert scenes.of_batch(batch)[0].title == "[2: 75% + 0: 25%] cat/0.png"


def test_every_kind_of_dataset(pets):
    views = reader.Views(a=[], b=[reader.RandomFlip()])
    viewed = reader.Dataset(pets.pack, ["image", "label"], [views])
    for dataset, panels in [
        (reader.split(pets, [0.5, 0.5])[0], 1),
        (pets + pets, 1),
        (viewed, 2),
        (reader.TripletDataset(pets), 3),
        (reader.TripletDataset(viewed), 6),
        (reader.SuperResolutionDataset(pets, 1, None), 2),
        (reader.SuperResolutionDataset(pets, 1, None, queries=9), 1),
    ]:
        for data in (dataset, first_batch(dataset, 2)):
            sheet = np.asarray(packer.preview(data))
            assert np.array_equal(first_panel(sheet, 36), PIXELS[:36])
        for shown in (scenes.of_dataset(dataset, [0]), scenes.of_batch(data)):
            assert draw_tile(shown[0].scene, 0, "", 64).picture.width == 66 * panels - 2


def test_it_leaves_the_batch_and_the_generator_alone(pets):
    dataset = pets.augmented([reader.TrivialAugmentWide()])
    batch = first_batch(dataset, 2)
    image, state = batch["image"].clone(), torch.get_rng_state()
    packer.preview(batch)
    assert np.array_equal(packer.preview(dataset), packer.preview(dataset))
    assert torch.equal(batch["image"], image) and torch.equal(torch.get_rng_state(), state)


def test_bad_input(pets, tmp_path):
    image, boxes = torch.zeros(2, 3, 8, 8), torch.tensor([[[5.0, 5, 2, 2]]] * 2)
    for data, error, words in [
        (None, TypeError, "not a NoneType"),
        (image, TypeError, '{"image": pictures}'),
        (reader.Loader(pets), TypeError, "next\\(iter\\(loader"),
        ([(image[0], 1)], TypeError, "dicts, not tuple"),
        ([], reader.PackError, "no samples"),
        ({}, reader.PackError, "no picture"),
        ({"x": torch.zeros(7)}, reader.PackError, "no picture.*x \\(7,\\)"),
        (reader.Dataset(pets.pack, ["label"]), reader.PackError, "no picture"),
        ({"image": image, "label": torch.zeros(3)}, reader.PackError, "equally many"),
        ({"image": image, "boxes": boxes}, reader.PackError, "x1, y1, x2, y2"),
        (tmp_path / "missing", reader.PackError, "missing"),
    ]:
        with pytest.raises(error, match=words):
            packer.preview(data)
    with pytest.raises(reader.PackError, match="must end in"):
        packer.preview(pets, tmp_path / "sheet.txt")
