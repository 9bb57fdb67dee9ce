"""`packer duplicates`."""

import itertools

import numpy as np
import pytest
from make_example_data import write_slice
from PIL import Image
from support import build, build_folder, build_pairs, cli, cli_json, noise, save

import packer
import reader
from packer.commands.duplicates.neighbours import neighbours
from packer.commands.duplicates.search import duplicates
from reader.store.pack import store_of


def scene(seed, size=(240, 180)):
    return Image.fromarray(noise(7, 9, 3, seed=seed)).resize(size, Image.BICUBIC)


def save_again(path, picture):
    smaller = picture.resize((picture.width * 2 // 3, picture.height * 2 // 3))
    save(path, np.asarray(smaller), quality=50)


def pairs(*packs):
    return duplicates(*map(store_of, packs))["pairs"]


def written(path, pictures):
    samples = [{"image": np.asarray(picture)} for picture in pictures]
    return packer.write(samples, path, fields={"image": {"kind": "image", "nonfinite": "keep"}})[
        "output"
    ]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """b/0 to b/2 copy a/3 to a/1. a/3 has a black margin of its own, and a/4 and b/4 are flat."""
    root = tmp_path_factory.mktemp("copies")
    framed = Image.new("RGB", (300, 210))
    framed.paste(scene(3), (15, 9))
    pictures = [
        scene(0),
        scene(1),
        scene(2, (150, 270)),
        framed,
        Image.new("RGB", (90, 30), "gray"),
    ]
    for number, picture in enumerate(pictures):
        save(root / f"a/{number}.png", np.asarray(picture))
    for number, picture in enumerate([*pictures[3:0:-1], scene(9), pictures[4]]):
        save_again(root / f"b/{number}.jpg", picture)
    return root


PADDED = {"resize": {"size": [160, 160], "fit": "pad"}}


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"resize": [64, 100], "storage": "zstd"},
        {"dtype": "uint16", "storage": "tiles"},
        {"dtype": "float32", "normalize": "minmax", "storage": "float32"} | PADDED,
        {"normalize": "imagenet", "storage": "float16"} | PADDED,
        {"storage": "jpeg"} | PADDED,
    ],
)
def test_copies_are_found_whatever_the_packs_settings(folders, tmp_path, keys):
    a, b = (
        build_folder(folders / "a", tmp_path / "a", **keys),
        build_folder(folders / "b", tmp_path),
    )
    assert pairs(a, b) == [[1, 2], [2, 1], [3, 0]]
    assert pairs(b, a) == [[0, 3], [1, 2], [2, 1]]
    assert pairs(a) == []


def test_the_command(folders, tmp_path):
    pack, sheet = build_folder(folders, tmp_path), tmp_path / "pairs.png"
    result = cli_json("duplicates", pack.path, "-o", sheet)
    assert result["pairs"] == [[1, 7], [2, 6], [3, 5]] and result["flat"] == [2]
    drawn = np.asarray(Image.open(sheet)).astype(int)[26:176]
    assert np.abs(drawn[:, 8:208] - scene(1).resize((200, 150))).mean() < 2
    assert np.abs(drawn[:, 216:416] - drawn[:, 8:208]).mean() < 8
    words = cli("duplicates", pack.path, build_folder(folders / "b", tmp_path / "b").path).stdout
    assert "7 pairs, between 7 of 10 samples in the first pack and 4 of 5" in words
    assert "a/1.png  2  2.jpg" in words and "3 flat pictures" in words


def test_bad_input(shapes, tmp_path):
    packer.write([{"number": 1}], tmp_path / "p")
    with pytest.raises(reader.PackError, match="no image field"):
        pairs(shapes, tmp_path / "p")
    with pytest.raises(reader.PackError, match="must end in"):
        duplicates(store_of(shapes), output="pairs.txt")


def test_what_has_moved_or_has_other_colours_is_no_copy(tmp_path):
    still = np.asarray(scene(0))
    moved = still.copy()
    moved[60:75, 60:75] = 255 - moved[60:75, 60:75]
    tinted = (still * [1, 0.9, 0.4]).astype(np.uint8)
    assert pairs(written(tmp_path / "a", [still, moved, tinted, still[:, ::-1]])) == []
    assert pairs(tmp_path / "a", written(tmp_path / "b", [scene(0).convert("L")]))[0] == [0, 0]


def test_narrow_strips_keep_the_detail_of_their_long_side(tmp_path):
    ramp = np.linspace(0, 200, 400)
    strips = [np.tile(ramp + np.repeat(noise(50, seed=n) // 5, 8), (8, 1)) for n in range(6)]
    assert pairs(written(tmp_path / "a", np.uint8(strips))) == []


def test_values_that_are_not_finite(tmp_path):
    picture = np.asarray(scene(0), np.float64)
    picture[3, 3] = np.nan, np.inf, 1e300
    assert pairs(written(tmp_path / "a", [picture, picture * np.nan, picture / 255, -picture])) == [
        [0, 2]
    ]


@pytest.mark.parametrize("equal", [True, False])
def test_a_large_group_names_every_sample_in_few_pairs(tmp_path, equal):
    picture = np.asarray(scene(0, (32, 32))) // 2
    copies = [picture + noise(32, 32, 3, seed=n * (not equal)) // 128 for n in range(500)]
    pack = written(tmp_path / "a", copies + [scene(1, (32, 32))] * 4)
    few = [list(pair) for pair in itertools.combinations(range(500, 504), 2)]
    found = pairs(pack)
    assert found[-6:] == few and set(np.ravel(found[:-6])) == set(range(500)) and len(found) < 2500
    one = written(tmp_path / "b", [picture])
    assert pairs(one, pack) == [[0, j] for j in range(500)]
    between = duplicates(store_of(pack), store_of(pack))
    assert between["checked"] < 5000 and len(between["pairs"]) < 5000
    assert all(set(side) == set(range(504)) for side in zip(*between["pairs"], strict=True))


def test_the_index_agrees_with_comparing_all_pairs():
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((3000, 99), np.float32)
    vectors[:300] = vectors[-300:] + 0.15 * vectors[:300]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    found, compared = neighbours(vectors)
    assert found.tolist() == np.argwhere(vectors @ vectors.T - np.eye(3000) > 0.9).tolist()
    assert compared < 3000**2 / 100


def test_any_member_counts_but_a_samples_own_do_not(tmp_path):
    for name, (low, high) in enumerate([(0, 0), (1, 2), (2, 3)]):
        save_again(tmp_path / f"d/low/{name}.jpg", scene(low))
        save(tmp_path / f"d/high/{name}.png", np.asarray(scene(high, (160, 120))))
    pack = build_pairs(tmp_path / "d", tmp_path, {"low": "low", "high": "high"})
    result = duplicates(store_of(pack))
    assert (result["pairs"], result["fields"]) == ([[1, 2]], [["high", "low"]])


def test_padding_that_a_pack_records_is_left_out(folders, tmp_path):
    for number in range(3):
        size = Image.open(
            save(
                tmp_path / f"d/x/{number}.png", np.asarray(Image.open(folders / f"a/{number}.png"))
            )
        ).size
        save(tmp_path / f"d/y/{number}.png", np.ones(size[::-1], np.uint8))
    fields = {"mask": {"kind": "mask"}}
    pack = build_pairs(
        tmp_path / "d", tmp_path, {"image": "x", "mask": "y"}, fields=fields, **PADDED
    )
    assert pairs(pack, build_folder(folders / "b", tmp_path / "b")) == [[1, 2], [2, 1]]


def test_a_pools_picture_counts_once(folders, tmp_path):
    rows = [
        "anchor,positive,negative",
        "a/0.png,a/1.png,a/2.png",
        "a/1.png,a/0.png,b/3.jpg",
        "a/0.png,b/3.jpg,b/2.jpg",
    ]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    source = {"type": "triplets", "table": tmp_path / "t.csv", "root": folders}
    pack = build({"source": source, "resize": [96, 96]}, tmp_path / "t.pack")
    assert store_of(pack).manifest.pool and pairs(pack) == [[0, 2]]
    assert pairs(pack, written(tmp_path / "b", [scene(9)])) == [[1, 0], [2, 0]]


def test_neighbouring_slices_are_no_copies(tmp_path):
    body = np.asarray(scene(0, (64, 64)).convert("L")).astype(int) * 8 - 1000
    for number in range(3):
        write_slice(tmp_path / f"a/{number}.dcm", body + number, "s", number)
    write_slice(tmp_path / "b/0.dcm", body + 5, "t", 0)
    assert pairs(build_folder(tmp_path / "a", tmp_path / "packs/a")) == []
    (tmp_path / "b/0.dcm").rename(tmp_path / "a/9.dcm")
    assert pairs(build_folder(tmp_path / "a", tmp_path / "packs/b")) == [[0, 3], [1, 3], [2, 3]]


def test_a_resampled_volume_is_found(corpus, tmp_path):
    members = {"image": "imagesTr/{case}.nii.gz"}
    source = {
        "type": "volumes",
        "root": corpus / "volumes/decathlon_hippocampus",
        "members": members,
    }
    first = build({"source": source}, tmp_path / "a")
    other = build({"source": source, "spacing": [0.8, 1.2, 0.7]}, tmp_path / "b")
    assert pairs(first, other) == [[i, i] for i in range(12)]


def test_real_photos(corpus, tmp_path):
    photos = corpus / "coco/tiny_coco/val2017"
    for path in photos.iterdir():
        save_again(tmp_path / "d" / path.name, Image.open(path).convert("RGB"))
    a, b = build_folder(photos, tmp_path / "a", **PADDED), build_folder(tmp_path / "d", tmp_path)
    found = pairs(a, b)
    assert len(found) >= 48 and all(i == j for i, j in found)
