"""Dividing a dataset, so that nothing leaks from one part into another."""

import pickle

import nibabel
import numpy as np
import pytest
from support import build_folder, labelled, noise, save
from torch.utils.data import ConcatDataset

import packer
import reader


def sides(dataset, key, *arguments, **options):
    parts = reader.split(dataset, *arguments, **options)
    assert sorted(np.concatenate([part.indices for part in parts])) == list(range(len(dataset)))
    return {key(part[i]): side for side, part in enumerate(parts) for i in range(len(part))}


def number(sample):
    return sample["image"].item()


def test_fractions_are_met_as_chance_allows(tmp_path):
    dataset = labelled(tmp_path, [0] * 4000)
    for seed in range(5):
        sizes = np.array([len(part) for part in reader.split(dataset, [0.6, 0.3, 0.1], seed=seed)])
        shares = np.array([0.6, 0.3, 0.1])
        assert (np.abs(sizes - 4000 * shares) < 4 * np.sqrt(4000 * shares * (1 - shares))).all()
    first, again, other = (
        reader.split(dataset, [0.5, 0.5], seed=s)[0].indices for s in (1, 1.0, 2)
    )
    assert first.tolist() == again.tolist() != other.tolist()


def test_a_part_can_be_split_again(tmp_path):
    dataset = labelled(tmp_path, [0] * 1000)
    train, rest = reader.split(dataset, [0.8, 0.2])
    few = reader.split(dataset.select(slice(60)), [0.8, 0.2])[0].augmented([])
    saved = dataset.select(train.indices)  # as a pack of that part, it does not tell its origin
    for part, share in (
        (train, 0.8),
        (rest, 0.5),
        (saved, 0.8),
        (few, 0.8),
        (ConcatDataset([few]), 0.8),
    ):
        first, _ = reader.split(part, [share, 1 - share])
        assert abs(len(first) - len(part) * share) < 2.5 * np.sqrt(len(part) * share * (1 - share))
        assert min(map(len, reader.split(first, [0.5, 0.5]))) > len(first) / 4


def test_no_part_is_empty_and_counts_are_exact(tmp_path):
    dataset = labelled(tmp_path, [0] * 50)
    twice = dataset.select([*range(50), *range(20)])
    for seed in range(20):
        assert all(reader.split(dataset.select([0, 1, 2]), [0.98, 0.01, 0.01], seed=seed))
        assert [*map(len, reader.split(dataset, [30, 0, 15, 5], seed=seed))] == [30, 0, 15, 5]
        parts = reader.split(twice, [1, 60, 9], seed=seed)
        assert [*map(len, parts)] == [1, 60, 9]
        assert sum(len({*map(number, part)}) for part in parts) == 50


def test_groups(tmp_path):
    dataset = labelled(tmp_path, [0] * 50)
    train, validation = reader.split(dataset, [0.99, 0.01], by="group")
    assert len(validation) == 5
    assert not {*train.column("group")} & {*validation.column("group")}
    assert [*map(len, reader.split(dataset, [36, 14], by="group"))] == [35, 15]
    whole = sides(dataset, number, [0.5, 0.5], by="group")
    assert (
        sides(dataset.select(slice(7, 48)), number, [0.5, 0.5], by="group").items() <= whole.items()
    )
    with pytest.raises(reader.PackError, match="cannot be split"):
        reader.split(dataset, [0.5, 0.5], by="label")


def test_a_picture_keeps_its_side(tmp_path):
    root = tmp_path / "photos"

    def by_number(**keys):
        dataset = reader.Dataset(build_folder(root, tmp_path, **keys))
        return sides(dataset, lambda sample: sample["path"].split("_")[1], [0.75, 0.25])

    for i in range(80):
        save(root / f"{'ab'[i % 2]}/x_{i}_.png", noise(8, 8, 3, seed=i))
    before = by_number()
    for i in range(80, 100):
        save(root / f"a/x_{i}_.png", noise(8, 8, 3, seed=i))
    for i in (0, 2, 4):
        (root / f"a/x_{i}_.png").rename(root / f"b/renamed_{i}_.png")
    (root / "a/x_6_.png").unlink()
    del before["6"]
    for i in range(10, 30):
        save(root / f"{'ab'[i % 2]}/copy_{i}c_.bmp", noise(8, 8, 3, seed=i))
    after = by_number(resize=[4, 6], normalize="unit")
    assert before.items() <= after.items()
    assert all(after[f"{i}c"] == after[str(i)] for i in range(10, 30))


def test_scans_stay_whole(tmp_path):
    root = tmp_path / "scans"
    root.mkdir()
    for i in range(10):
        voxels = noise(6, 6, 8, seed=i) * (np.arange(8) > 0).astype(np.uint8)  # air comes first
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), root / f"{i}.nii")

    def series_of(dataset, **options):
        return [{*part.column("series")} for part in reader.split(dataset, [0.6, 0.4], **options)]

    dataset = reader.Dataset(build_folder(root, tmp_path))
    train, validation = series_of(dataset)
    assert train and validation and not train & validation
    assert series_of(reader.ClipDataset(dataset, 3)) == [train, validation]
    assert set.intersection(*series_of(dataset, by=False))
    assert series_of(dataset.select(slice(8))) == [{"0.nii"}] * 2
    for path in list(root.iterdir()):
        path.rename(root / f"x{path.name}")
    renamed = series_of(reader.Dataset(build_folder(root, tmp_path)))
    assert renamed[1] == {f"x{name}" for name in validation}
    with pytest.raises(reader.PackError, match="clips overlap"):
        reader.split(reader.ClipDataset(dataset.select(slice(8)), 3), [0.5, 0.5])


def test_stratify(tmp_path):
    counts = [100, 8, 4, 5, 5, 5, 5]
    dataset = labelled(tmp_path, np.repeat(range(7), counts).tolist())
    train, validation = reader.split(dataset, [0.75, 0.25], stratify=True)
    held_out = np.bincount(validation.column("label"), minlength=7)
    assert (len(train), held_out[:3].tolist()) == (99, [25, 2, 1])
    assert set(held_out[3:]) <= {1, 2}


def test_samples_that_share_a_picture_stay_together(tmp_path):
    packer.write(
        [{"image": noise(8, 8, 3, seed=i)} for i in range(12)],
        tmp_path / "p",
        fields={"image": {"kind": "image"}},
    )
    dataset = reader.Dataset(tmp_path / "p")
    expected = reader.split(dataset, [0.5, 0.5])[0].indices.tolist()
    for doubled in (
        reader.SuperResolutionDataset(dataset, 2, 2, repeat=2),
        reader.Mixture([dataset], length=24),
        reader.Mixture([dataset, dataset]),
        ConcatDataset([dataset, dataset]),
    ):
        part = reader.split(doubled, [0.5, 0.5])[0]
        assert part.indices.tolist() == expected + [i + 12 for i in expected]


def test_a_pickled_part_outlives_its_file(tmp_path):
    part = reader.split(labelled(tmp_path, [0] * 50), [0.5, 0.5], seed=3)[1]
    indices, data = part.indices.tolist(), pickle.dumps(part)
    del part
    assert pickle.loads(data).indices.tolist() == indices
