"""What is public is frozen. public.txt may gain lines; one changes only with an upgrade step."""

import inspect
import os
import re
import subprocess
import sys

import pytest
from support import ROOT, cli, coco_recipe, not_on_windows, one_image, python, recipe_file

import packer
import reader
from packer.cli import main
from packer.finding_codes import CODES
from packer.recipe import conversion


def parameters(name, function):
    """A line for each parameter, so that adding one changes no line."""
    yield name
    for place, own in enumerate(inspect.signature(function).parameters.values()):
        where = "keyword" if own.kind is own.KEYWORD_ONLY else place
        yield f"{name} {where} {own.replace(annotation=own.empty)}"


def surface():
    for module in (packer, reader):
        for name in module.__all__:
            value, name = getattr(module, name), f"{module.__name__}.{name}"
            yield from (
                [name] if value in (reader.PackError, reader.Ragged) else parameters(name, value)
            )
            for key, member in vars(value).items() if inspect.isclass(value) else ():
                if not key.startswith("_"):
                    yield from (
                        parameters(f"{name}.{key}", member)
                        if callable(member)
                        else [f"{name}.{key}"]
                    )
    for name, command in main.commands.items():
        yield from (f"packer {name} {flag}" for own in command.params for flag in own.opts)
    for model, schema in conversion.schema()["$defs"].items():
        yield from (f"recipe {model} {key}" for key in schema["properties"])
    yield from (f"finding {code}" for code in CODES)


def test_public_names_signatures_and_flags():
    assert set(surface()) == set((ROOT / "tests/public.txt").read_text().splitlines())


def test_version_and_completion():
    assert "0.2.0" in cli("--version").stdout
    asked = {
        "_PACKER_COMPLETE": "bash_complete",
        "COMP_WORDS": "packer build --dr",
        "COMP_CWORD": "2",
    }
    assert "--dry-run" in cli(env=os.environ | asked).stdout


@not_on_windows
def test_progress_with_and_without_a_terminal(tmp_path):
    recipe = recipe_file(tmp_path, coco_recipe(tmp_path, one_image(tmp_path, [])))
    plain = cli("build", recipe).stderr
    assert "pixels: 1/1" in plain
    assert "\x1b" not in plain
    spawn = "import pty, sys; pty.spawn([sys.executable, '-m', 'packer', 'build', sys.argv[1]])"
    for no_color in ("", "1"):
        env = os.environ | {"TERM": "xterm-256color", "NO_COLOR": no_color}
        drawn = subprocess.check_output(
            [sys.executable, "-c", spawn, recipe], env=env, stdin=subprocess.DEVNULL
        )
        assert b"left" in drawn
        assert (b"\x1b[38;" in drawn) == (not no_color)


@not_on_windows
def test_the_main_job_needs_nothing_of_posix(tmp_path):
    """The nearest to Windows that Linux gets: packer's own modules are told that they run there."""
    recipe = recipe_file(
        tmp_path, coco_recipe(tmp_path, one_image(tmp_path, [{}]), resize=[500, 500])
    )
    code = """
import os, sys, types, filelock, torch, packer, reader
build, loader = packer.build, reader.Loader
for name in "fork", "sched_getaffinity", "posix_fadvise":
    delattr(os, name)
del reader.kernels.paging.resource, reader.kernels.paging._LIBC, reader.kernels.paging.mmap
reader.kernels.paging.sys = types.SimpleNamespace(platform="win32")
dataset = reader.Dataset(build(sys.argv[1])["output"])
print(*(batch["path"] for batch in loader(dataset, shuffle="block")))
"""
    assert python(code, recipe).strip() == "['a.png']"


@pytest.mark.parametrize("module", [packer, reader], ids=lambda module: module.__name__)
def test_help_and_the_manual_tell_of_every_name(module):
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    for name in module.__all__:
        value = getattr(module, name)
        arguments = [] if name == "PackError" else inspect.signature(value).parameters
        assert [own for own in arguments if f"`{own}`" not in value.__doc__] == [], name
        assert re.search(rf"\b{name}[(`]", manual), name
