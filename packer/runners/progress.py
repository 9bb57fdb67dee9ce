"""Progress on standard error: a bar on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from packer.runners.pool import Function, R, Runner, T
from packer.text import printable

_SECONDS_BETWEEN_LINES = 10


class MeteredRunner:
    """A runner, and the display of how far it has come."""

    def __init__(self, runner: Runner, visible: bool) -> None:
        self.runner, self.visible = runner, visible

    def say(self, line: str) -> None:
        if self.visible:
            print(printable(line), file=sys.stderr, flush=True)

    def map(
        self, title: str, function: Function[T, R], tasks: Iterable[T], sizes: Sequence[int],
        each: Callable[[R], None] | None = None,
    ) -> list[R]:  # fmt: skip
        """The tasks' results in order. `sizes` says how many items each task has."""
        results: dict[int, R] = {}
        counts, done = [0] * len(sizes), 0
        with meter(title, sum(sizes), self.visible) as show:

            def advance(number: int, count: int) -> None:
                nonlocal done
                done, counts[number] = done + count - counts[number], count
                show(done)

            for number, result in self.runner.run(function, tasks, advance):
                results[number] = result
                advance(number, sizes[number])
                if each:
                    each(result)
        return [results[number] for number in range(len(sizes))]


@contextmanager
def meter(title: str, total: int, visible: bool) -> Iterator[Callable[[int], None]]:
    if not visible or not total:
        yield lambda done: None
        return
    start = printed = time.monotonic()

    def status(done: int) -> str:
        rate = done / max(time.monotonic() - start, 1e-3)
        left = timedelta(seconds=round((total - done) / rate)) if rate else "?"
        return f"{done:,}/{total:,}, {rate:,.0f}/s, {left} left"

    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, Progress

        columns = (f"{title:<12}", BarColumn(), "{task.description}")
        with Progress(*columns, console=Console(stderr=True)) as bar:
            task = bar.add_task("", total=total)
            yield lambda done: bar.update(task, completed=done, description=status(done))
        return

    def line(done: int) -> None:
        nonlocal printed
        if time.monotonic() - printed > _SECONDS_BETWEEN_LINES:
            printed = time.monotonic()
            print(f"{title}: {status(done)}", file=sys.stderr, flush=True)

    yield line
    print(f"{title}: {status(total)}", file=sys.stderr, flush=True)
