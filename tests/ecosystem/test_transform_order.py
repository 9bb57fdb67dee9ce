"""torchvision's steps in a `transform`: a wrong order is refused, and a right one is quiet."""

import warnings

import pytest
import torch
from augmenting import photo, written
from support import MEAN, STD
from torchvision import transforms as v1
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
