"""Each entry of albumentations' table, against albumentations."""

import random
import warnings

import albumentations as A
import cv2
import numpy as np
import pytest
from augmenting import (
    assert_distributed_alike,
    assert_same_batch,
    assert_within,
    batch_of,
    photo,
    rows_of,
    samples_of,
    scene,
    written,
)
from support import noise

import reader
from reader.conversion import Unconvertible

PHOTO, MASK, FILL, COUNT = photo(41, 56), noise(41, 56, 1)[..., 0] % 7, (250, 3, 128), 600
REFLECT = {"border_mode": cv2.BORDER_REFLECT_101}
STILL = {"brightness": 0, "contrast": 0, "saturation": 0, "hue": 0}


def xy(x, y):
    return {"x": x, "y": y}


def twice(*values):
    return [(value, value) for value in values]


def shift_scale_rotate(*arguments):
    with warnings.catch_warnings(action="ignore"):  # it recommends Affine
        return A.ShiftScaleRotate(*arguments, p=1)


def jitter(name, amount):
    return A.ColorJitter(**STILL | {name: (amount, amount)}, p=1)


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    return written(tmp_path_factory.mktemp("photo"), [{"image": PHOTO, "mask": MASK}])


# The steps, and the levels that images may be apart. Masks must be equal.
FIXED = {
    "flips": ([A.HorizontalFlip(1), A.Crop(3, 4, 30, 20), A.VerticalFlip(1)], 0),
    "transpose": ([A.Transpose(1)], 0),
    "centre": ([A.CenterCrop(14, 29)], 0),
    "padded centre": ([A.CenterCrop(50, 29, pad_if_needed=True, fill=FILL, fill_mask=9)], 0),
    "padded crop": ([A.RandomCrop(44, 61, pad_if_needed=True, pad_position="top_right")], 0),
    "shrink": ([A.Resize(17, 23)], 1),
    "enlarge": ([A.Resize(64, 75)], 1),
    "nearest": ([A.Resize(17, 75, cv2.INTER_NEAREST)], 0),
    "shrink and enlarge": ([A.Resize(17, 23), A.Resize(64, 75)], 2),
    "flip and shrink": ([A.HorizontalFlip(1), A.Resize(17, 23), A.VerticalFlip(1)], 1),
    "pad and enlarge": ([A.PadIfNeeded(47, 61, fill=FILL), A.Resize(64, 75)], 1),
    "resized crop": ([A.RandomResizedCrop((17, 23), (1, 1), (0.5, 0.5))], 1),
    "smallest": ([A.SmallestMaxSize(27)], 1),
    "longest": ([A.LongestMaxSize(33)], 1),
    "within": ([A.LongestMaxSize(max_size_hw=(20, 50))], 1),
    "width": ([A.LongestMaxSize(max_size_hw=(None, 51))], 1),
    "pad": ([A.PadIfNeeded(48, 30)], 0),
    "multiples": ([A.PadIfNeeded(None, None, 32, 10, "bottom_left", fill=7, fill_mask=255)], 0),
    **{f"border {n}": ([A.PadIfNeeded(140, 63, border_mode=n)], 0) for n in (1, 2, 4)},
    "rotate": ([A.Rotate((31, 31), fill=FILL, fill_mask=9, p=1)], 1),
    "rotate nearest": ([A.Rotate((31, 31), cv2.INTER_NEAREST, p=1)], 0),
    "shrink and rotate": ([A.Resize(17, 23), A.Rotate((31, 31), p=1)], 2),
    "mirrored border": ([A.Affine(0.43, rotate=(31, 31), **REFLECT, p=1)], 1),
    "affine": ([A.Affine(xy(0.8, 1.3), xy(-0.1, 0.2), None, 17, xy(9, -21), p=1)], 1),
    "shift": ([A.Affine(translate_px=xy(5, -3), p=1)], 0),
    "shift, scale, rotate": ([shift_scale_rotate(*twice(0.1, -0.2, 20))], 1),
    "brightness": ([jitter("brightness", 1.3)], 1),
    "contrast": ([jitter("contrast", 0.6)], 1),
    "saturation": ([jitter("saturation", 1.7)], 1),
    "hue": ([jitter("hue", -0.21)], 1),
    "brightness and contrast": ([A.RandomBrightnessContrast(*twice(-0.1337, 0.3117), p=1)], 0),
    "hsv": ([A.HueSaturationValue(*twice(-13.4, 25.7, -18.6), p=1)], 1),
    "gamma": ([A.RandomGamma((140, 140), p=1)], 1),
    "gray": ([A.ToGray(p=1)], 1),
    "one channel": ([A.ToGray(1, p=1)], 1),
    "box blur": ([A.Blur((5, 5), p=1)], 1),
    "blur": ([A.GaussianBlur(0, (1.7, 1.7), p=1)], 1),
    "narrow blur": ([A.GaussianBlur((3, 3), (2, 2), p=1)], 1),
    "solarize": ([A.Solarize((0.4, 0.4), p=1)], 0),
    "posterize": ([A.Posterize(3, p=1)], 0),
    "equalize": ([A.Equalize(p=1)], 0),
    "invert": ([A.InvertImg(p=1)], 0),
    "hole": ([A.CoarseDropout((1, 1), *twice(41, 56), fill=FILL, fill_mask=9, p=1)], 0),
    "hole in the image": ([A.CoarseDropout((1, 1), *twice(41, 56), p=1)], 0),
    "nested": ([A.Sequential([A.OneOf([A.InvertImg(p=0.1)], p=1), A.Transpose(0)], p=1)], 0),
}  # fmt: skip


@pytest.mark.parametrize("name", FIXED)
def test_values(pack, name):
    steps, levels = FIXED[name]
    pipeline = A.Compose([*steps, A.ToTensorV2()])
    (ours,), theirs = samples_of(pack, pipeline), pipeline(image=PHOTO, mask=MASK)
    assert ours["image"].dtype == np.uint8
    assert_within(ours["image"], theirs["image"].permute(1, 2, 0).numpy(), levels)
    np.testing.assert_array_equal(ours["mask"], theirs["mask"])


@pytest.mark.parametrize("name", ["hsv", "equalize", "hue", "saturation", "one channel"])
@pytest.mark.filterwarnings("ignore:HueSaturationValue")
def test_gray_pictures(tmp_path, name):
    (steps, levels), gray = FIXED[name], PHOTO[..., :1].copy()
    pipeline = A.Compose([*steps, A.ToTensorV2()])
    (ours,) = batch_of(written(tmp_path, [gray]), pipeline)["image"]
    assert_within(ours.numpy(), pipeline(image=gray)["image"].numpy(), levels)


@pytest.mark.parametrize("options", [{"device": "staged"}, {"resident": True}])
def test_the_other_back_ends(pack, options):
    names = (
        "shrink and enlarge",
        "mirrored border",
        "rotate",
        "hsv",
        "equalize",
        "brightness and contrast",
    )
    holes = A.CoarseDropout(fill=FILL, fill_mask=9, p=1)
    for steps in [*(FIXED[name][0] for name in names), [holes]]:
        pipeline = A.Compose([*steps, A.ToTensorV2()])
        assert_same_batch(batch_of(pack, pipeline, **options), batch_of(pack, pipeline), 1)


@pytest.mark.parametrize(
    "steps",
    [
        [A.Normalize()],
        [A.Normalize(0.5, 0.25, 200)],
        [A.ToFloat()],
        [A.ToFloat(100), A.ToFloat()],
        [A.ToFloat(), A.InvertImg(p=1), A.Normalize(max_pixel_value=1)],
        [A.ToGray(1, p=1), A.Normalize((0.5,), (0.5,))],
    ],
)
def test_scales(tmp_path, steps):
    pipeline, gray = A.Compose([*steps, A.ToTensorV2()]), PHOTO[..., :1].repeat(3, 2)
    (ours,) = batch_of(written(tmp_path, [gray]), pipeline)["image"]
    np.testing.assert_allclose(ours, pipeline(image=gray)["image"], atol=1e-5)


Y, X = np.mgrid[:20, :24]
RAMPS = np.stack([10 * X + 9, 12 * Y + 9, 200 - 4 * X - 3 * Y], -1).astype(np.uint8)
# The steps, and the levels by which rounding may move a pixel.
RANDOM = {
    "flips": ([A.HorizontalFlip(0.3), A.VerticalFlip()], 0),
    "turns": ([A.RandomRotate90(0.7), A.Transpose(0.2)], 0),
    "symmetry": ([A.D4()], 0),
    "square symmetry": ([A.SquareSymmetry(0.5)], 0),
    "crop": ([A.RandomCrop(9, 11)], 0),
    "resized crop": ([A.RandomResizedCrop((9, 11), (0.2, 1))], 1),
    "sizes": ([A.SmallestMaxSize([10, 15, 30], p=0.8)], 1),
    "pad": ([A.PadIfNeeded(26, 31, position="random")], 0),
    "rotate": ([A.Rotate((-20, 70))], 1),
    "affine": ([A.Affine((0.6, 1.5), (-0.1, 0.3), None, (-9, 30), (-20, 10), p=1)], 1),
    "balanced": ([A.Affine((0.8, 3), None, (-1, 4), keep_ratio=True, balanced_scale=True, p=1)], 1),
    "shift, scale, rotate": ([shift_scale_rotate(0.2, 0.3, 20)], 1),
    "jitter": ([A.ColorJitter(0.5, 0.5, 0.5, 0.2, p=0.8)], 2),
    "brightness and contrast": ([A.RandomBrightnessContrast(0.1, 0.5)], 0),
    "hsv": ([A.HueSaturationValue(10, 60, 20, p=1)], 1),
    "gamma": ([A.RandomGamma((50, 200))], 1),
    "blurs": ([A.Blur((3, 9)), A.GaussianBlur(), A.GaussianBlur((3, 9), (1, 4))], 1),
    "noise": ([A.GaussNoise((0.01, 0.2), (-0.1, 0.2), p=0.8)], 1),
    "levels": ([A.Solarize((0.1, 0.9)), A.Posterize((2, 5)), A.ToGray(p=0.2)], 1),
    "holes": ([A.CoarseDropout((1, 4), (0.1, 0.6), (0.2, 0.3), p=1)], 0),
    "holes in pixels": ([A.CoarseDropout((2, 3), (2, 30), (3, 4), p=1)], 0),
    "one of": ([A.OneOf([A.InvertImg(p=0.1), A.Sequential([A.VerticalFlip()], p=0.4)], p=0.8)], 0),
    "one or other": ([A.Compose([A.OneOrOther(A.InvertImg(), A.VerticalFlip(), p=0.2)], p=0.7)], 0),
}  # fmt: skip


def figures(image):
    """Of a (C, H, W) picture: some pixels, each channel's mean and spread, and its size."""
    image = image.numpy().astype(float)
    pixels = image[:, 0, 0], image[:, -1, 2], image[:, 5, 6]
    return np.concatenate([*pixels, image.mean((1, 2)), image.std((1, 2)), image.shape[1:]])


@pytest.mark.parametrize("name", RANDOM)
def test_distributions(tmp_path, name):
    steps, levels = RANDOM[name]
    pipeline = A.Compose([*steps, A.ToTensorV2()])
    pipeline.set_random_state(np.random.default_rng(0), random.Random(0))  # one for all its steps
    ours = np.array([*map(figures, rows_of(written(tmp_path, [RAMPS]), pipeline, COUNT)["image"])])
    theirs = np.array([figures(pipeline(image=RAMPS)["image"]) for _ in range(COUNT)])
    blur = np.random.default_rng(0).normal(0, 3 * levels, (2, *ours.shape))
    for one, other in zip((ours + blur[0]).T, (theirs + blur[1]).T, strict=True):
        assert_distributed_alike(one.round(6), other.round(6))


@pytest.mark.parametrize("name", ["flips", "transpose", "padded centre", "shrink", "affine"])
def test_boxes(tmp_path, name):
    sample = {key: scene(0, 41, 56)[key] for key in ("image", "boxes", "labels")}
    pipeline = A.Compose(FIXED[name][0], A.BboxParams("pascal_voc", ["labels"]))
    (ours,) = samples_of(written(tmp_path, [sample]), pipeline)
    theirs = pipeline(image=sample["image"], bboxes=sample["boxes"], labels=sample["labels"])
    np.testing.assert_allclose(ours["boxes"], theirs["bboxes"], atol=1e-3)
    np.testing.assert_array_equal(ours["labels"], theirs["labels"])


REFUSED = [
    (A.MedianBlur(), "no equal"),
    (A.MotionBlur(), "no equal"),
    (A.SomeOf([A.InvertImg()]), "no equal"),
    (A.Resize(9, 9, cv2.INTER_CUBIC), "INTER_LINEAR"),
    (A.Resize(9, 9, mask_interpolation=cv2.INTER_LINEAR), "mask_interpolation"),
    (A.Resize(9, 9, area_for_downscale="image"), "area_for_downscale"),
    (A.Crop(pad_if_needed=True), "pad_if_needed"),
    (A.Rotate(border_mode=cv2.BORDER_WRAP), "BORDER_WRAP"),
    (A.Rotate(**REFLECT), "repeat instances"),
    (A.Rotate(crop_border=True), "crop_border"),
    (A.Rotate(rotate_method="ellipse"), "rotate_method"),
    (A.Affine(fit_output=True), "fit_output"),
    (A.HorizontalFlip(), "left and right points"),
    (A.RandomBrightnessContrast(brightness_by_max=False), "brightness_by_max"),
    (A.ToGray(method="max"), "method"),
    (A.GaussNoise(per_channel=False), "per_channel"),
    (A.Posterize([(3, 3)] * 3), "num_bits"),
    (A.Equalize(mode="pil"), "mode"),
    (A.CoarseDropout(fill="random"), "numbers as fill"),
    (A.CoarseDropout(), "instances in its holes"),
    (A.Normalize(normalization="image"), "normalization"),
    (A.Normalize(p=0.5), "to chance"),
    (A.Compose([A.Resize(9, 9)], A.BboxParams("yolo")), "pascal_voc"),
    (A.Compose([A.Resize(9, 9)], A.BboxParams("pascal_voc", min_area=4)), "CleanInstances"),
]


def test_what_has_no_equal_is_refused_by_name(tmp_path):
    sides = {"keypoints": {"kind": "keypoints", "flip_pairs": [[0, 1]]}}
    pack = written(tmp_path, [scene(0, 41, 56)], sides)
    for step, problem in REFUSED:
        with pytest.raises(Unconvertible, match=problem) as raised:
            reader.Dataset(pack, augment=step)
        assert raised.value.step == type(step).__name__
    with pytest.raises(Unconvertible, match="Solarize takes floats from 0 to 1"):
        reader.Dataset(pack, augment=A.Compose([A.Normalize(), A.Solarize()]))
    with pytest.raises(Unconvertible, match="8-bit"):
        reader.Dataset(written(tmp_path, [PHOTO.astype(np.uint16)]), augment=A.Solarize())


def test_a_crop_beyond_the_picture_raises(pack):
    for step in (A.Crop(40, 0, 60, 9), A.CenterCrop(42, 9)):
        with pytest.raises(reader.PackError, match="crop does not fit a 41x56 picture"):
            batch_of(pack, step)
