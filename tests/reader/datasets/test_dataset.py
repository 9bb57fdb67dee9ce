import multiprocessing
import pickle

import numpy as np
import pytest
import torch
from support import MEAN, STD, build_coco, levels_apart, same_samples, shapes_coco
from torch.utils.data import DataLoader, Subset

import reader


def vandal(sample):
    """Edits the sample in place, and returns what it saw first."""
    seen = {name: sample[name].clone() for name in ("image", "boxes", "masks")}
    sample["image"].div_(255), sample["boxes"].mul_(2), sample["masks"].fill_(7)
    return seen


def test_dataset_agrees_with_the_plain_reader(shapes):
    for sample, plain in zip(reader.Dataset(shapes.path), shapes, strict=True):
        assert (
            levels_apart(
                sample.pop("image").permute(1, 2, 0), (plain.pop("image") / 255 - MEAN) / STD
            )
            < 1e-5
        )
        same_samples(sample, plain)


def test_views_are_read_only_and_not_copies(shapes):
    view = shapes.view("image", 7)
    assert np.shares_memory(view, shapes[7]["image"])
    assert not any(v.flags.writeable for v in shapes[7].values() if isinstance(v, np.ndarray))
    with pytest.raises(reader.PackError, match="no view"):
        shapes.view("masks", 7)


def test_indices_fields_and_columns(shapes):
    dataset = reader.Dataset(shapes, fields=["path", "masks"])
    assert dataset[-1].keys() == {"path", "masks"}
    assert (dataset[-1]["path"], dataset[0]["masks"].shape) == ("19.png", (0, 48, 64))
    assert dataset.column("image_id").tolist() == list(range(100, 120))
    with pytest.raises(IndexError):
        dataset[20]
    with pytest.raises(reader.PackError, match="no field 'box'"):
        reader.Dataset(shapes, fields=["box"])


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]
)
def test_editing_a_sample_changes_no_later_read(tmp_path, options):
    pack = build_coco(tmp_path, shapes_coco(tmp_path, 6), resize=[20, 20], storage="float32")
    loader = DataLoader(
        reader.Dataset(pack, transform=vandal), 3, collate_fn=reader.collate, **options
    )
    for _ in range(3):
        for sample, plain in zip([s for b in loader for s in reader.unbatch(b)], pack, strict=True):
            assert np.array_equal(sample["image"].permute(1, 2, 0), plain["image"])
            assert np.array_equal(sample["boxes"], plain["boxes"])
            assert np.array_equal(sample["masks"], plain["masks"])


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_start_methods(shapes, method):
    dataset = reader.Dataset(shapes.path)
    expected = list(dataset)
    assert len(pickle.dumps(dataset)) < 10_000
    loader = DataLoader(
        dataset, 8, num_workers=1, collate_fn=reader.collate, multiprocessing_context=method
    )
    for got, sample in zip([s for b in loader for s in reader.unbatch(b)], expected, strict=True):
        same_samples(got, sample)


def test_declared_shape_decides_between_stacked_and_ragged(tmp_path, shapes):
    native = reader.Dataset(build_coco(tmp_path, shapes_coco(tmp_path, 3)))
    assert isinstance(reader.collate([native[1], native[1]])["image"], reader.Ragged)
    fixed = reader.Dataset(shapes, transform=dict)
    batch = reader.collate([fixed[1], fixed[5]])
    assert batch["image"].shape == (2, 3, 48, 64)
    assert isinstance(batch["boxes"], reader.Ragged)
    assert batch["path"] == ["1.png", "5.png"]


def test_a_collate_function_may_edit_samples_first(shapes):
    def doubling(samples):
        for sample in samples:
            sample["image_id"] *= 2
        return reader.collate(samples)

    subset = Subset(reader.Dataset(shapes), [4, 2])
    assert next(iter(DataLoader(subset, 2, collate_fn=doubling)))["image_id"].tolist() == [208, 204]


def test_default_collate_and_subclasses(shapes):
    class Pairs(reader.Dataset):
        def __getitem__(self, index):
            return {"id": super().__getitem__(index)["image_id"] + 1}

    assert next(iter(DataLoader(reader.Dataset(shapes, ["image"]), 4)))["image"].shape == (
        4,
        3,
        48,
        64,
    )
    for loader in (DataLoader(Pairs(shapes), 2), reader.Loader(Pairs(shapes), 2)):
        assert next(iter(loader))["id"].tolist() == [101, 102]


def test_ragged(shapes):
    dataset = reader.Dataset(shapes)
    boxes = reader.collate([dataset[i] for i in (3, 0, 1)])["boxes"]
    assert [len(b) for b in boxes] == [3, 0, 1]
    assert torch.equal(boxes[-1], dataset[1]["boxes"])
    assert len({b.untyped_storage().data_ptr() for b in boxes}) == 1
    assert boxes.to(torch.float64)[0].dtype == torch.float64
    padded, valid = boxes.padded()
    assert valid.tolist() == [[True] * 3, [False] * 3, [True, False, False]]
    assert torch.equal(padded[valid], torch.cat(list(boxes)))
    assert not padded[~valid].any()
    assert reader.collate([dataset[0], dataset[4]])["masks"].padded()[0].shape == (2, 0, 48, 64)


def test_mistakes_that_would_change_the_pixels(shapes):
    with pytest.raises(ValueError, match="normalize twice"):
        reader.Dataset(shapes, transform=reader.Normalize(shapes))
    with pytest.raises(ValueError, match="go in the recipe"):
        reader.Dataset(shapes, normalize="minmax")
    with pytest.raises(TypeError, match="augment="):
        reader.Dataset(shapes, transform=reader.RandomFlip())
