"""A pack in object storage, read through a cache that all processes of a machine share."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import filelock
import msgspec
import pyarrow as pa

from reader.errors import IN_USE, REPAIR, PackError, missing_extra
from reader.format.manifest import FILE_NAME, MANIFEST, File
from reader.sizes import parse_size
from reader.store.cache_folder import cache_folder
from reader.store.folder import Folder, map_file
from reader.threads import cancellable, stop_if_cancelled

T = TypeVar("T")
_TRIES, _FIRST_PAUSE = 6, 0.2
_RANGE_BYTES = 32 << 20
_DEFAULT_CACHE_SIZE = "100GB"


class Remote(Folder):
    def __init__(
        self, url: str, cache: str | os.PathLike[str] | None, cache_size: int | str | None,
        storage_options: Mapping[str, Any] | None,
    ) -> None:  # fmt: skip
        if not isinstance(storage_options, Mapping | None):
            raise TypeError(f"storage_options is a dict, not a {type(storage_options).__name__}")
        self.location, self._options = url.rstrip("/"), dict(storage_options or {})
        self.cache = cache_folder(cache)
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
                return cancellable(action, filesystem, path)
            except (FileNotFoundError, PackError, CancelledError):
                raise
            except Exception as error:  # each protocol has its own kinds
                attempt, advice = attempt + 1, _lasting(error)
                if advice or attempt == _TRIES:
                    cause = str(error) or type(error).__name__
                    advice = advice or f"tried {attempt} times"
                    raise PackError(
                        f"cannot reach {self.where(name)} ({cause}); {advice}"
                    ) from None
                cancellable(time.sleep, _FIRST_PAUSE * 2 ** (attempt - 1))

    def read(self, name: str) -> bytes:
        """One of the pack's JSON files."""

        def whole(filesystem: Any, path: str) -> bytes:
            data: bytes = filesystem.cat_file(path)
            self._refuse_page(name, data)
            try:
                msgspec.json.decode(data, type=msgspec.Raw)
            except (msgspec.DecodeError, RecursionError) as error:  # `parse` reports other damage
                if "truncated" in str(error):
                    raise ConnectionError(f"it ends early, after {len(data):,} bytes") from None
            return data

        return self.call(name, whole)

    def chunks(self, file: File) -> Iterator[bytes]:
        start = 0
        while start < file.bytes:
            chunk = self.call(file.name, partial(self._chunk, file, start))
            start += len(chunk)
            yield chunk

    def _chunk(self, file: File, start: int, filesystem: Any, path: str) -> bytes:
        end = min(start + _RANGE_BYTES, file.bytes)
        excess = end == file.bytes  # one more byte shows a file that is too long
        data: bytes = filesystem.cat_file(path, start=start, end=end + excess)
        if len(data) == file.bytes:  # a server may ignore the range
            return data[start:]
        if len(data) != end - start:
            self._refuse_page(file.name, data)
            raise ConnectionError(
                f"{len(data):,} bytes came where {end - start:,} were due; if the file itself is "
                f"damaged, {REPAIR}"
            )
        return data

    def _refuse_page(self, name: str, data: bytes) -> None:
        if re.match(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body|\?xml)", data):
            raise PackError(
                f"{self.where(name)} gives a web page, perhaps to log in; check the URL, and the "
                "credentials in storage_options"
            )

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

    def damaged(self, file: File, what: str) -> PackError:
        """It was whole when it was fetched."""
        path = self.cache / file.name
        with suppress(OSError):
            path.unlink()
        advice = "delete it, and run again" if path.exists() else "run again to fetch it anew"
        return PackError(
            f"{path}, the cached copy of {self.where(file.name)}, is damaged: the checksum of "
            f"{what} does not match; {advice}"
        )

    def fetch(self, file: File) -> Path:
        """The file in the cache. It gets its name only once it is whole and checked."""
        path = self.cache / file.name
        if _touch(path):
            return path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with _locked(self.cache / "locks" / file.stamp[:3]):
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
                files = sorted(cached_files(self.cache))
                excess = (
                    size
                    + sum(bytes_ for _, bytes_, path in files if path != part)
                    - self.cache_size
                )
                for _, bytes_, path in files:
                    if excess > 0 and path != part and evicted(self.cache, path):
                        excess -= bytes_
                if excess <= 0 or not any(p.suffix == ".part" and p != part for _, _, p in files):
                    target = part.open("wb")
                    target.truncate(size)
                    return target
            stop_if_cancelled()
            time.sleep(0.05)  # other downloads fill the cache


def cached_files(cache: Path) -> Iterator[tuple[float, int, Path]]:
    """When each shard was last used, and its size. A pack's own shards are no cache."""
    is_pack = any((cache / name).exists() for name in (MANIFEST, "versions"))
    for path in () if is_pack else cache.glob("shards/*"):
        if re.match(FILE_NAME, f"shards/{path.name.removesuffix('.part')}"):
            with suppress(FileNotFoundError):
                status = path.stat()
                yield status.st_mtime, status.st_size, path


def evicted(cache: Path, path: Path) -> bool:
    """A partial file goes only if no one holds its lock. Windows keeps a mapped file."""
    lock = filelock.FileLock(cache / "locks" / path.name[:3], timeout=0)
    with suppress(OSError, RuntimeError), lock if path.suffix == ".part" else nullcontext():
        path.unlink()
        return True
    return False


def _lasting(error: Exception) -> str | None:
    """What to do about a failure that another try would not cure."""
    status, kind = getattr(error, "status", None), type(error).__name__
    if isinstance(error, PermissionError) or "Credentials" in kind or status in (401, 403, 407):
        return "check the credentials"
    if kind == "TooManyRedirects":
        return "it redirects without end; check the URL and the credentials"
    if status == 416:
        return f"the file is too short; {REPAIR}"
    if status in range(400, 500) and status not in (408, 425, 429):
        return "check the URL"
    return None


def _locked(path: Path) -> Any:
    """Its holder may be another process, whose download stalls."""
    lock = filelock.FileLock(path)
    while True:
        with suppress(filelock.Timeout):
            return lock.acquire(timeout=0.1)
        stop_if_cancelled()


def _touch(path: Path) -> bool:
    try:
        os.utime(path)
    except OSError:
        return path.exists()  # another user's
    return True


def _forget_loop() -> None:
    """Before 2025.3.2, fsspec would wait in a forked child for the thread that ran its loop."""
    if asyn := sys.modules.get("fsspec.asyn"):
        asyn.reset_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_loop)
