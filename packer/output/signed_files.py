"""Single files, such as a report. A command replaces only what it wrote itself, and unchanged.

A file says so in a signature near its start, in its format's place for a comment: the command,
then a checksum of what follows. So a prediction that was corrected in an editor is no longer ours.
"""

import gzip
import os
import re
import uuid
import zlib
from pathlib import Path
from typing import Literal

import xxhash

from packer.errors import Occupied
from reader.errors import PackError

Command = Literal["preview", "duplicates", "report", "save_volume"]
_HEAD_BYTES, _DIGITS = 1024, 16
_CRC_BYTES = 4  # in a PNG they follow the signature and depend on it, so no checksum covers them
# How the reports of 0.1 and 0.2 start, which have no signature.
_UNSIGNED_REPORT = re.compile(
    rb"<!doctype html>\s+<html lang=.en.>\s+<meta charset[^>]+>\s+<meta name=.viewport[^>]+>\s+"
    rb"<meta http-equiv=.Content-Security-Policy. content=.default-src 'none'; img-src data:; "
    rb"style-src 'unsafe-inline'; script-src 'unsafe-inline'.>\s+<title>"
)


class SignedFile:
    """Raises `Occupied` as soon as it is made, so that no work is done in vain."""

    def __init__(self, path: str | os.PathLike[str], command: Command, overwrite: bool) -> None:
        self.path, self._command, self._overwrite = Path(path), command, overwrite
        self._opening = f"packer {command} ".encode()
        self._zipped = self.path.suffix.lower() == ".gz"
        self._check()

    @property
    def blank_signature(self) -> str:
        """What the data must hold in its first kilobyte. `write` fills in the checksum."""
        return self._opening.decode() + "0" * _DIGITS

    def write(self, data: bytes) -> int:
        """Returns the file's size. A path that ends in .gz is compressed."""
        data = self._signed(data)
        data = gzip.compress(data, 1, mtime=0) if self._zipped else data
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._check()
            if self.path.exists() and not self.path.stat().st_size:  # it may be open, or a pipe
                return self.path.write_bytes(data)
            target = self.path.resolve()
            draft = target.with_name(f".{uuid.uuid4().hex}")
            try:
                draft.write_bytes(data)
                os.replace(draft, target)
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            raise PackError(f"cannot write {self.path}: {error.strerror or error}") from None
        return len(data)

    def _signed(self, data: bytes) -> bytes:
        start = data.index(self._opening, 0, _HEAD_BYTES) + len(self._opening)
        end = start + _DIGITS
        rest = memoryview(data)[end + _CRC_BYTES :]
        head = data[:start] + xxhash.xxh3_64_hexdigest(rest).encode()
        crc = data[end : end + _CRC_BYTES]
        if data.startswith(b"\x89PNG"):
            crc = zlib.crc32(head[head.rfind(b"tEXt") :]).to_bytes(_CRC_BYTES, "big")
        return b"".join([head, crc, rest])

    def _check(self) -> None:
        if self.path.is_dir():
            raise PackError(f"{self.path} is a folder; name a file as the output")
        filled = self.path.is_file() and self.path.stat().st_size
        if filled and not (self._overwrite or self._is_ours()):
            raise Occupied(
                self.path, f"is not a file that packer {self._command} wrote, or was changed since"
            )

    def _is_ours(self) -> bool:
        try:
            with (gzip.open if self._zipped else open)(self.path, "rb") as file:
                head = file.read(_HEAD_BYTES)
                if self._opening not in head:
                    return self._command == "report" and bool(_UNSIGNED_REPORT.match(head))
                data = head + file.read()
        except (OSError, EOFError, zlib.error):
            return False
        return self._signed(data) == data
