"""A dataset of the user's around ours is seeded and mixed like ours, or is refused."""

import pytest
import torch
from augmenting import assert_same_batch, photo, written
from torch.utils.data import ConcatDataset, DataLoader

import reader

CROP = [reader.RandomCrop(8)]
MIXED = [*CROP, reader.MixUp()]


class Renamed(reader.Dataset):
    def __getitem__(self, index):
        return super().__getitem__(index) | {"index": index}


class Twice(reader.Dataset):
    def __len__(self):
        return 2 * super().__len__()

    def __getitem__(self, index):
        first, second = (reader.Dataset.__getitem__(self, index // 2) for _ in range(2))
        return {"first": first["image"], "second": second["image"]}


@pytest.fixture
def pack(tmp_path):
    return written(tmp_path, [{"image": photo(seed=i), "label": i % 3} for i in range(24)])


@pytest.mark.parametrize("steps", [CROP, MIXED])
@pytest.mark.parametrize("options", [{}, {"workers": 0}])
def test_a_subclass_gives_the_batches_of_its_base(pack, steps, options):
    plain, renamed = (
        next(iter(reader.Loader(kind(pack, augment=steps), 6, True, **options)))
        for kind in (reader.Dataset, Renamed)
    )
    assert len(set(renamed.pop("index").tolist())) == 6
    assert_same_batch(renamed, plain)


def test_a_subclass_with_other_indices_is_seeded(pack):
    first, again = (next(iter(reader.Loader(Twice(pack, augment=CROP), 48))) for _ in range(2))
    assert_same_batch(first, again)
    assert not torch.equal(first["first"], first["second"])
    with pytest.raises(reader.PackError, match="nothing would be mixed"):
        next(iter(reader.Loader(Twice(pack, augment=MIXED), 4)))


def test_a_stock_loader_mixes_or_refuses(pack):
    batch = next(iter(DataLoader(Renamed(pack, augment=MIXED), 6)))
    assert ((batch["label"] > 0).sum(dim=1) == 2).all()
    mixed = reader.Dataset(pack, augment=MIXED)
    assert mixed[0]["label"].tolist() == [1, 0, 0]
    with pytest.raises(reader.PackError, match=r"nothing would be mixed.*reader\.Mixture"):
        next(iter(DataLoader(ConcatDataset([mixed, mixed]), 6)))


@pytest.mark.parametrize("derived", [reader.TripletDataset, reader.SuperResolutionDataset])
def test_no_dataset_passes_over_a_subclass(pack, derived):
    with pytest.raises(TypeError, match="__getitem__ of Renamed"):
        derived(Renamed(pack))


@pytest.mark.parametrize("loader", [reader.Loader, DataLoader])
def test_partners_under_a_sampler(pack, loader):
    """With 8 samples of each of 3 classes, 16 of a sample's 23 partners have another class."""
    torch.manual_seed(0)
    dataset = reader.Dataset(pack, augment=[*CROP, reader.MixUp(20)])
    sampler = reader.ClassBalancedSampler(dataset, 3, 8, batches=40)
    labels = torch.cat([batch["label"] for batch in loader(dataset, batch_sampler=sampler)])
    assert ((labels > 0).sum(dim=1) == 2).float().mean() == pytest.approx(16 / 23, abs=0.06)


def test_equal_steps_mix_across_parts(pack):
    whole = reader.Dataset(pack)
    parts = [
        whole.augmented([*CROP, reader.MixUp(alpha)]).select([row])
        for row, alpha in enumerate((1, 1.0))
    ]
    (batch,) = reader.Loader(reader.Mixture(parts), 2)
    assert (batch["label"][:, :2] > 0).all()


def test_a_transform_that_returns_nothing(pack):
    dataset = reader.Dataset(pack, transform=lambda sample: None)
    with pytest.raises(reader.PackError, match="returned None for sample 5"):
        dataset[5]


def test_a_transform_that_drops_only_some_rows(shapes):
    def dropping(*names):
        return lambda sample: sample | {name: sample[name][1:] for name in names}

    names = ["boxes", "labels", "area"]
    assert len(reader.Dataset(shapes, names, transform=dropping(*names))[3]["area"]) == 2
    with pytest.raises(reader.PackError, match="left 2 'boxes' but 3 'area'"):
        reader.Dataset(shapes, names, transform=dropping("boxes", "labels"))[3]
