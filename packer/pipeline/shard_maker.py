"""Runs shard tasks into a pack's folder, and counts what was made anew."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from packer.output.folder import Output
from packer.output.receipts import TaskResult
from packer.runners.progress import MeteredRunner
from packer.tasks.definitions import PixelTask, TableTask
from packer.tasks.dispatch import run_task

Stage = Literal["measuring", "pixels", "tables"]


class ShardMaker:
    def __init__(self, output: Output, runner: MeteredRunner) -> None:
        self.output, self._runner = output, runner
        self.existing = output.existing()  # what earlier builds left, by stamp
        self.decoded = 0  # pictures
        self.new: Counter[Stage] = Counter()
        self.mended: Counter[Stage] = Counter()  # made again, though a file had their stamp

    def run(
        self, stage: Stage, tasks: Iterable[PixelTask | TableTask], rows: Sequence[int]
    ) -> list[TaskResult]:
        """The tasks' results in order. `rows` says how many each task has."""

        def with_earlier(task: PixelTask | TableTask) -> PixelTask | TableTask:
            task.earlier = self.existing.get(task.stamp)
            return task

        def count(result: TaskResult) -> None:
            self.decoded += result.decoded
            self.output.sync([result.file, *result.receipt.pixels.values()])
            if not result.reused:
                (self.mended if result.file.stamp in self.existing else self.new)[stage] += 1

        return self._runner.map(stage, run_task, map(with_earlier, tasks), rows, count)
