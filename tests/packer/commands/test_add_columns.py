"""`packer.add_columns`."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import finding, noise, same_samples, save

import packer
import reader
from packer.commands.clean import clean
from packer.commands.look.inspection import verify
from reader.store.pack import store_of


@pytest.fixture
def recipe(tmp_path):
    """Six cats and six dogs, of which the first two are one picture."""
    for n in range(12):
        name = "cat" if n < 6 else "dog"
        save(tmp_path / f"data/{name}/{n:02}.png", noise(6, 8, 3, seed=0 if n == 6 else n))
    source = {"type": "folder", "root": tmp_path / "data"}
    keys = {"output": tmp_path / "a", "shard_size": 600, "normalize": "minmax"}
    packer.build(made := {"source": source} | keys, workers=0)
    return made


@pytest.fixture
def pack(recipe):
    return recipe["output"]


def added(pack, columns, output):
    packer.add_columns(pack, columns, output)
    assert verify(store_of(output))["ok"]
    return reader.Pack(output)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_form_comes_back(pack, tmp_path):
    columns = {
        "score": [n / 7 for n in range(12)],
        "hard": np.arange(12) % 2 == 0,
        "embedding": torch.arange(48.0).view(4, 12).T.half().requires_grad_(),
        "grid": np.arange(72, dtype=">i2").reshape(12, 2, 3),
        "rows": [torch.full((3,), n) for n in range(12)],
        "path": np.array([f"é{n}" for n in range(12)]),
        "tags": [["a", "b"][: n % 3] for n in range(12)],
        "points": [[[n, 1.5]] * (n % 3) for n in range(12)],
        "maps": [noise(1 + n % 2, 1 + n % 3) for n in range(12)],
    }
    before, old = contents(pack), list(reader.Pack(pack))
    new = added(pack, columns, tmp_path / "b")
    assert contents(pack) == before
    assert added(pack, columns, tmp_path / "c").pack_id == new.pack_id
    shutil.rmtree(pack, ignore_errors=True)
    columns["embedding"] = columns["embedding"].detach()
    for n, sample in enumerate(new):
        given = {name: values[n] for name, values in columns.items()}
        same_samples(sample, old[n] | given | {"points": np.reshape(given["points"], (-1, 2))})
    batch = next(iter(reader.Loader(reader.Dataset(new), 12)))
    assert torch.equal(batch["embedding"], columns["embedding"])
    assert [len(points) for points in batch["points"]] == [0, 1, 2] * 4


def test_pixels_are_linked_and_never_read(pack, tmp_path):
    for path in (files := list(pack.glob("shards/*.npy"))):
        path.write_bytes(bytes(path.stat().st_size))
    packer.add_columns(pack, {"label": [1] * 12}, tmp_path / "b")
    assert [path.samefile(tmp_path / "b/shards" / path.name) for path in files] == [True] * len(
        files
    )


def test_pixels_are_copied_where_links_fail(pack, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "another disk")

    monkeypatch.setattr(os, "link", refuse)
    added(pack, {"n": range(12)}, tmp_path / "b")
    assert {path.stat().st_nlink for path in tmp_path.glob("b/shards/*")} == {1}


def test_clean_counts_no_shared_file(recipe, pack, tmp_path):
    added(pack, {"n": range(12)}, tmp_path / "b")
    built = packer.build(recipe | {"resize": [4, 4]}, workers=0)
    shared = {path.name for path in tmp_path.glob("b/shards/*")}
    sizes = {path: len(data) for path, data in contents(pack).items() if path.name not in shared}
    freed = clean(pack)["bytes_freed"]
    assert built["cleanable_bytes"] == freed == sum(n for p, n in sizes.items() if not p.exists())
    assert verify(store_of(tmp_path / "b"))["ok"]


def test_in_place_and_a_later_build(recipe, pack):
    first = reader.Pack(pack)
    added(first, {"n": range(12)}, pack)
    with pytest.raises(reader.PackError, match="changed since it was opened"):
        packer.add_columns(first, {"m": range(12)}, pack)
    assert added(pack, {"m": range(12)}, pack)[3].keys() == {"n", "m", *first[3]}
    clean(pack)
    assert packer.build(recipe, dry_run=True, workers=0)["dropped_columns"] == []
    packer.build(recipe, workers=0)
    assert reader.Pack(pack).column("m").tolist() == list(range(12))
    built = packer.build(recipe, workers=0, overwrite=True)
    assert built["dropped_columns"] == ["m", "n"]
    assert (built["pack_id"], built["images_decoded"]) == (first.pack_id, 0)
    assert built["reasons"][0] == "the added columns were dropped"


PETS = {0: "cat", 1: "dog"}


@pytest.mark.parametrize(
    ("values", "kind", "classes", "counts", "codes"),
    [
        (np.uint8([0] * 10 + [1] * 2), "label", PETS, [10, 2], {"class_rare"}),
        (
            ["ant"] * 6 + ["dog"] * 6,
            "label",
            PETS | {2: "ant"},
            [0, 6, 6],
            {"class_empty", "label_conflict"},
        ),
        (np.tile([0.25, 0.75], (12, 1)), "array", PETS, [0, 12], {"class_empty"}),
        (np.tile([0.5, 0.75], (12, 1)), "array", PETS, [12, 12], set()),
        (np.linspace(0, 1, 12), "array", {}, [], set()),
    ],
)
def test_pseudo_labels(pack, tmp_path, values, kind, classes, counts, codes):
    assert finding(reader.Pack(pack), "label_conflict").samples == [6]
    new = added(pack, {"label": values}, tmp_path / "b")
    assert (new.fields["label"].kind, new.classes) == (kind, classes)
    assert list(store_of(new).manifest.class_counts.values()) == counts
    assert {finding.code for finding in new.findings} == {"duplicate", *codes}
    labels = new.column("label")
    named = isinstance(values[0], str)
    assert np.array_equal([classes[n] for n in labels] if named else labels, values)


def test_a_pack_with_no_labels_gets_them(tmp_path):
    packer.write([{"x": n} for n in range(3)], tmp_path / "a")
    assert added(tmp_path / "a", {"label": [7, 3, 7]}, tmp_path / "b").classes == {3: "3", 7: "7"}


def test_values_for_instances_follow_their_boxes(shapes, tmp_path):
    ids = shapes.column("annotation_id")
    columns = {"twin": ids, "labels": [np.full(len(row), min(shapes.classes)) for row in ids]}
    new = added(shapes, columns, tmp_path / "b")
    assert store_of(new).manifest.class_counts[min(shapes.classes)] == sum(map(len, ids))
    cropped = list(reader.Dataset(new, augment=reader.CenterCrop(12)))
    assert 0 < sum(len(sample["twin"]) for sample in cropped) < sum(map(len, ids))
    assert all(torch.equal(sample["twin"], sample["annotation_id"]) for sample in cropped)
    for columns, message in [
        ({"labels": [[min(shapes.classes)]] * 20}, "sample 0 has 1 value.*but 0 in boxes"),
        ({"boxes": ids}, r"each value is \(N, 4\)"),
        ({"boxes": [boxes[:, ::-1] for boxes in shapes.column("boxes")]}, "no area"),
        ({"masks": ids}, "holds pixels"),
        ({"label": [0] * 20}, "classes are those of labels"),
    ]:
        with pytest.raises(reader.PackError, match=message):
            packer.add_columns(shapes, columns, tmp_path / "c")


def test_bad_columns(pack, tmp_path):
    for columns, message in [
        ({}, "one or more columns"),
        ({"a": [1] * 11}, "'a': it has 11 values, but the pack has 12"),
        ({"a": 3}, "a value for each sample, got int"),
        ({"a": "twelve chars"}, "got str"),
        ({"a": [1.0] * 11 + [None]}, "sample 11: .*use NaN"),
        ({"a": [1] * 11 + ["x"]}, "sample 11: str"),
        ({"a": ["x"] * 11 + [1]}, "sample 11: expected text"),
        ({"a": ["\udc80"] * 12}, "not valid Unicode"),
        ({"a": [[1]] * 11 + [1]}, "sample 11 has the shape"),
        ({"a": np.ones(12, complex)}, "complex128 cannot be packed"),
        ({"a": np.ma.masked_equal(np.arange(12), 3)}, "masked"),
        ({"a": np.ones((12, 0))}, "holds nothing"),
        ({3: range(12)}, "name of a field"),
        ({"image": range(12)}, "holds pixels"),
        *(({n: range(12)}, "needs that name") for n in ("image_min", "image.hash", "valid_size")),
        ({"label": range(12)}, "no class 2, 3"),
        ({"label": np.ones(12)}, "look like labels"),
        ({"label": np.ones((12, 3))}, "3 numbers"),
    ]:
        with pytest.raises(reader.PackError, match=message):
            packer.add_columns(pack, columns, tmp_path / "b")
    assert not (tmp_path / "b").exists()


def test_a_damaged_table_is_not_passed_on(pack, tmp_path):
    table = Path(pack, store_of(pack).manifest.shards[0].table.name)
    table.write_bytes(table.read_bytes().replace(b"cat/", b"cut/"))
    with pytest.raises(reader.PackError, match="checksum"):
        packer.add_columns(pack, {"n": range(12)}, tmp_path / "b")


def test_soft_labels_count_for_their_likeliest_class(pack, tmp_path):
    classes, count, shares = PETS, 12, np.full((12, 2), 0.01)
    shares[:, 1] = 0.4
    result = packer.add_columns(pack, {"label": shares}, tmp_path / "soft.pack")
    assert store_of(result["output"]).manifest.class_counts == dict.fromkeys(classes, 0) | {
        1: count
    }
    for values, problem in [
        (shares - 1, "take the softmax"),
        (["1"] * count, f"'1' would be a new class beside '{classes[1]}'"),
        ([classes[0].upper()] * count, "would be a new class"),
        ([""] * count, "a name is empty"),
    ]:
        with pytest.raises(reader.PackError, match=problem):
            packer.add_columns(pack, {"label": values}, tmp_path / "bad.pack")


def test_boxes_in_other_pixels_are_refused(shapes, tmp_path):
    with pytest.raises(reader.PackError, match="outside its 48x64 picture"):
        packer.add_columns(
            shapes, {"boxes": [b * 9 for b in shapes.column("boxes")]}, tmp_path / "p"
        )


def test_a_list_follows_equally_many_instances(tmp_path):
    samples = [{"image": noise(8, 8, 3), "boxes": [[0, 0, 1, 1], [3, 3, 5, 5]]}] * 2
    packer.write(samples, tmp_path / "p", fields={n: {"kind": n} for n in ("image", "boxes")})
    packer.add_columns(tmp_path / "p", {"score": [[1, 2], [3, 4]]}, tmp_path / "p")
    assert reader.Dataset(tmp_path / "p", augment=reader.CenterCrop(4))[1]["score"].tolist() == [4]
