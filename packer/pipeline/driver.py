"""The one way from samples to a published pack: pixels, tables, manifest, lint, publish."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from packer.findings import Findings
from packer.geometry.placement import place
from packer.output.moments import Moments
from packer.output.receipts import Receipt, TaskResult, total_foreground, total_moments
from packer.pipeline import mask_lint, white
from packer.pipeline.classes import present
from packer.pipeline.lint import with_lint_findings
from packer.pipeline.pixel_columns import columns_from_pixels
from packer.pipeline.sampler import Sampler
from packer.pipeline.shard_maker import ShardMaker
from packer.planning import layout, sharding
from packer.planning.field_plan import FieldPlan
from packer.planning.layout import PixelFacts
from packer.runners.heartbeat import Heartbeat
from packer.sources.source import POOL, Source, SourcePicture
from packer.tasks.definitions import PixelTask, TableTask
from packer.tasks.dispatch import run_tasks
from reader.errors import PackError
from reader.format.manifest import BLANK_ID, Field, Manifest, Shard, version_for
from reader.store.store import Store

_POOLED_ROWS = 1 << 16  # samples in a shard that holds no pixels


class AllSkipped(PackError):
    """No picture of a source could be stored."""


class Driver:
    """Call `add`, then `manifest`, then `publish`. Before those, `foresee` finds stops early.

    A recipe's source is added whole. `packer.write` adds one source after another, each with
    one shard's samples, so nothing here holds on to pixels or a record. Such sources cannot
    have a pool, nor float storage under `normalize: dataset`, which need all pictures at once.
    """

    def __init__(
        self, maker: ShardMaker, plans: dict[str, FieldPlan], findings: Findings, skip: bool
    ) -> None:
        self.grid: str | None = None  # the first source decides
        self.class_counts: Counter[int] = Counter()
        self._maker, self._folder = maker, maker.output.path
        self._plans, self._skip = plans, skip
        self._added = 0  # samples, skipped or not
        self._findings = findings  # its rows count the samples that were added
        self._kept: list[np.ndarray] = []  # for each sample that was added: is it in the pack?
        self._stored_as: dict[str, str] = {}
        self._pooled = False
        self._displays: dict[str, str] = {}
        self._sizes: dict[str, list[np.ndarray]] = defaultdict(list)  # of the stored pictures
        self._pixels: list[TaskResult] = []
        self._tables: list[TaskResult] = []
        self._sampler = Sampler(maker, plans)
        self._looked_at = -1  # `_added`, when the sampler last looked
        self._white = white.White(plans, maker.output)
        # While 255 may be read otherwise: the pictures and the plans of each of `_pixels`.
        self._made_from: list[tuple[dict[str, list[SourcePicture]], dict[str, FieldPlan]]] = []

    def foresee(self, source: Source, cuts: Sequence[range], dry_run: bool) -> Findings:
        """The findings so far, with the stops that a few files of a whole source show."""
        self._look(source, cuts, save=not dry_run)
        self._sampler.check_kinds(self._findings, finished=True)
        findings = Findings()
        for part in (self._findings, self._sampler.foreseen()):
            findings.merge(part, int)
        return findings

    def _look(self, source: Source, cuts: Sequence[range], save: bool) -> None:
        """Also guesses what 255 means in each mask field. `manifest` puts a wrong guess right."""
        if self._looked_at == self._added:
            return
        self._looked_at = self._added
        self._white.add(source.pictures)
        self._plans = self._white.planned(self._plans, self._white.before)
        all_stored = bool(self._plans and self._maker.existing) and not self.missing(source, cuts)
        self._sampler.look(source.pictures, all_stored)
        if save:
            self._sampler.save()
        seen, partial = white.two_valued(self._sampler.moments()), self._sampler.partial
        guess = (seen - partial) | (self._white.before & partial)
        self._plans = self._white.planned(self._plans, guess)

    def missing(self, source: Source, cuts: Sequence[range]) -> list[range]:
        """The cuts whose pixels no earlier build has left."""
        tasks = zip(cuts, self._pixel_tasks(source, cuts), strict=True)
        return [cut for cut, task in tasks if task.stamp not in self._maker.existing]

    def forecast(self, source: Source, cuts: Sequence[range]) -> int:
        """For a dry run: how many pictures `add` would decode. It writes and decodes nothing."""
        count, to_decode = 0, self._maker.to_decode
        if any(plan.needs_measuring_first for plan in self._plans.values()):
            tasks = list(self._pixel_tasks(source, cuts, measure_only=True))
            if not (count := sum(map(to_decode, tasks))):
                results = [run_tasks([replace(t, dry_run=True)], Heartbeat())[0] for t in tasks]
                self._plans = self._measured(results)
        return count + sum(map(to_decode, self._pixel_tasks(source, cuts)))

    def add(self, source: Source, sizes: Mapping[str, np.ndarray], cuts: Sequence[range]) -> None:
        """Write a shard for each cut of the source's pictures, whose stored `sizes` are given.

        Pixels come first, since tables need to know what was skipped and each picture's range.
        """
        self._stored_as, self._pooled = source.pixel_fields, bool(source.references)
        self._look(source, cuts, save=True)
        self._sampler.check_kinds(self._findings, finished=False)
        written, kept = self._add_pixels(source, cuts)
        stored = np.concatenate(kept)
        groups = _pooled_groups(source, stored) if self._pooled else [k for k in kept if len(k)]
        if not groups:
            reason = self._findings.examples["file_skipped"][0].detail
            raise AllSkipped(f"no sample is left, since all were skipped; the first: {reason}")
        for name, pictures in source.pictures.items():
            self._displays.setdefault(name, pictures[0].header.display)
            self._sizes[name].append(sizes[name][stored])
        stored_sizes = {name: self._sizes[key][-1] for name, key in self._stored_as.items()}
        self.grid = self.grid or layout.grid_of(stored_sizes)
        facts = {n: PixelFacts(self._plans[k], stored_sizes[n]) for n, k in self._stored_as.items()}
        columns = columns_from_pixels(self._folder, self._plans, source, written, stored)
        tasks = self._table_tasks(source, self._fields(facts, source.fields), columns, groups)
        for table in self._maker.run("tables", tasks, [len(group) for group in groups]):
            self._tables.append(table)
            self.class_counts.update(table.receipt.class_counts)
        if source.classes and (label := source.fields.get("label")) and label.shape:
            vectors = (source.records[n]["label"] for n in np.concatenate(groups))
            self.class_counts.update(
                c for v in vectors for c in np.flatnonzero(present(v)).tolist()
            )
        self._kept.append(np.isin(np.arange(len(source.records)), np.concatenate(groups)))
        self._added += len(source.records)

    @property
    def kept(self) -> np.ndarray:
        """For each sample that was added, whether it is in the pack."""
        return np.concatenate(self._kept)

    def manifest(
        self, others: Mapping[str, Field], classes: dict[int, str], settings: dict[str, Any],
        name_of: Callable[[int], str], like: Store | None = None,
    ) -> Manifest:  # fmt: skip
        """With all findings, but no id yet.

        `others` are the fields without pixels. `name_of` names the n-th sample that was added.
        """
        moments = total_moments(self._pixels)
        self._settle_white(moments)
        self._sampler.check_kinds(self._findings, finished=True)
        plans = self._measured(self._pixels)
        facts = {
            name: PixelFacts(
                plans[key],
                np.concatenate(self._sizes[key]),
                white.stored_statistics(moments[key], plans[key]),
                self._displays[key],
            )
            for name, key in self._stored_as.items()
        }
        kept = self.kept
        samples = np.flatnonzero(kept)
        findings = Findings()
        findings.merge(self._findings, np.where(kept, kept.cumsum() - 1, -1).tolist())
        self._white.report(plans, findings)
        for name in (name for name, plan in plans.items() if plan.kind == "mask"):
            mask_lint.check_values(name, plans[name], moments[name], findings)
        counts = white.stored_counts(self.class_counts, moments, plans)
        pixels = [Shard(r.receipt.rows, None, r.file, r.receipt.pixels) for r in self._pixels]
        shards, start = [], 0
        for number, table in enumerate(self._tables):
            pixel_shard = pixels[number] if pixels and not self._pooled else Shard(0)
            shards.append(
                Shard(table.receipt.rows, table.file, pixel_shard.index, pixel_shard.pixels)
            )
            findings.merge(table.receipt.findings, range(start, start + table.receipt.rows))
            start += table.receipt.rows
        fields = self._fields(facts, others)
        manifest = Manifest(
            format_version=version_for(fields),
            pack_id=BLANK_ID,
            samples=len(samples),
            fields=fields,
            grid=self.grid,
            classes=classes,
            class_counts={label: counts[label] for label in classes},
            settings=settings,
            findings=findings.listed(lambda row: name_of(int(samples[row]))),
            shards=shards,
            pool=pixels if self._pooled else [],
        )
        by_field = {name: plans[key] for name, key in self._stored_as.items()}
        return with_lint_findings(self._maker.output.unpublished(manifest), by_field, like)

    def publish(self, manifest: Manifest) -> Manifest:
        return self._maker.output.publish(manifest)

    def _add_pixels(
        self, source: Source, cuts: Sequence[range]
    ) -> tuple[list[TaskResult], list[np.ndarray]]:
        """The results that hold pictures, and for each cut the rows that were not skipped."""
        if not self._plans:
            return [], [np.array(cut) for cut in cuts]
        rows = [len(cut) for cut in cuts]
        together = sharding.sharing_a_video(next(iter(source.pictures.values())), cuts)
        if any(plan.needs_measuring_first for plan in self._plans.values()):
            tasks = self._pixel_tasks(source, cuts, measure_only=True)
            measured = self._maker.run("measuring", tasks, rows, together)
            plans = self._white.planned(self._plans, white.two_valued(total_moments(measured)))
            if plans != self._plans:
                self._plans = plans  # under which a volume has another foreground
                return self._add_pixels(source, cuts)
            self._plans = self._measured(measured)
        results = self._maker.run("pixels", self._pixel_tasks(source, cuts), rows, together)
        kept = []
        for cut, result in zip(cuts, results, strict=True):
            self._take_findings(source, cut, result.receipt)
            self.class_counts.update(result.receipt.class_counts)
            kept.append(np.delete(np.array(cut), list(result.receipt.skipped)))
            if self._white.fields and result.receipt.rows:
                pictures = {
                    name: list(map(white.without_pixels, of_field[cut.start : cut.stop]))
                    for name, of_field in source.pictures.items()
                }
                self._made_from.append((pictures, self._plans))
        written = [result for result in results if result.receipt.rows]
        self._pixels += written
        return written, kept

    def _settle_white(self, moments: Mapping[str, Moments]) -> None:
        """Copy the shards anew that were written under a wrong guess of what 255 means."""
        self._plans = self._white.planned(self._plans, white.two_valued(moments))
        wrong = {
            number: PixelTask(str(self._folder), self._plans, pictures, self._skip)
            for number, (pictures, plans) in enumerate(self._made_from)
            if plans != self._plans
        }
        if wrong:
            self._maker.read_catalog()
            results = self._maker.run("pixels", wrong.values(), [t.rows for t in wrong.values()])
            for number, result in zip(wrong, results, strict=True):
                self._pixels[number] = result

    def _measured(self, results: Sequence[TaskResult]) -> dict[str, FieldPlan]:
        seen = total_moments(results)
        return {
            name: plan.measured(seen[name].statistics(), total_foreground(results, name))
            for name, plan in self._plans.items()
        }

    def _pixel_tasks(
        self, source: Source, cuts: Sequence[range], measure_only: bool = False
    ) -> Iterator[PixelTask]:
        plans = self._plans
        if measure_only:
            plans = {name: plan.unnormalized() for name, plan in plans.items()}
        for cut in cuts:
            pictures = {
                name: of_field[cut.start : cut.stop] for name, of_field in source.pictures.items()
            }
            yield PixelTask(str(self._folder), plans, pictures, self._skip, measure_only)

    def _take_findings(self, source: Source, cut: range, receipt: Receipt) -> None:
        for row, skip in receipt.skipped.items():
            pictures, at = source.pictures[skip.field], cut[row]
            if not (at and pictures[at].in_video_of(pictures[at - 1])):
                self._findings.add("file_skipped", f"{pictures[at].name}: {skip.reason}")
        if self._pooled:  # a picture of the pool belongs to no one sample
            self._findings.merge_by_name(
                receipt.findings, lambda row: source.pictures[POOL][cut[row]].name
            )
        else:
            rows = range(self._added + cut.start, self._added + cut.stop)
            self._findings.merge(receipt.findings, rows)

    def _fields(
        self, facts: Mapping[str, PixelFacts], others: Mapping[str, Field]
    ) -> dict[str, Field]:
        fields = layout.pack_fields(facts, others, self.grid)
        return layout.with_pooled_ratios(fields) if self._pooled else fields

    def _table_tasks(
        self, source: Source, fields: dict[str, Field], columns: Mapping[str, np.ndarray],
        groups: Sequence[np.ndarray],
    ) -> Iterator[TableTask]:  # fmt: skip
        for group in groups:
            samples, placements = group.tolist(), None
            if self.grid and layout.is_spatial(source.fields, self._plans):
                resize = self._plans[self._stored_as[self.grid]].resize
                placements = [place(source.picture_of(self.grid, n).size, resize) for n in samples]
            yield TableTask(
                pack=str(self._folder),
                fields=fields,
                pooled=self._pooled,
                annotator=source.annotator,
                records=[source.records[sample] for sample in samples],
                placements=placements,
                extra={name: column[group].tolist() for name, column in columns.items()},
            )


def _pooled_groups(source: Source, stored: np.ndarray) -> list[np.ndarray]:
    """The samples of each shard: those whose pictures all made it into the pool."""
    samples = np.flatnonzero(np.isin(list(source.references.values()), stored).all(axis=0))
    return [samples[at : at + _POOLED_ROWS] for at in range(0, len(samples), _POOLED_ROWS)]
