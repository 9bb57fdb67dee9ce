"""Reads each source file's header and content hash, and remembers them until the file changes."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import xxhash

from packer import formats
from packer.errors import NotAPicture, Unreadable
from packer.files.locators import Locator, Signature
from packer.formats.interface import Header
from packer.runners.heartbeat import Heartbeat
from packer.runners.progress import MeteredRunner
from reader.errors import MissingExtra, PackError

_CACHE = "headers-2.msgpack"  # raise the number whenever a file would give another header
_SETTLED_NS = 2 * 10**9  # a file this new can change again within one tick of a coarse clock
_CHUNK_FILES, _CHUNK_BYTES = 256, 64 << 20
_SNIFF_BYTES = 1 << 16


class ProbeFailure(msgspec.Struct, frozen=True):
    reason: str
    picture: bool = True  # False if the content is in no known format
    known_stray: bool = False

    @classmethod
    def of(cls, error: Unreadable) -> "ProbeFailure":
        if isinstance(error, NotAPicture):
            return cls(str(error), picture=False, known_stray=error.known)
        return cls(str(error))


class _Remembered(msgspec.Struct, frozen=True, gc=False, array_like=True):
    signature: Signature
    header: Header


_Cache = dict[bytes, _Remembered]  # by location


class Prober:
    """`packed_before` says that an earlier build has left shards in the output folder."""

    def __init__(
        self, runner: MeteredRunner, cache_folder: Path, max_pixels: int, packed_before: bool
    ) -> None:
        self._runner, self._max_pixels, self._packed_before = runner, max_pixels, packed_before
        self._path = cache_folder / _CACHE
        self._known: _Cache = {}
        self._used: _Cache = {}
        with suppress(OSError, ValueError):
            self._known = msgspec.msgpack.decode(self._path.read_bytes(), type=_Cache)

    def __call__(self, files: Sequence[Locator]) -> list[Header | ProbeFailure]:
        found: dict[Locator, Header | ProbeFailure] = {}
        signatures: dict[Locator, Signature] = {}
        chunks: list[list[Locator]] = []
        weight, now = 0, time.time_ns()
        for file in dict.fromkeys(files):
            try:
                signature = signatures[file] = file.signature()
            except Unreadable as error:
                found[file] = ProbeFailure.of(error)
                continue
            known = self._known.get(os.fsencode(file.location))
            if known and known.signature == signature:
                found[file] = known.header
                continue
            if not chunks or len(chunks[-1]) == _CHUNK_FILES or weight > _CHUNK_BYTES:
                chunks.append([])
                weight = 0
            chunks[-1].append(file)
            weight += signature.size
        probe = partial(_probe_files, self._max_pixels, self._packed_before)
        results = self._runner.map("scanning", probe, chunks, [len(c) for c in chunks])
        for chunk, headers in zip(chunks, results, strict=True):
            found.update(zip(chunk, headers, strict=True))
        for file, signature in signatures.items():
            header = found[file]
            if isinstance(header, Header) and _shows_changes(signature, now):
                self._used[os.fsencode(file.location)] = _Remembered(signature, header)
        return [self._within_limit(found[file]) for file in files]

    def _within_limit(self, header: Header | ProbeFailure) -> Header | ProbeFailure:
        """The limit may have been lowered since a header was remembered."""
        try:
            if isinstance(header, Header):
                formats.check_size(header, self._max_pixels)
        except Unreadable as error:
            return ProbeFailure(str(error))
        return header

    def save(self) -> None:
        """A torn cache fails to decode, and is then ignored."""
        if self._used != self._known:
            self._path.write_bytes(msgspec.msgpack.encode(self._used))


def _shows_changes(signature: Signature, now_ns: int) -> bool:
    """Whether any later change to the file is sure to give it another signature."""
    if signature.changed_ns is None:
        return False
    return now_ns - max(signature.modified_ns, signature.changed_ns) > _SETTLED_NS


def _probe_files(
    max_pixels: int, packed_before: bool, files: list[Locator], heartbeat: Heartbeat
) -> list[Header | ProbeFailure]:
    found: list[Header | ProbeFailure] = []
    for done, file in enumerate(files):
        try:
            heartbeat.at(done, file.location)
            with file.open() as stream:
                start = stream.read(_SNIFF_BYTES)
                formats.identify(start)  # before reading what may be a huge archive
                data = start + stream.read()
            header = formats.probe(data, max_pixels, packed_before)
            found.append(msgspec.structs.replace(header, hash=xxhash.xxh3_128_hexdigest(data)))
        except Unreadable as error:
            found.append(ProbeFailure.of(error))
        except MissingExtra as error:
            raise PackError(f"{file.location}: {error}") from None
        except OSError as error:
            found.append(ProbeFailure(str(error.strerror).lower()))
    return found
