"""The `Loader`'s worker processes, as its threads see them: each call is one batch.

A thread takes a free lane, which is a connection to a worker, asks for a batch and waits for it.
A worker has two lanes, so that its next task is there while the last is being received.
"""

import multiprocessing
import multiprocessing.util
import os
import pickle
import signal
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from reader.batches.collation import Batch
from reader.batches.pictures import Layout
from reader.datasets.base import Request
from reader.errors import PackError
from reader.loading.worker import Job, Parcel, serve
from reader.threads import POLL, stop_if_cancelled

LANES = 2
_ends: "weakref.WeakSet[Any]" = weakref.WeakSet()  # of all pipes, on the parent's side


@dataclass
class _Lane:
    process: Any
    connection: Any
    owed: bool = False  # a reply is still to come, for a loop that may have been left


class Workers:
    """They end at `stop`, when this object has gone, or when one of them dies."""

    def __init__(self, jobs: list[Job], layout: Layout) -> None:
        if multiprocessing.current_process().daemon:
            raise PackError(
                "a daemon process, such as a worker, cannot have workers; pass workers=0"
            )
        self._pid, self._death, self._lifelines = os.getpid(), "", list[Any]()
        self._free: SimpleQueue[_Lane] = SimpleQueue()
        self._processes: list[Any] = []
        self.stop = weakref.finalize(self, _stop, self._processes, self._pid)
        self._reaping = threading.Lock()  # of two threads that ask at once, one gets a wrong status
        # Descriptors are passed by sockets in this folder. A killed worker would leave its own.
        multiprocessing.util.get_temp_dir()
        self._context: Any = multiprocessing.get_context(jobs[0].options.start_method)
        parcels = [Parcel(job) for job in jobs]
        try:
            lanes = [self._start(parcel, layout) for parcel in parcels]
            for parcel, (lane, *_) in zip(parcels, lanes, strict=True):
                if parcel.pickled:
                    with self._watching(lane):
                        lane.connection.send_bytes(parcel.pickled)
        except BaseException:
            self.stop()
            raise
        for turn in range(LANES):
            for worker_lanes in lanes:
                self._free.put(worker_lanes[turn])

    @property
    def usable(self) -> bool:
        return self._pid == os.getpid() and not self._death and self.stop.alive

    def _start(self, parcel: Parcel, layout: Layout) -> list[_Lane]:
        ours, theirs = zip(*(multiprocessing.Pipe() for _ in range(LANES)), strict=True)
        watched, lifeline = multiprocessing.Pipe(duplex=False)
        _ends.update([*ours, lifeline])
        self._lifelines.append(lifeline)
        arguments = parcel, layout, list(theirs), watched
        process = self._context.Process(None, serve, "reader.Loader", arguments, daemon=True)
        process.start()
        self._processes.append(process)
        for end in (*theirs, watched):
            end.close()
        return [_Lane(process, connection) for connection in ours]

    def make(self, request: Request) -> Batch:
        lane = self._take()
        try:
            with self._watching(lane):
                if lane.owed:
                    self._receive(lane)
                lane.connection.send(request)
                lane.owed = True
                reply = self._receive(lane)
        finally:
            self._free.put(lane)
        if isinstance(reply, tuple):
            reply[0].add_note(reply[1])
            raise reply[0]
        return reply

    def _take(self) -> _Lane:
        while True:
            with suppress(Empty):
                return self._free.get(timeout=POLL)
            stop_if_cancelled()

    def _receive(self, lane: _Lane) -> Any:
        while not lane.connection.poll(POLL):
            stop_if_cancelled()
            with self._reaping:
                if lane.process.exitcode is not None:  # a child of its own may hold the pipe open
                    raise EOFError
        reply, lane.owed = lane.connection.recv_bytes(), False
        return pickle.loads(reply)

    @contextmanager
    def _watching(self, lane: _Lane) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError) as error:
            with self._reaping:
                lane.process.join(1)
                self._death = self._death or _obituary(lane.process, error)
                self.stop()
            raise PackError(self._death) from None


def _obituary(process: Any, error: Exception) -> str:
    worker, status = f"the Loader's worker process {process.pid}", process.exitcode
    if status is None:
        return f"{worker} cannot be reached ({error!r}); check ulimit -n, or use fewer workers"
    if status >= 0:
        return (
            f"{worker} ended with exit status {status}; see what it printed. Unless workers are "
            'forked, the script must start its work under if __name__ == "__main__":'
        )
    return (
        f"{worker} was ended by signal {-status} ({signal.strsignal(-status)}); if memory is "
        "short, use fewer workers or smaller batches, and else look for a crash with workers=0"
    )


def _stop(processes: list[Any], parent: int) -> None:
    if os.getpid() == parent:
        for process in processes:
            process.kill()
        for process in processes:
            process.join()


def _close_ends() -> None:
    """A forked child that kept them would hide the parent's end from the workers."""
    for end in list(_ends):
        end.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_ends)
