import json
import runpy

import pytest
from ruamel.yaml import YAML
from support import ROOT, build, not_on_windows, one_image

import reader
from packer.recipe.loading import load_recipe
from reader.sizes import parse_size

START = "source:\n  type: coco\n  annotations: coco.json\n  images: images\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (START + "resise: [1, 2]", r":5: resise: unknown key; did you mean 'resize'"),
        (START + "  crowds: drop", r":5: source.crowds: unknown key; did you mean 'crowd'"),
        (START + "crowd: drop", r":5: crowd: unknown key; it belongs under another key"),
        (START + "resize: 640x800", r":5: resize: expected .* write \[640, 800\]"),
        (START + "resize: (640, 800)", r":5: resize: .* write \[640, 800\]"),
        (START + "resize: [0, 5]", r":5: resize.0: expected \[height, width\]"),
        (START + "resize:\n  size: [4, 4]\n  fit: padd", r":7: resize.fit: .*did you mean 'pad'"),
        (START + "resize: {short_side: 4, long_side: 8}", r":5: resize: give exactly one of"),
        (START + "normalize: {gamma: 1}", ":5: .*keys here are mean, minmax, percentiles, std"),
        (START + "resize: {width: 1}", ":5: .*keys here are filter, fit, long_side"),
        (START + "limits: {speed: 1}", ":5: .*keys here are aliases, nesting"),
        (START + "normalize: imagnet", r":5: normalize: .*did you mean 'imagenet'"),
        (START + "normalize: {mean: [1, 2], std: 1}", r":5: normalize: there are 2 means"),
        (START + "normalize: {mean: 0, std: 0}", r":5: normalize.std: expected a number above 0"),
        (START + "fields:\n  imag: {}", r":6: fields.imag: .*did you mean 'image'"),
        (START + "fields:\n  image:\n    storage: zst", r":7: fields.image.storage: .*'zstd'"),
        (START + "limit: 1\nlimit: 2", r":6: found duplicate key .limit.; keep one"),
        (START + "normalize: {mean: 124, std: 58}", r":5: normalize: .*divide mean and std by 255"),
        ('{"info": {}}', " is a COCO file, not a recipe"),
        (START + "shard_size: big", r":5: shard_size: expected a size"),
        (START + "like: nowhere", r":5: like: .*not a pack"),
        (START + "output: 2017", r":5: output: .*put it in quotes"),
        (START + 'output: "C:\\new\\train"', r":5: .*Windows path"),
        (START + 'output: "C:\\Users"', r":5: .*Windows path"),
        (START + "output: *.pack", r':5: .*in "quotes"'),
        (START + "\tlimit: 1", r":5: .*not tabs"),
        (START.replace("coco.json", "cocco.json"), r":3: source.annotations: .*mean 'coco.json'"),
        (START.replace("  images: images\n", ""), r":1: source.images: this key is missing"),
        (START.replace("type: coco", "type: cocoo"), r":2: source.type: .*did you mean 'coco'"),
        ("", " is empty"),
        ("- a", ":1: a recipe is a mapping"),
    ],
)
def test_errors_give_file_line_and_advice(tmp_path, text, message):
    (tmp_path / "coco.json").write_text(json.dumps(one_image(tmp_path, [])))
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(reader.PackError, match=r"r\.yaml" + message):
        build(tmp_path / "r.yaml")


def test_paths_and_output_are_relative_to_the_recipe(tmp_path):
    (tmp_path / "coco.json").write_text(json.dumps(one_image(tmp_path, [])))
    (tmp_path / "r.yaml").write_text(START)
    assert build(tmp_path / "r.yaml").path == str(tmp_path / "r.pack")


@pytest.mark.parametrize(("text", "size"), [("512MB", 512e6), ("1.5 GiB", 1.5 * 2**30), ("7", 7)])
def test_sizes(text, size):
    assert parse_size(text) == size


@not_on_windows
def test_schemas_are_current_and_hold(shapes):
    import jsonschema  # needs bcryptprimitives.dll, which Wine 8 lacks

    schemas = runpy.run_path(ROOT / "scripts/make_schemas.py")["rendered"]()
    assert schemas == {name: (ROOT / "schemas" / name).read_text() for name in schemas}
    recipe, manifest = map(json.loads, schemas.values())
    for example in (ROOT / "examples").glob("*.yaml"):
        jsonschema.validate(YAML(typ="safe").load(example), recipe)
    with open(f"{shapes.path}/manifest.json") as file:
        jsonschema.validate(json.load(file), manifest)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(YAML(typ="safe").load(START + "resise: [1, 2]"), recipe)


def test_names_are_as_written(tmp_path):
    names = ("010", "no", "true", "1.10", "2E1", "null", "7")
    listed, path = f"[{', '.join(names)}]", tmp_path / "r.yaml"
    path.write_text(f"source: {{type: table, table: t.csv, label: {listed}, classes: {listed}}}")
    source = load_recipe(path)[0].source
    assert source.classes == source.label == names
    path.write_text(START + "  categories: [010, 10]\nfields: {mask: {classes: {1: 007}}}")
    recipe = load_recipe(path)[0]
    assert (recipe.source.categories, recipe.fields["mask"].classes) == (("010", 10), {1: "007"})
