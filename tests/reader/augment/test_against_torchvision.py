"""Each operation at fixed parameters, and each step's draws, against torchvision's v2."""

import numpy as np
import pytest
import torch
from augmenting import (
    affine_draws,
    assert_distributed_alike,
    assert_within,
    batch_of,
    box_around,
    closest,
    images_of,
    photo,
    rows_of,
    samples_of,
    scene,
    written,
)
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import reader

PHOTO, FILL, COUNT = photo(), (250, 3, 128), 2000
BILINEAR = v2.InterpolationMode.BILINEAR


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    return written(tmp_path_factory.mktemp("photo"), [PHOTO])


def tensor(pixels):
    return torch.tensor(pixels).permute(2, 0, 1)


def both(name, *arguments, **keys):
    """Our step and torchvision's, from the same arguments."""
    turns = name in ("RandomAffine", "RandomRotation", "RandAugment", "TrivialAugmentWide")
    theirs = keys | ({"interpolation": BILINEAR} if turns else {})
    return getattr(reader, name)(*arguments, **keys), getattr(v2, name)(*arguments, **theirs)


def jitter(name, amount):
    return both("ColorJitter", **{name: (amount, amount)})


FIXED = {
    "shrink": (both("Resize", (17, 23)), 1),
    "enlarge": (both("Resize", 61), 1),
    "centre": (both("CenterCrop", (15, 29)), 0),
    "padding": (both("RandomCrop", (46, 60), padding=(1, 2, 3, 4), fill=FILL), 0),
    "horizontal flip": (both("RandomHorizontalFlip", 1), 0),
    "vertical flip": (both("RandomVerticalFlip", 1), 0),
    "brightness": (jitter("brightness", 1.4), 1),
    "contrast": (jitter("contrast", 1.7), 1),
    "saturation": (jitter("saturation", 1.6), 2),  # torchvision cuts off the gray's fraction
    "hue": (jitter("hue", 0.13), 1),
    "grayscale": (both("RandomGrayscale", 1), 1),
    "solarize": (both("RandomSolarize", 100, 1), 0),
    "blur": (both("GaussianBlur", (9, 5), 1.7), 1),
    "mean of noise": (both("GaussianNoise", 0.2, 1e-9), 1),
    "gamma": ((reader.RandomGamma((0.6, 0.6)), lambda x: v2.functional.adjust_gamma(x, 0.6)), 1),
    "centre with a border": (
        (reader.CenterCrop((45, 59), pad_if_needed=True), v2.CenterCrop((45, 59))),
        0,
    ),
}


@pytest.mark.parametrize("name", FIXED)
def test_an_operation(pack, name):
    (ours, theirs), levels = FIXED[name]
    assert_within(images_of(pack, [ours])[0], theirs(tensor(PHOTO)).permute(1, 2, 0), levels)


TURNS = {
    "rotation": both("RandomRotation", (25, 25), fill=FILL),
    "affine": both("RandomAffine", (-70, -70), None, (1.3, 1.3), (12, 12, -20, -20), fill=FILL),
}


@pytest.mark.parametrize("name", TURNS)
def test_a_turn(pack, name):
    """torchvision blends the edge with the fill for a tensor, but not for a PIL image."""
    ours, theirs = TURNS[name]
    (image,) = images_of(pack, [ours])
    assert_within(image, theirs(Image.fromarray(PHOTO)), 1)
    on_black, on_white = (theirs(torch.full((3, 40, 56), float(n)))[0] for n in (0, 255))
    inside = (on_white - on_black > 254.99).numpy()
    assert_within(image[inside], theirs(tensor(PHOTO)).permute(1, 2, 0).numpy()[inside], 1)


@pytest.mark.parametrize("name", TURNS)
def test_boxes_and_masks_after_a_turn(tmp_path, name):
    (ours, theirs), plain = TURNS[name], scene(0, 60, 80)
    pack = written(tmp_path, [{key: plain[key] for key in ("image", "mask", "boxes")}])
    (sample,) = samples_of(pack, [ours])
    boxes = tv_tensors.BoundingBoxes(plain["boxes"], format="XYXY", canvas_size=(60, 80))
    assert_within(sample["boxes"], theirs(boxes), 1e-3)
    mask = theirs(tv_tensors.Mask(plain["mask"][None].repeat(3, 0)))[1].numpy()
    assert np.array_equal(sample["mask"][sample["mask"] != 255], mask[sample["mask"] != 255])


def policy_results(policy, bins, chosen):
    results = {}
    for name, (magnitudes, signed) in policy._AUGMENTATION_SPACE.items():
        magnitudes = magnitudes(bins, *PHOTO.shape[:2])
        for at in [0] if magnitudes is None else chosen:
            for sign in (1, -1)[: 1 + signed]:
                magnitude = 0 if magnitudes is None else sign * float(magnitudes[at])
                results[name, at, sign] = policy._apply_image_or_video_transform(
                    Image.fromarray(PHOTO), name, magnitude, BILINEAR, policy._fill
                )
    return results


@pytest.mark.parametrize(
    ("steps", "bins", "chosen"),
    [
        (both("RandAugment", 1, 9, fill=FILL), 31, [9]),
        (both("RandAugment", 1, 23, fill=FILL), 31, [23]),
        (both("TrivialAugmentWide", 5, fill=FILL), 5, range(5)),
    ],
)
def test_the_fourteen_operations(pack, steps, bins, chosen):
    ours, theirs = steps
    results = policy_results(theirs, bins, chosen)
    images = images_of(pack, [ours], [0] * 800)
    found = [closest(image, results) for image in images]
    for image, key in zip(images, found, strict=True):
        assert_within(image, results[key], 1)
    assert len({name for name, _, _ in found}) == 14
    drawn = [closest(np.asarray(theirs(Image.fromarray(PHOTO))), results) for _ in range(800)]
    assert_distributed_alike(*([[*results].index(key) for key in keys] for keys in (found, drawn)))


@pytest.mark.parametrize(
    "steps",
    [
        both("ColorJitter", 0.4, 0.4, 0.4, 0.1),
        both("ColorJitter", hue=0.5),
        both("GaussianBlur", 9),
        # For uint8, torchvision cuts off the noise's fraction, which makes it weaker.
        (reader.GaussianNoise(), lambda x: (v2.GaussianNoise()(x / 255) * 255).round()),
        both("RandomGrayscale"),
        both("RandomSolarize", 128),
        both("RandomResizedCrop", (40, 56)),
        both("RandomCrop", (40, 56), padding=5),
        both("RandomErasing", value=0),
    ],
    ids=lambda steps: type(steps[0]).__name__,
)
def test_results_are_distributed_alike(tmp_path, steps):
    pack, plain = written(tmp_path, [PHOTO]), tensor(PHOTO)
    ours = rows_of(pack, [steps[0]], 1000)["image"].float()
    theirs = torch.stack([steps[1](plain) for _ in range(1000)]).float()
    assert_distributed_alike(*((x - plain).abs().mean((1, 2, 3)).round() for x in (ours, theirs)))


@pytest.mark.parametrize("name", ["RandAugment", "TrivialAugmentWide"])
def test_policies_with_their_defaults_are_distributed_alike(pack, name):
    step, transform = both(name)
    ours = np.array(images_of(pack, [step], [0] * COUNT), float)
    theirs = np.array([transform(Image.fromarray(PHOTO)) for _ in range(COUNT)], float)
    assert_distributed_alike(*(np.abs(x - PHOTO).mean((1, 2, 3)) // 4 for x in (ours, theirs)))


@pytest.mark.parametrize(
    "steps",
    [
        both("RandomRotation", (-10, 50)),
        both("RandomAffine", 30, (0.2, 0.1), (0.5, 1.5), 15),
        both("RandomAffine", (0, 10), shear=(0, 30, -20, 5)),
    ],
)
def test_the_draws_of_a_turn(tmp_path, steps):
    start = torch.tensor([[28.0, 20], [29, 20], [28, 21]])
    points = tv_tensors.KeyPoints(start, canvas_size=(40, 56))
    moved = torch.stack([steps[1](points).as_subclass(torch.Tensor) for _ in range(COUNT)])
    linear = (moved[:, 1:] - moved[:, :1]).transpose(1, 2).reshape(-1, 4)
    theirs = np.column_stack([linear, moved[:, 0] - start[0]]).round(3)
    for first, second in zip(affine_draws(tmp_path, steps[0]).T, theirs.T, strict=True):
        assert_distributed_alike(first, second)


@pytest.mark.parametrize(
    "steps",
    [
        both("RandomCrop", (16, 20)),
        both("RandomCrop", (20, 30), padding=(1, 2, 3, 4)),
        both("RandomCrop", (24, 28), pad_if_needed=True),
        both("RandomCrop", (26, 30), padding=1, pad_if_needed=True),
    ],
)
def test_the_draws_of_a_crop(tmp_path, steps):
    places = np.mgrid[:20, :30, :1].astype(np.uint8)[..., 0].transpose(1, 2, 0)
    ours = rows_of(written(tmp_path, [places]), [steps[0]])["image"]
    theirs = torch.stack([steps[1](tensor(places)) for _ in range(COUNT)])
    for axis in range(2):
        assert_distributed_alike(ours[:, axis, 10, 10], theirs[:, axis, 10, 10])


def test_the_draws_of_an_erasing(pack):
    step, transform = both("RandomErasing", 1, ratio=(0.3, 1.5))
    ours = [box_around(x[..., 0] == 0) for x in images_of(pack, [step], [0] * COUNT)]
    theirs = [box_around(transform(tensor(PHOTO))[0].numpy() == 0) for _ in range(COUNT)]
    for first, second in zip(np.transpose(ours), np.transpose(theirs), strict=True):
        assert_distributed_alike(first, second)


@pytest.mark.parametrize(
    "steps", [both("ScaleJitter", (30, 50)), both("RandomShortestSize", [20, 33, 50], 60)]
)
def test_the_draws_of_a_size(pack, steps):
    ours = rows_of(pack, [steps[0]])["image"].shapes
    theirs = np.array([steps[1](tensor(PHOTO)).shape for _ in range(COUNT)])
    for axis in (1, 2):
        assert_distributed_alike(ours[:, axis], theirs[:, axis])


def test_sizes_are_rounded_alike(tmp_path):
    sizes = np.random.default_rng(0).integers(20, 200, (200, 2))
    pictures = [np.zeros((*size, 1), np.uint8) for size in sizes]
    pack = written(tmp_path, pictures)
    for ours, theirs in [
        both("Resize", 57),
        both("Resize", 57, max_size=100),
        both("Resize", None, max_size=100),
        both("RandomShortestSize", 57, 100),
        both("ScaleJitter", (64, 100), (1.371, 1.371)),
    ]:
        expected = [list(theirs(tensor(picture)).shape) for picture in pictures]
        assert batch_of(pack, [ours])["image"].shapes.tolist() == expected


@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
def test_the_shares_of_a_mix(tmp_path, name):
    step, transform = both(name, alpha=0.6, num_classes=3)
    pack = written(tmp_path, [{"image": PHOTO, "label": i} for i in range(3)])
    loader = reader.Loader(reader.Dataset(pack, ["label"], [step]), 3, threads=0)
    ours = torch.stack([batch["label"][1] for _ in range(1000) for batch in loader])
    given = tensor(PHOTO).float().expand(3, -1, -1, -1), torch.arange(3)
    theirs = torch.stack([transform(*given)[1][1] for _ in range(1000)])
    for label in range(3):
        assert_distributed_alike(*(x[:, label].round(decimals=4) for x in (ours, theirs)))
