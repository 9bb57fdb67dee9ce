"""A rebuild decodes only new and changed files, and gives the pack of a build from nothing."""

import random
import shutil

import numpy as np
import pytest
import tifffile
import yaml
from made_volumes import blocks, placed, values, write_nifti
from PIL import Image
from support import cli, coco_recipe, noise, recipe_file, save, shapes_coco, stopped

import packer
import reader
from packer.commands.clean import clean
from packer.commands.look.inspection import verify
from packer.sources.source import read_unchanged
from reader.store.pack import store_of


def photo(path, seed):
    """Some are blank, and some have a second frame: both are findings."""
    pixels = noise(8 + seed % 5, 12, 3, seed=seed)
    if seed % 4 == 0:
        pixels[:] = seed % 256, seed // 256, 7
    more = {"save_all": True, "append_images": [Image.fromarray(~pixels)]} if seed % 5 == 1 else {}
    save(path, pixels, **more, format="PNG" if more or seed % 3 else "JPEG")


def mask(path, seed):
    save(path, noise(8, 12, seed=seed) % 3)


def gray(path, seed):
    save(path, noise(8, 12, seed=seed) // (1 + seed % 3))


def flow(path, seed):
    vectors = values(8, 12, 2, seed=seed)
    vectors[0, : seed % 3] = 1e10
    path.write_bytes(b"PIEH" + np.int32([12, 8]).tobytes() + vectors.tobytes())


def stack(path, seed):
    """Three slices, and a further page that is a finding of the file as a whole."""
    tifffile.imwrite(path, noise(3, 8, 12, seed=seed), photometric="minisblack")
    tifffile.imwrite(path, noise(5, 5), append=True)


def scan(path, seed):
    write_nifti(path, values(10, 9, 6, seed=seed, dtype=np.int16), placed())


def organs(path, seed):
    """Some lie partly outside their scan, which is a finding with the file's name."""
    labels = blocks(10, 9, 6)
    labels[3:5, 4:8, 2:4] = (noise(2, 4, 2, seed=seed) % 3).astype(np.uint8)
    write_nifti(path, labels, placed(origin=(3 * (seed % 2), 0, 0)))


def pairs(kind="pairs", **members):
    patterns = {name: f"{name}/{{case}}.{ending}" for name, (_, ending) in members.items()}
    files = {f"{name}/{{}}.{ending}": write for name, (write, ending) in members.items()}
    return {"type": kind, "members": patterns}, files


FOLDER = {"type": "folder"}, {"{}.png": photo}
MASKED = pairs(image=(gray, "png"), mask=(mask, "png"))
VOLUMES = pairs("volumes", image=(scan, "nii"), mask=(organs, "nii"))
CLASSES = {"mask": {"kind": "mask", "classes": ["a", "b", "c"]}}
PADDED = {"size": [9, 9], "fit": "pad"}
RANGED = {"normalize": {"minmax": {"from": "b"}}}
NOTES = ("frames_ignored", "unknown_kept", "labels_outside")
CASES = {
    "raw": (*FOLDER, {"normalize": "dataset", "on_error": "skip"}),
    "padded": (*FOLDER, {"resize": PADDED, "normalize": "minmax", "storage": "zstd"}),
    "jpeg": (*FOLDER, {"storage": "jpeg", "shard_size": 150}),
    "float": (*FOLDER, {"storage": "float16", "normalize": "imagenet", "shard_size": 2000}),
    "masks": (*MASKED, {"fields": CLASSES, "resize": PADDED, "storage": "tiles"}),
    "ranged": (*pairs(a=(gray, "png"), b=(gray, "png")), RANGED),
    "flow": (*pairs(a=(gray, "png"), b=(flow, "flo")), {"fields": {"b": {"kind": "flow"}}}),
    "slices": ({"type": "folder"}, {"{}.tif": stack}, {"shard_size": 450}),
    "foreground": (*VOLUMES, {"fields": CLASSES, "normalize": {"zscore": "foreground"}}),
    "zscore": (
        *VOLUMES,
        {"fields": CLASSES, "normalize": {"zscore": "volume"}, "storage": "float32"},
    ),
}


class Data:
    """Samples on a disk, each with a seed of its own for every file."""

    def __init__(self, root, source, files, keys, seed=0):
        self.root, self.files, self.pack = root, files, root / "pack"
        self.random, self.seeds = random.Random(seed), iter(range(100 * seed, 60_000))
        size = 5000 if source["type"] == "volumes" else 1000
        self.recipe = {"source": source | {"root": root / "data"}, "shard_size": size} | keys
        self.folders = ["cat/", "dog/"] if source["type"] == "folder" else [""]
        self.names = []
        for _ in range(12):
            self.add()

    def paths(self, name):
        return {
            self.root / "data" / pattern.format(name): write
            for pattern, write in self.files.items()
        }

    def name(self):
        self.names.append(f"{self.random.choice(self.folders)}{self.random.getrandbits(40):x}")
        for path in (paths := self.paths(self.names[-1])):
            path.parent.mkdir(parents=True, exist_ok=True)
        return paths

    def old(self):
        return self.paths(self.names.pop(self.random.randrange(len(self.names))))

    def add(self):
        for path, write in self.name().items():
            write(path, next(self.seeds))

    def remove(self):
        for path in self.old():
            path.unlink()

    def move(self):
        for old, new in zip(self.old(), self.name(), strict=True):
            old.rename(new)

    def change(self):
        path, write = self.random.choice([*self.paths(self.random.choice(self.names)).items()])
        write(path, next(self.seeds))

    def contents(self):
        return {path.read_bytes() for name in self.names for path in self.paths(name)}

    def build(self, **options):
        return packer.build(self.recipe, self.pack, **{"workers": 0} | options)

    def rebuild(self, **options):
        result = self.build(**options)
        shutil.rmtree(self.root / "fresh", ignore_errors=True)
        fresh = packer.build(self.recipe, self.root / "fresh", workers=0)
        assert result["pack_id"] == fresh["pack_id"]
        assert verify(store_of(self.pack))["ok"]
        return result


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CASES)))
def test_random_edits(tmp_path, monkeypatch, seed, case):
    data, decoded = Data(tmp_path, *CASES[case], seed), set()

    def watched(*arguments):
        decoded.add(content := read_unchanged(*arguments))
        return content

    for module in ("prepared", "voxels"):
        monkeypatch.setattr(f"packer.tasks.{module}.read_unchanged", watched)
    data.build()
    for turn in range(4):
        before = data.contents()
        for edit in data.random.choices([data.add, data.remove, data.move, data.change], k=4):
            edit()
        new = data.contents() - before
        planned = data.build(dry_run=True)["images_to_decode"]
        decoded.clear()
        result = data.build()
        assert decoded == new
        assert result["images_decoded"] == planned == len(new) * (3 if case == "slices" else 1)
        assert data.rebuild()["pack_id"] == result["pack_id"]
        if turn % 2:
            size = size_of(data.pack)
            freed = clean(data.pack)["bytes_freed"]
            assert result["cleanable_bytes"] == freed == size - size_of(data.pack) > 0
            assert size_of(data.pack / ".packer/pictures") == size_of(
                tmp_path / "fresh/.packer/pictures"
            )


def test_skipped_files_in_worker_processes(tmp_path):
    data = Data(tmp_path, *CASES["raw"])
    whole = save(tmp_path / "whole.png", noise(9, 9, 3)).read_bytes()
    (tmp_path / "data/cat/5.png").write_bytes(whole[:-60])
    assert data.build(workers=2)["images_decoded"] == 12
    data.add(), data.move(), data.remove()
    assert data.rebuild(workers=2)["images_decoded"] == 1
    (tmp_path / "data/cat/5.png").write_bytes(whole)
    assert data.rebuild()["images_decoded"] == 1


def test_a_pool(tmp_path):
    for number in range(13):
        gray(tmp_path / f"{number}.png", number)
    rows = [f"{n}.png,{n + 1}.png,{n + 2}.png" for n in range(11)]
    source = {"type": "triplets", "table": tmp_path / "t.csv", "root": tmp_path}
    recipe = {"source": source, "shard_size": 400}
    for listed, decoded in ((rows[1:], 12), (rows[::-1], 1)):
        (tmp_path / "t.csv").write_text("\n".join(["anchor,positive,negative", *listed]))
        result = packer.build(recipe, tmp_path / "p", workers=0)
        assert result["images_decoded"] == decoded
    assert result["pack_id"] == packer.build(recipe, tmp_path / "q", workers=0)["pack_id"]


@pytest.mark.parametrize("where", ["shards/*.npy", ".packer/pictures/*"])
def test_damage_is_never_copied(tmp_path, where):
    data = Data(tmp_path, *MASKED, {"fields": CLASSES, "shard_size": 10**6})
    data.build()
    for path in data.pack.glob(where):
        damaged = bytearray(path.read_bytes())
        damaged[200] ^= 1
        path.write_bytes(damaged)
    data.add()
    result = data.rebuild()
    assert (result["images_decoded"], result["images_copied"]) == (4, 22)
    assert "2 stored picture(s) failed their check" in result["reasons"]


@pytest.mark.parametrize("case", CASES)
def test_a_pack_without_lists(tmp_path, case):
    """As an earlier release or `packer copy` leaves it."""
    data = Data(tmp_path, *CASES[case])
    data.build()
    shutil.rmtree(data.pack / ".packer")
    assert data.build()["images_decoded"] == 0
    data.recipe["shard_size"] = 10**6
    noted = {row for f in reader.Pack(data.pack).findings if f.code in NOTES for row in f.samples}
    members = len(data.files)
    wanted = {"jpeg": 12, "float": 12, "slices": 36, "zscore": 12 + len(noted)}
    assert data.rebuild()["images_decoded"] == wanted.get(case, members * len(noted))


def test_other_fields_survive_a_changed_setting(tmp_path):
    data = Data(tmp_path, *MASKED, {"fields": CLASSES})
    data.build()
    data.recipe["fields"] = CLASSES | {"image": {"storage": "jpeg"}}
    assert data.rebuild()["images_decoded"] == 12


def test_float_storage_follows_the_range_of_another_member(tmp_path):
    data = Data(tmp_path, *CASES["ranged"][:2], RANGED | {"storage": "float32"})
    data.build()
    save(tmp_path / f"data/b/{data.names[0]}.png", noise(8, 12) // 9)
    assert data.rebuild()["images_decoded"] == 2


def test_measured_float_storage_measures_only_what_is_new(tmp_path):
    data = Data(tmp_path, *MASKED, {"fields": CLASSES, "normalize": "dataset"})
    data.recipe["storage"] = "float32"
    assert data.build()["images_decoded"] == 48
    clean(data.pack)
    planned = data.build(dry_run=True)
    assert (planned["images_to_decode"], planned["needed_bytes"]) == (0, 0)
    assert data.build()["images_decoded"] == 0
    data.add()
    wanted = 2 + 13 + 1  # the new pair is measured; then all images, and the new mask
    assert data.build(dry_run=True)["images_to_decode"] == wanted
    assert data.rebuild()["images_decoded"] == wanted


def test_what_the_command_says(tmp_path):
    data = Data(tmp_path, *FOLDER, {"shard_size": 10**6})
    data.build()
    data.remove()
    recipe = recipe_file(tmp_path, data.recipe)
    said = cli("build", recipe, "-o", data.pack, "--workers", 0).stdout
    assert "0 images decoded, 11 copied: stored pictures rearranged in 1 shard(s)" in said
    assert f"packer clean would free {clean(data.pack)['bytes_freed'] / 1000:.3g} kB" in said


def test_a_new_class_that_moves_labels_stops(tmp_path):
    recipe = {"source": {"type": "folder", "root": tmp_path / "in"}, "output": tmp_path / "p"}
    for seed, name in enumerate(["cat", "no"]):
        save(tmp_path / f"in/{name}/0.png", noise(4, 4, 3, seed=seed))
        packer.build(recipe, workers=0)
    save(tmp_path / "in/a, b/0.png", noise(4, 4, 3, seed=2))
    stop = stopped(packer.build, recipe, workers=0, dry_run=True)["labels_moved"]
    assert stop.examples == ["cat from 0 to 1", "no from 1 to 2"]
    line = yaml.safe_load(stop.action.split("`")[1])
    packer.build(recipe | {"source": recipe["source"] | line}, workers=0)
    assert reader.Pack(tmp_path / "p").classes == {0: "cat", 1: "no", 2: "a, b"}

    result = packer.build(recipe | {"accept": ["labels_moved"]}, workers=0)
    assert "labels have moved (cat from 0 to 1, no from 1 to 2, a, b" in " ".join(result["reasons"])
    assert reader.Pack(tmp_path / "p").classes == {0: "a, b", 1: "cat", 2: "no"}
    fresh = packer.build(recipe | {"accept": ["labels_moved"]}, tmp_path / "q", workers=0)
    assert result["pack_id"] == fresh["pack_id"]

    shutil.rmtree(tmp_path / "in/cat")
    assert stopped(packer.build, recipe, workers=0)["labels_moved"].examples == ["no from 2 to 1"]


def test_categories_that_were_numbered_anew_stop(tmp_path):
    coco = shapes_coco(tmp_path, 4)
    packer.build(coco_recipe(tmp_path, coco), workers=0)
    before = [labels.tolist() for labels in reader.Pack(tmp_path / "out.pack").column("labels")]
    for item in coco["categories"]:
        item["id"] += 1
    for item in coco["annotations"]:
        item["category_id"] += 1
    stop = stopped(packer.build, coco_recipe(tmp_path, coco), workers=0)["labels_moved"]
    packer.build(coco_recipe(tmp_path, coco, yaml.safe_load(stop.action.split("`")[1])), workers=0)
    assert [
        labels.tolist() for labels in reader.Pack(tmp_path / "out.pack").column("labels")
    ] == before
    packer.build(coco_recipe(tmp_path, coco, {"labels": "index"}), workers=0)  # which is asked for
