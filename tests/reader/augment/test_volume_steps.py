"""Steps on volumes. SimpleITK judges each patch at the place that its own affine claims."""

import pickle

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from augmenting import assert_same_batch, assert_share, batch_of
from made_volumes import as_itk, placed, values
from support import levels_apart

import packer
import reader

AFFINE = placed((2.0, 1.0, 0.5), (5, -7, 3), degrees=20)
SIZES = [(34, 40, 70), (36, 33, 45)]
PATCH = (8, 10, 12)


def case(number, channels=1, dtype=np.int16):
    size = SIZES[number]
    mask = np.zeros(size, np.uint8)
    mask[20:24, 5:9, 30:36], mask[2:5, 25:28, 3:6] = 1, 2
    return {
        "image": values(*size, channels, seed=number, dtype=dtype),
        "mask": mask,
        "affine": AFFINE,
    }


def write(path, samples, **keys):
    exact = {key: value for key, value in keys.items() if value in ("zstd", "tiles")}
    fields = {"image": {"kind": "image", **keys}, "mask": {"kind": "mask", **exact}}
    packer.write(samples, path, fields=fields)
    return reader.Pack(path)


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    return write(tmp_path_factory.mktemp("volumes") / "p.pack", [case(0), case(1)])


def seen_by_itk(voxels, sample, how, fill):
    grid = as_itk(np.zeros(sample["mask"].shape, np.uint8), sample["affine"].numpy())
    moved = sitk.Resample(
        as_itk(voxels, AFFINE), grid, sitk.Transform(), how, fill, sitk.sitkFloat64
    )
    return sitk.GetArrayFromImage(moved)


FLIPS = reader.RandomFlip(0.5, 0.5, depth=0.5)
MOVES = {
    "crop": [reader.RandomCrop(PATCH, foreground=0.5), FLIPS],
    "flip first": [FLIPS, reader.CenterCrop(PATCH)],
    "border": [reader.RandomCrop((40, 12, 50), pad_if_needed=True, padding=2, fill=-7), FLIPS],
    "in the plane": [reader.RandomCrop((12, 14)), reader.RandomRot90(), FLIPS],
    "rotation": [reader.RandomRotation(40, fill=-7)],
    "affine": [reader.RandomAffine(30, (0.2, 0.2, 0.2), (0.7, 1.4), size=(20, 24, 150), fill=-7)],
    "turn, then crop": [
        reader.RandomAffine(30, size=(30, 30, 40), fill=-7),
        reader.RandomCrop(PATCH, foreground=1),
        FLIPS,
    ],
    "some turn": [
        reader.RandomApply([reader.RandomAffine(20, fill=-7)]),
        reader.RandomCrop(PATCH),
        reader.RandomRot90(),
    ],
}


@pytest.mark.parametrize("name", MOVES)
def test_a_patch_lies_where_its_affine_says(pack, name):
    rows = [0, 1] * 4
    for row, sample in zip(rows, reader.unbatch(batch_of(pack, MOVES[name], rows)), strict=True):
        image = seen_by_itk(case(row)["image"][..., 0], sample, sitk.sitkLinear, -7)
        mask = seen_by_itk(case(row)["mask"], sample, sitk.sitkNearestNeighbor, 255)
        assert (sample["image"].dtype, sample["mask"].dtype) == (torch.int16, torch.uint8)
        assert levels_apart(sample["image"][0], image) <= 0.51
        assert np.array_equal(sample["mask"], mask)


@pytest.mark.parametrize("name", ["crop", "border", "affine"])
def test_channels_stay_apart(tmp_path, name):
    stored = case(0, 3, np.float32)
    pack = write(tmp_path / "p.pack", [stored])
    for sample in reader.unbatch(batch_of(pack, MOVES[name], [0] * 3)):
        for c, channel in enumerate(sample["image"]):
            wanted = seen_by_itk(stored["image"][..., c].copy(), sample, sitk.sitkLinear, -7)
            assert levels_apart(channel, wanted) < 0.01


def test_each_flip_has_its_own_axis(pack):
    for axis, flip in enumerate([(0, 0, 1), (0, 1, 0), (1, 0, 0)]):
        sample = reader.Dataset(pack, augment=reader.RandomFlip(*flip))[0]
        assert np.array_equal(sample["mask"], np.flip(case(0)["mask"], axis))


def test_a_turn_is_rigid_in_millimetres_and_uses_every_axis(pack):
    steps = [reader.RandomAffine(30, size=PATCH)]
    turns = batch_of(pack, steps, [0] * 200, ["affine"])["affine"].numpy()[:, :3, :3]
    assert (
        levels_apart(turns.transpose(0, 2, 1) @ turns, np.tile(np.diag([4, 1, 0.25]), (200, 1, 1)))
        < 1e-9
    )
    rigid = (AFFINE[:3, :3] / (2, 1, 0.5)).T @ (turns / (2, 1, 0.5))
    for first, second in [(0, 1), (0, 2), (1, 2)]:
        assert rigid[:, first, second].min() < -0.4 < 0.4 < rigid[:, first, second].max()


def test_foreground_centres_a_labelled_voxel(pack):
    masks = batch_of(pack, [reader.RandomCrop((3, 3, 3), foreground=0.4)], [0] * 2000)["mask"]
    centres = masks[:, 1, 1, 1].numpy()
    assert_share(centres > 0, 0.4 + 0.6 * 123 / (32 * 38 * 68))
    assert_share(centres[centres > 0] == 2, 27 / 123)


def test_foreground_with_an_empty_mask_crops_anywhere(tmp_path):
    pack = write(tmp_path / "p.pack", [case(0) | {"mask": np.zeros(SIZES[0], np.uint8)}])
    places = batch_of(pack, [reader.RandomCrop(PATCH, foreground=1)], [0] * 20)["affine"]
    assert len(places.unique(dim=0)) == 20


@pytest.mark.parametrize(("kernel", "radii"), [(5, (2, 2, 2)), ((3, 5, 1), (0, 2, 1))])
def test_blur(tmp_path, kernel, radii):
    stored = case(1, 2, np.float32)
    steps = [reader.RandomFlip(1), reader.GaussianBlur(kernel, 1.5)]
    sample = reader.Dataset(write(tmp_path / "p.pack", [stored]), augment=steps)[0]
    wanted = np.pad(stored["image"][:, :, ::-1], [*[(r, r) for r in radii], (0, 0)], "reflect")
    for axis, radius in enumerate(radii):
        weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / 1.5) ** 2)
        wanted = np.apply_along_axis(np.convolve, axis, wanted, weights / weights.sum(), "valid")
    assert levels_apart(sample["image"], np.moveaxis(wanted, 3, 0)) < 0.01
    assert np.array_equal(sample["mask"], stored["mask"][..., ::-1])


def test_gamma_and_noise_take_the_whole_patch(tmp_path):
    pack = write(tmp_path / "p.pack", [case(0, dtype=np.float32)])
    moves = [reader.CenterCrop((20, 20, 20)), reader.RandomFlip(1, 1, depth=1)]
    patch = case(0, dtype=np.float32)["image"][7:27, 10:30, 25:45, 0][::-1, ::-1, ::-1]
    low, span = patch.min(), np.ptp(patch)
    got = reader.Dataset(pack, augment=[*moves, reader.RandomGamma((2, 2))])[0]["image"][0]
    assert levels_apart(got, low + span * ((patch - low) / span) ** 2) < 0.05
    noise = batch_of(pack, [*moves, reader.GaussianNoise(5, 10)])["image"][0, 0].numpy() - patch
    assert (noise.mean(), noise.std()) == pytest.approx((5, 10), abs=0.5)
    assert abs(np.corrcoef(noise[:-1].ravel(), noise[1:].ravel())[0, 1]) < 0.05


@pytest.mark.parametrize("storage", ["zstd", "tiles"])
def test_every_exact_storage_gives_the_same(pack, tmp_path, storage):
    other = write(tmp_path / "p.pack", [case(0), case(1)], storage=storage)
    assert np.array_equal(other[1]["image"], case(1)["image"])
    for steps in [[], *MOVES.values()]:
        assert_same_batch(batch_of(other, steps, [0, 1] * 3), batch_of(pack, steps, [0, 1] * 3))


@pytest.mark.parametrize("storage", ["raw", "float32"])
def test_zscore_and_the_way_back(tmp_path, storage):
    keys = {"normalize": {"zscore": "volume"}, "storage": storage}
    pack = write(tmp_path / "p.pack", [case(0, 2), case(1, 2)], **keys)
    steps = MOVES["border"]
    batch, plain = batch_of(pack, steps), batch_of(pack, steps, normalize=False)
    for row in range(2):
        stored = case(row, 2)["image"].reshape(-1, 2)
        mean, std = (figure.reshape(2, 1, 1, 1) for figure in (stored.mean(0), stored.std(0)))
        assert levels_apart(batch["image"][row], (plain["image"][row].numpy() - mean) / std) < 1e-4
    restored = reader.Dataset(pack).denormalize(batch["image"], "image", batch)
    assert levels_apart(restored, plain["image"]) < 0.01
    assert levels_apart(reader.Normalize(pack)(plain)["image"], batch["image"]) < 1e-5
    assert levels_apart(batch_of(pack, steps, device="staged")["image"], batch["image"]) < 1e-5


@pytest.mark.parametrize("device", [None, "staged"])
def test_layouts(tmp_path, device):
    pack = write(tmp_path / "p.pack", [case(0, 2), case(1, 2)])
    whole = batch_of(pack, [], device=device)
    assert whole["image"].padded()[1].shape == (2, 36, 40, 70)
    padded = batch_of(pack, [], pad=16, device=device)
    assert (padded["image"].shape, padded["valid_size"].tolist()) == (
        (2, 2, 48, 48, 80),
        [*map(list, SIZES)],
    )
    assert torch.equal(padded["image"][1, :, :36, :33, :45], whole["image"][1])
    assert (padded["mask"][1] == 255).sum() == 48 * 48 * 80 - 36 * 33 * 45
    plain = batch_of(pack, MOVES["crop"])["image"]
    for dtype in (None, torch.float16):
        last = batch_of(pack, MOVES["crop"], channels_last=True, dtype=dtype, device=device)[
            "image"
        ]
        assert last.is_contiguous(memory_format=torch.channels_last_3d)
        assert torch.equal(last, plain.to(last.dtype))


def test_workers_mixtures_and_pickles(pack):
    dataset = reader.Dataset(pack, augment=MOVES["turn, then crop"])
    mixture = pickle.loads(pickle.dumps(reader.Mixture([dataset, dataset.select([1])])))
    (threads,), (processes,) = (reader.Loader(mixture, 3, workers=n) for n in (None, 1))
    assert threads["image"].shape == (3, 1, *PATCH)
    assert_same_batch(processes, threads)


def test_what_has_no_meaning_is_refused(pack, shapes):
    for step in [reader.Resize(8), reader.MixUp(), reader.RandomErasing(), reader.RandAugment()]:
        with pytest.raises(reader.PackError, match="does not take volumes"):
            reader.Dataset(pack, augment=reader.RandomApply([step]))
    for step in [reader.RandomCrop(PATCH), reader.RandomAffine(5, size=PATCH), FLIPS]:
        with pytest.raises(reader.PackError, match="holds no volumes"):
            reader.Dataset(shapes, augment=step)
    with pytest.raises(reader.PackError, match="a 35x9x9 crop does not fit a 34x40x70 volume"):
        reader.Dataset(pack, augment=reader.RandomCrop((35, 9, 9)))[0]
    with pytest.raises(reader.PackError, match="leave out resident"):
        reader.Loader(reader.Dataset(pack), resident=True)


def test_foreground_says_if_255_is_the_only_label(tmp_path):
    pack = write(tmp_path / "p.pack", [case(0) | {"mask": (case(0)["mask"] > 0) * np.uint8(255)}])
    with pytest.raises(reader.PackError, match="finds no foreground"):
        reader.Dataset(pack, augment=reader.RandomCrop(PATCH, foreground=0.5))


def test_gamma_and_contrast_measure_each_channel_alone(tmp_path):
    stored = case(1, 3, np.float32)
    stored["image"] *= np.float32([1, 0.001, 20])
    pack, x = write(tmp_path / "p.pack", [stored]), np.moveaxis(stored["image"], 3, 0).astype(float)
    low, span, mean = (
        measure(x, axis=(1, 2, 3), keepdims=True) for measure in (np.min, np.ptp, np.mean)
    )
    for step, wanted in [
        (reader.RandomGamma((0.7, 0.7)), low + span * ((x - low) / span) ** 0.7),
        (reader.ColorJitter(contrast=(2, 2)), mean + 2 * (x - mean)),
    ]:
        got = reader.Dataset(pack, augment=step)[0]["image"].numpy()
        assert levels_apart(got / span, wanted / span) < 1e-4
