import runpy
import shutil
import subprocess
import sys

import pytest
from support import ROOT, build


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project") / "examples"
    shutil.copytree(ROOT / "examples", folder, ignore=shutil.ignore_patterns("data", "*.pack"))
    subprocess.run(
        [sys.executable, ROOT / "scripts/make_example_data.py", folder / "data"], check=True
    )
    return folder


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("coco", "(16, 3, 640, 800)"),
        ("classes", "(12, 3, 224, 224)"),
        ("triplets", "(8, 3, 128, 128)"),
        ("triplet_list", "'square/7.exr']"),
        ("superresolution", "(16, 3, 48, 48) (16, 2304, 2) (16, 2304, 3)"),
        ("ct", "(4, 1, 512, 512)"),
    ],
)
def test_example(examples, capsys, name, printed):
    build(examples / f"{name}.yaml")
    runpy.run_path(str(examples / f"{name}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out
