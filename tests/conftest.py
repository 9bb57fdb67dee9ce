import os
import shutil
import subprocess
import sys
from types import ModuleType

import pytest
from hypothesis import HealthCheck, settings
from support import CORPUS, ROOT, build, build_coco, shapes_coco

os.environ["PACKER_DEBUG"] = "1"  # a bug shows as a traceback, which the tests look for
os.environ["OPENCV_FOR_THREADS_NUM"] = "8"  # a pool this large shows OpenCV's trouble with fork
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

# PyPI's torchvision cannot load its compiled operators beside a CPU build of torch, and then fails
# in this module, which describes them to torch.compile. Its transforms use neither.
sys.modules.setdefault("torchvision._meta_registrations", ModuleType("_meta_registrations"))

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("no corpus of real data; set PACKER_CORPUS to its folder")
    return CORPUS


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A pack of 20 drawn images at 48x64 in several shards. Tests must not change it."""
    root = tmp_path_factory.mktemp("shapes")
    return build_coco(
        root, shapes_coco(root), resize=[48, 64], normalize="imagenet", shard_size=60000
    )


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    """A copy of examples/, with its data drawn and its packs built."""
    folder = tmp_path_factory.mktemp("project") / "examples"
    shutil.copytree(ROOT / "examples", folder, ignore=shutil.ignore_patterns("data", "*.pack"))
    subprocess.run(
        [sys.executable, ROOT / "scripts/make_example_data.py", folder / "data"], check=True
    )
    for recipe in folder.glob("*.yaml"):
        build(recipe)
    return folder
