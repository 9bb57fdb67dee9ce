"""Installs packer in clean environments outside the checkout, and runs the main job in each.

From a wheel built from the sdist, and from a git URL, with no extras; or, with --lowest, at the
lowest versions that pyproject.toml allows, where it also runs most of the tests.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHIPPED = """
import pathlib, packer, reader
for package, names in (packer, ["py.typed", "schemas/recipe.schema.json"]), (reader, ["py.typed"]):
    folder = pathlib.Path(package.__file__).parent
    assert "site-packages" in folder.parts and all((folder / name).exists() for name in names)
"""
TESTS = [
    "augment", "channels", "coco", "ct_corpus", "dataset", "dicom", "exr", "frozen", "nifti",
    "pictures", "png_jpeg_corpus", "recipe", "save_volume", "scan_files", "table_parquet", "tiff",
    "tiles", "video", "volume_steps", "volumes", "webdataset", "workers",
]  # fmt: skip


def run(*command: object, cwd: Path = ROOT) -> None:
    subprocess.run(list(map(str, command)), cwd=cwd, check=True)


def check(folder: Path, *requirements: object) -> Path:
    python = folder / "venv/bin/python"
    run(sys.executable, "-m", "venv", folder / "venv")
    run(python, "-m", "pip", "install", "--quiet", *requirements)
    for name in ("coco.yaml", "coco.py"):
        shutil.copy(ROOT / "examples" / name, folder)
    run(sys.executable, ROOT / "scripts/make_example_data.py", folder / "data")
    run(python, "-c", SHIPPED, cwd=folder)
    for arguments in (["--version"], ["build", "coco.yaml"], ["report", "coco.pack"]):
        run(python.with_name("packer"), *arguments, cwd=folder)
    run(python, "coco.py", cwd=folder)
    return python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lowest", action="store_true")
    lowest = parser.parse_args().lowest
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        run(sys.executable, "-m", "build", "--outdir", work, ROOT, cwd=work)
        wheel = next(work.glob("*.whl"))
        if lowest:
            extras = [need for extra in project["optional-dependencies"].values() for need in extra]
            floors = [n.replace(">=", "==") for n in project["dependencies"] + extras if ">=" in n]
            tools = ["pytest", "pytest-timeout", "hypothesis", "jsonschema", "pyjpegls"]
            python = check(work / "lowest", wheel, *floors, *tools)
            files = [next(ROOT.glob(f"tests/**/test_{name}.py")) for name in TESTS]
            # The schemas in the repository are as the pinned msgspec writes them.
            # The oldest OpenCV refuses deep AVIF, and the oldest Pillow is no reference for YCbCr.
            # The oldest SimpleITK takes a NRRD's left-anterior-superior for its own axes.
            left_out = (
                "not (test_schemas_are_current or test_deep_avif or YCbCr-None "
                "or test_every_spelling_is_read_as_by_itk[2])"
            )
            run(python, "-P", "-m", "pytest", "-q", "-k", left_out, *files)
            return
        torch = re.findall(r"(?m)^torch==.*", (ROOT / "requirements-dev.txt").read_text())
        check(work / "wheel", wheel, *torch)
        check(work / "git", f"git+{ROOT.as_uri()}", *torch)


if __name__ == "__main__":
    main()
