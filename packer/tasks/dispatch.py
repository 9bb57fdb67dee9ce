"""Hands a task to the code that does its work."""

from collections.abc import Sequence
from typing import cast

from packer.output.receipts import TaskResult
from packer.runners.heartbeat import Heartbeat
from packer.tasks.definitions import PixelTask, TableTask


def run_tasks(tasks: Sequence[PixelTask | TableTask], heartbeat: Heartbeat) -> list[TaskResult]:
    """One task, or the pixel tasks that share a video.

    The work is imported here, so that a process that only plans loads no decoder.
    """
    if isinstance(tasks[0], PixelTask):
        from packer.tasks import pixel_task

        return pixel_task.run(cast(Sequence[PixelTask], tasks), heartbeat)
    from packer.tasks import table_task

    return [table_task.run(tasks[0], heartbeat)]
