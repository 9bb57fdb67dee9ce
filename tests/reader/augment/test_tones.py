"""The steps of `tones.py` against torchvision's v2, on each back end."""

import numpy as np
import pytest
import torch
from augmenting import (
    assert_distributed_alike,
    assert_same_batch,
    assert_share,
    assert_within,
    batch_of,
    images_of,
    photo,
    rows_of,
    written,
)
from PIL import Image, ImageOps
from torchvision.transforms import v2

import reader
from reader.augment.colours import ColourStep
from reader.kernels import colours

PHOTO = photo()
TENSOR = torch.tensor(PHOTO).permute(2, 0, 1)
BACK_ENDS = {"host": {}, "device": {"device": "staged"}, "resident": {"resident": True}}
HALVES = {"mean": [0.5] * 3, "std": [0.25] * 3}
FIXED = [
    ("RandomInvert", (1,), 0),
    ("RandomPosterize", (3, 1), 0),
    ("RandomPosterize", (0, 1), 0),
    ("RandomAutocontrast", (1,), 1),
    ("RandomEqualize", (1,), 0),
    ("RandomAdjustSharpness", (2.5, 1), 1),
    ("RandomAdjustSharpness", (0, 1), 1),
    ("Grayscale", (3,), 1),
]


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    return written(tmp_path_factory.mktemp("photo"), [PHOTO], normalize=HALVES)


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize(("name", "arguments", "levels"), FIXED)
def test_values(pack, name, arguments, levels, back_end):
    step = getattr(reader, name)(*arguments)
    (got,) = batch_of(pack, [step], normalize=False, **BACK_ENDS[back_end])["image"]
    assert_within(got.numpy(), getattr(v2, name)(*arguments)(TENSOR).numpy(), levels)


@pytest.mark.parametrize(
    ("name", "arguments"), [(name, given[:-1]) for name, given, _ in FIXED[:2] + FIXED[3:6]]
)
def test_each_happens_by_its_chance(pack, name, arguments):
    images = rows_of(pack, [getattr(reader, name)(*arguments, p=0.3)], 500, normalize=False)[
        "image"
    ]
    assert_share((images != TENSOR).flatten(1).any(1).numpy(), 0.3)


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_adding_to_the_dark_half(pack, back_end):
    class Add(ColourStep):
        def _draw(self):
            return self._recolouring(colours.solarize_add, 1, 140, 140)

    table = [min(level + 140, 255) if level < 128 else level for level in range(256)]
    (got,) = images_of(pack, [Add()], normalize=False, **BACK_ENDS[back_end])
    assert_within(got, np.take(table, PHOTO), 0)


def test_steps_that_measure_can_follow_one_another(pack):
    ours, theirs = (
        [m.RandomEqualize(1), m.RandomSolarize(90, 1), m.RandomEqualize(1), m.RandomAutocontrast(1)]
        for m in (reader, v2)
    )
    (got,) = batch_of(pack, ours, normalize=False)["image"]
    assert_within(got.numpy(), v2.Compose(theirs)(TENSOR).numpy(), 1)


def test_sixteen_bits_are_inverted_from_their_own_white(tmp_path):
    deep = PHOTO.astype(np.uint16) * 200
    (got,) = images_of(written(tmp_path, [deep]), [reader.RandomInvert(1)], normalize=False)
    assert_within(got, 65535 - deep, 0)
    with pytest.raises(reader.PackError, match="value for white"):
        reader.Dataset(written(tmp_path, [deep.astype(np.int16)]), augment=[reader.RandomInvert()])


@pytest.mark.parametrize("options", [*BACK_ENDS.values(), {"channels_last": True}, {"pad": 32}])
def test_one_gray_channel(pack, options):
    gray = np.asarray(ImageOps.mirror(Image.fromarray(PHOTO).convert("L")))
    steps = [reader.Grayscale(), reader.RandomHorizontalFlip(1)]
    plain = batch_of(pack, steps, [0, 0], normalize=False, **options)["image"]
    assert (plain.shape[:2], plain.dtype) == ((2, 1), torch.uint8)
    assert_within(plain[1, 0, :40, :56].numpy(), gray, 1)
    scaled = batch_of(pack, steps, [0, 0], **options)["image"]
    torch.testing.assert_close(scaled[..., :40, :56], (plain[..., :40, :56] / 255 - 0.5) / 0.25)


def test_one_gray_channel_in_pictures_of_two_sizes_and_in_one_view(tmp_path):
    pack = written(tmp_path, [PHOTO, PHOTO[:9, :21]], normalize=HALVES)
    views = reader.Views(a=[reader.Grayscale(), reader.RandomVerticalFlip(0)], b=[])
    batch = batch_of(pack, [views], fields=["image"], normalize=False)
    assert [tuple(one.shape) for one in batch["a"]] == [(1, 40, 56), (1, 9, 21)]
    assert_within(batch["a"][1].numpy(), v2.Grayscale()(batch["b"][1]).numpy(), 1)


def test_saturation_leaves_the_noise_of_one_channel_alone(pack):
    steps = [reader.Grayscale(), reader.GaussianNoise()]
    jitter = reader.ColorJitter(brightness=(1, 1 + 1e-9), saturation=(0, 0))
    assert_same_batch(batch_of(pack, [*steps, jitter]), batch_of(pack, steps))


def test_what_one_gray_channel_refuses(tmp_path, pack):
    with pytest.raises(reader.PackError, match="number of channels to chance"):
        reader.Dataset(pack, augment=[reader.RandomApply([reader.Grayscale()])])
    with pytest.raises(reader.PackError, match="has 3 numbers in fill, but 'image' has 1"):
        reader.Dataset(pack, augment=[reader.Grayscale(), reader.RandomRotation(9, fill=(1, 2, 3))])
    with pytest.raises(reader.PackError, match="differs between red"):
        batch_of(written(tmp_path, [PHOTO], normalize="imagenet"), [reader.Grayscale()])
    with pytest.raises(reader.PackError, match="channels: rgb"):
        reader.Dataset(written(tmp_path, [PHOTO[..., 0]]), augment=[reader.Grayscale(3)])
    with pytest.raises(ValueError, match="num_output_channels is 1 or 3"):
        reader.Grayscale(2)


def test_photometric_distortions_have_torchvisions_outcomes(tmp_path):
    """With one amount for each change, the pictures differ only by the orders."""
    torch.manual_seed(0)
    amounts, small = [(1.3, 1.3), (1.8, 1.8), (0.3, 0.3), (0.2, 0.2)], TENSOR[:, :6, :6]
    pack = written(tmp_path, [PHOTO[:6, :6]])
    ours = rows_of(pack, [reader.RandomPhotometricDistort(*amounts, p=1)], 100, normalize=False)
    step = v2.RandomPhotometricDistort(*amounts, p=1)
    theirs = torch.stack([step(small / 255) * 255 for _ in range(150)]).unique(dim=0)
    apart = (ours["image"][:, None] - theirs).abs().flatten(2).amax(2)
    assert len(theirs) == 12
    assert max(apart.amin(0).max(), apart.amin(1).max()) < 0.6


def test_photometric_distortions_have_torchvisions_distribution(tmp_path):
    torch.manual_seed(0)
    pixels = np.array([[[200, 90, 30], [20, 60, 110]]], np.uint8)
    pack, steps = written(tmp_path, [pixels]), [reader.RandomPhotometricDistort(p=0.4)]
    ours = rows_of(pack, steps, 1500, normalize=False)
    step, given = v2.RandomPhotometricDistort(p=0.4), torch.tensor(pixels).permute(2, 0, 1) / 255
    theirs = torch.stack([step(given) * 255 for _ in range(1500)]).round()
    for one, other in zip(ours["image"].flatten(1).T, theirs.flatten(1).T, strict=True):
        assert_distributed_alike(one.numpy(), other.numpy())
    assert_same_batch(rows_of(pack, steps, 1500, normalize=False, resident=True), ours, 1)
