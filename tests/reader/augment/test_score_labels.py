"""Keypoints under mirrors, and labels that are no classes."""

import warnings

import msgspec
import numpy as np
import pytest
from augmenting import batch_of, samples_of, written
from support import noise

import reader
from reader.store.pack import store_of

POINTS = np.float32([[[2, 3, 2], [7, 5, 2]]])


def posed(folder, flip_order, points=POINTS):
    pack = written(folder, [{"image": noise(10, 20), "keypoints": points}])
    fields = store_of(pack).fields
    fields["keypoints"] = msgspec.structs.replace(fields["keypoints"], flip_order=flip_order)
    return pack


@pytest.mark.parametrize(
    "steps",
    [
        [reader.RandomHorizontalFlip(), reader.RandomVerticalFlip()],
        [reader.RandomVerticalFlip()],
        [reader.RandomChoice([reader.CenterCrop(4), reader.RandomApply([reader.RandomFlip()])])],
    ],
)
def test_a_mirror_that_cannot_tell_the_sides(tmp_path, steps):
    pack = posed(tmp_path, ())
    with pytest.raises(reader.PackError, match=r"'keypoints'.*flip_pairs"):
        reader.Dataset(pack, augment=steps)


def test_mirrors_where_no_side_can_be_wrong(tmp_path):
    unknown, flip = posed(tmp_path, ()), reader.RandomFlip()
    with warnings.catch_warnings(action="error"):
        reader.Dataset(posed(tmp_path, (0, 1)), augment=flip)
        reader.Dataset(posed(tmp_path, (), POINTS[:, :1]), augment=flip)
        reader.Dataset(unknown, ["image"], augment=flip)
        reader.Dataset(unknown, augment=[reader.RandomRot90(), reader.RandomFlip(0)])


@pytest.mark.parametrize("before", [[], [reader.Resize((10, 20))]])
def test_one_flip_swaps_sides_and_two_do_not(tmp_path, before):
    pack, down = posed(tmp_path, (1, 0)), reader.RandomVerticalFlip(1)
    (once,) = samples_of(pack, [*before, down])
    assert once["keypoints"].tolist() == [[[7, 5, 2], [2, 7, 2]]]
    (twice,) = samples_of(pack, [*before, down, reader.RandomHorizontalFlip(1)])
    assert twice["keypoints"].tolist() == [[[18, 7, 2], [13, 5, 2]]]


def scored(folder, labels):
    samples = [{"image": np.full((8, 8), i, np.float32), "label": n} for i, n in enumerate(labels)]
    return written(folder, samples, {"label": {"kind": "array"}})


@pytest.mark.parametrize("step", [reader.MixUp(), reader.CutMix()])
def test_scores_are_mixed_as_their_pictures(tmp_path, step):
    batch = batch_of(scored(tmp_path, np.float32([0.5, 1.5, 2.5, 3.5])), [step])
    np.testing.assert_allclose(batch["label"], batch["image"].mean((1, 2, 3)) + 0.5, atol=1e-5)
    with pytest.raises(reader.PackError, match="cannot mix 'label'"):
        reader.Dataset(scored(tmp_path, np.int64([[0, 1], [1, 1]])), augment=step)


def test_scores_are_no_classes(tmp_path):
    pack = scored(tmp_path, np.float32([0.5, 0.5, 2.5, 2.5]))
    with pytest.raises(reader.PackError, match="one 'label' cannot describe"):
        reader.Dataset(pack, augment=reader.Mosaic(8))
    with pytest.raises(reader.PackError, match="holds scores"):
        reader.TripletDataset(reader.Dataset(pack))
    with pytest.raises(reader.PackError, match="holds scores"):
        reader.ClassBalancedSampler(reader.Dataset(pack), 2, 2)
