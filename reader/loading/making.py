"""Where a `Loader`'s batches are made: on which device, and by threads or by processes."""

import itertools
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from reader.arguments import MapDataset, whole_number
from reader.batches.backend import Backend
from reader.batches.collation import CUDA_IN_WORKER, Batch
from reader.batches.host import HostBackend
from reader.batches.memory import ReusedMemory
from reader.datasets.base import Request
from reader.errors import PackError
from reader.kernels.draws import key_of, keys_at
from reader.loading.batching import make_batch
from reader.loading.options import Options
from reader.loading.read_ahead import BatchIndices
from reader.loading.seeding import generators_restored
from reader.loading.tuples import on_leaves
from reader.loading.worker import Job
from reader.loading.workers import LANES, Workers
from reader.machine import usable_cores
from reader.threads import ThreadPool

Make = Callable[[Request], Batch]


def thread_count(threads: int | None, workers: int | None, resident: bool) -> int:
    if workers is None:
        threads = min(usable_cores(), 8) if threads is None else whole_number("threads", threads, 0)
        return 0 if resident else threads
    if threads is not None:
        raise ValueError("workers are processes in place of threads; pass only one of the two")
    if resident:
        raise ValueError("resident=True makes batches on the device; leave out workers")
    return LANES * workers  # these only wait for the processes


def checked_device(wanted: str | torch.device | int | None) -> torch.device:
    if not isinstance(wanted, str | torch.device | int | None):
        raise TypeError(f'device is a torch.device or a name such as "cuda", not {wanted!r}')
    device = torch.device("cpu" if wanted is None else wanted)
    if device.type != "cuda":
        return device
    if torch.utils.data.get_worker_info():
        raise PackError(CUDA_IN_WORKER)
    if not torch.cuda.is_available():
        raise PackError('torch finds no CUDA device; install a CUDA build, or pass device="cpu"')
    # The current device is per thread, so it is fixed here for the loader's threads.
    return device if device.index is not None else torch.device("cuda", torch.cuda.current_device())


class LateBatch(PackError):
    """The loop has waited longer than `timeout`."""


class BatchMaker:
    """It lasts from epoch to epoch, and so do persistent workers."""

    def __init__(self, workers: int | None, options: Options) -> None:
        self._count, self._options = workers, options
        self._workers: Workers | None = None
        self._memory, self._scratch = ReusedMemory(spares=3), ReusedMemory(spares=2)

    @contextmanager
    def one_pass(self, dataset: MapDataset, backend: Backend, key: np.uint64) -> Iterator[Make]:
        """Starts the workers if need be. Enter it before any thread starts, as they may fork."""
        workers, lasting = self._started(dataset, backend, key), self._options.persistent
        make, gpu = self._making(dataset, backend, workers), self._options.pin_for
        try:
            yield (lambda request: _pinned(make(request), gpu)) if gpu else make
        except LateBatch:
            lasting = False  # one of them may be stuck for good
            raise
        finally:
            if workers and not lasting:
                workers.stop()

    def _started(self, dataset: MapDataset, backend: Backend, key: np.uint64) -> Workers | None:
        if not (count := self._count) or (self._workers and self._workers.usable):
            return self._workers
        seeds = [int(key_of("worker", key, number)) >> 1 for number in range(count)]
        jobs = [Job(dataset, self._options, n, count, seed) for n, seed in enumerate(seeds)]
        workers = Workers(jobs, backend.layout)
        if self._options.persistent:
            self._workers = workers
            # An error's traceback may refer to them until the next garbage collection.
            weakref.finalize(self, workers.stop)
        return workers

    def _making(self, dataset: MapDataset, backend: Backend, workers: Workers | None) -> Make:
        collate, scratch = self._options.collate, self._scratch
        if self._count is None:
            return lambda request: make_batch(dataset, request, backend, None, collate)
        host = HostBackend(self._memory, backend.layout)

        def make(request: Request) -> Batch:
            if workers:
                batch = workers.make(request)
            else:
                with generators_restored():
                    batch = make_batch(dataset, request, host, scratch, collate)
            with backend.making():
                return backend.finish(batch)  # all that is left is the way to the device

        return make


def _pinned(batch: Batch, gpu: torch.device) -> Any:
    with torch.cuda.device(gpu):  # a new thread is on GPU 0, and would make a context there
        return on_leaves(batch, lambda v: v.pin_memory() if hasattr(v, "pin_memory") else v)


def made(
    make: Make, steps: Iterator[BatchIndices], key: np.uint64, threads: int, prefetch: int,
    timeout: float = 0,
) -> Generator[tuple[Batch, BatchIndices, bool], None, None]:  # fmt: skip
    """Each step's batch, the step, and whether it is this rank's last."""

    def batch_of(step: BatchIndices) -> Batch:
        request = Request if step.trace is None else Request.of_sampler
        return make(request(step.indices, keys_at(key, step.positions))._replace(size=step.size))

    if not threads:
        for step, following in itertools.pairwise(itertools.chain(steps, [None])):
            if step:
                yield batch_of(step), step, following is None
        return
    pending: deque[tuple[Future[Batch], BatchIndices]] = deque()

    def submit(count: int) -> None:
        for step in itertools.islice(steps, count):
            pending.append((pool.submit(batch_of, step), step))

    with ThreadPool(threads, "reader.Loader") as pool:
        submit(prefetch)
        while pending:
            if timeout and not wait([pending[0][0]], timeout).done:
                raise LateBatch(
                    f"no batch came within {timeout:g} seconds; raise timeout, or look for what "
                    "blocks with num_workers=0. The first use of a step also compiles it"
                )
            batch, done = pending[0][0].result(), pending.popleft()[1]
            submit(1)
            yield batch, done, not pending
            del batch
