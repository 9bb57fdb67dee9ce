"""What importing a part of packer brings with it."""

import graphlib
import tomllib

import pytest
from support import ROOT, coco_recipe, one_image, python, recipe_file


def test_no_modules_import_each_other():
    grimp = pytest.importorskip("grimp")  # it comes with the linters, which Wine's Python lacks
    graph = grimp.build_graph("packer", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    graphlib.TopologicalSorter(imports).prepare()  # raises on a circle, and names it


def test_a_process_that_only_plans_loads_no_decoder(tmp_path):
    code = """
import sys, packer
packer.build(sys.argv[1], workers=1)
print(*{"cv2", "packer.formats.pillow", "packer.tasks.pixel_task", "torch"} & set(sys.modules))
"""
    recipe = recipe_file(tmp_path, coco_recipe(tmp_path, one_image(tmp_path, [{}])))
    assert python(code, recipe).split() == []


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    files = [file for top in ("packer", "reader") for file in (ROOT / top).rglob("__init__.py")]
    assert {".".join(file.parent.relative_to(ROOT).parts) for file in files} <= set(listed)
