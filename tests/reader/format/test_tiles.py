"""`storage: tiles` gives what `raw` does, from only the tiles that it needs."""

import warnings

import numpy as np
import pytest
import zstandard
from augmenting import assert_same_batch, batch_of, photo, written
from support import noise

import reader
from reader.format import codecs
from reader.store.pack import store_of

STEPS = [
    [],
    [reader.RandomCrop(50, foreground=0.5), reader.RandomFlip(0.5, 0.5)],
    [reader.RandomResizedCrop(40, scale=(0.01, 0.6))],
    [reader.RandomRotation(180), reader.RandomCrop(40)],
    [reader.Resize(90), reader.RandomCrop(20), reader.RandomRot90()],
    [reader.RandomAffine(30, (1, 1), (0.3, 2), size=30)],
    [reader.RandomCrop(40, padding=200)],
    [reader.RandomApply([reader.ColorJitter(0.4, 0.4)]), reader.RandomCrop(30)],
    [reader.RandomCrop(30), reader.Mosaic(30)],
]


@pytest.mark.parametrize("image", [photo(300, 400), noise(257, 385, 2, dtype=np.uint16)], ids=len)
def test_it_equals_raw(tmp_path, image):
    sample = {"image": image, "mask": (image[..., 0] % 5).astype(np.uint8)}
    raw, tiles = (
        written(tmp_path, [sample], {"mask": {"kind": "mask", "storage": own}}, storage=own)
        for own in ("raw", "tiles")
    )
    assert np.array_equal(tiles[0]["image"], image)
    assert [store_of(pack).manifest.format_version for pack in (raw, tiles)] == [1, 2]
    for steps in STEPS:
        assert_same_batch(batch_of(tiles, steps, [0] * 16), batch_of(raw, steps, [0] * 16))


@pytest.mark.parametrize("first", [[], [reader.RandomRotation(5)]], ids=len)
def test_a_crop_decodes_the_tiles_that_it_touches(tmp_path, monkeypatch, first):
    pack = written(tmp_path, [noise(640, 640, 3)], storage="tiles")
    frames, decode = [], codecs._from_planes
    monkeypatch.setattr(codecs, "_from_planes", lambda *given: frames.append(1) or decode(*given))
    batch_of(pack, [*first, reader.CenterCrop(100)])
    assert len(frames) == 1


def test_the_bytes_are_as_the_format_says(tmp_path):
    image = noise(130, 200, 1, dtype=np.uint16)
    pack = written(tmp_path, [image], storage="tiles")
    data = np.load(
        f"{pack.path}/{store_of(pack).manifest.shards[0].pixels['image'].name}"
    ).tobytes()
    offsets = np.frombuffer(data, "<u8", 5)
    low, high = np.frombuffer(zstandard.decompress(data[offsets[1] : offsets[2]]), "u1").reshape(
        2, 128, 72
    )
    assert np.array_equal(low + 256 * high.astype(int), image[:128, 128:, 0])
    assert (offsets[0], offsets[-1]) == (40, len(data))


def test_a_wrong_offset_is_an_error(tmp_path):
    pack = written(tmp_path, [noise(130, 200, 1)], storage="tiles")
    with open(
        f"{pack.path}/{store_of(pack).manifest.shards[0].pixels['image'].name}", "r+b"
    ) as file:
        file.seek(128 + 8)
        file.write(b"\xff" * 8)
    with pytest.raises(reader.PackError, match="tiles picture is damaged"):
        reader.Dataset(pack.path, verify=False)[0]


def test_small_crops_of_zstd_say_what_they_cost(tmp_path):
    image = np.zeros((512, 1024, 1), np.uint8)
    zstd, tiles = (written(tmp_path, [image], storage=own) for own in ("zstd", "tiles"))
    with pytest.warns(match="each 64x64 crop decodes all 512x1024 .* 128 times .* storage: tiles"):
        reader.Dataset(zstd, augment=reader.RandomCrop(64))
    with warnings.catch_warnings(action="error"):
        reader.Dataset(tiles, augment=reader.RandomCrop(64))
        reader.Dataset(zstd, augment=reader.RandomCrop(400))
        reader.Dataset(zstd, augment=[reader.Resize(70), reader.RandomCrop(64)])
