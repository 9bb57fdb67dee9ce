"""Runs shard tasks into a pack's folder, and counts what was made anew."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Literal, TypeVar

from packer.output.catalog import Catalog, PictureKeys
from packer.output.folder import Output
from packer.output.receipts import TaskResult
from packer.runners.progress import MeteredRunner
from packer.tasks.definitions import PixelTask, TableTask
from packer.tasks.dispatch import run_tasks

Stage = Literal["measuring", "pixels", "tables"]
Task = TypeVar("Task", bound=PixelTask | TableTask)


class ShardMaker:
    def __init__(self, output: Output, runner: MeteredRunner) -> None:
        self.output, self.runner = output, runner
        self.existing = output.existing()  # what earlier builds left, by stamp
        self.read_catalog()
        self.decoded = self.copied = self.damaged = 0  # pictures; see `TaskResult`
        self.rearranged = 0  # new pixel shards for which no picture was new
        self.new: Counter[Stage] = Counter()
        self.repaired: Counter[Stage] = Counter()  # made again, though a file had their stamp

    def read_catalog(self) -> None:
        """Let tasks copy the pictures of all shards that are there by now."""
        files = (name for name in self.output.shard_files() if ".npy" in name)
        self._catalog = Catalog(self.output.path, files)

    def informed(self, task: Task) -> Task:
        """With what earlier builds have left for it."""
        task.earlier = self.existing.get(task.stamp)
        if isinstance(task, PixelTask) and self._catalog:
            # Measuring the foreground needs the voxels themselves, which float storage has lost.
            foreground = any(plan.zscore == "foreground" for plan in task.plans.values())
            if not (task.measure_only and foreground):
                which = "content" if task.measure_only else "stored"
                task.places = {n: self._catalog.find(keys, which) for n, keys in task.keys.items()}
        return task

    def has_stored(self, keys: Sequence[PictureKeys]) -> list[bool]:
        """For each picture, whether an earlier shard holds its values."""
        places = self._catalog.find(keys, "content") if self._catalog else [None] * len(keys)
        return [place is not None for place in places]

    def to_decode(self, task: PixelTask) -> int:
        """How many pictures it would decode, if nothing is damaged."""
        if self.informed(task).earlier:
            return 0
        known = sum(place is not None for places in task.places.values() for place in places)
        return task.rows * len(task.plans) - known

    def run(
        self, stage: Stage, tasks: Iterable[PixelTask | TableTask], rows: Sequence[int],
        together: Sequence[int] = (),
    ) -> list[TaskResult]:  # fmt: skip
        """The tasks' results in order. `rows` says how many each task has.

        `together` says how many tasks in a row go to one worker, if that is not one each.
        """
        lengths = together or [1] * len(rows)
        informed, counts = map(self.informed, tasks), iter(rows)
        jobs = (list(islice(informed, length)) for length in lengths)
        sizes = [sum(islice(counts, length)) for length in lengths]
        done = self.runner.map(stage, run_tasks, jobs, sizes, partial(self._count, stage))
        return [result for results in done for result in results]

    def _count(self, stage: Stage, results: Sequence[TaskResult]) -> None:
        for result in results:
            self.decoded += result.decoded
            self.damaged += result.damaged
            if stage == "pixels":
                self.copied += result.copied
                new = result.file.stamp not in self.existing
                self.rearranged += new and result.copied > 0 and result.decoded == result.damaged
            self.output.sync([result.file, *result.receipt.pixels.values()])
            if not result.reused:
                (self.repaired if result.file.stamp in self.existing else self.new)[stage] += 1
