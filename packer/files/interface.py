"""What every kind of locator offers."""

from typing import BinaryIO, Protocol

from msgspec import Struct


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
