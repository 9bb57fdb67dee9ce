"""`Mixture` and `select`, against the parts read alone and against one pack of all samples."""

import pickle

import numpy as np
import pytest
import torch
from augmenting import assert_same_batch
from support import build_coco, labelled, noise, same_samples, shapes_coco
from torch.utils.data import ConcatDataset, DataLoader

import packer
import reader


def part(path, names, count, first=0, size=(8, 8), channels=3, augment=None, **keys):
    """Sample i has the `id` first + i, and the class `names[i % len(names)]`."""
    ids = range(first, first + count)
    samples = [
        {"image": noise(*size, channels, seed=i), "label": (i - first) % len(names), "id": i}
        for i in ids
    ]
    packer.write(samples, path, fields={"image": {"kind": "image", **keys}}, classes=names)
    return reader.Dataset(path, augment=augment)


@pytest.fixture
def pets(tmp_path):
    return [
        part(tmp_path / "a", ["cat", "dog"], 6, normalize="imagenet"),
        part(tmp_path / "b", ["ant", "dog", "cat"], 30, 100, normalize="unit", storage="zstd"),
    ]


def epoch(loader):
    return [sample for batch in loader for sample in reader.unbatch(batch)]


def ids(loader):
    return [int(sample["id"]) for sample in epoch(loader)]


@pytest.mark.parametrize("stock", [False, True])
def test_each_sample_is_its_parts_with_its_class_by_name(pets, stock):
    mixture = reader.Mixture(pets)
    assert (len(mixture), mixture.classes) == (36, {0: "cat", 1: "dog", 2: "ant"})
    loader = reader.Loader(mixture, 5, shuffle=True)
    if stock:
        loader = DataLoader(mixture, 5, shuffle=True, num_workers=1, collate_fn=reader.collate)
    samples = epoch(loader)
    assert sorted(int(sample["id"]) for sample in samples) == [*range(6), *range(100, 130)]
    for sample in [*samples, mixture[0], mixture[-1]]:
        own = pets[int(sample["dataset"])]
        alone = own[int(sample["id"]) % 100]
        assert torch.equal(sample["image"], alone["image"])
        assert mixture.classes[int(sample["label"])] == own.classes[int(alone["label"])]
        restored = mixture.denormalize(sample["image"], sample=sample).permute(1, 2, 0)
        assert np.allclose(restored, noise(8, 8, 3, seed=int(sample["id"])), atol=1e-3)
    assert mixture.column("label").tolist() == [int(sample["label"]) for sample in mixture]


def test_weights_are_shares_and_no_sample_is_left_out_for_good(pets):
    loader = reader.Loader(reader.Mixture(pets, [2, 1], length=30), 4, shuffle=True)
    epochs = [ids(loader) for _ in range(30)]
    for own in epochs:
        small, large = np.bincount([i for i in own if i < 100]), [i for i in own if i >= 100]
        assert (sorted(small), len(large), len(set(large))) == ([3, 3, 3, 3, 4, 4], 10, 10)
    assert len({i for own in epochs for i in own}) == 36
    again = reader.Loader(pickle.loads(pickle.dumps(loader.dataset)), 4, shuffle=True)
    first = next(iter(again))["id"].tolist()
    loader.load_state_dict(again.state_dict())
    assert first + ids(loader) == epochs[0]
    with pytest.raises(reader.PackError, match="no fixed order"):
        loader.dataset.column("label")
    with pytest.raises(reader.PackError, match="saved with data"):
        reader.Loader(reader.Mixture(pets, [1, 2], 30), 4, True).load_state_dict(again.state_dict())


def test_each_part_keeps_its_steps_and_transform(pets):
    def tagged(sample):
        return {"image": sample["image"], "name": f"class {int(sample['label'])}"}

    mirror = [reader.RandomHorizontalFlip(1)]
    parts = [reader.Dataset(own.pack, transform=tagged) for own in pets]
    mixture = reader.Mixture([parts[0].select([1]), parts[1].augmented(mirror).select([0])])
    (batch,) = reader.Loader(mixture, 2)
    assert (batch["name"], batch["dataset"].tolist()) == (["class 1", "class 2"], [0, 1])
    assert torch.equal(
        batch["image"], torch.stack([pets[0][1]["image"], pets[1][0]["image"].flip(2)])
    )


@pytest.mark.parametrize("step", [reader.MixUp, reader.CutMix])
@pytest.mark.parametrize("storage", ["raw", "zstd"])
def test_classes_mix_across_parts_as_in_one_pack(tmp_path, step, storage):
    steps = [reader.RandomResizedCrop(6), step()]
    first = part(tmp_path / "a", ["cat", "dog"], 4, normalize="imagenet")
    second = part(tmp_path / "b", ["dog", "ant"], 4, 4, normalize="imagenet", storage=storage)
    samples = [
        {"image": noise(8, 8, 3, seed=i), "label": n, "id": i}
        for i, n in enumerate([0, 1, 0, 1, 1, 2, 1, 2])
    ]
    fields = {"image": {"kind": "image", "normalize": "imagenet"}}
    whole = reader.Dataset(
        packer.write(samples, tmp_path / "c", fields=fields)["output"], None, steps
    )
    (ours,) = reader.Loader(reader.Mixture([first, second]).augmented(steps), 8, shuffle=True)
    assert torch.equal(ours.pop("dataset"), ours["id"] // 4)
    same_samples(ours, next(iter(reader.Loader(whole, 8, shuffle=True))))


def test_a_mixed_sample_has_its_own_parts_normalization(pets):
    mixture = reader.Mixture([own.select([0]) for own in pets]).augmented(reader.MixUp())
    (batch,) = reader.Loader(mixture, 2)
    pixels = np.stack([noise(8, 8, 3, seed=seed) for seed in (0, 100)]).astype(float)
    weights = batch["label"][:, [0, 2]].numpy()  # cat and ant
    restored = mixture.denormalize(batch["image"], sample=batch).permute(0, 2, 3, 1)
    assert np.abs(restored.numpy() - np.tensordot(weights, pixels, 1)).max() <= 1


def test_parts_with_other_steps_mix_within_themselves(pets):
    parts = [pets[0].augmented(reader.MixUp()), pets[1].augmented(reader.CutMix())]
    (batch,) = reader.Loader(reader.Mixture([own.select([0, 1]) for own in parts]), 4)
    assert batch["label"].sum(1).tolist() == pytest.approx([1] * 4)
    assert not batch["label"][:2, 2].any() and not batch["label"][2:, 0].any()


def test_instances_mix_across_parts_as_in_one_pack(tmp_path):
    coco = shapes_coco(tmp_path, 8)
    steps = [reader.Mosaic(48), reader.RandomAffine(10, size=48), reader.CleanInstances()]

    def packed(name, images, labels):
        kept = [a for a in coco["annotations"] if a["image_id"] in {i["id"] for i in images}]
        own = coco | {"images": images, "annotations": kept}
        pack = build_coco(tmp_path, own, {"labels": labels}, output=tmp_path / name)
        return reader.Dataset(pack, augment=steps)

    parts = [packed("a", coco["images"][:3], "id"), packed("b", coco["images"][3:], "index")]
    ours = epoch(reader.Loader(reader.Mixture(parts), 4, shuffle=True))
    theirs = epoch(reader.Loader(packed("c", coco["images"], "id"), 4, shuffle=True))
    assert sum(len(sample["masks"]) for sample in ours) > 8
    for one, other in zip(ours, theirs, strict=True):
        del one["dataset"]
        same_samples(one, other)


def test_sizes_that_differ_are_ragged_in_every_batch(pets, tmp_path):
    other = part(tmp_path / "c", ["cat"], 4, size=(6, 10), normalize="minmax")
    mixture = reader.Mixture([pets[0], other])
    batches = list(reader.Loader(mixture, 4))
    assert all(isinstance(batch["image"], reader.Ragged) for batch in batches)
    assert batches[1]["image_min"].isnan().tolist() == [True, True, False, False]
    loader = reader.Loader(mixture, batch_sampler=reader.AspectRatioSampler(mixture, 2), pad=1)
    assert {batch["image"].shape[2:] for batch in loader} == {(8, 8), (6, 10)}
    assert packer.preview(mixture).width > 8
    twice = reader.Loader(ConcatDataset([mixture, mixture]), 20, pad=1)
    assert torch.equal(*next(iter(twice))["image"].chunk(2))


def test_super_resolution_parts(pets):
    parts = [reader.SuperResolutionDataset(own, 2, None) for own in pets]
    batch = next(iter(reader.Loader(reader.Mixture(parts), 8)))
    assert torch.equal(batch["lr"][7], parts[1][1]["lr"])


def test_what_is_refused(pets, tmp_path, shapes):
    gray = part(tmp_path / "c", ["cat"], 2, channels=1)
    with pytest.raises(
        reader.PackError, match=r"'image' is image of float32 with 3 .* uint8 with 1"
    ):
        reader.Mixture([pets[0], gray])
    with pytest.raises(reader.PackError, match=r"(?s)'label' is .* missing in part 1.*'boxes'"):
        reader.Mixture([pets[0], reader.Dataset(shapes)])
    for arguments, cause in [
        (([1],), "2 numbers"),
        (([1, -1],), "0 or more"),
        (([1, 1e-9],), "none"),
    ]:
        with pytest.raises(ValueError, match=cause):
            reader.Mixture(pets, *arguments)
    with pytest.raises(TypeError, match="part 1 is a list"):
        reader.Mixture([pets[0], [1]])
    with pytest.raises(reader.PackError, match="resident=True needs"):
        reader.Loader(reader.Mixture(pets), resident=True)
    with pytest.raises(reader.PackError, match="split or sample the parts"):
        reader.split(reader.Mixture(pets, [1, 1]), [0.5, 0.5])


@pytest.mark.parametrize(
    ("rows", "wanted"),
    [
        ([4, 4, -1, 0], [4, 4, 5, 0]),
        (np.arange(6) % 2 == 1, [1, 3, 5]),
        (torch.tensor([2, 1]), [2, 1]),
        (slice(4, None), [4, 5]),
        ([], []),
    ],
)
def test_select(pets, rows, wanted):
    chosen = pickle.loads(pickle.dumps(pets[0].select(rows)))
    assert ids(reader.Loader(chosen, 3)) == chosen.column("id").tolist() == wanted
    assert ids(reader.Loader(chosen.select(slice(1)), 3)) == wanted[:1]
    assert chosen.classes == pets[0].classes


def test_a_repeated_row_gives_other_crops(pets):
    rows = np.zeros(16, int)
    chosen = pets[0].select(rows).augmented(reader.RandomCrop(4))
    rows[:] = 1  # the selection has its own copy
    (batch,) = reader.Loader(chosen, 16)
    assert len(batch["image"].unique(dim=0)) > 4 and not batch["id"].any()
    for wrong, error in [
        ([6], IndexError),
        ([True], ValueError),
        ([0.5], TypeError),
        (3, TypeError),
    ]:
        with pytest.raises(error):
            pets[0].select(wrong)


def test_what_would_be_wrong_is_said(pets, tmp_path):
    with pytest.raises(reader.PackError, match="normalized differently"):
        reader.Normalize(reader.Mixture(pets))
    with pytest.raises(reader.PackError, match="part 1 have no names"):
        reader.Mixture([pets[0], part(tmp_path / "c", ["0", "1"], 2, normalize="unit")])
    tagging = reader.Dataset(pets[1].pack, transform=lambda sample: sample | {"tag": 1})
    with pytest.raises(reader.PackError, match="only some samples of a batch have 'tag'"):
        list(reader.Loader(reader.Mixture([pets[0], tagging]), 8))
    boxes = [{"boxes": torch.zeros(2, 4)}, {"boxes": torch.tensor([])}]
    with pytest.raises(reader.PackError, match=r"'boxes' .* \(2, 4\) .* \(0,\)"):
        reader.collate(boxes)


@pytest.mark.parametrize("steps", [[], [reader.RandomResizedCrop(5), reader.RandomFlip()]])
def test_parts_read_as_one_pack_equal_parts_read_one_by_one(tmp_path, steps):
    parts = []
    for number, names in enumerate([["cat", "dog"], ["dog", "ox"], ["emu", "cat"]]):
        samples = [{"image": noise(6 + number, 8, 3, seed=i), "label": i % 2} for i in range(7)]
        keys = {"kind": "image", "normalize": {"mean": number / 4, "std": 0.5}}
        path = tmp_path / str(number)
        packer.write(samples, path, fields={"image": keys}, classes=names, shard_size=400)
        parts.append(reader.Dataset(path, augment=steps).select(slice(number, None)))
    joined, apart = (reader.Mixture(parts, [3, 1, 2], 20) for _ in range(2))
    assert joined._together
    apart._together = None
    loaders = (reader.Loader(mixture, 10, True) for mixture in (joined, apart))
    for one, other in zip(*loaders, strict=True):
        assert_same_batch(one, other)


def test_a_sample_with_no_label_has_no_class(tmp_path):
    dataset = labelled(tmp_path, [0, 0, 1, 1, 1])
    packer.add_columns(dataset.pack, {"label": [0, 0, 1, 1, -100]}, tmp_path / "gap")
    dataset = reader.Dataset(tmp_path / "gap")
    assert 4 not in np.ravel(list(reader.ClassBalancedSampler(dataset, 2, 1, batches=20)))
    assert reader.Mixture([dataset, dataset]).column("label")[4] == -100
    (batch,) = reader.Loader(dataset.augmented(reader.MixUp()), 5)
    assert (batch["label"].sum(dim=1) > 0.9999).tolist() == [False, True, True, True, False]
