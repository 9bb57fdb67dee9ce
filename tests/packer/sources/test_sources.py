"""folder, pairs and triplets."""

import numpy as np
import pytest
from support import build, build_folder, build_pairs, finding, found, noise, same_samples, save

import reader


def pictures(root, *names):
    """Each picture's first pixel is its place among `names`."""
    for number, name in enumerate(names):
        pixels = noise(6, 6, seed=number)
        pixels[0, 0] = number
        save(root / "data" / name, pixels, format="PNG")
    return root / "data"


def firsts(pack, field="image"):
    return [sample[field][0, 0, 0] for sample in pack]


def test_order_litter_and_labels(tmp_path):
    data = pictures(
        tmp_path,
        "10/A.PNG",
        "2/10.png",
        "2/9.png",
        "2/._a.png",
        "__MACOSX/a.png",
        ".ipynb_checkpoints/a.png",
    )
    for name in (".DS_Store", "Thumbs.db", "notes.txt"):
        (data / "2" / name).write_text("x")
    pack = build_folder(data, data)  # and the pack itself lies among the pictures
    assert pack.column("path") == ["2/9.png", "2/10.png", "10/A.PNG"]
    assert (pack.column("label").tolist(), pack.classes) == ([1, 1, 0], {0: "10", 1: "2"})
    assert finding(pack, "file_ignored").examples == ["2/notes.txt"]
    assert build_folder(data, data).pack_id == pack.pack_id
    assert build_folder(data, data, {"labels": "number"}).column("label").tolist() == [2, 2, 10]
    assert "label" not in build_folder(data, data, {"labels": "none"}).fields
    assert build_folder(data, data, limit=1).classes == pack.classes


def test_patterns_and_files(tmp_path):
    data = pictures(tmp_path, "x/cat_1.png", "x/dog_2.PNG", "y/z/cat_3.png", "other.png")
    pack = build_folder(data, tmp_path, {"pattern": "**/{label}_{n}.png"})
    assert (pack.column("n"), pack.column("label").tolist()) == (["1", "2", "3"], [0, 1, 0])
    assert firsts(build_folder(data, tmp_path, {"files": ["y\\z\\cat_3.png", "x/cat_1.png"]})) == [
        0,
        2,
    ]
    for pattern, message in [
        ("*.jpg", "no file .* matches"),
        ("{a}{b}", "touch"),
        ("{a", "braces"),
    ]:
        with pytest.raises(reader.PackError, match=message):
            build_folder(data, tmp_path, {"pattern": pattern})


def test_label_table(tmp_path):
    data, table = pictures(tmp_path, "a.png", "b.png", "c.png"), tmp_path / "labels.csv"
    table.write_text("path,label\nb.png,7\na.png,3\n")
    pack = build_folder(data, tmp_path, {"labels": table})
    assert (pack.column("label").tolist(), found(pack)) == ([3, 7], {"file_unlisted": 1})
    for rows, message in [
        ("a.png,x\na.png,y", r"csv:3: a\.png is both"),
        ("z.png,x", r"csv:2: z\.png: there is no"),
    ]:
        table.write_text(f"path,label\n{rows}")
        with pytest.raises(reader.PackError, match=message):
            build_folder(data, tmp_path, {"labels": table})


def test_like_keeps_labels_when_a_class_is_absent(tmp_path):
    data = pictures(tmp_path, "train/a/1.png", "train/b/1.png", "val/b/1.png", "test/c/1.png")
    train = build_folder(data / "train", tmp_path / "train", channels="rgb")
    val = build_folder(data / "val", tmp_path, like=train.path)
    assert (val[0]["label"], val[0]["image"].shape) == (1, (6, 6, 3))
    with pytest.raises(reader.PackError, match="no class c"):
        build_folder(data / "test", tmp_path, like=train.path)


def test_a_missing_partner_never_shifts_pairs(tmp_path):
    data = pictures(tmp_path, "x/1.png", "x/2.png", "x/3.png", "y/1.jpg", "y/3.jpg")
    members = {"x": "x", "y": "y"}
    with pytest.raises(reader.PackError, match=r"x/2\.png: x 2 has no y"):
        build_pairs(data, tmp_path, members)
    with pytest.raises(reader.PackError, match="equally many"):
        build_pairs(data, tmp_path, members, "sorted", on_error="skip")
    pack = build_pairs(data, tmp_path, members, on_error="skip")
    assert (firsts(pack, "x"), firsts(pack, "y"), pack.column("y_path")) == (
        [0, 2],
        [3, 4],
        ["y/1.jpg", "y/3.jpg"],
    )


@pytest.mark.parametrize("storage", ["raw", "float32"])
def test_one_range_for_a_pair(tmp_path, storage):
    np.save(tmp_path / "a_low.npy", np.float32([[0, 50]]))
    np.save(tmp_path / "a_full.npy", np.float32([[10, 30]]))
    members, normalize = {"low": "*_low.npy", "full": "*_full.npy"}, {"minmax": {"from": "full"}}
    sample = reader.Dataset(
        build_pairs(tmp_path, tmp_path, members, normalize=normalize, storage=storage)
    )[0]
    assert (sample["low"].ravel().tolist(), sample["full"].ravel().tolist()) == ([-0.5, 2], [0, 1])
    assert (sample["low_min"], sample["low_max"]) == (10, 30)


@pytest.mark.parametrize("normalize", [None, "minmax"])
def test_triplet_table_stores_each_picture_once(tmp_path, normalize):
    data = pictures(tmp_path, *(f"{i}.png" for i in range(5)))
    rows = np.random.default_rng(0).integers(0, 5, (40, 3))
    (tmp_path / "t.csv").write_text(
        "anchor,positive,negative\n" + "\n".join(f"{a}.png,{p}.png,{n}.png" for a, p, n in rows)
    )
    recipe = {
        "source": {"type": "triplets", "root": data, "table": tmp_path / "t.csv"},
        "shard_size": 80,
        "normalize": normalize,
    }
    pack = build(recipe, tmp_path / "pack")
    assert np.array_equal(
        [firsts(pack, role) for role in ("anchor", "positive", "negative")], rows.T
    )
    assert sum(np.load(path).size for path in tmp_path.glob("pack/shards/*.npy")) == 5 * 36
    batch = next(iter(reader.Loader(reader.Dataset(pack), 40)))
    same_samples(reader.unbatch(batch)[7], reader.Dataset(pack)[7])
    assert batch["negative"].max() == (1 if normalize else max(s["negative"].max() for s in pack))
    (data / "3.png").write_bytes((data / "3.png").read_bytes()[:-30])
    pack = build(recipe | {"on_error": "skip"}, tmp_path / "pack")
    assert firsts(pack, "negative") == rows[(rows != 3).all(axis=1), 2].tolist()
