"""What becomes of boxes, masks and keypoints, and the way back to the source."""

import numpy as np
import pytest
import torch
from augmenting import (
    assert_share,
    assert_within,
    batch_of,
    box_around,
    photo,
    samples_of,
    scene,
    written,
)
from PIL import Image
from support import build_coco, shapes_coco

import reader

SCENE = scene(0, 60, 80)
TURN = reader.RandomRotation((30, 30))


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    samples = [scene(i, 60, 80, count) for i, count in enumerate([3, 0, 2, 1])]
    for sample in samples:
        sample |= {"names": [str(n) for n in sample["labels"]], "area": sample["labels"] * 0.5}
    each = {"names": {"per_instance": True}, "area": {"per_instance": True}}
    return written(tmp_path_factory.mktemp("scenes"), samples, each)


def without(sample, *names):
    return {name: value for name, value in sample.items() if name not in names}


def assert_in_step(sample):
    labels = sample["labels"].tolist()
    assert sample["names"] == [str(label) for label in labels]
    assert (2 * sample["area"]).tolist() == labels
    assert {len(sample[name]) for name in ("boxes", "masks", "keypoints")} == {len(labels)}


def test_masks_turn_as_in_pillow_and_boxes_are_tight(pack):
    (sample,) = samples_of(pack, [TURN], [0])
    assert_within(sample["mask"], Image.fromarray(SCENE["mask"]).rotate(30, fillcolor=255), 0)
    for mask, box, plain in zip(sample["masks"], sample["boxes"], SCENE["masks"], strict=True):
        assert_within(mask, expected := np.asarray(Image.fromarray(plain).rotate(30)), 0)
        assert box.tolist() == box_around(expected)
    (alone,) = samples_of(pack, [TURN], [0], ["boxes"])
    assert np.array_equal(alone["boxes"], sample["boxes"])


def test_a_box_without_a_mask_goes_around_its_corners(tmp_path):
    pack = written(tmp_path, [{"image": photo(60, 80), "boxes": [[30, 25, 50, 35]]}])
    (sample,) = samples_of(pack, [TURN])
    cos, sin = np.sqrt(3) / 2, 0.5
    half = np.array([10 * cos + 5 * sin, 10 * sin + 5 * cos])
    assert_within(sample["boxes"][0], [*((40, 30) - half), *((40, 30) + half)], 1e-4)


@pytest.mark.parametrize("absent", [(), ("masks",), ("boxes",)], ids=str)
def test_clean_instances_by_size_and_by_what_is_left(tmp_path, absent):
    boxes = np.array([[12, 12, 18, 18], [5, 20, 15, 26], [0, 12, 12, 30], [20, 20, 21, 28]])
    masks = np.zeros((4, 40, 40), bool)
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = True
    sample = {"image": photo(40, 40), "boxes": boxes, "masks": masks, "labels": np.arange(4)}
    pack = written(tmp_path, [without(sample, *absent)])
    for keys, kept in [
        ({}, [0, 1, 2, 3]),
        ({"min_size": 2}, [0, 1, 2]),
        ({"min_size": 3}, [0, 1]),
        ({"min_visible": 0.5}, [0, 1, 3]),
        ({"min_visible": 0.51}, [0, 3]),
        ({"min_visible": 1}, [0, 3]),
    ]:
        (cleaned,) = samples_of(pack, [reader.CenterCrop(20), reader.CleanInstances(**keys)])
        assert cleaned["labels"].tolist() == kept


@pytest.mark.parametrize("absent", [(), ("masks",), ("boxes",)], ids=str)
@pytest.mark.parametrize("step", [reader.Resize(23), reader.RandomRotation((5, 5))], ids=str)
def test_an_instance_that_nothing_cuts_is_all_visible(tmp_path, absent, step):
    pack = written(tmp_path, [without(SCENE, *absent)])
    (sample,) = samples_of(pack, [step, reader.CleanInstances(min_visible=1)])
    assert sample["labels"].tolist() == [1, 2, 3]


def test_clean_instances_fits_boxes_and_drops_from_every_field(pack):
    samples = samples_of(pack, [reader.RandomCrop(25), reader.CleanInstances()], [0, 1, 2] * 20)
    for sample in samples:
        assert_in_step(sample)
        assert set(sample["labels"]) == set(sample["mask"].ravel()) - {0}
        assert sample["boxes"].tolist() == [box_around(mask) for mask in sample["masks"]]


def test_mix_up_joins_instances(pack):
    fields = [name for name in pack.fields if name != "mask"]
    samples = samples_of(pack, [reader.MixUp()], fields=fields)
    assert [s["labels"].tolist() for s in samples] == [[1, 2, 3, 10], [1, 2, 3], [7, 8], [10, 7, 8]]
    for sample in samples:
        assert_in_step(sample)
    assert_within(samples[1]["boxes"], SCENE["boxes"], 1e-5)
    assert_within(samples[1]["masks"], SCENE["masks"], 0)


@pytest.mark.parametrize(
    "step",
    [reader.Mosaic(40), reader.CleanInstances(), TURN, reader.RandomCrop(9, foreground=1)],
    ids=str,
)
def test_a_batch_without_instances(pack, step):
    for sample in samples_of(pack, [step, TURN, reader.CleanInstances()], [1, 1]):
        assert_in_step(sample)
        assert sample["masks"].shape == (0, *sample["mask"].shape)


@pytest.mark.parametrize("kind", ["mask", "zstd", "masks"])
@pytest.mark.parametrize(
    "first",
    [[], [reader.RandomFlip(), reader.Resize(150)], [reader.RandomRot90()], [reader.Mosaic(200)]],
    ids=str,
)
def test_foreground_finds_the_labelled_pixels(tmp_path, kind, first):
    mask = np.zeros((70, 100), np.uint8)
    mask[20:22, 60:62], mask[50:52, 30:36] = 3, 4
    name = "masks" if kind == "masks" else "mask"
    labelled = np.stack([mask == 3, mask == 4]) if kind == "masks" else mask
    storage = {"mask": {"kind": "mask", "storage": "zstd"}} if kind == "zstd" else None
    pack = written(tmp_path, [{"image": mask * 50, name: labelled}], storage)
    for chance in (1, 0.5):
        steps = [*first, reader.RandomCrop(5, foreground=chance)]
        middles = batch_of(pack, steps, [0] * 200, ["image"])["image"][:, 0, 2, 2].numpy()
        found = (middles > 0) & (middles != 114)
        assert_share(found, chance)
    if not first:
        assert_share(middles[found] == 150, 1 / 4)


def test_foreground_skips_ignored_pixels_and_stays_in_the_picture(tmp_path):
    mask = np.full((30, 30), 255, np.uint8)
    mask[29, 0] = 1
    pack = written(tmp_path, [{"image": photo(30, 30), "mask": m} for m in (mask, 0 * mask)])
    samples = samples_of(pack, [reader.RandomCrop(8, foreground=1)], [0, 1] * 10)
    assert all(np.array_equal(s["image"], photo(30, 30)[22:, :8]) for s in samples[::2])
    assert len({s["image"].tobytes() for s in samples[1::2]}) > 8


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    """The same set as it is, and letterboxed."""
    roots = [tmp_path_factory.mktemp("coco") for _ in range(2)]
    keys = [{}, {"resize": {"size": [100, 120], "fit": "pad"}}]
    return [build_coco(r, shapes_coco(r, 8), **k) for r, k in zip(roots, keys, strict=True)]


ROOM = reader.CenterCrop(300, pad_if_needed=True)


@pytest.mark.parametrize(
    ("steps", "turns"),
    [
        ([reader.ScaleJitter((150, 150), (1, 2)), reader.RandomCrop(300, pad_if_needed=True)], 0),
        ([reader.RandomRot90(), reader.RandomFlip(), reader.Resize((130, 170))], 0),
        ([ROOM, reader.RandomAffine(0, (0.1, 0.1), (1, 2)), reader.RandomFlip(vertical=0.5)], 0),
        ([ROOM, reader.RandomFlip(), reader.RandomAffine(180, None, (1, 1.5), 20)], 1),
        ([ROOM, reader.RandAugment(2, 3), reader.GaussianBlur(3), reader.RandomFlip()], 1),
    ],
    ids=str,
)
def test_to_original_undoes_any_geometry(coco, steps, turns):
    order = coco[1].fields["keypoints"].flip_order
    for row, sample in enumerate(reader.unbatch(batch_of(coco[1], steps, [*range(8)] * 2))):
        plain = coco[0][row % 8]
        points = reader.to_original(sample["keypoints"], sample, flip_order=order)
        np.testing.assert_allclose(points, plain["keypoints"], atol=1e-3)
        boxes = reader.to_original(sample["boxes"], sample).numpy()
        if turns:
            assert ((boxes - plain["boxes"]) * (1, 1, -1, -1) < 1.5).all()
        else:
            np.testing.assert_allclose(boxes, plain["boxes"], atol=1e-3)
        masks = reader.to_original(sample["masks"], sample).numpy()
        for ours, theirs, box in zip(masks, plain["masks"], plain["boxes"], strict=True):
            assert_within(box_around(ours), box, 1)
            assert (ours & theirs).sum() > 0.8 * (ours | theirs).sum()


def test_to_original_fills_what_the_sample_does_not_show(coco):
    sample = reader.Dataset(coco[0], augment=[reader.CenterCrop(20), reader.RandomFlip(1)])[0]
    plain = coco[0][0]["image"][..., 0]
    top, left = (round((side - 20) / 2) for side in plain.shape)
    expected, window = np.full(plain.shape, -1), np.s_[top : top + 20, left : left + 20]
    expected[window] = plain[window]
    assert_within(reader.to_original(sample["image"][0].long(), sample, fill=-1), expected, 0)


def test_a_joined_sample_has_no_original(coco):
    samples = reader.unbatch(batch_of(coco[1], [reader.Mosaic((50, 60), 0.5)]))
    joined = [bool(sample["resize_scale"].isnan().all()) for sample in samples]
    assert 0 < sum(joined) < 8
    with pytest.raises(reader.PackError, match="joins several pictures"):
        reader.to_original(torch.zeros(1, 4), samples[joined.index(True)])
