"""Where a source's file lives. All that reads such a file does so through its locator."""

import errno
import io
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import BinaryIO, NamedTuple, Protocol

import pyarrow as pa
from msgspec import Struct

from packer import text
from packer.errors import NotAPicture, Unreadable
from packer.files.archives import ARCHIVE_EXTENSIONS, quoted, read_index
from packer.files.index import Index, broken_link, tidy
from packer.files.members import ArchiveEntry, MemberStream
from reader.errors import PackError

# On Windows `st_ctime` is the time of creation, which overwriting a file leaves as it was.
_KNOWS_CHANGE_TIME = sys.platform != "win32"
_INTO_ARCHIVE = re.compile(rf"(?i)({'|'.join(map(re.escape, ARCHIVE_EXTENSIONS))})(?=[/\\])")

UNPACKED_BYTES = 2_000_000_000
_unpacked_bytes = ContextVar("unpacked_bytes", default=UNPACKED_BYTES)


class Signature(Struct, frozen=True, gc=False, array_like=True):
    """What can be learnt of a file without reading it."""

    size: int
    modified_ns: int  # any program can set this back
    changed_ns: int | None  # only the system sets this; None where it is not known
    inode: int


class Locator(Protocol):
    """A small, hashable value that can be pickled, since workers read the files."""

    @property
    def location(self) -> str:
        """A path that names this file and no other, in messages and in the header cache."""

    def signature(self) -> Signature:
        """Raises `Unreadable` if the file is not there, `NotAPicture` if it is no real file."""

    def open(self) -> BinaryIO:
        """The file's bytes from the start, seekable. Raises `OSError` or `Unreadable`."""

    def view(self) -> memoryview:
        """All of a file that may be huge: mapped, not copied, where that can be done."""


class PlainFile(Struct, frozen=True, gc=False):
    """A file of the operating system."""

    location: str

    def signature(self) -> Signature:
        try:
            status = os.stat(self.location)
        except (OSError, ValueError) as error:
            if os.path.islink(self.location):
                raise NotAPicture("it is a broken link") from None
            raise Unreadable(str(getattr(error, "strerror", error)).lower()) from None
        if not stat.S_ISREG(status.st_mode):
            raise NotAPicture("it is not a regular file")
        changed = status.st_ctime_ns if _KNOWS_CHANGE_TIME else None
        return Signature(status.st_size, status.st_mtime_ns, changed, status.st_ino % 2**63)

    def open(self) -> BinaryIO:
        return open(self.location, "rb")

    def view(self) -> memoryview:
        with pa.memory_map(self.location) as file:
            return memoryview(file.read_buffer()).cast("B")


class Member(Struct, frozen=True, gc=False):
    """A file in an archive. It can be read without the archive's directory.

    What it raises names it, since a damaged member shows only in the middle of some caller's read.
    """

    location: str
    archive: Locator
    archive_signature: Signature  # when the entry was read
    entry: ArchiveEntry

    def signature(self) -> Signature:
        self._check()
        archive = self.archive_signature
        return Signature(self.entry.size, archive.modified_ns, archive.changed_ns, archive.inode)

    def open(self) -> BinaryIO:
        self._check()
        return io.BufferedReader(MemberStream(self.archive.open(), self.entry, self._damaged))

    def view(self) -> memoryview:
        if self.entry.expands:
            whole = io.BytesIO()
            with self.open() as stream:
                shutil.copyfileobj(stream, whole)
            return whole.getbuffer().toreadonly()
        self._check()
        with MemberStream(self.archive.open(), self.entry, self._damaged) as member:
            while self.entry.crc is not None and member.read(1 << 20):
                pass  # which checks the CRC
        return self.archive.view()[member.start : member.start + self.entry.size]

    def _check(self) -> None:
        if self.entry.problem:
            kind = NotAPicture if self.entry.broken_link else Unreadable
            raise kind(f"{self.location} {self.entry.problem}")

    def _damaged(self, how: str) -> Exception:
        """A member of an archive that was replaced meanwhile is not one to skip as damaged."""
        if isinstance(self.archive, Member):
            return self.archive._damaged(f"{self.entry.name}: {how}")
        now, before = self.archive.signature(), self.archive_signature
        if (now.size, now.modified_ns) != (before.size, before.modified_ns):
            return OSError(errno.ESTALE, "its archive has changed")
        return Unreadable(f"{self.location} is damaged ({how}); get the archive again")


class Archive(Struct, frozen=True):
    file: Locator
    signature: Signature
    index: Index

    def member(self, name: str, entry: ArchiveEntry | None) -> Member:
        if entry is None:
            link = self.index.links.get(name)
            entry = (
                broken_link(name, link) if link else ArchiveEntry(name, problem="does not exist")
            )
        elif entry.expands and entry.size > (limit := _unpacked_bytes.get()):
            problem = (
                f"unpacks to {entry.size:,} bytes; "
                f"raise limits.unpacked_bytes (now {limit:,}) if that is right"
            )
            entry = ArchiveEntry(name, problem=problem)
        return Member(os.path.join(self.file.location, name), self.file, self.signature, entry)


class Inside(NamedTuple):
    archive: Archive
    name: str


def locate(path: str | os.PathLike[str], *below: str) -> Locator:
    """The locator for a path, or for a name below it."""
    place = place_of(os.path.join(path, *below))
    if isinstance(place, Inside):
        return place.archive.member(place.name, place.archive.index.file(place.name))
    return PlainFile(place)


def place_of(path: str | os.PathLike[str]) -> Inside | str:
    """The innermost archive that a path leads into and the name there, or else a path on disk."""
    path = os.fspath(path)
    archive, start = None, 0
    for found in _INTO_ARCHIVE.finditer(path):
        head, name = path[: found.end()], tidy(path[start : found.end()])
        entry = archive.index.file(name) if archive else None
        if not (entry if archive else os.path.isfile(head)):
            continue
        if ".." in re.split(r"[/\\]", path[found.end() :]):  # which the system cannot follow
            return place_of(
                os.path.normpath(path.replace("\\", "/")) + os.sep * (path[-1] in "/\\")
            )
        if archive and entry and entry.expands:
            raise PackError(
                f"{head} is an archive that is compressed inside another, so it cannot be read "
                f"out of order; unpack the outer one with `unzip {quoted(archive.file.location)}`"
            )
        file = archive.member(name, entry) if archive else PlainFile(head)
        archive, start = _archive(file, file.signature()), found.end()
    return Inside(archive, tidy(path[start:])) if archive else path


@lru_cache(64)
def _archive(file: Locator, signature: Signature) -> Archive:
    try:
        with file.open() as stream:
            return Archive(file, signature, read_index(stream, file.location))
    except OSError as error:
        raise PackError(f"cannot read {file.location}: {error.strerror or error}") from None


@contextmanager
def reading_archives(unpacked_bytes: int) -> Iterator[None]:
    """Sets the limit for the members located meanwhile, and keeps no index from before or for
    later: where clocks are coarse, a signature can miss that an archive was replaced."""
    _archive.cache_clear()
    try:
        with unpacking(unpacked_bytes):
            yield
    finally:
        _archive.cache_clear()


@contextmanager
def unpacking(most_bytes: int) -> Iterator[None]:
    """Sets the limit for the members located meanwhile."""
    token = _unpacked_bytes.set(most_bytes)
    try:
        yield
    finally:
        _unpacked_bytes.reset(token)


def read_bytes(file: Locator) -> bytes:
    with file.open() as stream:
        return stream.read()


def read_text(file: Locator) -> str:
    return text.decode(read_bytes(file), file.location)
