"""Writes the plain copy of one compressed tar, and lists it on the way."""

import io
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

from packer import text
from packer.files.compression import inflated
from packer.files.scratch import Scratch
from reader.errors import PackError

_MOST_TIMES = 100  # its own size, for an archive that is past limits.unpacked_bytes
_LONGEST_HEADER = 1 << 26  # a pax header, or a long name


class GrowingCopy(io.BufferedReader):
    """Inflates as far as it is read. So a header that announces too much is refused at once."""

    def __init__(self, path: Path, grow_to: Callable[[int], None]) -> None:
        super().__init__(io.FileIO(path))
        self._grow_to = grow_to

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= _LONGEST_HEADER:
            raise ValueError("no header is so long")
        self._grow_to(self.tell() + size)
        return super().read(size)


class Inflation:
    """`tick` is told how much of `source` has been read. It may raise, to give up."""

    def __init__(
        self, source: BinaryIO, location: str, scratch: Scratch, unpacked_bytes: int,
        tick: Callable[[int], None],
    ) -> None:  # fmt: skip
        self._source, self._location, self._scratch, self._tick = source, location, scratch, tick
        self._size, self._unpacked_bytes = source.seek(0, os.SEEK_END), unpacked_bytes
        source.seek(0)

    @contextmanager
    def to(self, path: Path) -> Iterator[GrowingCopy]:
        """The copy is completed when the block ends, and only then gets its name."""
        part = path.with_name(uuid.uuid4().hex)
        try:
            with (
                open(part, "xb") as copy,
                closing(inflated(self._source, self._location)) as chunks,
            ):
                written = 0

                def grow_to(size: int) -> None:
                    nonlocal written
                    self._check_size(size)
                    while written < size and (chunk := next(chunks, None)) is not None:
                        written += self._write(copy, chunk)

                with GrowingCopy(part, grow_to) as stream:
                    yield stream
                for chunk in chunks:
                    written += self._write(copy, chunk)
                    self._check_size(written)
            os.replace(part, path)
        finally:
            part.unlink(missing_ok=True)

    def _check_size(self, size: int) -> None:
        if size > max(self._unpacked_bytes, _MOST_TIMES * self._size):
            raise PackError(
                f"{self._location} unpacks to at least {size:,} bytes, over {_MOST_TIMES} times "
                f"its size; raise limits.unpacked_bytes (now {self._unpacked_bytes:,}) if that "
                "is right"
            )

    def _write(self, copy: BinaryIO, chunk: bytes) -> int:
        done = self._source.tell()
        self._tick(done)
        if len(chunk) > self._scratch.room():
            expected = (copy.tell() + len(chunk)) * self._size // max(done, 1)
            raise no_room(self._location, f"about {text.size(expected)}", self._scratch)
        copy.write(chunk)
        copy.flush()
        return len(chunk)


def no_room(what: str, needed: str, scratch: Scratch) -> PackError:
    disk = "is held in memory" if scratch.in_memory else "is too full"
    return PackError(
        f"unpacking {what} needs {needed} until the command ends, but the disk of "
        f"{scratch.path.parent} {disk}; make room, choose an output on another disk, or unpack "
        "it yourself with `tar -xf`"
    )
