"""What a build remembers of a compressed tar, so that a rebuild need not inflate it."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import msgspec
import zstandard

from packer.files.archives import TarHeader
from packer.files.members import ArchiveEntry

# The most text that is kept of one tar
_TEXT_BYTES, _TEXT_BYTES_A_MEMBER = 16_000_000, 4_000


class Listing(msgspec.Struct):
    """A tar's headers, and those of its text files that the source has read, such as labels."""

    headers: list[TarHeader]
    texts: dict[int, bytes] = {}  # by offset
    text_bytes: int = 0

    @classmethod
    def load(cls, path: Path) -> "Listing | None":
        """None if the file is missing or damaged."""
        try:
            data = zstandard.ZstdDecompressor().decompressobj().decompress(path.read_bytes())
            return msgspec.msgpack.decode(data, type=cls)
        except (OSError, ValueError, zstandard.ZstdError):
            return None

    def save(self, path: Path) -> None:
        compressor = zstandard.ZstdCompressor(write_checksum=True)
        path.write_bytes(compressor.compress(msgspec.msgpack.encode(self)))

    def keep(self, entry: ArchiveEntry, open_member: Callable[[], BinaryIO]) -> bool:
        """Adds a member to `texts`, if it is text and there is room."""
        room = _TEXT_BYTES + _TEXT_BYTES_A_MEMBER * len(self.headers) - self.text_bytes
        if entry.size > room:
            return False
        with open_member() as stream:
            if b"\0" in (start := stream.read(1024)) or b"\0" in (rest := stream.read()):
                return False
        self.texts[entry.offset] = start + rest
        self.text_bytes += entry.size
        return True
