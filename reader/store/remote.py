"""A pack in object storage, read through a cache that all processes of a machine share."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import filelock
import pyarrow as pa

from reader.errors import IN_USE, PackError, missing_extra
from reader.format.manifest import FILE_NAME, MANIFEST, File
from reader.sizes import parse_size
from reader.store.folder import Folder, map_file

T = TypeVar("T")
_TRIES, _FIRST_PAUSE = 6, 0.2
_RANGE_BYTES = 32 << 20
_DEFAULT_CACHE_SIZE = "100GB"


class Remote(Folder):
    def __init__(
        self, url: str, cache: str | os.PathLike[str] | None, cache_size: int | str | None,
        storage_options: Mapping[str, Any] | None,
    ) -> None:  # fmt: skip
        self.location, self._options = url.rstrip("/"), dict(storage_options or {})
        self.cache = Path(cache or "~/.cache/dataset-packer").expanduser().resolve()
        self.cache_size = parse_size(cache_size or _DEFAULT_CACHE_SIZE) or 0
        # An evicted file keeps its place on the disk for as long as it is mapped.
        self.max_mapped_bytes = self.cache_size // 2

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self.location, str(self.cache), self.cache_size, self._options

    def where(self, name: str) -> str:
        return f"{self.location}/{name}"

    def call(self, name: str, action: Callable[[Any, str], T]) -> T:
        """`action(filesystem, path)`, tried again after a pause if the connection fails."""
        try:
            import fsspec

            # Not kept: a filesystem does not survive a fork, and fsspec caches one per process.
            filesystem, path = fsspec.core.url_to_fs(self.where(name), **self._options)
        except ImportError as error:
            if self.location.startswith("s3") or error.name == "fsspec":
                raise missing_extra("a pack at a URL", "s3") from None
            raise PackError(f"{self.location}: {error}") from None
        except ValueError as error:
            raise PackError(f"{self.location}: {error}") from None
        attempt = 0
        while True:
            try:
                return action(filesystem, path)
            except (FileNotFoundError, PackError):
                raise
            except Exception as error:  # each protocol has its own kinds
                attempt += 1
                denied = isinstance(error, PermissionError) or "Credentials" in type(error).__name__
                if denied or attempt == _TRIES:
                    advice = "check the credentials" if denied else f"tried {attempt} times"
                    raise PackError(
                        f"cannot reach {self.where(name)} ({error}); {advice}"
                    ) from None
                time.sleep(_FIRST_PAUSE * 2 ** (attempt - 1))

    def read(self, name: str, **span: int) -> bytes:
        return self.call(name, lambda filesystem, path: filesystem.cat_file(path, **span))

    def chunks(self, file: File) -> Iterator[bytes]:
        for start in range(0, file.bytes, _RANGE_BYTES):
            last = start + _RANGE_BYTES >= file.bytes
            end = file.bytes + 1 if last else start + _RANGE_BYTES  # one more shows any excess
            yield self.read(file.name, start=start, end=end)

    def map(self, file: File, verify: bool) -> pa.Buffer:
        for _ in range(2):
            path = self.fetch(file)
            with suppress(PackError):  # evicted just now, or damaged in the cache
                return map_file(str(path), file, verify)
            try:  # only now, since the error kept the file mapped
                path.unlink(missing_ok=True)
            except PermissionError:
                raise PackError(f"{path} is damaged and cannot be removed; {IN_USE}") from None
        return map_file(str(self.fetch(file)), file, verify)

    def fetch(self, file: File) -> Path:
        """The file in the cache. It gets its name only once it is whole and checked."""
        path = self.cache / file.name
        if _touch(path):
            return path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(self.cache / "locks" / file.stamp[:3]):
                if not _touch(path):
                    part = path.with_name(f"{path.name}.part")
                    try:
                        with self._reserved(part, file.bytes) as target:
                            self.copy(file, target)
                            target.flush()
                            os.fsync(target.fileno())
                        os.replace(part, path)
                    finally:
                        part.unlink(missing_ok=True)
        except OSError as error:
            raise PackError(f"cannot write to the cache {self.cache}: {error}") from None
        return path

    def _reserved(self, part: Path, size: int) -> BinaryIO:
        """Evict the files that were used longest ago, and open `part` at its full size."""
        if (self.cache / MANIFEST).exists():
            raise PackError(f"the cache {self.cache} is a pack; give it a folder of its own")
        if size > self.cache_size:
            raise PackError(f"a shard of {size:,} bytes does not fit the cache; raise cache_size")
        while True:
            with filelock.FileLock(self.cache / "locks" / "space"):
                held = sorted(self._held())
                excess = (
                    size + sum(bytes_ for _, bytes_, path in held if path != part) - self.cache_size
                )
                for _, bytes_, path in held:
                    if excess > 0 and path != part and self._evicted(path):
                        excess -= bytes_
                if excess <= 0 or not any(p.suffix == ".part" and p != part for _, _, p in held):
                    target = part.open("wb")
                    target.truncate(size)
                    return target
            time.sleep(0.05)  # other downloads fill the cache

    def _held(self) -> Iterator[tuple[float, int, Path]]:
        for path in (self.cache / "shards").iterdir():
            if re.match(FILE_NAME, f"shards/{path.name.removesuffix('.part')}"):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    yield status.st_mtime, status.st_size, path

    def _evicted(self, path: Path) -> bool:
        """A partial file goes only if no one holds its lock. Windows keeps a mapped file."""
        lock = filelock.FileLock(self.cache / "locks" / path.name[:3], timeout=0)
        with suppress(OSError, RuntimeError), lock if path.suffix == ".part" else nullcontext():
            path.unlink()
            return True
        return False


def _touch(path: Path) -> bool:
    try:
        os.utime(path)
    except OSError:
        return path.exists()  # another user's
    return True
