"""Reads each source file's header and content hash, and remembers them until the file changes."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec
import xxhash

from packer import formats
from packer.errors import NotAPicture, Unreadable
from packer.files.locators import Locator, Signature
from packer.formats import detached, segments
from packer.formats.interface import Header
from packer.runners.heartbeat import Heartbeat
from packer.runners.progress import MeteredRunner
from packer.sources.source import hash_of_stream
from reader.errors import MissingExtra, PackError

_CACHE = "headers-5.msgpack"  # raise the number whenever a file would give another header
_SETTLED_NS = 2 * 10**9  # a file this new can change again within one tick of a coarse clock
_CHUNK_FILES, _CHUNK_BYTES = 256, 64 << 20
_SNIFF_BYTES = 1 << 16
_ONCE_STRAYS = ("nrrd", "metaimage")  # a folder that has some must build without their extra


class ProbeFailure(msgspec.Struct, frozen=True):
    reason: str
    picture: bool = True  # False if the content is in no known format
    known_stray: bool = False
    lacks_extra: bool = False
    data_file: bool = False  # it holds the voxels of a header that was probed, so it is no stray

    @classmethod
    def of(cls, error: Unreadable | MissingExtra | OSError) -> "ProbeFailure":
        if isinstance(error, OSError):
            return cls(str(error.strerror).lower())
        if isinstance(error, MissingExtra):
            return cls(str(error), picture=False, lacks_extra=True)
        if isinstance(error, NotAPicture):
            return cls(str(error), picture=False, known_stray=error.known)
        return cls(str(error))


class _Remembered(msgspec.Struct, frozen=True, gc=False, array_like=True):
    signatures: tuple[Signature, ...]  # the file's, and its data file's
    header: Header | None
    version: int = 1  # of the decoder
    stray: str = ""  # why it is no picture. To look again may mean to inflate a whole tar


Probe = Callable[[BinaryIO], Header]
ProbeFiles = Callable[[Sequence[Locator]], list[Header | ProbeFailure]]
_Cache = dict[bytes, _Remembered]  # by location
_Files = tuple[Locator, Locator | None]  # a file, and its data file


class Prober:
    """`packed_before` says that an earlier build has left shards in the output folder.

    `only` probes every file, in place of the format that its content shows. It reads what it needs.
    """

    def __init__(
        self, runner: MeteredRunner, cache_folder: Path, max_pixels: int, packed_before: bool,
        only: Probe | None = None,
    ) -> None:  # fmt: skip
        self._only = only
        self._runner, self._max_pixels, self._packed_before = runner, max_pixels, packed_before
        self._path = cache_folder / (f"{only.__name__}-{_CACHE}" if only else _CACHE)
        self._known: _Cache = {}
        self._used: _Cache = {}
        self._data_files: set[str] = set()
        with suppress(OSError, ValueError):
            self._known = msgspec.msgpack.decode(self._path.read_bytes(), type=_Cache)

    def __call__(self, files: Sequence[Locator]) -> list[Header | ProbeFailure]:
        found: dict[Locator, Header | ProbeFailure] = {}
        signatures: dict[Locator, tuple[Signature, ...]] = {}
        whole: list[_Files] = []
        chunks: list[list[_Files]] = []
        weight, now = 0, time.time_ns()
        for file in dict.fromkeys(files):
            try:
                signatures[file] = (file.signature(),)
                if voxels := detached.data_file(file):
                    signatures[file] += (voxels.signature(),)
                    self._data_files.add(voxels.location)
                whole.append((file, voxels))
            except (Unreadable, MissingExtra, OSError) as error:
                found[file] = ProbeFailure.of(error)
        for file, voxels in whole:
            if not voxels and file.location in self._data_files:
                reason = "it holds only voxels; name its .mhd or .nhdr header instead"
                found[file] = ProbeFailure(reason, picture=False, data_file=True)
                continue
            known = self._known.get(os.fsencode(file.location))
            same_decoder = known and (not known.header or known.version == known.header.version)
            if known and same_decoder and known.signatures == signatures[file]:
                found[file] = known.header or ProbeFailure(known.stray, picture=False)
                continue
            if not chunks or len(chunks[-1]) == _CHUNK_FILES or weight > _CHUNK_BYTES:
                chunks.append([])
                weight = 0
            chunks[-1].append((file, voxels))
            weight += sum(signature.size for signature in signatures[file])
        probe = partial(_probe_files, self._max_pixels, self._packed_before, self._only)
        results = self._runner.map("scanning", probe, chunks, [len(c) for c in chunks])
        for chunk, headers in zip(chunks, results, strict=True):
            found.update(zip((file for file, _ in chunk), headers, strict=True))
        for file, current in signatures.items():
            header, key = found[file], os.fsencode(file.location)
            if not all(shows_changes(each, now) for each in current):
                continue
            if isinstance(header, Header):
                self._used[key] = _Remembered(current, header, header.version)
            elif header == ProbeFailure(header.reason, picture=False):
                self._used[key] = _Remembered(current, None, stray=header.reason)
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


def remembering(probe: ProbeFiles) -> ProbeFiles:
    """Reads each file once, however often it is asked about."""
    known: dict[Locator, Header | ProbeFailure] = {}

    def remembered(files: Sequence[Locator]) -> list[Header | ProbeFailure]:
        new = [file for file in files if file not in known]
        known.update(zip(new, probe(new) if new else (), strict=True))
        return [known[file] for file in files]

    return remembered


def shows_changes(signature: Signature, now_ns: int) -> bool:
    """Whether any later change to the file is sure to give it another signature."""
    if signature.changed_ns is None:
        return False
    return now_ns - max(signature.modified_ns, signature.changed_ns) > _SETTLED_NS


def _probe_files(
    max_pixels: int,
    packed_before: bool,
    only: Probe | None,
    files: list[_Files],
    heartbeat: Heartbeat,
) -> list[Header | ProbeFailure]:
    found: list[Header | ProbeFailure] = []
    for done, (file, voxels) in enumerate(files):
        format = ""
        try:
            heartbeat.at(done, file.location)
            with file.open() as stream:
                if only:
                    header, hash = only(stream), hash_of_stream(stream)
                else:
                    start = stream.read(_SNIFF_BYTES)
                    format = formats.identify(start)  # before reading what may be a huge archive
                    if segments.is_marked(start):  # which can be too large to hold twice
                        data = detached.read_whole(file)
                    else:
                        data = detached.joined(file, voxels) if voxels else start + stream.read()
                    header = formats.probe(data, max_pixels, packed_before)
                    hash = xxhash.xxh3_128_hexdigest(data)
            found.append(msgspec.structs.replace(header, hash=hash))
        except (Unreadable, MissingExtra, OSError) as error:
            if isinstance(error, MissingExtra) and format not in _ONCE_STRAYS:
                raise PackError(f"{file.location}: {error}") from None
            found.append(ProbeFailure.of(error))
    return found
