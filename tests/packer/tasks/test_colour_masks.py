"""Colour masks, named mask classes, and lists of pairs."""

import numpy as np
import pytest
from PIL import Image
from support import build, cli, cli_json, found, noise, save

import packer
import reader

COLOURS = {"road": [128, 64, 128], "sky": "#87CEEB", "void": [0, 0, 0]}
PALETTE = np.uint8([[128, 64, 128], [0x87, 0xCE, 0xEB], [0, 0, 0]])
INDICES = [noise(6, 8, seed=seed) % 3 for seed in range(3)]


def packed(root, mask, source=None, output="p", **keys):
    members = {"image": "images", "mask": "masks"}
    source = {"type": "pairs", "root": root, "members": members} | (source or {})
    return build(
        {"source": source, "fields": {"mask": {"kind": "mask", **mask}}, **keys}, root / output
    )


@pytest.fixture
def root(tmp_path):
    for number, indices in enumerate(INDICES):
        save(tmp_path / f"images/{number}.jpg", noise(6, 8, 3, seed=number))
        save(tmp_path / f"masks/{number}.png", PALETTE[indices])
    Image.open(tmp_path / "masks/1.png").quantize(3).save(tmp_path / "masks/1.png")
    Image.open(tmp_path / "masks/2.png").convert("RGBA").save(tmp_path / "masks/2.png")
    return tmp_path


def counts(pack):
    return list(cli_json("inspect", pack.path)["class_counts"].values())


def test_colours_in_any_kind_of_file(root):
    pack = packed(root, {"colors": COLOURS}, resize={"size": [6, 12], "fit": "pad"})
    assert np.array_equal([sample["mask"][:, :8] for sample in pack], INDICES)
    assert (pack.classes, found(pack)) == ({0: "road", 1: "sky", 2: "void"}, {})
    assert counts(pack) == np.bincount(np.ravel(INDICES)).tolist()
    cli("export", pack.path, "-o", root / "export")
    assert build(root / "export/recipe.yaml").classes == pack.classes
    ignoring = packed(root, {"colors": COLOURS, "map": {2: 255}})
    assert np.array_equal(ignoring[0]["mask"], np.where(INDICES[0] == 2, 255, INDICES[0]))


def test_a_colour_that_is_not_listed(root):
    with pytest.raises(reader.PackError, match=r"0\.png: colors does not list \[135, 206, 235\]"):
        packed(root, {"colors": {"road": COLOURS["road"], "void": "#000000"}})
    with pytest.raises(reader.PackError, match="give the field colors"):
        packed(root, {})
    with pytest.raises(reader.PackError, match="road and street have one colour"):
        packed(root, {"colors": COLOURS | {"street": "#804080"}})


def test_named_indices(root):
    for number, indices in enumerate(INDICES):
        save(root / f"masks/{number}.png", indices)
    pack = packed(root, {"classes": ["a", "b", "c", "d"]})
    assert counts(pack) == [*np.bincount(np.ravel(INDICES)).tolist(), 0]
    with pytest.raises(reader.PackError, match="it holds 2, which classes does not name"):
        packed(root, {"classes": ["a", "b"]}, output="q")
    with pytest.raises(reader.PackError, match="in the order of the like pack"):
        packed(root, {"classes": ["b", "a", "c"]}, output="q", like=pack.path)
    parts = [pack, packed(root, {"classes": ["b", "a", "c"]}, output="q")]
    with pytest.raises(reader.PackError, match="the classes of 'mask' differ"):
        reader.Mixture([reader.Dataset(part) for part in parts])
    two = {"classes": ["a", "b"], "map": {1: 255, 2: 255}}
    assert np.array_equal(packed(root, two, output="q")[0]["mask"], np.sign(INDICES[0]) * 255)


def test_write(tmp_path):
    fields = {"mask": {"kind": "mask", "colors": COLOURS}}
    packer.write([{"mask": PALETTE[INDICES[0]]}], tmp_path / "p", fields=fields)
    pack = reader.Pack(tmp_path / "p")
    assert (pack[0]["mask"].tolist(), pack.classes[1]) == (INDICES[0].tolist(), "sky")


def test_a_list_of_pairs(root):
    (root / "masks/1.png").unlink()
    (root / "train.txt").write_text("2\r\n\r\n0\r\n")
    for files in (root / "train.txt", ["images/0.jpg", "2.jpg"]):
        assert packed(root, {"colors": COLOURS}, {"files": files}).column("key") == ["0", "2"]
    with pytest.raises(reader.PackError, match="7: image has no file of this name"):
        packed(root, {"colors": COLOURS}, {"files": ["0", "7"]})


def test_real_colour_masks(corpus, tmp_path):
    folder = corpus / "colour_masks/blood_smear/data"
    source = {"type": "pairs", "root": folder, "members": {"image": "img", "mask": "label"}}
    mask = {"kind": "mask", "colors": {"Smear": [255, 0, 0], "WBC": [255, 255, 0]}}
    pack = build({"source": source, "fields": {"mask": mask}}, tmp_path / "p")
    assert (len(pack), found(pack)) == (20, {})
    for sample in pack:
        green = np.asarray(Image.open(folder / sample["mask_path"]).convert("RGB"))[..., 1]
        assert np.array_equal(sample["mask"], green == 255)
