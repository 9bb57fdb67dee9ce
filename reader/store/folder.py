"""Getting at a pack's files: its manifest, and checked read-only maps of its shards."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import xxhash

from reader.errors import REPAIR, PackError
from reader.format import manifest as manifests
from reader.format.manifest import MANIFEST, File, Manifest
from reader.machine import map_limit

_CHUNK_BYTES = 8 << 20


class Folder:
    """A pack on a local or mounted disk."""

    # Past these, a reader drops its maps and starts afresh.
    max_maps = map_limit() * 9 // 20
    max_mapped_bytes = 2**46

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.location = str(Path(path).expanduser().resolve())

    @property
    def arguments(self) -> tuple[Any, ...]:
        """What `folder_at` makes this folder from."""
        return (self.location,)

    def where(self, name: str) -> str:
        return os.path.join(self.location, name)

    def read(self, name: str) -> bytes:
        return Path(self.where(name)).read_bytes()

    def map(self, file: File, verify: bool) -> pa.Buffer:
        return map_file(self.where(file.name), file, verify)

    def damaged(self, file: File, what: str) -> PackError:
        """The error for a file in which `what` does not match its checksum."""
        problem = f"the checksum of {what} does not match"
        return PackError(f"{self.where(file.name)} is damaged: {problem}; {REPAIR}")

    def chunks(self, file: File) -> Iterator[bytes]:
        buffer = self.map(file, verify=False)
        for start in range(0, file.bytes, _CHUNK_BYTES):
            yield buffer[start : start + _CHUNK_BYTES]

    def copy(self, file: File, target: BinaryIO | None) -> None:
        """Read a file through, into `target` if there is one. Raises unless every byte is right."""
        digest = xxhash.xxh3_64()
        try:
            for chunk in self.chunks(file):
                digest.update(chunk)
                if target:
                    target.write(chunk)
        except FileNotFoundError:
            raise PackError(f"{self.where(file.name)} is missing; {REPAIR}") from None
        if digest.hexdigest() != file.checksum:
            raise PackError(f"{self.where(file.name)} does not match its checksum; {REPAIR}")

    def manifest(self, pack_id: str | None = None, verify: bool = False) -> Manifest:
        """The current version, or the version `pack_id` if a build has replaced it since."""
        beside = os.path.splitext(self.location)[0] + ".pack"
        near = beside != self.location and os.path.isdir(beside)
        advice = f"did you mean {beside}?" if near else "packer build makes one"
        if os.path.isdir(self.where(".packer")):
            advice = "its first build has not finished; run that again"
        current = self._load(MANIFEST, f"is not a pack; {advice}", verify)
        if pack_id in (None, current.pack_id):
            return current
        gone = f"was rebuilt and cleaned while version {pack_id} was in use; open it again"
        return self._load(manifests.version_name(str(pack_id)), gone, verify)

    def _load(self, name: str, absent: str, verify: bool) -> Manifest:
        try:
            data = self.read(name)
        except (FileNotFoundError, NotADirectoryError):
            raise PackError(f"{self.location} has no {name}: it {absent}") from None
        except OSError as error:
            raise PackError(f"cannot read {self.where(name)}: {error.strerror or error}") from None
        return self.checked(data, name, verify)

    def checked(self, data: bytes, name: str, verify: bool) -> Manifest:
        manifest = manifests.parse(data, self.where(name))
        if verify and manifests.id_of(data, manifest.pack_id) != manifest.pack_id:
            raise PackError(f"{self.where(name)} does not match its own pack id; {REPAIR}")
        return manifest


def map_file(path: str, file: File, verify: bool) -> pa.Buffer:
    """The whole file as read-only pages. The map holds no descriptor."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise PackError(f"{path} is not a regular file; {REPAIR}")
        with pa.memory_map(path) as mapped:
            buffer = mapped.read_buffer()
    except FileNotFoundError:
        again = "If the pack was cleaned since you opened it, open it again"
        raise PackError(f"{path} is missing; {REPAIR}. {again}") from None
    except OSError as error:
        raise PackError(f"cannot map {path}: {error.strerror or error}") from None
    if buffer.size != file.bytes:
        raise PackError(
            f"{path} has {buffer.size:,} bytes, the manifest says {file.bytes:,}; {REPAIR}"
        )
    if verify and xxhash.xxh3_64_hexdigest(buffer) != file.checksum:
        raise PackError(f"{path} does not match its checksum; {REPAIR}")
    return buffer
