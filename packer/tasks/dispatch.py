"""Hands a task to the code that does its work."""

from packer.output.receipts import TaskResult
from packer.runners.heartbeat import Heartbeat
from packer.tasks.definitions import PixelTask, TableTask


def run_task(task: PixelTask | TableTask, heartbeat: Heartbeat) -> TaskResult:
    """The work is imported here, so that a process that only plans loads no decoder."""
    if isinstance(task, PixelTask):
        from packer.tasks import pixel_task

        return pixel_task.run(task, heartbeat)
    from packer.tasks import table_task

    return table_task.run(task, heartbeat)
