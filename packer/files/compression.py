"""Inflates a whole gzip, bzip2, xz or zstd file, in small chunks."""

import bz2
import lzma
import re
import zlib
from collections.abc import Generator, Iterator
from typing import BinaryIO

import pyarrow as pa

from packer.errors import DamagedArchive
from reader.errors import PackError

_MARKS = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9]1AY",
    "xz": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}
_BLOCK, _CHUNK = 1 << 18, 1 << 20  # before and after inflating


class _Gzip:
    """zlib's decoder, made to behave like those of bz2 and lzma."""

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(16 + zlib.MAX_WBITS)
        self.needs_input, self.eof, self.unused_data = True, False, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        chunk = self._zlib.decompress(data or self._zlib.unconsumed_tail, max_length)
        self.needs_input = len(chunk) < max_length
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        return chunk


_DECODERS: dict[str, type[_Gzip | bz2.BZ2Decompressor | lzma.LZMADecompressor]] = {
    "gzip": _Gzip,
    "bzip2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
}


def compressor_of(start: bytes) -> str | None:
    """The program that wrote a file which starts so."""
    return next((name for name, mark in _MARKS.items() if re.match(mark, start)), None)


def inflated(stream: BinaryIO, path: str) -> Generator[bytes, None, None]:
    """Some chunks may be empty. Checksums come last, so only the end shows that all is right."""
    program = compressor_of(stream.read(16)) or "gzip"
    stream.seek(0)
    try:
        yield from _frames(stream) if program == "zstd" else _streams(stream, program)
    except (zlib.error, lzma.LZMAError, EOFError, OSError) as error:
        if getattr(error, "errno", None):  # the disk's; a decoder's OSError has no number
            raise
        if "too much memory" in str(error):
            raise PackError(
                f"{path} was compressed with a window of over 128 MB; make a plain tar of it "
                "with `zstd -d --long=31`, and name that"
            ) from None
        raise DamagedArchive(path, f"is cut short or damaged ({program}: {error})") from None


def _streams(stream: BinaryIO, program: str) -> Iterator[bytes]:
    """bgzip, pbzip2 and cat write many streams in a row, and zeros may follow each.

    The standard library's readers hold up other threads, or take a damaged stream for the end.
    """
    block = b""
    while block or (block := stream.read(_BLOCK)):
        if not (block := block.lstrip(b"\0")):
            continue
        decoder = _DECODERS[program]()
        while not decoder.eof:
            if decoder.needs_input and not (block := block or stream.read(_BLOCK)):
                raise EOFError("it ends early")
            yield decoder.decompress(block, _CHUNK)
            block = b""
        block = decoder.unused_data


def _frames(stream: BinaryIO) -> Iterator[bytes]:
    """The zstandard package either has no bound on a chunk, or takes a cut file for a whole one."""
    with pa.CompressedInputStream(stream, "zstd") as frames:
        while chunk := frames.read(_CHUNK):
            yield chunk
