"""Where a source's file lives. All that reads such a file does so through its locator."""

import os
import stat
import sys
from typing import BinaryIO, Protocol

import pyarrow as pa
from msgspec import Struct

from packer.errors import NotAPicture, Unreadable

# On Windows `st_ctime` is the time of creation, which overwriting a file leaves as it was.
_KNOWS_CHANGE_TIME = sys.platform != "win32"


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
        """The file's bytes from the start. Raises `OSError`."""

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


def locate(path: str | os.PathLike[str], *below: str) -> Locator:
    """The locator for a path, or for a name below it."""
    return PlainFile(os.path.join(path, *below))


def read_bytes(file: Locator) -> bytes:
    with file.open() as stream:
        return stream.read()
