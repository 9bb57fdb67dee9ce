"""A list of steps means what it would mean step by step."""

import numpy as np
import pytest
import torch
from augmenting import (
    assert_share,
    assert_within,
    batch_of,
    box_around,
    closest,
    images_of,
    photo,
    resized,
    rotated,
    samples_of,
    written,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps
from support import MEAN, STD, noise

import reader
from reader.format import codecs

PHOTO = photo()
RED, BLUE = (255, 0, 0), (0, 0, 255)
FLIP = reader.RandomFlip(1)
SOLARIZE = reader.RandomSolarize(100, 1)


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    return written(tmp_path_factory.mktemp("photos"), [photo(seed=i) for i in range(5)])


def turn(degrees, fill=0):
    return reader.RandomRotation((degrees, degrees), fill=fill)


def solarized(pixels):
    return np.where(pixels < 100, pixels, 255 - pixels)


def contrasted(pixels):
    return np.asarray(ImageEnhance.Contrast(Image.fromarray(pixels)).enhance(0.5))


def bordered(pixels, width, fill):
    return np.asarray(ImageOps.expand(Image.fromarray(pixels), width, fill))


def centre(pixels, height, width):
    """With a red border where the picture is smaller."""
    lacking = np.maximum(np.subtract((height, width), pixels.shape[:2]), 0).tolist()
    before, after = [n // 2 for n in lacking[::-1]], [n - n // 2 for n in lacking[::-1]]
    pixels = bordered(pixels, (*before, *after), RED)
    top, left = round((pixels.shape[0] - height) / 2), round((pixels.shape[1] - width) / 2)
    return pixels[top : top + height, left : left + width]


LESS_CONTRAST = reader.ColorJitter(contrast=(0.5, 0.5))
CROP, CROPPED = reader.CenterCrop((20, 30)), PHOTO[10:30, 13:43]
LISTS = {
    "crop, turn": ([CROP, turn(30, RED)], rotated(CROPPED, 30, RED), 1),
    "turn, crop": ([turn(30, RED), CROP], rotated(PHOTO, 30, RED)[10:30, 13:43], 1),
    "flip, turn": ([FLIP, turn(30)], rotated(PHOTO[:, ::-1], 30), 1),
    "turn, flip": ([turn(30), FLIP], rotated(PHOTO, 30)[:, ::-1], 1),
    "turn, border": (
        [turn(30, RED), reader.RandomCrop((46, 62), padding=3, fill=BLUE)],
        bordered(rotated(PHOTO, 30, RED), 3, BLUE),
        1,
    ),
    "contrast, crop": ([LESS_CONTRAST, CROP], contrasted(PHOTO)[10:30, 13:43], 1),
    "crop, contrast": ([CROP, LESS_CONTRAST], contrasted(CROPPED), 1),
    "colour, turn": ([SOLARIZE, turn(30, RED)], rotated(solarized(PHOTO), 30, RED), 1),
    "turn, colour": ([turn(30, RED), LESS_CONTRAST], contrasted(rotated(PHOTO, 30, RED)), 2),
    "resize, crop": ([reader.Resize(30), CROP], resized(PHOTO, 30, 42)[5:25, 6:36], 1),
    "crop, resize": ([CROP, reader.Resize(34)], resized(CROPPED, 34, 51), 1),
    "shrink, turn": ([reader.Resize(15), turn(30)], rotated(resized(PHOTO, 15, 21), 30), 2),
    "turn, shrink": ([turn(30), reader.Resize(15)], resized(rotated(PHOTO, 30), 15, 21), 2),
    "border, shrink": (
        [reader.RandomCrop((46, 62), padding=3, fill=BLUE), reader.Resize((20, 25))],
        resized(bordered(PHOTO, 3, BLUE), 20, 25),
        1,
    ),
    "shrink, enlarge": (
        [reader.Resize(10), reader.Resize(40)],
        resized(resized(PHOTO, 10, 14), 40, 56),
        2,
    ),
}


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize("name", LISTS)
def test_two_steps(pack, name, resident):
    steps, expected, levels = LISTS[name]
    assert_within(images_of(pack, steps, [0], resident=resident)[0], expected, levels)


def test_two_turns_keep_both_fills(tmp_path):
    gray = np.full((40, 56, 3), 90, np.uint8)
    (image,) = images_of(written(tmp_path, [gray]), [turn(30, RED), turn(10, BLUE)])
    expected = rotated(rotated(gray, 30, RED), 10, BLUE)
    for colour in (RED, BLUE, (90, 90, 90)):
        sure = (expected == colour).all(axis=-1)
        assert sure.sum() > 50
        assert (image[sure] == colour).all()


def test_a_shrink_before_a_turn_is_antialiased(tmp_path):
    board = (np.indices((120, 120)).sum(axis=0) % 2 * 255).astype(np.uint8)
    for shrink in (reader.Resize(23), reader.RandomResizedCrop(23, (0.5, 1))):
        (image,) = images_of(written(tmp_path, [board]), [shrink, turn(20, 128)])
        assert np.abs(image - 127.5).max() < 4


def test_quarter_turns_are_exact(tmp_path):
    values = np.random.default_rng(0).normal(size=(9, 14, 1)).astype(np.float32)
    pack = written(tmp_path, [{"image": values, "mask": (mask := noise(9, 14))}])
    turns = []
    for sample in samples_of(pack, [reader.RandomRot90()], [0] * 400):
        (k,) = [k for k in range(4) if np.array_equal(sample["image"], np.rot90(values, k))]
        assert np.array_equal(sample["mask"], np.rot90(mask, k))
        turns.append(k)
    for k in range(4):
        assert_share(np.equal(turns, k), 1 / 4)


def _centre_step(size):
    return reader.CenterCrop(size, pad_if_needed=True, fill=RED), lambda x: centre(x, *size)


EXACT_STEPS = st.one_of(
    st.sampled_from([
        (FLIP, lambda x: x[:, ::-1]),
        (reader.RandomVerticalFlip(1), lambda x: x[::-1]),
        (turn(180), lambda x: x[::-1, ::-1]),
        (SOLARIZE, solarized),
        (reader.ColorJitter((2, 2)), lambda x: np.minimum(x * 2.0, 255).astype(np.uint8)),
    ]),
    st.tuples(st.integers(1, 60), st.integers(1, 60)).map(_centre_step),
)  # fmt: skip


@settings(max_examples=100)
@given(st.lists(st.tuples(EXACT_STEPS, st.booleans()), max_size=5))
def test_each_sample_takes_its_own_steps_in_order(pack, steps):
    possible = [PHOTO]
    for (_, plain), optional in steps:
        possible = [plain(x) for x in possible] + possible * optional
    augment = [reader.RandomApply([step]) if optional else step for (step, _), optional in steps]
    for image in images_of(pack, augment, [0] * 8):
        assert any(np.array_equal(image, x) for x in possible)


FIRST = [
    [reader.RandomErasing(1, value=(9, 200, 30))],
    [reader.RandomErasing(1, value="random")],
    [reader.GaussianNoise()],
    [reader.GaussianBlur(5)],
    [reader.CutMix()],
    [reader.MixUp()],
    [reader.Mosaic((20, 28))],
    [reader.Mosaic((20, 28), 0.5), reader.RandomApply([reader.MixUp()])],
    [reader.RandomApply([reader.RandomErasing(1)]), reader.Mosaic((20, 28))],
    [reader.TrivialAugmentWide()],
]


@pytest.mark.parametrize("first", FIRST, ids=str)
def test_later_steps_work_on_the_result_of_earlier_ones(pack, first):
    """A step's draws follow from its place in the list, so `first` draws the same each time."""
    before = images_of(pack, first)
    for step, plain, levels in [
        (FLIP, lambda x: x[:, ::-1], 0),
        (CROP, lambda x: x[10:30, 13:43], 0),
        (SOLARIZE, solarized, 0),
        (LESS_CONTRAST, contrasted, 2),
        (reader.Resize(20), lambda x: resized(x, 20, 28), 2),
    ]:
        for image, earlier in zip(images_of(pack, [*first, step]), before, strict=True):
            assert_within(image, plain(earlier), levels)


def test_a_mix_takes_its_partner_after_the_partners_own_steps(pack):
    first = [reader.RandomResizedCrop(24), reader.ColorJitter(0.5, 0.5), reader.RandomFlip()]
    before = images_of(pack, first)
    for i, image in enumerate(images_of(pack, [*first, reader.CutMix()])):
        theirs = (image != before[i]).any(axis=-1)
        assert np.array_equal(image[theirs], before[i - 1][theirs])


def test_a_mosaic_lays_four_samples_around_one_point(tmp_path):
    pictures = [photo(20 + 3 * i, 40 - 2 * i, i) for i in range(6)]
    pack = written(
        tmp_path,
        [{"image": x, "mask": np.full(x.shape[:2], i, np.uint8)} for i, x in enumerate(pictures)],
    )
    for i, sample in enumerate(samples_of(pack, [reader.Mosaic((24, 30))])):
        *_, x, y = box_around(sample["mask"] == i)
        assert (15 <= x <= 45, 12 <= y <= 36) == (True, True)
        shown = sample["mask"][y - 1 : y + 1, x - 1 : x + 1]
        assert len(set(shown.ravel())) == 4
        canvas = Image.new("RGB", (60, 48), (114,) * 3)
        for (lower, right), number in np.ndenumerate(shown):
            tile = Image.fromarray(pictures[number])
            canvas.paste(tile, (x - tile.width * (1 - right), y - tile.height * (1 - lower)))
        assert_within(sample["image"], canvas, 0)
        assert (sample["image"][sample["mask"] == 255] == 114).all()


def test_a_choice_is_made_for_each_sample(pack):
    choices = {"flip": PHOTO[:, ::-1], "solarize": solarized(PHOTO), "turn": rotated(PHOTO, 30)}
    images = images_of(pack, [reader.RandomChoice([FLIP, SOLARIZE, turn(30)])], [0] * 30)
    taken = [closest(image, choices) for image in images]
    assert set(taken) == set(choices)
    for image, name in zip(images, taken, strict=True):
        assert_within(image, choices[name], name == "turn")


def test_fields_share_a_draw_unless_one_is_named(tmp_path):
    pack = written(tmp_path, [{"low": PHOTO, "full": PHOTO, "mask": PHOTO[..., 0]}])
    for make in (
        lambda **keys: reader.ColorJitter(0.5, 0.5, 0.5, 0.2, **keys),
        lambda **keys: reader.RandomGrayscale(1, **keys),
        lambda **keys: reader.RandomSolarize(99, 1, **keys),
        lambda **keys: reader.GaussianBlur(5, (1, 2), **keys),
        lambda **keys: reader.RandomErasing(1, **keys),
        reader.GaussianNoise,
        reader.RandomGamma,
    ):
        (both,), (one,) = (samples_of(pack, [make(fields=f)]) for f in (None, ["low"]))
        assert not np.array_equal(both["low"], PHOTO)
        assert np.array_equal(both["low"], both["full"])
        assert np.array_equal(one["low"], both["low"])
        assert np.array_equal(one["full"], PHOTO)
        assert np.array_equal(both["mask"], PHOTO[..., 0])


def test_views_have_their_own_draws_and_share_the_rest(pack):
    crop = [reader.RandomCrop(9)]
    batch = batch_of(pack, [reader.Views(a=crop, b=crop)], [0] * 20)
    assert list(batch) == ["a", "b"]
    assert (batch["a"] != batch["b"]).flatten(1).any(1).sum() >= 19
    views = reader.Views(a=[], b=[FLIP], c=[])
    steps = [*crop, views, reader.GaussianBlur(3), reader.RandomSolarize(100, 1, fields=["c"])]
    for sample in samples_of(pack, steps):
        assert np.array_equal(sample["a"][:, ::-1], sample["b"])
        assert np.array_equal(solarized(sample["a"]), sample["c"])


@pytest.mark.parametrize("device", [None, "staged"])
def test_views_are_decoded_once(tmp_path, monkeypatch, device):
    pack = written(tmp_path, [photo(160, 160)] * 3, storage="jpeg", normalize="imagenet")
    calls, decode = [], codecs.decode_top
    monkeypatch.setattr(codecs, "decode_top", lambda *given: calls.append(1) or decode(*given))
    views = reader.Views(small=[reader.Resize(20)], part=[reader.CenterCrop(40)])
    sample, *_ = samples_of(pack, [views], device=device)
    assert len(calls) == 3
    whole = pack[0]["image"]
    assert_within((sample["part"] * STD + MEAN) * 255, whole[60:100, 60:100], 0.01)
    assert_within((sample["small"] * STD + MEAN) * 255, resized(whole, 20, 20), 1.01)


def test_augmented_keeps_the_samples_and_the_original(pack):
    dataset = reader.Dataset(pack, augment=[CROP])
    _, part = reader.split(dataset, [2, 3])
    flipped = part.augmented([FLIP])
    assert flipped.indices.tolist() == part.indices.tolist()
    for at, row in enumerate(part.indices):
        plain = torch.tensor(photo(seed=row)).permute(2, 0, 1)
        assert torch.equal(flipped[at]["image"], plain.flip(2))
        assert torch.equal(part[at]["image"], plain[:, 10:30, 13:43])
        assert torch.equal(dataset.augmented(None)[row]["image"], plain)
    with pytest.raises(reader.PackError, match="CleanInstances"):
        part.augmented([reader.CleanInstances()])
