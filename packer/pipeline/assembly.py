"""Runs a source's shard tasks and gathers their results into a manifest."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from packer.findings import Findings
from packer.geometry.placement import place
from packer.output.folder import Output
from packer.output.receipts import gathered, read_ranges, total_statistics
from packer.output.shard_files import Finished
from packer.planning import layout
from packer.planning.layout import PixelFacts
from packer.planning.plan import FieldPlan
from packer.runners.progress import Work
from packer.sources.base import Source
from packer.tasks.definitions import PixelTask, TableTask
from packer.tasks.dispatch import run_task
from reader.errors import PackError
from reader.format.manifest import Field, Manifest, Statistics

_POOLED_ROWS = 1 << 16  # samples in a shard that holds no pixels


class Assembly:
    """Pixels first, then tables, which need to know what was skipped and each picture's range."""

    def __init__(
        self, source: Source, plans: dict[str, FieldPlan], sizes: dict[str, np.ndarray],
        cuts: list[range], output: Output, work: Work, findings: Findings, skip: bool,
    ) -> None:  # fmt: skip
        self.source, self.plans, self.sizes, self.cuts = source, plans, sizes, cuts
        self.output, self.work, self.findings, self.skip = output, work, findings, skip
        self.existing = output.existing()
        self.decoded = 0
        self.made: Counter[str] = Counter()  # "pixels", "tables", "pixels mended" and so on

    def pixel_tasks(self, measure_only: bool = False) -> Iterator[PixelTask]:
        plans = self.plans
        if measure_only:
            plans = {name: plan.unnormalized() for name, plan in plans.items()}
        for cut in self.cuts:
            pictures = {n: p[cut.start : cut.stop] for n, p in self.source.pictures.items()}
            task = PixelTask(str(self.output.path), plans, pictures, self.skip, measure_only)
            task.earlier = self.existing.get(task.stamp)
            yield task

    def _run(self, title: str, todo: Iterable[Any], sizes: Sequence[int]) -> list[Finished]:
        def finished(result: Finished) -> None:
            self.decoded += result.decoded
            self.output.sync([result.file, *result.receipt.pixels.values()])
            if not result.reused:
                self.made[title + " mended" * (result.file.stamp in self.existing)] += 1

        return self.work.map(title, run_task, todo, sizes, finished)

    def manifest(self, settings: dict[str, Any]) -> Manifest:
        counts = [len(cut) for cut in self.cuts]
        if any(p.awaits_statistics and p.field().prenormalized for p in self.plans.values()):
            self._measure(self._run("measuring", self.pixel_tasks(measure_only=True), counts))
        written = self._run("pixels", self.pixel_tasks(), counts)
        statistics = self._measure(written)

        # `stored` lists the source's pictures that made it; `groups` the samples of each shard.
        kept = [self._kept(cut, done) for cut, done in zip(self.cuts, written, strict=True)]
        written = [done for done in written if done.receipt.rows]
        stored = np.concatenate([np.array(rows, np.int64) for rows in kept])
        groups = self._pooled(stored) if self.source.references else [r for r in kept if r]
        if not groups:
            reason = self.findings.examples["file_skipped"][0][1]
            raise PackError(f"no sample is left, since all were skipped; the first: {reason}")
        samples = np.concatenate(groups)
        shown = {name: (name, samples) for name in self.plans}
        if self.source.references:
            shown = {n: ("image", np.array(r)[samples]) for n, r in self.source.references.items()}
        facts = {}
        for name, (store, rows) in shown.items():
            sizes = self.sizes[store][stored if self.source.references else rows]
            display = self.source.pictures[store][0].header.display
            facts[name] = PixelFacts(self.plans[store], sizes, statistics[store], display)
        fields, grid = layout.pack_fields(facts, self.source.fields), layout.grid_of(facts)
        if self.source.references:
            fields = layout.with_pooled_ratios(fields)

        extra = {}
        for name, member in layout.scaled_per_sample({n: f.plan for n, f in facts.items()}).items():
            store, rows = shown[member]
            ranges = read_ranges(self.output, written, store)[stored.searchsorted(rows)]
            extra[f"{name}_min"], extra[f"{name}_max"] = ranges.T
        if self.source.references:
            extra |= {name: stored.searchsorted(rows) for name, (_, rows) in shown.items()}
        todo = self._table_tasks(groups, fields, shown[str(grid)], extra)
        tables = self._run("tables", todo, [len(group) for group in groups])

        findings = Findings()
        row_of = np.full(len(self.source.records), -1)
        row_of[samples] = np.arange(len(samples))
        findings.merge(self.findings, row_of.tolist())
        pictures = self.source.pictures[shown[str(grid)][0]]
        rows = shown[str(grid)][1]
        return gathered(
            fields, grid, self.source.classes, settings, written, tables, findings,
            lambda row: pictures[rows[row]].name, bool(self.source.references),
        )  # fmt: skip

    def _measure(self, written: list[Finished]) -> dict[str, Statistics | None]:
        statistics = total_statistics(written)
        self.plans = {name: plan.measured(statistics[name]) for name, plan in self.plans.items()}
        return statistics

    def _kept(self, cut: range, done: Finished) -> list[int]:
        for row, (name, reason) in done.receipt.skipped.items():
            self.findings.add(
                "file_skipped", f"{self.source.pictures[name][cut[row]].name}: {reason}"
            )
        if self.source.references:  # a picture of the pool belongs to no one sample
            for code, examples in done.receipt.findings.examples.items():
                for row, detail in examples:
                    self.findings.add(
                        code, f"{self.source.pictures['image'][cut[row]].name}: {detail}"
                    )
                self.findings.counts[code] += done.receipt.findings.counts[code] - len(examples)
        else:
            self.findings.merge(done.receipt.findings, cut)
        return [row for row in cut if row - cut.start not in done.receipt.skipped]

    def _pooled(self, stored: np.ndarray) -> list[Any]:
        whole = np.isin(np.array(list(self.source.references.values())), stored).all(axis=0)
        samples = np.flatnonzero(whole).tolist()
        return [samples[at : at + _POOLED_ROWS] for at in range(0, len(samples), _POOLED_ROWS)]

    def _table_tasks(
        self, groups: list[list[int]], fields: dict[str, Field], grid: tuple[str, np.ndarray],
        extra: dict[str, np.ndarray],
    ) -> Iterator[TableTask]:  # fmt: skip
        source, (store, rows) = self.source, grid
        spatial = layout.is_spatial(source.fields, self.plans)
        for group, stop in zip(groups, accumulate(map(len, groups)), strict=True):
            here = slice(stop - len(group), stop)
            pictures, resize = source.pictures[store], self.plans[store].resize
            task = TableTask(
                str(self.output.path),
                fields,
                bool(source.references),
                source.annotator,
                [source.records[row] for row in group],
                [place(pictures[row].size, resize) for row in rows[here]] if spatial else None,
                {name: column[here].tolist() for name, column in extra.items()},
            )
            task.earlier = self.existing.get(task.stamp)
            yield task
