"""`Loader(pad=)`, and the sampler that keeps the padding small."""

import numpy as np
import pytest
import torch
from augmenting import assert_same_batch, batch_of, photo, scene, written
from support import build_coco, shapes_coco
from torch.utils.data import ConcatDataset

import reader

SIZES = [(20, 33), (41, 17), (8, 8)]
SCENES = [scene(i, *size, 2 - i) for i, size in enumerate(SIZES)]


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return written(tmp_path_factory.mktemp("scenes"), SCENES, normalize={"mean": 0.5, "std": 0.5})


def padded(values, height, width, fill=0):
    room = np.full((*values.shape[:-2], height, width), fill, np.float64)
    room[..., : values.shape[-2], : values.shape[-1]] = values
    return room


def unchanged(sample):
    return sample


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("way", ["host", "staged", "resident", "transform", "joined"])
@pytest.mark.parametrize(("pad", "size"), [(1, (41, 33)), (16, (48, 48))])
def test_pictures_lie_in_the_corner_of_one_tensor(scenes, pad, size, way, channels_last):
    steps, options = [reader.RandomFlip(1)], {"pad": pad, "channels_last": channels_last}
    if way in ("transform", "joined"):
        dataset = reader.Dataset(scenes, None, steps, unchanged if way == "transform" else None)
        (batch,) = reader.Loader(ConcatDataset([dataset] * 2), 3, sampler=[0, 4, 2], **options)
    else:
        batch = batch_of(
            scenes, steps, device=way == "staged", resident=way == "resident", **options
        )
    assert batch["valid_size"].tolist() == [list(size) for size in SIZES]
    layout = torch.channels_last if channels_last else torch.contiguous_format
    assert batch["image"].is_contiguous(memory_format=layout)
    for sample, plain in zip(reader.unbatch(batch), SCENES, strict=True):
        image = plain["image"].transpose(2, 0, 1)[..., ::-1] / 127.5 - 1
        np.testing.assert_allclose(sample["image"], padded(image, *size), atol=1e-6)
        np.testing.assert_array_equal(sample["mask"], padded(plain["mask"][:, ::-1], *size, 255))
        np.testing.assert_array_equal(sample["masks"], padded(plain["masks"][..., ::-1], *size))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_padding_in_another_dtype(scenes, dtype):
    got, expected = (batch_of(scenes, [], pad=8, dtype=own)["image"] for own in (dtype, None))
    torch.testing.assert_close(got, expected.to(dtype))


@pytest.mark.parametrize("resident", [False, True])
def test_a_pair_keeps_its_ratio(tmp_path, resident):
    pack = written(tmp_path, [{"lr": photo(h, w), "hr": photo(3 * h, 3 * w)} for h, w in SIZES])
    batch = batch_of(pack, [], pad=8, resident=resident)
    assert (batch["lr"].shape, batch["hr"].shape) == ((3, 3, 48, 40), (3, 3, 144, 120))
    assert batch["valid_size"].tolist() == batch["lr_valid_size"].tolist() == [*map(list, SIZES)]
    assert torch.equal(batch["hr_valid_size"], 3 * batch["valid_size"])


def test_valid_size_of_a_built_pack_is_the_size_before_padding(tmp_path):
    pack = build_coco(tmp_path, shapes_coco(tmp_path, 6))
    for steps in ([], [reader.RandomShortestSize([30, 50])], [reader.RandomRot90()]):
        sizes = batch_of(pack, steps)["image"].shapes[:, 1:]
        assert batch_of(pack, steps, pad=32)["valid_size"].tolist() == sizes.tolist()


def test_the_valid_size_covers_the_picture_after_a_border(tmp_path):
    """A mask of the padding is made from `valid_size`, counting from the top left corner."""
    pack = build_coco(tmp_path, shapes_coco(tmp_path, 6))
    batch = batch_of(pack, [reader.CenterCrop(100, pad_if_needed=True)], pad=32)
    for image, (height, width) in zip(batch["image"], batch["valid_size"].tolist(), strict=True):
        assert not image[:, height:].any()
        assert not image[:, :, width:].any()


def test_the_valid_size_follows_a_transform(tmp_path):
    pack = build_coco(tmp_path, shapes_coco(tmp_path, 3))
    dataset = reader.Dataset(pack, transform=lambda s: s | {"image": s["image"][:, :9, :7]})
    (batch,) = reader.Loader(dataset, 3, pad=4)
    assert batch["image"].shape == (3, 3, 12, 8)
    assert batch["valid_size"].tolist() == [[9, 7]] * 3


@pytest.mark.parametrize("pad", [0, -1, 2.5, True, "32"])
def test_a_bad_pad(scenes, pad):
    with pytest.raises(ValueError, match="pad is a whole number"):
        reader.Loader(reader.Dataset(scenes), pad=pad)


@pytest.fixture(scope="module")
def shaped(tmp_path_factory):
    """Wide and tall pictures whose shorter side is 8."""
    sides = np.random.default_rng(0).integers(8, 20, 203).tolist()
    shapes = [(8, side) if i % 3 else (side, 8) for i, side in enumerate(sides)]
    samples = [{"image": np.zeros(shape, np.uint8), "row": i} for i, shape in enumerate(shapes)]
    return reader.Dataset(written(tmp_path_factory.mktemp("shaped"), samples))


def test_each_epoch_has_each_sample_once_in_new_company(shaped):
    part = reader.split(shaped, [150, 53])[0]
    for dataset in (shaped, part, ConcatDataset([part, shaped])):
        sampler = reader.AspectRatioSampler(dataset, 4)
        first, second = list(sampler), list(sampler)
        for epoch in (first, second):
            assert len(epoch) == len(sampler)
            assert sorted(row for batch in epoch for row in batch) == [*range(len(dataset))]
        assert len({*map(frozenset, first)} & {*map(frozenset, second)}) < len(first) / 4
        assert list(reader.AspectRatioSampler(dataset, 4)) == first
        assert list(reader.AspectRatioSampler(dataset, 4, seed=1)) not in (first, second)


def test_little_is_padding(shaped):
    def waste(**options):
        batches = list(reader.Loader(shaped, pad=1, **options))
        used = sum(batch["valid_size"].prod(dim=1).sum().item() for batch in batches)
        return 1 - used / sum(batch["image"].numel() for batch in batches)

    assert waste(batch_sampler=reader.AspectRatioSampler(shaped, 4)) < 0.08
    assert waste(batch_size=4, shuffle=True) > 0.3


@pytest.mark.parametrize("ranks", [2, 3, 60])
def test_ranks_take_equally_many_batches(shaped, monkeypatch, ranks):
    shares = []
    for rank in range(ranks):
        monkeypatch.setattr("reader.loading.samplers.placement", lambda *_, r=rank: (r, ranks))
        shares.append(list(reader.AspectRatioSampler(shaped, 4)))
    assert {len(share) for share in shares} == {-(-51 // ranks)}
    batches = {tuple(batch) for share in shares for batch in share}
    assert sorted(row for batch in batches for row in batch) == [*range(203)]


def test_resuming_in_a_later_epoch(shaped):
    def make():
        dataset = shaped.augmented([reader.RandomShortestSize([6, 9])])
        return reader.Loader(dataset, batch_sampler=reader.AspectRatioSampler(dataset, 16), pad=4)

    loader, resumed = make(), make()
    list(loader)
    batches = iter(loader)
    next(batches)
    resumed.load_state_dict(loader.state_dict())
    for got, expected in zip([*resumed, *resumed], [*batches, *loader], strict=True):
        assert_same_batch(got, expected)
