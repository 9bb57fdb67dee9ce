"""Reads each source file's header and content hash, and remembers them until the file changes."""

import os
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import xxhash

from packer import formats
from packer.errors import NotAPicture, Unreadable
from packer.formats.base import Header
from packer.runners.progress import Work
from packer.runners.watch import Watch
from packer.stamps import PIPELINE
from reader.errors import MissingExtra, PackError

Signature = tuple[int, int, int, int]
_Cache = dict[bytes, tuple[Signature, Header]]
_SETTLED_NS = 2 * 10**9  # a file this new can change again within one tick of a coarse clock
_CHUNK_FILES, _CHUNK_BYTES = 256, 64 << 20
_SNIFF_BYTES = 1 << 16


class Failure(msgspec.Struct, frozen=True):
    reason: str
    picture: bool = True  # False if the content is in no known format
    known_stray: bool = False


class Prober:
    def __init__(self, work: Work, cache_folder: Path, max_pixels: int) -> None:
        self._work, self._max_pixels = work, max_pixels
        self._path = cache_folder / f"headers-{PIPELINE}.msgpack"
        self._known: _Cache = {}
        self._used: _Cache = {}
        with suppress(OSError, ValueError):
            self._known = msgspec.msgpack.decode(self._path.read_bytes(), type=_Cache)

    def __call__(self, paths: Sequence[str]) -> list[Header | Failure]:
        found: dict[str, Header | Failure] = {}
        signatures: dict[str, Signature] = {}
        chunks: list[list[str]] = []
        weight, now = 0, time.time_ns()
        for path in dict.fromkeys(paths):
            signature = _signature(path)
            if isinstance(signature, Failure):
                found[path] = signature
                continue
            signatures[path] = signature
            known = self._known.get(os.fsencode(path))
            if known and known[0] == signature:
                found[path] = known[1]
                continue
            if not chunks or len(chunks[-1]) == _CHUNK_FILES or weight > _CHUNK_BYTES:
                chunks.append([])
                weight = 0
            chunks[-1].append(path)
            weight += signature[0]
        tasks = [(chunk, self._max_pixels) for chunk in chunks]
        results = self._work.map("scanning", probe_files, tasks, [len(c) for c in chunks])
        for chunk, headers in zip(chunks, results, strict=True):
            found.update(zip(chunk, headers, strict=True))
        for path, signature in signatures.items():
            header = found[path]
            if isinstance(header, Header) and now - max(signature[1:3]) > _SETTLED_NS:
                self._used[os.fsencode(path)] = signature, header
        return [self._within_limit(found[path]) for path in paths]

    def _within_limit(self, header: Header | Failure) -> Header | Failure:
        """The limit may have been lowered since a header was remembered."""
        try:
            if isinstance(header, Header):
                formats.check_size(header, self._max_pixels)
        except Unreadable as error:
            return Failure(str(error))
        return header

    def save(self) -> None:
        """A torn cache fails to decode, and is then ignored."""
        if self._used != self._known:
            self._path.write_bytes(msgspec.msgpack.encode(self._used))


def _signature(path: str) -> Signature | Failure:
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        broken = "it is a broken link" if os.path.islink(path) else None
        return Failure(broken or str(getattr(error, "strerror", error)).lower(), picture=not broken)
    if not stat.S_ISREG(status.st_mode):
        return Failure("it is not a regular file", picture=False)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino % 2**63


def probe_files(task: tuple[list[str], int], watch: Watch) -> list[Header | Failure]:
    paths, max_pixels = task
    found: list[Header | Failure] = []
    for done, path in enumerate(paths):
        try:
            watch.at(done, path)
            with open(path, "rb") as file:
                start = file.read(_SNIFF_BYTES)
                formats.identify(start)  # before reading what may be a huge archive
                data = start + file.read()
            header = formats.probe(data, max_pixels)
            found.append(msgspec.structs.replace(header, hash=xxhash.xxh3_128_hexdigest(data)))
        except NotAPicture as error:
            found.append(Failure(str(error), False, error.known))
        except Unreadable as error:
            found.append(Failure(str(error)))
        except MissingExtra as error:
            raise PackError(f"{path}: {error}") from None
        except OSError as error:
            found.append(Failure(str(error.strerror).lower()))
    return found
