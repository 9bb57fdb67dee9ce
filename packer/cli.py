"""The `packer` command. It only parses and prints; the work is imported when a command runs."""

import functools
import io
import os
import sys
from collections.abc import Callable
from typing import Any

import click
import msgspec

from packer.commands import display, display_diff, display_duplicates
from packer.errors import RecipeError
from packer.text import printable
from reader.errors import PackError

Data = dict[str, Any]


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dataset-packer")
def main() -> None:
    """Turn image data sets into memory-mapped packs for PyTorch.

    Exit status: 0 when all is well, 1 for a problem in the data or the pack, 2 for a wrong call
    or recipe.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def command(show: Callable[[Data], Any]) -> Callable[[Callable[..., Data]], click.Command]:
    """A command whose function returns data: printed by `show`, or as JSON."""

    def register(function: Callable[..., Data]) -> click.Command:
        @functools.wraps(function)
        def run(as_json: bool, **arguments: Any) -> None:
            try:
                result = function(**arguments)
                status = 0 if result.get("ok", True) else 1
            except (KeyboardInterrupt, Exception) as error:
                status, message = _failure(error)
                click.echo(printable(f"error: {message}"), err=True)
                result = {"error": message} | getattr(error, "details", {})
            if as_json:
                click.echo(_json(result))
            elif "error" not in result:
                click.echo(printable("\n".join(show(result))))
            sys.exit(status)

        made = main.command()(run)
        flag = click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object.")
        made.params.append(flag)
        return made

    return register


def replaces(what: str) -> Callable[[Callable[..., Data]], Callable[..., Data]]:
    return click.option("--overwrite", is_flag=True, help=f"Replace {what}.")


def _failure(error: BaseException) -> tuple[int, str]:
    if isinstance(error, KeyboardInterrupt):
        return 130, "interrupted; run the command again to go on"
    if isinstance(error, PackError | OSError):
        return 2 if isinstance(error, RecipeError) else 1, str(error)
    if isinstance(error, MemoryError):
        return 1, "out of memory"
    if os.environ.get("PACKER_DEBUG"):
        raise error
    return 1, f"unexpected {error!r}; PACKER_DEBUG=1 shows the traceback for a bug report"


def _json(result: Data) -> str:
    import json

    # msgspec writes NaN as null but refuses odd file names; json escapes all that is not ASCII.
    finite = json.loads(json.dumps(msgspec.to_builtins(result)), parse_constant=lambda _: None)
    return json.dumps(finite)


def _open(path: str, verify: bool | None = None) -> Any:
    from reader.store.pack import store_of

    return store_of(path, verify)


@command(display.built)
@click.argument("recipe", type=click.Path())
@click.option("-o", "--output", type=click.Path(), help="The pack, in place of the recipe's.")
@click.option("--workers", type=click.IntRange(0), help="Processes to use.  [default: all cores]")
@click.option("--dry-run", is_flag=True, help="Check the input and estimate the size only.")
@click.option("--strict", is_flag=True, help="Publish nothing if there is a warning.")
@click.option("--wait", is_flag=True, help="Wait for another build of the same pack to end.")
@click.option("--scheduler", metavar="ADDRESS", help="Build on this Dask cluster.")
@replaces("a pack that this recipe did not make, or its added columns")
def build(recipe: str, output: str | None, **options: Any) -> Data:
    """Build a pack from a recipe, or bring it up to date."""
    from packer.pipeline import building

    return building.build(recipe, output, progress=True, **options)


@command(display.inspected)
@click.argument("pack", type=click.Path())
@click.option("--sample", type=int, metavar="I", help="Show one sample's values.")
@click.option("--shard", type=int, metavar="K", help="Show one shard's files.")
def inspect(pack: str, sample: int | None, shard: int | None) -> Data:
    """Show a pack's fields, classes, statistics, shards and findings."""
    from packer.commands.look import inspection

    opened = _open(pack)
    result = inspection.overview(opened)
    if shard is not None:
        result["shard"] = inspection.shard(opened, shard)
    if sample is not None:
        result["sample"] = inspection.sample(opened, sample)
    return result


@command(display.verified)
@click.argument("pack", type=click.Path())
def verify(pack: str) -> Data:
    """Compare every file of a pack with its checksum."""
    from packer.commands.look import inspection

    return inspection.verify(_open(pack), progress=True)


@command(display.benched)
@click.argument("pack", type=click.Path())
@click.option("--batch-size", type=click.IntRange(1), default=32, show_default=True)
@click.option("--threads", type=click.IntRange(0), help="[default: all cores, up to 8]")
@click.option("--seconds", type=click.FloatRange(0.01), default=3, help="For each of two runs.")
@click.option("--crop", metavar="SIZE", help="Read random crops, such as 128x128 or 64x64x64.")
def bench(pack: str, **options: Any) -> Data:
    """Measure samples per second, cold and warm, and memory."""
    from packer.commands import bench as benchmark

    return benchmark.bench(pack, **options)


@command(display.cleaned)
@click.argument("pack", type=click.Path())
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
def clean(pack: str, dry_run: bool) -> Data:
    """Free earlier versions and leftovers, once no job reads them."""
    from packer.commands import clean as cleaning

    return cleaning.clean(pack, dry_run)


@command(display.cached)
@click.argument("root", type=click.Path(), required=False)
@click.option("--clean", is_flag=True, help="Remove all that no job is using.")
@click.option("--cache", "folder", type=click.Path(), help="[default: the user's cache]")
def cache(root: str | None, folder: str | None, clean: bool) -> Data:
    """List or empty the cache of image folders and URLs, or the part for the folder ROOT."""
    from packer.commands import cache as caching

    return caching.cache(root, folder, clean)


@command(display.initialized)
@click.argument("folder", type=click.Path())
@click.option("-o", "--output", type=click.Path(), help="[default: FOLDER's name with .yaml]")
def init(folder: str, output: str | None) -> Data:
    """Look at a folder and write a recipe for it."""
    from packer.commands.init import init

    return init.init(folder, output)


@command(display.wrote)
@click.argument("pack", type=click.Path())
@click.option("-o", "--output", type=click.Path(), default="preview.png", show_default=True)
@click.option("--sample", "samples", type=int, multiple=True, metavar="I", help="Can be repeated.")
@click.option(
    "--class",
    "classes",
    multiple=True,
    metavar="NAME",
    help="Only samples that hold this class, by name or label. Can be repeated.",
)
@click.option("--count", type=click.IntRange(1, 400), default=12, help="Random samples to show.")
@click.option("--seed", type=int, default=0, help="Chooses the random samples.")
@click.option("--size", type=click.IntRange(32, 2048), default=320, help="Pixels on a long side.")
@click.option("--window", type=(float, float), metavar="LOW HIGH", help="Shown as black and white.")
@replaces("a file that is no preview")
def preview(pack: str, **options: Any) -> Data:
    """Draw a contact sheet of samples with their annotations."""
    from packer.commands.look import preview

    return preview.write_sheet(_open(pack), **options)


@command(display.wrote)
@click.argument("pack", type=click.Path())
@click.option("-o", "--output", type=click.Path(), default="report.html", show_default=True)
@replaces("a file that is no report")
def report(pack: str, output: str, overwrite: bool) -> Data:
    """Write one HTML page with findings, charts and a gallery."""
    from packer.commands.report import report

    return report.report(_open(pack), output, overwrite)


@command(display_diff.compared)
@click.argument("a", type=click.Path())
@click.argument("b", type=click.Path())
def diff(a: str, b: str) -> Data:
    """Compare the settings, fields, classes and samples of two packs."""
    from packer.commands.look import diff

    return diff.diff(_open(a), _open(b))


@command(display_duplicates.found)
@click.argument("pack", type=click.Path())
@click.argument("other", type=click.Path(), required=False)
@click.option("-o", "--output", type=click.Path(), help="Draw the pairs into this .png or .jpg.")
@replaces("a file that is no sheet of duplicates")
def duplicates(pack: str, other: str | None, output: str | None, overwrite: bool) -> Data:
    """Find pictures that look the same, within a pack or between two."""
    from packer.commands.duplicates import search

    other_pack = None if other is None else _open(other)
    return search.duplicates(_open(pack), other_pack, output, progress=True, overwrite=overwrite)


@command(display.exported)
@click.argument("pack", type=click.Path())
@click.option("-o", "--output", type=click.Path(), required=True, help="A new or empty folder.")
def export(pack: str, output: str) -> Data:
    """Write a pack's samples as ordinary files."""
    from packer.commands.export import export

    return export.export(_open(pack, verify=True), output, progress=True)


@command(display.copied)
@click.argument("source", type=click.Path())
@click.argument("target", type=click.Path())
@click.option("--verify", is_flag=True, help="Read back all that is at a target URL.")
@replaces("another pack, or a later version")
def copy(source: str, target: str, verify: bool, overwrite: bool) -> Data:
    """Copy a pack to or from a folder or URL: only the missing files."""
    from packer.commands import copy as copying

    return copying.copy(source, target, verify, progress=True, overwrite=overwrite)
