"""`packer.build`: from a recipe to a published pack."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from packer import formats, text
from packer.errors import RecipeError, Refused
from packer.files.locators import reading_archives
from packer.files.tar_copies import TarCopies
from packer.finding_codes.rebuilds import OF_ONE_BUILD
from packer.output.folder import PRIVATE, Output, explained
from packer.pipeline.carrying import with_earlier_columns
from packer.pipeline.driver import Driver
from packer.pipeline.provenance import added_columns, reasons_for, settings_of
from packer.pipeline.recipe_target import RecipeTarget
from packer.pipeline.shard_maker import ShardMaker
from packer.planning import memory, sharding
from packer.planning.field_plan import FieldPlan
from packer.planning.like import inherited
from packer.planning.mask_classes import pack_classes
from packer.planning.planner import plan_fields
from packer.planning.video_sizes import video_advice
from packer.recipe.keys import Recipe, Videos, Volumes
from packer.recipe.loading import load_recipe
from packer.recipe.origin import RecipeOrigin
from packer.runners.cluster import Cluster
from packer.runners.pool import InProcess, Pool, Runner
from packer.runners.progress import MeteredRunner
from packer.sources.context import SourceContext
from packer.sources.pictures.probing import Prober, shows_changes
from packer.sources.reading import read_source
from packer.sources.source import Source
from packer.sources.volume import volumes_in
from packer.stops import Stops
from reader.errors import PackError
from reader.machine import available_memory, usable_cores
from reader.sizes import parse_size
from reader.store.pack import store_of
from reader.store.store import Store

_TABLE_BYTES = 200  # per sample, roughly, before its annotations


class _Planned(NamedTuple):
    source: Source
    plans: dict[str, FieldPlan]
    sizes: dict[str, np.ndarray]  # of the stored pictures
    costs: np.ndarray  # their bytes
    cuts: list[range]


def build(
    recipe: str | os.PathLike[str] | Mapping[str, Any],
    output: str | os.PathLike[str] | None = None,
    *,
    workers: int | None = None,
    dry_run: bool = False,
    strict: bool = False,
    scheduler: str | None = None,
    progress: bool = False,
    wait: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Build the pack that a recipe describes, doing only what has changed since the last build.

    `recipe` is a YAML file, or a dict whose paths are relative to the working folder. `output` is
    the pack's folder, in place of the recipe's. `workers` defaults to all cores; 0 works in this
    process. `scheduler` is the address of a Dask cluster to work on instead. `dry_run` only checks
    the files and estimates the size, and `progress` shows a bar. With `strict`, a warning stops the
    build before it publishes. With `wait`, it waits for another build of the same output, so that
    every rank of a job can call it. `overwrite` replaces whatever pack is there: one that another
    recipe or call made, its added columns, and the numbering of its classes.

    Returns what `packer build --json` prints. Raises `reader.PackError`.
    """
    parsed, origin = load_recipe(recipe)
    path = output or (origin.path(parsed.output) if parsed.output else origin.default_output)
    if path is None:
        raise RecipeError("a recipe given as a dict needs an output")
    if workers is not None and workers < 0:
        raise RecipeError(f"workers cannot be {workers}")
    if "://" in os.fspath(path):
        raise RecipeError("a build writes to a folder; packer copy then moves the pack to a URL")
    folder = Output(path)
    with origin.errors_located(), explained(folder.path), ExitStack() as stack:
        stops = Stops(parsed.accept or ())
        folder.check()
        if not dry_run:
            stack.enter_context(folder.claimed(wait))
        earlier = None if overwrite else folder.earlier()
        copies = TarCopies(folder.path / PRIVATE, parsed.limits.unpacked_bytes, workers, progress)
        stack.enter_context(copies)
        processes = stack.enter_context(closing(_runner(workers, scheduler, parsed)))
        runner = MeteredRunner(copies.shared_with(processes), progress)
        prober = Prober(
            runner, folder.path / PRIVATE, parsed.limits.pixels, bool(folder.existing()),
            formats.probe_video if isinstance(parsed.source, Videos) else None,
        )  # fmt: skip
        like = _like(parsed, origin)
        volumes = isinstance(parsed.source, Volumes)
        probe = partial(memory.probed_within, processes, prober) if volumes else prober
        theirs = like.manifest if like else None
        parsed = inherited(parsed, theirs, getattr(parsed.source, "members", ["image"]))
        context = SourceContext(parsed, origin, theirs, probe)
        target = RecipeTarget(folder, earlier, context)
        try:
            with reading_archives(parsed.limits.unpacked_bytes):
                source = read_source(context)
            context.recipe = parsed = inherited(context.recipe, theirs, source.pictures)
            context.report_rejected(usable=bool(source.records))
            if not source.records:
                raise PackError("the source gives no samples; check its paths and filters")
            plans = plan_fields(source, parsed, parsed.fields, context.like, context.findings)
            sizes = {
                name: sharding.stored_sizes(source.pictures[name], plan, parsed.limits.pixels)
                for name, plan in plans.items()
            }
            costs = sharding.stored_bytes(plans, sizes)
            cuts = _cuts(source, plans, costs, parse_size(parsed.shard_size))
            target.check_samples(source, plans, cuts, runner)
        finally:
            if not (dry_run or target.in_doubt):  # another pack keeps its remembered headers
                prober.save()
                copies.save(shows_changes)
        planned = _Planned(source, plans, sizes, costs, cuts)
        return _build(planned, context, like, target, runner, stops, dry_run, strict)


def _runner(workers: int | None, scheduler: str | None, recipe: Recipe) -> Runner:
    if scheduler:
        return Cluster(scheduler)
    if workers == 0:
        return InProcess()
    return Pool(workers or usable_cores(), recipe.limits.seconds_per_file)


def _like(recipe: Recipe, origin: RecipeOrigin) -> Store | None:
    try:
        return store_of(origin.path(recipe.like)) if recipe.like else None
    except PackError as error:
        raise RecipeError(str(error), ["like"]) from None


def _cuts(
    source: Source, plans: Mapping[str, FieldPlan], costs: np.ndarray, shard_size: int | None
) -> list[range]:
    pictures = next(iter(source.pictures.values()))
    if volumes_in(pictures) and not shard_size:
        costs = np.maximum(costs, memory.source_bytes(plans, source.pictures))
        shard_size = sharding.volume_shard_size(int(costs.sum()))
    shard_size = shard_size or sharding.default_shard_size(int(costs.sum()))
    return sharding.cut_pictures(costs, pictures, shard_size)


def _build(
    planned: _Planned,
    context: SourceContext,
    like: Store | None,
    target: RecipeTarget,
    runner: MeteredRunner,
    stops: Stops,
    dry_run: bool,
    strict: bool,
) -> dict[str, Any]:
    recipe, findings, output = context.recipe, context.findings, target.output
    source, plans, sizes, costs, cuts = planned
    numbered = {name: keys for name, keys in recipe.fields.items() if not plans[name].by_name}
    classes = pack_classes(source.classes, numbered, context.like)
    pictures = next(iter(source.pictures.values()))
    result: dict[str, Any] = {"output": str(output.path), "dry_run": dry_run, "images_decoded": 0}
    maker = ShardMaker(output, runner)
    driver = Driver(maker, plans, findings, skip=recipe.on_error == "skip")
    foreseen = driver.foresee(source, cuts, dry_run).listed(lambda row: pictures[row].name)
    found = stops.check(foreseen + target.moved_labels(source.classes), result)

    tables = _TABLE_BYTES * len(source.records) + source.annotation_bytes
    estimate = int(costs.sum()) + tables
    to_decode = driver.forecast(source, cuts) if dry_run else 0
    missing = driver.missing(source, cuts)
    needed = sum(int(costs[cut.start : cut.stop].sum()) for cut in missing) + tables * bool(missing)
    previous = output.previous()
    compact = sharding.compact_bytes(plans, sizes) + tables
    advice = sharding.compact_advice(estimate, compact, available_memory())
    if isinstance(recipe.source, Videos) and (dry_run or estimate > available_memory()):
        advice = video_advice(pictures, plans["image"], recipe.source.fps, tables) or advice
    result |= {
        "compact_bytes": compact,
        "advice": advice,
        "dropped_columns": [] if target.earlier else added_columns(previous),
        "estimated_bytes": estimate,
        "needed_bytes": needed,
        "free_bytes": output.free_bytes(),
    }
    if dry_run:
        return result | {
            "samples": len(source.records),
            "shards": len(cuts),
            "images_to_decode": to_decode,
            "findings": msgspec.to_builtins(found),
        }
    output.require(needed)
    runner.say(f"{text.counted(len(source.records), 'sample')}, about {text.size(estimate)}")
    if advice and missing:  # while there is time to stop it
        runner.say(advice)
    if volumes_in(pictures):
        runner.runner.fit(memory.peak_bytes(plans, source.pictures))
    driver.add(source, sizes, cuts)
    manifest = driver.manifest(
        source.fields,
        classes,
        settings_of(context),
        partial(source.name_of, str(driver.grid)),
        like,
    )
    result |= {"samples": manifest.samples, "images_decoded": maker.decoded}
    manifest = msgspec.structs.replace(manifest, findings=stops.check(manifest.findings, result))
    manifest = with_earlier_columns(target.earlier, manifest, output)
    moved = target.moved_labels(manifest.classes if source.classes else {})
    found = stops.check(manifest.findings + moved, result)
    result["findings"] = msgspec.to_builtins(found)
    kept = [one for one in found if one.code not in OF_ONE_BUILD]
    manifest = msgspec.structs.replace(manifest, findings=kept)
    warnings = [f for f in manifest.findings if f.level == "warning"]
    if strict and warnings:
        listed = [f"{f.code}: {f.count:,} {f.message}, such as {f.examples[0]}" for f in warnings]
        raise Refused("\n  ".join(["--strict: nothing was published, because of", *listed]), result)
    output.record(target.maker)
    manifest = driver.publish(manifest)
    return result | {
        "pack_id": manifest.pack_id,
        "shards": len(manifest.shards),
        "bytes": manifest.bytes,
        "cleanable_bytes": output.freed_by(output.unneeded(manifest)),
        "images_copied": maker.copied,
        "pixel_shards_built": maker.new["pixels"] + maker.repaired["pixels"],
        "tables_built": maker.new["tables"] + maker.repaired["tables"],
        "reasons": reasons_for(previous, manifest, maker),
    }
