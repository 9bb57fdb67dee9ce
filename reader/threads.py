"""A pool of threads that can be left at any moment, even while a server stalls.

`ThreadPoolExecutor` cannot: it waits for running calls, also when the interpreter exits.
"""

import atexit
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from queue import SimpleQueue
from typing import Any, Self, TypeVar

T = TypeVar("T")
_PATIENCE = 20.0  # seconds, for work that cannot be cancelled, such as a user's transform
POLL = 0.05
_THREAD = threading.local()  # `pool`, on a pool's thread
_pools: "weakref.WeakSet[ThreadPool]" = weakref.WeakSet()


class ThreadPool:
    """Leaving its `with` drops the calls that have not begun. An exception cancels the others."""

    def __init__(self, size: int, name: str) -> None:
        self._size, self._name = size, name
        self._calls: SimpleQueue[Any] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._closed = self.cancelled = False
        _pools.add(self)

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        future: Future[T] = Future()
        self._calls.put((future, function, arguments))
        if len(self._threads) < self._size:
            thread = threading.Thread(target=self._work, name=self._name, daemon=True)
            self._threads.append(thread)
            thread.start()
        return future

    def _work(self) -> None:
        _THREAD.pool = self
        while (call := self._calls.get()) and not self._closed:
            _settle(*call)
            del call  # or an idle thread would keep its result alive
        self._calls.put(None)  # wakes the next thread

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            self.close(cancel=bool(error))
        finally:
            self.cancelled = True

    def close(self, cancel: bool) -> None:
        self._closed, self.cancelled = True, cancel
        self._calls.put(None)
        # The garbage collector may close a pool from one of its own threads.
        if threading.current_thread() not in self._threads:
            deadline = time.monotonic() + _PATIENCE
            # One whose start Ctrl-C has cut short cannot be joined. If it runs, it ends at once.
            for thread in filter(threading.Thread.is_alive, self._threads):
                thread.join(max(deadline - time.monotonic(), 0) if cancel else None)


@atexit.register
def _close_all() -> None:
    """A thread that is still in compiled code could crash the interpreter as it ends."""
    for pool in list(_pools):
        if not pool.cancelled:
            pool.close(cancel=True)


def _settle(future: Future[T], function: Callable[..., T], arguments: tuple[Any, ...]) -> None:
    try:
        future.set_result(function(*arguments))
    except BaseException as error:
        future.set_exception(error)


def stop_if_cancelled() -> None:
    if hasattr(_THREAD, "pool") and _THREAD.pool.cancelled:
        raise CancelledError


def cancellable(function: Callable[..., T], *arguments: Any) -> T:
    """A call that may block for long. A cancelled pool's thread leaves it behind."""
    if not hasattr(_THREAD, "pool"):
        return function(*arguments)
    future: Future[T] = Future()
    threading.Thread(target=_settle, args=(future, function, arguments), daemon=True).start()
    while not wait([future], POLL).done:
        stop_if_cancelled()
    return future.result()
