"""Runs the examples and the tests of this checkout on a Windows Python, under Wine.

The first run sets that Python up in FOLDER. Other arguments go to pytest. A FOLDER serves any
checkout, but only one run at a time.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VERSION = "3.11"
TOOLS = {
    "wine": "sudo apt-get install --no-install-recommends wine wine64",
    "qemu-aarch64-static": "sudo apt-get install qemu-user-static",
    "micromamba": '"${SHELL}" <(curl -L micro.mamba.pm/install.sh)',
}
LEFT_OUT = ("build==", "import-linter==", "mypy==", "ruff==")
# pip judges a package's conditions for this system, even when it installs for another one. It would
# give torch the CUDA libraries of Linux, and leave out what only Windows needs.
BY_NAME = ["colorama", "jinja2", "networkx", "setuptools", "sympy", "typing-extensions", "tzdata"]


def require(tool: str) -> None:
    if not shutil.which(tool):
        sys.exit(f"{tool} is missing; install it with: {TOOLS[tool]}")


def run(*command: object) -> None:
    if subprocess.run(list(map(str, command))).returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}")


def on_windows(*paths: Path) -> str:
    return ";".join("Z:" + str(path).replace("/", "\\") for path in paths)


def wine(folder: Path, *command: object) -> int:
    """Run a Windows program in the checkout, and end whatever it leaves running."""
    env = os.environ | {
        "WINEPREFIX": str(folder / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase=n,b",  # NumPy needs the real ucrtbase
        "WINEPATH": on_windows(folder / "python", folder / "python/Library/bin"),
        "LC_ALL": "C.UTF-8",  # gives Windows any file name, and the code page 1252
        "KMP_AFFINITY": "disabled",  # torch's OpenMP aborts when it asks Wine about the cores
        "PYTHONPATH": on_windows(ROOT),
        "PYTHONPYCACHEPREFIX": on_windows(folder / "cache/python"),
        "NUMBA_CACHE_DIR": on_windows(folder / "cache/numba"),
    }
    if "PACKER_CORPUS" in env:
        env["PACKER_CORPUS"] = on_windows(Path(env["PACKER_CORPUS"]).resolve())
    # Under Wine, Python does not start unless its standard streams are pipes.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with (
        subprocess.Popen(["wine", *map(str, command)], cwd=ROOT, env=env, **pipes) as program,
        subprocess.Popen(["cat"], stdin=program.stdout),
    ):
        program.stdin.close()
        try:
            return program.wait()
        except KeyboardInterrupt:
            return 130
        finally:
            subprocess.run(["wineserver", "-k"], env=env)


def set_up(folder: Path) -> None:
    """Install Python and the pinned packages, unless they are there already."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    lines = (ROOT / "requirements-dev.txt").read_text("utf-8").splitlines()
    pins = [line for line in lines if line and not line.startswith(("#", *LEFT_OUT))]
    ready, wanted = folder / "ready", "\n".join([VERSION, project["version"], *pins, *BY_NAME])
    if ready.exists() and ready.read_text() == wanted:
        return
    require("micromamba")
    ready.unlink(missing_ok=True)
    shutil.rmtree(folder / "python", ignore_errors=True)
    run(
        "micromamba", "create", "--yes", "--quiet", "--prefix", folder / "python",
        "--platform", "win-64", "--override-channels", "-c", "conda-forge", f"python={VERSION}",
    )  # fmt: skip
    packages = folder / "python/Lib/site-packages"
    install = (
        sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-warn-conflicts",
        "--platform", "win_amd64", "--python-version", VERSION, "--only-binary", ":all:",
        "--target", packages,
    )  # fmt: skip
    torch = [pin for pin in pins if pin.startswith("torch")]
    run(*install, "--no-deps", *torch)
    run(*install, *(pin for pin in pins if pin not in torch), *BY_NAME)
    # The code comes from the checkout. `packer --version` needs only this record of an install.
    record = packages / f"dataset_packer-{project['version']}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    if wine(folder, "winecfg", "-v", "win10"):
        sys.exit(f"Wine could not set up {folder / 'wine'}")
    ready.write_text(wanted)


def command_line(description: str | None) -> tuple[Path, list[str]]:
    """The environment's folder, and the arguments for pytest."""
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("pytest", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    return arguments.folder.resolve(), arguments.pytest


def main() -> None:
    folder, given = command_line(__doc__)
    require("wine")
    set_up(folder)
    # Wine starts processes slowly, and on Windows one test's timeout ends the whole run.
    pytest = [folder / "python/python.exe", "-m", "pytest", "-q", "--timeout=900"]
    sys.exit(wine(folder, *pytest, *given))


if __name__ == "__main__":
    main()
