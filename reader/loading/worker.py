"""A worker process of the `Loader`: makes the batches that it is asked for, until it is ended."""

import gc
import itertools
import os
import pickle
import signal
import sys
import threading
import traceback
from contextlib import suppress
from functools import partial
from multiprocessing.connection import wait
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple, cast

import torch
from torch.utils.data._utils import worker as torch_worker

from reader.arguments import MapDataset
from reader.batches.host import HostBackend
from reader.batches.memory import ReusedMemory
from reader.batches.pictures import Layout
from reader.batches.sharing import dumps, in_shared, worker_memory
from reader.errors import PackError
from reader.loading.batching import make_batch
from reader.loading.options import Options
from reader.loading.seeding import seed_generators
from reader.loading.tuples import COLLATED, on_leaves
from reader.ragged import on_values


class Job(NamedTuple):
    """What one worker is given."""

    dataset: MapDataset
    options: Options
    number: int
    workers: int
    seed: int


class Parcel:
    """A job on its way to a worker. A forked one inherits it; others get it as a message.

    As an argument of the process, a large one would block the parent for good if the worker died
    at its start. It is still pickled with the arguments, as only then can it hold locks.
    """

    def __init__(self, job: Job | None = None) -> None:
        self.job, self.pickled = job, b""

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            self.pickled = bytes(ForkingPickler.dumps(self.job))
        except Exception as error:
            raise PackError(
                f"the dataset cannot be sent to a worker ({error}); define it, its transform and "
                "any collate_fn or worker_init_fn at the top level of a module, with no lambda, "
                "or pass workers=0"
            ) from error
        return Parcel, ()


def serve(parcel: Parcel, layout: Layout, lanes: list[Any], lifeline: Any) -> None:
    gc.freeze()  # a collection would write to, and so copy, every page of inherited objects
    _end_with(lifeline)
    _use_one_thread()
    pickled = lanes[0].recv_bytes() if parcel.job is None else b""
    job, backend = None, HostBackend(worker_memory(), layout)
    scratch = ReusedMemory(spares=2)
    with suppress(EOFError, ConnectionError):
        while True:
            ready = wait(lanes)
            lane = next(lane for lane in lanes if lane in ready)
            lanes.sort(key=lambda other: other is lane)  # the other has its turn next
            request = lane.recv()
            try:
                if job is None:
                    job, pickled = _begun(parcel.job or pickle.loads(pickled)), b""
                batch = make_batch(job.dataset, request, backend, scratch, job.options.collate)
                reply = _reply(batch)
                del batch  # or its buffers would stay lent
            except Exception as error:
                reply = _failure(error)
            print(end="", flush=True)  # what a transform printed; this process ends by a kill
            # If its loop was left, no one reads a reply for now, and the other lane must go on.
            threading.Thread(target=lane.send_bytes, args=(reply,), daemon=True).start()


def _begun(job: Job) -> Job:
    """Does what the worker of a `DataLoader` does before its first batch."""
    if job.options.worker_info:
        seed_generators(job.seed)
        torch_worker._worker_info = torch_worker.WorkerInfo(
            id=job.number, num_workers=job.workers, seed=job.seed, dataset=cast(Any, job.dataset)
        )
    if job.options.init:
        job.options.init(job.number)
    return job


def _reply(batch: dict[str, Any]) -> bytes:
    if COLLATED in batch:
        names = map(str, itertools.count())
        return dumps(on_leaves(batch, lambda v: on_values(v, partial(in_shared, next(names)))))
    return dumps(
        {name: on_values(value, partial(in_shared, name)) for name, value in batch.items()}
    )


def _failure(error: Exception) -> bytes:
    note = f"\nIn worker process {os.getpid()}:\n{''.join(traceback.format_exception(error))}"
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = PackError(f"{error} ({type(error).__name__})")
    return pickle.dumps((error, note.rstrip()))


def _end_with(lifeline: Any) -> None:
    """Nothing is ever sent on this pipe. Its other end closes when the parent ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a trainer's handler may have been inherited
    if sys.platform == "linux":  # the system then kills us, even in a call that holds the GIL
        import fcntl

        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        wait([lifeline])
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def _use_one_thread() -> None:
    torch.set_num_threads(1)
    os.environ["OPENCV_FOR_THREADS_NUM"] = "1"  # in case it is imported later
    if cv2 := sys.modules.get("cv2"):
        cv2.setNumThreads(0)  # 1 would wait for the parent's threads, which a fork leaves behind
