import numpy as np
import pytest
import torch
from PIL import Image
from support import (
    build_coco,
    build_folder,
    build_pairs,
    levels_apart,
    noise,
    same_samples,
    save,
    shapes_coco,
)
from torch.utils.data import DataLoader

import reader


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    root = tmp_path_factory.mktemp("native")
    return build_coco(root, shapes_coco(root))


def window_of(sample):
    """The source pixels that a sample shows, as Pillow's box."""
    height, width = sample["image"].shape[1:]
    return reader.to_original(torch.tensor([0.0, 0, width, height]), sample).round().int().tolist()


@pytest.mark.parametrize(
    "augment",
    [
        [reader.RandomCrop((30, 25))],
        [reader.CenterCrop(21), reader.RandomFlip(vertical=0.5)],
        [reader.RandomFlip(), reader.RandomCrop(33), reader.RandomFlip(), reader.RandomCrop(20)],
        [reader.RandomResizedCrop((24, 56)), reader.RandomFlip(vertical=0.5)],
        [reader.RandomFlip(1)],
    ],
    ids=str,
)
def test_every_field_moves_alike(native, augment):
    loader = reader.Loader(reader.Dataset(native, augment=augment), 7)
    for sample in (s for _ in range(3) for batch in loader for s in reader.unbatch(batch)):
        plain, box = native[sample["image_id"] - 100], window_of(sample)
        size, (sx, sy) = sample["image"].shape[:0:-1], sample["resize_scale"].tolist()

        def moved(pixels, how, box=box, size=size, sx=sx, sy=sy):
            return np.asarray(Image.fromarray(pixels).crop(box).resize(size, how))[
                :: int(np.sign(sy)), :: int(np.sign(sx))
            ]

        assert (
            levels_apart(sample["image"].permute(1, 2, 0), moved(plain["image"], Image.BILINEAR))
            <= 1
        )
        assert sample["valid_size"].tolist() == [*size[::-1]]
        clipped = plain["boxes"].clip(box[:2] * 2, box[2:] * 2)
        kept = (clipped[:, 2:] > clipped[:, :2]).all(axis=1)
        assert sample["labels"].tolist() == plain["labels"][kept].tolist()
        np.testing.assert_allclose(
            reader.to_original(sample["boxes"], sample), clipped[kept], atol=1e-3
        )
        for mask, ours, points, theirs in zip(
            sample["masks"],
            sample["boxes"],
            sample["keypoints"],
            plain["keypoints"][kept],
            strict=True,
        ):
            y, x = np.mgrid[: size[1], : size[0]] + 0.5
            margin = np.minimum.reduce(
                [x - ours[0].item(), y - ours[1].item(), ours[2].item() - x, ours[3].item() - y]
            )
            assert mask[margin > 1e-3].all()
            assert not mask[margin < -1e-3].any()
            theirs = theirs[[1, 0, 2]] if sx * sy < 0 else theirs
            inside = ((theirs[:, :2] >= box[:2]) & (theirs[:, :2] <= box[2:])).all(axis=1) & (
                theirs[:, 2] > 0
            )
            back = (points[:, :2] - sample["resize_offset"]) / sample["resize_scale"]
            assert points[:, 2].tolist() == (theirs[:, 2] * inside).tolist()
            np.testing.assert_allclose(back[inside], theirs[inside, :2], atol=1e-3)


def test_members_of_different_sizes(tmp_path):
    for i in range(4):
        small = noise(10 + i, 14, seed=i)
        for name, pixels in [
            ("hr", small.repeat(3, 0).repeat(3, 1)),
            ("lr", small),
            ("mask", small),
        ]:
            save(tmp_path / name / f"{i}.png", pixels)
    pack = build_pairs(
        tmp_path, tmp_path, {n: n for n in ("hr", "lr", "mask")}, fields={"mask": {"kind": "mask"}}
    )
    batch = next(
        iter(
            reader.Loader(
                reader.Dataset(pack, augment=[reader.RandomCrop(5), reader.RandomFlip()]), 4
            )
        )
    )
    assert (batch["hr"].shape, batch["mask"].dtype) == ((4, 1, 15, 15), torch.int64)
    assert torch.equal(batch["hr"][..., ::3, ::3], batch["lr"])
    assert torch.equal(batch["mask"], batch["lr"][:, 0])
    with pytest.raises(reader.PackError, match="sample 0: a 11x11 crop does not fit a 10x14"):
        list(reader.Loader(reader.Dataset(pack, augment=[reader.RandomCrop(11)]), 4))


def test_loader_draws_follow_from_the_position(native):
    dataset = reader.Dataset(native, augment=[reader.RandomResizedCrop(16)])
    loaders = [
        reader.Loader(dataset, size, shuffle=True, threads=threads)
        for size, threads in [(3, 0), (8, 3)]
    ]
    for first, second in zip(
        *([s for b in loader for s in reader.unbatch(b)] for loader in loaders), strict=True
    ):
        same_samples(first, second)


def test_no_two_workers_or_epochs_draw_alike(native):
    dataset = reader.Dataset(
        native, ["resize_offset", "resize_scale"], [reader.RandomResizedCrop(16)]
    )
    options = {"num_workers": 4, "persistent_workers": True, "collate_fn": reader.collate}
    loader = DataLoader(dataset, 4, sampler=[0] * 16, **options)
    assert len({str(batch) for _ in range(3) for batch in loader}) == 12


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}])
def test_partial_jpeg_decoding_equals_the_whole(tmp_path, options):
    smooth = np.asarray(Image.fromarray(noise(9, 9, 3)).resize((333, 411), Image.BICUBIC))
    save(tmp_path / "data/a.jpg", smooth, **options)
    raw, jpeg = (build_folder(tmp_path / "data", tmp_path / s, storage=s) for s in ("raw", "jpeg"))
    for step, levels in [(reader.RandomCrop(60), 0), (reader.RandomResizedCrop(40), 12)]:
        loaders = [
            reader.Loader(reader.Dataset(p, augment=[step]), 40, sampler=[0] * 40)
            for p in (raw, jpeg)
        ]
        (whole,), (partial,) = loaders
        assert levels_apart(partial["image"], whole["image"]) <= levels
        assert (partial["image"].float() - whole["image"]).abs().mean() < 1


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    "keys", [{"normalize": "imagenet"}, {}, {"channels": "rgba", "normalize": "unit"}]
)
def test_streaming_stores_equal_plain_ones(tmp_path, monkeypatch, keys, channels_last):
    pack = build_coco(tmp_path, shapes_coco(tmp_path, 5), resize=[48, 601], **keys)
    for augment in ([], [reader.RandomFlip()]):
        batches = []
        for limit in (0, 2**60):
            monkeypatch.setattr("reader.batches.host._STREAM_BYTES", limit)
            batches += reader.Loader(
                reader.Dataset(pack, augment=augment), 5, channels_last=channels_last
            )
        assert torch.equal(batches[0]["image"], batches[1]["image"])
