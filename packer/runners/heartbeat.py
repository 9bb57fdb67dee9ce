"""How a running task says where it is."""

import time
from collections.abc import Callable, Mapping

from packer.errors import Unreadable

Report = Callable[[int, str | None], None]


class Heartbeat:
    """Reports progress ten times a second, or before each file when a crash is being traced."""

    def __init__(
        self, report: Report | None = None, trace: bool = False, avoid: Mapping[str, str] = {}
    ) -> None:
        self._report, self._trace, self._avoid = report, trace, avoid
        self._last = time.monotonic()
        self.before = 0  # items of the task's earlier parts, which `done` does not count

    def at(self, done: int, file: str | None = None) -> None:
        """The task has finished `done` of its items, and now turns to `file`."""
        if file and file in self._avoid:
            raise Unreadable(self._avoid[file])
        if self._report and (self._trace or time.monotonic() - self._last > 0.1):
            self._report(self.before + done, file if self._trace else None)
            self._last = time.monotonic()
