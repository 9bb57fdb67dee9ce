"""Runs the frozen draws and the kernels' tests of this checkout on an Arm Python, under QEMU.

The first run sets that Python up in FOLDER. Other arguments go to pytest, in place of those tests.
A test that starts another Python cannot run there.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from check_windows import ROOT, command_line, require, run

VERSION = "3.13"
TORCH = "torch==2.9.1"  # PyPI's newest builds for Arm need CUDA's libraries
FOR_TESTS = ["hypothesis", "nibabel", "OpenEXR", "pydicom", "pytest", "pytest-timeout"]
COMPACT = "tests/reader/format/test_compact.py"
TESTS = [
    "tests/test_released_0_2.py",
    "tests/test_released_0_1.py",
    "tests/reader/kernels/test_draws.py",
    "tests/reader/kernels/test_xxh3.py",
    f"{COMPACT}::test_the_encoder_gives_the_same_bytes_on_every_machine",
    f"{COMPACT}::test_the_kernel_decodes_any_bytes_as_the_format_says",
    "tests/reader/augment/test_twin.py",
    "tests/reader/augment/test_operations.py",
    "tests/reader/augment/test_random_lists.py",
]


def set_up(folder: Path) -> None:
    """Install Python, Numba and the other packages, if they are not there already."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    packages = [p for p in project["dependencies"] if not p.startswith(("numba", "torch"))]
    packages += [*FOR_TESTS, TORCH]
    ready, wanted = folder / "ready", "\n".join([VERSION, *packages])
    if ready.exists() and ready.read_text() == wanted:
        return
    require("micromamba")
    ready.unlink(missing_ok=True)
    for made in ("python", "packages"):
        shutil.rmtree(folder / made, ignore_errors=True)
    os.environ["CONDA_OVERRIDE_GLIBC"] = "2.28"
    run(
        "micromamba", "create", "--yes", "--quiet", "--no-pyc", "--prefix", folder / "python",
        "--platform", "linux-aarch64", "--override-channels", "-c", "conda-forge",
        f"python={VERSION}", "numba", "sysroot_linux-aarch64=2.28",
    )  # fmt: skip
    install = (
        sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-warn-conflicts",
        "--platform", "manylinux_2_28_aarch64", "--platform", "manylinux2014_aarch64",
        "--python-version", VERSION, "--only-binary", ":all:", "--target", folder / "packages",
    )  # fmt: skip
    # pip judges a package's conditions for this machine, and would give torch CUDA's libraries.
    run(*install, "--no-deps", TORCH)
    run(*install, *packages[:-1], "fsspec", "jinja2", "networkx", "sympy", "typing-extensions")
    # These come last on the path, so that Numba keeps the NumPy that came with it.
    site = folder / f"python/lib/python{VERSION}/site-packages"
    (site / "packages.pth").write_text(str(folder / "packages"))
    record = site / f"dataset_packer-{project['version']}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    ready.write_text(wanted)


def main() -> None:
    folder, given = command_line(__doc__)
    require("qemu-aarch64-static")
    set_up(folder)
    env = os.environ | {
        "QEMU_CPU": "neoverse-n1",  # Graviton 2
        "QEMU_LD_PREFIX": str(folder / "python/aarch64-conda-linux-gnu/sysroot"),
        "NUMBA_CACHE_DIR": str(folder / "cache/numba"),
    }
    python = ["qemu-aarch64-static", folder / "python/bin/python"]
    pytest = ["-m", "pytest", "-v", "--timeout=0", *(given or TESTS)]
    sys.exit(subprocess.run([*python, *pytest], cwd=ROOT, env=env).returncode)


if __name__ == "__main__":
    main()
