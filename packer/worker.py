"""A worker process: runs the tasks that arrive on standard input, and ends when that closes."""

import ctypes
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from typing import Any, BinaryIO

from reader.errors import PackError

_PR_SET_PDEATHSIG = 1


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    if sys.platform == "linux":  # ends this process with its parent, even inside a stuck decoder
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # some decoders print there
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(sys.stdin.buffer, requests), daemon=True).start()

    def send(*message: Any) -> None:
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
