import pickle

import numpy as np
import pytest
import torch
from augmenting import assert_same_batch, photo, scene, written
from support import build_folder, levels_apart, save
from torch.utils.data import ConcatDataset, DataLoader

import reader

SERIES = "aaaaabbcccc"
STEPS = [
    reader.RandomCrop(12, foreground=1),
    reader.RandomAffine(30),
    reader.RandomFlip(),
    reader.ColorJitter(0.4),
]


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    """All frames show one picture, and each has a labelled pixel of its own."""
    samples = [
        {"image": photo(), "mask": np.zeros((40, 56), np.uint8), "series": series, "number": n}
        for n, series in enumerate(SERIES)
    ]
    for n, sample in enumerate(samples):
        sample["mask"][10 + n, 10 + 3 * n] = 1
    return written(tmp_path_factory.mktemp("clips"), samples, normalize="minmax")


def numbers(clips):
    return [clip["number"].tolist() for clip in clips]


def test_runs_stay_within_a_series(pack):
    dataset = reader.Dataset(pack)
    clips = reader.ClipDataset(dataset, 3)
    assert numbers(clips) == [[0, 1, 2], [1, 2, 3], [2, 3, 4], [7, 8, 9], [8, 9, 10]]
    assert (clips[0]["image"].shape, clips[-1]["series"]) == ((3, 3, 40, 56), ["c"] * 3)
    assert clips.column("number").tolist() == [1, 2, 3, 8, 9]
    assert numbers(reader.ClipDataset(dataset, 2, step=2)) == [
        [0, 1],
        [2, 3],
        [5, 6],
        [7, 8],
        [9, 10],
    ]


def test_no_run_crosses_a_gap(pack, tmp_path):
    part = reader.Dataset(pack).select([0, 1, 3, 4, 10, 9])
    assert numbers(reader.ClipDataset(part, 2)) == [[0, 1], [3, 4]]
    with pytest.raises(reader.PackError, match="no clip of 3 exists: at most 2"):
        reader.ClipDataset(part, 3)
    frames = [(0, 8), (1, 8), (3, 8), (4, 8), (5, 9), (6, 9)]
    samples = [
        {"image": photo(side, 8), "series": "a", "slice": n, "number": n} for n, side in frames
    ]
    clips = reader.ClipDataset(reader.Dataset(written(tmp_path, samples)), 2)
    assert numbers(clips) == [[0, 1], [3, 4], [5, 6]]
    (batch,) = reader.Loader(clips, 3)
    assert batch["image"].shapes.tolist() == [[2, 3, 8, 8], [2, 3, 8, 8], [2, 3, 9, 8]]
    assert np.array_equal(batch["image"][2][1].permute(1, 2, 0), photo(9, 8))


def test_a_frame_that_the_build_skipped_parts_the_clips(tmp_path):
    for n in (0, 1, 3, 10):
        save(tmp_path / f"frames/a/{n}.png", photo(8, 8, seed=n))
    (tmp_path / "frames/a/2.png").write_bytes(b"")
    source = {"pattern": "{video}/*.png"}
    pack = build_folder(tmp_path / "frames", tmp_path / "p.pack", source, on_error="skip")
    clips = reader.ClipDataset(reader.Dataset(pack), 2, by="video")
    assert [clip["path"] for clip in clips] == [["a/0.png", "a/1.png"], ["a/3.png", "a/10.png"]]


def test_a_run_has_one_draw(pack):
    (batch,) = reader.Loader(reader.ClipDataset(reader.Dataset(pack), 3).augmented(STEPS), 5)
    images = batch["image"]
    assert images.shape == (5, 3, 3, 12, 12) and len(images[:, 0].unique(dim=0)) == 5
    assert torch.equal(images, images[:, :1].expand_as(images))
    (batch,) = reader.Loader(reader.ClipDataset(reader.Dataset(pack, augment=STEPS[0]), 3), 5)
    assert batch["mask"][:, :, 6, 6].tolist() == [[0, 1, 0]] * 5


def test_every_way_of_loading_agrees(pack):
    dataset = reader.Dataset(pack, augment=STEPS[::2])
    clips = pickle.loads(pickle.dumps(reader.ClipDataset(dataset, 3)))
    (wanted,) = reader.Loader(clips, 5, shuffle=True)
    copied = reader.ClipDataset(reader.Dataset(pack, augment=STEPS[::2], transform=dict), 3)
    joined = ConcatDataset([clips.select([0, 1]), clips.select([2, 3, 4])])
    for other, options in [(clips, {"workers": 1}), (copied, {}), (joined, {})]:
        assert_same_batch(next(iter(reader.Loader(other, 5, shuffle=True, **options))), wanted)
    (resident,) = reader.Loader(clips, 5, shuffle=True, resident=True)
    assert levels_apart(resident["image"], wanted["image"]) < 1e-6
    (stock,) = DataLoader(reader.ClipDataset(reader.Dataset(pack), 3), 5, collate_fn=reader.collate)
    restored = dataset.denormalize(stock["image"], "image", stock)
    assert levels_apart(restored[4, 2].permute(1, 2, 0), photo()) < 1e-3


def test_instances_come_for_each_frame(tmp_path):
    samples = [scene(n, 20, 30, count=n) | {"video": 7} for n in range(4)]
    clips = reader.ClipDataset(reader.Dataset(written(tmp_path, samples)), 3, by="video")
    for options in ({}, {"workers": 1}):
        (batch,) = reader.Loader(clips, 2, **options)
        assert [[len(own) for own in clip] for clip in batch["masks"]] == [[0, 1, 2], [1, 2, 3]]
        assert levels_apart(batch["boxes"][1][2], samples[3]["boxes"]) < 1e-5
    assert np.array_equal(clips[1]["masks"][1], samples[2]["masks"])


def test_refusals(pack):
    with pytest.raises(reader.PackError, match="has no field 'video'"):
        reader.ClipDataset(reader.Dataset(pack), 2, by="video")
    with pytest.raises(reader.PackError, match="CutMix"):
        reader.ClipDataset(reader.Dataset(pack, augment=reader.CutMix()), 2)
    with pytest.raises(reader.PackError, match="clips overlap"):
        reader.split(reader.ClipDataset(reader.Dataset(pack), 2), [0.5, 0.5], by=False)


def test_real_slices_are_in_the_order_of_their_places(corpus, tmp_path):
    import pydicom

    root = corpus / "ct/philips_phantom"
    pack = build_folder(root, tmp_path / "p.pack")
    clips = reader.ClipDataset(reader.Dataset(pack), 3)
    assert len(clips) == 9
    for clip in clips:
        heights = [pydicom.dcmread(root / path).ImagePositionPatient[2] for path in clip["path"]]
        assert heights == sorted(heights)


def test_stride(pack):
    clips = reader.ClipDataset(reader.Dataset(pack), 2, stride=3)
    assert numbers(clips) == [[0, 3], [1, 4], [7, 10]]
    assert numbers(clips.augmented([reader.RandomFlip()])) == numbers(clips)
    assert clips.column("number").tolist() == [3, 4, 10]


def test_fixed_clips_are_evenly_spread_and_short_series_repeat_their_end(pack):
    def fixed(dataset, length, count, **options):
        clips = reader.ClipDataset(dataset, length, per_series=count, fixed=True, **options)
        return numbers(pickle.loads(pickle.dumps(clips)))

    dataset = reader.Dataset(pack)
    assert fixed(dataset, 3, 1) == [[1, 2, 3], [5, 6, 6], [7, 8, 9]]
    assert [clip[0] for clip in fixed(dataset, 1, 3)[:3]] == [0, 2, 4]
    assert fixed(dataset, 3, 2) == [[0, 1, 2], [2, 3, 4], *[[5, 6, 6]] * 2, [7, 8, 9], [8, 9, 10]]
    assert fixed(dataset, 3, 1, stride=2) == [[0, 2, 4], [5, 6, 6], [7, 9, 10]]
    gapped = dataset.select([0, 2, 3, 7, 8, 5, 9, 10])  # c comes in two runs
    assert fixed(gapped, 3, 1) == [[2, 3, 3], [7, 8, 8], [5, 5, 5]]
    assert fixed(gapped, 2, 2)[2:4] == [[7, 8], [9, 10]]


def test_random_starts_are_uniform_and_follow_seed_and_epoch(pack):
    clips = reader.ClipDataset(reader.Dataset(pack, fields=["number"]), 3, per_series=300)

    def epochs(seed):
        loader = reader.Loader(clips, batch_size=900, seed=seed)
        return [torch.cat([batch["number"] for batch in loader]) for _ in range(2)]

    first, second = epochs(1)
    starts, counts = first[:, 0].unique(return_counts=True)
    assert starts.tolist() == [0, 1, 2, 5, 7, 8]
    np.testing.assert_allclose(counts, [100, 100, 100, 300, 150, 150], atol=33)  # four sigmas
    assert (first[:300].diff() == 1).all()
    assert torch.equal(epochs(1)[1], second) and not torch.equal(first, second)
    assert len({int(clips[0]["number"][0]) for _ in range(60)}) == 3
    for part in reader.split(clips, [0.5, 0.5]):
        assert len(part) == 300 * len(set(part.column("series")))
