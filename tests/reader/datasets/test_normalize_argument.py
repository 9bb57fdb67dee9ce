"""`Dataset(normalize=form)` gives what the formula gives, whatever the pack was built with."""

import pickle

import numpy as np
import pytest
import torch
from augmenting import batch_of, photo, written
from PIL import Image
from support import MEAN, STD

import packer
import reader

PHOTOS = [photo(seed=seed) for seed in range(4)]
PIXELS = np.stack(PHOTOS).astype(np.float64)
HALF = {"mean": 0.5, "std": 0.5}
FORMS = {
    "imagenet": ("imagenet", lambda x: (x / 255 - MEAN) / STD),
    "unit": ("unit", lambda x: x / 255),
    "half": (HALF, lambda x: x / 127.5 - 1),
    "arrays": ({"mean": MEAN, "std": torch.tensor(STD)}, lambda x: (x / 255 - MEAN) / STD),
    "window": ({"window": (50, 150)}, lambda x: ((x - 50) / 100).clip(0, 1)),
    "log1p": ("log1p", np.log1p),
}
BUILDS = {
    "none": {},
    "imagenet": {"normalize": "imagenet"},
    "minmax": {"normalize": "minmax"},
    "floats": {"normalize": "imagenet", "storage": "float32"},
    "float logs": {"normalize": "log1p", "storage": "float32"},
    "float minmax": {"normalize": "minmax", "storage": "float32"},
}
every_build = pytest.mark.parametrize("build", BUILDS)


@pytest.fixture(scope="module")
def packs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packs")
    samples = [{"image": one, "label": n // 2, "series": "a"} for n, one in enumerate(PHOTOS)]
    return {name: written(folder, samples, **keys) for name, keys in BUILDS.items()}


def assert_pictures(got, expected):
    assert got.dtype == torch.float32
    np.testing.assert_allclose(got.movedim(-3, -1), expected, atol=1e-4)


@every_build
@pytest.mark.parametrize("form", FORMS)
def test_each_form_on_each_pack(packs, build, form):
    given, formula = FORMS[form]
    assert_pictures(batch_of(packs[build], None, normalize=given)["image"], formula(PIXELS))
    dataset = pickle.loads(pickle.dumps(reader.Dataset(packs[build], normalize=given)))
    flipped = dataset.augmented(reader.RandomFlip(1))[1]["image"]
    assert_pictures(flipped, formula(PIXELS[1, :, ::-1]))
    shown = PIXELS[1].clip(50, 150) if form == "window" else PIXELS[1]
    np.testing.assert_allclose(dataset.denormalize(dataset[1]["image"]).movedim(0, -1), shown, 1e-4)
    raw = reader.Dataset(packs[build], normalize=False, transform=reader.Normalize(dataset))
    assert_pictures(raw[1]["image"], formula(PIXELS[1]))


@pytest.mark.parametrize("build", ["none", "floats"])
@pytest.mark.parametrize("options", [{}, {"device": "staged"}, {"resident": True}])
def test_erasing_writes_its_value_on_every_back_end(packs, build, options):
    erasing = reader.RandomErasing(1, value=3)
    images = batch_of(packs[build], erasing, normalize=HALF, **options)["image"]
    erased = (images - 3).abs() < 1e-4
    assert erased.flatten(1).any(dim=1).all()
    assert_pictures(images, np.where(erased.movedim(1, -1), 3, PIXELS / 127.5 - 1))


@every_build
def test_derived_datasets(packs, build):
    dataset, expected = reader.Dataset(packs[build], normalize=HALF), PIXELS / 127.5 - 1
    triplet = reader.TripletDataset(dataset)[0]
    assert_pictures(triplet["negative"], expected[triplet["negative_index"]])
    assert_pictures(reader.ClipDataset(dataset, 2)[1]["image"], expected[1:3])
    pair = reader.SuperResolutionDataset(dataset, 2, None)[2]
    assert_pictures(pair["hr"], expected[2])
    small = Image.fromarray(PHOTOS[2]).resize((28, 20), Image.BICUBIC)
    assert_pictures(pair["lr"], np.asarray(small) / 127.5 - 1)


@pytest.mark.parametrize(
    "builds", [("none", "imagenet"), ("floats", "floats"), ("minmax", "float logs")]
)
@pytest.mark.parametrize("forms", [("half", "half"), ("half", "imagenet"), ("unit", "window")])
def test_the_parts_of_a_mixture_keep_their_own(packs, builds, forms):
    parts = [
        reader.Dataset(packs[build], ["image"], normalize=FORMS[form][0])
        for build, form in zip(builds, forms, strict=True)
    ]
    mixture = reader.Mixture(parts)
    (batch,) = reader.Loader(mixture, 8, threads=0)
    assert_pictures(batch["image"], np.concatenate([FORMS[form][1](PIXELS) for form in forms]))
    restored = mixture.denormalize(batch["image"], sample=batch)
    np.testing.assert_allclose(restored[:4].movedim(1, -1), PIXELS, atol=1e-3)


def test_one_form_lets_steps_mix_packs_that_were_normalized_differently(packs):
    parts = [
        reader.Dataset(packs[build], ["image"], reader.MixUp(), normalize=HALF)
        for build in ("none", "minmax")
    ]
    (batch,) = reader.Loader(reader.Mixture(parts), 8, threads=0)
    assert batch["image"].mean() == pytest.approx(PIXELS.mean() / 127.5 - 1, abs=0.02)


@every_build
def test_a_written_pack_gives_the_same_values(packs, build, tmp_path):
    packer.write(reader.Dataset(packs[build], normalize=HALF), tmp_path / "new")
    assert_pictures(reader.Dataset(tmp_path / "new")[3]["image"], PIXELS[3] / 127.5 - 1)


def test_one_gray_channel(packs, tmp_path):
    pack = packs["imagenet"]
    gray = reader.Dataset(pack, augment=reader.Grayscale(), normalize=HALF | {"std": [0.5] * 3})
    raw, image = (
        reader.Dataset(pack, None, reader.Grayscale(), normalize=False)[0],
        gray[0]["image"],
    )
    torch.testing.assert_close(gray.denormalize(image), raw["image"].float())
    torch.testing.assert_close(reader.Normalize(gray)(raw)["image"], image)
    packer.preview(gray, tmp_path / "gray.png")
    packer.write(gray, tmp_path / "new")
    torch.testing.assert_close(reader.Dataset(tmp_path / "new")[0]["image"], image)
    with pytest.raises(reader.PackError, match="keeps the pack's channels"):
        reader.SuperResolutionDataset(gray, 2, 8)
    with pytest.raises(reader.PackError, match=r"1 channel\(s\) in part 0"):
        reader.Mixture([gray, reader.Dataset(pack)])


def test_a_preview_shows_the_source(packs, tmp_path):
    packer.preview(reader.Dataset(packs["none"]), tmp_path / "plain.png")
    packer.preview(reader.Dataset(packs["imagenet"], normalize=HALF), tmp_path / "half.png")
    plain, half = (np.asarray(Image.open(tmp_path / f"{n}.png"), int) for n in ("plain", "half"))
    assert np.abs(plain - half).max() <= 1


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("minmax", "go in the recipe"),
        ("dataset", "go in the recipe"),
        ("imagnet", '"imagenet"'),
        (None, "normalize is True, False"),
        ({"mean": 0.5}, "mean and std go together"),
        ({"mean": 0.5, "std": 0}, "std"),
        ({"mean": [0.5, 0.5], "std": 1}, "2 means"),
        ({"mean": 128, "std": 64}, "divide mean and std by 255"),
    ],
)
def test_refused_forms(packs, form, words):
    with pytest.raises((TypeError, ValueError), match=words):
        reader.Dataset(packs["none"], normalize=form)


def test_forms_that_do_not_suit_the_values(packs, tmp_path):
    scans = written(tmp_path, [PHOTOS[0].astype(np.int16) - 100])
    for form, words in ("unit", "8 and 16-bit"), ("imagenet", "up to 1"), ("log1p", "no log1p"):
        with pytest.raises(ValueError, match=words):
            reader.Dataset(scans, normalize=form)
    with pytest.raises(reader.PackError, match="log1p in both"):
        reader.Dataset(packs["float logs"], augment=reader.RandomErasing(), normalize=HALF)[0]
