"""Runs the build's tasks on a dask.distributed cluster whose machines share the filesystem."""

import itertools
from collections.abc import Iterable
from typing import Any, Generic

from packer.runners.heartbeat import Heartbeat
from packer.runners.pool import Advance, Function, R, Results, T
from packer.stamps import PIPELINE
from reader.errors import PackError, missing_extra

_TASKS_A_THREAD = 2


def _run(function: Function[T, R], pipeline: int, opaque: "_Opaque[T]") -> R:
    if pipeline != PIPELINE:
        raise PackError("a worker has another release of packer; install the same one everywhere")
    return function(opaque.task, Heartbeat())


class _Opaque(Generic[T]):
    """Keeps Dask from looking into a task for references to other tasks."""

    def __init__(self, task: T) -> None:
        self.task = task


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise missing_extra("--scheduler", "dask") from None
        self._distributed = distributed
        try:
            self._client = distributed.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise PackError(f"cannot reach a Dask scheduler at {address}: {error}") from None

    def run(self, function: Function[T, R], tasks: Iterable[T], advance: Advance) -> Results[R]:
        """Dask runs a dead worker's tasks again. Only a few are handed over at a time."""
        waiting, running = enumerate(tasks), dict[Any, int]()
        while True:
            room = _TASKS_A_THREAD * max(sum(self._client.nthreads().values()), 1) - len(running)
            for number, task in itertools.islice(waiting, max(room, 0)):
                future = self._client.submit(_run, function, PIPELINE, _Opaque(task), pure=False)
                running[future] = number
            if not running:
                return
            try:
                with self._client.as_current():
                    done = self._distributed.wait(list(running), return_when="FIRST_COMPLETED").done
                for future in done:
                    yield running.pop(future), future.result()
            except self._distributed.KilledWorker:
                raise PackError(
                    "one task keeps killing workers; build without --scheduler to learn which file"
                ) from None
            except (self._distributed.CancelledError, ConnectionError) as error:
                raise PackError(f"the scheduler is gone ({error}); run the command again") from None

    def fit(self, task_bytes: int) -> None:
        """Whoever starts a cluster sizes its workers."""

    def close(self) -> None:
        self._client.close()
