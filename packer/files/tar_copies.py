"""A compressed tar can only be read from its start, so a command reads a plain copy of it.

A copy is made at most once, by whichever process first needs it, and lasts until the command ends.
"""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from pathlib import Path
from typing import BinaryIO
from weakref import WeakSet

import filelock
import pyarrow as pa
from msgspec import Struct

from packer import text
from packer.errors import DamagedArchive, Unreadable
from packer.files.archives import TarHeader, tar_headers
from packer.files.inflating import Inflation, no_room
from packer.files.interface import Locator, Signature
from packer.files.listings import Listing
from packer.files.members import ArchiveEntry
from packer.files.scratch import Scratch, scratch_in
from packer.runners.heartbeat import Heartbeat
from packer.runners.pool import Advance, Function, R, Results, Runner, T
from packer.runners.progress import meter
from packer.stamps import stamp_of
from reader.errors import PackError
from reader.machine import usable_cores

_LISTINGS = "listings-1"  # raise the number whenever a tar would give another listing
_MOST_THREADS = 8  # more would only wait for the disk
_current: ContextVar["TarCopies"] = ContextVar("tar_copies")


class CompressedTar(Struct, frozen=True, cache_hash=True):
    """A locator with the name and the signature of the user's file, and the bytes of its copy."""

    file: Locator
    version: Signature  # the file's

    @property
    def location(self) -> str:
        return self.file.location

    @property
    def stamp(self) -> str:
        return stamp_of(ascii((self.location, self.version)))

    def signature(self) -> Signature:
        return self.file.signature()

    def open(self) -> BinaryIO:
        return copies_for(self).open(self)

    def view(self) -> memoryview:
        with pa.memory_map(str(copies_for(self).path_of(self))) as file:
            return memoryview(file.read_buffer()).cast("B")


class _NoCopy(Exception):
    """No `PackError` at first, since the read that needed the copy would blame its own file."""


class TarCopies:
    """Within its `with` block, paths may lead into compressed tars.

    Nothing is written until one does. The copies then lie under `private`, a pack's private
    folder. Workers must be reached through `shared_with`, and must end before the block does.
    """

    def __init__(
        self, private: Path, unpacked_bytes: int, workers: int | None = None, progress: bool = False
    ) -> None:
        self.scratch: Scratch | None = None
        self.unpacked_bytes, self._private, self._progress = unpacked_bytes, private, progress
        self._threads = min(usable_cores() if workers is None else workers, _MOST_THREADS) or 1
        self._started_ns = time.time_ns()
        self._listings: dict[CompressedTar, Listing] = {}
        self._unsaved: set[CompressedTar] = set()
        self._failures: dict[CompressedTar, PackError] = {}
        self._done: dict[CompressedTar, int] = {}  # how much of each file has been inflated
        self._streams = WeakSet[BinaryIO]()
        self._stack, self._stopped = ExitStack(), threading.Event()
        self._heartbeat = Heartbeat()

    def __enter__(self) -> "TarCopies":
        self._token = _current.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _current.reset(self._token)
        with self._stack:
            for stream in list(self._streams):  # Windows removes no file that is open
                stream.close()
        if isinstance(error, _NoCopy):
            raise PackError(str(error)) from None

    def headers(self, tar: CompressedTar) -> list[TarHeader]:
        self.list_all([tar])
        if tar in self._failures:
            raise self._failures[tar].with_traceback(None)
        return self._listings[tar].headers

    def list_all(self, tars: Iterable[CompressedTar]) -> None:
        """Inflates those that are not remembered, several at once. `headers` reports damage."""
        new = []
        for tar in dict.fromkeys(tars):
            if tar in self._listings or tar in self._failures:
                continue
            self._claim(tar)
            if listing := Listing.load(self._private / _LISTINGS / tar.stamp):
                self._listings[tar] = listing
            elif self._path(tar).exists():
                self._list(tar)
            else:
                new.append(tar)
        if new:
            self._list_in_threads(new)

    def text_of(
        self, tar: CompressedTar, entry: ArchiveEntry, open_member: Callable[[], BinaryIO]
    ) -> bytes | None:
        """A member's bytes, if they are remembered or are worth remembering."""
        if not (listing := self._listings.get(tar)):
            return None
        if entry.offset not in listing.texts and listing.keep(entry, open_member):
            self._unsaved.add(tar)
        return listing.texts.get(entry.offset)

    def save(self, shows_changes: Callable[[Signature, int], bool]) -> None:
        """Remembers the tars that were listed, and no others. Call it under the pack's lock."""
        folder, used = self._private / _LISTINGS, {tar.stamp for tar in self._listings}
        with suppress(OSError):  # they only save time
            for path in folder.glob("*"):
                if path.name not in used:
                    path.unlink()
            for tar in self._unsaved:
                if shows_changes(tar.version, self._started_ns):
                    folder.mkdir(exist_ok=True)
                    self._listings[tar].save(folder / tar.stamp)
        self._listings, self._unsaved = {}, set()

    def open(self, tar: CompressedTar) -> BinaryIO:
        stream = open(self.path_of(tar), "rb")  # noqa: SIM115
        self._streams.add(stream)
        return stream

    def path_of(self, tar: CompressedTar) -> Path:
        """The copy, which is made now if the tar's listing was remembered."""
        if not (path := self._path(tar)).exists():
            try:
                with self._locked(path):
                    if not path.exists():
                        with self._inflating(tar):
                            pass
            except (PackError, OSError) as error:
                raise _NoCopy(str(error)) from None
        return path

    def shared_with(self, runner: Runner) -> Runner:
        return _Sharing(runner, self)

    def _claim(self, tar: CompressedTar) -> Scratch:
        if not self.scratch:
            with self._explained(tar):
                self.scratch = self._stack.enter_context(scratch_in(self._private))
        return self.scratch

    def _path(self, tar: CompressedTar) -> Path:
        return self._claim(tar).path / tar.stamp

    def _list_in_threads(self, tars: Sequence[CompressedTar]) -> None:
        total, scratch = sum(tar.version.size for tar in tars), self._claim(tars[0])
        if total > scratch.room():
            what = tars[0].location + f" and {len(tars) - 1:,} more" * (len(tars) > 1)
            raise no_room(what, f"at least {text.size(total)}", scratch)
        with meter("unpacking MB", total // 10**6, self._progress) as show:
            threads = ThreadPoolExecutor(self._threads)
            try:
                left = {threads.submit(copy_context().run, self._list, tar) for tar in tars}
                while left:
                    done, left = wait(left, 0.2, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                    show(sum(self._done.get(tar, 0) for tar in tars) // 10**6)
            finally:
                self._stopped.set()
                threads.shutdown(cancel_futures=True)
                self._stopped.clear()

    def _list(self, tar: CompressedTar) -> None:
        try:
            with self.open(tar) if self._path(tar).exists() else self._inflating(tar) as stream:
                listing = Listing(list(tar_headers(stream, tar.location)))
        except PackError as error:
            if not self._stopped.is_set():
                self._failures[tar] = error
            if not isinstance(error, DamagedArchive):
                raise
        else:
            self._listings[tar] = listing
            self._unsaved.add(tar)

    @contextmanager
    def _inflating(self, tar: CompressedTar) -> Iterator[BinaryIO]:
        scratch, tick = self._claim(tar), partial(self._tick, tar)
        with self._explained(tar), tar.file.open() as source:
            inflation = Inflation(source, tar.location, scratch, self.unpacked_bytes, tick)
            with inflation.to(self._path(tar)) as stream:
                try:
                    yield stream
                except DamagedArchive:
                    _check_unchanged(tar)  # one that is still being written is not damaged
                    raise
                _check_unchanged(tar)

    def _tick(self, tar: CompressedTar, done: int) -> None:
        if self._stopped.is_set():
            raise PackError("it was given up")
        self._done[tar] = done
        self._heartbeat.at(0)

    @contextmanager
    def _locked(self, path: Path) -> Iterator[None]:
        """Other workers wait for the one that makes a copy, and keep showing signs of life."""
        path.parent.stat()  # the lock would bring back the folder of a build that has ended
        lock = filelock.FileLock(path.with_suffix(".lock"))
        while True:
            with suppress(filelock.Timeout):
                held = lock.acquire(timeout=0.2)
                break
            self._heartbeat.at(0)
        with held:
            yield

    @contextmanager
    def _explained(self, tar: CompressedTar) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise PackError(
                f"cannot unpack {tar.location} under {self._private}: {error.strerror or error}; "
                "correct that, or choose another output"
            ) from None


def copies_for(tar: CompressedTar) -> TarCopies:
    if copies := _current.get(None):
        return copies
    raise PackError(f"{tar.location} is a compressed tar, which only a build can read")


def _check_unchanged(tar: CompressedTar) -> None:
    with suppress(Unreadable):
        now, before = tar.signature(), tar.version
        if (now.size, now.modified_ns) == (before.size, before.modified_ns):
            return
    raise PackError(f"{tar.location} changed during the build; build again")


class _Sharing:
    """A runner whose tasks can read the copies."""

    def __init__(self, runner: Runner, copies: TarCopies) -> None:
        self._runner, self._copies = runner, copies
        self.fit, self.close = runner.fit, runner.close

    def run(self, function: Function[T, R], tasks: Iterable[T], advance: Advance) -> Results[R]:
        if scratch := self._copies.scratch:
            function = partial(_run_with, scratch, self._copies.unpacked_bytes, function)
        return self._runner.run(function, tasks, advance)


def _run_with(
    scratch: Scratch, unpacked_bytes: int, function: Function[T, R], task: T, heartbeat: Heartbeat
) -> R:
    if _current.get(None):  # there are no workers
        return function(task, heartbeat)
    with TarCopies(scratch.path.parent, unpacked_bytes, workers=0) as copies:
        copies.scratch, copies._heartbeat = scratch, heartbeat
        return function(task, heartbeat)
