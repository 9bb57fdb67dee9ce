"""With no option set, a flipped bit is found before its bytes are served, and only once."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import xxhash
from augmenting import batch_of, photo, scene, written
from made_volumes import build_volumes, placed, write_case
from servers import web_server
from support import ROOT, noise, not_on_windows
from torch.utils.data import DataLoader

import packer
import reader
from reader.format.codecs import CODECS
from reader.store import checker
from reader.store.pack import store_of

FROZEN = ROOT / "tests/frozen"


def flip(path, at):
    with open(path, "r+b") as file:
        file.seek(at)
        byte = file.read(1)[0]
        file.seek(at)
        file.write(bytes([byte ^ 4]))


def damage(pack, row, share=0.5, name="image"):
    """Flips a bit of a picture in the first shard. Gives the file's name."""
    store = store_of(reader.Pack(pack, verify=False))
    shard = (store.manifest.pool or store.manifest.shards)[0]
    index = pa.ipc.open_file(Path(pack, shard.index.name).read_bytes()).read_all()
    start, size, *_ = index[f"{name}.extent"][row].as_py()
    flip(Path(pack, shard.pixels[name].name), 128 + start + int(size * share))
    return Path(shard.pixels[name].name).name


READERS = {
    "Pack": lambda path, rows: [reader.Pack(path)[row] for row in rows],
    "Dataset": lambda path, rows: [reader.Dataset(path)[row] for row in rows],
    "collate": lambda path, rows: reader.collate(reader.Dataset(path).__getitems__(rows)),
    "crop": lambda path, rows: batch_of(reader.Pack(path), reader.RandomCrop(9), rows),
    "mosaic": lambda path, rows: batch_of(reader.Pack(path), reader.Mosaic(30), rows),
    "colours": lambda path, rows: batch_of(reader.Pack(path), reader.ColorJitter(0.4), rows),
}


@pytest.mark.parametrize("storage", CODECS)
@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_in_every_storage_and_by_every_way_of_reading(tmp_path, storage, read):
    pictures = [photo(seed=n) for n in range(4)]
    path = written(tmp_path, pictures, storage=storage, normalize="unit").path
    name = damage(path, 2)
    read(path, [0, 1, 3])
    with pytest.raises(reader.PackError, match=f"{name} is damaged.* sample 2 .*packer build"):
        read(path, [0, 2, 3])


@pytest.mark.parametrize("storage", ["raw", "compact", "zstd"])
def test_in_a_mixture_and_on_the_way_to_a_device(tmp_path, storage):
    good, bad = (written(tmp_path, [photo(), photo(seed=1)], storage=s) for s in ("raw", storage))
    name = damage(bad.path, 1)
    mixture = reader.Mixture([reader.Dataset(pack.path) for pack in (good, bad)])
    with pytest.raises(reader.PackError, match=f"sample 3: .*{name}.* sample 1 "):
        list(reader.Loader(mixture, 4))
    with pytest.raises(reader.PackError, match=f"{name}.* sample 1 "):
        reader.Loader(reader.Dataset(bad.path), resident=True)


def test_in_a_mask_that_only_guides_a_crop(tmp_path):
    path = written(tmp_path, [scene(0, 40, 52)]).path
    name = damage(path, 0, name="mask")
    with pytest.raises(reader.PackError, match=name):
        reader.Dataset(path, ["image"], reader.RandomCrop(8, foreground=1))[0]


@pytest.mark.parametrize("size", [(1, 1), (2, 2), (2, 3), (8, 8)], ids=str)
def test_in_the_smallest_pictures(tmp_path, size):
    pictures = [noise(*size, 3, seed=n) for n in range(3)]
    path = written(tmp_path, pictures).path
    assert np.array_equal(batch_of(reader.Pack(path), [])["image"].permute(0, 2, 3, 1), pictures)
    damage(path, 1)
    with pytest.raises(reader.PackError, match="of sample 1 "):
        batch_of(reader.Pack(path), [])


def test_verify_false_serves_it(tmp_path):
    path = written(tmp_path, [photo()]).path
    damage(path, 0)
    assert (
        reader.Dataset(path, verify=False)[0]["image"].permute(1, 2, 0).numpy() != photo()
    ).sum() == 1


@pytest.mark.parametrize("read", [lambda d: d[0], lambda d: d.pack[0]], ids=["kernel", "NumPy"])
def test_a_picture_is_checked_once(tmp_path, read):
    dataset = reader.Dataset(written(tmp_path, [photo()]))
    read(dataset)
    damage(dataset.pack.path, 0)
    assert (dataset[0]["image"].permute(1, 2, 0).numpy() != photo()).sum() == 1
    assert (dataset.pack[0]["image"] != photo()).sum() == 1


@not_on_windows
def test_forked_workers_share_what_they_have_checked(tmp_path):
    dataset = reader.Dataset(written(tmp_path, [photo()]).path)
    loader = DataLoader(dataset, num_workers=1, multiprocessing_context="fork")
    (before,) = loader
    damage(dataset.pack.path, 0)
    (after,) = loader
    assert (before["image"] != after["image"]).sum() == 1


@pytest.mark.parametrize("storage", ["raw", "compact", "tiles"])
@pytest.mark.parametrize("size", [(1400, 1400), (24, 90_000)], ids=str)
def test_a_crop_of_a_large_picture_checks_only_its_pieces(tmp_path, storage, size):
    path, crop = written(tmp_path, [noise(*size, 3)], storage=storage).path, reader.CenterCrop(20)
    name = damage(path, 0, 0.999)
    reader.Dataset(path, augment=crop)[0]
    for whole in (reader.Dataset(path), reader.Pack(path)):
        with pytest.raises(reader.PackError, match=name):
            whole[0]


@pytest.mark.parametrize("storage", ["raw", "compact", "tiles"])
def test_a_crop_is_whole_or_refused_wherever_the_damage_is(tmp_path, storage):
    path = written(tmp_path, [noise(1200, 1200, 3)], storage=storage).path
    steps = [reader.RandomRotation(30), reader.RandomCrop(150)]
    clean, refused = [batch_of(reader.Pack(path), steps, seed=n)["image"] for n in range(12)], 0
    pixels = np.load(next(Path(path).glob("shards/*.npy")), mmap_mode="r+").reshape(-1)
    pixels[len(pixels) // 2 : len(pixels) // 2 + 200_000] ^= 64
    for seed, expected in enumerate(clean):
        try:
            assert batch_of(reader.Pack(path), steps, seed=seed)["image"].equal(expected)
        except reader.PackError:
            refused += 1
    assert 0 < refused < 12


@pytest.mark.parametrize("storage", ["raw", "tiles"])
def test_a_patch_of_a_volume_checks_only_its_pieces(tmp_path, storage):
    voxels = noise(128, 128, 128, dtype=np.int16)
    write_case(tmp_path, "a", voxels, np.zeros(voxels.shape, np.uint8), placed())
    path = build_volumes(tmp_path, storage=storage).path
    damage(path, 0, 0.05)
    reader.Dataset(path, augment=reader.CenterCrop((16, 16, 16)))[0]
    with pytest.raises(reader.PackError, match="of sample 0 "):
        reader.Dataset(path, augment=reader.CenterCrop((126, 126, 126)))[0]


def table_path(pack):
    return Path(pack, store_of(pack).manifest.shards[0].table.name)


def test_in_a_table(tmp_path):
    packer.write([{"score": 1000.5 + n} for n in range(9)], tmp_path / "p")
    path = table_path(tmp_path / "p")
    flip(path, path.read_bytes().index(np.float64(1004.5).tobytes()))
    for read in (lambda p: reader.Dataset(p)[4], lambda p: reader.Pack(p).column("score")):
        with pytest.raises(reader.PackError, match=f"{path.name}.* samples 0 to 8 .*packer build"):
            read(tmp_path / "p")


@pytest.mark.parametrize(
    "lengths", [[100_000] * 60, range(100_000, 100_060)], ids=["fixed", "list"]
)
def test_a_large_table_is_checked_as_it_is_read(tmp_path, lengths):
    values = [noise(length, seed=n) for n, length in enumerate(lengths)]
    packer.write([{"bits": one, "n": n} for n, one in enumerate(values)], tmp_path / "p")
    path = table_path(tmp_path / "p")
    flip(path, path.read_bytes().index(values[30][:32].tobytes()))
    for kind in (reader.Dataset, reader.Pack):
        opened = kind(tmp_path / "p")
        assert np.array_equal(opened[3]["bits"], values[3])
        assert opened.column("n").tolist() == list(range(60))
        with pytest.raises(reader.PackError, match=f"{path.name}.* sample 30 "):
            opened[30]
    flip(path, path.read_bytes().index(np.arange(60).tobytes()))
    with pytest.raises(reader.PackError, match="samples 0 to 59"):
        reader.Pack(tmp_path / "p").column("n")


def test_damage_in_the_cache_of_a_url_is_fetched_anew(tmp_path):
    (tmp_path / "served").mkdir()
    with web_server(written(tmp_path / "served", [photo()]).path) as server:
        reader.Pack(server.url, cache=tmp_path / "c")[0]
        flip(next((tmp_path / "c").glob("shards/*.npy")), 300)
        with pytest.raises(reader.PackError, match=r"the cached copy of .* run again"):
            reader.Pack(server.url, cache=tmp_path / "c")[0]
        assert np.array_equal(reader.Pack(server.url, cache=tmp_path / "c")[0]["image"], photo())


@pytest.mark.parametrize("quick", [True, False], ids=["small files", "large files"])
@pytest.mark.parametrize("name", ["mask", "zstd", "jpeg", "half"])
def test_in_packs_of_format_1(tmp_path, monkeypatch, name, quick):
    """A large file of a lossy storage has no hash but that of the whole."""
    monkeypatch.setattr(checker, "_QUICK_BYTES", 1 << 20 if quick else 0)
    path = shutil.copytree(FROZEN / "v1/storages.pack", tmp_path / "p")
    reader.Dataset(path, [name])[1]
    file = damage(path, 1, 0.99, name)
    verify = None if quick or name in ("mask", "zstd") else True
    with pytest.raises(reader.PackError, match=file):
        reader.Dataset(path, [name], verify=verify)[1]


def test_a_rebuild_adds_checksums_and_keeps_the_pixel_files(tmp_path):
    shutil.copytree(FROZEN / "462e7d7", tmp_path / "copy")
    recipe, path = tmp_path / "copy/classes.yaml", tmp_path / "copy/classes.pack"
    before = {file: os.stat(file).st_ino for file in path.glob("shards/*.npy")}
    result = packer.build(recipe, workers=0)
    assert (result["images_decoded"], result["images_copied"]) == (0, 0)
    assert "checksums added" in result["reasons"][0]
    assert {file: os.stat(file).st_ino for file in path.glob("shards/*.npy")} == before
    assert packer.build(recipe, workers=0)["reasons"] == ["nothing changed"]
    assert packer.build(recipe, tmp_path / "fresh", workers=0)["pack_id"] == result["pack_id"]
    damage(path, 1)
    reader.Dataset(path)[0]
    with pytest.raises(reader.PackError, match="of sample 1 "):
        reader.Dataset(path)[1]


def test_the_checksums_are_as_the_format_says(tmp_path):
    pictures = [noise(600, 600, 3), noise(10, 20, 3)]
    pack = Path(written(tmp_path, pictures).path)
    shard = json.loads((pack / "manifest.json").read_text())["shards"][0]
    index = pa.ipc.open_file((pack / shard["index"]["name"]).read_bytes()).read_all()
    large, small = (picture.tobytes() for picture in pictures)
    assert index["image.checksums"].to_pylist() == [
        [xxhash.xxh3_64_intdigest(large[at : at + 65536], 600) for at in range(0, 1080000, 65536)],
        [xxhash.xxh3_64_intdigest(small, 20)],
    ]
