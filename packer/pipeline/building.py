"""`packer.build`: from a recipe to a published pack."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Any

import msgspec

from packer import text
from packer.errors import RecipeError, Refused
from packer.output.folder import PRIVATE, Output, explained
from packer.pipeline.assembly import Assembly
from packer.pipeline.lint import linted
from packer.pipeline.provenance import reasons_for, settings_of
from packer.planning import layout
from packer.recipe import recipe_file
from packer.recipe.keys import Coco, Folder, Pairs, Recipe, Triplets
from packer.recipe.recipe_file import RecipeFile
from packer.runners.cluster import Cluster
from packer.runners.pool import InProcess, Pool, Runner
from packer.runners.progress import Work
from packer.sources import coco, folder, pairs, triplets
from packer.sources.base import Context, Source
from packer.sources.probing import Prober
from reader.errors import PackError
from reader.machine import usable_cores
from reader.sizes import parse_size
from reader.store.pack import store_of
from reader.store.store import Store

_SOURCES: dict[type, Any] = {
    Coco: coco.read,
    Folder: folder.read,
    Pairs: pairs.read,
    Triplets: triplets.read,
}
_TABLE_BYTES = 200  # per sample, roughly, before its annotations


def build(
    recipe: str | os.PathLike[str] | Mapping[str, Any],
    output: str | os.PathLike[str] | None = None,
    *,
    workers: int | None = None,
    dry_run: bool = False,
    strict: bool = False,
    scheduler: str | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Build the pack that a recipe describes, doing only what has changed since the last build.

    `recipe` is a YAML file, or a dict whose paths are relative to the working folder. `workers`
    defaults to all cores; 0 works in this process. `scheduler` is the address of a Dask cluster
    to work on instead. With `strict`, a warning stops the build before it publishes.
    Returns what `packer build --json` prints. Raises `reader.PackError`.
    """
    parsed, origin = recipe_file.load(recipe)
    path = output or (origin.path(parsed.output) if parsed.output else origin.default_output)
    if path is None:
        raise RecipeError("a recipe given as a dict needs an output")
    if workers is not None and workers < 0:
        raise RecipeError(f"workers cannot be {workers}")
    if "://" in os.fspath(path):
        raise RecipeError("a build writes to a folder; packer copy then moves the pack to a URL")
    target = Output(path)
    with origin.blamed(), explained(target.path), ExitStack() as stack:
        target.check()
        if not dry_run:
            stack.enter_context(target.claimed())
        work = Work(stack.enter_context(closing(_runner(workers, scheduler, parsed))), progress)
        prober = Prober(work, target.path / PRIVATE, parsed.limits.pixels)
        like = _like(parsed, origin)
        context = Context(parsed, origin, like.manifest if like else None, prober)
        try:
            source = _SOURCES[type(parsed.source)](parsed.source, context)
        finally:
            if not dry_run:
                prober.save()
        context.settle(usable=bool(source.records))
        return _build(source, context, like, target, work, dry_run, strict)


def _runner(workers: int | None, scheduler: str | None, recipe: Recipe) -> Runner:
    if scheduler:
        return Cluster(scheduler)
    if workers == 0:
        return InProcess()
    return Pool(workers or usable_cores(), recipe.limits.seconds_per_file)


def _like(recipe: Recipe, origin: RecipeFile) -> Store | None:
    try:
        return store_of(origin.path(recipe.like)) if recipe.like else None
    except PackError as error:
        raise RecipeError(str(error), ["like"]) from None


def _build(
    source: Source,
    context: Context,
    like: Store | None,
    target: Output,
    work: Work,
    dry_run: bool,
    strict: bool,
) -> dict[str, Any]:
    recipe, findings = context.recipe, context.findings
    if not source.records:
        raise PackError("the source gives no samples; check its paths and filters")
    plans = layout.plan_fields(source, recipe, recipe.fields, context.like, findings)
    sizes = {
        name: layout.stored_sizes(source.pictures[name], plan, recipe.limits.pixels)
        for name, plan in plans.items()
    }
    costs = layout.stored_bytes(plans, sizes)
    pictures = next(iter(source.pictures.values()))
    shard_size = parse_size(recipe.shard_size) or layout.default_shard_size(int(costs.sum()))
    cuts = layout.cut(costs, [f"{p.name} {p.frame}" for p in pictures], shard_size)
    assembly = Assembly(
        source, plans, sizes, cuts, target, work, findings, recipe.on_error == "skip"
    )

    tables = _TABLE_BYTES * len(source.records) + source.annotation_bytes
    estimate = int(costs.sum()) + tables
    missing = [
        cut for cut, task in zip(cuts, assembly.pixel_tasks(), strict=True) if not task.earlier
    ]
    needed = sum(int(costs[cut.start : cut.stop].sum()) for cut in missing) + tables * bool(missing)
    result: dict[str, Any] = {"output": str(target.path), "dry_run": dry_run}
    result |= {
        "estimated_bytes": estimate,
        "needed_bytes": needed,
        "free_bytes": target.free_bytes(),
    }
    if dry_run:
        found = findings.listed(lambda row: pictures[row].name)
        return result | {
            "samples": len(source.records),
            "shards": len(cuts),
            "images_decoded": 0,
            "findings": msgspec.to_builtins(found),
        }
    target.require(needed)
    work.say(f"{len(source.records):,} samples, about {text.size(estimate)}")
    previous, manifest = target.previous(), assembly.manifest(settings_of(context))
    manifest = linted(target.unpublished(manifest), like)
    result |= {
        "samples": manifest.samples,
        "images_decoded": assembly.decoded,
        "findings": msgspec.to_builtins(manifest.findings),
    }
    warnings = [f for f in manifest.findings if f.level == "warning"]
    if strict and warnings:
        listed = [f"{f.code}: {f.count:,} {f.message}, such as {f.examples[0]}" for f in warnings]
        raise Refused("\n  ".join(["--strict: nothing was published, because of", *listed]), result)
    manifest = target.publish(manifest)
    return result | {
        "pack_id": manifest.pack_id,
        "shards": len(manifest.shards),
        "bytes": manifest.bytes,
        "pixel_shards_built": assembly.made["pixels"] + assembly.made["pixels mended"],
        "tables_built": assembly.made["tables"] + assembly.made["tables mended"],
        "reasons": reasons_for(previous, manifest, assembly),
    }
