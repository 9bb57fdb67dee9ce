"""Reads one member of an archive, from no more than its entry in the index."""

import bz2
import io
import lzma
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from msgspec import Struct

ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ZIP_HEADER = struct.Struct("<4s22xHH")  # its mark, and the lengths of the two fields that follow
_CHUNK = 1 << 18


class ArchiveEntry(Struct, frozen=True, gc=False):
    name: str
    offset: int = 0  # of its data in a tar, of its own header in a zip
    size: int = 0
    stored_size: int = 0
    crc: int | None = None  # only a zip has them
    method: int = zipfile.ZIP_STORED
    pieces: tuple[tuple[int, int], ...] | None = None  # if sparse: each one's place and length
    problem: str = ""  # why it cannot be read
    broken_link: bool = False

    @property
    def expands(self) -> bool:
        return self.method != zipfile.ZIP_STORED or self.pieces is not None


class MemberStream(io.RawIOBase):
    """Gives at most the declared size, and checks the CRC when all has been read in order.

    It closes `archive`. To go back in a compressed member is to unpack it again from its start.
    """

    def __init__(
        self, archive: BinaryIO, entry: ArchiveEntry, damaged: Callable[[str], Exception]
    ) -> None:
        self._archive, self._entry, self._damaged = archive, entry, damaged
        self._position = self._checked = self._crc = 0
        self._chunks: Iterator[bytes] | None = None
        self._chunk, self._chunk_at = b"", 0
        self.start = entry.offset  # of its data
        if entry.crc is not None:
            archive.seek(entry.offset)
            header = archive.read(_ZIP_HEADER.size).ljust(_ZIP_HEADER.size)
            mark, *lengths = _ZIP_HEADER.unpack(header)
            if mark != b"PK\3\4":
                self.close()
                raise self._damaged("its header is missing")
            self.start += _ZIP_HEADER.size + sum(lengths)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._entry.size)[whence]
        if position < 0:
            raise OSError("cannot seek before the start of a file")
        self._position = position
        return position

    def close(self) -> None:
        self._archive.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._next(1 << 26), b""))

    def _next(self, most: int) -> bytes:
        entry = self._entry
        most = min(most, entry.size - self._position)
        if most <= 0:
            return b""
        if entry.expands:
            data = self._unpacked(most)
        else:
            self._archive.seek(self.start + self._position)
            data = self._archive.read(most)
        if not data:
            raise self._damaged("it ends early")
        end = self._position + len(data)
        if entry.crc is not None and self._position <= self._checked < end:
            crc = zlib.crc32(memoryview(data)[self._checked - self._position :], self._crc)
            if end == entry.size and crc != entry.crc:
                raise self._damaged("its CRC or its size is not what the archive says")
            self._crc, self._checked = crc, end
        self._position = end
        return data

    def _unpacked(self, most: int) -> bytes:
        if self._chunks is None or self._position < self._chunk_at:
            self._archive.seek(self.start)
            unpack = _decompressed if self._entry.pieces is None else _with_holes
            self._chunks, self._chunk, self._chunk_at = unpack(self._archive, self._entry), b"", 0
        while (skip := self._position - self._chunk_at) >= len(self._chunk):
            try:
                chunk = next(self._chunks, None)
            except (zlib.error, lzma.LZMAError, OSError) as error:
                if getattr(error, "errno", None):  # the disk's; bz2's OSError has no number
                    raise
                raise self._damaged(str(error)) from None
            if chunk is None:
                return b""
            self._chunk, self._chunk_at = chunk, self._chunk_at + len(self._chunk)
        return self._chunk[skip : skip + most]


def _blocks(archive: BinaryIO, size: int) -> Iterator[bytes]:
    while size > 0 and (block := archive.read(min(size, _CHUNK))):
        size -= len(block)
        yield block


def _decompressed(archive: BinaryIO, entry: ArchiveEntry) -> Iterator[bytes]:
    """In small chunks. zipfile's own reader puts no bound on what bzip2 or LZMA give at once."""
    blocks = _blocks(archive, entry.stored_size)
    if entry.method == zipfile.ZIP_DEFLATED:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        for block in blocks:
            while not inflater.eof and (chunk := inflater.decompress(block, _CHUNK)):
                block = inflater.unconsumed_tail
                yield chunk
        return
    is_lzma = entry.method == zipfile.ZIP_LZMA
    decoder = lzma.LZMADecompressor(lzma.FORMAT_ALONE) if is_lzma else bz2.BZ2Decompressor()
    for number, block in enumerate(blocks):
        if is_lzma and number == 0:  # as a .lzma file starts: five properties, and an unknown size
            block = block[4:9] + b"\xff" * 8 + block[9:]
        while not decoder.eof and (block or not decoder.needs_input):
            yield decoder.decompress(block, _CHUNK)
            block = b""


def _with_holes(archive: BinaryIO, entry: ArchiveEntry) -> Iterator[bytes]:
    position = 0
    for start, length in [*(entry.pieces or ()), (entry.size, 0)]:
        for at in range(position, start, _CHUNK):
            yield bytes(min(_CHUNK, start - at))
        yield from _blocks(archive, length)
        position = start + length
