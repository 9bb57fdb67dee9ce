"""A mirror turns a left kidney into a right one, and a mask of 0 and 255 has no "ignore"."""

import numpy as np
import pytest
import torch
from augmenting import batch_of

import packer
import reader

NAMES = ["background", "left kidney", "Right_Kidney", "liver"]
MASK = np.uint8([[1, 1, 0, 3, 2, 2]] * 4)
FLIP = reader.RandomHorizontalFlip(1)


def pack_of(folder, samples, classes=NAMES):
    kinds = {"image": "image", "mask": "mask", "boxes": "boxes", "labels": "label"}
    fields = {name: {"kind": kinds[name]} for name in samples[0] if name in kinds}
    packer.write(samples, folder / "p", fields=fields, classes=classes)
    return reader.Pack(folder / "p")


@pytest.mark.parametrize("options", [{}, {"resident": True}, {"device": "staged"}])
def test_masks(tmp_path, options):
    pack = pack_of(tmp_path, [{"image": MASK * 60, "mask": MASK}] * 4)

    def rows(*steps):
        return batch_of(pack, steps, **options)["mask"][:, 0].tolist()

    assert rows(FLIP) == [[1, 1, 3, 0, 2, 2]] * 4
    assert rows(FLIP, FLIP) == rows() == [MASK[0].tolist()] * 4
    assert rows(reader.RandomFlip(1, 1))[0] == [2, 2, 3, 0, 1, 1]  # a half turn
    assert rows(reader.RandomHorizontalFlip(1, swap_classes=False))[0] == [2, 2, 3, 0, 1, 1]
    padded = reader.CenterCrop((4, 8), pad_if_needed=True)
    assert rows(padded, FLIP)[0] == rows(FLIP, padded)[0] == [255, 1, 1, 3, 0, 2, 2, 255]
    flip = reader.RandomHorizontalFlip()
    for seed in range(4):
        mixed = batch_of(pack, [flip, reader.CutMix(), flip], seed=seed, **options)["mask"]
        assert (mixed[..., :2] == 1).all() and (mixed[..., 4:] == 2).all()


def test_volumes(tmp_path):
    volume = np.stack([MASK] * 3)
    pack = pack_of(tmp_path, [{"image": volume[..., None] * 1.5, "mask": volume}])
    steps = [reader.RandomCrop((2, 2, 6)), FLIP]
    assert (batch_of(pack, steps)["mask"] == torch.tensor([1, 1, 3, 0, 2, 2])).all()


def test_instances(tmp_path):
    boxes = np.float32([[0, 0, 2, 4], [3, 0, 4, 4]])
    pack = pack_of(tmp_path, [{"image": MASK, "boxes": boxes, "labels": np.array([1, 3])}] * 8)
    batch = batch_of(pack, [reader.RandomHorizontalFlip(), reader.MixUp()])
    kidneys = batch["labels"].values != 3
    on_the_left = batch["boxes"].values.view(-1, 4)[kidneys, 0] == 0
    assert 0 < on_the_left.sum() < len(on_the_left)
    assert batch["labels"].values[kidneys].tolist() == (2 - on_the_left.int()).tolist()


def test_labels_follow_the_picture(tmp_path):
    arrow = np.uint8([[255, 0]])
    pack = pack_of(tmp_path, [{"image": arrow, "label": 0}] * 16, ["turn left", "turn right"])
    flip = reader.RandomHorizontalFlip()
    batch = batch_of(pack, [flip])
    assert batch["label"].tolist() == (batch["image"][:, 0, 0, 1] // 255).tolist()
    assert 0 < batch["label"].sum() < 16
    mixed = batch_of(pack, [flip, reader.MixUp(), flip])
    np.testing.assert_allclose(mixed["label"], mixed["image"][:, 0, 0] / 255, atol=0.005)
    with pytest.raises(reader.PackError, match="swap_classes=False"):
        batch_of(pack, [reader.RandomVerticalFlip()])
    assert not batch_of(pack, [reader.RandomVerticalFlip(1, swap_classes=False)])["label"].any()


@pytest.mark.parametrize(
    ("names", "swapped"),
    [
        (["Parotid_L", "Parotid_R"], True),
        (["leftHand", "rightHand"], True),
        (["Lt Parotid", "Rt Parotid"], True),
        (["lkidney", "rkidney"], True),
        (["ctx-lh-insula", "ctx-rh-insula"], True),
        (["lamp", "ramp"], False),
        (["letter_L", "letter_R", "letter_A"], False),
        (["Left-Lateral-Ventricle", "Right-Lateral-Ventricle"], True),
        (["left ventricle", "right ventricle"], False),
        (["lock", "rock"], False),
        (["L", "R"], False),
        (["light", "right"], False),
        (["right whale", "shark"], False),
    ],
)
def test_names(tmp_path, names, swapped):
    pack = pack_of(tmp_path, [{"image": MASK, "label": 0}, {"image": MASK, "label": 1}], names)
    assert batch_of(pack, [FLIP])["label"].tolist() == ([1, 0] if swapped else [0, 1])


@pytest.mark.parametrize("options", [{}, {"resident": True}])
def test_a_mask_of_0_and_255_is_filled_with_0(tmp_path, options):
    mask = np.pad(np.full((8, 8), 255, np.uint8), [(2, 22), (20, 4)])
    pack = pack_of(tmp_path, [{"image": mask, "mask": mask}], None)
    for steps, more in [([reader.RandomCrop(64, pad_if_needed=True)], {}), ([], {"pad": 48})]:
        assert batch_of(pack, steps, **options, **more)["mask"].count_nonzero() == 64
    patches = batch_of(pack, [reader.RandomCrop(1, foreground=1)], [0] * 20, **options)
    assert (patches["mask"] == 255).all()
