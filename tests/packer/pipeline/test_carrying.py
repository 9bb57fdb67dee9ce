"""Columns that were added in place stay with their samples through later builds."""

import shutil

import numpy as np
import pytest
import torch
import yaml
from support import ROOT, by_path, coco_recipe, finding, noise, save, shapes_coco, stopped

import packer
import reader
from packer.commands.clean import clean
from packer.commands.look.inspection import verify
from packer.commands.report.report import report
from reader.store.pack import store_of


def built(recipe, **keys):
    output = packer.build(recipe | keys, workers=0)["output"]
    assert verify(store_of(output))["ok"]
    return reader.Pack(output)


class Pets:
    """cat/0.png to cat/2.png, and dog/3.png to dog/5.png."""

    def __init__(self, root, **source):
        self.root, self.pack = root / "in", root / "p"
        for n in range(6):
            self.put(f"{'cat' if n < 3 else 'dog'}/{n}.png", n)
        source = {"type": "folder", "root": self.root} | source
        self.recipe = {"source": source, "output": self.pack, "shard_size": 300}
        self.build()

    def put(self, name, seed):
        save(self.root / name, noise(6, 6, 3, seed=seed))

    def move(self, name, to):
        (self.root / name).rename(self.root / to)

    def add(self, **columns):
        return packer.add_columns(self.pack, columns, self.pack)["pack_id"]

    def build(self, **keys):
        return built(self.recipe, **keys)

    def names(self, **keys):
        pack = self.build(**keys)
        return {path: pack.classes[label] for path, label in by_path(pack, "label").items()}


@pytest.fixture
def pets(tmp_path):
    return Pets(tmp_path)


COLUMNS = {
    "score": np.arange(6, dtype=np.float16) / 4,
    "cluster": np.arange(6) + 2**40,
    "hard": np.arange(6) % 2 == 0,
    "embedding": np.arange(12.0).reshape(6, 2),
    "caption": [f"é{n}" for n in range(6)],
    "tags": [["a", "b"][: n % 3] for n in range(6)],
    "maps": [noise(1 + n % 2, 1 + n % 3) for n in range(6)],
}


def test_values_follow_their_pictures(pets):
    pets.add(**COLUMNS)
    last = pets.add(later=[np.nan, *range(5)])
    clean(pets.pack)
    result = packer.build(pets.recipe, workers=0)
    assert (result["pack_id"], result["reasons"]) == (last, ["nothing changed"])

    pets.move("cat/0.png", "dog/renamed.png"), (pets.root / "cat/1.png").unlink()
    pets.move("dog/3.png", "x"), pets.move("dog/4.png", "dog/3.png"), pets.move("x", "dog/4.png")
    pets.put("dog/5.png", 50), pets.put("cat/00.png", 51)
    pack = pets.build(resize=[3, 3], channels="gray", shard_size=20)
    was = {"dog/renamed.png": 0, "cat/2.png": 2, "dog/3.png": 4, "dog/4.png": 3}
    for name, values in COLUMNS.items():
        for path, row in was.items():
            np.testing.assert_array_equal(by_path(pack, name)[path], values[row])
    new = pack[0]
    assert new["path"] == "cat/00.png" and new["embedding"].shape == (2,)
    assert all(np.isnan(new[name]).all() for name in ("score", "cluster", "hard", "embedding"))
    assert (new["caption"], new["tags"], new["maps"].size) == ("", [], 0)
    assert pets.build(resize=[3, 3], channels="gray", shard_size=20).pack_id == pack.pack_id


def test_a_trial_with_a_limit_drops_no_values(pets):
    pets.add(score=range(6))
    assert stopped(pets.build, limit=2)["added_lost"].count == 4
    assert pets.build().column("score").tolist() == [*range(6)]


def test_gaps_are_reported_until_they_are_filled(pets):
    pets.add(score=range(6))
    pets.put("dog/5.png", 50), pets.put("cat/00.png", 51)
    found = {one["code"]: one for one in packer.build(pets.recipe, workers=0)["findings"]}
    assert found["added_dropped"]["examples"] == ["dog/5.png"]
    for _ in range(2):
        gaps = finding(pets.build(), "added_gaps")
        assert sorted(gaps.examples) == ["cat/00.png: score", "dog/5.png: score"]
    scores = reader.Pack(pets.pack).column("score")
    scores[gaps.samples[0]] = 1
    pets.add(score=scores)
    assert finding(pets.build(), "added_gaps").samples == gaps.samples[1:]
    pets.add(score=range(7))
    assert "added_gaps" not in {one.code for one in pets.build().findings}


def test_copies_of_a_picture_keep_their_own_values(pets):
    pets.put("cat/8.png", 0), pets.put("cat/9.png", 0), pets.build()
    pets.add(was=reader.Pack(pets.pack).column("path"))
    (pets.root / "cat/0.png").unlink(), pets.move("cat/8.png", "dog/8.png")
    was = by_path(pets.build(), "was")
    assert (was["cat/9.png"], was["dog/8.png"]) == ("cat/9.png", "cat/8.png")


def test_corrected_labels_stay_and_the_others_follow_the_source(pets):
    pets.add(label=["dog", "cat", "cat", "fox", "dog", "dog"])
    pets.move("cat/0.png", "cat/z.png"), pets.move("cat/1.png", "dog/1.png")
    pets.put("cat/new.png", 50)
    wanted = {"cat/z.png": "dog", "dog/1.png": "dog", "cat/2.png": "cat", "dog/3.png": "fox"}
    wanted |= {"dog/4.png": "dog", "dog/5.png": "dog", "cat/new.png": "cat"}
    assert pets.names() == wanted
    assert store_of(pets.pack).manifest.class_counts == {0: 2, 1: 4, 2: 1}
    assert finding(reader.Pack(pets.pack), "added_from_source").examples == ["cat/new.png: label"]

    pets.put("emu/0.png", 51)
    stop = stopped(pets.build)["labels_moved"]
    listed = pets.recipe["source"] | yaml.safe_load(stop.action.split("`")[1])
    assert pets.build(source=listed).classes == {0: "cat", 1: "dog", 2: "fox", 3: "emu"}
    pets.put("ant/0.png", 52)
    assert pets.names(accept="labels_moved") == wanted | {"emu/0.png": "emu", "ant/0.png": "ant"}


def test_a_corrected_label_follows_a_renamed_class(pets):
    pets.add(label=[1, 0, 0, 1, 1, 1])
    pets.move("dog", "hound")
    assert pets.names()["cat/0.png"] == "hound"


def test_soft_labels_get_the_sources_class_for_new_samples(pets):
    pets.add(label=np.tile([0.25, 0.75], (6, 1)))
    pets.put("emu/0.png", 50)
    assert pets.build().column("label").tolist() == [[0.25, 0.75, 0]] * 6 + [[0, 0, 1]]


def test_a_missing_label_adds_nothing_to_the_loss(tmp_path):
    pets = Pets(tmp_path, labels="none")
    pets.add(label=[*"xyxyxy"])
    pets.put("new.png", 50)
    pack = pets.build()
    labels, logits = torch.tensor(pack.column("label")), torch.rand(7, 2)
    loss = torch.nn.functional.cross_entropy
    assert torch.isclose(loss(logits, labels), loss(logits[:6], torch.tensor([0, 1] * 3)))
    assert report(store_of(pack), tmp_path / "r.html")["samples"] == list(range(7))
    pets.add(label=labels)
    assert pets.build().classes == {0: "x", 1: "y"}


def test_values_follow_their_instances(tmp_path):
    coco = shapes_coco(tmp_path, 8)
    pack = built(coco_recipe(tmp_path, coco))
    ids, labels = pack.column("annotation_id"), pack.column("labels")
    labels[3] = np.array([3, 3, 9])
    columns = {"was": ids, "said": [[*map(str, some)] for some in ids], "labels": labels}
    packer.add_columns(pack, columns, pack.path)
    first, second, third = (item for item in coco["annotations"] if item["image_id"] == 103)
    coco["annotations"].remove(first)
    coco["annotations"].append(
        first | {"bbox": [30, 30, 5, 5], "segmentation": [[30, 30, 35, 30, 35, 35]]}
    )
    second["id"], third["category_id"] = 99, 7
    third["bbox"][0] += 1
    pack = built(coco_recipe(tmp_path, coco, resize=[20, 30]))
    np.testing.assert_array_equal(pack[3]["was"], [*ids[3][1:], np.nan])
    assert pack[3]["said"] == [*map(str, ids[3][1:]), ""]
    assert pack[3]["labels"].tolist() == [3, 7, 3]
    assert pack[7]["was"].tolist() == ids[7].tolist()
    assert finding(pack, "added_gaps").samples == [3]


def test_given_boxes_and_keypoints_follow_a_resize(tmp_path):
    recipe = coco_recipe(tmp_path, shapes_coco(tmp_path, 4), resize=[40, 40])
    pack = built(recipe)
    columns = {"boxes": [some * 0.5 for some in pack.column("boxes")]}
    columns["keypoints"] = [some * [0.5, 0.5, 1] for some in pack.column("keypoints")]
    packer.add_columns(pack, columns, pack.path)
    sample = built(recipe, resize=[80, 20])[3]
    np.testing.assert_allclose(sample["boxes"], columns["boxes"][3] * [0.5, 2, 0.5, 2], atol=1e-4)
    np.testing.assert_allclose(
        sample["keypoints"], columns["keypoints"][3] * [0.5, 2, 1], atol=1e-4
    )


def test_a_script_that_writes_and_adds_runs_again(tmp_path):
    samples = [{"boxes": [[0, 0, 2, 2]] * n, "image": noise(4, 4), "n": n} for n in range(3)]
    fields = {"image": {"kind": "image"}, "boxes": {"kind": "boxes"}}
    columns = {"n": [0, 7, 2], "boxes": [[[1, 1, 3, 3]] * n for n in (2, 0, 1)]}
    packer.write(samples, tmp_path, fields=fields)
    first = packer.add_columns(tmp_path, columns, tmp_path)["pack_id"]
    assert packer.write(samples, tmp_path, fields=fields)["pack_id"] == first
    assert packer.add_columns(tmp_path, columns, tmp_path)["pack_id"] == first


def test_columns_of_an_earlier_release(tmp_path):
    root = shutil.copytree(ROOT / "tests/frozen/462e7d7", tmp_path / "copy")
    old = reader.Pack(root / "scored.pack")
    scores = by_path(old, "score")
    reasons = packer.build(root / "classes.yaml", old.path, workers=0)["reasons"]
    assert reasons == [f"checksums added to {len(store_of(old).manifest.shards)} shard(s)"]
    assert by_path(reader.Pack(old.path), "score") == scores
    recipe = yaml.safe_load((root / "classes.yaml").read_text())
    (root / recipe["source"]["root"] / old[0]["path"]).unlink()
    del scores[old[0]["path"]]
    packer.build(root / "classes.yaml", old.path, workers=0)
    assert by_path(reader.Pack(old.path), "score") == scores


def test_values_that_cannot_be_kept_stop_the_build(pets):
    pets.add(score=np.arange(6.0), hash=np.arange(6) + 2**60)
    shard = store_of(pets.pack).manifest.shards[0]
    (pets.pack / shard.table.name).write_bytes(b"")
    assert stopped(pets.build)["added_lost"].count == 2
    pack = pets.build(accept="added_lost")
    assert "hash" not in pack.fields
    np.testing.assert_array_equal(
        pack.column("score"), [np.nan] * shard.rows + [*range(shard.rows, 6)]
    )


def test_columns_outlast_a_lost_manifest(pets):
    last = pets.add(score=range(6))
    (pets.pack / "manifest.json").unlink()
    assert pets.build().pack_id == last


def test_samples_that_share_pictures(tmp_path):
    for n in range(5):
        save(tmp_path / f"{n}.png", noise(4, 4, seed=n))
    rows = [f"{n}.png,{n + 1}.png,{n + 2}.png" for n in range(3)]
    source = {"type": "triplets", "table": tmp_path / "t.csv", "root": tmp_path}
    for some in (rows[:2], rows[::-1]):
        (tmp_path / "t.csv").write_text("\n".join(["anchor,positive,negative", *some]))
        pack = built({"source": source, "output": tmp_path / "p"})
        if len(some) == 2:
            packer.add_columns(pack, {"margin": [0.5, 1.5]}, pack.path)
    np.testing.assert_array_equal(pack.column("margin"), [np.nan, 1.5, 0.5])
