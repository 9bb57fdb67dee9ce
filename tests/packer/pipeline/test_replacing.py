"""Without `overwrite`, a pack is replaced only by a new version of itself."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import noise, save

import packer
import reader
from packer.cli import main
from packer.commands.clean import clean
from packer.commands.copy import copy
from packer.commands.export.export import export
from packer.errors import Occupied
from reader.store.pack import store_of


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Two splits with the same file names, and one picture in both."""
    for split, first in (("train", 0), ("val", 5)):
        for n in range(6):
            save(
                tmp_path / f"project/{split}/{'ab'[n % 2]}/{n}.png", noise(6, 6, 3, seed=first + n)
            )
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr("packer.sources.pictures.probing._SETTLED_NS", 0)
    monkeypatch.setattr("reader.store.remote._FIRST_PAUSE", 0)
    monkeypatch.setenv("HOME", str(tmp_path))  # for the cache of packs at a URL


def recipe(split, name=None, source=None, **keys):
    keys = {"source": {"type": "folder", "root": split} | (source or {})} | keys
    if name:
        Path(name).write_text(json.dumps(keys))
    return name or keys


def build(given, output="p", **options):
    return packer.build(given, output, workers=0, **options)


def refused(call, *arguments, at="p", **options):
    def contents():
        files = (path for path in Path(at).rglob("*") if path.is_file() and path.name != "lock")
        return {path: path.read_bytes() for path in files}

    before = contents()
    with pytest.raises(Occupied, match="overwrite=True") as caught:
        call(*arguments, **options)
    assert contents() == before
    return caught.value.problem


def edit():
    Path("train/a/0.png").unlink()
    Path("train/a/2.png").rename("train/b/moved.png")
    save(Path("train/b/1.png"), noise(6, 6, 3, seed=90))
    save(Path("train/a/new.png"), noise(6, 6, 3, seed=91))


def samples(count=4, **changes):
    return [{"image": noise(4, 4, seed=n), "n": n} | changes for n in range(count)]


def write(data, output="p", **options):
    return packer.write(data, output, **{"fields": {"image": {"kind": "image"}}} | options)


@pytest.mark.parametrize("lost", [None, ".packer", "manifest.json"])
@pytest.mark.parametrize("names", [(None, None), ("t.yaml", "v.yaml"), ("t.yaml", None)])
def test_another_split_is_refused(names, lost):
    build(recipe("train", names[0]))
    if lost:
        (shutil.rmtree if lost == ".packer" else Path.unlink)(Path("p", lost))
    other = recipe("val", names[1])
    refused(build, other)
    refused(build, other, dry_run=True)
    assert build(other, overwrite=True)["pack_id"] == build(other, "fresh")["pack_id"]
    build(other)
    refused(build, recipe("train", names[0]))


def test_other_choices_of_one_folder_are_refused():
    files = [f"{'ab'[n % 2]}/{n}.png" for n in range(6)]
    build(recipe("train", source={"files": files[:4]}))
    refused(build, recipe("train", source={"files": files[1:5]}))
    assert build(recipe("train", source={"files": files}))["samples"] == 6


def test_another_recipe_for_the_same_data():
    build(recipe("train", "large.yaml"))
    assert "large.yaml" in refused(build, recipe("train", "small.yaml", resize=[2, 2]))
    assert build(recipe("train"))["reasons"] == ["nothing changed"]
    build("large.yaml")
    Path("large.yaml").unlink()  # so small.yaml may be its new name
    build("small.yaml")


def test_a_recipe_may_change_in_any_way():
    build(recipe("train", "r.yaml"))
    assert build(recipe("val", "r.yaml", resize=[2, 2]))["images_decoded"] == 6


@pytest.mark.parametrize("name", [None, "r.yaml"])
@pytest.mark.parametrize("how", ["moved", "copied", "cloned", "unrecorded", "pack moved"])
def test_a_project_that_has_moved_and_changed(tmp_path, monkeypatch, how, name):
    output = tmp_path / "outside" if how == "cloned" else "p"
    build(recipe("train", name), output)
    monkeypatch.chdir(tmp_path)
    if how == "pack moved":
        output = shutil.move("project/p", tmp_path / "outside")
    else:
        (shutil.move if how == "moved" else shutil.copytree)("project", "other")
    monkeypatch.chdir("project" if how == "pack moved" else "other")
    if how == "unrecorded":
        shutil.rmtree("p/.packer")
    edit()
    changed = recipe("train", name, resize=[3, 3], channels="gray")
    assert build(changed, output)["pack_id"] == build(changed, "fresh")["pack_id"]


def test_an_unrecorded_pack_is_repaired_and_grows_a_lot():
    first = build(recipe("train"))["pack_id"]
    shutil.rmtree("p/.packer")
    for path in Path("p/shards").iterdir():
        path.unlink()
    assert build(recipe("train"))["pack_id"] == first
    shutil.rmtree("p/.packer")
    for n in range(200):
        save(Path(f"train/a/more{n}.png"), noise(2, 2, 3, seed=n))
    assert packer.build(recipe("train"), "p", workers=1)["samples"] == 206


def test_recipes_and_written_packs_do_not_replace_each_other():
    build(recipe("train", "r.yaml"))
    assert "type folder" in refused(write, reader.Pack("p"))
    write(samples(), overwrite=True)
    assert "packer.write" in refused(build, "r.yaml")


def test_only_the_same_samples_are_written_again():
    first = write(samples(), shard_size=16)["pack_id"]
    next(Path("p/shards").glob("*.npy")).unlink()
    assert write(samples(), shard_size=16)["pack_id"] == first
    write(samples(), fields={"image": {"kind": "image", "normalize": "minmax"}})
    for other in samples(3), samples(5), samples(n=0), samples(more=0), samples()[::-1]:
        refused(write, other, shard_size=16)
    refused(write, [*samples(3), {"image": noise(4, 4, seed=9), "n": 3}], shard_size=16)
    refused(
        write, [{"image": noise(4, 4, seed=9), "n": 0}, None, None, None], shard_size=16
    )  # never read


def test_columns_onto_another_output():
    build(recipe("train"), "a"), build(recipe("val"), "v")
    refused(packer.add_columns, "a", {"x": range(6)}, "v", at="v")
    first = packer.add_columns("a", {"x": range(6)}, "p")["pack_id"]
    assert packer.add_columns("a", {"x": range(6)}, "p")["pack_id"] == first
    assert "lost: x" in refused(packer.add_columns, "a", {"y": range(6)}, "p")
    refused(packer.add_columns, "v", {"x": range(6)}, "p")

    both = packer.add_columns("p", {"y": range(6)}, "p")["pack_id"]
    assert packer.add_columns("a", {"x": range(6)}, "p")["pack_id"] == both
    assert packer.add_columns("p", {"y": range(6)}, "p")["pack_id"] == both
    packer.add_columns("a", {"z": range(6)}, "p", overwrite=True)
    assert "x" not in reader.Pack("p").fields

    edit(), build(recipe("train"), "a"), clean("a")
    packer.add_columns("a", {"z": range(6)}, "p")
    assert reader.Pack("p").column("path") == reader.Pack("a").column("path")


@pytest.mark.parametrize("url", [False, True])
def test_copies(tmp_path, url):
    target = f"file://{tmp_path}/project/p" if url else "p"
    build(recipe("train"), "a"), build(recipe("val"), "v"), write(samples(), "w")
    copy("a", target), copy("a", "old")
    refused(copy, "v", target), refused(copy, "w", target)
    edit(), build(recipe("train", resize=[3, 3]), "a"), clean("a")
    assert copy("a", target)["pack_id"] == reader.Pack("p").pack_id
    assert "later version" in refused(copy, "old", target)
    packer.add_columns("p", {"x": range(6)}, "p")
    assert "lost: x" in refused(copy, "a", target)
    copy(target, "a")
    assert CliRunner().invoke(main, ["copy", "v", target, "--overwrite"]).exit_code == 0
    assert reader.Pack("p").pack_id == reader.Pack("v").pack_id


def test_a_copy_onto_the_pack_of_another_recipe():
    build(recipe("train", "large.yaml")), build(recipe("train", "small.yaml", resize=[2, 2]), "s")
    refused(copy, "s", "p")


def test_the_command():
    build(recipe("train", "t.yaml"))
    command = ["build", recipe("val", "v.yaml"), "-o", "p", "--workers", "0"]
    result = CliRunner().invoke(main, command)
    assert result.exit_code == 1 and "--overwrite" in result.output
    assert CliRunner().invoke(main, [*command, "--overwrite"]).exit_code == 0


@pytest.mark.parametrize("damage", ["missing", "cut", "changed", "newer", "no versions", "shard"])
def test_clean_removes_nothing_unless_the_current_version_is_whole(damage):
    build(recipe("train"))
    last = build(recipe("train", resize=[3, 3]))["pack_id"]
    manifest = Path("p/manifest.json")
    data = manifest.read_bytes()
    changed = {
        "cut": data[:50],
        "changed": data.replace(b'"a"', b'"c"'),
        "newer": data.replace(b'"format_version":1', b'"format_version":99'),
    }
    if damage in changed:
        manifest.write_bytes(changed[damage])
    elif damage == "shard":
        Path("p", store_of("p").manifest.files[-1].name).unlink()
    else:
        manifest.unlink()
    if damage == "no versions":
        shutil.rmtree("p/versions")
    before = set(Path("p").rglob("*"))
    advice = {"newer": "upgrade", "no versions": "run the command", "shard": "nothing was removed"}
    with pytest.raises(reader.PackError, match=advice.get(damage, f"copy versions/{last}.json")):
        clean("p")
    assert set(Path("p").rglob("*")) == before


def test_a_source_inside_its_pack_and_a_pack_inside_its_source():
    inside = build(recipe("train"), "train/p")["pack_id"]
    assert build(recipe("train"), "train/p")["pack_id"] == inside
    shutil.move("train/p", "p"), shutil.move("train", "p/train")
    build(recipe("p/train", resize=[3, 3])), clean("p")
    assert len(list(Path("p/train").rglob("*.png"))) == 6
    for output in ("val", "val/a", "."):
        with pytest.raises(reader.PackError, match="is not a pack"):
            build(recipe("val"), output, overwrite=True)


def test_export_is_not_led_into_a_full_folder():
    build(recipe("train"))
    with pytest.raises(reader.PackError, match="not an empty folder"):
        export(store_of("p"), "new/../val")
    assert sorted(path.name for path in Path("val").iterdir()) == ["a", "b"]
