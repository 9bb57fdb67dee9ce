"""Hands a task to the code that does its work."""

from packer.output.shard_files import Finished
from packer.runners.watch import Watch
from packer.tasks.definitions import PixelTask, TableTask


def run_task(task: PixelTask | TableTask, watch: Watch) -> Finished:
    """The work is imported here, so that a process that only plans loads no decoder."""
    if isinstance(task, PixelTask):
        from packer.tasks import pixel_task

        return pixel_task.run(task, watch)
    from packer.tasks import table_task

    return table_task.run(task, watch)
