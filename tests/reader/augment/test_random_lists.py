"""What holds for any list of steps."""

import cv2
import numpy as np
import pytest
from augmenting import (
    assert_same_batch,
    assert_within,
    batch_of,
    photo,
    resized,
    samples_of,
    scene,
    written,
)
from fuzz import GUARD, Guarded
from hypothesis import given, settings
from hypothesis import strategies as st

import reader
from reader.batches.host import HostBackend
from reader.batches.pictures import Layout
from reader.datasets.base import Request

SEEDS = st.integers(0, 1000)


def sizes(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def exact_moves(size):
    return st.one_of(
        st.sampled_from([reader.RandomFlip(0.5, 0.5), reader.RandomRot90()]),
        st.builds(reader.RandomCrop, size, padding=st.integers(0, 3), pad_if_needed=st.just(True)),
        st.builds(reader.CenterCrop, size, pad_if_needed=st.just(True)),
        st.builds(reader.Mosaic, size, st.sampled_from([0.5, 1]), st.just(0)),
    )


def blending_moves(size):
    return st.one_of(
        st.builds(reader.Resize, size),
        st.builds(reader.RandomResizedCrop, size, st.just((0.5, 1))),
        st.builds(reader.ScaleJitter, size, st.just((0.8, 1.3))),
        st.just(reader.RandomRotation(180)),
        st.builds(
            reader.RandomAffine,
            st.sampled_from([0, 40]),
            st.just((0.2, 0.2)),
            st.just((0.8, 1.25)),
            st.sampled_from([None, (-15, 15, -15, 15)]),
            size=st.none() | size,
        ),
    )


def lists(step, most):
    some = st.lists(step, min_size=1, max_size=2)
    branching = st.builds(reader.RandomApply, some) | st.builds(reader.RandomChoice, some)
    return st.lists(
        st.booleans().flatmap(lambda plain: step if plain else branching), max_size=most
    )


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    shapes = [(90, 110, 3), (100, 81, 2), (77, 95, 0), (96, 96, 3), (85, 120, 1)]
    samples = [scene(i, *shape) for i, shape in enumerate(shapes)]
    return written(tmp_path_factory.mktemp("scenes"), samples)


def core(mask, margin=3):
    square = np.ones((2 * margin + 1,) * 2, np.uint8)
    return cv2.erode(mask.astype(np.uint8), square, borderValue=0).astype(bool)


def assert_on_their_masks(sample):
    for mask, box, points in zip(
        *(sample[n] for n in ("masks", "boxes", "keypoints")), strict=True
    ):
        y, x = np.nonzero(mask)
        assert ((x + 0.5 > box[0] - 1) & (x + 0.5 < box[2] + 1)).all()
        assert ((y + 0.5 > box[1] - 1) & (y + 0.5 < box[3] + 1)).all()
        for across, down, _ in points[points[:, 2] > 0] if len(x) else ():
            assert np.hypot(x + 0.5 - across, y + 0.5 - down).min() < 3


MOVES = exact_moves(sizes(70, 110)) | blending_moves(sizes(70, 110))


@settings(max_examples=120)
@given(lists(MOVES | st.just(reader.GaussianBlur(3, 0.1)), 4), st.booleans(), SEEDS)
def test_annotations_stay_on_their_objects(scenes, steps, cleans, seed):
    for sample in samples_of(scenes, steps + [reader.CleanInstances()] * cleans, seed=seed):
        assert_on_their_masks(sample)
        red, green, _ = sample["image"].transpose(2, 0, 1).astype(int)
        for label in {*sample["labels"].tolist(), *np.unique(sample["mask"]).tolist()} - {0, 255}:
            instance = sample["masks"][sample["labels"] == label].any(axis=0)
            classed = sample["mask"] == label
            painted = (green > 100) & (abs(25 * red - label * green) < green / 2)
            assert (classed & painted)[core(instance)].all()
            assert instance[core(classed) | core(painted)].all()
        for mask, box in zip(sample["masks"], sample["boxes"], strict=True) if cleans else ():
            left, top, wide, high = cv2.boundingRect(mask)
            assert box.tolist() == [left, top, left + wide, top + high]


@settings(max_examples=40)
@given(lists(MOVES, 2), lists(MOVES, 2), SEEDS)
def test_instances_stay_on_their_objects_through_mix_up(scenes, before, after, seed):
    steps = [*before, reader.RandomCrop(90, pad_if_needed=True), reader.MixUp(100), *after]
    fields = ["image", "masks", "boxes", "keypoints"]
    for sample in samples_of(scenes, steps, fields=fields, seed=seed):
        assert_on_their_masks(sample)
        painted, empty = sample["image"][..., 1] > 40, ~sample["masks"].any(axis=0)
        assert all(painted[core(mask)].all() for mask in sample["masks"])
        assert not painted[core(empty)].any()


ODD = [(1, 1), (1, 23), (19, 1), (2, 2), (17, 33), (31, 8)]
# The keys of each pack, and one of its levels in the units that it is read in.
PACKS = {
    "rgb": (lambda x: x, {}, 1),
    "gray": (lambda x: x[..., 0], {"normalize": "unit", "storage": "zstd"}, 1 / 255),
    "deep": (lambda x: x * np.uint16(257), {}, 1),
    "float": (lambda x: x, {"normalize": "imagenet", "storage": "float32"}, 1 / 255 / 0.224),
    "half": (lambda x: x * np.uint16(257), {"normalize": "unit", "storage": "float16"}, 2**-11),
    "ct": (lambda x: x[..., 0] * np.int16(9) - 1000, {"normalize": {"window": [0, 500]}}, 1 / 500),
    "hdr": (lambda x: x / np.float32(7), {}, 1e-3),
}


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    def samples(convert):
        for i, size in enumerate(ODD):
            yield scene(i, *size, i % 4) | {"image": convert(photo(*size, i))}

    folder = tmp_path_factory.mktemp("odd")
    return {name: written(folder, samples(make), **keys) for name, (make, keys, _) in PACKS.items()}


SMALL = sizes(1, 35)
SMOOTH = st.sampled_from([
    reader.ColorJitter((0.5, 1), (0.5, 1), (0.5, 1)),
    reader.GaussianBlur((5, 3)),
    reader.GaussianNoise(),
    reader.GaussianNoise(clip=False),
    reader.RandomErasing(0.7, value=0.4),
    reader.RandomErasing(0.7, value="random"),
])  # fmt: skip
ANY = lists(exact_moves(SMALL) | blending_moves(SMALL) | SMOOTH, 4)
MIXES = st.sampled_from([[], [reader.RandomCrop((9, 14), pad_if_needed=True), reader.CutMix()]])


@settings(max_examples=200)
@given(st.sampled_from(list(PACKS)), ANY, MIXES, lists(SMOOTH, 1), SEEDS)
def test_the_torch_back_end_and_the_device_path_equal_the_kernels(
    odd, name, steps, mix, last, seed
):
    """A value halfway between two levels may round either way, in each of several passes."""
    arguments = odd[name], [*steps, *mix, *last], None, ["image", "mask"]
    expected, level = batch_of(*arguments, seed=seed), PACKS[name][2]
    assert_same_batch(batch_of(*arguments, seed=seed, resident=True), expected, 2.01 * level)
    assert_same_batch(batch_of(*arguments, seed=seed, device="staged"), expected, 0.02 * level)


STEEP = [
    reader.ColorJitter(0.9, 0.9, 0.9, 0.5),
    reader.RandomGamma((0.3, 3)),
    reader.RandomSolarize(128),
    reader.TrivialAugmentWide(),
    reader.RandAugment(1),
]


@settings(max_examples=60)
@given(st.sampled_from(["rgb", "gray", "deep", "float"]), lists(exact_moves(SMALL), 2), st.data())
def test_the_torch_back_end_on_steps_that_would_magnify_a_rounding(odd, name, moves, data):
    arguments = odd[name], [*moves, data.draw(st.sampled_from(STEEP))], [*range(6)] * 3
    seed, level = data.draw(SEEDS), PACKS[name][2]
    resident = batch_of(*arguments, seed=seed, resident=True)
    assert_same_batch(resident, batch_of(*arguments, seed=seed), 1.01 * level)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """Members at 1, 2 and 1.5 times the size. A pixel's value tells its place in the picture."""

    def places(height, width):
        y, x = np.mgrid[:height, :width] + 0.5
        return np.dstack([y / height, x / width, 1 + 0 * x]).astype(np.float32)

    samples = [
        {"low": places(h, w), "high": places(2 * h, 2 * w), "odd": places(3 * h // 2, 3 * w // 2)}
        for h, w in [(80, 100), (96, 72), (90, 90)]
    ]
    return written(tmp_path_factory.mktemp("pairs"), samples)


@settings(max_examples=50)
@given(lists(MOVES, 3), SEEDS)
def test_members_of_unequal_size_show_the_same_places(pairs, steps, seed):
    for sample in samples_of(pairs, steps, seed=seed):
        low = sample["low"]
        steep = cv2.morphologyEx(low, cv2.MORPH_GRADIENT, np.ones((3, 3))).max(axis=-1) > 0.15
        smooth = core(~steep & (low[..., 2] > 0.999))
        assert sample["high"].shape[:2] == (2 * low.shape[0], 2 * low.shape[1])
        for name, tolerance in [("high", 0.004), ("odd", 0.03)]:
            apart = np.abs(cv2.resize(sample[name], low.shape[1::-1]) - low)
            assert apart[smooth].max(initial=0) < tolerance


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """As JPEG, and its decoded pixels as they are. One is wider than a band of rows."""
    folder, shapes = tmp_path_factory.mktemp("photos"), [(70, 90), (131, 67), (9, 1100)]
    jpeg = written(
        folder, [resized(photo(8, 8, i), *s) for i, s in enumerate(shapes)], storage="jpeg"
    )
    return jpeg, written(folder, [sample["image"] for sample in jpeg])


@settings(max_examples=60)
@given(lists(exact_moves(SMALL) | SMOOTH | st.just(reader.RandomRotation(40)), 4), SEEDS)
def test_decoding_only_the_rows_that_are_needed_changes_nothing(photos, steps, seed):
    assert_same_batch(*(batch_of(pack, steps, seed=seed) for pack in photos))


ALONE = lists(
    (exact_moves(SMALL) | blending_moves(SMALL)).filter(lambda s: "Mosaic" not in str(s)) | SMOOTH,
    4,
)


@settings(max_examples=80)
@given(st.sampled_from(["rgb", "deep", "ct", "hdr"]), ALONE, SEEDS)
def test_a_sample_does_not_depend_on_its_batch(odd, name, steps, seed):
    dataset = reader.Dataset(odd[name], ["image"], steps)
    (whole,), singles = (list(reader.Loader(dataset, n, seed=seed, threads=0)) for n in (6, 1))
    for image, single in zip(whole["image"], singles, strict=True):
        assert_within(image, single["image"][0], 1.01 * PACKS[name][2])


class Poisoned(Guarded):
    """A value that is never written depends on `byte`."""

    def __init__(self, byte):
        super().__init__()
        self.byte = byte

    def empty(self, name, shape, dtype):
        array = super().empty(name, shape, dtype)
        self.buffers[-1][GUARD:-GUARD] = self.byte
        return array


@settings(max_examples=120)
@given(st.sampled_from(list(PACKS)), ANY, st.sampled_from([None, 1, 16]), st.booleans(), SEEDS)
def test_all_of_a_batch_is_written_and_nothing_beside_it(odd, name, steps, pad, last, seed):
    dataset, batches = reader.Dataset(odd[name], augment=steps), []
    keys = np.arange(seed, seed + 6, dtype=np.uint64)
    for memory in (Poisoned(0x11), Poisoned(0x22)):
        backend = HostBackend(memory, Layout(None, last, pad))
        batches.append(dataset._batch(Request(np.arange(6), keys), backend))
        for buffer in memory.buffers:
            assert {*buffer[:GUARD], *buffer[-GUARD:]} == {0xA5}
    assert_same_batch(*batches)
