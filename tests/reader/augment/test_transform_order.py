"""torchvision's steps in a `transform`: a wrong order is refused, and a right one is quiet."""

import warnings
from functools import partial
from operator import itemgetter

import pytest
import torch
from augmenting import photo, scene, written
from support import MEAN, STD
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import reader

JITTER, STANDARD = v2.ColorJitter((0.5, 0.5)), v2.Normalize(MEAN.tolist(), STD.tolist())
SCALE, CAST = v2.ToDtype(torch.float32, scale=True), v2.ToDtype(torch.float32)


def dataset(folder, how, normalize, steps):
    pack = written(folder, [photo()], normalize=how)
    steps = [reader.Normalize(pack) if step == "ours" else step for step in steps]
    transform = v2.Compose([reader.ToTVTensors(pack), *steps])
    return reader.Dataset(pack, normalize=normalize, transform=transform)


@pytest.mark.parametrize(
    ("how", "normalize", "steps", "words"),
    [
        ("imagenet", True, [JITTER], "ColorJitter clips.*normalize=False"),
        ("imagenet", True, [v2.RandomApply([v2.RandomChoice([v2.RandAugment()])])], "clips"),
        ("imagenet", True, [torch.nn.Sequential(JITTER)], "clips"),
        ("imagenet", True, [v2.ToDtype(torch.uint8, scale=True)], "ToDtype clips"),
        ("imagenet", True, [v2.Compose([SCALE, STANDARD])], "normalize twice"),
        ("imagenet", True, [v1.Compose([v1.Normalize(0.5, 0.5)])], "normalize twice"),
        ("unit", True, ["ours"], "normalize twice"),
        ("imagenet", False, [SCALE, "ours"], "normalize twice"),
        ("imagenet", False, ["ours", STANDARD], "normalize twice"),
        ("imagenet", False, ["ours", JITTER], "clips"),
        ("imagenet", False, [CAST, JITTER], "scale=True"),
    ],
)
def test_a_wrong_order_is_refused(tmp_path, how, normalize, steps, words):
    with pytest.raises(ValueError, match=words):
        dataset(tmp_path, how, normalize, steps)


@pytest.mark.parametrize(
    ("how", "normalize", "steps"),
    [
        ("imagenet", False, [JITTER, "ours"]),
        ("imagenet", False, [JITTER, CAST, "ours"]),
        ("imagenet", False, [SCALE, JITTER, STANDARD]),
        ("unit", True, [SCALE, JITTER, STANDARD]),
        (None, True, [JITTER, SCALE, STANDARD]),
        ("imagenet", True, [v2.Normalize([*-MEAN / STD], [*1 / STD]), JITTER, STANDARD]),
    ],
)
def test_a_right_order_is_quiet(tmp_path, how, normalize, steps):
    with warnings.catch_warnings(action="error"):
        image = dataset(tmp_path, how, normalize, steps)[0]["image"]
    assert abs(image.permute(1, 2, 0).numpy() - (photo() / 510 - MEAN) / STD).max() < 0.01


def test_moves_of_normalized_values_are_quiet(tmp_path):
    steps = [v2.RandomPerspective(), v2.RandomHorizontalFlip(), v2.GaussianBlur(3), SCALE]
    with warnings.catch_warnings(action="error"):
        dataset(tmp_path, "imagenet", True, [*steps, v2.GaussianNoise(clip=False)])


def test_a_mirror_that_swaps_no_keypoints(shapes):
    transform = v2.Compose([reader.ToTVTensors(shapes), v2.RandomHorizontalFlip()])
    with pytest.raises(ValueError, match="does not swap the left and right"):
        reader.Dataset(shapes, transform=transform)


def sanitized(pack, **options):
    """The first sample's top left corner, without the instances that lie outside it."""
    crop = partial(v2.functional.crop, top=0, left=0, height=24, width=24)
    cropped = v2.Lambda(crop, tv_tensors.Image, tv_tensors.Mask, tv_tensors.BoundingBoxes)
    steps = [reader.ToTVTensors(pack), cropped, v2.SanitizeBoundingBoxes(**options)]
    return reader.Dataset(pack, transform=v2.Compose(steps))[0]


def test_dropping_an_instance_needs_a_labels_getter(tmp_path):
    whole = scene(0, 48, 48)
    pack = written(
        tmp_path, [whole | {"boxes": [[2, 2, 20, 20], [26, 2, 46, 20], [2, 26, 20, 46]]}]
    )
    with pytest.raises(reader.PackError, match=r"left 1 .* but 3 .*labels_getter"):
        sanitized(pack)
    others = itemgetter("labels", "keypoints", "keypoints_visibility")
    sample = sanitized(pack, labels_getter=others)
    assert sample["labels"].tolist() == [1]
    assert sample["boxes"].tolist() == [[2, 2, 20, 20]]
    assert sample["masks"].tolist() == whole["masks"][:1, :24, :24].tolist()
    assert [len(values) for values in others(sample)] == [1, 1, 1]
