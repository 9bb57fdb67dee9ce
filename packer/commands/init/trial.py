"""Tries a guess as a dry run would, on some of its pictures."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from packer.commands.init.contents import to_try
from packer.commands.init.examining import (
    LOOKED_AT,
    VIDEOS_LOOKED_AT,
    VOLUMES_LOOKED_AT,
    Examiner,
    spread,
)
from packer.commands.init.guess import Guess
from packer.files.locators import Locator
from packer.findings import Words
from packer.formats.interface import Header
from packer.output.folder import Output
from packer.pipeline.driver import Driver
from packer.pipeline.shard_maker import ShardMaker
from packer.planning import sharding
from packer.planning.field_plan import FieldPlan
from packer.planning.planner import plan_fields
from packer.recipe.loading import load_recipe
from packer.sources.context import SourceContext
from packer.sources.pictures.probing import ProbeFailure
from packer.sources.reading import read_source
from packer.sources.source import Source, SourcePicture
from packer.sources.volume import files_of
from reader.format.manifest import Finding

_PASSED_OVER = ProbeFailure("it was not tried")


class Stop(NamedTuple):
    finding: Finding
    words: Words  # what its remedies are filled in with
    source: Source

    @property
    def field(self) -> str:
        return self.words.get("field", "")

    @property
    def pictures(self) -> list[SourcePicture]:
        """One for each file of its field."""
        return list({p.location: p for p in files_of(self.source.pictures[self.field])}.values())


class Trial(NamedTuple):
    samples: int
    stops: list[Stop]
    rejected: list[str]  # the files that cannot be used, each with its reason
    stored_bytes: float = 0  # of a sample, on average
    compact_bytes: float = 0
    file_bytes: float = 0  # of its first picture's file


def trial_of(guess: Guess, examiner: Examiner) -> Trial:
    """Raises what the build would raise, but for stops and unusable files. It writes nothing."""
    values = {key: value for key, (value, _) in guess.keys.items() if key != "like"}
    kind = guess.source["type"]
    most = {"volumes": VOLUMES_LOOKED_AT, "videos": VIDEOS_LOOKED_AT}.get(kind, LOOKED_AT)
    limit = None if kind in ("folder", "videos") else most  # their first files are of one class
    recipe, origin = load_recipe(values | {"source": to_try(guess.source), "limit": limit})
    headers_of = examiner.video_headers if kind == "videos" else examiner.headers
    rejected: list[str] | None = None

    def probe(files: Sequence[Locator]) -> list[Header | ProbeFailure]:
        """Pairs and volumes ask for every file, whatever the limit."""
        nonlocal rejected
        chosen = spread(files, most) if limit is None else files[:most]
        if len(chosen) < len(files) and rejected is None:
            rejected = list(context.rejected)  # from here on, a partner may only seem to be missing
        chosen = [*chosen, *guess.tried]
        headers = dict(zip(chosen, headers_of(chosen), strict=True))
        return [headers.get(file, _PASSED_OVER) for file in files]

    context = SourceContext(recipe, origin, None, probe)
    source, findings = read_source(context), context.findings
    each: list[float] = []
    if source.records:
        plans = plan_fields(source, recipe, recipe.fields, None, findings)
        each = _bytes_of_a_sample(source, plans, recipe.limits.pixels)
        with TemporaryDirectory() as empty:
            maker = ShardMaker(Output(Path(empty) / "trial.pack"), examiner.runner)
            findings = Driver(maker, plans, findings, skip=True).foresee(source, [], dry_run=True)
    pictures = next(iter(source.pictures.values()), [])
    listed = findings.listed(lambda row: pictures[row].name if row < len(pictures) else "")
    words = findings.words or {}
    stops = [Stop(one, words.get(one.code, {}), source) for one in listed if one.level == "stop"]
    unusable = list(context.rejected) if rejected is None else rejected
    return Trial(len(source.records), stops, unusable, *each)


def _bytes_of_a_sample(source: Source, plans: dict[str, FieldPlan], limit: int) -> list[float]:
    sizes = {n: sharding.stored_sizes(source.pictures[n], plan, limit) for n, plan in plans.items()}
    pictures = next(iter(source.pictures.values()))
    totals = sharding.stored_bytes(plans, sizes).sum(), sharding.compact_bytes(plans, sizes)
    files = [p.content for p in files_of(pictures) if not isinstance(p.content, np.ndarray)]
    read = [file.signature().size for file in spread(files, 20)]
    return [*(total / len(pictures) for total in totals), sum(read) / max(len(read), 1)]
