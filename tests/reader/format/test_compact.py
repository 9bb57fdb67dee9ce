"""`storage: compact`: its bytes, how near it stays, and that it works wherever `raw` does."""

import ctypes
import io
import mmap

import numpy as np
import pyarrow as pa
import pytest
import xxhash
from augmenting import assert_same_batch, batch_of, photo, scene, written
from PIL import Image
from servers import web_server
from support import build, cli, cli_json, noise, not_on_windows, python, save

import packer
import reader
from packer.commands.init import init
from packer.pipeline import building
from reader.format import codecs
from reader.store.folder import Folder
from reader.store.pack import store_of

SIZES = [(1, 1), (1, 9), (5, 2), (4, 5), (37, 53), (64, 35), (9, 1100)]
STEPS = [
    [],
    [reader.RandomCrop(20, pad_if_needed=True), reader.RandomFlip(0.5, 0.5)],
    [reader.RandomResizedCrop(24, scale=(0.01, 1))],
    [reader.RandomRotation(180), reader.Resize((15, 17))],
    [reader.RandomAffine(30, (1, 1), (0.3, 2), size=30)],
    [reader.RandomApply([reader.ColorJitter(0.4, 0.4)]), reader.CenterCrop(9, pad_if_needed=True)],
    [reader.RandomApply([reader.GaussianBlur(3)])],
    [reader.Mosaic(30), reader.RandomAffine(10, size=20)],
    [reader.Resize((16, 16)), reader.TrivialAugmentWide(), reader.MixUp(num_classes=2)],
]


def by_the_format(data, height, width, channels):
    """The decoder that docs/format.md describes, a pixel at a time."""
    pixels, side = np.empty((height, width, channels), np.uint8), 8 - channels
    for y, x, c in np.ndindex(pixels.shape):
        at = 16 * (y // 4 * -(-width // side) + x // side)
        block = data[at : at + 16]
        column = 2 * channels + 2 * (x % side)
        step = int.from_bytes(block[column : column + 2], "little") >> 4 * (y % 4) & 15
        pixels[y, x, c] = (block[c] * (15 - step) + block[channels + c] * step + 7) // 15
    return pixels


def psnr(first, second):
    return 10 * np.log10(255**2 / np.square(first.astype(float) - second).mean())


def twins(folder, samples, **keys):
    """A compact pack, and a raw one of the pixels that NumPy decodes from it."""
    compact = written(folder, samples, storage="compact", **keys)
    images = [name for name, field in compact.fields.items() if field.kind == "image"]
    decoded = [one | {n: compact[i][n] for n in images} for i, one in enumerate(samples)]
    return compact, written(folder, decoded, **keys)


@pytest.fixture(scope="module", params=[1, 3])
def packs(request, tmp_path_factory):
    samples = [
        {"image": noise(*size, request.param, seed=n), "label": n % 2}
        for n, size in enumerate(SIZES)
    ]
    return twins(tmp_path_factory.mktemp("compact"), samples)


def test_the_bytes_are_as_the_format_says(packs):
    store = store_of(packs[0])
    assert store.manifest.format_version == 3
    for i, sample in enumerate(packs[0]):
        height, width, channels = sample["image"].shape
        data = store.stored("image", i)[0].tobytes()
        assert (height, width) == SIZES[i]
        assert len(data) == 16 * -(-height // 4) * -(-width // (8 - channels))
        assert np.array_equal(sample["image"], by_the_format(data, height, width, channels))


@pytest.mark.parametrize("channels", [1, 3])
def test_the_kernel_decodes_any_bytes_as_the_format_says(tmp_path, monkeypatch, channels):
    """Also those that our encoder never writes."""
    data = noise(16 * 30 * 41).tobytes()
    monkeypatch.setattr(codecs.Compact, "encode", lambda *_: data)
    shape = (120, 41 * (8 - channels), channels)
    dataset = reader.Dataset(written(tmp_path, [noise(*shape)], storage="compact"))
    assert np.array_equal(dataset[0]["image"].permute(1, 2, 0), by_the_format(data, *shape))


@pytest.mark.parametrize("steps", STEPS, ids=lambda steps: "".join(type(s).__name__ for s in steps))
@pytest.mark.parametrize("options", [{}, {"resident": True}, {"device": "staged"}], ids=str)
def test_every_back_end_gives_what_raw_does(packs, steps, options):
    rows = [*range(len(SIZES))] * 3
    fields = None if "MixUp" in str(steps) else ["image"]
    assert_same_batch(*(batch_of(pack, steps, rows, fields, **options) for pack in packs))


def test_it_stays_compact_on_the_device(packs):
    held = reader.Loader(reader.Dataset(packs[0]), resident=True)._backend._pixels["image"]
    assert held.nbytes == store_of(packs[0]).picture_column("image", "extent")[:, 1].sum()


def test_a_crop_reads_only_its_blocks(tmp_path):
    pack = written(tmp_path, [photo(80, 100)], storage="compact")
    before = batch_of(pack, [reader.CenterCrop(20)])
    path = f"{pack.path}/{store_of(pack).manifest.shards[0].pixels['image'].name}"
    blocks = np.load(path, mmap_mode="r+").reshape(20, 20, 16)
    kept = blocks[7:13, 8:12].copy()
    blocks[:], blocks[7:13, 8:12] = 0, kept
    changed = reader.Pack(pack.path, verify=False)
    assert_same_batch(batch_of(changed, [reader.CenterCrop(20)]), before)


@not_on_windows
@pytest.mark.parametrize("storage", ["compact", "raw"])
def test_no_kernel_reads_past_a_file(tmp_path, monkeypatch, storage):
    """Each file is put before a page that cannot be read."""

    def guarded(folder, file, verify):
        size = -(-file.bytes // mmap.PAGESIZE) * mmap.PAGESIZE
        room = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
        room[size - file.bytes : size] = np.frombuffer(folder.read(file.name), np.uint8)
        guard = ctypes.c_void_p(room.ctypes.data + size)
        assert not ctypes.CDLL(None).mprotect(guard, mmap.PAGESIZE, 0)
        return pa.py_buffer(room[size - file.bytes : size])

    plain = Folder.map
    monkeypatch.setattr(
        Folder, "map", lambda *a: (guarded if a[1].name.endswith("npy") else plain)(*a)
    )
    for size in SIZES:
        pack = written(tmp_path, [np.full((*size, 3), 7, np.uint8)], storage=storage)
        assert (batch_of(pack, [reader.Resize((11, 13))])["image"] == 7).all()


def test_the_encoder_gives_the_same_bytes_on_every_machine():
    """These are frozen, so that `make test-arm` and a later release can differ from them."""
    y, x, c = np.indices((61, 173, 3))
    pixels = ((x * x * (c + 1) + 7 * y * (3 - c) + x * y) // 9 % 256).astype(np.uint8)
    data = [codecs.CODECS["compact"].encode(pixels[..., :n], None) for n in (3, 1)]
    assert [xxhash.xxh3_64_hexdigest(one) for one in data] == [
        "3384b2b846b2ec07",
        "73ddf990db26ee81",
    ]


def round_trip(folder, pixels):
    return written(folder, [pixels], storage="compact")[0]["image"]


@pytest.mark.parametrize("channels", [1, 3])
def test_flat_areas_and_drawings_in_two_colours_are_exact(tmp_path, channels):
    flat = noise(16, 16, channels).repeat(4, 0).repeat(8 - channels, 1)
    assert np.array_equal(round_trip(tmp_path, flat), flat)
    for colours in ([[0] * 3, [255] * 3], [[255, 0, 0], [0, 255, 3]], [[9, 9, 9], [9, 10, 9]]):
        drawing = np.uint8(colours)[noise(41, 43) % 2][..., :channels]
        assert np.array_equal(round_trip(tmp_path, drawing), drawing)


def test_gray_stays_gray_and_within_half_a_step(tmp_path):
    gray = photo(40, 55)[..., :1].repeat(3, 2)
    decoded, blocks = round_trip(tmp_path, gray), gray[..., 0].reshape(10, 4, 11, 5)
    assert (decoded == decoded[..., :1]).all()
    apart = np.abs(decoded[..., 0].reshape(blocks.shape).astype(int) - blocks).max(axis=(1, 3))
    assert (apart <= np.ptp(blocks, axis=(1, 3)) / 30 + 0.5).all()


def test_photos_are_smaller_than_28_percent_and_nearer_than_jpeg(corpus, tmp_path):
    source = {"type": "folder", "root": corpus / "coco/tiny_coco/val2017"}
    raw, compact = (
        build({"source": source, "storage": s}, tmp_path / s) for s in ("raw", "compact")
    )
    assert store_of(compact).manifest.bytes <= 0.28 * store_of(raw).manifest.bytes
    ours, theirs = [], []
    for exact, stored in zip(raw, compact, strict=True):
        Image.fromarray(exact["image"]).save(file := io.BytesIO(), "JPEG", quality=90)
        theirs.append(psnr(exact["image"], np.asarray(Image.open(file))))
        ours.append(psnr(exact["image"], stored["image"]))
    assert np.mean(ours) >= max(38, np.mean(theirs))


def test_pairs_and_instances_move_together(tmp_path):
    samples = [scene(n, 40, 52) | {"large": photo(80, 104, n)} for n in range(4)]
    steps = [reader.RandomCrop(24, foreground=0.7), reader.Mosaic(24), reader.RandomRot90()]
    assert_same_batch(*(batch_of(pack, steps) for pack in twins(tmp_path, samples)))


def test_datasets_that_are_made_from_it(tmp_path):
    samples = [{"image": photo(seed=n), "label": n % 2, "series": "a"} for n in range(6)]
    compact, raw = twins(tmp_path, samples, normalize="imagenet")
    zstd = written(tmp_path, [dict(one) for one in raw], storage="zstd", normalize="imagenet")

    def batches(first, other):
        one, two = (reader.Dataset(p, augment=reader.RandomResizedCrop(16)) for p in (first, other))
        made = [
            reader.ClipDataset(one, 3),
            reader.TripletDataset(one),
            reader.SuperResolutionDataset(reader.Dataset(first), 2, 8),
            reader.Mixture([one, two]),
            reader.Dataset(first, ["image"], reader.Views(a=one.augment, b=one.augment)),
        ]
        return [next(iter(reader.Loader(dataset, 12, shuffle=True))) for dataset in made]

    for other in (raw, zstd):
        for ours, plain in zip(batches(compact, other), batches(raw, raw), strict=True):
            assert_same_batch(ours, plain)


def test_from_a_url_and_through_the_commands(packs, tmp_path):
    compact, raw = packs
    with web_server(compact.path) as server:
        remote = reader.Pack(server.url, cache=tmp_path / "cache")
        assert_same_batch(batch_of(remote, STEPS[2]), batch_of(raw, STEPS[2]))
    assert np.array_equal(packer.preview(compact), packer.preview(raw))
    cli("export", compact.path, "-o", tmp_path / "out")
    exported = [np.atleast_3d(Image.open(path)) for path in (tmp_path / "out").rglob("*.png")]
    assert sorted(map(np.ndarray.tobytes, exported)) == sorted(s["image"].tobytes() for s in raw)


def test_a_pack_reads_it_without_numba(packs):
    code = "import reader, sys; reader.Pack(sys.argv[1])[4]; assert 'numba' not in sys.modules"
    python(code, packs[0].path)


def photos_recipe(root, count=6, **keys):
    for n in range(count):
        save(root / f"data/{n % 2}/{n}.png", photo(seed=n))
    return {"source": {"type": "folder", "root": root / "data"}, "output": root / "p", **keys}


def test_a_rebuild_copies_its_pictures(tmp_path):
    recipe = photos_recipe(tmp_path, storage="compact")
    estimate = packer.build(recipe, workers=0, dry_run=True)["estimated_bytes"]
    assert estimate == 6 * (10 * 12 * 16 + 200)
    before = {sample["path"]: sample["image"] for sample in build(recipe)}
    result = packer.build(photos_recipe(tmp_path, 7, storage="compact"), workers=0)
    assert (result["images_decoded"], result["images_copied"]) == (1, 6)
    after = {sample["path"]: sample["image"] for sample in reader.Pack(tmp_path / "p")}
    assert all(np.array_equal(pixels, after[path]) for path, pixels in before.items())


@pytest.mark.parametrize("pixels", [noise(8, 8, 3, dtype=np.uint16), noise(8, 8, 4)], ids=str)
def test_other_images_are_refused(tmp_path, pixels):
    with pytest.raises(reader.PackError, match=r"compact holds 8-bit gray or RGB.*use zstd"):
        written(tmp_path, [pixels], storage="compact")


def test_masks_stay_exact(tmp_path):
    with pytest.raises(reader.PackError, match="stored exactly: use raw, zstd or tiles"):
        written(tmp_path, [scene(0, 8, 8)], {"mask": {"kind": "mask", "storage": "compact"}})
    for name in ("image", "mask"):
        save(tmp_path / f"{name}/a.png", scene(0, 40, 52)[name])
    source = {"type": "pairs", "root": tmp_path, "members": {n: n for n in ("image", "mask")}}
    keys = {"storage": "compact", "fields": {"mask": {"kind": "mask"}}}
    pack = build({"source": source, **keys}, tmp_path / "p")
    assert np.array_equal(pack[0]["mask"], scene(0, 40, 52)["mask"])


@pytest.mark.parametrize("memory", [20_000, 50_000])
def test_a_pack_that_outgrows_memory_is_told_what_compact_takes(tmp_path, monkeypatch, memory):
    """Raw, it has 6 x 6,720 bytes of pixels, and compact 6 x 1,920. Tables count 200 a sample."""
    for module in (building, init):
        monkeypatch.setattr(module, "available_memory", lambda: memory)
    recipe, tight = photos_recipe(tmp_path), memory < 40_000
    for dry_run in (True, False):
        result = packer.build(recipe, workers=0, dry_run=dry_run)
        assert result["compact_bytes"] == 12_720
        assert ("`storage: compact`" in str(result["advice"])) == tight
    assert packer.build(recipe | {"storage": "compact"}, workers=0)["advice"] is None
    notes = init.init(tmp_path / "data", tmp_path / "r.yaml")["notes"]
    assert any("it would take 11.5 kB" in note for note in notes) == tight


def test_bench_compares_the_storages(tmp_path):
    pack = written(tmp_path, [photo(seed=n) for n in range(4)])
    each = cli_json("bench", pack.path, "--seconds", "0.01")["storages"]["each"]
    assert (each["raw"]["bytes"], each["compact"]["bytes"]) == (4 * 6720, 4 * 1920)
    assert all(one["cpu_seconds_per_sample"] > 0 for one in each.values())
