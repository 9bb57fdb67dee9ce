"""Where a source's file lives. All that reads such a file does so through its locator."""

import errno
import io
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import BinaryIO, NamedTuple

import pyarrow as pa
from msgspec import Struct

from packer import text
from packer.errors import NotAPicture, Unreadable
from packer.files.archives import (
    ARCHIVE_EXTENSIONS,
    COMPRESSED_TAR_EXTENSIONS,
    is_compressed,
    quoted,
    read_index,
    tar_index,
)
from packer.files.index import Index, broken_link, tidy
from packer.files.interface import Locator as Locator
from packer.files.interface import Signature as Signature
from packer.files.members import ArchiveEntry, MemberStream
from packer.files.tar_copies import CompressedTar, copies_for
from reader.errors import PackError

# On Windows `st_ctime` is the time of creation, which overwriting a file leaves as it was.
_KNOWS_CHANGE_TIME = sys.platform != "win32"
_CAN_REMOVE_MAPPED = sys.platform != "win32"
_INTO_ARCHIVE = re.compile(rf"(?i)({'|'.join(map(re.escape, ARCHIVE_EXTENSIONS))})(?=[/\\])")

UNPACKED_BYTES = 2_000_000_000
_unpacked_bytes = ContextVar("unpacked_bytes", default=UNPACKED_BYTES)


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
        return self._stream() if (known := self._remembered()) is None else io.BytesIO(known)

    def view(self) -> memoryview:
        if (known := self._remembered()) is not None:
            return memoryview(known)
        if self.entry.expands or (self._in_a_copy() and not _CAN_REMOVE_MAPPED):
            whole = io.BytesIO()
            with self.open() as stream:
                shutil.copyfileobj(stream, whole)
            return whole.getbuffer().toreadonly()
        with MemberStream(self.archive.open(), self.entry, self._damaged) as member:
            while self.entry.crc is not None and member.read(1 << 20):
                pass  # which checks the CRC
        return self.archive.view()[member.start : member.start + self.entry.size]

    def _stream(self) -> BinaryIO:
        return io.BufferedReader(MemberStream(self.archive.open(), self.entry, self._damaged))

    def _remembered(self) -> bytes | None:
        self._check()
        if isinstance(tar := self.archive, CompressedTar):
            return copies_for(tar).text_of(tar, self.entry, self._stream)
        return None

    def _in_a_copy(self) -> bool:
        outer = self.archive
        return outer._in_a_copy() if isinstance(outer, Member) else isinstance(outer, CompressedTar)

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
        elif self._expands(entry) and entry.size > (limit := _unpacked_bytes.get()):
            problem = (
                f"unpacks to {entry.size:,} bytes; "
                f"raise limits.unpacked_bytes (now {limit:,}) if that is right"
            )
            entry = ArchiveEntry(name, problem=problem)
        return Member(os.path.join(self.file.location, name), self.file, self.signature, entry)

    def _expands(self, entry: ArchiveEntry) -> bool:
        """A compressed tar does not say how small each member was, but its own size tells some."""
        compressed = isinstance(self.file, CompressedTar)
        return entry.expands or (compressed and entry.size > 2 * self.signature.size)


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
        copied = name.lower().endswith(COMPRESSED_TAR_EXTENSIONS)  # so it is read in order
        if archive and entry and entry.expands and not copied:
            raise _compressed_inside(head, archive.file)
        file = archive.member(name, entry) if archive else PlainFile(head)
        archive, start = _archive(file, file.signature()), found.end()
    return Inside(archive, tidy(path[start:])) if archive else path


@lru_cache(64)
def _archive(file: Locator, signature: Signature) -> Archive:
    try:
        if _is_compressed(file):
            tar = CompressedTar(file, signature)
            return Archive(tar, signature, tar_index(copies_for(tar).headers(tar)))
        if isinstance(file, Member) and file.entry.expands:
            raise _compressed_inside(file.location, file.archive)
        with file.open() as stream:
            return Archive(file, signature, read_index(stream, file.location))
    except OSError as error:
        raise PackError(f"cannot read {file.location}: {error.strerror or error}") from None


def _compressed_inside(path: str, outer: Locator) -> PackError:
    return PackError(
        f"{path} is an archive that is compressed inside another, so it cannot be read "
        f"out of order; unpack the outer one with `unzip {quoted(outer.location)}`"
    )


def _is_compressed(file: Locator) -> bool:
    with file.open() as stream:
        return is_compressed(stream)


def list_ahead(paths: Iterable[str | os.PathLike[str]]) -> None:
    """Lists the compressed tars among these files, several at once, before they are entered."""
    tars = []
    for file in map(locate, paths):
        with suppress(OSError, Unreadable):  # entering it will say so
            if file.location.lower().endswith(ARCHIVE_EXTENSIONS) and _is_compressed(file):
                tars.append(CompressedTar(file, file.signature()))
    if tars:
        copies_for(tars[0]).list_all(tars)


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
