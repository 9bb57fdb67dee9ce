"""A worker process: runs the tasks that arrive on standard input, and ends when that closes."""

import ctypes
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from typing import BinaryIO

from reader.errors import PackError

_PR_SET_PDEATHSIG = 1


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    if sys.platform == "linux":  # ends this process with its parent, even inside a stuck decoder
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # The pipes move off the standard streams. Some decoders print there, and on Windows, loading
    # NumPy's libraries hangs for as long as another thread waits on standard input.
    incoming, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()

    def send(*message: object) -> None:
        replies.write(pickle.dumps(message))
        replies.flush()

    import packer.tasks.pixel_task  # noqa: F401  (loaded while the parent is still planning)
    from packer.runners.heartbeat import Heartbeat

    while True:
        request = requests.get()
        try:
            function, task, trace, avoid = pickle.loads(request)
            send("done", function(task, Heartbeat(lambda *at: send("at", at), trace, avoid)))
        except (PackError, OSError, MemoryError) as error:
            send("failed", error)
        except Exception:
            send("failed", PackError(f"a worker failed unexpectedly:\n{traceback.format_exc()}"))


def _listen(stream: BinaryIO, requests: "queue.SimpleQueue[bytes]") -> None:
    try:
        while True:
            requests.put(pickle.load(stream))
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
