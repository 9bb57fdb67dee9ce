"""Runs tasks in worker processes, and survives their crashes.

The standard pools lose all work when one process dies, cannot say which file killed it, and import
the caller's script again. These workers are plain subprocesses that speak pickle over pipes.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any, Protocol, TypeVar, cast

from packer.runners.heartbeat import Heartbeat
from reader.errors import PackError
from reader.machine import available_memory

_WORKER_BYTES = 200 << 20  # a process with its libraries

T = TypeVar("T")  # a task
R = TypeVar("R")  # its result
Function = Callable[[T, Heartbeat], R]
_Event = tuple["_Worker", str, Any]  # who says what: at, done, failed or died
Results = Iterator[tuple[int, R]]  # each with its task's number, in the order of finishing
Advance = Callable[[int, int], None]  # a task's number, and how many of its items are done


class Runner(Protocol):
    def run(self, function: Function[T, R], tasks: Iterable[T], advance: Advance) -> Results[R]:
        """A task's error is raised."""

    def fit(self, task_bytes: int) -> None:
        """From now on, a task may need this much memory."""

    def close(self) -> None: ...


class InProcess:
    """No workers, and so no protection from a decoder that crashes or hangs."""

    def run(self, function: Function[T, R], tasks: Iterable[T], advance: Advance) -> Results[R]:
        for number, task in enumerate(tasks):
            yield number, function(task, Heartbeat(lambda done, _, n=number: advance(n, done)))  # type: ignore[misc]

    def fit(self, task_bytes: int) -> None:
        pass

    def close(self) -> None:
        pass


@dataclass
class _Job:
    number: int
    task: object
    trace: bool = False
    avoid: dict[str, str] = field(default_factory=dict)
    file: str | None = None
    suspect: str | None = None
    deaths: int = 0
    heard: float = 0.0


class _Worker:
    def __init__(self, events: queue.SimpleQueue[_Event]) -> None:
        settings = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1")
        settings["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "packer.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | settings,
        )
        self.job: _Job | None = None
        self.timed_out = False
        self._listener = threading.Thread(target=self._listen, args=(events,), daemon=True)
        self._listener.start()

    def _listen(self, events: queue.SimpleQueue[_Event]) -> None:
        with suppress(Exception), cast(IO[bytes], self.process.stdout) as replies:
            while True:
                kind, value = pickle.load(replies)
                events.put((self, kind, value))
        events.put((self, "died", None))

    def start(self, function: Function[T, R], job: _Job) -> None:
        self.job, job.file, job.heard = job, None, time.monotonic()
        requests = cast(IO[bytes], self.process.stdin)
        with suppress(OSError):  # if it has died, its listener says so
            pickle.dump(pickle.dumps((function, job.task, job.trace, job.avoid)), requests)
            requests.flush()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self._listener.join()
        with suppress(OSError):
            cast(IO[bytes], self.process.stdin).close()


class Pool:
    def __init__(self, size: int, seconds_per_file: float) -> None:
        self._size, self._most, self._patience = size, size, seconds_per_file
        self._events: queue.SimpleQueue[_Event] = queue.SimpleQueue()
        self._workers = [_Worker(self._events) for _ in range(min(size, 2))]

    def run(self, function: Function[T, R], tasks: Iterable[T], advance: Advance) -> Results[R]:
        fresh = (_Job(number, task) for number, task in enumerate(tasks))
        again: list[_Job] = []
        while True:
            while self._busy() < self._size and (
                job := again.pop() if again else next(fresh, None)
            ):
                if self._busy() == len(self._workers):
                    self._workers.append(_Worker(self._events))
                next(w for w in self._workers if not w.job).start(function, job)
            if not self._busy():
                return
            worker, kind, value = self._next_event()
            if kind == "died":
                worker.stop()
                self._workers.remove(worker)
                again += [self._retried(worker.job, worker)] if worker.job else []
            elif kind == "failed":
                raise value
            elif (job := worker.job) and kind == "at":
                job.file, job.heard = value[1], time.monotonic()
                advance(job.number, value[0])
            elif job:
                worker.job = None
                yield job.number, value

    def fit(self, task_bytes: int) -> None:
        started = len(self._workers) * _WORKER_BYTES  # they have theirs already
        fitting = (available_memory() + started) // (task_bytes + _WORKER_BYTES)
        self._size = min(max(fitting, 1), self._most)

    def _busy(self) -> int:
        return sum(worker.job is not None for worker in self._workers)

    def _next_event(self) -> _Event:
        while True:
            for worker in self._workers:
                silent = worker.job and time.monotonic() - worker.job.heard > self._patience
                if silent and self._events.empty():
                    worker.timed_out = True
                    worker.process.kill()
            with suppress(queue.Empty):
                return self._events.get(timeout=0.2)

    def _retried(self, job: _Job, worker: _Worker) -> _Job:
        """Run it again, traced. A file at which a worker dies twice running is to blame."""
        how = f"exit status {worker.process.returncode}"
        if worker.timed_out and job.trace:
            raise PackError(
                f"{job.file or 'a task'} took more than {self._patience:g} seconds; "
                "replace the file, or raise limits.seconds_per_file"
            )
        job.deaths += 1
        if job.file and job.file == job.suspect:
            job.avoid[job.file] = f"it crashed its decoder or ran it out of memory ({how})"
            job.deaths = 0
        elif job.deaths > 3:
            raise PackError(
                f"a worker keeps dying ({how}); if memory is short, build with fewer --workers"
            )
        job.trace, job.suspect = True, job.file
        return job

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()
