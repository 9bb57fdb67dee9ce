"""Among only 0 and 255, 255 is a class: in every shard, and whatever the first masks suggest."""

import shutil

import numpy as np
import pytest
from support import finding, noise, save, stopped

import packer
import reader
from packer import formats
from packer.commands.clean import clean
from reader.store.pack import store_of

SQUARE = np.pad(np.ones((2, 4), np.uint8), [(1, 3), (2, 2)])
PAD = {"resize": {"size": [10, 8], "fit": "pad"}}
TWO = {"classes": ["ground", "thing"]}


def padded(masks, fill):
    return np.pad(masks, [(0, 0), (0, 4), (0, 0)], constant_values=fill)


def built(root, masks, **keys):
    for number, mask in enumerate(masks):
        save(root / f"data/{number:02}.png", mask)
    source = {"type": "folder", "root": root / "data"}
    recipe = {"source": source, "fields": {"image": {"kind": "mask", **keys}}, "shard_size": 800}
    return packer.build(recipe, root / "p", workers=0)


def written(root, masks, **keys):
    samples = [{"photo": noise(6, 8, 3), "image": mask} for mask in masks]
    photo = {"kind": "image", "resize": keys.get("resize")}
    fields = {"photo": photo, "image": {"kind": "mask", **keys}}
    return packer.write(samples, root / "p", fields=fields, shard_size=1)


def stored(root):
    return np.array([sample["image"] for sample in reader.Pack(root / "p")])


@pytest.mark.parametrize("storage", ["raw", "zstd", "tiles"])
@pytest.mark.parametrize("make", [built, written])
@pytest.mark.parametrize(
    ("values", "keys", "wanted", "fill"),
    [
        ([0, 255, 255], {}, [0, 255, 255], 0),
        ([255, 255, 2], {}, [255, 255, 2], 255),
        ([0, 255, 255], TWO, [0, 1, 1], 255),
        ([255, 0, 1], TWO | {"map": {255: 255}}, [255, 0, 1], 255),
    ],
)
def test_padding_agrees_with_the_field(tmp_path, make, storage, values, keys, wanted, fill):
    make(tmp_path, [SQUARE * value for value in values], **PAD, **keys, storage=storage)
    assert np.array_equal(stored(tmp_path), padded([SQUARE * value for value in wanted], fill))
    assert reader.Pack(tmp_path / "p").fields["image"].fill == fill


@pytest.mark.parametrize("make", [built, written])
def test_255_is_the_second_of_two_classes(tmp_path, make):
    masks = np.array([SQUARE * 0, SQUARE, SQUARE * 0 + 1])
    make(tmp_path, masks * 255, **TWO)
    store = store_of(tmp_path / "p")
    seen = store.fields["image"].statistics
    assert np.array_equal(stored(tmp_path), masks)
    assert store.manifest.class_counts == dict(enumerate(np.bincount(masks.ravel())))
    assert (seen.max, *seen.mean, *seen.std) == pytest.approx((1, masks.mean(), masks.std()))
    assert store.picture_column("image", "range").tolist() == [[0, 0], [0, 1], [1, 1]]
    assert finding(store.manifest, "mask_all_ignored").level == "note"


def test_three_classes_do_not_tell_which_255_is(tmp_path):
    keys = {"classes": ["a", "b", "c"]}
    assert stopped(built, tmp_path, [SQUARE * 255], **keys).keys() == {"mask_unnamed"}
    for new in (2, 255):
        built(tmp_path, [SQUARE * 255], **keys, map={255: new})
        assert np.array_equal(stored(tmp_path), [SQUARE * new])


@pytest.mark.parametrize("make", [built, written])
def test_a_late_mask_shows_that_255_is_ignored(tmp_path, monkeypatch, make):
    masks = [(noise(6, 8, seed=seed) > 99) * np.uint8(255) for seed in range(40)]
    masks[-1][0, 0] = 1
    monkeypatch.setattr("packer.pipeline.sampler._MOST_PICTURES", 1)
    make(tmp_path, masks, **PAD, **TWO)
    assert np.array_equal(stored(tmp_path), padded(masks, 255))


@pytest.mark.parametrize("keys", [PAD, TWO])
def test_rebuilds_decode_only_new_files(tmp_path, monkeypatch, keys):
    masks = [(noise(6, 8, seed=seed) > 99) * np.uint8(255) for seed in range(40)]
    first = built(tmp_path, masks, **keys)
    mixed = masks[0] | SQUARE
    save(tmp_path / "data/99.png", mixed)
    grown = built(tmp_path, [], **keys)
    wanted = [*masks, mixed]
    assert np.array_equal(stored(tmp_path), padded(wanted, 255) if keys is PAD else wanted)
    assert grown["images_decoded"] == 1
    clean(tmp_path / "p")
    with monkeypatch.context() as patch:
        patch.delattr(formats, "decode")
        again = built(tmp_path, [], **keys)
    assert (again["pack_id"], again["pixel_shards_built"]) == (grown["pack_id"], 0)
    shutil.copytree(tmp_path / "data", tmp_path / "fresh/data")
    assert built(tmp_path / "fresh", [], **keys)["pack_id"] == grown["pack_id"]
    (tmp_path / "data/99.png").unlink()
    shrunk = built(tmp_path, [], **keys)
    assert (shrunk["pack_id"], shrunk["images_decoded"]) == (first["pack_id"], 0)


def test_padding_stays_ignored_in_a_part_of_a_pack(tmp_path):
    written(tmp_path, [SQUARE * 0, SQUARE], **PAD, **TWO)
    from torch.utils.data import Subset

    packer.write(Subset(reader.Dataset(tmp_path / "p"), [0]), tmp_path / "part/p")
    assert np.array_equal(stored(tmp_path / "part"), padded([SQUARE * 0], 255))


def test_255_is_the_foreground_of_a_volume(tmp_path):
    scan, mask = np.float32(noise(5, 6, 8, 1)), np.stack([SQUARE * 255] * 5)
    samples = [{"scan": scan, "mask": mask * 0}, {"scan": scan, "mask": mask}]
    zscore = {"kind": "image", "normalize": {"zscore": "foreground"}}
    fields = {"scan": zscore, "mask": {"kind": "mask"}}
    packer.write(samples, tmp_path / "p", fields=fields, shard_size=1)
    pack = reader.Pack(tmp_path / "p")
    assert np.array_equal(pack[1]["mask"], mask)
    assert pack.fields["scan"].normalize.mean == pytest.approx([scan[mask > 0].mean()])
