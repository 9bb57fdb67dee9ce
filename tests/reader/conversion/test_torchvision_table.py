"""Each entry of torchvision's table against torchvision: values, and then distributions."""

import numpy as np
import pytest
import torch
from augmenting import assert_within, batch_of, photo, scene, written
from converting import PHOTO, assert_drawn_alike, ours, theirs
from PIL import Image
from support import MEAN, STD
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2

import reader
from reader.conversion.torchvision import TABLE

FLOATS = v2.ToImage(), v2.ToDtype(torch.float32, scale=True)
NORMALIZE = v2.Normalize(MEAN.tolist(), STD.tolist())
RED = (200, 30, 10)


def cases(*rows):
    """Each row, for v1 and for v2 if they have its class."""
    return [
        pytest.param(getattr(module, name)(**arguments), *rest, id=f"{version}.{name}")
        for name, arguments, *rest in rows
        for version, module in (("v1", v1), ("v2", v2))
        if hasattr(module, name)
    ]


FIXED = cases(
    ("Resize", {"size": 24}, 1),
    ("Resize", {"size": 30, "max_size": 35, "interpolation": Mode.BICUBIC}, 2),
    ("Resize", {"size": (24, 64), "interpolation": Mode.NEAREST}, 0),
    ("RandomResize", {"min_size": 30, "max_size": 31}, 1),
    ("RandomShortestSize", {"min_size": 30, "max_size": 35}, 1),
    ("ScaleJitter", {"target_size": (28, 40), "scale_range": (1.5, 1.5)}, 1),
    ("RandomResizedCrop", {"size": (20, 30), "scale": (2, 2), "ratio": (1, 1)}, 1),
    ("CenterCrop", {"size": (21, 33)}, 0),
    ("CenterCrop", {"size": (45, 33)}, 0),
    ("RandomCrop", {"size": (46, 60), "padding": (1, 2, 3, 4), "fill": RED}, 0),
    ("RandomCrop", {"size": (46, 58), "padding": (1, 3), "padding_mode": "reflect"}, 0),
    ("Pad", {"padding": (1, 2, 3, 4), "fill": RED}, 0),
    ("Pad", {"padding": 3, "padding_mode": "symmetric"}, 0),
    ("RandomHorizontalFlip", {"p": 1}, 0),
    ("RandomVerticalFlip", {"p": 1}, 0),
    ("RandomRotation", {"degrees": (17, 17), "fill": RED}, 0),
    ("RandomRotation", {"degrees": (17, 17), "interpolation": Mode.BILINEAR}, 1),
    ("RandomAffine", {"degrees": (9, 9), "scale": (1.3, 1.3), "shear": (7, 7, 3, 3)}, 0),
    ("ColorJitter", {"brightness": (1.3, 1.3)}, 1),
    ("ColorJitter", {"contrast": (0.6, 0.6)}, 1),
    ("ColorJitter", {"saturation": (1.5, 1.5)}, 1),
    ("Grayscale", {}, 1),
    ("Grayscale", {"num_output_channels": 3}, 1),
    ("RandomGrayscale", {"p": 1}, 1),
    ("RandomInvert", {"p": 1}, 0),
    ("RandomPosterize", {"bits": 3, "p": 1}, 0),
    ("RandomSolarize", {"threshold": 130, "p": 1}, 0),
    ("RandomAutocontrast", {"p": 1}, 1),
    ("RandomEqualize", {"p": 1}, 0),
    ("RandomAdjustSharpness", {"sharpness_factor": 2, "p": 1}, 1),
    ("GaussianBlur", {"kernel_size": (3, 7), "sigma": 1.5}, 1),
    ("Identity", {}, 0),
    ("RGB", {}, 0),
)
TURNS = [v1.RandomRotation((20, 20)), v1.RandomVerticalFlip(1), v1.Pad((9, 0, 0, 0))]
RANDOM = cases(
    ("RandomResize", {"min_size": 20, "max_size": 24}),
    ("RandomShortestSize", {"min_size": (20, 30, 60), "max_size": 70}),
    ("ScaleJitter", {"target_size": (28, 50), "scale_range": (0.5, 1.5)}),
    ("RandomResizedCrop", {"size": 16, "scale": (0.02, 0.2), "ratio": (2, 3)}),
    ("RandomCrop", {"size": (50, 20), "pad_if_needed": True, "fill": 255}),
    ("RandomZoomOut", {"fill": RED, "side_range": (1, 2), "p": 0.8}),
    ("RandomHorizontalFlip", {"p": 0.2}),
    ("RandomAffine", {"degrees": 10, "translate": (0.4, 0.1), "fill": RED}),
    ("RandomPerspective", {"distortion_scale": 0.8, "p": 0.8, "fill": 255}),
    ("ColorJitter", {"brightness": 0.5, "hue": (0.1, 0.4)}),
    ("RandomPhotometricDistort", {"brightness": (0.3, 0.6), "p": 0.8}),
    ("AutoAugment", {"policy": v1.AutoAugmentPolicy.SVHN, "fill": 255}),
    ("RandAugment", {"num_ops": 3, "magnitude": 20}),
    ("TrivialAugmentWide", {"fill": 255}),
    ("RandomApply", {"transforms": TURNS, "p": 0.2}),
    ("RandomChoice", {"transforms": [*TURNS, v2.Identity()], "p": [1, 1, 5, 3]}),
    ("RandomOrder", {"transforms": TURNS}),
)
# With the tolerance in the units of the result.
SCALED = [
    ([v1.ToTensor()], 1e-6),
    ([v2.ToTensor(), NORMALIZE], 1e-5),
    ([v1.PILToTensor()], 0),
    ([v1.PILToTensor(), v1.ConvertImageDtype(torch.float32), v1.Normalize(0.5, 0.5)], 1e-6),
    ([v2.ToImage(), v2.ToDtype(torch.uint8, scale=True), v2.ToPureTensor()], 0),
    ([v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize([120] * 3, [60] * 3)], 1e-5),
    ([v2.ToImage(), v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, True)], 1e-6),
    ([v1.ToTensor(), v1.ToPILImage(), v1.ToTensor(), NORMALIZE, v1.Normalize(1, 2)], 1e-5),
    ([*FLOATS, v2.RandomSolarize(0.5, 1), v2.Pad(2, 0.2), NORMALIZE], 1e-5),
    ([*FLOATS, NORMALIZE, v2.CenterCrop(60)], 0.5 / 255 / STD.min()),
    ([*FLOATS, v2.GaussianNoise(0.2, 0)], 0.5 / 255),
    ([v2.Grayscale(), *FLOATS, v2.Normalize([0.4], [0.2])], 1.01 / 255 / 0.2),
    ([torch.nn.Sequential(*FLOATS, v2.Resize((24, 64), Mode.NEAREST_EXACT))], 1e-6),
    ([models.ResNet18_Weights.DEFAULT.transforms()], 1.01 / 255 / STD.min()),
    ([models.segmentation.FCN_ResNet50_Weights.DEFAULT.transforms(resize_size=30)], 0.02),
    ([models.detection.SSD300_VGG16_Weights.DEFAULT.transforms()], 1e-6),
]
WITH_BOXES = [v2.RandomIoUCrop(), v2.SanitizeBoundingBoxes(), v2.ClampBoundingBoxes()]


@pytest.mark.parametrize(("step", "tolerance"), FIXED)
def test_fixed_parameters(one_photo, step, tolerance):
    assert_within(ours(one_photo, step, 1), theirs(step, 1), tolerance)


@pytest.mark.parametrize("step", RANDOM)
def test_random_parameters(one_photo, step):
    assert_drawn_alike(one_photo, step)


@pytest.mark.parametrize("module", [v1, v2])
def test_elastic_transform(one_photo, module):
    step = module.ElasticTransform(30.0, 2.0, Mode.NEAREST, fill=128)
    moved = [np.abs(np.array(images) - theirs(v2.Identity(), 1)).mean() for images in (
        ours(one_photo, step, 30), theirs(step, 30)
    )]  # fmt: skip
    assert moved[0] == pytest.approx(moved[1], rel=0.1)


@pytest.mark.parametrize(("steps", "tolerance"), SCALED)
def test_the_pipeline_decides_the_dtype_and_the_scale(tmp_path, steps, tolerance):
    dataset = reader.Dataset(written(tmp_path, [PHOTO], normalize="log1p"), None, v1.Compose(steps))
    got, expected = dataset[0]["image"], v1.Compose(steps)(Image.fromarray(PHOTO))
    assert got.dtype == expected.dtype
    assert_within(got, expected, tolerance)


@pytest.mark.parametrize("module", [v1, v2])
@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        ([*FLOATS, NORMALIZE], 0, []),
        ([*FLOATS, NORMALIZE], "random", []),
        (FLOATS, (1, 0.5, 0), [NORMALIZE]),
        ([v2.ToImage()], 255, [*FLOATS, NORMALIZE]),
    ],
)
def test_erasing_at_each_scale(one_photo, module, before, value, after):
    erasing = module.RandomErasing(0.8, (0.3, 0.5), (0.5, 1), value)
    assert_drawn_alike(one_photo, v2.Compose([*before, erasing, *after]), 200, slack=1e-3)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return written(tmp_path_factory.mktemp("scenes"), [scene(0, 40, 56)])


def wrapped(sample):
    return {
        "image": tv_tensors.Image(sample["image"]),
        "mask": tv_tensors.Mask(sample["mask"]),
        "masks": tv_tensors.Mask(sample["masks"]),
        "boxes": tv_tensors.BoundingBoxes(sample["boxes"], format="XYXY", canvas_size=(40, 56)),
        "labels": sample["labels"],
    }


@pytest.mark.parametrize(
    ("step", "fields"),
    [
        (v2.Pad(3), ["mask", "masks", "boxes"]),
        (v2.CenterCrop(60), ["mask", "masks", "boxes"]),
        (v2.Pad(3, {tv_tensors.Image: RED, "others": 0}), ["mask", "masks"]),
        (v2.Pad(3, {tv_tensors.Mask: 7, "others": 9}), ["mask"]),
        (v2.RandomRotation((30, 30), fill={tv_tensors.Mask: 255, "others": 0}), ["mask"]),
        (v2.RandomRotation((30, 30)), ["mask"]),
    ],
)
@pytest.mark.parametrize("options", [{}, {"resident": True}])
def test_masks_get_their_fill(scenes, step, fields, options):
    got = batch_of(scenes, step, fields=["image", *fields], **options)
    expected = step(wrapped(reader.Dataset(scenes)[0]))
    for name in ["image", *fields]:
        assert_within(got[name][0], expected[name], 1e-5)


def test_small_boxes_go_with_their_labels(scenes):
    steps = [v2.CenterCrop((20, 40)), v2.ClampBoundingBoxes(), v2.SanitizeBoundingBoxes(6.2)]
    pipeline = v2.Compose([*steps, v2.ConvertBoundingBoxFormat("XYXY")])
    got = reader.Dataset(scenes, ["image", "boxes", "labels"], pipeline)[0]
    expected = pipeline(wrapped(reader.Dataset(scenes)[0]))
    assert got["labels"].tolist() == expected["labels"].tolist() == [1, 2]
    assert_within(got["boxes"], expected["boxes"], 1e-4)


def test_the_crop_of_ssd(scenes):
    crop = v2.RandomIoUCrop(0.5, 0.7, 1, 1.5, [0.1, 0.2])
    pipeline, sample = v2.Compose([crop, *WITH_BOXES[1:]]), wrapped(reader.Dataset(scenes)[0])
    batch = batch_of(scenes, pipeline, [0] * 200, ["image", "boxes"])
    torch.manual_seed(0)
    expected = [pipeline(sample) for _ in range(200)]
    for name, axis in ("image", 1), ("image", 2), ("boxes", 0):
        counts = [one.shape[axis] for one in batch[name]], [s[name].shape[axis] for s in expected]
        assert np.mean(counts[0]) == pytest.approx(np.mean(counts[1]), abs=0.4 * np.std(counts[1]))


def test_a_batch_has_one_mix(tmp_path):
    pack = written(tmp_path, [{"image": photo(seed=n), "label": n} for n in range(4)])
    mix = v2.RandomChoice([v2.CutMix(num_classes=5), v2.MixUp(num_classes=5)])
    pipeline, plain = v2.Compose([*FLOATS, v2.RandomApply([mix], 0.7)]), batch_of(pack, FLOATS)
    kinds = set()
    for seed in range(30):
        (batch,) = reader.Loader(reader.Dataset(pack, None, pipeline), 4, seed=seed, threads=0)
        own, images = batch["label"][0, 0], plain["image"]
        one_hot = torch.eye(5)[:4]
        assert_within(batch["label"], own * one_hot + (1 - own) * one_hot.roll(1, 0), 1e-6)
        blended = (batch["image"] - own * images - (1 - own) * images.roll(1, 0)).abs() < 0.01
        pasted = (batch["image"] == images) | (batch["image"] == images.roll(1, 0))
        assert blended.all() or pasted.all()
        kinds.add((bool(blended.all()), bool(pasted.all())))
    assert len(kinds) == 3


def test_every_entry_is_tested():
    steps = [case.values[0] for case in FIXED + RANDOM] + [s for row, _ in SCALED for s in row]
    alone = {"Compose", "ConvertBoundingBoxFormat", "CutMix", "ElasticTransform", "MixUp"}
    names = {type(step).__name__ for step in steps + WITH_BOXES} | alone | {"RandomErasing"}
    assert TABLE.keys() <= names
