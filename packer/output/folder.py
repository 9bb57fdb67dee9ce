"""A pack's folder while it is written: claiming it, publishing a version, and cleaning up."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from concurrent.futures import wait as wait_for
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import msgspec

from packer import text
from packer.errors import Occupied
from packer.files.scratch import drop_abandoned
from packer.output.catalog import LISTS, list_of
from packer.output.maker import PackMaker
from packer.output.shard_files import DRAFTS, SHARDS, draft, keep_draft
from reader.errors import NewerFormat, PackError
from reader.format import manifest as manifests
from reader.format.manifest import FILE_NAME, MANIFEST, PACK_ID, File, Manifest
from reader.store.folder import Folder
from reader.store.store import Store

PRIVATE = ".packer"
_MAKER = f"{PRIVATE}/maker"
_SPARE_BYTES = 1 << 20


class Output:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(os.path.abspath(os.path.expanduser(path)))
        self._syncs: list[Future[None]] = []
        self._syncer = ThreadPoolExecutor(1)

    def previous(self) -> Manifest | None:
        try:
            return Folder(self.path).manifest()
        except NewerFormat:
            raise
        except PackError:
            return None

    def versions(self) -> list[str]:
        """The names of the versions' manifests, the last one published first."""
        paths = [p for p in self.path.glob("versions/*.json") if re.match(PACK_ID, p.stem)]
        paths.sort(key=lambda path: (-path.lstat().st_mtime_ns, path.name))
        return [manifests.version_name(path.stem) for path in paths]

    def earlier(self) -> Store | None:
        """The version that publishing would replace, even if manifest.json is damaged or gone."""
        folder = Folder(self.path)
        for name in (MANIFEST, *self.versions()):
            try:
                return Store(folder, folder.checked(folder.read(name), name, verify=True))
            except NewerFormat:
                raise
            except (PackError, FileNotFoundError, NotADirectoryError):
                continue
        return Store(folder, unverified) if (unverified := self.previous()) else None

    def maker(self) -> PackMaker | None:
        with suppress(OSError, ValueError):
            return msgspec.msgpack.decode((self.path / _MAKER).read_bytes(), type=PackMaker)
        return None

    def record(self, maker: PackMaker) -> None:
        """Call it just before publishing."""
        if maker != self.maker():
            with draft(self.path) as file:
                file.write(msgspec.msgpack.encode(maker))
                keep_draft(file, self.path / _MAKER)

    def check(self) -> None:
        """Refuse a path that holds anything but a pack, finished or not."""
        if not os.path.lexists(self.path) or self.previous():
            return
        if self.path.is_dir():
            names = set(os.listdir(self.path)) - {".DS_Store", "lost+found"}
            if not names or PRIVATE in names or (self.existing() and names <= _PACK_NAMES):
                return
        raise PackError(f"{self.path} exists and is not a pack; choose another output")

    @contextmanager
    def locked(self, wait: bool = False) -> Iterator[None]:
        """Hold the pack's lock. The system frees it if this process is killed."""
        self.check()
        (self.path / PRIVATE).mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / PRIVATE / "lock").acquire(
                timeout=-1 if wait else 0
            )
        except filelock.Timeout:
            raise PackError(
                f"another build is writing {self.path}; wait for it to end, as --wait and "
                "wait=True make a build do"
            ) from None
        with lock:
            yield

    def drop_drafts(self) -> None:
        shutil.rmtree(self.path / DRAFTS, ignore_errors=True)
        drop_abandoned(self.path / PRIVATE)

    @contextmanager
    def claimed(self, wait: bool = False) -> Iterator[None]:
        """Lock the pack and make it ready for writing."""
        with self.locked(wait):
            self.drop_drafts()
            for folder in (DRAFTS, LISTS, SHARDS, "versions"):
                (self.path / folder).mkdir(exist_ok=True)
            before = set(self.shard_files())
            try:
                yield
            except Occupied:  # it showed only once samples were written
                wait_for(self._syncs)
                for name in set(self.shard_files()) - before:
                    for path in (self.path / name, self.path / list_of(name)):
                        with suppress(OSError):
                            path.unlink()
                raise
            finally:
                self._syncer.shutdown(cancel_futures=True)
                self.drop_drafts()

    def shard_files(self) -> list[str]:
        names = os.listdir(self.path / SHARDS) if (self.path / SHARDS).is_dir() else []
        return sorted(f"{SHARDS}/{n}" for n in names if re.match(FILE_NAME, f"{SHARDS}/{n}"))

    def existing(self) -> dict[str, str]:
        """The Arrow files that are there, by stamp. Of two indexes, the larger has checksums."""
        names = [name for name in self.shard_files() if name.endswith(".arrow")]
        names.sort(key=lambda name: os.lstat(self.path / name).st_size)
        return {File(name, 0, "").stamp: name for name in names}

    def unneeded(self, current: Manifest | None) -> list[str]:
        """The files of other versions and of unfinished builds."""
        keep = {file.name for file in current.files} if current else set()
        keep |= {list_of(name) for name in keep}
        keep |= {manifests.version_name(current.pack_id)} if current else set()
        lists = sorted(f"{LISTS}/{p.name}" for p in self.path.glob(f"{LISTS}/*") if p.is_file())
        names = [*sorted(self.versions()), *self.shard_files(), *lists]
        return [name for name in names if name not in keep]

    def freed_by(self, names: Iterable[str]) -> int:
        """Removing a file frees nothing while another pack has a hard link to it."""
        found = (os.lstat(self.path / name) for name in names)
        return sum(status.st_size for status in found if status.st_nlink < 2)

    def disk_usage(self) -> "shutil._ntuple_diskusage":
        return shutil.disk_usage(next(p for p in (self.path, *self.path.parents) if p.exists()))

    def free_bytes(self) -> int:
        return self.disk_usage().free

    def require(self, needed: int) -> None:
        if needed and needed + _SPARE_BYTES > (free := self.free_bytes()):
            raise PackError(
                f"the build needs about {text.size(needed)}, but the disk of {self.path} has "
                f"{text.size(free)} free; make room (packer clean frees old versions), choose "
                "another output, or use a smaller resize or storage: compact"
            )

    def sync(self, files: Iterable[File]) -> None:
        """Start flushing files to the disk, while the workers go on."""
        self._syncs += [self._syncer.submit(_flush, self.path / file.name) for file in files]

    def unpublished(self, manifest: Manifest) -> Store:
        """A reader of a version that has no manifest on disk yet."""
        return Store(Folder(self.path), manifest)

    def publish(self, manifest: Manifest) -> Manifest:
        """Give the manifest its id and make it the current one, once all it names is on disk."""
        blank = msgspec.json.encode(manifest) + b"\n"
        pack_id = manifests.id_of(blank, manifests.BLANK_ID)
        manifest = msgspec.structs.replace(manifest, pack_id=pack_id)
        self.publish_bytes(msgspec.json.encode(manifest) + b"\n", pack_id)
        return manifest

    def publish_bytes(self, data: bytes, pack_id: str) -> None:
        for sync in self._syncs:
            sync.result()
        _flush_folder(self.path / SHARDS)
        for name in (manifests.version_name(pack_id), MANIFEST):
            with draft(self.path) as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
                keep_draft(file, self.path / name)
        _flush_folder(self.path)


_PACK_NAMES = {MANIFEST, SHARDS, "versions"}


def _flush(path: Path) -> None:
    with open(path, "r+b" if os.name == "nt" else "rb") as file:
        os.fsync(file.fileno())


def _flush_folder(path: Path) -> None:
    with suppress(OSError):  # Windows and some network filesystems cannot
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn a failure of the disk into advice."""
    try:
        yield
    except OSError as error:
        raise PackError(
            f"cannot write {path}: {error.strerror or error}"
            f"{f' ({error.filename})' if error.filename else ''}. Any earlier version is whole; "
            "correct that and run the command again, and it goes on from the finished shards"
        ) from None
