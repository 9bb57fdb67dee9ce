"""One image folder's place in the user's cache: its packs, their record, and who reads them.

CACHE/folders/KEY/record    which files were packed, and where each lies
CACHE/folders/KEY/STORAGE/  a pack for each storage
CACHE/folders/KEY/readers/  a lock that each open dataset holds, named after its version
CACHE/locks/KEY             held while the folder is opened, built or removed
"""

import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import filelock
import msgspec
import numpy as np
import xxhash

from packer import text
from packer.output.folder import Output
from packer.stamps import stamp_of
from reader.errors import PackError
from reader.format.codecs import CODECS
from reader.format.manifest import File

_RECORD = "record-1.msgpack"  # raise the number whenever it changes its layout or meaning
_SPARE_SHARE, _MOST_SPARE_BYTES = 0.05, 2 * 10**9  # of the disk, which a build leaves free


class NoRoom(PackError):
    """The cache's disk would be left nearly full."""


class Record(msgspec.Struct, frozen=True):
    root: bytes
    joined_names: bytes  # from the root, with a NUL between them
    signatures: bytes  # a uint64 for each file: a hash of its signature, or 0 if that may deceive
    contents: str  # a stamp of the names and the files' bytes
    packs: dict[str, str]  # each storage's pack id
    joined_places: bytes
    turned: list[int]  # the files with an EXIF orientation, which is not applied

    @property
    def names(self) -> list[str]:
        return os.fsdecode(self.joined_names).split("\0")

    @property
    def places(self) -> np.ndarray:
        """(files, 2): the number of each one's pack and its row there, or -1 if it is in none."""
        return np.frombuffer(self.joined_places, "<i8").reshape(-1, 2)

    @property
    def version(self) -> str:
        return stamp_of(self.packs)[:16]


class SparingOutput(Output):
    """Leaves room on the disk, even if something else fills it during the build."""

    def require(self, needed: int) -> None:
        disk = self.disk_usage()
        spare = min(_SPARE_SHARE * disk.total, _MOST_SPARE_BYTES)
        if needed and needed + spare > disk.free:
            raise NoRoom(
                f"the cache needs {text.size(needed + spare)}, of which {text.size(spare)} are to "
                f"stay free, but the disk of {self.path} has {text.size(disk.free)}; make room "
                "(packer cache --clean empties the cache), or name a folder on another disk with "
                "cache= or PACKER_CACHE"
            )

    def sync(self, files: Iterable[File]) -> None:
        super().sync(files)
        self.require(1)


class FolderCache:
    """Whatever changes it must hold `lock`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def of(cls, cache: Path, root: str) -> "FolderCache":
        return cls(cache / "folders" / xxhash.xxh3_64_hexdigest(os.fsencode(root)))

    @classmethod
    def all_in(cls, cache: Path) -> list["FolderCache"]:
        paths = sorted(cache.glob("folders/*"))
        return [cls(path) for path in paths if re.fullmatch("[0-9a-f]{16}", path.name)]

    @property
    def cache(self) -> Path:
        return self.path.parents[1]

    def lock(self) -> filelock.BaseFileLock:
        (self.cache / "locks").mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(self.cache / "locks" / self.path.name)

    def record(self) -> Record | None:
        with suppress(OSError, ValueError):
            return msgspec.msgpack.decode((self.path / _RECORD).read_bytes(), type=Record)
        return None

    def save(self, record: Record) -> None:
        """A torn record fails to decode, and the packs are then looked through again."""
        (self.path / _RECORD).write_bytes(msgspec.msgpack.encode(record))

    def output(self, storage: str) -> SparingOutput:
        return SparingOutput(self.path / storage)

    def is_whole(self, record: Record) -> bool:
        """Whether every file has its size. Their bytes are checked as they are read."""
        for storage, pack_id in record.packs.items():
            manifest = self.output(storage).previous()
            if not manifest or manifest.pack_id != pack_id:
                return False
            for file in manifest.files:
                path = self.path / storage / file.name
                if not path.is_file() or path.stat().st_size != file.bytes:
                    return False
        return True

    def reading(self, version: str) -> filelock.BaseFileLock:
        """Keeps that version from being removed, until the result or its process is gone."""
        name = self.path / "readers" / f"{version}.{uuid.uuid4().hex}"
        name.parent.mkdir(exist_ok=True)
        lock = filelock.FileLock(name, thread_local=False)
        lock.acquire()
        os.utime(self.path)
        return lock

    def versions_in_use(self) -> set[str]:
        used = set()
        for path in self.path.glob("readers/*"):
            try:
                filelock.FileLock(path).acquire(timeout=0).lock.release()
                path.unlink(missing_ok=True)
            except (filelock.Timeout, PermissionError):
                used.add(path.stem)
        return used

    def last_used(self) -> float:
        return self.path.stat().st_mtime

    def size(self) -> int:
        return sum(_file_sizes(self.path))

    def tidy(self, record: Record) -> None:
        """Remove the other versions, unless one of them is being read."""
        if self.versions_in_use() - {record.version}:
            return
        for storage in filter(CODECS.__contains__, os.listdir(self.path)):
            output = self.output(storage)
            if storage not in record.packs:
                shutil.rmtree(output.path, ignore_errors=True)
            elif (current := output.previous()) and current.pack_id == record.packs[storage]:
                for name in output.unneeded(current):
                    with suppress(PermissionError):  # Windows keeps a mapped file
                        (output.path / name).unlink()

    def remove(self) -> bool:
        """Takes the lock itself, and returns False if the folder is being built or read."""
        with suppress(filelock.Timeout), self.lock().acquire(timeout=0):
            if not self.versions_in_use():
                shutil.rmtree(self.path, ignore_errors=True)
        return not self.path.exists()


def _file_sizes(folder: Path) -> Iterator[int]:
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # a build's draft
                yield os.lstat(os.path.join(parent, name)).st_size
