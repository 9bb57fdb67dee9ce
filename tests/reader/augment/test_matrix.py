"""Steps with every storage, kind of picture, and way to read."""

import copy
import pickle

import numpy as np
import pytest
import torch
from augmenting import (
    assert_same_batch,
    assert_within,
    batch_of,
    images_of,
    photo,
    resized,
    samples_of,
    scene,
    written,
)
from support import MEAN, STD
from torch.utils.data import DataLoader

import reader
from reader.augment.step import Augment

ANYWHERE = [
    reader.Resize(20, 30),
    reader.RandomShortestSize([12, 30]),
    reader.ScaleJitter((30, 40)),
    reader.RandomCrop(30, padding=2, pad_if_needed=True, fill=9),
    reader.CenterCrop(11),
    reader.RandomResizedCrop(15),
    reader.RandomAffine(30, (0.1, 0.1), (0.8, 1.2), 10, fill=9),
    reader.RandomRotation(90),
    reader.RandomRot90(),
    reader.RandomFlip(),
    reader.RandomHorizontalFlip(),
    reader.RandomVerticalFlip(),
    reader.Pad(3, padding_mode="reflect"),
    reader.RandomZoomOut(9, (1, 2)),
    reader.RandomPerspective(fill=9),
    reader.ElasticTransform(20, 3, fill=9),
    reader.ColorJitter(0.3, 0.3, 0.3, 0.1),
    reader.RandomPhotometricDistort(),
    reader.GaussianBlur(5),
    reader.GaussianNoise(),
    reader.RandomGamma((1, 1.5)),
    reader.RandomErasing(),
    reader.RandomApply([reader.GaussianBlur(3), reader.RandomErasing()]),
    reader.RandomChoice([reader.MixUp(), reader.CutMix()]),
    reader.Views(a=[reader.RandomCrop(9)], b=[reader.GaussianNoise()]),
    reader.Mosaic(20),
    reader.MixUp(),
    reader.CutMix(),
]
WITH_A_WHITE = [
    reader.RandomSolarize(128),
    reader.RandomInvert(),
    reader.RandomPosterize(4),
    reader.RandomAutocontrast(),
    reader.RandomEqualize(),
    reader.RandomAdjustSharpness(2),
    reader.TrivialAugmentWide(),
    reader.RandAugment(1),
    reader.AutoAugment(),
]
WITH_INSTANCES = [reader.CleanInstances(), reader.CopyPaste(), reader.RandomIoUCrop()]
# How to make a picture from 8-bit RGB, its normalization, and what is allowed in its own units.
PICTURES = {
    "rgb": (lambda x: x, "imagenet", 1),
    "gray": (lambda x: x[..., 0], "unit", 1),
    "16-bit": (lambda x: x * np.uint16(257), "unit", 1),
    "ct window": (lambda x: x[..., 0] * np.int16(8) - 1000, {"window": [-4000, 4000]}, 1),
    "ct minmax": (lambda x: x[..., 0] * np.int16(8) - 1000, "minmax", 1),
    "half": (lambda x: (x / 16).astype(np.float16), "log1p", 0.02),
    "single": (lambda x: x / np.float32(16), "log1p", 1e-3),
}


def steps_for(kind):
    rgb = [reader.RandomGrayscale(0.5), reader.Grayscale(3)]
    rgb *= kind in ("rgb", "16-bit", "half", "single")
    return ANYWHERE + rgb + WITH_A_WHITE * (kind in ("rgb", "gray", "16-bit"))


def images(batch):
    return {name: batch[name] for name in ("image", "a", "b") if name in batch}


@pytest.mark.parametrize("kind", PICTURES)
def test_every_storage_gives_what_raw_gives(tmp_path, kind):
    convert, normalize, level = PICTURES[kind]
    pictures = [convert(photo(24, 32, i)) for i in range(4)]
    raw = written(tmp_path, pictures, normalize=normalize)
    span = max(np.ptp(x.astype(float)) for x in pictures)
    unit = {"rgb": 1 / 57, "gray": 1 / 255, "16-bit": 1 / 65535, "ct window": 1 / 8000}
    level *= unit.get(kind, 1.2 / span if kind == "ct minmax" else 1)
    tolerances = {"zstd": 0, "float32": 1.01 * level, "float16": level + 2e-3}
    for storage, tolerance in tolerances.items():
        pack = written(tmp_path, pictures, normalize=normalize, storage=storage)
        # Half floats lose levels of a 16-bit picture, and these steps have jumps between levels.
        lossy = WITH_A_WHITE if (kind, storage) == ("16-bit", "float16") else []
        for step in (step for step in steps_for(kind) if step not in lossy):
            if normalize == "log1p" and isinstance(step, reader.RandomResizedCrop):
                continue  # as released, it blends the logarithms that float storage holds
            got, expected = (images(batch_of(one, [step])) for one in (pack, raw))
            try:
                assert_same_batch(got, expected, tolerance)
            except AssertionError as error:
                raise AssertionError(f"{storage}, {step}: {error}") from None


@pytest.mark.parametrize("kind", ["rgb", "gray"])
def test_jpeg_gives_what_its_decoded_pixels_give(tmp_path, kind):
    pictures = [PICTURES[kind][0](resized(photo(12, 16, i), 72, 96)) for i in range(4)]
    jpeg = written(tmp_path, pictures, storage="jpeg")
    raw = written(tmp_path, [sample["image"] for sample in jpeg])
    shrinks = reader.Resize, reader.RandomShortestSize, reader.ScaleJitter, reader.RandomResizedCrop
    for step in steps_for(kind):
        levels = 12 * isinstance(step, shrinks)  # the decoder does part of a strong shrink
        for steps in ([step], [step, reader.RandomRotation(20)]):
            assert_same_batch(batch_of(jpeg, steps), batch_of(raw, steps), levels)


@pytest.mark.parametrize("kind", PICTURES)
def test_normalizing_follows_the_steps(tmp_path, kind):
    convert, normalize, level = PICTURES[kind]
    picture = convert(photo(24, 32))
    pack, low, span = (
        written(tmp_path, [picture], normalize=normalize),
        picture.min(),
        np.ptp(picture),
    )
    formula = {
        "rgb": lambda x: (x / 255 - MEAN) / STD,
        "gray": lambda x: x / 255,
        "16-bit": lambda x: x / 65535,
        "ct window": lambda x: (x + 4000) / 8000,
        "ct minmax": lambda x: ((x - low) / span).clip(0, 1),
    }.get(kind, np.log1p)
    for step in steps_for(kind):
        if "Erasing" not in str(step) and "Views" not in str(step):
            (got,), (plain,) = (images_of(pack, [step], normalize=n) for n in (True, False))
            slack = 0 if kind in ("rgb", "gray") else formula(level + 1.0) - formula(1.0)
            assert np.isfinite(got).all(), step
            assert_within(got, formula(plain.astype(float)), slack + 1e-5)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    small = [resized(photo(40, 48, i), 80, 96) for i in range(4)]
    large = [x.repeat(2, 0).repeat(2, 1) for x in small]
    samples = [{"lr": x, "hr": y, "mask": y[..., 0]} for x, y in zip(small, large, strict=True)]
    return written(tmp_path_factory.mktemp("pairs"), samples)


@pytest.mark.parametrize(
    "step",
    [s for s in steps_for("rgb") if not isinstance(s, reader.Views)],
    ids=lambda step: type(step).__name__,
)
def test_pairs_of_unequal_size_stay_aligned(pairs, step):
    """Where a step blends or adds noise, a finer picture differs a little by its nature."""
    steps = [reader.RandomCrop(70), step, reader.RandomFlip()]
    exact = (
        reader.RandomCrop,
        reader.CenterCrop,
        reader.RandomFlip,
        reader.RandomRot90,
        reader.Mosaic,
    )
    exact += reader.RandomErasing, reader.CutMix, reader.MixUp, reader.RandomSolarize
    allowed = 0 if isinstance(step, exact) else 25 if isinstance(step, reader.GaussianNoise) else 8
    fields = ["lr", "hr"] + ["mask"] * ("MixUp" not in str(step))
    for sample in samples_of(pairs, steps, fields=fields):
        (height, width, _), large = sample["lr"].shape, sample["hr"]
        assert large.shape[:2] == sample.get("mask", large).shape[:2] == (2 * height, 2 * width)
        halved = large.reshape(height, 2, width, 2, 3).mean(axis=(1, 3))
        assert np.abs(halved - sample["lr"]).mean() <= allowed


RECIPE = [
    reader.RandomResizedCrop(24),
    reader.RandomFlip(),
    reader.TrivialAugmentWide(),
    reader.RandomApply([reader.GaussianNoise()]),
    reader.RandomErasing(),
]
MIXED = [*RECIPE, reader.RandomChoice([reader.MixUp(), reader.CutMix()])]
DETECTION = [
    reader.Mosaic(32),
    reader.RandomAffine(10, size=32),
    reader.MixUp(),
    reader.CleanInstances(),
]


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    samples = [{"image": photo(30 + i, 44 - i, i), "label": i % 3} for i in range(12)]
    return written(tmp_path_factory.mktemp("classes"), samples, normalize="imagenet")


@pytest.fixture(scope="module")
def datasets(classes, tmp_path_factory):
    scenes = written(
        tmp_path_factory.mktemp("scenes"), [scene(i, 30, 40, i % 4) for i in range(10)]
    )
    plain = reader.Dataset(classes, augment=RECIPE)
    return {
        "plain": plain,
        "mixed": plain.augmented(MIXED),
        "views": plain.augmented(reader.Views(a=RECIPE, b=RECIPE)),
        "detection": reader.Dataset(scenes, ["image", "boxes", "masks", "labels"], DETECTION),
        "triplets": reader.TripletDataset(plain),
        "triplets of views": reader.TripletDataset(plain.augmented(reader.Views(a=RECIPE, b=[]))),
        "mixed triplets": reader.TripletDataset(plain.augmented(MIXED)),
        "superresolution": reader.SuperResolutionDataset(plain, 2, 8),
        "split": reader.split(plain, [10, 2])[0].augmented(MIXED),
    }


@pytest.fixture(
    params=[
        *["plain", "mixed", "views", "detection", "triplets", "triplets of views"],
        *["mixed triplets", "superresolution", "split"],
    ]
)
def dataset(datasets, request):
    return datasets[request.param]


def assert_same_batches(got, expected, tolerance=0):
    for ours, theirs in zip(got, expected, strict=True):
        assert_same_batch(ours, theirs, tolerance)


def test_threads_resuming_and_pickling_change_nothing(dataset):
    expected = list(reader.Loader(dataset, 4, True, threads=0))
    assert_same_batches(reader.Loader(dataset, 4, True, threads=3), expected)
    assert_same_batches(reader.Loader(pickle.loads(pickle.dumps(dataset)), 4, True), expected)
    loader, resumed = reader.Loader(dataset, 4, True), reader.Loader(dataset, 4, True, seed=5)
    next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    assert_same_batches(resumed, expected[1:])


def unchanged(sample):
    return sample


def test_a_transform_sees_the_same_samples(dataset):
    other = copy.copy(dataset)
    inner = other
    if not isinstance(other, reader.Dataset | reader.SuperResolutionDataset):
        inner = other.dataset = copy.copy(other.dataset)
    inner.transform = other.transform = unchanged
    for got, expected in zip(reader.Loader(other, 4), reader.Loader(dataset, 4), strict=True):
        assert_same_batch({name: got[name] for name in expected}, expected, 1e-5)


def form(batch):
    return {name: (type(value), value.dtype, value[0].ndim) for name, value in batch.items()}


def test_a_stock_loader_and_indexing(dataset):
    expected = next(iter(reader.Loader(dataset, 4)))
    passes = []
    for workers in (0, 1, 1):
        torch.manual_seed(0)
        passes.append(list(DataLoader(dataset, 4, num_workers=workers, collate_fn=reader.collate)))
        assert form(passes[-1][0]) == form(expected)
    assert_same_batches(*passes[1:])
    assert form(reader.collate([dataset[0], dataset[1]])) == form(expected)


def test_a_stock_loader_mixes_with_its_own_collation(datasets):
    torch.manual_seed(0)
    labels = next(iter(DataLoader(datasets["plain"].augmented([*RECIPE, reader.MixUp()]), 6)))[
        "label"
    ]
    assert ((labels > 0).sum(dim=1) == 2).all()


@pytest.mark.parametrize("options", [{}, {"resident": True}, {"device": "staged"}], ids=str)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_dtype_and_channels_last(classes, dtype, options):
    expected = batch_of(classes, MIXED, **options)["image"]
    got = batch_of(classes, MIXED, dtype=dtype, channels_last=True, **options)["image"]
    assert got.is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(got, expected.to(dtype), atol=1e-5, rtol=torch.finfo(dtype).eps)


def test_every_step_pickles(tmp_path, shapes):
    public = (getattr(reader, name) for name in reader.__all__)
    kinds = {one for one in public if isinstance(one, type) and issubclass(one, Augment)}
    assert kinds == {type(step) for step in steps_for("rgb") + WITH_INSTANCES}
    photos = written(tmp_path, [photo(seed=i) for i in range(4)])
    for step in steps_for("rgb") + WITH_INSTANCES:
        pack = shapes if step in WITH_INSTANCES else photos
        other = pickle.loads(pickle.dumps(step))
        assert repr(other) == repr(step)
        assert repr(step).startswith(type(step).__name__)
        assert_same_batch(batch_of(pack, [other]), batch_of(pack, [step]))
